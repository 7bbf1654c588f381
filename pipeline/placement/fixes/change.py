"""A change for a whole workload: plans for single pods, one after another, and a change of its strategy."""

from dataclasses import dataclass, replace

from msgspec import structs

from pipeline.placement.fixes.plan import HARMFUL, Cost, Plan, Step
from pipeline.placement.objects.controllers import Strategy
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.workloads.templates import edited_like, in_revision


@dataclass(frozen=True)
class WorkloadChange:
    # These three fields are as they would be after the change.
    cluster: Snapshot
    template: Waiting
    strategy: Strategy
    plans: tuple[Plan, ...] = ()
    steps: tuple[Step, ...] = ()
    cost: int = 0
    kinds: frozenset[Cost] = frozenset()

    @property
    def is_harmful(self) -> bool:
        return not self.kinds.isdisjoint(HARMFUL)

    def with_plan(self, plan: Plan) -> "WorkloadChange":
        """The plan may have been found with some replicas placed already. Only its own steps are taken over."""
        gone = {step.target for step in plan.steps if step.action in ("delete_pod", "await_pod")}
        is_node_changed = plan.cluster.nodes.get(plan.node.name) is not plan.node
        cluster = replace(
            self.cluster,
            nodes=self.cluster.nodes | {plan.node.name: plan.node} if is_node_changed else self.cluster.nodes,
            removed=self.cluster.removed | gone,
            released=self.cluster.released | gone,
            storage=plan.cluster.storage,
            provided=self.cluster.provided | plan.cluster.provided,
        )
        template = self.template
        if any(step.action == "edit_pod" for step in plan.steps):
            template = edited_like(template, in_revision(plan.waiting, is_next=False))
        # A further step of a kind that the change has already is less work than the first was.
        cost = plan.cost // 4 if plan.kinds <= self.kinds else plan.cost
        changed = replace(self, cluster=cluster, template=template, plans=(*self.plans, plan))
        return changed._with_steps(plan.steps, cost, plan.kinds)

    def with_strategy(self, cost: Cost, step: Step, **fields: object) -> "WorkloadChange":
        changed = replace(self, strategy=structs.replace(self.strategy, **fields))
        return changed._with_steps((step,), cost, frozenset([cost]))

    def _with_steps(self, steps: tuple[Step, ...], cost: int, kinds: frozenset[Cost]) -> "WorkloadChange":
        topics = {step.topic for step in steps if step.topic}
        kept = [step for step in self.steps if step.topic not in topics]
        return replace(
            self, steps=tuple(dict.fromkeys([*kept, *steps])), cost=self.cost + cost, kinds=self.kinds | kinds
        )
