"""A plan: steps towards getting the pod onto one node, and the cluster and pod as they would be afterwards."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Literal

from msgspec import Struct, structs

from pipeline.placement.fixes.template import Template
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.objects.requests import Demand, total_of
from pipeline.placement.snapshot import Snapshot

_OnNodes = Literal["uncordon", "untaint_node", "label_node", "repair_node", "raise_pod_limit", "add_node"]
_OnPods = Literal["edit_pod", "delete_pod", "await_pod", "recreate_pod", "edit_strategy"]
Action = Literal[_OnNodes, _OnPods, "provide_volume", "provide_devices"]


class Cost(IntEnum):
    """How much a change asks of someone, and how much intent it overrides. Fixes are ranked by the sum."""

    LABEL_NEW_NODE = 1
    RESUME = 2
    UNDO = 5
    CORRECT_SLIP = 10
    WAIT = 15
    ALLOW_UNAVAILABLE = 18
    UNCORDON = 20
    REPAIR_NODE = 22
    HONOUR_TAINTS = 23
    ADD_LABEL = 25
    NEW_DOMAIN = 26
    TOLERATE = 30
    LOWER_REQUEST = 28
    PROVIDE_VOLUME = 40
    PROVIDE_DEVICES = 41
    INSTALL_ON_NODE = 45
    FREE_CLAIM = 50
    ALLOW_OUTAGE = 60
    ADD_NODE = 70
    RAISE_SKEW = 72
    RAISE_POD_LIMIT = 75
    LABEL_POOL_NODE = 78
    CHANGE_LABEL = 80
    DROP_RULE = 90
    MOVE_POD = 100
    DROP_SELECTOR = 105
    TOLERATE_CONTROL_PLANE = 140
    ABANDON_VOLUME = 300


# These steps delete running pods or their data, use a control-plane node, or undo a drain. They are offered last.
HARMFUL = frozenset(
    [Cost.UNCORDON, Cost.FREE_CLAIM, Cost.ALLOW_OUTAGE, Cost.MOVE_POD, Cost.TOLERATE_CONTROL_PLANE, Cost.ABANDON_VOLUME]
)


class Step(Struct, frozen=True, omit_defaults=True):
    action: Action
    # The node, the pod or workload as NAMESPACE/NAME, or the claim.
    target: str
    text: str
    # A later step on the same topic takes its place. The steps of a written fix have no topic.
    topic: str = ""


@dataclass(frozen=True)
class Plan:
    cluster: Snapshot
    waiting: Waiting
    node: CandidateNode
    template: Template
    # The existing node that a new node is modelled on, if any.
    model: CandidateNode | None = None
    steps: tuple[Step, ...] = ()
    cost: int = 0
    kinds: frozenset[Cost] = frozenset()
    # The node's labels that a step has set or removed, which no later one may undo.
    settled_labels: frozenset[str] = frozenset()

    @property
    def supposed_cluster(self) -> Snapshot:
        if self.cluster.nodes.get(self.node.name) is self.node:
            return self.cluster
        return replace(self.cluster, nodes=self.cluster.nodes | {self.node.name: self.node})

    def then(self, cost: Cost, step: Step | None, **changes: Any) -> "Plan":
        if step:
            changes |= {"steps": (*self.steps, step), "kinds": self.kinds | {cost}}
        return replace(self, cost=self.cost + cost, **changes)

    def provide(self, cost: Cost, target: str, text: str, name: str = "") -> "Plan":
        """Supposes that the target now exists. `name` is as in Snapshot.provided, if that is not the target's."""
        step = Step("provide_devices" if cost is Cost.PROVIDE_DEVICES else "provide_volume", target, text)
        return self.then(cost, step, cluster=replace(self.cluster, provided=self.cluster.provided | {name or target}))

    def dearer(self, extra: int) -> "Plan":
        return replace(self, cost=self.cost + extra)

    def change_node(self, cost: Cost, action: Action, text: str, topic: str = "", **fields: Any) -> "Plan":
        step = None if self.node.is_new else Step(action, self.node.name, text, topic)
        return self.then(cost, step, node=structs.replace(self.node, **fields))

    def change_wishes(self, cost: Cost, text: str, topic: str = "", **fields: Any) -> "Plan":
        step = Step("edit_pod", self.template.made.pod.key, text, topic)
        return self.then(cost, step, waiting=self.waiting.with_wishes(**fields))

    def change_pod(self, **fields: Any) -> "Plan":
        """Changes what other pods see of this pod. It adds no step, so it goes with a call of `change_wishes`."""
        return replace(self, waiting=self.waiting.with_pod(**fields))

    def change_demand(self, cost: Cost, text: str, demand: Demand, topic: str = "") -> "Plan":
        changed = self.change_wishes(cost, text, topic, demand=demand)
        return changed.change_pod(requests=total_of(demand), ports=tuple(demand.ports))
