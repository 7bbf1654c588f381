"""A FailedScheduling message as its reasons, and the one that is its cause.

The shape is `0/N nodes are available: COUNT REASON, COUNT REASON. POSTFILTER TEXT` (kube-scheduler,
framework/types.go). Backports move wordings between versions, so every wording is accepted from every version.
"""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from pipeline.model.observations import Reason, Verdict
from pipeline.model.secrets import mask
from pipeline.model.text import shorten

# A node stops at the first filter that fails it, so a later filter means that the node came closer to fitting.
_FILTER_ORDER = [
    ["cordoned"],
    ["taint", "node_not_ready", "node_pressure"],
    ["node_selector"],
    ["host_ports"],
    ["insufficient_resources", "too_many_pods"],
    ["volume_limit"],
    ["volume_conflict", "volume_unbound", "volume_missing"],
    ["topology_spread"],
    ["pod_affinity", "pod_anti_affinity"],
    ["resource_claim"],
    # Plugins from outside the default set, and then extenders, run last.
    ["gang", "bind_failed", "other", "extender", "no_nodes"],
]
_POSITION = {cause: position for position, causes in enumerate(_FILTER_ORDER) for cause in causes}
# These reasons come from an earlier filter than the rest of their cause.
_EARLY_REASONS = [
    (re.compile("requested node name|HostName"), 0.5),
    (re.compile("no available disk|ReadWriteOncePod|NoDiskConflict"), _POSITION["insufficient_resources"] + 0.5),
    (re.compile("volume zone|NoVolumeZoneConflict"), _POSITION["volume_conflict"] + 0.5),
]

_WORDINGS = [
    (cause, re.compile(pattern, re.IGNORECASE))
    for cause, pattern in [
        ("no_nodes", r"no nodes (?:available to schedule|are registered)"),
        ("cordoned", r"node\.kubernetes\.io/unschedulable|were unschedulable|NodeUnschedulable"),
        ("node_not_ready", r"node\.(?:alpha\.)?kubernetes\.io/(?:not-?ready|unreachable|network-unavailable)"),
        ("node_not_ready", r"were not ready|had unknown conditions|had unavailable network|NodeNotReady"),
        ("node_pressure", r"node\.kubernetes\.io/(?:\w+-pressure|out-of-disk)|had \w+ pressure|out of disk space"),
        ("node_pressure", r"NodeUnder\w+Pressure|NodeOutOfDisk"),
        ("taint", r"untolerated taint|had taints?\b|PodToleratesNodeTaints|did not tolerate"),
        ("too_many_pods", r"Too many pods|Insufficient pods\b|pod number exceeded"),
        ("insufficient_resources", r"^Insufficient \S|resource fit failed|enough resource: |no instance type"),
        ("insufficient_resources", r"exceeds? limits for (?:nodepool|provisioner)"),
        ("gang", r"\bgang\b|pod ?group|Coscheduling|sibling pods|minAvailable"),
        ("gang", r"can possibly be ass\w+ to|queue resource quota|queue \S+ is overused|optimistic rejection"),
        ("resource_claim", r"resource ?claim|DynamicResources|allocate all claims|allocat\w+ devices|device class"),
        ("resource_claim", r"resource class|cannot fit resource|resource driver"),
        ("volume_limit", r"max volume count|MaxVolumeCount|CSI driver is not installed"),
        (
            "volume_missing",
            r"persistentvolume(?:claim)? \S+ (?:not found|is being deleted)|non-existent (?:pv|persist)",
        ),
        ("volume_missing", r"was not created for pod|storageclass\S* \S+ not found|could not find v1\.Persistent"),
        ("volume_missing", r"PersistentVolume(?:Claim)? had no (?:pv )?name"),
        ("volume_conflict", r"volume node affinity|PersistentVolume's node aff|no available (?:disk|volume zone)"),
        ("volume_conflict", r"ReadWriteOncePod|NoVolumeZoneConflict|NoDiskConflict|VolumeNodeAffinityConflict"),
        ("volume_unbound", r"unbound (?:immediate|Persistent)|available persistent volumes|enough free storage"),
        ("volume_unbound", r"ephemeral volume controller|VolumeBindingMode not set|Claim is not bound"),
        ("volume_unbound", r"binding volumes: |VolumeBindingNoMatch|\"VolumeBinding\""),
        ("host_ports", r"free ports|PodFitsHostPorts"),
        ("topology_spread", r"topology spread"),
        # NodeAffinity says "pod affinity terms conflict", whatever that sounds like.
        ("node_selector", r"node affinity|node selector|MatchNodeSelector|requested node name|affinity terms conflict"),
        ("node_selector", r"requested labels|service affinity|incompatible requirements|satisfy plugin.*NodeAffinity"),
        ("pod_anti_affinity", r"(?<!affinity/)anti-affinity"),
        ("pod_affinity", r"pod affinity|MatchInterPodAffinity"),
        ("bind_failed", r"running (?:Pre)?Bind plugin|Binding rejected|pods/binding|/pods/[^/\s]+/binding"),
        ("extender", r"extender|\bPost \"?https?://(?!\S*/apis?/v1/)|^Failed \S+ with (?:URL|extender)"),
    ]
]

