"""When a diagnosis changed, who is still affected in a fleet, and how current a cluster's clock is."""

from itertools import pairwise

from pipeline.engine import Engine, LocalEngine
from pipeline.model.policy import FleetPolicy
from pipeline.model.times import to_datetime
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.simulation.fleet import Fleet
from tests.stream.harness import records_of


def test_changed_at_is_the_time_of_the_alert_and_new_counts_and_the_end_leave_it():
    cluster = Cluster()
    fleet = Fleet(cluster).run(60)
    first = cluster.submit("web", 1, lines.NO_MATCH)
    (alert,) = fleet.run(60).alerts
    second = cluster.submit("web", 5, lines.NO_MATCH)
    assert fleet.run(60).only("failed_scheduling").revision > alert.diagnosis.revision
    cluster.make_room(first)
    cluster.make_room(second)
    ended = fleet.run(300).only("failed_scheduling")
    assert (ended.state, ended.changed_at) == ("resolved", to_datetime(START + alert.at))


def test_saved_input_does_not_say_when_it_changed():
    engine = LocalEngine(FleetPolicy())
    diagnoses = [each for record in records_of("no-leader-1.34", "east") for each in engine.apply(record)]
    assert {each.changed_at for each in diagnoses} == {None}
    assert "shop/cart" in next(each for each in diagnoses if each.kind == "scheduler_stalled").facts["workloads"]


def test_a_fleet_incident_counts_only_the_clusters_that_still_have_the_problem():
    clusters = [Cluster(name) for name in "abc"]
    fleet = Fleet(*clusters).run(20)
    pods = [cluster.submit("web", 1, lines.NO_MATCH) for cluster in clusters]
    incident = fleet.run(60).only("fleet_incident")
    assert incident.changed_at == to_datetime(START + fleet.alerts[-1].at)
    summaries = [incident.summary]
    for cluster, waiting in zip(clusters, pods, strict=True):
        cluster.make_room(waiting)
        summaries.append(fleet.run(200).only("fleet_incident").summary)
    problem = "the same problem. No node matches the pod's selector: shop/web."
    assert [summary.partition(" There is no healthy")[0] for summary in summaries] == [
        f"3 clusters (a, b and c) have {problem}",
        f"2 of 3 clusters (b and c) still have {problem} It has ended on a.",
        f"1 of 3 clusters (c) still has {problem} It has ended on a and b.",
        f"3 clusters (a, b and c) had {problem}",
    ]


def test_a_live_clusters_clock_is_passed_on_every_30_seconds_and_every_10_while_something_fires():
    cluster, engine = Cluster(), Engine(FleetPolicy())

    def pauses(seconds):
        times = []
        for second in seconds:
            engine.apply(cluster.run_until(START + second))
            times += [profile.time for profile in engine.take_changed_profiles()]
        return {later - earlier for earlier, later in pairwise(times[-4:])}

    assert pauses(range(2, 200, 2)) == {30}
    cluster.submit("web", 1, lines.NO_MATCH)
    assert pauses(range(200, 400, 2)) == {10}
