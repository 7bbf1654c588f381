"""What the reasons of a FailedScheduling message say, apart from their cause."""

from collections import Counter
from collections.abc import Iterable

from pipeline.model.observations import Reason
from pipeline.model.patterns import lazy_pattern
from pipeline.model.text import as_name

_CONTROL_PLANE_TAINT = lazy_pattern(r"node-role\.kubernetes\.io/(?:control-?plane|master|etcd)")
# These words are in the taints of cloud controllers, network and storage agents, autoscalers and readiness rules.
_START_UP_TAINT = lazy_pattern(r"(?i)uninitialized|unregistered|not-?ready|start-?up|^ignore-taint\.|^readiness\.k8s")
_RESOURCE = lazy_pattern(r"(?:Insufficient|node\(s\) didn't have enough resources:) (\S+)")


def is_start_up_taint(key: str) -> bool:
    """Whether a new node has this taint until an agent has made it fit for pods."""
    return not key.startswith(("node.kubernetes.io/", "node.alpha.")) and bool(_START_UP_TAINT.search(key))


def is_control_plane_taint(text: str) -> bool:
    return bool(_CONTROL_PLANE_TAINT.search(text))


def nodes_by_cause(reasons: Iterable[Reason]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for reason in reasons:
        totals[reason.cause] += reason.nodes
    return dict(totals)


def nodes_by_resource(reasons: Iterable[Reason]) -> dict[str, int]:
    return {
        as_name(resource[1]): reason.nodes
        for reason in reasons
        if reason.cause == "insufficient_resources" and (resource := _RESOURCE.match(reason.text))
    }
