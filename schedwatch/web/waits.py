"""How long pods wait, for the fleet, a cluster, a namespace or a team. The page and the API have the same figures."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from math import ceil
from typing import NamedTuple

from aiohttp import web
from msgspec import Struct, structs

from pipeline.model.dictionaries import grouped
from pipeline.model.records import Margin
from pipeline.model.times import DAY, HOUR, to_datetime
from pipeline.model.wait_figures import (
    BOUNDS,
    COARSE_SLOT,
    FINE_SLOT,
    OTHER,
    Counts,
    Slots,
    UsualWait,
    WaitReport,
    added,
    cumulative,
    split_owner,
)

# For each range that can be asked for: its length, and that of one slot.
RANGES = {"2h": (2 * HOUR, FINE_SLOT), "day": (DAY, COARSE_SLOT)}
_SHORTEST_RANGE = 20


class Whose(NamedTuple):
    """Each that is given must hold."""

    cluster: str | None = None
    namespace: str | None = None
    # As NAME=VALUE.
    label: str | None = None

    @classmethod
    def asked_in(cls, query: Mapping[str, str]) -> "Whose":
        """A label with no value would match no pod, which must not read as none that waits."""
        whose = cls(*(query.get(name) or None for name in cls._fields))
        if whose.label and "=" not in whose.label:
            raise web.HTTPBadRequest(text='{"schema":1,"error":"label is NAME=VALUE"}', content_type="application/json")
        return whose

    def owns(self, owner: str) -> bool:
        namespace, *labels = owner.split(",")
        return self.namespace in (None, namespace) and (self.label is None or self.label in labels)


class Usual(Struct):
    pods: int
    # Half, nine in ten and 99 in 100 of them had a node within so many seconds. None is longer than the last bound.
    p50: int | None
    p90: int | None
    p99: int | None


class OpenWait(Struct):
    cluster: str
    workload: str
    labels: dict[str, str]
    pods: int
    since: datetime | None
    seconds: int
    # The kind is None for a cause that is no diagnosis's.
    kind: str | None
    cause: str
    diagnosis: str | None


class Slot(Struct):
    start: datetime | None
    # The mean number of pods that waited, by cause.
    pods: dict[str, float]
    # The clusters that were not followed for a part of it.
    unknown: int


class Waits:
    def __init__(self) -> None:
        self.reports: dict[str, WaitReport] = {}

    def add(self, report: WaitReport) -> None:
        if report.is_partial and (known := self.reports.get(report.cluster)):
            fine, coarse = _merged(known.fine, report.fine, report.time - 3 * HOUR), known.coarse | report.coarse
            report = structs.replace(report, fine=fine, coarse=coarse, usual=known.usual | report.usual)
        self.reports[report.cluster] = report

    def of(self, whose: Whose) -> list[WaitReport]:
        if whose.cluster is None:
            return list(self.reports.values())
        return [self.reports[whose.cluster]] if whose.cluster in self.reports else []

    def unknown(self, whose: Whose) -> list[str]:
        """The clusters whose pods no collector vouches for now."""
        return sorted(each.cluster for each in self.of(whose) if each.gaps and each.gaps[-1][1] is None)

    def is_incomplete(self, whose: Whose) -> bool:
        """Whether some of these pods may be among those that a cluster's limit leaves without an owner."""
        return bool(whose.namespace or whose.label) and any(OTHER in each.usual for each in self.of(whose))

    def margin(self, cluster: str) -> Margin | None:
        report = self.reports.get(cluster)
        return report.margin if report and report.margin and report.time < report.margin.valid_until else None

    def waiting(self, whose: Whose) -> list[OpenWait]:
        """The longest wait first."""
        return sorted(self._waiting(whose), key=lambda each: (-each.seconds, each.cluster, each.workload))

    def _waiting(self, whose: Whose) -> Iterator[OpenWait]:
        for report in self.of(whose):
            for each in (each for each in report.waiting if whose.owns(each.owner)):
                (kind, _, cause), labels = each.cause.rpartition("/"), split_owner(each.owner)[1]
                times = to_datetime(each.since), int(report.time - each.since)
                yield OpenWait(
                    report.cluster, each.workload, labels, sum(each.ages), *times, kind or None, cause, each.diagnosis
                )

    def usual(self, whose: Whose) -> tuple[Usual, Usual]:
        """Over the last day, and the last week."""
        return _day_and_week([each for _, each in self._usual(whose)])

    def by_namespace(self, whose: Whose) -> dict[str, tuple[Usual, Usual]]:
        found = grouped((owner.partition(",")[0], each) for owner, each in self._usual(whose))
        return {namespace: _day_and_week(found[namespace]) for namespace in sorted(found)}

    def labels(self, whose: Whose) -> list[str]:
        owners = [
            *(owner for owner, _ in self._usual(whose)),
            *(w.owner for each in self.of(whose) for w in each.waiting),
        ]
        return sorted({label for owner in filter(whose.owns, owners) for label in owner.split(",")[1:]})

    def _usual(self, whose: Whose) -> Iterator[tuple[str, UsualWait]]:
        return (item for report in self.of(whose) for item in report.usual.items() if whose.owns(item[0]))

    def slots(self, cluster: str | None, span: str, now: float) -> list[Slot]:
        """They begin when the first of the clusters was first followed, if that is later than the range."""
        reports, (seconds, length) = self.of(Whose(cluster)), RANGES[span]
        if not reports:
            return []
        now = max(now, *(report.time for report in reports))
        first = max(now - seconds, min(now - _SHORTEST_RANGE * length, *(report.since for report in reports)))
        starts = range(int(first // length) * length, int(now) + 1, length)
        pods, unknown = {start: defaultdict[str, float](float) for start in starts}, Counter[int]()
        for report in reports:
            for start, causes in (report.fine if length == FINE_SLOT else report.coarse).items():
                # The last slot is not over yet.
                elapsed = min(max((report.time if report.waiting else now) - start, 1.0), length)
                for cause, waited in causes.items() if start in pods else ():
                    pods[start][cause] += waited / elapsed
            unknown.update({start for begin, end in report.gaps for start in _touched(starts, begin, end or now)})
        followed = min(report.since for report in reports)
        unknown.update({start: len(reports) for start in starts if start + length <= followed})
        means = ({cause: round(each, 2) for cause, each in pods[start].items()} for start in starts)
        return [Slot(to_datetime(start), each, unknown[start]) for start, each in zip(starts, means, strict=True)]


def _touched(starts: range, begin: float, end: float) -> range:
    first, last = int((begin - starts.start) // starts.step), ceil((end - starts.start) / starts.step)
    return starts[max(first, 0) : max(last, 0)]


def _merged(known: Slots, new: Slots, oldest: float) -> Slots:
    return {start: each for start, each in known.items() if start > oldest} | new


def _day_and_week(usual: list[UsualWait]) -> tuple[Usual, Usual]:
    return _percentiles(added(each.day for each in usual)), _percentiles(added(each.week for each in usual))


def _percentiles(counts: Counts) -> Usual:
    *within, pods = cumulative(counts)
    bounds = list(zip(BOUNDS, within, strict=True)) if pods else []
    return Usual(
        pods, *(next((bound for bound, count in bounds if count * 100 >= share * pods), None) for share in (50, 90, 99))
    )
