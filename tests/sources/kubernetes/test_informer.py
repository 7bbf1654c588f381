"""One watch serves all the readers of a resource. The server is real, and the requests are counted at the client."""

import asyncio
import threading
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from connectors.sources.kubernetes import client, explanations
from connectors.sources.kubernetes.client import KubeClient
from connectors.sources.kubernetes.errors import ExpiredError
from connectors.sources.kubernetes.resources import RESOURCES, pods
from connectors.sources.live import feed as feed_module
from pipeline.model.records import Explained, Node, Pod, PoolCheck
from pipeline.placement.inventory import Inventory
from tests.commands.running import run
from tests.placement import objects as make
from tests.services.processes import wait_until
from tests.sources.support import Following

pytestmark = pytest.mark.kubernetes

PODS = pods.RESOURCE.path


class Requests:
    """While `lists_all_pods` is clear, the answer to a list of all pods is late, as it is on a large cluster."""

    def __init__(self):
        self.made, self.watches, self.most_watches = [], Counter(), Counter()
        self.lists_all_pods = threading.Event()
        self.lists_all_pods.set()
        self.list_version = None
        self.is_list_expired = False

    def selectors(self, path, *, watch):
        """The field selector of each watch, or of each list."""
        made = [query for asked, query in list(self.made) if asked == path and ("watch" in query) == watch]
        return [query["fieldSelector"] for query in made]

    def counting(self, original):
        @asynccontextmanager
        async def open(client, method, path, query, **options):
            self.made.append((path, dict(query)))
            if path == PODS and self.is_list_expired and query.get("resourceVersion") == self.list_version:
                self.is_list_expired = False
                raise ExpiredError("too old resource version", 410)
            key = path, query.get("labelSelector", "")
            self.watches[key] += "watch" in query
            self.most_watches |= self.watches
            try:
                async with original(client, method, path, query, **options) as response:
                    yield response
            finally:
                self.watches[key] -= "watch" in query

        return open

    def delaying(self, original):
        async def page(client, path, query):
            answer = await original(client, path, query)
            if query.get("fieldSelector") == pods.RESOURCE.inventory_selector:
                self.list_version = answer.version
                while not self.lists_all_pods.is_set():  # noqa: ASYNC110 (it is set from another thread)
                    await asyncio.sleep(0.02)
            return answer

        return page


@pytest.fixture
def requests(monkeypatch):
    requests = Requests()
    monkeypatch.setattr(KubeClient, "open", requests.counting(KubeClient.open))
    monkeypatch.setattr(KubeClient, "_page", requests.delaying(KubeClient._page))
    return requests


@pytest.fixture(scope="module")
def scheduled_cluster(shared_cluster):
    shared_cluster.create_node("worker")
    shared_cluster.start_scheduler("--leader-elect=false")
    return shared_cluster


@pytest.fixture
def cluster(scheduled_cluster):
    yield scheduled_cluster
    scheduled_cluster.kubectl("delete", "pods", "--all", "--force")


def refuse(cluster, name):
    cluster.create_pod(name, nodeSelector={"no": "such"})


def bind(cluster, name):
    binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": "worker"}}
    cluster.apiserver.request("POST", f"/api/v1/namespaces/default/pods/{name}/binding", binding)


def states(following, name):
    return [pod.state for pod in following.parts(Pod, name=name)]


def kept_pods(following):
    """The names of the pods in the inventory that have a node, and of those that have none."""
    inventory = following.collector.api.inquiries[0].inventory
    placed = {key.partition("/")[2] for key in list(inventory._tables.get("Pod", ()))}
    return placed, {each.pod.name for each in inventory.waiting()}


def test_no_resource_is_watched_twice_and_all_pods_are_read_only_after_a_refusal(cluster, kubeconfig, requests):
    with Following(kubeconfig, stall_seconds=2) as following:
        following.wait_until_current()
        wait_until(lambda: len(requests.selectors(PODS, watch=True)) >= 2, "a renewed watch")
        assert {*requests.selectors(PODS, watch=False), *requests.selectors(PODS, watch=True)} == {"spec.nodeName="}
        assert len(requests.selectors("/api/v1/nodes", watch=False)) == 1

        refuse(cluster, "stuck")
        following.wait_for(Explained, name="stuck")
        before = len(requests.selectors(PODS, watch=True))
        wait_until(lambda: len(requests.selectors(PODS, watch=True)) >= before + 2, "more renewed watches")
        cluster.create_node("added", labels={"still": "read"})
        following.wait_for(Node, name="added")
        wait_until(lambda: following.collector.api.inquiries[0].inventory.node("added"), "the node in the inventory")
    cluster.delete("v1", "Node", "added")

    assert set(requests.most_watches.values()) == {1}
    expected = {each.path for each in RESOURCES if "*" not in each.path and any("watch" in u.verbs for u in each.uses)}
    # This server has no DeviceTaintRules, and a newer one does.
    taint_rules = {"/apis/resource.k8s.io/v1/devicetaintrules"}
    assert {path for path, labels in requests.most_watches if not labels} - taint_rules == expected - taint_rules


