"""Pods that do not fit on a live cluster, in virtual time: grouping, holds, limits and labels."""

import pytest

from pipeline.model.diagnosis import Fix
from pipeline.model.policy import FleetPolicy, Policy
from pipeline.model.records import Explained, Namespace
from tests.simulation import lines
from tests.simulation.cluster import Cluster
from tests.simulation.fleet import Fleet
from tests.simulation.happenings import AT_MAXIMUM, NOMINATED, SCALING_UP

NO_INSTANCE = ("FailedScheduling", "Failed to schedule pod, no instance type satisfied resources", "karpenter")


def explain(cluster, pod, fit, *fixes):
    where = {"source": "explain", "namespace": pod.namespace, "name": pod.name, "workload": pod.workload.key}
    cluster.send(Explained(**where, time=cluster.now, fit=fit, summary=f"The fit is {fit}.", fixes=list(fixes)))


def test_a_burst_is_one_alert_that_ends_with_its_last_pod(cluster, fleet):
    first, rest = cluster.submit("web", 1, lines.NO_MATCH), cluster.submit("web", 299, lines.NO_MATCH)
    assert fleet.run(24).alerted == []
    assert fleet.run(12).alerted == ["failed_scheduling/node_selector warning"]
    cluster.make_room(rest)
    assert fleet.run(3600).firing == ["failed_scheduling/node_selector"]
    cluster.make_room(first)
    assert fleet.run(4).firing == []
    burst = fleet.only("failed_scheduling")
    assert (burst.facts["pod_count"], burst.facts["burst"], burst.resolution) == (300, True, "recovered")


def test_pods_that_are_placed_soon_are_quiet_and_deleted_ones_say_so(cluster, fleet):
    cluster.after(20, cluster.make_room, cluster.submit("web", 50, lines.NO_CPU))
    cluster.after(20, cluster.delete, cluster.submit("api", 1, lines.NO_CPU))
    assert fleet.run(300).alerted == []
    assert {found.subject.name: found.resolution for found in fleet.latest.values()} == {
        "web": "recovered",
        "api": "deleted",
    }


def test_a_problem_that_comes_and_goes_is_one_episode(cluster, fleet):
    for _ in range(4):
        cluster.after(50, cluster.make_room, cluster.submit("web", 2, lines.NO_CPU))
        fleet.run(100)
    assert fleet.only("failed_scheduling").facts["pod_count"] == 8


def test_a_system_critical_pod_is_critical(cluster, fleet):
    cluster.submit("coredns", 1, lines.NO_CPU, namespace="kube-system", system_critical=True)
    assert fleet.run(60).alerted == ["failed_scheduling/insufficient_resources critical"]


def test_pods_of_a_scheduler_that_nobody_runs_are_named(cluster, fleet):
    waiting = cluster.submit("train", 2, scheduler="volcano")
    waiting.judged = True
    assert fleet.run(60).alerted == ["scheduler_stalled/unknown_scheduler warning"]
    cluster.delete(waiting)
    assert fleet.run(4).firing == []


@pytest.mark.parametrize("word", [SCALING_UP, NOMINATED])
def test_an_autoscaler_that_acts_for_one_pod_holds_its_whole_workload_for_15_minutes(cluster, fleet, word):
    pods = cluster.submit("web", 30, lines.NO_CPU)
    cluster.after(10, cluster.report, pods.pods[0], *word)
    assert fleet.run(890).alerted == []
    assert fleet.run(20).alerted == ["failed_scheduling/insufficient_resources warning"]


@pytest.mark.parametrize(("word", "cause"), [(AT_MAXIMUM, "max_size"), (NO_INSTANCE, "no_matching_pool")])
def test_the_only_autoscaler_declining_alerts_after_the_usual_hold_with_its_reason(cluster, fleet, word, cause):
    pods = cluster.submit("web", 3, lines.NO_CPU)
    cluster.after(5, cluster.report, pods.pods[0], *word)
    assert fleet.run(26).alerted == []
    assert fleet.run(8).alerted == [f"scale_up_blocked/{cause} warning"]
    assert word[1][-25:] in fleet.alerts[0].diagnosis.summary


def test_one_of_two_autoscalers_declining_decides_nothing(cluster, fleet):
    other = cluster.submit("api", 1, lines.NO_CPU)
    cluster.report(other.pods[0], *NOMINATED)
    pods = cluster.submit("web", 3, lines.NO_CPU)
    cluster.after(5, cluster.report, pods.pods[0], *AT_MAXIMUM)
    cluster.after(15, cluster.report, pods.pods[1], *NOMINATED)
    assert fleet.run(500).alerted == []


