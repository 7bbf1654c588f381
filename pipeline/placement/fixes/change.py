"""A change for a whole workload: plans for single pods, one after another, and a change of its strategy."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from msgspec import structs

from pipeline.placement.fixes.plan import HARMFUL, Action, Cost, Plan, Step
from pipeline.placement.workloads.outcome import Scenario
from pipeline.placement.workloads.templates import edited_like, in_revision


@dataclass(frozen=True)
class WorkloadChange(Scenario):
    plans: tuple[Plan, ...] = ()
    steps: tuple[Step, ...] = ()
    cost: int = 0
    kinds: frozenset[Cost] = frozenset()

    @property
    def is_harmful(self) -> bool:
        return not self.kinds.isdisjoint(HARMFUL)

    def targets(self, action: Action) -> list[str]:
        return [step.target for step in self.steps if step.action == action]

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

    def with_looser_strategies(self) -> Iterator["WorkloadChange"]:
        """The ways to let a rollout past the workload's own old pods, the mildest first."""
        if self.strategy.type != "RollingUpdate":
            return
        if self.replicas.kind == "DaemonSet" and self.strategy.max_surge:
            yield self.with_strategy(Cost.ALLOW_UNAVAILABLE, "set maxSurge to 0 and maxUnavailable to 1", max_surge=0)
        elif self.replicas.kind == "Deployment":
            now, desired = self.strategy.max_unavailable, self.replicas.desired
            for count in sorted({now + 1, now + 2, now + 3, desired // 2, desired}):
                if now < count <= desired:
                    cost = Cost.ALLOW_OUTAGE if count == desired else Cost.ALLOW_UNAVAILABLE
                    yield self.with_strategy(cost, f"set maxUnavailable to {count}", max_unavailable=count)

    def with_strategy(self, cost: Cost, text: str, **fields: object) -> "WorkloadChange":
        step = Step("edit_strategy", self.replicas.key, text, topic=" ".join(fields))
        changed = replace(self, strategy=structs.replace(self.strategy, **fields))
        return changed._with_steps((step,), cost, frozenset([cost]))

    def _with_steps(self, steps: tuple[Step, ...], cost: int, kinds: frozenset[Cost]) -> "WorkloadChange":
        topics = {step.topic for step in steps if step.topic}
        kept = [step for step in self.steps if step.topic not in topics]
        steps = tuple(dict.fromkeys([*kept, *steps]))
        return replace(self, steps=steps, cost=self.cost + cost, kinds=self.kinds | kinds)
