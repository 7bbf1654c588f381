"""A blocked pool as a record: its nodes, how much room is needed, what changed, and how to take that back."""

from collections.abc import Iterator
from math import ceil, inf
from typing import Any, NamedTuple

from msgspec import structs

from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix
from pipeline.model.records import PoolBlock, RecentChange
from pipeline.model.text import counted, listing, printable
from pipeline.model.times import HOUR
from pipeline.placement.attempt import Attempt
from pipeline.placement.filters.node_choice import is_open_to
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.pods import PodFootprint, Waiting
from pipeline.placement.objects.quantities import ONE, describe_need, describe_number, resource_name
from pipeline.placement.objects.selectors import Requirement
from pipeline.placement.placement import sum_requests
from pipeline.placement.pools.labels import pool_of
from pipeline.placement.pools.prospects import PoolObstacle, Pools, Prospects
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.workloads.raised_request import raised_request

_MOST_NAMES = 20
# A command names up to this many nodes. More are chosen by their pool's label, or left to the reader.
_MOST_IN_A_COMMAND = 100
_MOST_CHANGES = 5
# A change bears on a wait that began within this time of it.
_SHORTLY = HOUR


class Blocked(NamedTuple):
    """One workload that waits for a pool."""

    # Its pod that was refused last, how many are refused, and when the first was.
    waiting: Waiting
    pod_count: int
    since: float
    prospects: Prospects
    fits_since: float | None = None


def describe_block(pools: Pools, obstacle: PoolObstacle, blocked: list[Blocked]) -> PoolBlock:
    if obstacle.cause in ("full", "pod_limit"):
        return _without_room(pools, obstacle, blocked)
    # The same nodes may have had several changes, and the pods run again only once all are undone.
    first, nodes = blocked[0].prospects.obstacles, set(blocked[0].prospects.obstacles[obstacle])
    others = (each for each in first if each != obstacle and each.cause in ("tainted", "relabelled"))
    shared = [each for each in others if nodes <= set(first[each]) and pools.still_has(each, blocked[0].waiting)]
    describers = {"relabelled": _relabelled, "devices_lost": _without_devices}
    block, *rest = (describers.get(each.cause, _tainted)(pools, each, blocked) for each in (obstacle, *shared[:3]))
    undo = [fix for each in (block, *rest) for fix in each.undo]
    if len(undo) > 1 and all(fix.command for fix in undo):
        undo = [Fix(" ".join(fix.summary for fix in undo), " && ".join(fix.command or "" for fix in undo))]
    return structs.replace(block, changes=[change for each in (block, *rest) for change in each.changes], undo=undo)


def _block(obstacle: PoolObstacle, nodes: list[CandidateNode], **fields: Any) -> PoolBlock:
    shared = set(map(pool_of, nodes))
    usual: dict[str, Any] = {"scope": (len(shared) == 1 and shared.pop()) or None, "detail": obstacle.subject}
    names = [printable(node.name) for node in nodes[:_MOST_NAMES]]
    return PoolBlock(key=obstacle.key, cause=obstacle.cause, node_count=len(nodes), nodes=names, **usual | fields)


def _on_nodes(pools: Pools, verb: str, nodes: list[CandidateNode], change: str, **flags: bool) -> str | None:
    if len(nodes) <= _MOST_IN_A_COMMAND:
        return kubectl(verb, "nodes", *(node.name for node in nodes), change, **flags)
    pool = pool_of(nodes[0])
    is_whole_pool = pool and nodes == pools.members[pool]
    return kubectl(verb, "nodes", change, selector=pool, **flags) if is_whole_pool else None


