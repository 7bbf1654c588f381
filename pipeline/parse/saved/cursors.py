"""Positions within what has been read, from which parts are taken in the order of their times."""

from collections.abc import Iterator
from math import inf

from pipeline.model.records import (
    Claim,
    Condition,
    ControllerLease,
    Event,
    KubernetesObject,
    Lease,
    Listing,
    Part,
    Pod,
    WorkloadStatus,
)
from pipeline.model.times import UNDATED_NOW, is_dated
from pipeline.parse.envelopes import as_entry
from pipeline.parse.klog import Calendar, read_entry
from pipeline.parse.log_batches import NumberedLog
from pipeline.parse.saved.reading import Run

_LARGEST_PART = 140_000
# Goroutines write their lines slightly out of order; a longer step back is another excerpt or replica.
_STEP_BACK = 2.0


class LogCursor:
    def __init__(self, run: Run, log: NumberedLog) -> None:
        self.cluster = run.cluster
        self._run = run
        self._log = log
        self._offset = 0
        self._index = 0
        self.time = self._time_at(0)

    def take(self, until: float) -> Part:
        """At least one entry, and those after it that are no later than `until`."""
        text, log, lines = self._run.text, self._log, self._run.lines
        end = self._cut(until)
        # The year moves on with the log, so that New Year is passed.
        if is_dated(self.time):
            log.calendar = log.calendar._replace(near=self.time)
        part = log.next_batch(text[self._offset : end])
        count = log.position - part.position
        if isinstance(lines, list):
            part.lines = lines[self._index : self._index + count]
        elif (first := lines + self._index) != part.position + 1:
            part.lines = list(range(first, first + count))
        self._offset, self._index = end, self._index + count
        self.time = self._time_at(end) if end < len(text) else inf
        return part

    def _cut(self, until: float) -> int:
        text = self._run.text
        low = text.index("\n", self._offset) + 1
        high = max(low, text.rfind("\n", self._offset, self._offset + _LARGEST_PART) + 1)
        if until == inf or self._time_at(text.rfind("\n", 0, high - 1) + 1) <= until:
            return high
        while low < high:
            middle = text.rfind("\n", 0, (low + high) // 2) + 1
            if self._time_at(middle) <= until:
                low = text.index("\n", middle) + 1
            else:
                high = middle
        return low

    def _time_at(self, offset: int) -> float:
        text = self._run.text
        return read_entry(text[offset : text.index("\n", offset)], self._log.calendar).time or UNDATED_NOW


class ObjectCursor:
    def __init__(self, cluster: str | None, objects: list[KubernetesObject]) -> None:
        self.cluster = cluster
        self._objects = sorted(objects, key=_object_time)[::-1]
        self.time = _object_time(self._objects[-1])

    def take(self, until: float) -> Part:
        part = self._objects.pop()
        self.time = _object_time(self._objects[-1]) if self._objects else inf
        return part


def _object_time(found: KubernetesObject) -> float:
    """Nodes, roles and configurations are the background to everything else, so they go first."""
    if isinstance(found, Event | Pod | Condition | Claim | Listing):
        return found.time
    if isinstance(found, WorkloadStatus):
        return found.creation_error_since or 0.0
    return found.renewed if isinstance(found, Lease | ControllerLease) else 0.0


def in_time_order(run: Run, calendar: Calendar) -> Iterator[Run]:
    """Excerpts in any order become one log; ones that overlap in time are different replicas, and stay apart."""
    if isinstance(run.lines, int):
        yield run
        return
    excerpts: list[list[tuple[float, str, int]]] = []
    for time, text, line in _timed_entries(run.text.split("\n")[:-1], run.lines, calendar):
        if not excerpts or time < excerpts[-1][-1][0] - _STEP_BACK:
            excerpts.append([])
        excerpts[-1].append((time, text, line))
    # More than eight steps back mean one log that is sorted newest first, or not at all.
    if len(excerpts) > 8:
        excerpts = [sorted((entry for excerpt in excerpts for entry in excerpt), key=lambda entry: entry[0])]
    lanes: list[list[tuple[float, str, int]]] = []
    for excerpt in sorted(excerpts, key=lambda excerpt: excerpt[0][0]):
        if lane := next((lane for lane in lanes if lane[-1][0] <= excerpt[0][0] + _STEP_BACK), None):
            lane += excerpt
        else:
            lanes.append(excerpt)
    for number, lane in enumerate(lanes, 1):
        source = run.source if number == 1 else f"{run.source} (part {number})"
        _, texts, lines = zip(*sorted(lane, key=lambda entry: round(entry[0], 3)), strict=True)
        yield Run(source, "".join(texts), list(lines), calendar, run.cluster)


def _timed_entries(texts: list[str], lines: list[int], calendar: Calendar) -> Iterator[tuple[float, str, int]]:
    """An entry with no time takes its neighbour's. A repeated entry is given once."""
    times = []
    for text in texts:
        times.append(time := read_entry(text, calendar).time)
        if time and is_dated(time):
            calendar = calendar._replace(near=time)
    before = next(filter(None, times), None)
    known = set()
    for text, time, line in zip(texts, times, lines, strict=True):
        if time is None:
            yield before or UNDATED_NOW, as_entry(text, before), line
        elif text not in known:
            known.add(text)
            before = time
            yield time, text + "\n", line
