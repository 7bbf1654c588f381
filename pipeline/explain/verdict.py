"""What the nodes' findings add up to, in a sentence or two."""

from collections import Counter

from pipeline.explain.attempt import Judged
from pipeline.explain.filters.blockers import Blocker
from pipeline.explain.objects.pods import Waiting
from pipeline.explain.objects.quantities import describe_number, resource_name
from pipeline.explain.snapshot import Snapshot
from pipeline.model.records import Fit
from pipeline.model.text import counted, listing

_ROOM = ("resource", "pod_count")
_MOST_HEADINGS = 3


def conclude(cluster: Snapshot, waiting: Waiting, closest_first: list[Judged]) -> tuple[Fit, str]:
    if not closest_first:
        return "never", "The cluster has no nodes."
    if fitting := [judged.node.name for judged in closest_first if not judged.blockers]:
        return "fits", f"It passes every filter that was checked on {listing(fitting, 3)}."
    closest = closest_first[0]
    suitable = [judged for judged in closest_first if judged.is_suitable]
    if of_pod := [each for each in closest.blockers if each.rule in ("claim", "claim_in_use", "volume_gone")]:
        return "blocked" if suitable else "never", f"No node can take it while {of_pod[0].detail}."
    if not suitable:
        return "never", f"No node could ever take this pod, even if empty. {_closest(closest, lasting=True)}"
    who = "The one suitable node is" if len(suitable) == 1 else f"The {len(suitable):,} suitable nodes are"
    only_full = [judged for judged in suitable if all(each.rule in _ROOM for each in judged.blockers)]
    if not only_full:
        return "blocked", f"{who} {_headings(suitable)}. {_closest(closest)}"
    others = [judged for judged in suitable if any(each.rule not in _ROOM for each in judged.blockers)]
    # What is free on a node at its pod limit is of no use.
    short = [judged for judged in only_full if all(each.rule == "resource" for each in judged.blockers)]
    if len(short) >= len(others) and (fragments := _fragments(cluster, waiting, short)):
        return "fragmented", f"There is room, but in fragments: {fragments}. {_closest(short[0])}"
    state = f"full ({len(only_full):,}) or else {_headings(others)}" if others else "full"
    return "full", f"{who} {state}. {_closest(only_full[0])}"


def _closest(judged: Judged, *, lasting: bool = False) -> str:
    blockers: list[Blocker] = [each for each in judged.blockers if each.lasting or not lasting]
    details = [each.detail for each in blockers[:_MOST_HEADINGS]]
    return f"Closest is {judged.node.name}: {'; '.join(details)}."


def _headings(nodes: list[Judged]) -> str:
    counts = Counter(next(each for each in judged.blockers if each.rule not in _ROOM).heading for judged in nodes)
    if len(counts) == 1:
        return next(iter(counts))
    common = [f"{heading} ({count:,})" for heading, count in counts.most_common(_MOST_HEADINGS)]
    return ", ".join(common) + (", or otherwise held" if len(counts) > _MOST_HEADINGS else "")


def _fragments(cluster: Snapshot, waiting: Waiting, usable: list[Judged]) -> str | None:
    """If the nodes together have what none has alone."""
    free = [cluster.free(judged.node, waiting.pod) for judged in usable]
    totals = {name: sum(max(each[name], 0) for each in free) for name in waiting.pod.requests}
    if not usable or any(totals[name] < needed for name, needed in waiting.pod.requests.items()):
        return None
    name = usable[0].blockers[0].subject
    needed = describe_number(name, waiting.pod.requests[name], up=True)
    in_all = f"{describe_number(name, totals[name])} {resource_name(name)}"
    return f"{counted(len(usable), 'suitable node')} have {in_all} free in all, and the pod needs {needed} on one"
