"""Why one node takes no pods, as its taints and conditions say."""

from math import inf
from typing import NamedTuple

from msgspec import structs

from pipeline.model.records import OutageCause
from pipeline.model.secrets import mask
from pipeline.model.text import shorten
from pipeline.model.times import epoch_time, parse_rfc3339
from pipeline.parse.fields import Json, mapping, mappings, text_of
from pipeline.placement.objects.nodes import CORDON, LEAVING_TAINTS, CandidateNode

# For each taint, what it means and the condition behind it.
_TAINTS: dict[str, tuple[OutageCause, str]] = {
    "node.kubernetes.io/unreachable": ("not_ready", "Ready"),
    "node.kubernetes.io/not-ready": ("not_ready", "Ready"),
    "node.kubernetes.io/out-of-service": ("not_ready", "Ready"),
    "node.cloudprovider.kubernetes.io/shutdown": ("not_ready", "Ready"),
    "node.kubernetes.io/network-unavailable": ("not_ready", "NetworkUnavailable"),
    "node.kubernetes.io/memory-pressure": ("pressure", "MemoryPressure"),
    "node.kubernetes.io/disk-pressure": ("pressure", "DiskPressure"),
    "node.kubernetes.io/pid-pressure": ("pressure", "PIDPressure"),
    CORDON.key: ("drained", ""),
    **dict.fromkeys(LEAVING_TAINTS, ("drained", "")),
}
_JOINING = 30.0


class Absence(NamedTuple):
    cause: OutageCause
    since: float | None
    detail: str
    # The node's kubelet may be gone, so that nothing confirms the end of its pods.
    is_down: bool = False
    # The node has only just joined. Every new node is not ready for a while.
    is_joining: bool = False
    # An autoscaler is removing the node. It does so only when the pods have room elsewhere, or are getting it.
    is_scaled_down: bool = False
    # The node was cordoned before it was deleted.
    is_planned: bool = False
    # The keys of the workloads that had pods on a deleted node, as far as events say.
    former_workloads: frozenset[str] = frozenset()


def read_absence(item: Json) -> Absence | None:
    """The earliest of the node's causes counts, so a node that is drained and then rebooted is under maintenance."""
    spec = mapping(item, "spec")
    conditions = {text_of(each.get("type")): each for each in mappings(mapping(item, "status").get("conditions"))}
    found = []
    for taint in mappings(spec.get("taints")):
        key = text_of(taint.get("key"))
        if key in _TAINTS and taint.get("effect") != "PreferNoSchedule":
            cause, name = _TAINTS[key]
            condition = conditions.get(name, {})
            since = parse_rfc3339(taint.get("timeAdded")) or parse_rfc3339(condition.get("lastTransitionTime"))
            if is_leaving := key in LEAVING_TAINTS:
                # cluster-autoscaler writes the time as the taint's value.
                deleted = parse_rfc3339(mapping(item, "metadata").get("deletionTimestamp"))
                since = since or epoch_time(taint.get("value")) or deleted
            detail = _describe(condition) or f"has the taint {key}"
            found.append(Absence(cause, since, detail, is_scaled_down=is_leaving))
    if spec.get("unschedulable") is True and not any(each.cause == "drained" for each in found):
        found.append(Absence("drained", None, "is cordoned"))
    first = min(found, key=lambda each: each.since or inf, default=None)
    if first is None:
        return None
    created = parse_rfc3339(mapping(item, "metadata").get("creationTimestamp"))
    has_answered = conditions.get("Ready", {}).get("status") != "Unknown"
    if first.cause == "not_ready" and has_answered and created and (first.since or created) - created < _JOINING:
        return first._replace(is_joining=True)
    is_scaled_down = first.cause == "drained" and any(each.is_scaled_down for each in found)
    return first._replace(is_down=any(each.cause == "not_ready" for each in found), is_scaled_down=is_scaled_down)


def as_if_back(node: CandidateNode) -> CandidateNode:
    return structs.replace(node, cordoned=False, taints=tuple(each for each in node.taints if each.key not in _TAINTS))


def _describe(condition: Json) -> str:
    if not condition:
        return ""
    state = f"has {text_of(condition.get('type'))}={text_of(condition.get('status'))}"
    why = text_of(condition.get("message")) or text_of(condition.get("reason"))
    return shorten(f"{state}: {mask(why)}" if why else state, 300)
