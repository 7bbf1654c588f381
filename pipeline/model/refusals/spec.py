"""What an entry for a cause of `failed_scheduling` consists of."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum, auto

from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix
from pipeline.model.kinds import CauseSpec
from pipeline.model.observations import Verdict
from pipeline.model.records import Node


class Filter(IntEnum):
    """The scheduler's filters in order. A node stops at the first that fails it, so later means closer to fitting."""

    NODE_UNSCHEDULABLE = auto()
    NODE_NAME = auto()
    TAINT_TOLERATION = auto()
    NODE_AFFINITY = auto()
    NODE_PORTS = auto()
    NODE_RESOURCES_FIT = auto()
    VOLUME_RESTRICTIONS = auto()
    NODE_VOLUME_LIMITS = auto()
    VOLUME_BINDING = auto()
    VOLUME_ZONE = auto()
    POD_TOPOLOGY_SPREAD = auto()
    INTER_POD_AFFINITY = auto()
    DYNAMIC_RESOURCES = auto()
    # Plugins from outside the default set, extenders, and what follows filtering.
    OTHER = auto()


@dataclass(frozen=True)
class RefusedPod:
    """What a fix can draw on."""

    namespace: str | None
    name: str | None
    verdict: Verdict
    node_selector: Mapping[str, str]
    # All of the cluster's, or none.
    nodes: list[Node]
    # It can run on one node only, as a DaemonSet's pod can.
    is_pinned: bool = False

    def kubectl(self, *words: str, **flags: str) -> str:
        return kubectl(*words, namespace=self.namespace, **flags)

    def show(self, path: str) -> str | None:
        return self.kubectl("get", "pod", self.name, output=f"jsonpath={{{path}}}") if self.name else None


Fixes = Callable[[RefusedPod], list[Fix]]


@dataclass(frozen=True)
class Variant:
    """A wording of a cause for which the usual phrase or advice would be wrong."""

    wording: str
    fixes: Fixes
    nodes_are: str | None = None


@dataclass(frozen=True, kw_only=True)
class RefusalCause(CauseSpec):
    # Patterns for a reason, in any case, after `without_names`.
    wordings: tuple[str, ...]
    filter: Filter
    # Those of its wordings that come from another filter.
    other_filters: Mapping[str, Filter] = field(default_factory=dict)
    # Completes "3 nodes are ...". None if the reason is about the pod, and is quoted instead.
    nodes_are: str | None = None
    fixes: Fixes
    variants: tuple[Variant, ...] = ()
    # In place of `fixes`, where those would add a node that the pod cannot use.
    fixes_if_pinned: Fixes | None = None
    # Who may wait for this as in a queue, for the batch hold.
    queues_batch_pods: bool = False
    queues_all_pods: bool = False
    # If so, pods that are refused for it may be waiting for nodes that are away.
    cured_by_a_new_node: bool = False

    def phrase(self, reason: str) -> str | None:
        variant = self._variant(reason)
        return (variant and variant.nodes_are) or self.nodes_are

    def fixes_for(self, pod: RefusedPod) -> list[Fix]:
        if variant := self._variant(pod.verdict.detail):
            return variant.fixes(pod)
        return self.fixes_if_pinned(pod) if pod.is_pinned and self.fixes_if_pinned else self.fixes(pod)

    def _variant(self, reason: str) -> Variant | None:
        return next((variant for variant in self.variants if re.search(variant.wording, reason)), None)
