"""`explain` and the collector on a cluster with real controllers and default admission."""

import json
import logging

import pytest

from pipeline.model.records import Explained, Heartbeat
from tests.commands.running import run
from tests.placement import devices as dra
from tests.placement import objects as make
from tests.placement.test_live import paste
from tests.services.processes import wait_until
from tests.services.real_cluster import RealCluster
from tests.sources.support import Following, as_collector

pytestmark = pytest.mark.kubernetes

# What the role of release 0.1.0 did not have.
NEWER_GROUPS = {"apps", "batch", "resource.k8s.io", "node.k8s.io", "policy", "scheduling.k8s.io"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with RealCluster(tmp_path_factory.mktemp("cluster"), node_grace_seconds=120) as real:
        real.start_scheduler("--leader-elect=false")
        real.create_namespace("shop")
        real.create_nodes("a", "b")
        yield real


def explained_when(cluster, words, condition):
    def attempt():
        outcome = run("explain", words, "--kubeconfig", cluster.admin_kubeconfig, "--format=json")
        return outcome.status == 0 and condition(answer := json.loads(outcome.out)) and answer

    return wait_until(attempt, f"an answer for {words}", interval=1)


def test_the_collector_finds_the_fix_that_finishes_a_deadlocked_rollout(cluster):
    strategy = {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
    apart = make.avoiding(make.term(make.HOST, "web"))
    cluster.create_workload("Deployment", "web", "shop", replicas=2, spec=strategy, affinity=apart)
    cluster.wait_for_rollout("Deployment", "web", "shop")
    with Following(as_collector(cluster)) as following:
        cluster.kubectl("rollout", "restart", "deployment/web", "--namespace=shop")
        record = following.wait_for(Explained, workload="shop/web")
    assert "blocked by its own 2 old pods" in record.summary
    paste(record.fixes[0].command, cluster)
    cluster.wait_for_rollout("Deployment", "web", "shop")


def test_replicas_share_out_the_devices_and_the_one_left_over_is_told_so(cluster):
    for item in (dra.device_class(), dra.gpus("a", 1), dra.claim_template("gpu")):
        cluster.create(item)
    cluster.create_workload("Deployment", "train", "shop", replicas=2, resourceClaims=dra.claiming(templates=["gpu"]))
    answer = explained_when(
        cluster, "shop/deploy/train", lambda each: each["workload"]["running"] and each["scheduler_said"]
    )
    assert (answer["fit"], answer["scheduler_said"]["agrees"], answer["not_checked"]) == ("full", True, [])
    assert "needs 1 device of class gpu, 0 free of 1" in answer["summary"]


def test_a_pod_that_waits_for_an_absent_provisioner(cluster):
    cluster.create(make.storage_class("fast", "absent.example.com"))
    template = make.claim("data", storage_class="fast")
    cluster.create_workload("StatefulSet", "db", "shop", spec={"volumeClaimTemplates": [template]})
    answer = explained_when(cluster, "shop/sts/db", lambda each: each["exists"] and each["hold"])
    assert (answer["fit"], answer["headline"]) == ("blocked", "shop/db-0 waits for its volume")


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "Job"])
def test_a_workload_whose_pods_are_refused_creation(cluster, kind):
    cluster.create_workload(kind, "refused", "shop", serviceAccountName="absent")
    answer = explained_when(cluster, f"{kind.lower()}/refused", lambda each: "API server refuses" in each["summary"])
    assert (answer["exists"], 'serviceaccount "absent" not found' in answer["summary"]) == (False, True)


def test_a_collector_with_the_released_role_explains_says_once_what_it_lacks_and_has_no_gap(cluster, caplog):
    kubeconfig, role = as_collector(cluster), ("rbac.authorization.k8s.io/v1", "ClusterRole", "schedwatch")
    rules = cluster.get(*role)["rules"]
    kept = [
        rule for rule in rules if NEWER_GROUPS.isdisjoint(rule["apiGroups"]) and "limitranges" not in rule["resources"]
    ]
    cluster.patch(*role, {"rules": kept})
    with caplog.at_level(logging.WARNING), Following(kubeconfig) as following:
        for name in ("large", "larger"):
            cluster.create_workload("Deployment", name, "shop", requests={"cpu": "9"})
            assert following.wait_for(Explained, workload=f"shop/{name}", fit="never").fixes
    (said,) = (record.getMessage() for record in caplog.records if "explanations" in record.getMessage())
    assert all(resource in said for resource in ("resourceslices", "replicasets", "poddisruptionbudgets"))
    heartbeats = following.parts(Heartbeat)
    assert heartbeats
    assert not any(heartbeat.faults for heartbeat in heartbeats)
