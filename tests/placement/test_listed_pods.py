"""A live list reads most running pods as copies of a replica. Every answer must be that of reading each pod in full."""

import copy
import random
from functools import partial

import orjson
import pytest
from msgspec import Raw

from pipeline.parse.running_pods import decode_running_pod
from pipeline.placement.failing import explain_briefly, one_of_each_workload
from pipeline.placement.inventory import Inventory
from pipeline.placement.pools.survey import PoolSurvey, refused_pods
from tests.placement import objects as make
from tests.placement.random_cluster import RandomCluster

NOW = 1_780_000_000.0


def add_as_listed(inventory, items):
    """Returns how many of the items were never parsed."""
    parsed = []

    def parse(text):
        parsed.append(text)
        return orjson.loads(text)

    for text in map(orjson.dumps, items):
        if pod := decode_running_pod(Raw(text), ""):
            inventory.add_running(pod, partial(parse, text))
        else:
            inventory.add(parse(text))
    return len(items) - len(parsed)


def with_replicas(cluster, chance):
    """Each running pod gets two replicas elsewhere, and one of them has the size of another pod."""
    replicas = []
    for pod in cluster.pods:
        for suffix, sized in (("a", pod), ("b", chance.choice(cluster.pods))):
            replica = copy.deepcopy(pod)
            replica["metadata"]["name"] += suffix
            replica["spec"]["nodeName"] = chance.choice(cluster.nodes)["metadata"]["name"]
            replica["spec"]["containers"] = sized["spec"]["containers"]
            replica["status"]["startTime"] = f"2026-03-01T09:{chance.randrange(60):02d}:00Z"
            replicas.append(replica)
    items = [*cluster.objects, *replicas, make.refused(cluster.target, "")]
    for item in items:
        if item["kind"] == "Pod":
            owner = {"kind": "ReplicaSet", "name": "target", "controller": True}
            item["metadata"].setdefault("ownerReferences", [owner] if item["metadata"]["name"] != "target" else [])
    return items


def answers(inventory):
    cluster = inventory.snapshot()
    explained = [explain_briefly(cluster, each, NOW) for each in one_of_each_workload(cluster.placement.waiting)]
    pools = PoolSurvey().look(cluster, NOW, refused_pods(cluster.placement.waiting))
    return explained, pools, cluster.placement.by_node, cluster.unreadable


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_random_clusters_give_the_same_explanations_and_pools(first_seed):
    copies = 0
    for seed in range(first_seed, first_seed + 50):
        items = with_replicas(RandomCluster(seed), random.Random(seed))
        full, listed = Inventory(is_whole=True), Inventory(is_whole=True)
        for item in items:
            full.add(item)
        copies += add_as_listed(listed, items)
        assert answers(listed) == answers(full), seed
    assert copies > 300


def test_a_second_list_takes_in_what_has_changed_and_leaves_the_rest_in_place():
    def web(name, cpu="1", phase="Running"):
        return make.pod(name, on="a", owner="ReplicaSet/web", requests={"cpu": cpu}) | {"status": {"phase": phase}}

    inventory = Inventory(is_whole=True)
    add_as_listed(inventory, list(map(web, ("same", "grown", "done", "garbled"))))
    same = inventory.snapshot().placement.by_node["a"][0]
    add_as_listed(inventory, [web("same"), web("grown", "2"), web("done", phase="Succeeded"), web("garbled", "x")])

    cluster = inventory.snapshot()
    assert [pod.name for pod in cluster.placement.by_node["a"]] == ["same", "grown"]
    assert cluster.placement.by_node["a"][0] is same
    assert cluster.placement.used("a") == {"cpu": 3000}
    assert cluster.unreadable == ("the Pod shop/garbled: 'x' is not a quantity",)
