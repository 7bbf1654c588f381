"""The year and zone of klog lines that have no envelope: from the other inputs, else the options, else today's date."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import Event, Lease, Pod
from pipeline.model.times import DAY, is_dated
from pipeline.model.trust import WELL_KNOWN_NAMESPACES, is_trusted
from pipeline.parse.envelopes import calendar_from
from pipeline.parse.klog import STAMP, Calendar, read_entry
from pipeline.parse.saved.reading import Reading, Run

_STAMPED = lazy_pattern(rf"^{STAMP}", re.MULTILINE)
_ACQUIRED = lazy_pattern(rf"^({STAMP}).{{0,60}}[Ss]uccessfully acquired lease", re.MULTILINE)
_ABOUT_POD = lazy_pattern(
    rf"^({STAMP}).{{0,100}}\"(?:Successfully bound|Unable to schedule)[^\"]*\" pod=\"([^\"]+)", re.M
)
# An event in whole seconds, and the line logged with it, differ by no more than this.
_SAME_MOMENT = 1.5
_MOST_ANCHORS = 50


class Fallback(NamedTuple):
    now: float
    year: int | None = None
    zone: str = "UTC"


class Dater:
    def __init__(self, readings: list[Reading], fallback: Fallback) -> None:
        self._zone = fallback.zone
        self._acquisitions: set[float] = set()
        self._verdicts: dict[str, float] = {}
        runs = [run for reading in readings for run in reading.runs]
        known = [run.calendar.near for run in runs if run.calendar] + list(self._object_times(readings))
        known += [time for run in runs if (time := _own_time(run))]
        known += [reading.newest for reading in readings if reading.newest]
        stamps = [stamp for run in runs if not run.calendar for stamp in _first_and_last_stamp(run.text)]
        self._near = max(known) if known else _guess_near(stamps, fallback)
        # Replicas of one cluster mostly share a zone, so a standby can borrow the leader's.
        zones = [self._anchored_zone(run) for run in runs if not run.calendar]
        zones += [run.calendar.zone for run in runs if run.calendar]
        self._zone = next(filter(None, zones), fallback.zone)

    def calendar(self, run: Run) -> Calendar:
        return run.calendar or Calendar(self._near, self._anchored_zone(run) or self._zone)

    def _object_times(self, readings: list[Reading]) -> Iterator[float]:
        for _, found in (pair for reading in readings for pair in reading.objects):
            if isinstance(found, Lease) and is_trusted(found.namespace, WELL_KNOWN_NAMESPACES):
                self._acquisitions.add(found.acquired)
                yield found.renewed
            elif isinstance(found, Event) and is_dated(found.time):
                if found.reason == "LeaderElection" and is_trusted(found.namespace, WELL_KNOWN_NAMESPACES):
                    self._acquisitions.add(found.first_time)
                elif found.kind == "Pod":
                    self._verdicts.setdefault(found.ref.key, found.first_time)
                yield found.created or found.time
            # A running pod may be years old.
            elif isinstance(found, Pod) and found.state != "bound" and is_dated(found.time):
                yield found.time

    def _anchored_zone(self, run: Run) -> str | None:
        """The zone in which the log dates the same moments as the objects do."""
        pairs = []
        if self._acquisitions:
            stamps = _ACQUIRED.findall(run.text)[:_MOST_ANCHORS]
            pairs += [(stamp, time) for stamp in stamps for time in sorted(self._acquisitions)[-_MOST_ANCHORS:]]
        if self._verdicts:
            about = _ABOUT_POD.findall(run.text)
            pairs += [(stamp, self._verdicts[pod]) for stamp, pod in about if pod in self._verdicts][:_MOST_ANCHORS]
        votes = Counter(zone for stamp, time in pairs if (zone := _zone_if_same_moment(stamp, time)))
        # A pod that is retried every five minutes matches several zones. The stated zone then wins, if it is one.
        return None if not votes else self._zone if self._zone in votes else votes.most_common(1)[0][0]


def _zone_if_same_moment(stamp: str, time: float) -> str | None:
    calendar = calendar_from(stamp, time)
    logged = calendar and calendar.time_of_stamp(stamp)
    return calendar.zone if calendar and logged and abs(logged - time) <= _SAME_MOMENT else None


def _own_time(run: Run) -> float | None:
    first = run.text[: run.text.find("\n")]
    time = read_entry(first, Calendar(0.0)).time if first.startswith(("{", "@")) else None
    return time if time and is_dated(time) else None


def _first_and_last_stamp(text: str) -> list[str]:
    first = _STAMPED.search(text)
    return [first[0], *_STAMPED.findall(text[-20_000:])[-1:]] if first else []


def _guess_near(stamps: list[str], fallback: Fallback) -> float:
    """The time of the first line: in the stated year, or in the latest one that leaves no line in the future."""
    this_year = datetime.fromtimestamp(fallback.now, UTC).year
    for year in [fallback.year] if fallback.year else range(this_year, this_year - 3, -1):
        if not stamps:
            break
        # Months are enough to get within half a year of the line.
        month = min(max(int(stamps[0][1:3]), 1), 12)
        calendar = Calendar(datetime(year, month, 15, tzinfo=UTC).timestamp(), fallback.zone)
        times = [time for stamp in stamps if (time := calendar.time_of_stamp(stamp))]
        # The zone may be unknown, which can put today's lines up to a day ahead.
        if fallback.year or max(times, default=0.0) <= fallback.now + DAY:
            return calendar.near
    return fallback.now
