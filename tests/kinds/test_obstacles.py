"""Obstacles before and beside the scheduler on a live cluster, in virtual time: holds, grouping and endings."""

import pytest

from pipeline.model.records import Condition, Listing, WorkloadStatus
from tests.simulation import lines
from tests.simulation.cluster import Cluster
from tests.simulation.fleet import Fleet
from tests.simulation.happenings import (
    AT_MAXIMUM,
    NO_ACCOUNT,
    NOMINATED,
    OUT_OF_CPU,
    SOLD_OUT,
    UNBOUND,
    WEBHOOK_DOWN,
    claim,
    tell,
)


def scheduler_pod(cluster, state, reason=""):
    where = {"source": "pods", "kind": "Pod", "namespace": "kube-system", "name": "kube-scheduler-cp-2"}
    cluster.send(Condition(**where, time=cluster.now, state=state, reason=reason, scheduler="default-scheduler"))


def test_one_full_node_group_is_one_alert_for_forty_workloads_and_ends_with_them(cluster, fleet):
    waiting = [cluster.submit(f"web{letter}x", 2, lines.NO_CPU) for letter in range(40)]
    for pods in waiting:
        cluster.after(5, cluster.report, pods.pods[0], *AT_MAXIMUM)
    assert fleet.run(3600).alerted == ["scale_up_blocked/max_size warning"]
    assert len(fleet.only("scale_up_blocked/max_size").facts["workloads"]) == 40
    for pods in waiting:
        cluster.make_room(pods)
    assert fleet.run(30).firing == []
    assert len(fleet.alerted) == 1


def test_a_workload_that_no_new_node_would_help_keeps_its_own_alert(cluster, fleet):
    pods = cluster.submit("db", 1, UNBOUND)
    cluster.after(5, cluster.report, pods.pods[0], *AT_MAXIMUM)
    assert fleet.run(120).alerted == ["failed_scheduling/volume_unbound warning"]


def test_batch_pods_may_queue_for_a_full_node_group(cluster, fleet):
    pods = cluster.submit("train", 3, lines.NO_CPU, kind="Job")
    cluster.after(5, cluster.report, pods.pods[0], *AT_MAXIMUM)
    assert fleet.run(1200).alerted == []


@pytest.mark.parametrize(("falls_back", "alerts"), [(True, []), (False, ["scale_up_blocked/cloud_capacity warning"])])
def test_a_shortage_alerts_unless_the_autoscaler_finds_other_machines(cluster, fleet, falls_back, alerts):
    pods = cluster.submit("web", 1, lines.NO_CPU)
    cluster.after(2, cluster.report, pods.pods[0], *NOMINATED)
    cluster.after(6, tell, cluster, "NodeClaim", "spot-x7k2p", *SOLD_OUT)
    if falls_back:
        cluster.after(16, cluster.report, pods.pods[0], *NOMINATED)
        cluster.after(150, cluster.make_room, pods)
    assert fleet.run(300).alerted == alerts


def test_a_shortage_that_no_pod_waits_for_pages_nobody(cluster, fleet):
    tell(cluster, "NodeClaim", "spot-x7k2p", *SOLD_OUT)
    assert fleet.run(2000).alerted == []
    assert fleet.only("scale_up_blocked/cloud_capacity").resolution == "expired"


def test_a_slow_volume_and_its_pod_have_five_minutes(cluster, fleet):
    pods = cluster.submit("db", 1, UNBOUND, claims=["data"], may_wait_silently=True)
    claim(cluster, "data")
    assert fleet.run(280).alerted == []
    assert fleet.run(40).alerted == ["provisioning_failed/no_provisioner warning"]
    claim(cluster, "data", "ready")
    cluster.after(2, cluster.make_room, pods)
    assert fleet.run(20).firing == []
    assert len(fleet.alerted) == 1


def test_a_pod_does_not_alert_between_its_volume_coming_and_its_own_placement(cluster, fleet):
    pods = cluster.submit("db", 1, UNBOUND, claims=["data"], may_wait_silently=True)
    claim(cluster, "data")
    cluster.after(90, claim, cluster, "data", "ready")
    cluster.after(96, cluster.make_room, pods)
    assert fleet.run(150).alerted == []


def test_a_volume_that_comes_at_once_is_not_mentioned(cluster, fleet):
    claim(cluster, "data")
    cluster.after(4, claim, cluster, "data", "ready")
    assert fleet.run(60).found("provisioning_failed/no_provisioner") == []


def test_a_provisioners_error_outlasts_its_retries_and_explains_only_its_own_pods(cluster, fleet):
    cluster.submit("db", 1, UNBOUND, claims=["data"], may_wait_silently=True)
    cluster.submit("other", 1, UNBOUND, claims=["elsewhere"], may_wait_silently=True)
    claim(cluster, "data")
    for second in range(2, 100, 10):
        cluster.after(second, tell, cluster, "PersistentVolumeClaim", "data", "ProvisioningFailed", "denied")
        cluster.after(second + 5, tell, cluster, "PersistentVolumeClaim", "data", "Provisioning", "is provisioning")
    assert sorted(fleet.run(120).alerted) == [
        "failed_scheduling/volume_unbound warning",
        "provisioning_failed/provisioner_error warning",
    ]


def test_refused_creation_alerts_after_its_hold_with_the_impact_and_ends_with_the_controllers_word(cluster, fleet):
    status = {"source": "deployments", "kind": "Deployment", "namespace": "shop", "name": "web", "desired": 2}
    cluster.send(WorkloadStatus(**status, creation_error=NO_ACCOUNT, creation_error_since=cluster.now))
    assert fleet.run(25).alerted == []
    assert fleet.run(10).alerted == ["pods_not_created/missing_reference warning"]
    assert fleet.only("pods_not_created/missing_reference").facts["impact"] == "down"
    cluster.send(WorkloadStatus(**status, has_all_pods=True))
    assert fleet.run(5).firing == []


