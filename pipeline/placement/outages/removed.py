"""The nodes that saved input no longer has, from the events that outlive them."""

from collections.abc import Iterator
from itertools import islice, takewhile
from operator import eq

from msgspec import structs

from pipeline.model.times import MINUTE
from pipeline.model.workloads import workload_of
from pipeline.parse.objects import SCALE_DOWN_REASONS
from pipeline.placement.objects.nodes import HOSTNAME, CandidateNode
from pipeline.placement.outages.absence import Absence, as_if_back
from pipeline.placement.outages.node_events import NodeEvents
from pipeline.placement.pools.labels import ZONE_LABELS, pool_of
from pipeline.placement.snapshot import Snapshot

# An autoscaler removes nodes together, and its events about some of them are often dropped.
_ONE_SCALE_DOWN = 5 * MINUTE
_MISSED_FOR = 10 * MINUTE
_MOST_NODES = 200


def removed_nodes(events: NodeEvents, cluster: Snapshot) -> Iterator[tuple[CandidateNode, Absence]]:
    """Those that went shortly before a pod was refused, unless an autoscaler removed them."""
    scaled_down = [each.time for each in events.of_the_cluster(*SCALE_DOWN_REASONS)]
    cordoned = {each.about.name for each in events.of("NodeNotSchedulable")}
    removed = {each.about.name or "": each.time for each in events.of_the_cluster("RemovingNode")}
    hosted: dict[str, set[str]] = {}
    for placed, node in events.placements():
        if node in removed:
            hosted.setdefault(node, set()).add(workload_of(placed.about.namespace, placed.about.name).key)
    waits = {each.since for each in cluster.placement.waiting if each.refusal is not None}
    for name, time in islice(removed.items(), _MOST_NODES):
        is_missed = any(-MINUTE <= since - time <= _MISSED_FOR for since in waits)
        is_scaled_down = any(0 <= time - each <= _ONE_SCALE_DOWN for each in scaled_down)
        if name and name not in cluster.nodes and is_missed and not is_scaled_down:
            workloads = frozenset(hosted.get(name, ()))
            absence = Absence("removed", time, "was deleted", is_planned=name in cordoned, former_workloads=workloads)
            yield _like_its_siblings(name, cluster), absence


def _like_its_siblings(name: str, cluster: Snapshot) -> CandidateNode:
    """A pool's nodes have names that begin or end alike. With no such nodes, or in several pools, it takes no pod."""

    def likeness(other: str) -> int:
        ends = map(eq, name, other), map(eq, reversed(name), reversed(other))
        return sum(len(list(takewhile(bool, letters))) for letters in ends)

    scores = {other: likeness(other) for other in cluster.nodes}
    closest = max(max(scores.values()), len(name) // 2)
    siblings = [cluster.nodes[other] for other, score in scores.items() if score >= closest]
    if len(set(map(pool_of, siblings))) != 1:
        return CandidateNode(name, {}, (), False, {})
    # Its zone is not known, even if its siblings share one.
    labels = {key: value for key, value in siblings[0].labels.items() if key not in ZONE_LABELS} | {HOSTNAME: name}
    return structs.replace(as_if_back(siblings[0]), name=name, labels=labels)
