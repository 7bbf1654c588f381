"""The nodes that saved input no longer has, from the events that outlive them."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile
from operator import eq

from msgspec import structs

from pipeline.model.dictionaries import grouped
from pipeline.model.times import MINUTE, parse_rfc3339
from pipeline.model.workloads import workload_of
from pipeline.parse.fields import Json, mapping, name_of, text_of
from pipeline.parse.objects import SCALE_DOWN_REASONS
from pipeline.placement.objects.nodes import HOSTNAME, CandidateNode
from pipeline.placement.outages.absence import Absence, as_if_back
from pipeline.placement.pools.labels import ZONE_LABELS, pool_of
from pipeline.placement.snapshot import Snapshot

# An autoscaler removes nodes together, and its events about some of them are often dropped.
_ONE_SCALE_DOWN = 5 * MINUTE
_MISSED_FOR = 10 * MINUTE
_MOST_NODES = 200
_ASSIGNED = re.compile(r"Successfully assigned \S+ to (\S+)")


def removed_nodes(events: list[Json], cluster: Snapshot) -> Iterator[tuple[CandidateNode, Absence]]:
    """Those that went shortly before a pod was refused, unless an autoscaler removed them."""
    by_reason = grouped((text_of(item.get("reason")), item) for item in events)
    scaled_down = [
        _time(item) for reason in SCALE_DOWN_REASONS for item in by_reason.get(reason, ()) if _is_of_cluster(item)
    ]
    cordoned = {_name(item) for item in by_reason.get("NodeNotSchedulable", ())}
    removed = {_name(item): _time(item) for item in by_reason.get("RemovingNode", ()) if _is_of_cluster(item)}
    hosted: dict[str, set[str]] = {}
    for item in by_reason.get("Scheduled", ()):
        if (found := _ASSIGNED.match(text_of(item.get("message") or item.get("note")))) and found[1] in removed:
            namespace = name_of(mapping(item, "metadata").get("namespace"))
            hosted.setdefault(found[1], set()).add(workload_of(namespace, _name(item)).key)
    waits = {each.since for each in cluster.placement.waiting if each.refusal is not None}
    for name, time in islice(removed.items(), _MOST_NODES):
        is_missed = any(-MINUTE <= since - time <= _MISSED_FOR for since in waits)
        is_scaled_down = any(0 <= time - each <= _ONE_SCALE_DOWN for each in scaled_down)
        if name and name not in cluster.nodes and is_missed and not is_scaled_down:
            workloads = frozenset(hosted.get(name, ()))
            absence = Absence("removed", time, "was deleted", is_planned=name in cordoned, former_workloads=workloads)
            yield _like_its_siblings(name, cluster), absence


def _name(event: Json) -> str:
    return name_of((mapping(event, "involvedObject") or mapping(event, "regarding")).get("name")) or ""


def _is_of_cluster(event: Json) -> bool:
    """Kubernetes keeps the events of nodes in `default`, and an autoscaler its own in kube-system."""
    return mapping(event, "metadata").get("namespace") in ("default", "kube-system", None)


def _time(event: Json) -> float:
    times = (event.get(field) for field in ("lastTimestamp", "eventTime", "deprecatedLastTimestamp"))
    return next(filter(None, map(parse_rfc3339, times)), 0.0)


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
