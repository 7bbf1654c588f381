"""How much of a workload is missing because its pods wait."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from pipeline.model.records import WorkloadStatus

Impact = Literal["down", "degraded", "new", "rollout"]
# An unknown impact ranks above a rollout, because a rollout's alert is delayed and an unknown one's is not.
IMPACT_RANK: dict[Impact | None, int] = {"rollout": 0, None: 1, "new": 2, "degraded": 3, "down": 4}
# A controller makes its first pods within this many seconds of its own creation.
FIRST_PODS = 30.0


def worst_impact(impacts: Iterable[Impact | None]) -> Impact | None:
    return max(impacts, key=IMPACT_RANK.__getitem__, default=None)


class Availability(Struct, frozen=True, array_like=True):
    impact: Impact
    desired: int
    available: int
    # The key of the workload.
    workload: str

    def gravity(self) -> tuple[int, int]:
        return IMPACT_RANK[self.impact], self.desired - self.available

    @property
    def sentence(self) -> str:
        desired, available, is_one = self.desired, self.available, self.desired == 1
        match self.impact:
            case "rollout":
                subject = "Its one replica is" if is_one else f"All {desired:,} replicas are"
                return f"{subject} available; only a rollout waits."
            case "new":
                return "The workload is new, and has not had an available replica yet."
            case "down" if is_one:
                return "Its one replica is not available."
            case "down":
                return f"None of its {desired:,} replicas is available."
        return f"{available:,} of {desired:,} replicas {'is' if available == 1 else 'are'} available."


def availability_of(status: WorkloadStatus | None, waits_since: float) -> Availability | None:
    """A workload with no replica is down unless it is known to be new, since a lost page is the worse mistake."""
    if status is None or not status.desired:
        return None
    impact: Impact = "degraded" if status.available < status.desired else "rollout"
    if not status.available:
        waits_from_the_start = status.created is not None and abs(waits_since - status.created) < FIRST_PODS
        impact = "new" if status.has_run is False or (status.has_run is None and waits_from_the_start) else "down"
    return Availability(impact, status.desired, status.available, status.workload.key)