def test_batch_pods_may_queue_for_capacity_for_six_hours_but_not_for_a_selector(cluster, fleet):
    cluster.submit("train", 8, lines.NO_GPU, kind="Job")
    cluster.submit("typo", 8, lines.NO_MATCH, kind="Job")
    assert fleet.run(6 * 3600 - 10).firing == ["failed_scheduling/node_selector"]
    assert len(fleet.run(20).firing) == 2


def test_a_batch_pod_that_no_node_could_ever_take_alerts_with_the_checked_fix(cluster, fleet):
    queued, huge = (cluster.submit(name, 1, lines.NO_GPU, kind="Job") for name in ("queued", "huge"))
    fix = Fix("Ask for 8 GPUs, not 80.")
    # Before the refusal itself, as can happen with two watches.
    explain(cluster, huge.pods[0], "never", fix)
    explain(cluster, queued.pods[0], "full")
    (alert,) = fleet.run(600).alerts
    assert (alert.diagnosis.subject.name, alert.diagnosis.fixes) == ("huge", [fix])
    assert alert.diagnosis.summary.endswith("The fit is never.")


def test_the_runs_of_a_cron_job_are_one_workload(cluster, fleet):
    for minute in (29540160, 29540165):
        cluster.submit(f"report-{minute}", 1, lines.NO_MATCH, kind="Job")
    subject = fleet.run(60).only("failed_scheduling").subject
    assert (subject.kind, subject.name) == ("CronJob", "report")


def test_alerts_past_the_limit_are_counted_by_one_more(cluster):
    fleet = Fleet(cluster, alert_limit=3).run(20)
    workloads = [cluster.submit(f"app{index}", 1, lines.NO_CPU) for index in range(10)]
    fleet.run(60)
    assert fleet.firing == ["alert_overflow/too_many_workloads", *["failed_scheduling/insufficient_resources"] * 3]
    assert fleet.only("alert_overflow").facts["count"] == 7

    cluster.submit("coredns", 1, lines.NO_CPU, namespace="kube-system", system_critical=True)
    assert fleet.run(60).alerted[-2:].count("failed_scheduling/insufficient_resources critical") == 1
    assert len(fleet.firing) == 4

    for pods in workloads:
        cluster.make_room(pods)
    assert fleet.run(10).firing == ["failed_scheduling/insufficient_resources"]


def test_ignored_namespaces_and_workloads_and_thresholds_for_one_cluster():
    strict, patient = Cluster("strict"), Cluster("patient")
    default = Policy(ignore_namespaces=("ci-*",), ignore_workloads=("shop/canary*",))
    fleet = Fleet(strict, patient, policy=FleetPolicy(default, {"patient": Policy(pending_hold=600)}))
    strict.submit("build", 1, lines.NO_CPU, namespace="ci-42")
    strict.submit("canary-web", 1, lines.NO_CPU)
    for cluster in (strict, patient):
        cluster.submit("web", 1, lines.NO_CPU)
    assert [(alert.diagnosis.cluster, alert.diagnosis.subject.name) for alert in fleet.run(300).alerts] == [
        ("strict", "web")
    ]


def test_labels_pass_through_from_the_collector_the_namespace_and_the_workload():
    cluster = Cluster(labels={"region": "eu"})
    cluster.send(Namespace(source="namespaces", name="shop", labels={"team": "retail", "tier": "1"}))
    cluster.submit("web", 1, lines.NO_CPU, labels={"team": "checkout"})
    assert Fleet(cluster).run(60).alerts[0].diagnosis.labels == {"region": "eu", "team": "checkout", "tier": "1"}


@pytest.mark.parametrize("kinds", [("Job", "ReplicaSet"), ("ReplicaSet", "Job"), ("Job", "StatefulSet")])
def test_a_job_does_not_lend_its_hold_to_another_workload_of_its_name(cluster, fleet, kinds):
    for kind in kinds:
        cluster.submit("web", 1 if kind == "Job" else 3, lines.NO_CPU, kind=kind)
    (alert,) = fleet.run(60).alerts
    assert (alert.diagnosis.subject.kind != "Job", alert.diagnosis.facts["pod_count"]) == (True, 3)
    (queued,) = (found for found in fleet.latest.values() if found.state == "firing" and found.severity == "info")
    assert (queued.subject.kind, queued.facts["pod_count"]) == ("Job", 1)


def test_an_autoscaler_that_acts_for_a_job_does_not_hold_the_deployment_of_its_name(cluster, fleet):
    job = cluster.submit("web", 1, lines.NO_CPU, kind="Job")
    cluster.report(job.pods[0], *SCALING_UP)
    # A pod that begins to wait any sooner may be one that fits on the Job's new node.
    cluster.after(320, cluster.submit, "web", 3, lines.NO_CPU)
    assert [alert.diagnosis.subject.kind for alert in fleet.run(380).alerts] == ["Deployment"]
