"""State stays bounded, and a bound that is reached shows in the diagnosis."""

import msgspec
import pytest

from pipeline.engine import Engine
from pipeline.model.policy import FleetPolicy
from pipeline.model.records import Heartbeat, Record
from pipeline.model.times import DAY, HOUR
from pipeline.state import pods as tracked_pods
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.simulation.fleet import Fleet
from tests.simulation.happenings import tell


@pytest.mark.slow
def test_a_hundred_thousand_pending_pods_are_counted_not_kept_and_resolve_together():
    cluster = Cluster()
    fleet = Fleet(cluster).run(10)
    pods = cluster.submit("web", 100_000, lines.NO_CPU)
    found = fleet.run(50).only("failed_scheduling")
    assert 99_900 < found.facts["pod_count"] <= 100_000
    assert found.facts["pod_count_is_lower_bound"]
    assert len(msgspec.json.encode(found)) < 10_000
    cluster.make_room(pods)
    assert fleet.run(20).firing == []
    assert fleet.alerted == ["failed_scheduling/insufficient_resources warning"]


@pytest.mark.slow
def test_more_failing_workloads_than_can_be_tracked_show_in_the_overflow_alert():
    cluster = Cluster()
    fleet = Fleet(cluster)
    fleet.take = lambda revisions: fleet.latest.update({found.id: found for found in revisions})
    for index in range(5_100):
        cluster.submit(f"app{index}", 1, lines.NO_MATCH)
    overflow = fleet.run(50).only("alert_overflow")
    assert (overflow.facts["count"], overflow.facts["count_is_lower_bound"]) == (4_980, True)


@pytest.mark.parametrize(("is_partial", "state"), [(True, "firing"), (False, "resolved")])
def test_only_a_whole_count_proves_that_a_workload_has_no_pod_left(is_partial, state):
    cluster = Cluster()
    cluster.submit("web", 1, lines.NO_MATCH)
    fleet = Fleet(cluster).run(90)
    beat = Heartbeat(time=cluster.now + 1, covers=["pods"], pending={"ml/train": 9}, pending_is_partial=is_partial)
    fleet.take(fleet.engine.apply(Record(cluster="alpha", parts=[beat], collector="main")))
    assert fleet.only("failed_scheduling").state == state


def test_state_does_not_grow_with_days_of_new_names():
    cluster, engine, sizes = Cluster(replicas=2, calm_pace=HOUR), Engine(FleetPolicy()), []

    def happen(hour):
        replica = cluster.replicas[hour % 2]
        cluster.restart(replica)
        replica.name, replica.position = f"scheduler-{hour:04}", 0
        cluster.after(20, cluster.interrupt_api_server, 5)
        cluster.after(60, cluster.make_room, cluster.submit(f"app{hour:04}", 5, lines.NO_CPU))

    for hour in range(0, 24 * 14, 3):
        cluster.at(hour * HOUR + 5, happen, hour)
        for second in range(10, 130, 10):
            engine.apply(cluster.run_until(START + hour * HOUR + second))
        if hour * HOUR % DAY == 0:
            sizes.append(len(msgspec.json.encode(engine.state)))
    assert max(sizes[-3:]) < 1.02 * max(sizes[3:6]) < 40_000


def unvalidated(cluster):
    fleet = Fleet(cluster)
    fleet.take = lambda revisions: fleet.latest.update({found.id: found for found in revisions})
    return fleet


def alerting(fleet):
    return {found.subject.name: found.severity for found in fleet.latest.values() if found.alerting}


@pytest.mark.slow
def test_jobs_that_have_ended_make_room_wherever_they_stand_among_those_that_queue():
    cluster = Cluster()
    fleet = unvalidated(cluster).run(10)
    for index in range(500):
        cluster.submit(f"queued{index}", 1, lines.NO_GPU, kind="Job")
    for index in range(4_500):
        cluster.after(4, cluster.delete, cluster.submit(f"ended{index}", 1, lines.NO_MATCH, kind="Job"))
    fleet.run(10)
    cluster.submit("web", 1, lines.NO_CPU)
    assert alerting(fleet.run(36)) == {"web": "warning"}
    assert sum(found.state == "firing" for found in fleet.latest.values()) == 501


@pytest.mark.slow
def test_a_queue_of_any_length_leaves_room_for_what_is_more_urgent():
    cluster = Cluster()
    fleet = unvalidated(cluster).run(10)
    for index in range(5_600):
        cluster.submit(f"queued{index}", 4, lines.NO_GPU, kind="Job")
    fleet.run(4)
    cluster.submit("web", 1, lines.NO_CPU)
    cluster.submit("coredns", 1, lines.NO_CPU, namespace="kube-system", system_critical=True)
    assert alerting(fleet.run(36)) == {"web": "warning", "coredns": "critical"}


def test_behind_a_full_queue_a_job_that_names_a_missing_queue_alerts_and_the_bound_is_said():
    cluster = Cluster()
    fleet = unvalidated(cluster).run(10)
    for index in range(20_100):
        tell(cluster, "PodGroup", f"job{index}", "Unschedulable", "queue resource quota insufficient")
    fleet.run(2)
    tell(cluster, "Workload", "job-train-4a8c1", "Pending", "LocalQueue typo doesn't exist")
    assert alerting(fleet.run(36)) == {"train": "warning"}
    bound = fleet.only("telemetry_gap/bound_reached")
    assert (bound.state, bound.severity, "more members of queue_blocked" in bound.summary) == ("firing", "info", True)


def test_a_flood_of_queued_pods_hides_no_pod_that_gets_no_verdict_and_is_forgotten_when_it_is_over(monkeypatch):
    monkeypatch.setattr(tracked_pods, "MOST_PODS", 100)
    monkeypatch.setattr(tracked_pods, "_SLACK", 10)
    cluster = Cluster()
    fleet = Fleet(cluster).run(10)
    floods = [cluster.submit("train", 100, lines.NO_GPU, kind="Job")]
    fleet.run(4)
    cluster.submit("etl", 1, scheduler="volcano", kind="Job").judged = True
    floods.append(cluster.submit("train", 100, lines.NO_GPU, kind="Job"))
    assert fleet.run(40).only("scheduler_stalled").facts["pod_count_is_lower_bound"]
    for pods in floods:
        cluster.delete(pods)
    assert not fleet.run(20).only("scheduler_stalled").facts["pod_count_is_lower_bound"]
    assert fleet.only("telemetry_gap/bound_reached").state == "resolved"
