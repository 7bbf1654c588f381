"""A real account with the `edit` role in one namespace, on a real control plane that `watch` follows."""

import json
import time

import pytest

from tests.services.processes import Children
from tests.services.real_cluster import RealCluster
from tests.simulation import tenant
from tests.sources.support import as_collector, printed
from tests.system.causes.watching import Watch

pytestmark = pytest.mark.kubernetes

OWN = tenant.NAMESPACE


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with RealCluster(tmp_path_factory.mktemp("cluster"), node_grace_seconds=300) as cluster:
        cluster.scheduler = cluster.start_scheduler()
        cluster.create_node("worker")
        for namespace in (OWN, "shop"):
            cluster.create_namespace(namespace)
        cluster.kubectl("create", "rolebinding", "edit", "--clusterrole=edit", "--user=tenant", f"--namespace={OWN}")
        cluster.scheduler.wait_until(cluster.lease_holder, "a leader", timeout=180)
        yield cluster


@pytest.fixture(scope="module")
def watch(cluster, tmp_path_factory):
    children = Children(tmp_path_factory.mktemp("watch"))
    try:
        yield Watch(children, as_collector(cluster), pending_hold=4, error_hold=4)
    finally:
        children.kill_all()


@pytest.fixture(scope="module")
def write(cluster, tmp_path_factory):
    """Creates an object as the tenant."""
    kubeconfig, path = cluster.kubeconfig("tenant"), tmp_path_factory.mktemp("tenant") / "item.json"

    def write(item):
        item["metadata"].pop("creationTimestamp", None)
        path.write_text(json.dumps(item))
        cluster.kubectl("create", f"--filename={path}", kubeconfig=kubeconfig)

    return write


def settle(cluster, watch, name):
    """Returns once all that was written before has been judged for longer than any hold."""
    cluster.create_pod(name, "default", nodeSelector={"no": "node"})
    watch.child.wait_until(lambda: any(name in each["summary"] and each["alerting"] for each in watch.latest()), name)


def test_forged_events_and_leases_raise_nothing_about_the_scheduler(cluster, watch, write):
    bait = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bait", "namespace": OWN}}
    spec = {"nodeSelector": {"no": "node"}, "priorityClassName": "system-cluster-critical"}
    write(bait | {"spec": spec | {"containers": [{"name": "kube-scheduler", "image": "pause"}]}})
    write(tenant.lease(time.time(), time.time() - 600))
    for age in (60, 30, 0):
        for words in tenant.WORDS["Pod"][:2]:
            write(tenant.event(time.time(), "Pod", f"{OWN}/bait", *words, at=time.time() - age))
    for namespace in ("kube-system", OWN):
        write(tenant.event(time.time(), "Pod", f"{namespace}/kube-scheduler-cp1", *tenant.WORDS["Pod"][7]))
    settle(cluster, watch, "first")
    assert {(each["kind"], each["severity"]) for each in printed(watch.child) if each["alerting"]} == {
        ("failed_scheduling", "warning")
    }
    assert not any(tenant.LINK in each["summary"] or "secrets" in str(each["fixes"]) for each in printed(watch.child))


def test_a_post_dated_placement_does_not_resolve_another_teams_alert(cluster, watch, write):
    cluster.create_pod("web", "shop", nodeSelector={"no": "node"})
    watch.wait_for("failed_scheduling", "shop", alerting=True)
    words = ("Scheduled", "Successfully assigned shop/web to worker", "default-scheduler")
    for about in ("shop/web", f"{OWN}/web"):
        write(tenant.event(time.time(), "Pod", about, *words, at=time.time() + 3600))
    settle(cluster, watch, "second")
    assert {each["state"] for each in printed(watch.child) if each["subject"]["namespace"] == "shop"} == {"firing"}


def test_forged_placements_do_not_hide_a_dead_scheduler(cluster, watch, write):
    cluster.scheduler.kill()
    cluster.create_pod("late", "shop")

    def is_found_despite_another():
        write(tenant.event(time.time(), "Pod", f"{OWN}/bait", "Scheduled", "Assigned", "default-scheduler"))
        return watch.latest("leader_election/no_leader") and watch.latest("scheduler_stalled")

    watch.child.wait_until(is_found_despite_another, "the dead scheduler", timeout=120)
    assert watch.wait_for("leader_election/no_leader", alerting=True)["severity"] == "critical"
