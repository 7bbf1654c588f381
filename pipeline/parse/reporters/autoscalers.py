"""Why no node is added: the events of cluster-autoscaler, GKE's autoscaler and Karpenter."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from pipeline.model.observations import Meaning
from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import Event
from pipeline.model.workloads import PodRef
from pipeline.parse.reporters.reports import EventReader, Report, one_line, quoted

CLUSTER_AUTOSCALER, KARPENTER = "cluster-autoscaler", "karpenter"

Cause = Literal[
    "max_size", "no_matching_pool", "cloud_capacity", "cloud_quota", "launch_failed", "not_joining", "autoscaler_down"
]


class ScaleUpRefused(Report, frozen=True):
    autoscaler: str
    cause: Cause
    message: str
    # None if the message is about a node group or a NodeClaim.
    pod: PodRef | None = None
    pools: tuple[str, ...] = ()
    zones: tuple[str, ...] = ()
    # The label or taint that no pool satisfies.
    unmet: str | None = None
    # A back-off message only repeats that an earlier attempt failed, and does not say why.
    is_backoff: bool = False


class ScaleUpStarted(Meaning, frozen=True):
    autoscaler: str
    pod: PodRef
    pools: tuple[str, ...]


class NodesRequested(Meaning, frozen=True):
    """An autoscaler has asked for machines. Neither says so to every pod that they are for."""

    autoscaler: str
    pools: tuple[str, ...]
    time: float


class MachineAwaited(Meaning, frozen=True):
    autoscaler: str
    # The NodeClaim.
    name: str
    pools: tuple[str, ...]
    # None once it is a node, has failed or is gone.
    since: float | None


class NodeAdded(Meaning, frozen=True):
    autoscaler: str
    pools: tuple[str, ...]


# Quota is tried first: Karpenter reports a quota that is used up as insufficient capacity.
_CLOUD_QUOTA = lazy_pattern(
    r"[qQ]uota (?:was |is )?exceeded|QUOTA_EXCEEDED|QuotaExceeded|Quota '\w+' exceeded|out of quota"
    r"|V(?:cpu|CPU)LimitExceeded|InstanceLimitExceeded|MaxSpotInstanceCountExceeded|vCPU capacity than"
    r"|exceeding approved|would exceed your|[qQ]uota (?:limit )?(?:has been )?reached|OperationNotAllowed.{0,200} quota"
)
_NO_ADDRESSES = lazy_pattern(r"InsufficientFreeAddresses|IP_SPACE_EXHAUSTED|IP space exhausted|SubnetIsFull")
_CLOUD_CAPACITY = lazy_pattern(
    r"[iI]nsufficient ?[cC]apacity(?<!insufficientcapacity)|INSUFFICIENT_CAPACITY|Insufficient\w+Capacity"
    r"|out of resources|RESOURCE_POOL_EXHAUSTED|STOCKOUT|does not have enough resources available|UnfulfillableCapacity"
    r"|AllocationFailed|Overconstrained\w*Allocation|SkuNotAvailable|do not have sufficient \S+ capacity"
    r"|no Spot capacity|cannot provision (?:any more|additional) instances|instance types were unavailable"
)
_NOT_JOINING = lazy_pattern(r"failed to register within|[rR]egistration (?:timeout|timed out)")
# cluster-autoscaler skips a group for one of these before it asks whether the pod would fit there.
_BACKOFF = lazy_pattern(r"in backoff after failed scale-up|not ready for scale-?up")
_AT_MAXIMUM = lazy_pattern(
    r"max node group size reached|max (?:cluster \S+(?: \S+)? )?limits? reached|max size reached"
    r"|[mM]ax total nodes in cluster reached|exceeds cluster node count limit|exceeded quota: \"|\" quota exceeded, res"
    r"|exceeds? (?:provisioner |nodepool )?limits?\b|node limits have been exhausted"
)
# These reasons are about a group's new node. Other reasons, such as an unbound claim, would be true of any node.
_DOES_NOT_SUIT = lazy_pattern(
    r"didn't match|had (?:untolerated )?taint|Insufficient \S|Too many pods|node affinity conflict|volume zone"
    r"|all-or-nothing strategy|max volume count|it wouldn't fit if a new node is added\)\.?$"
)
_NO_POOL_SUITS = lazy_pattern(
    r"incompatible (?:with|(?:\w+ ){0,2}requirements)|did not tolerate|no instance type|unsatisfiable topology"
    r"|filtered out all|minValues requirement|no (?:dynamic )?(?:nodepools|provisioners) found"
)
_NO_OFFERING = lazy_pattern(
    r"no instance type (?:has the|which met the scheduling requirements and had enough \w+, had a)"
)
_UNMET = lazy_pattern(
    r'label "?([\w./-]{1,317})"? does not have known values|key ([\w./-]{1,317}), '
    r"|did not tolerate (?:taint \(taint=)?([\w./-]{1,317})[=:]"
)
_POOL = lazy_pattern(r'NodePool=([\w.-]{1,253})|(?:nodepool|provisioner):? "([\w.-]{1,253})"')
_NOMINATED_CLAIM = lazy_pattern(r"(?:nodeclaim|machine)/([\w.-]{1,253})")
_TRIGGERED_GROUP = lazy_pattern(r"\{(\S{1,600}) \d+->\d+")
_GROUP = lazy_pattern(r"(?:[gG]roup|NodeClaim) ([\w./:-]{1,600}?)[:;]?(?: |$)")
_ZONES = lazy_pattern(
    r"in zones ([\w-]{1,63}(?:, ?[\w-]{1,63}){0,20})|Availability Zone you requested \(([\w-]{1,63})\)"
)
_KARPENTER_OPENING = lazy_pattern(r"(?:Failed to|[cC]ould not) schedule pod[,:] ")


def _triggered(pod: PodRef, text: str) -> list[Meaning]:
    return [ScaleUpStarted(CLUSTER_AUTOSCALER, pod, tuple(map(group_name, _TRIGGERED_GROUP.findall(text))))]


def _nominated(pod: PodRef, text: str) -> list[Meaning]:
    claim = _NOMINATED_CLAIM.search(text)
    return [ScaleUpStarted(KARPENTER, pod, pool_of_claim(claim and claim[1]))]


def _claim_failed(event: Event) -> list[Meaning]:
    claim = _GROUP.search(text := one_line(event.message))
    return [launch_failure(KARPENTER, text, pools=pool_of_claim(event.name or (claim and claim[1])))]


def _scaled_up(event: Event) -> list[Meaning]:
    group = _GROUP.search(event.message)
    return [NodesRequested(CLUSTER_AUTOSCALER, (group_name(group[1]),) if group else (), event.time)]


def _not_triggered(pod: PodRef, text: str) -> list[Meaning]:
    reasons = quoted(text.partition(": ")[2] or text)
    if _BACKOFF.search(text):
        return [ScaleUpRefused(CLUSTER_AUTOSCALER, "launch_failed", reasons, pod, is_backoff=True)]
    if _AT_MAXIMUM.search(text):
        return [ScaleUpRefused(CLUSTER_AUTOSCALER, "max_size", reasons, pod)]
    if _DOES_NOT_SUIT.search(text):
        return [ScaleUpRefused(CLUSTER_AUTOSCALER, "no_matching_pool", reasons, pod)]
    return []


class PodEvent(NamedTuple):
    autoscaler: str
    adds_a_node: bool
    read: Callable[[PodRef, str], list[Meaning]]

    def read_event(self, event: Event) -> list[Meaning]:
        return self.read(event.ref, one_line(event.message)) if event.kind in ("Pod", None) else []


POD_EVENTS = {
    "TriggeredScaleUp": PodEvent(CLUSTER_AUTOSCALER, True, _triggered),
    "NotTriggerScaleUp": PodEvent(CLUSTER_AUTOSCALER, False, _not_triggered),
    "FailedScaleUp": PodEvent(
        CLUSTER_AUTOSCALER, False, lambda pod, text: [launch_failure(CLUSTER_AUTOSCALER, text, pod)]
    ),
    "Nominated": PodEvent(KARPENTER, True, _nominated),
}
EVENTS: dict[str, EventReader] = {
    **{reason: each.read_event for reason, each in POD_EVENTS.items()},
    **dict.fromkeys(("InsufficientCapacityError", "NodeClassNotReady"), _claim_failed),
    "ScaledUpGroup": _scaled_up,
    **dict.fromkeys(
        ("FailedToScaleUpGroup", "ScaleUpTimedOut", "ScaleUpFailed", "MaxNodesTotalReached"),
        lambda event: [group_failure(one_line(event.message))],
    ),
}


def read_karpenter_refusal(pod: PodRef | None, message: str) -> list[Meaning]:
    """The message has a clause for each NodePool. A pool that is only full is the closest to taking the pod."""
    text = one_line(message)
    text = text[opening.end() :] if (opening := _KARPENTER_OPENING.search(text)) else text
    clauses = text.split("; ")
    if full := [clause for clause in clauses if _AT_MAXIMUM.search(clause)]:
        return [ScaleUpRefused(KARPENTER, "max_size", quoted(full[0]), pod, _pools(" ".join(full)))]
    if not _NO_POOL_SUITS.search(text):
        return []
    # Types that suit the pod exist, but none is on offer in its zones and capacity types.
    if sold_out := [clause for clause in clauses if _NO_OFFERING.search(clause)]:
        return [ScaleUpRefused(KARPENTER, "cloud_capacity", quoted(sold_out[0]), pod, _pools(" ".join(sold_out)))]
    unmet = _UNMET.search(text)
    brief = quoted(re.sub(r"daemonset overhead=\{[^{}]*\}, ", "", text))
    label = unmet and _matched_group(unmet)
    return [ScaleUpRefused(KARPENTER, "no_matching_pool", brief, pod, _pools(text), unmet=label)]


def group_failure(text: str) -> ScaleUpRefused:
    group = _GROUP.search(text)
    pools = (group_name(group[1]),) if group else ()
    if _AT_MAXIMUM.search(text):
        return ScaleUpRefused(CLUSTER_AUTOSCALER, "max_size", quoted(text), pools=pools)
    return launch_failure(CLUSTER_AUTOSCALER, text, pools=pools)


def launch_failure(
    autoscaler: str, text: str, pod: PodRef | None = None, pools: tuple[str, ...] = ()
) -> ScaleUpRefused:
    cause: Cause = "launch_failed"
    if _CLOUD_QUOTA.search(text):
        cause = "cloud_quota"
    elif _CLOUD_CAPACITY.search(text) and not _NO_ADDRESSES.search(text):
        cause = "cloud_capacity"
    elif _NOT_JOINING.search(text):
        cause = "not_joining"
    named = _ZONES.search(text)
    zones = tuple(zone.strip() for zone in _matched_group(named).split(",")) if named else ()
    brief = quoted(text.replace("Pod is at risk of not being scheduled.", ""))
    is_backoff = cause == "launch_failed" and bool(_BACKOFF.search(text))
    return ScaleUpRefused(autoscaler, cause, brief, pod, pools, zones, is_backoff=is_backoff)


def _matched_group(match: re.Match[str]) -> str:
    """The group of the alternative that matched."""
    return match[match.lastindex or 0]


def _pools(text: str) -> tuple[str, ...]:
    return tuple(sorted({_matched_group(pool) for pool in _POOL.finditer(text)}))


def pool_of_claim(claim: str | None) -> tuple[str, ...]:
    """A NodeClaim is named after its NodePool, with a generated suffix."""
    return (claim.rpartition("-")[0] or claim,) if claim else ()


def group_name(group: str) -> str:
    """On GKE a group's id is the URL of its instance group."""
    return group.rpartition("/instanceGroups/")[2]
