"""A cluster's waits as series, for Prometheus and OpenTelemetry alike."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import structs

from pipeline.model.records import Margin
from pipeline.model.wait_figures import BOUNDS, OTHER, WaitHistogram, added, cumulative, owner_of, split_owner
from pipeline.waits.meter import MeterState
from pipeline.waits.totals import MOST_HISTOGRAMS, MOST_SERIES


class Series(NamedTuple):
    # Either may be empty, for a metric that does not have it.
    cause: str
    owner: str


class WaitSamples(NamedTuple):
    """A copy, which the engine's later records do not change."""

    cluster: str
    # Its sums began then.
    since: float
    placed: dict[Series, WaitHistogram]
    deleted: dict[Series, WaitHistogram]
    waiting_seconds: Mapping[Series, float]
    # These three are empty while no collector vouches for the pods.
    waiting: Mapping[Series, float]
    longest: Mapping[Series, float]
    # By series, and by the seconds that the pods have waited longer than.
    overdue: Mapping[tuple[Series, int], float]
    # None once it is out of date.
    margin: Margin | None


def samples_of(cluster: str, state: MeterState, *, is_current: bool) -> WaitSamples:
    seconds: dict[Series, float] = {}
    for key, charged in state.totals.charged.items():
        series = _series(key)
        seconds[series] = seconds.get(series, 0.0) + charged.seconds
    # A series that has had pods says 0, since one that is absent is unknown.
    waiting = dict.fromkeys(seconds if is_current else (), 0.0)
    longest = dict.fromkeys((Series("", each.owner) for each in waiting), 0.0)
    overdue: Counter[tuple[Series, int]] = Counter()
    placed, deleted = _histograms(state.totals.placed), _histograms(state.totals.deleted)
    for group in state.waiting if is_current else ():
        series = _series(state.totals.series_of(group.cause, group.owner))
        if series not in waiting and len(waiting) >= MOST_SERIES:
            series = series._replace(owner=OTHER)
        *within, pods = cumulative(group.ages)
        waiting[series] = waiting.get(series, 0.0) + pods
        whose = Series("", series.owner)
        longest[whose] = max(longest.get(whose, 0.0), round(state.vouched - group.since, 1))
        team = series._replace(owner=owner_of("", split_owner(series.owner)[1]))
        # Prometheus misses the first value of a series, so a histogram shows 0 while its first pods wait.
        for histograms in (placed, deleted):
            if len(histograms) < MOST_HISTOGRAMS:
                histograms.setdefault(team, WaitHistogram())
        overdue.update(
            {(team, bound): pods - count for bound, count in zip(BOUNDS, within, strict=True) if pods > count}
        )
    margin = state.margin if is_current and state.margin and state.vouched < state.margin.valid_until else None
    return WaitSamples(cluster, state.since, placed, deleted, seconds, waiting, longest, overdue, margin)


def _series(key: str) -> Series:
    """The label `cause` has no kind, as in an alert. So two kinds can share a series."""
    cause, _, owner = key.partition(" ")
    return Series(cause.rpartition("/")[2], owner)


def _histograms(stored: dict[str, WaitHistogram]) -> dict[Series, WaitHistogram]:
    found: dict[Series, WaitHistogram] = {}
    for key, each in stored.items():
        other = found.get(series := _series(key)) or WaitHistogram()
        counts, seconds = added((each.counts, other.counts)), each.seconds + other.seconds
        found[series] = structs.replace(each, counts=counts, seconds=seconds, sample=each.sample or other.sample)
    return found
