"""The test cluster with real controllers, which tests of rollouts and lost nodes rest on."""

import pytest

from tests.services.kubelets import STOP_SECONDS
from tests.services.processes import wait_until

pytestmark = pytest.mark.kubernetes


def test_workloads_run_and_a_stopped_node_keeps_its_pod_terminating_until_it_resumes(real_cluster):
    cluster = real_cluster
    cluster.start_scheduler("--leader-elect=false")
    cluster.create_namespace("shop")
    cluster.create_node("first", zone="a")
    cluster.create_workload("StatefulSet", "db", "shop")
    cluster.create_workload("Deployment", "web", "shop", replicas=2, annotations={STOP_SECONDS: "1"})
    cluster.create_workload("Job", "report", "shop")
    cluster.wait_for_rollout("StatefulSet", "db", "shop")
    cluster.wait_for_rollout("Deployment", "web", "shop")
    wait_until(lambda: cluster.get("batch/v1", "Job", "report", "shop")["status"].get("succeeded"), "the Job")

    def places(name):
        return sorted(
            (pod["spec"].get("nodeName", ""), "deletionTimestamp" in pod["metadata"])
            for pod in cluster.pods(name, "shop")
        )

    cluster.create_node("second", zone="b")
    cluster.kubelets.stop("first")
    wait_until(lambda: places("web") == [("first", True)] * 2 + [("second", False)] * 2, "web to be replaced")
    wait_until(lambda: places("db") == [("first", True)], "db to be evicted")

    cluster.kubelets.resume("first")
    cluster.wait_for_nodes("first")
    wait_until(lambda: places("web") == [("second", False)] * 2, "the old pods to go")
    cluster.wait_for_rollout("StatefulSet", "db", "shop")
    assert [is_terminating for _, is_terminating in places("db")] == [False]