def _tainted(pools: Pools, obstacle: PoolObstacle, _blocked: list[Blocked]) -> PoolBlock:
    taint = next(taint for taint in pools.taints if str(taint) == obstacle.subject)
    nodes = pools.lately_tainted(taint)
    if obstacle.cause == "not_initialized":
        return _block(obstacle, nodes)
    past = pools.past(nodes[0])
    written, manager = past.taints_written
    what = f"The taint {taint} was added to {counted(len(nodes), 'node')}"
    change = RecentChange(what, past.added_taints.get(taint) or written, manager)
    advice = f"Remove the taint {taint}, which came after the nodes were in use. "
    advice += "Risk: if it was meant, pods return to nodes that somebody is clearing."
    return _block(obstacle, nodes, changes=[change], undo=[Fix(advice, _on_nodes(pools, "taint", nodes, f"{taint}-"))])


def _relabelled(pools: Pools, obstacle: PoolObstacle, blocked: list[Blocked]) -> PoolBlock:
    label = obstacle.subject
    key, _, value = label.partition("=")
    owners = [(each.waiting.pod.namespace, each.waiting.pod.owner_name) for each in blocked[:_MOST_NAMES]]
    found = {
        node.name: node for owner in owners for node, _ in pools.relabelled(Requirement(key, "In", (value,)), owner)
    }
    nodes = [found[name] for name in sorted(found)]
    _, time, manager = pools.past(nodes[0]).lost_labels.get(key, ("", None, None))
    now = listing(sorted({node.labels[key] for node in nodes if key in node.labels}))
    what = f"The label {label} was {f'changed to {now} on' if now else 'removed from'} {counted(len(nodes), 'node')}"
    advice = f"Put the label {label} back. Risk: pods that already select the new value would wait in turn."
    undo = Fix(
        advice if now else f"Put the label {label} back.", _on_nodes(pools, "label", nodes, label, overwrite=True)
    )
    block = _block(obstacle, nodes, changes=[RecentChange(what, time, manager)], undo=[undo])
    # The pool's own label may be the one that changed.
    return structs.replace(block, scope=label) if (block.scope or f"{key}=").startswith(f"{key}=") else block


def _without_devices(pools: Pools, obstacle: PoolObstacle, blocked: list[Blocked]) -> PoolBlock:
    name, nodes = obstacle.subject, pools.without_devices(obstacle.subject)
    time = pools.past(nodes[0]).lost_devices.get(name)
    change = RecentChange(f"The allocatable {name} fell to 0 on {counted(len(nodes), 'node')}", time)
    return _block(obstacle, nodes, changes=[change], needed=_needed(blocked, {name}))


def _without_room(pools: Pools, obstacle: PoolObstacle, blocked: list[Blocked]) -> PoolBlock:
    cluster, pool = pools.cluster, obstacle.subject
    names = dict.fromkeys(name for each in blocked for name in each.prospects.obstacles[obstacle])
    sample = [cluster.nodes[name] for name in names if name in cluster.nodes]
    nodes = pools.in_service(pool)
    if obstacle.part:
        attempt = Attempt(cluster, blocked[0].waiting)
        nodes = [node for node in nodes if attempt.judge(node).is_suitable]
    wishes = [each.waiting.wishes for each in blocked[:_MOST_NAMES]]
    nodes = [node for node in nodes if not node.taints or any(is_open_to(each, node) for each in wishes)]
    # The first node is the one that the fix names.
    model = max(
        sample, key=lambda each: (each.allocatable.get("cpu", 0), each.allocatable.get("memory", 0)), default=None
    )
    nodes.sort(key=lambda node: node is not model)
    short = {name for each in blocked for name in each.prospects.short} if obstacle.cause == "full" else set()
    since = min(each.since for each in blocked) - _SHORTLY
    pods = [pod for node in sample for pod in cluster.pods_on(node.name)]
    found = [
        *_new_daemon_sets(cluster, pods, blocked, short, since),
        *_raised_requests(cluster, pods, blocked, short, since),
    ]
    changes = [*(change for change, _ in found), *_deleted_nodes(cluster, pool, since)]
    return _block(
        obstacle,
        nodes,
        scope=pool or None,
        detail=listing(map(resource_name, sorted(short))),
        needed=_needed(blocked, short) if short else {"pods": str(sum(each.pod_count for each in blocked))},
        needed_nodes=_needed_nodes(cluster, model, blocked) if model else 0,
        changes=changes[:_MOST_CHANGES],
        undo=[fix for _, fix in found[:2]],
    )


