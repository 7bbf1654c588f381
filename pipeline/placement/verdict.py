"""What the nodes' findings add up to, in a sentence or two."""

from collections import Counter

from pipeline.model.records import Fit
from pipeline.model.text import counted, listing
from pipeline.placement.attempt import Attempt, Judged, by_reason
from pipeline.placement.filters.blockers import ROOM_RULES, Blocker, Gap
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.objects.quantities import describe_number, resource_name
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.workloads.replicas import Replicas

_OF_THE_POD = ("claim", "claim_in_use", "volume_gone", "device_claim")
_MOST_HEADINGS = 3
_MOST_OLD_NODES = 50


def conclude(cluster: Snapshot, waiting: Waiting, closest_first: list[Judged], gaps: list[Gap]) -> tuple[Fit, str]:
    if not closest_first:
        return "never", "The cluster has no nodes."
    if fitting := [judged.node.name for judged in closest_first if not judged.blockers]:
        passes = f"It passes every filter that was checked on {listing(fitting, 3)}."
        if gaps and gaps[0].is_decisive:
            return "unknown", f"{passes} Not checked, and it could decide the matter: {gaps[0].text}."
        return "fits", passes
    closest = closest_first[0]
    suitable = [judged for judged in closest_first if judged.is_suitable]
    if of_pod := [each for each in closest.blockers if each.rule in _OF_THE_POD]:
        return "blocked" if suitable else "never", f"No node can take it while {of_pod[0].detail}."
    if not suitable:
        return "never", f"No node could ever take this pod, even if empty. {_closest(closest, lasting=True)}"
    who = "The one suitable node is" if len(suitable) == 1 else f"The {len(suitable):,} suitable nodes are"
    only_full = [judged for judged in suitable if all(each.rule in ROOM_RULES for each in judged.blockers)]
    if not only_full:
        return "blocked", f"{who} {_headings(suitable)}. {_closest(closest)}"
    others = [judged for judged in suitable if any(each.rule not in ROOM_RULES for each in judged.blockers)]
    # A node at its pod limit is left out, because no pod can use its free resources.
    short = [judged for judged in only_full if all(each.rule == "resource" for each in judged.blockers)]
    if len(short) >= len(others) and (fragments := _fragments(cluster, waiting, short)):
        return "fragmented", f"{fragments}. {_closest(short[0])}"
    full = "out of devices" if all(judged.blockers[0].rule == "devices" for judged in only_full) else "full"
    state = f"{full} ({len(only_full):,}) or else {_headings(others)}" if others else full
    return "full", f"{who} {state}. {_closest(only_full[0])}"


def of_old_pods(replicas: Replicas, nodes: list[Judged]) -> str | None:
    """A sentence for a pod that would fit without the old pods that it is meant to replace."""
    old, waiting = replicas.old_running, replicas.sample
    is_on_delete = replicas.controller and replicas.strategy.type == "OnDelete"
    if not old or not replicas.is_current(waiting.pod) or is_on_delete:
        return None
    attempt, hosts = Attempt(replicas.cluster.without(old), waiting), {pod.node for pod in old}
    if not any(map(attempt.fits, [judged.node for judged in nodes if judged.node.name in hosts][:_MOST_OLD_NODES])):
        return None
    own = counted(len(old), "old pod")
    blocked = f"The rollout is blocked by its own {own}: the new one fits only once one has gone"
    if replicas.controller is None:
        return f"{blocked}. If maxUnavailable lets none go first, raise it."
    if replicas.kind == "DaemonSet":
        return f"{blocked}, and with maxSurge the old one goes last."
    count = replicas.strategy.max_unavailable
    if replicas.kind != "Deployment":
        return f"{blocked}."
    return f"{blocked}, and maxUnavailable, which comes to {count}, lets {'no more' if count else 'none'} go first."


def of_daemon_set(lacking: list[Judged], total: int) -> str:
    groups = [f"{len(nodes):,} {heading}" for heading, nodes in by_reason(lacking).items()]
    first = lacking[0]
    example = f" On {first.node.name}: {_details(first.blockers)}." if first.blockers else ""
    return f"The DaemonSet has no pod on {len(lacking):,} of {counted(total, 'node')}: {listing(groups)}.{example}"


def of_spread(closest_first: list[Judged]) -> str | None:
    """A sentence for a spread whose emptiest domain cannot take the pod."""
    for tally, _ in (each.subject for judged in closest_first[:1] for each in judged.blockers if each.rule == "skew"):
        if taint := tally.taint_of_emptiest:
            domain = f"{tally.constraint.topology_key}={tally.emptiest[0]}"
            return f"The spread counts {domain}, though the pod tolerates none of its nodes ({taint})."
    return None


def _details(blockers: list[Blocker]) -> str:
    return "; ".join(each.detail for each in blockers[:_MOST_HEADINGS])


def _as_clause(blocker: Blocker) -> str:
    """The detail is written for a table, where it stands beside the node's name."""
    detail = blocker.detail
    if blocker.rule == "resource":
        needs, _, has = detail.partition(", ")
        free = "the node has none" if has == "has none" else f"{has.replace(' free of', ' of')} is free"
        return f"the pod {needs} but {free}"
    if detail.startswith("needs "):
        return f"the pod {detail.replace(', has ', ' but the node has ')}"
    return f"the node {detail}" if detail.startswith(("has ", "reaches ")) else detail


def _closest(judged: Judged, *, lasting: bool = False) -> str:
    blockers: list[Blocker] = [each for each in judged.blockers if each.lasting or not lasting]
    states = [each.detail for each in blockers if each.rule == "cordon" or (each.rule == "taint" and not each.lasting)]
    clauses = [_as_clause(each) for each in blockers[:_MOST_HEADINGS] if each.detail not in states]
    if states:
        return f"The closest node, {judged.node.name}, is {', and '.join([listing(states), *clauses])}."
    return f"On the closest node, {judged.node.name}, {', and '.join(clauses)}."


def _headings(nodes: list[Judged]) -> str:
    counts = Counter(next(each for each in judged.blockers if each.rule not in ROOM_RULES).heading for judged in nodes)
    if len(counts) == 1:
        return next(iter(counts))
    common = [f"{heading} ({count:,})" for heading, count in counts.most_common(_MOST_HEADINGS)]
    return " or ".join([*common, *["held otherwise"] * (len(counts) > _MOST_HEADINGS)])


def _fragments(cluster: Snapshot, waiting: Waiting, usable: list[Judged]) -> str | None:
    """A phrase for nodes that have enough room together, though none has it alone."""
    free = [cluster.free(judged.node, waiting.pod) for judged in usable]
    totals = {name: sum(max(each[name], 0) for each in free) for name in waiting.pod.requests}
    if not usable or any(totals[name] < needed for name, needed in waiting.pod.requests.items()):
        return None
    name, _ = Counter(each.subject for judged in usable for each in judged.blockers).most_common(1)[0]
    needed = describe_number(name, waiting.pod.requests[name], up=True)
    total = f"{describe_number(name, totals[name])} {resource_name(name)}"
    in_all = f"{counted(len(usable), 'suitable node')} have {total} free in all"
    return f"The room is in fragments: {in_all}, and the pod needs {needed} on one"
