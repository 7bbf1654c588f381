"""The real Karpenter and Kueue against `watch`. `make test-addons` runs this; RECORD=1 renews the recordings."""

import json
import os

import pytest

from tests.services.addons import start_karpenter, start_kueue
from tests.sources.support import as_collector
from tests.system.causes.recording import IS_RECORDING, RECORDED, record
from tests.system.causes.watching import Watch

pytestmark = [
    pytest.mark.kubernetes,
    pytest.mark.timeout(3600),
    pytest.mark.skipif(not os.environ.get("ADDONS"), reason="two long builds: run `make test-addons`"),
]

PENDING_HOLD, LAUNCH_SECONDS = 10, 30
NODE_POOL = """
{apiVersion: karpenter.kwok.sh/v1alpha1, kind: KWOKNodeClass, metadata: {name: default}}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  limits: {cpu: 0}
  disruption: {consolidateAfter: Never}
  template:
    spec:
      requirements: [{key: kubernetes.io/os, operator: In, values: [linux]}]
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
"""
QUEUES = """
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: standard}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: research}
spec:
  namespaceSelector: {}
  resourceGroups:
    - {coveredResources: [cpu], flavors: [{name: standard, resources: [{name: cpu, nominalQuota: 2}]}]}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: lab}, spec: {clusterQueue: research}}
"""


@pytest.fixture
def karpenter(real_cluster, children):
    """Its pool has a limit of 0, and the cluster has one small node of no pool."""
    cluster = real_cluster
    cluster.create_node("small", cpu="1")
    cluster.kubelets.run_launched_nodes()
    cluster.start_scheduler()
    children.started.append(karpenter := start_karpenter(cluster))
    cluster.apply(NODE_POOL)
    cluster.kubectl("wait", "--for=condition=Ready", "--timeout=240s", "nodepool/general")
    return karpenter


def wait_for_rollouts(cluster, karpenter, *names):
    def have_rolled_out():
        return all(cluster.has_rolled_out("Deployment", name) for name in names)

    karpenter.wait_until(have_rolled_out, f"nodes for {names}", timeout=240)


def change(cluster, name, **spec):
    cluster.kubectl("patch", name, "--type=merge", f"--patch={json.dumps({'spec': spec})}")


def slow_down_launches(cluster):
    """A new machine has only its NodeClaim for longer than the pending hold."""
    # `boot_seconds` is no use here: the provider's Node starts with no conditions, and takes pods at once.
    change(cluster, "kwoknodeclass/default", nodeRegistrationDelay=f"{LAUNCH_SECONDS}s")


def test_karpenter(real_cluster, karpenter, children):
    cluster = real_cluster
    watch = Watch(children, as_collector(cluster))

    # The pool is at its limit: one alert for both workloads.
    for name in ("web", "api"):
        cluster.create_workload("Deployment", name, replicas=2, requests={"cpu": "2"})
    full = watch.wait_for("scale_up_blocked/max_size", alerting=True)
    assert full["facts"]["pools"] == ["general"]
    watch.child.wait_until(lambda: [each["caused_by"] for each in watch.latest("failed_sch")] == [full["id"]] * 2)
    record(cluster, "karpenter-limit", "nodepools", "nodeclaims")
    change(cluster, "nodepool/general", limits={"cpu": 1000})
    wait_for_rollouts(cluster, karpenter, "web", "api")
    watch.wait_for("scale_up_blocked/max_size", resolution="recovered")

    # An ordinary scale-up.
    cluster.create_workload("Deployment", "search", requests={"cpu": "30"})
    wait_for_rollouts(cluster, karpenter, "search")
    record(cluster, "karpenter-scale-up", "nodepools", "nodeclaims")
    assert watch.ever_alerted() == ["scale_up_blocked/max_size"]

    cluster.create_workload("Deployment", "ledger", nodeSelector={"tier": "ledger"})
    assert "tier" in watch.wait_for("scale_up_blocked/no_matching_pool", alerting=True)["summary"]
    record(cluster, "karpenter-no-pool", "nodepools", "nodeclaims")
    if IS_RECORDING:
        (RECORDED / "karpenter.log").write_text(karpenter.log)
    cluster.delete("apps/v1", "Deployment", "ledger")
    watch.wait_for("scale_up_blocked/no_matching_pool", resolution="deleted")
    assert watch.ever_alerted() == ["scale_up_blocked/max_size", "scale_up_blocked/no_matching_pool"]