def _needed(blocked: list[Blocked], resources: set[str]) -> dict[str, str]:
    def total(name: str) -> int:
        return sum(each.pod_count * each.waiting.pod.requests.get(name, 0) for each in blocked)

    return {name: describe_number(name, total(name), up=True) for name in sorted(resources)}


def _needed_nodes(cluster: Snapshot, node: CandidateNode, blocked: list[Blocked]) -> int:
    """How many more of this node would hold all the pods, beside its DaemonSets."""
    daemons = cluster.placement.daemons_by_node.get(node.name, [])
    taken = sum_requests(daemons) | {"pods": len(daemons) * ONE}

    def share(pod: PodFootprint) -> float:
        asked = (pod.requests | {"pods": ONE}).items()
        return 1 / max(min((node.allocatable.get(name, 0) - taken.get(name, 0)) // n for name, n in asked if n), 1)

    return ceil(round(sum(each.pod_count * share(each.waiting.pod) for each in blocked), 6))


def _new_daemon_sets(
    cluster: Snapshot, pods: list[PodFootprint], blocked: list[Blocked], short: set[str], since: float
) -> Iterator[tuple[RecentChange, Fix]]:
    """Those that came after the pool's other pods, and without which a waiting pod would fit."""
    in_use_since = min((pod.started for pod in pods if not pod.belongs_to_node), default=inf)
    for (namespace, name), pod in {(p.namespace, p.owner_name): p for p in pods if p.owner_kind == "DaemonSet"}.items():
        daemon_set = cluster.controller("DaemonSet", namespace, name)
        takes = listing(describe_need(each, pod.requests[each]) for each in sorted(short) if pod.requests.get(each))
        if not daemon_set or daemon_set.created <= max(since, in_use_since):
            continue
        own = [each for each in pods if (each.namespace, each.owner_name) == (namespace, name)]
        attempts = (Attempt(cluster.without(own), each.waiting) for each in blocked[:_MOST_NAMES])
        if any(attempt.fits(cluster.nodes[each.node]) for attempt in attempts for each in own):
            what = f"The DaemonSet {daemon_set.key} was created, and takes {takes or 'a place'} on each node"
            advice = f"If the new DaemonSet {daemon_set.key} can do with less, or without this pool, change it."
            yield RecentChange(what, daemon_set.created, daemon_set.manager), Fix(advice)


def _raised_requests(
    cluster: Snapshot, pods: list[PodFootprint], blocked: list[Blocked], short: set[str], since: float
) -> Iterator[tuple[RecentChange, Fix]]:
    owners = dict.fromkeys((pod.namespace, pod.owner_name) for pod in (*(each.waiting.pod for each in blocked), *pods))
    for namespace, name in owners:
        if (raised := raised_request(cluster, namespace, name, short)) and (raised.change.time or 0.0) > since:
            # A rollback that must surge first would wait for the same room.
            is_sure = raised.deployment.strategy.max_unavailable or raised.deployment.strategy.type == "Recreate"
            yield raised.change, Fix(raised.advice, raised.command if is_sure else None)


def _deleted_nodes(cluster: Snapshot, pool: str, since: float) -> Iterator[RecentChange]:
    if gone := {name: time for name, (of, time) in cluster.history.deleted.items() if of == pool and time > since}:
        what = (
            f"{counted(len(gone), 'node')} of the pool {'was' if len(gone) == 1 else 'were'} deleted ({listing(gone)})"
        )
        yield RecentChange(what, max(gone.values()))