_HISTOGRAM = re.compile(r"(?<!preemption: )(?<!\d)(?:0/(\d{1,7})|all) nodes are (?:un)?available:?\s*")
# Before 1.8: `No nodes are available that match all of the predicates: Insufficient cpu (3), HostName (1).`
_PREDICATES = re.compile(r"that match all of the (?:following )?predicates:+ |fit failure summary on nodes ?: ")
_PREDICATE = re.compile(r"\s*([^,()]{1,200}) \((\d{1,7})\)")
# Before 1.5, a line for each node.
_NODE_FAILURE = re.compile(r"fit failure on node \(\S{1,300}\): ")
_NEXT_ENTRY = re.compile(r", ?(?=\d{1,7} [A-Za-z])")
_ENTRY = re.compile(r"(\d{1,7}) (.+)")
_SENTENCE_END = re.compile(r"\.+(?=[\s\"'`]|$)")
_CUT_MARK = re.compile(r"(?: ?\.\.\.|…)$")
# Nodes that a PreFilter left out, as for a DaemonSet's pod; and 1.21's duplicate of a more exact entry.
_NOT_A_REASON = re.compile(r"didn't satisfy plugin|filtered out by the prefilter")
_GENERAL_AFFINITY = "pod affinity/anti-affinity"
_CONTROL_PLANE_TAINT = re.compile(r"node-role\.kubernetes\.io/(?:control-?plane|master|etcd)")
_RESOURCE = re.compile(r"Insufficient (\S+)")
_STANDARD_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_LONGEST_MESSAGE = 32_000
_LONGEST_REASON = 1_024


@lru_cache(maxsize=4096)
def parse_verdict(message: str) -> Verdict:
    message = mask(" ".join(message[:_LONGEST_MESSAGE].split()))
    if predicates := _PREDICATES.search(message):
        entries = _PREDICATE.findall(message, predicates.end())
        return _weigh([_reason(int(count), text) for text, count in entries], None, message, partial=False)
    if nodes := _NODE_FAILURE.split(message)[1:]:
        texts = Counter(text.strip() for node in nodes for text in node.split(","))
        return _weigh([_reason(count, text) for text, count in texts.items()], len(nodes), message, partial=False)
    histogram = _HISTOGRAM.search(message)
    if not histogram:
        return Verdict(cause_of(message), shorten(message, _LONGEST_REASON))
    total = int(histogram[1]) if histogram[1] else None
    if total == 0:
        return Verdict("no_nodes", message[:_LONGEST_REASON], 0)
    filters, complete = _filter_part(message[histogram.end() :])
    if not _ENTRY.match(filters):
        # A PreFilter speaks of the pod, so its message holds for every node.
        whole = _reason(total or 0, filters or message)
        return Verdict(whole.cause, whole.text, total, (whole,) if total and filters else (), not complete)
    entries = [entry for text in _NEXT_ENTRY.split(_CUT_MARK.sub("", filters)) if (entry := _ENTRY.match(text))]
    reasons = [_reason(int(entry[1]), entry[2].rstrip(",")) for entry in entries]
    if not complete and reasons and (_CUT_MARK.search(filters) or _is_cut_short(reasons[-1])):
        reasons.pop()
    return _weigh(reasons, total, message, partial=not complete)


def cause_of(reason: str) -> str:
    return next((cause for cause, wording in _WORDINGS if wording.search(reason[:_LONGEST_REASON])), "other")


def is_control_plane_taint(text: str) -> bool:
    return bool(_CONTROL_PLANE_TAINT.search(text))


def nodes_by_cause(reasons: Iterable[Reason]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for reason in reasons:
        totals[reason.cause] += reason.nodes
    return dict(totals)


def nodes_by_resource(reasons: Iterable[Reason]) -> dict[str, int]:
    return {
        resource[1]: reason.nodes
        for reason in reasons
        if reason.cause == "insufficient_resources" and (resource := _RESOURCE.match(reason.text))
    }


def closest_to_fitting(reasons: list[Reason]) -> Reason:
    """The latest filter wins; within one filter, the cause with the most nodes."""
    candidates = [reason for reason in reasons if not is_control_plane_taint(reason.text)] or reasons
    totals = nodes_by_cause(candidates)
    return max(candidates, key=lambda reason: (_position(reason), totals[reason.cause], reason.nodes))


def _position(reason: Reason) -> float:
    early = (position for wording, position in _EARLY_REASONS if wording.search(reason.text))
    return next(early, _POSITION[reason.cause])


def _reason(nodes: int, text: str) -> Reason:
    return Reason(cause_of(text), nodes, shorten(text, _LONGEST_REASON))


def _filter_part(text: str) -> tuple[str, bool]:
    """The text before the PostFilter's, and whether its end was seen. Reasons may hold full stops of their own."""
    before, preemption, _ = text.partition("preemption:")
    ends = list(_SENTENCE_END.finditer(_CUT_MARK.sub("", before)))
    if ends:
        return before[: ends[-1 if preemption else 0].start()], True
    return before.strip(), bool(preemption)


def _is_cut_short(reason: Reason) -> bool:
    resource = reason.text.removeprefix("Insufficient ")
    return reason.cause == "other" or any(
        name.startswith(resource) and name != resource for name in _STANDARD_RESOURCES
    )


def _weigh(reasons: list[Reason], total: int | None, message: str, *, partial: bool) -> Verdict:
    counted = [reason for reason in reasons if not _NOT_A_REASON.search(reason.text)]
    if sum(reason.cause in ("pod_affinity", "pod_anti_affinity") for reason in counted) > 1:
        counted = [reason for reason in counted if _GENERAL_AFFINITY not in reason.text]
    if not counted:
        cause = reasons[0].cause if reasons else "other"
        return Verdict(cause, shorten(message, _LONGEST_REASON), total, (), partial)
    closest = closest_to_fitting(counted)
    return Verdict(closest.cause, closest.text, total, tuple(counted), partial)
