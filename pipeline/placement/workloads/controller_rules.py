"""Which pods each controller creates and deletes next, as in kube-controller-manager. A pod is ready once placed."""

from collections.abc import Sequence

from msgspec import Struct

from pipeline.placement.objects.controllers import Strategy
from pipeline.placement.objects.pods import PodFootprint, Waiting


class PlayedPod(Struct, frozen=True):
    # The pod's ordinal in a StatefulSet. In other workloads it only tells the pods apart.
    number: int
    # Exactly one of these two fields is set.
    waiting: Waiting | None
    placed: PodFootprint | None
    # An old pod is of a template that its controller is replacing.
    is_old: bool = False
    revision: int = 0
    is_ready: bool = True


class DeploymentRules(Struct):
    """The rules of a Deployment, and of the kinds that only keep a number of pods, none of which is ever old."""

    desired: int
    strategy: Strategy

    def to_create(self, replicas: Sequence[PlayedPod]) -> list[int]:
        """The numbers of the pods that the controller creates now."""
        new = sum(not each.is_old for each in replicas)
        count = self.desired - new
        if new < len(replicas):
            room = 0 if self.strategy.type == "Recreate" else self.desired + self.strategy.max_surge - len(replicas)
            count = min(count, room)
        first = max((each.number for each in replicas), default=-1) + 1
        return list(range(first, first + count))

    def may_delete(self, replicas: Sequence[PlayedPod]) -> list[PlayedPod]:
        """The controller deletes one of these pods next. Its choice among them cannot be foreseen."""
        old = [each for each in replicas if each.is_old]
        if not old or self.strategy.type == "Recreate":
            return old[:1]
        new_unavailable = sum(not each.is_old and each.placed is None for each in replicas)
        if len(replicas) - new_unavailable <= self.desired - self.strategy.max_unavailable:
            return []
        # Unavailable pods go first, and of those the ones without a node; always from the oldest ReplicaSet.
        candidates = [each for each in old if each.placed is None or not each.is_ready] or old
        oldest = min(each.revision for each in candidates)
        candidates = [each for each in candidates if each.revision == oldest]
        return [each for each in candidates if each.placed is None][:1] or candidates


class StatefulSetRules(Struct):
    desired: int
    strategy: Strategy
    first_ordinal: int
    # The ordinals whose pod cannot finish terminating, and so is not replaced.
    stranded: set[int]

    def to_create(self, replicas: Sequence[PlayedPod]) -> list[int]:
        present = {each.number: each for each in replicas}
        ordinals = range(self.first_ordinal, self.first_ordinal + self.desired)
        unplaced = [number for number in ordinals if number not in present or present[number].placed is None]
        wanted = unplaced[:1] if self.strategy.is_ordered else unplaced
        return [number for number in wanted if number not in present and number not in self.stranded]

    def may_delete(self, replicas: Sequence[PlayedPod]) -> list[PlayedPod]:
        last = sorted((each for each in replicas if each.is_old), key=lambda each: each.number)[-1:]
        # With parallel management, an update waits only for the pods above the one that it replaces.
        first = self.first_ordinal if self.strategy.is_ordered or not last else last[0].number + 1
        placed = {each.number for each in replicas if each.placed}
        return last if placed.issuperset(range(first, self.first_ordinal + self.desired)) else []
