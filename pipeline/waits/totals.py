"""The sums of one cluster's waits. Each is bounded, whatever its namespaces and labels are."""

from typing import TypeVar

from msgspec import Struct

from pipeline.model.times import DAY, HOUR
from pipeline.model.wait_figures import (
    COARSE_SLOT,
    FINE_SLOT,
    NO_CAUSE,
    OTHER,
    Counts,
    Slots,
    SlowSample,
    UsualWait,
    WaitHistogram,
    added,
    count_in,
    owner_of,
    split_owner,
)

MOST_SERIES, MOST_HISTOGRAMS, MOST_OWNERS = 500, 200, 300
_FINE_SPAN = 2 * HOUR
_QUARTER = int(DAY / 4)

_Value = TypeVar("_Value")


class Charged(Struct, array_like=True, gc=False):
    seconds: float
    # A series that has not risen for a day makes room.
    last: float


class WaitTotals(Struct, omit_defaults=True):
    # The keys of these three are `CAUSE OWNER`. A histogram's owner has no namespace.
    charged: dict[str, Charged] = {}
    placed: dict[str, WaitHistogram] = {}
    deleted: dict[str, WaitHistogram] = {}
    fine: Slots = {}
    coarse: Slots = {}
    # The waits of placed pods: by the start of each quarter of a day or of each day, and then by owner.
    quarters: dict[int, dict[str, Counts]] = {}
    days: dict[int, dict[str, Counts]] = {}

    def series_of(self, cause: str, owner: str) -> str:
        key = f"{cause} {owner}"
        return key if key in self.charged or len(self.charged) < MOST_SERIES else f"{cause} {OTHER}"

    def charge(self, cause: str, owner: str, start: float, end: float, pods: int = 1) -> None:
        if end <= start:
            return
        charged = self.charged.setdefault(self.series_of(cause, owner), Charged(0.0, end))
        charged.seconds, charged.last = charged.seconds + (end - start) * pods, end
        for slots, length, span in ((self.fine, FINE_SLOT, _FINE_SPAN), (self.coarse, COARSE_SLOT, DAY)):
            for slot in range(int(max(start, end - span) // length) * length, int(end) + 1, length):
                if (seconds := min(end, slot + length) - max(start, slot)) > 0:
                    causes = slots.setdefault(slot, {})
                    causes[cause] = round(causes.get(cause, 0.0) + seconds * pods, 2)

    def count(
        self, cause: str, owner: str, waited: float, time: float, incident: str | None, *, is_placed: bool
    ) -> None:
        histograms, labels = self.placed if is_placed else self.deleted, split_owner(owner)[1]
        key = f"{cause} {owner_of('', labels)}"
        if key not in histograms and len(histograms) >= MOST_HISTOGRAMS:
            # A team that has had pods keeps its slow ones, and it is their cause that is given up.
            is_known = f"{NO_CAUSE} {owner_of('', labels)}" in self.placed
            rest = dict.fromkeys(labels, OTHER) if len(histograms) < 3 * MOST_HISTOGRAMS else {}
            key = f"{OTHER} {owner_of('', labels)}" if is_known else f"{cause} {owner_of('', rest)}"
        histogram = histograms.get(key) or histograms.setdefault(key, WaitHistogram())
        count_in(histogram.counts, waited)
        histogram.seconds += waited
        if incident:
            histogram.sample = SlowSample(waited, time, incident)
        for periods, length in ((self.quarters, _QUARTER), (self.days, int(DAY))) if is_placed else ():
            owners = periods.setdefault(int(time // length) * length, {})
            count_in(owners.setdefault(owner if owner in owners or len(owners) < MOST_OWNERS else OTHER, []), waited)

    def usual(self, owner: str) -> UsualWait:
        day, week = (added(each.get(owner, []) for each in periods.values()) for periods in (self.quarters, self.days))
        return UsualWait(day, week)

    def owners(self) -> list[str]:
        return sorted({owner for owners in self.days.values() for owner in owners})

    def forget_old(self, now: float) -> None:
        self.charged = {key: each for key, each in self.charged.items() if now - each.last < DAY}
        self.fine, self.coarse = (
            _since(self.fine, now - _FINE_SPAN - FINE_SLOT),
            _since(self.coarse, now - DAY - COARSE_SLOT),
        )
        self.quarters, self.days = _since(self.quarters, now - DAY - _QUARTER), _since(self.days, now - 8 * DAY)


def _since(periods: dict[int, _Value], time: float) -> dict[int, _Value]:
    return {start: each for start, each in periods.items() if start > time}
