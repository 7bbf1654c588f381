"""What stands between a pod and a node."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

from msgspec import Struct

from pipeline.explain.objects.nodes import Node
from pipeline.explain.objects.pods import Pod
from pipeline.model.text import listing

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
]


class Blocker(Struct, frozen=True, kw_only=True):
    rule: Rule
    cause: str
    # The same for all nodes that fail in the same way; the detail has this node's figures.
    heading: str
    detail: str
    # It would still be there if the node were in service and every workload had left it.
    lasting: bool = False
    # The part of the pod or node that is at fault; its type goes with the rule.
    subject: Any = None
    # The pods that are in the way.
    holders: tuple[Pod, ...] = ()
    # How much of a request is lacking, from 0 to 1.
    shortfall: float = 0.0


Check = Callable[[Node], Iterable[Blocker]]


def name_pods(pods: Iterable[Pod]) -> str:
    return listing((pod.key for pod in pods), 2)
