"""What stands between a pod and a node."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

from msgspec import Struct

from pipeline.model.text import listing
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.pods import PodFootprint

Rule = Literal[
    "cordon",
    "node_name",
    "taint",
    "label",
    "port",
    "pod_count",
    "resource",
    "disk",
    "claim_in_use",
    "attach_limit",
    "claim",
    "volume_affinity",
    "no_volume",
    "no_capacity",
    "volume_gone",
    "spread_label",
    "skew",
    "affinity",
    "anti_affinity",
    "repelled",
    "no_driver",
    "device_claim",
    "devices",
    "devices_elsewhere",
    "feature",
    "not_created",
    # This rule blocks nothing. A filter reports it when it cannot tell.
    "unchecked",
]
# The rules that more nodes of the same kind would get past.
ROOM_RULES = ("resource", "pod_count", "devices")
# The rules that stand behind each cause of a refusal.
_RULES_OF: dict[str, tuple[Rule, ...]] = {
    "cordoned": ("cordon",),
    "taint": ("taint",),
    "node_selector": ("node_name", "label", "feature"),
    "host_ports": ("port",),
    "too_many_pods": ("pod_count",),
    "insufficient_resources": ("resource",),
    "volume_conflict": ("disk", "claim_in_use", "volume_affinity"),
    "volume_limit": ("attach_limit", "no_driver"),
    "volume_missing": ("claim", "volume_gone"),
    "volume_unbound": ("no_volume", "no_capacity"),
    "topology_spread": ("spread_label", "skew"),
    "pod_affinity": ("affinity",),
    "pod_anti_affinity": ("anti_affinity", "repelled"),
    "resource_claim": ("device_claim", "devices", "devices_elsewhere"),
    "other": ("not_created", "unchecked"),
}
_CAUSE_OF = {rule: cause for cause, rules in _RULES_OF.items() for rule in rules}


class Blocker(Struct, frozen=True):
    rule: Rule
    # The heading is the same for all nodes that fail in the same way. The detail has this node's figures.
    heading: str
    detail: str
    # A lasting blocker would remain if the node were in service and every workload had left it.
    lasting: bool = False
    # The part of the pod or node that is at fault; its type goes with the rule.
    subject: Any = None
    # The pods that are in the way.
    holders: tuple[PodFootprint, ...] = ()
    # How much of a request is lacking, from 0 to 1.
    shortfall: float = 0.0
    # A taint or a claim can stand for another cause than its rule's.
    own_cause: str | None = None

    @property
    def cause(self) -> str:
        return self.own_cause or _CAUSE_OF[self.rule]


class Gap(Struct, frozen=True):
    """Something that the scheduler goes by, and that could not be checked."""

    text: str
    # A gap is not decisive if its rule seldom stops a pod. A node that passes the rest is then said to fit.
    is_decisive: bool = True


Check = Callable[[CandidateNode], Iterable[Blocker]]


def name_pods(pods: Iterable[PodFootprint]) -> str:
    return listing((pod.key for pod in pods), 2)
