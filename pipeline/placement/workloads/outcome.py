"""A changed workload, how far it gets, and the limit on the work of finding that out."""

from dataclasses import dataclass, field

from pipeline.placement.objects.controllers import Strategy
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.workloads.replicas import Replicas


@dataclass(frozen=True)
class Scenario:
    replicas: Replicas
    # These three fields are as they would be after a change.
    cluster: Snapshot
    template: Waiting
    strategy: Strategy


@dataclass
class Effort:
    """Work is counted in filter runs on one node, not in time, so that the same input always gives the same answer."""

    left: int

    def spend(self, amount: int) -> bool:
        self.left -= amount
        return self.left >= 0


@dataclass(frozen=True, kw_only=True)
class RolloutOutcome:
    # Replicas of the wanted template: how many there should be, and how many have a node at first and in the end.
    wanted: int
    placed_before: int
    placed: int
    # Pods of an older template that are still there in the end, and the running ones that were replaced.
    old_left: int = 0
    replaced: int = 0
    # The effort ran out first, so more may be placed.
    is_cut_short: bool = False
    # Other choices by the scheduler or the controller could end otherwise.
    depends_on_order: bool = False
    # The cluster in the end, and the pods that fit nowhere in it.
    cluster: Snapshot
    stuck: list[Waiting] = field(default_factory=list)

    @property
    def is_finished(self) -> bool:
        return self.placed >= self.wanted and not self.old_left
