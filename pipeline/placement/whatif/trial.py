"""A change to try, and the answer."""

from collections.abc import Collection
from dataclasses import dataclass

from msgspec import Struct

from pipeline.model.diagnosis import Fix
from pipeline.model.text import listing
from pipeline.model.trust import WELL_KNOWN_NAMESPACES
from pipeline.placement.objects.controllers import Controller
from pipeline.placement.objects.nodes import CandidateNode

MOST_REPLICAS = 20_000


class BadTrial(Exception):
    pass


class Resize(Struct, frozen=True):
    """A workload as it is to be. One that is scaled has the template that it had."""

    controller: Controller
    is_new_template: bool = False
    # The answer also says how many replicas would fit.
    is_scaled: bool = False
    # A hook that has finished before anything else is applied.
    comes_first: bool = False


@dataclass(frozen=True)
class Trial:
    title: str
    resizes: tuple[Resize, ...] = ()
    # Each is a node's name, or LABEL=VALUE.
    drains: tuple[str, ...] = ()
    losses: tuple[str, ...] = ()
    # What its manifests hold that could decide the matter, and is not understood.
    doubts: tuple[str, ...] = ()
    # Only these can have cluster-autoscaler's status.
    trusted_namespaces: Collection[str] = WELL_KNOWN_NAMESPACES


class Shortfall(Struct, kw_only=True):
    workload: str
    kind: str
    desired: int
    placed: int
    cause: str
    detail: str
    # How many of the missing pods are not replaced while their node is away.
    stranded: int = 0
    # It waits in some orders of scheduling, and not in others.
    depends_on_order: bool = False


class DrainStop(Struct):
    node: str
    # `disruption_budget` or `no_controller`.
    cause: str
    pods: list[str]
    detail: str


class NewNodes(Struct):
    pool: str
    zone: str | None
    # An existing node that they are like.
    like: str
    count: int


class Answer(Struct, kw_only=True):
    schema: int = 1
    trial: str
    fits: bool | None
    summary: str
    depends_on_order: bool = False
    waiting: list[Shortfall] = []
    drain_stops: list[DrainStop] = []
    # What it takes for granted that an autoscaler adds.
    autoscaled: list[NewNodes] = []
    # By workload: how many of its pods are preempted.
    preempted: dict[str, int] = {}
    # Pods that nothing would create again.
    lost_pods: list[str] = []
    # By scaled workload.
    most_replicas: dict[str, int] = {}
    fixes: list[Fix] = []
    not_checked: list[str] = []


def is_meant(node: CandidateNode, words: str) -> bool:
    key, is_label, value = words.partition("=")
    return node.labels.get(key) == value if is_label else node.name == words.removeprefix("node/")


def nodes_meant(nodes: dict[str, CandidateNode], choices: tuple[str, ...]) -> list[str]:
    """In the order in which kubectl takes them. A mistyped choice must not pass for a harmless one."""
    found: dict[str, None] = {}
    for words in choices:
        if not (names := sorted(name for name, node in nodes.items() if is_meant(node, words))):
            values = sorted({node.labels.get(words.partition("=")[0], "") for node in nodes.values()} - {""})
            hint = f"; that label has the values {listing(values, 6)}" if values else ""
            raise BadTrial(f"no node {'has the label' if '=' in words else 'is named'} {words}{hint}")
        found |= dict.fromkeys(names)
    return list(found)
