"""The real cluster-autoscaler against `watch`. `make test-autoscaler` runs this; RECORD=1 renews the recordings.

Each scenario is recorded before `watch` is judged, so a recording does not depend on what schedwatch says.
"""

import math
import time

import pytest

from tests.services.autoscaler import PROGRAM, Group, create_groups, start_autoscaler
from tests.services.real_cluster import POOL, RealCluster
from tests.sources.support import as_collector
from tests.system.causes.recording import record
from tests.system.causes.watching import Watch

pytestmark = [
    pytest.mark.kubernetes,
    pytest.mark.skipif(not PROGRAM, reason="no cluster-autoscaler: run `make test-autoscaler CLUSTER_AUTOSCALER=PATH`"),
]

PENDING_HOLD, AUTOSCALER_HOLD = 10, 40
# An alert that is due after the pending hold has come within this time.
PAST_THE_HOLD = PENDING_HOLD + 15
# So many preemptions, this far apart, would be a storm if their victims mattered.
WAVES, BETWEEN_WAVES = 3, 17
# This group is always full, so every refusal of the autoscaler speaks of a maximum size.
FIXED = Group("bedrock", size=1, maximum=1, taints=({"key": "CriticalAddonsOnly", "effect": "NoSchedule"},))
GROWING = Group("frontline", size=1, maximum=8)
TEAMS = {"billing": "invoices", "media": "thumbnails", "travel": "bookings"}
BUDGET = """
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: mailer}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: mailer}}}
"""
PLACEHOLDERS = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: spare}, value: -5}"


@pytest.fixture
def cluster(tmp_path_factory):
    """The controller manager holds a Lease, and a DaemonSet runs on every node, as in most real clusters."""
    with RealCluster(tmp_path_factory.mktemp("cluster"), controller_flags=["--leader-elect=true"]) as cluster:
        cluster.start_scheduler().wait_until_leading()
        cluster.create_workload("DaemonSet", "agent", requests={"cpu": "100m"}, tolerations=[{"operator": "Exists"}])
        yield cluster


def start_watch(cluster, children, **thresholds):
    return Watch(children, as_collector(cluster), pending_hold=PENDING_HOLD, **thresholds)


def deploy(cluster, name, cpu, namespace="default", *, pool="frontline", **options):
    cluster.create_workload("Deployment", name, namespace, requests={"cpu": cpu}, nodeSelector={POOL: pool}, **options)


def fill(cluster, *groups):
    """The groups are created beside the fixed one. Each node of frontline gets a pod that leaves under one CPU free."""
    create_groups(cluster, FIXED, *groups)
    deploy(cluster, "storefront", "3", replicas=sum(group.size for group in groups if group.name == "frontline"))
    cluster.wait_for_rollout("Deployment", "storefront")


def deploy_for_three_teams(cluster):
    for namespace in TEAMS:
        cluster.create_namespace(namespace)
    for namespace, name in TEAMS.items():
        deploy(cluster, name, "1", namespace)


def scale(cluster, name, replicas):
    cluster.patch("apps/v1", "Deployment", name, {"spec": {"replicas": replicas}})


def wait_for_size(cluster, autoscaler, size):
    def has_size():
        pools = [node["metadata"]["labels"][POOL] for node in cluster.get("v1", "Node")["items"]]
        return pools.count("frontline") == size

    autoscaler.wait_until(has_size, f"frontline to have {size} nodes")


def told_of(cluster):
    """The workloads whose pods have an event from the autoscaler, each with the event's reason."""
    events = cluster.get("v1", "Event", namespace=None)["items"]
    return {
        (event["involvedObject"]["name"].partition("-")[0], event["reason"])
        for event in events
        if event["source"].get("component") == "cluster-autoscaler" and event["involvedObject"]["kind"] == "Pod"
    }


def test_a_slow_node_is_quiet_for_the_workload_that_rides_along_too(cluster, children):
    fill(cluster, GROWING)
    autoscaler, watch = start_autoscaler(cluster, children), start_watch(cluster, children)
    cluster.kubelets.boot_seconds = math.inf
    deploy(cluster, "search", "2")
    wait_for_size(cluster, autoscaler, 2)
    deploy(cluster, "suggest", "1")
    watch.keep_watching(PAST_THE_HOLD)
    assert told_of(cluster) == {("search", "TriggeredScaleUp")}
    record(cluster, "autoscaler-scale-up")

    cluster.kubelets.boot_seconds = 0
    cluster.wait_for_rollout("Deployment", "search")
    cluster.wait_for_rollout("Deployment", "suggest")
    watch.keep_watching(5)
    assert watch.ever_alerted() == []


def test_a_scale_down_and_then_a_scale_up_are_quiet(cluster, children):
    fill(cluster, Group("frontline", size=3, maximum=8))
    deploy(cluster, "mailer", "100m", replicas=3)
    cluster.apply(BUDGET)
    cluster.wait_for_rollout("Deployment", "mailer")
    eager = ("--scale-down-unneeded-time=4s", "--scale-down-delay-after-add=4s", "--node-delete-delay-after-taint=2s")
    # A node that was once needed is not looked at again for five minutes, by default.
    autoscaler = start_autoscaler(cluster, children, *eager, "--unremovable-node-recheck-timeout=2s")
    watch = start_watch(cluster, children)
    scale(cluster, "storefront", 1)
    wait_for_size(cluster, autoscaler, 1)

    cluster.kubelets.boot_seconds = math.inf
    scale(cluster, "storefront", 3)
    wait_for_size(cluster, autoscaler, 3)
    # This pod is too large for the node that stayed, and fits on a new one.
    deploy(cluster, "suggest", "800m")
    watch.keep_watching(PAST_THE_HOLD)
    assert {("mailer", "ScaleDown"), ("storefront", "TriggeredScaleUp")} <= told_of(cluster)
    record(cluster, "autoscaler-down-then-up")

    cluster.kubelets.boot_seconds = 0
    cluster.wait_for_rollout("Deployment", "storefront")
    cluster.wait_for_rollout("Deployment", "suggest")
    watch.keep_watching(5)
    assert watch.ever_alerted() == []