def test_a_burst_that_karpenter_serves_is_quiet(real_cluster, karpenter, children):
    cluster, names = real_cluster, [f"service{letter}" for letter in "abcdefghijklmnop"]
    change(cluster, "nodepool/general", limits={"cpu": 1000})
    slow_down_launches(cluster)
    watch = Watch(children, as_collector(cluster), pending_hold=PENDING_HOLD)
    for name in names:
        cluster.create_workload("Deployment", name, requests={"cpu": "2"})
    karpenter.wait_for_log("launched nodeclaim")
    watch.keep_watching(LAUNCH_SECONDS - 5)
    events = cluster.get("v1", "Event")["items"]
    nominated = {event["involvedObject"]["name"] for event in events if event["reason"] == "Nominated"}
    assert 0 < len(nominated) < len(names)
    record(cluster, "karpenter-burst", "nodepools", "nodeclaims")

    wait_for_rollouts(cluster, karpenter, *names)
    watch.keep_watching(5)
    assert watch.ever_alerted() == []


def test_a_consolidation_and_the_next_scale_up_are_quiet(real_cluster, karpenter, children):
    cluster = real_cluster
    four_cpus = {"key": "karpenter.kwok.sh/instance-cpu", "operator": "In", "values": ["4"]}
    change(cluster, "nodepool/general", limits={"cpu": 1000}, template={"spec": {"requirements": [four_cpus]}})
    # Each node gets one pod of each workload, so the nodes that go are not empty.
    pool = {"nodeSelector": {"karpenter.sh/nodepool": "general"}, "replicas": 3}
    cluster.create_workload("Deployment", "storefront", requests={"cpu": "3"}, **pool)
    wait_for_rollouts(cluster, karpenter, "storefront")
    cluster.create_workload("Deployment", "mailer", requests={"cpu": "200m"}, **pool)
    wait_for_rollouts(cluster, karpenter, "mailer")
    watch = Watch(children, as_collector(cluster), pending_hold=PENDING_HOLD)

    change(cluster, "deployment/storefront", replicas=1)
    change(cluster, "nodepool/general", disruption={"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]})
    karpenter.wait_until(lambda: len(cluster.get("v1", "Node")["items"]) == 2, "a consolidation", timeout=240)
    wait_for_rollouts(cluster, karpenter, "storefront", "mailer")
    assert "Evicted" in {event["reason"] for event in cluster.get("v1", "Event")["items"]}

    slow_down_launches(cluster)
    change(cluster, "deployment/storefront", replicas=3)
    watch.keep_watching(LAUNCH_SECONDS - 5)
    assert not cluster.has_rolled_out("Deployment", "storefront")
    record(cluster, "karpenter-consolidation", "nodepools", "nodeclaims")

    wait_for_rollouts(cluster, karpenter, "storefront", "mailer")
    watch.keep_watching(5)
    assert watch.ever_alerted() == []


def test_kueue(real_cluster, children):
    cluster = real_cluster
    cluster.kubelets.job_seconds = 3600
    cluster.create_node("worker")
    cluster.start_scheduler()
    children.started.append(kueue := start_kueue(cluster))
    cluster.apply(QUEUES)
    kueue.wait_until(
        lambda: "True" in cluster.kubectl("get", "localqueue", "lab", "-o=jsonpath={.status}"), timeout=240
    )
    watch = Watch(children, as_collector(cluster), pending_hold=10)

    def submit(name, queue, **requests):
        cluster.create_workload("Job", name, requests={"cpu": "2"} | requests, spec={"suspend": True})
        cluster.kubectl("label", "job", name, f"kueue.x-k8s.io/queue-name={queue}")

    submit("first", "lab")
    kueue.wait_until(lambda: cluster.pods("first"), "the first Job's pod")
    submit("second", "lab")
    submit("lost", "retired")
    submit("greedy", "lab", memory="1Gi")
    missing = watch.wait_for("queue_blocked/no_queue", alerting=True)
    assert (missing["facts"]["queue"], missing["subject"]["name"]) == ("retired", "lost")
    never = watch.wait_for("queue_blocked/quota", alerting=True)
    assert never["subject"]["name"] == "greedy"
    assert "memory" in never["fixes"][0]["summary"]
    waiting = watch.wait_for("queue_blocked/quota", severity="info", state="firing")
    assert (waiting["facts"]["queue"], waiting["facts"]["workloads"]) == ("lab", ["default/second"])
    record(cluster, "kueue", "jobs", "workloads.kueue.x-k8s.io", "localqueues", "clusterqueues")

    cluster.kubectl("delete", "job", "first", "lost", "greedy")
    watch.wait_for("queue_blocked", id=waiting["id"], resolution="recovered")
    watch.wait_for("queue_blocked", id=missing["id"], resolution="deleted")
    watch.wait_for("queue_blocked", id=never["id"], resolution="deleted")
    assert watch.ever_alerted() == ["queue_blocked/no_queue", "queue_blocked/quota"]
