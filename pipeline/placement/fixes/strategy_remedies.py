"""Ways to let a rollout past the workload's own old pods."""

from collections.abc import Iterator

from pipeline.placement.fixes.change import WorkloadChange
from pipeline.placement.fixes.plan import Cost, Step
from pipeline.placement.workloads.replicas import Replicas


def looser_strategies(change: WorkloadChange, replicas: Replicas) -> Iterator[WorkloadChange]:
    """The change with each looser strategy, the mildest first."""
    strategy, target = change.strategy, f"{replicas.namespace}/{replicas.name}"
    if strategy.type != "RollingUpdate":
        return
    if replicas.kind == "DaemonSet" and strategy.max_surge:
        step = Step("edit_strategy", target, "set maxSurge to 0 and maxUnavailable to 1", "maxSurge")
        yield change.with_strategy(Cost.ALLOW_UNAVAILABLE, step, max_surge=0)
    elif replicas.kind == "Deployment":
        now, desired = strategy.max_unavailable, replicas.desired
        for count in sorted({now + 1, now + 2, now + 3, desired // 2, desired}):
            if now < count <= desired:
                step = Step("edit_strategy", target, f"set maxUnavailable to {count}", "maxUnavailable")
                cost = Cost.ALLOW_OUTAGE if count == desired else Cost.ALLOW_UNAVAILABLE
                yield change.with_strategy(cost, step, max_unavailable=count)


def resumed(change: WorkloadChange, replicas: Replicas) -> WorkloadChange:
    """A paused Deployment replaces no pod."""
    step = Step("edit_strategy", f"{replicas.namespace}/{replicas.name}", "resume the paused rollout", "paused")
    return change.with_strategy(Cost.RESUME, step, is_paused=False)
