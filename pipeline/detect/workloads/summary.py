"""The sentences about pods that do not fit."""

from functools import lru_cache

from pipeline.detect.workloads.autoscalers import acting_autoscaler
from pipeline.detect.workloads.pod_group import PodGroup
from pipeline.model.observations import Verdict
from pipeline.model.refusals.causes import NO_NODES, refusal_cause
from pipeline.model.refusals.reasons import nodes_by_cause, nodes_by_resource
from pipeline.model.site_rules import SiteRule
from pipeline.model.text import counted, listing, shorten
from pipeline.model.times import describe_duration, to_datetime

_MOST_REASONS = 5
# An explanation that is at odds with the scheduler, as from a partial dump, gives way to the general advice.
_NO_HELP = ("fits", "unknown")


def summary(group: PodGroup, verdict: Verdict, pod_count: int, rule: SiteRule | None) -> str:
    workload = "/".join(filter(None, (group.workload.namespace, group.workload.name)))
    if pod_count > 1 and group.workload.name:
        who = f"{counted(pod_count, 'pod')} of {workload}"
    elif group.names:
        who = "Pod " + "/".join(filter(None, (group.workload.namespace, group.names[0])))
    else:
        who = "A pod"
    why = f". {rule.summary.rstrip('.')}" if rule else _why(verdict, group.workload.kind == "DaemonSet", pod_count > 1)
    opening = f"{who} {'cannot' if group.is_open else 'could not'} be placed{why}."
    if not group.is_open:
        endings = {"recovered": "Scheduled", "deleted": "Gone", "expired": "Not heard of again"}
        # Ages in a paste are too coarse to subtract, and rows with no age are only put in order.
        is_measured = group.longest_wait >= 0.1 and to_datetime(group.started) is not None
        if verdict.cause == NO_NODES.name and group.resolution == "recovered":
            return f"{who} could not be placed while the cluster had no nodes. It has some now."
        waited = f" after {describe_duration(group.longest_wait)}" if is_measured else ""
        return f"{opening} {endings[group.resolution]}{waited}."
    if acting := acting_autoscaler(group.scaling):
        return f"{opening} {acting} is adding capacity."
    declined = next(iter(group.scaling.items()), None)
    if not rule and group.explained and group.explained.fit not in _NO_HELP:
        opening += f" {group.explained.summary}"
    return f"{opening} {declined[0]} will not help: {shorten(declined[1].message, 200)}" if declined else opening


@lru_cache(maxsize=1024)
def _why(verdict: Verdict, is_daemon_set: bool, are_several: bool) -> str:
    if verdict.cause == NO_NODES.name:
        return ": the cluster has no nodes"
    counts = nodes_by_cause(verdict.reasons)
    nodes_are = refusal_cause(verdict.cause).phrase(verdict.detail)
    if nodes_are is None or not counts or not verdict.nodes_total:
        return ": " + shorten(verdict.detail, 300).rstrip(".")
    parts = []
    for cause in sorted(counts, key=lambda cause: (cause != verdict.cause, -counts[cause])):
        if cause == "insufficient_resources" and (resources := nodes_by_resource(verdict.reasons)):
            parts += [
                f"{count} short of {name}" for name, count in sorted(resources.items(), key=lambda item: -item[1])
            ]
        elif cause == "taint" and verdict.cause not in counts:
            parts.insert(0, f"{counts[cause]} tainted ({nodes_are} among them)")
        else:
            parts.append(f"{counts[cause]} {_phrase(cause, verdict)}")
    # The scheduler tries a DaemonSet's pod on one node alone, though its message counts them all.
    if is_daemon_set and verdict.nodes_total > 1 and all(reason.nodes == 1 for reason in verdict.reasons):
        state = listing(part.removeprefix("1 ") for part in parts)
        return f" on their nodes, one of which is {state}" if are_several else f" on its node, which is {state}"
    if verdict.nodes_total == 1:
        return f" on the only node, which is {listing(part.removeprefix('1 ') for part in parts)}"
    if verdict.is_pinned:
        return f" on the one node that it is tied to, which is {listing(part.removeprefix('1 ') for part in parts)}"
    if len(parts) > _MOST_REASONS:
        parts[_MOST_REASONS - 1 :] = ["the rest for other reasons"]
    return f" on any of {verdict.nodes_total:,} nodes: {listing(parts, _MOST_REASONS)}"


def _phrase(cause: str, verdict: Verdict) -> str:
    declared = refusal_cause(cause)
    phrases = {declared.phrase(reason.text) for reason in verdict.reasons if reason.cause == cause}
    return (phrases.pop() if len(phrases) == 1 else declared.nodes_are) or "failing another filter"