def test_a_large_cluster_is_read_ahead_so_a_refusal_waits_for_no_list(cluster, kubeconfig, requests, monkeypatch):
    monkeypatch.setattr(explanations, "_MOST_NODES_READ_ON_DEMAND", 0)
    with Following(kubeconfig) as following:
        wait_until(lambda: following.collector.api and following.collector.api.inquiries[0].has_inventory)
        requests.lists_all_pods.clear()
        refuse(cluster, "stuck")
        following.wait_for(Explained, name="stuck")
        following.wait_for(PoolCheck)
    assert requests.selectors(PODS, watch=False).count(pods.RESOURCE.inventory_selector) == 1


def test_a_single_read_of_a_healthy_cluster_reads_nothing_ahead(cluster, kubeconfig, requests, monkeypatch):
    monkeypatch.setattr(explanations, "_MOST_NODES_READ_ON_DEMAND", -1)
    run("diagnose", "--live", "--kubeconfig", kubeconfig)
    assert set(requests.selectors(PODS, watch=False)) == {"spec.nodeName="}


def test_replicas_on_several_pages_are_known_as_if_each_were_read_in_full(cluster, kubeconfig, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 4)
    for number in range(14):
        spec = {"affinity": make.avoiding(make.term(make.HOST, "db"))} if number % 3 else {}
        owner, requested = f"ReplicaSet/web-{number % 2}", {"cpu": f"{10 + number % 5}m"}
        cluster.create(
            make.pod(f"web-{number}", on="worker", namespace="default", owner=owner, requests=requested, **spec)
        )
    refuse(cluster, "stuck")
    with Following(kubeconfig) as following:
        following.wait_for(Explained, name="stuck")
    full = Inventory(is_whole=True)
    for item in cluster.apiserver.request("GET", PODS)["items"]:
        full.add(item | {"kind": "Pod"})
    assert len(full._tables["Pod"]) == 14
    assert following.collector.api.inquiries[0].inventory._tables["Pod"] == full._tables["Pod"]
    # A running pod that the command names is needed whole, even if it has replicas.
    assert "assigned to worker already" in run("explain", "default/web-8", "--kubeconfig", kubeconfig).out


def test_pending_pods_are_followed_during_a_long_list_and_no_change_is_lost_or_repeated(cluster, kubeconfig, requests):
    for name in ("bound-early", "deleted-early", "bound-late", "deleted-late"):
        cluster.create_pod(name, schedulerName="nobody")
    requests.lists_all_pods.clear()
    with Following(kubeconfig) as following:
        following.wait_until_current()
        refuse(cluster, "stuck")
        wait_until(lambda: requests.list_version, "the list of all pods")
        cluster.create_pod("passing", schedulerName="nobody")
        cluster.create_pod("running", nodeName="worker")
        bind(cluster, "passing")
        bind(cluster, "bound-early")
        cluster.delete("v1", "Pod", "deleted-early")
        following.wait_for_heartbeat(lambda beat: "pods" in beat.covers and len(beat.pending) == 3)

        requests.lists_all_pods.set()
        following.wait_for(Explained, name="stuck")
        bind(cluster, "bound-late")
        cluster.delete("v1", "Pod", "deleted-late")
        following.wait_for_heartbeat(lambda beat: beat.pending == {"default/stuck": 1})
        assert kept_pods(following) == ({"passing", "running", "bound-early", "bound-late"}, {"stuck"})

    assert [states(following, name) for name in ("passing", "bound-early", "bound-late")] == [["waiting", "bound"]] * 3
    assert [states(following, name) for name in ("deleted-early", "deleted-late")] == [["waiting", "gone"]] * 2
    assert states(following, "running") == []


def test_a_list_that_expires_makes_no_other_reader_list_again(cluster, kubeconfig, requests):
    requests.lists_all_pods.clear()
    with Following(kubeconfig) as following:
        following.wait_until_current()
        refuse(cluster, "stuck")
        wait_until(lambda: requests.list_version, "the list of all pods")
        cluster.create_pod("newer", schedulerName="nobody")
        following.wait_for(Pod, name="newer")
        requests.is_list_expired = True
        requests.lists_all_pods.set()
        following.wait_for(Explained, name="stuck")

    lists = Counter(requests.selectors(PODS, watch=False))
    assert lists == {"spec.nodeName=": 1, pods.RESOURCE.inventory_selector: 2}


def test_a_full_outbox_of_other_objects_does_not_stop_the_watch_of_pods(cluster, kubeconfig, monkeypatch):
    with Following(kubeconfig) as following:
        refuse(cluster, "stuck")
        following.wait_for(Explained, name="stuck")
        following.accepting.clear()
        wait_until(lambda: following.is_waiting)
        monkeypatch.setattr(feed_module.Outbox, "is_full", lambda _, stream: stream is None)
        for name in ("first", "second"):
            cluster.create_pod(name, schedulerName="nobody")
            wait_until(lambda name=name: f"default/{name}" in following.collector.api.pods.counts, name)