def test_an_account_that_comes_a_moment_late_pages_nobody(cluster, fleet):
    tell(cluster, "ReplicaSet", "web-7d9c8b6f54", "FailedCreate", NO_ACCOUNT)
    tell(cluster, "ReplicaSet", "web-7d9c8b6f54", "SuccessfulCreate", "Created pod: web-7d9c8b6f54-x2k9p")
    assert fleet.run(120).alerted == []


def test_an_old_event_about_a_workload_that_is_not_listed_is_not_news(cluster, fleet):
    cluster.send(Listing(source="workloads", kind="Workload", time=cluster.now))
    tell(cluster, "Workload", "job-train-4a8c1", "Pending", "ClusterQueue a is inactive", age=600)
    assert fleet.run(120).alerted == []
    tell(cluster, "Workload", "job-train-4a8c1", "Pending", "ClusterQueue a is inactive")
    assert fleet.run(40).alerted == ["queue_blocked/no_queue warning"]


def test_a_pod_in_yunikorns_queue_is_no_stall(cluster, fleet):
    pods = cluster.submit("etl", 1, scheduler="yunikorn", kind="Job")
    pods.judged = True
    cluster.report(pods.pods[0], "Scheduling", "shop/etl is queued and waiting for allocation", "yunikorn")
    assert fleet.run(600).alerted == []
    assert fleet.only("queue_blocked/quota").state == "firing"


@pytest.mark.parametrize(("rejections", "alerts"), [(1, []), (20, ["node_rejected/insufficient_resources warning"])])
def test_one_rejection_that_is_made_good_is_quiet_and_a_loop_alerts_once(cluster, fleet, rejections, alerts):
    def replace(is_rejected):
        pod = cluster.submit("web").pods[0]
        tell(cluster, "ReplicaSet", pod.owner_name, "SuccessfulCreate", f"Created pod: {pod.name}")
        if is_rejected:
            cluster.after(3, cluster.report, pod, *OUT_OF_CPU)

    for number in range(rejections + 1):
        cluster.after(4 * number, replace, number < rejections)
    assert fleet.run(400).alerted == alerts
    assert fleet.firing == []


def test_a_volcano_group_waits_in_its_queue_until_it_is_scheduled(cluster, fleet):
    tell(cluster, "PodGroup", "train", "Unschedulable", "queue resource quota insufficient")
    assert fleet.run(600).only("queue_blocked/quota").state == "firing"
    tell(cluster, "PodGroup", "train", "Scheduled", "pod group is ready")
    assert fleet.run(5).only("queue_blocked/quota").resolution == "recovered"


def test_a_missing_yunikorn_queue_alerts_though_the_pod_is_failed_at_once(cluster, fleet):
    pods = cluster.submit("etl", 1, scheduler="yunikorn", kind="Job")
    pods.judged = True
    cluster.report(pods.pods[0], "ApplicationFailed", "failed to find queue root.a for application b", "yunikorn")
    cluster.after(2, cluster.delete, pods)
    assert fleet.run(60).alerted == ["queue_blocked/no_queue warning"]


def test_a_standby_in_a_crash_loop_is_one_warning_though_it_is_ready_in_between(cluster, fleet):
    for second in range(0, 600, 60):
        cluster.after(second, scheduler_pod, cluster, "failing", "OOMKilled")
        cluster.after(second + 50, scheduler_pod, cluster, "cleared")
    assert fleet.run(800).alerted == ["scheduler_crash/oom_killed warning"]
    assert fleet.firing == []


def test_one_restart_needs_nobody(cluster, fleet):
    scheduler_pod(cluster, "failing", "OOMKilled")
    cluster.after(5, scheduler_pod, cluster, "cleared")
    assert fleet.run(200).alerted == []


def sold_out_in_one_zone(cluster):
    pod = cluster.submit(f"app{cluster.name}", 1, lines.NO_CPU).pods[0]
    cluster.after(
        3, cluster.report, pod, "FailedScaleUp", "Node scale up in zones a-1 failed: GCE out of resources", "a"
    )


def dead_provisioner(cluster):
    cluster.submit(f"app{cluster.name}", 1, UNBOUND, claims=[cluster.name], may_wait_silently=True)
    claim(cluster, cluster.name)


@pytest.mark.parametrize(
    ("kind", "inject"),
    [
        ("scale_up_blocked", sold_out_in_one_zone),
        ("provisioning_failed", dead_provisioner),
        ("pods_not_created", lambda cluster: tell(cluster, "Job", cluster.name, "FailedCreate", WEBHOOK_DOWN)),
        (
            "queue_blocked",
            lambda cluster: tell(cluster, "Workload", cluster.name, "Pending", "ClusterQueue a not found"),
        ),
        ("node_rejected", lambda cluster: tell(cluster, "Pod", "agent", *OUT_OF_CPU[:2])),
        ("scheduler_crash", lambda cluster: scheduler_pod(cluster, "failing", "OOMKilled")),
    ],
)
def test_the_same_obstacle_in_three_clusters_is_a_fleet_incident(kind, inject):
    clusters = [Cluster(name) for name in ("alpha", "beta", "gamma")]
    fleet = Fleet(*clusters).run(20)
    for cluster in clusters:
        inject(cluster)
    assert fleet.run(360).only(f"fleet_incident/{kind}").facts["clusters"] == ["alpha", "beta", "gamma"]