def test_placeholders_that_are_preempted_in_waves_are_quiet(cluster, children):
    create_groups(cluster, FIXED, GROWING)
    cluster.apply(PLACEHOLDERS)
    deploy(cluster, "headroom", "3", priorityClassName="spare")
    deploy(cluster, "storefront", "3", replicas=0)
    cluster.wait_for_rollout("Deployment", "headroom")
    autoscaler, watch = start_autoscaler(cluster, children), start_watch(cluster, children)
    for wave in range(1, WAVES + 1):
        cluster.kubelets.boot_seconds = math.inf
        scale(cluster, "storefront", wave)
        wait_for_size(cluster, autoscaler, wave + 1)
        watch.keep_watching(BETWEEN_WAVES)
        if wave == WAVES:
            record(cluster, "autoscaler-placeholders", "priorityclasses")
        cluster.kubelets.boot_seconds = 0
        cluster.wait_for_rollout("Deployment", "headroom")
    assert [event["reason"] for event in cluster.get("v1", "Event")["items"]].count("Preempted") == WAVES
    watch.keep_watching(5)
    assert watch.ever_alerted() == []


def test_a_full_group_is_one_alert_that_names_only_that_group(cluster, children):
    fill(cluster, Group("frontline", size=2, maximum=2), Group("warehouse", size=1, maximum=1))
    autoscaler, watch = start_autoscaler(cluster, children), start_watch(cluster, children)
    deploy_for_three_teams(cluster)
    refusals = {(name, "NotTriggerScaleUp") for name in TEAMS.values()}
    autoscaler.wait_until(lambda: told_of(cluster) == refusals, "a refusal for each workload")
    watch.keep_watching(PAST_THE_HOLD)
    record(cluster, "autoscaler-max-size")

    watch.wait_for_alert()
    watch.keep_watching(PENDING_HOLD)
    assert watch.ever_alerted() == ["scale_up_blocked/max_size"]
    summary = watch.wait_for("scale_up_blocked/max_size", alerting=True)["summary"]
    assert [group for group in ("frontline", "warehouse", "bedrock") if group in summary] == ["frontline"], summary


def test_a_misspelt_pool_is_not_blamed_on_a_full_group(cluster, children):
    create_groups(cluster, FIXED, GROWING, Group("warehouse", size=1, maximum=1))
    autoscaler, watch = start_autoscaler(cluster, children), start_watch(cluster, children)
    deploy(cluster, "search", "1", pool="frontlime")
    autoscaler.wait_until(lambda: ("search", "NotTriggerScaleUp") in told_of(cluster), "its refusal")
    watch.keep_watching(PAST_THE_HOLD)
    record(cluster, "autoscaler-misspelt-pool")

    watch.wait_for_alert()
    watch.keep_watching(PENDING_HOLD)
    assert "scale_up_blocked/max_size" not in watch.ever_found()
    assert len(watch.ever_alerted()) == 1


def test_a_dead_autoscaler_is_one_alert_that_resolves_when_it_runs_again(cluster, children):
    fill(cluster, GROWING)
    autoscaler, watch = start_autoscaler(cluster, children), start_watch(cluster, children)
    autoscaler.kill()
    deploy_for_three_teams(cluster)
    record(cluster, "autoscaler-dead", after=120)

    watch.wait_for_alert()
    watch.keep_watching(PENDING_HOLD)
    assert watch.ever_alerted() == ["scale_up_blocked/autoscaler_down"]
    dead = watch.wait_for("scale_up_blocked/autoscaler_down", alerting=True)

    cluster.kubelets.boot_seconds = PENDING_HOLD
    start_autoscaler(cluster, children)
    for namespace, name in TEAMS.items():
        cluster.wait_for_rollout("Deployment", name, namespace)
    watch.wait_for("scale_up_blocked/autoscaler_down", id=dead["id"], resolution="recovered")
    watch.keep_watching(5)
    assert watch.ever_alerted() == ["scale_up_blocked/autoscaler_down"]


def test_a_node_that_never_becomes_ready_is_one_alert_after_the_hold(cluster, children):
    fill(cluster, GROWING)
    autoscaler = start_autoscaler(cluster, children)
    watch = start_watch(cluster, children, autoscaler_hold=AUTOSCALER_HOLD)
    cluster.kubelets.boot_seconds = math.inf
    # Kubernetes rounds a creation time down to the second, so the hold can seem to end that much early.
    almost_over = time.monotonic() + AUTOSCALER_HOLD - 2
    deploy(cluster, "search", "2")
    wait_for_size(cluster, autoscaler, 2)
    deploy(cluster, "suggest", "1")
    watch.keep_watching(almost_over - time.monotonic())
    within_the_hold = watch.ever_alerted()
    watch.keep_watching(PENDING_HOLD + 5)
    record(cluster, "autoscaler-never-ready")

    assert within_the_hold == []
    watch.wait_for_alert()
    watch.keep_watching(PENDING_HOLD)
    assert len(watch.ever_alerted()) == 1
