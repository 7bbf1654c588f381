"""The real Karpenter and Kueue against `watch`. `make test-addons` runs this; RECORD=1 renews the recordings."""

import json
import os
from pathlib import Path

import pytest

from tests.services.addons import start_karpenter, start_kueue
from tests.sources.support import as_collector
from tests.system.causes.watching import Watch

pytestmark = [
    pytest.mark.kubernetes,
    pytest.mark.timeout(3600),
    pytest.mark.skipif(not os.environ.get("ADDONS"), reason="two long builds: run `make test-addons`"),
]

RECORDED = Path(__file__).parent / "recorded"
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


def record(cluster, name, kinds):
    if os.environ.get("RECORD"):
        objects = json.loads(cluster.kubectl("get", f"nodes,pods,events,leases,{kinds}", "--all-namespaces", "-o=json"))
        (RECORDED / f"{name}.json").write_text(json.dumps(objects, separators=(",", ":")) + "\n")


def run_new_nodes(cluster, known):
    """kwok's provider creates a Node, and leaves it to somebody else to play its kubelet."""
    new = {node["metadata"]["name"] for node in cluster.get("v1", "Node")["items"]} - known
    cluster.kubelets.resume(*new)
    known |= new


def test_karpenter(real_cluster, children):
    cluster, nodes = real_cluster, {"small"}
    cluster.create_node("small", cpu="1")
    cluster.start_scheduler()
    children.started.append(karpenter := start_karpenter(cluster))
    cluster.apply(NODE_POOL)
    cluster.kubectl("wait", "--for=condition=Ready", "--timeout=240s", "nodepool/general")
    watch = Watch(children, as_collector(cluster))

    def wait_for_rollout(name):
        def has_rolled_out():
            run_new_nodes(cluster, nodes)
            return cluster.has_rolled_out("Deployment", name)

        karpenter.wait_until(has_rolled_out, f"a node for {name}", timeout=240)

    # The pool is at its limit: one alert for both workloads.
    for name in ("web", "api"):
        cluster.create_workload("Deployment", name, replicas=2, requests={"cpu": "2"})
    full = watch.wait_for("scale_up_blocked/max_size", alerting=True)
    assert full["facts"]["pools"] == ["general"]
    watch.child.wait_until(lambda: [each["caused_by"] for each in watch.latest("failed_sch")] == [full["id"]] * 2)
    record(cluster, "karpenter-limit", "deployments,nodepools,nodeclaims")
    cluster.kubectl("patch", "nodepool", "general", "--type=merge", '--patch={"spec": {"limits": {"cpu": 1000}}}')
    wait_for_rollout("web")
    wait_for_rollout("api")
    watch.wait_for("scale_up_blocked/max_size", resolution="recovered")

    # An ordinary scale-up.
    cluster.create_workload("Deployment", "search", requests={"cpu": "30"})
    wait_for_rollout("search")
    record(cluster, "karpenter-scale-up", "deployments,nodepools,nodeclaims")
    assert watch.ever_alerted() == ["scale_up_blocked/max_size"]

    cluster.create_workload("Deployment", "ledger", nodeSelector={"tier": "ledger"})
    assert "tier" in watch.wait_for("scale_up_blocked/no_matching_pool", alerting=True)["summary"]
    record(cluster, "karpenter-no-pool", "deployments,nodepools,nodeclaims")
    if os.environ.get("RECORD"):
        (RECORDED / "karpenter.log").write_text(karpenter.log)
    cluster.delete("apps/v1", "Deployment", "ledger")
    watch.wait_for("scale_up_blocked/no_matching_pool", resolution="deleted")
    assert watch.ever_alerted() == ["scale_up_blocked/max_size", "scale_up_blocked/no_matching_pool"]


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
    record(cluster, "kueue", "jobs,workloads.kueue.x-k8s.io,localqueues,clusterqueues")

    cluster.kubectl("delete", "job", "first", "lost", "greedy")
    watch.wait_for("queue_blocked", id=waiting["id"], resolution="recovered")
    watch.wait_for("queue_blocked", id=missing["id"], resolution="deleted")
    watch.wait_for("queue_blocked", id=never["id"], resolution="deleted")
    assert watch.ever_alerted() == ["queue_blocked/no_queue", "queue_blocked/quota"]
