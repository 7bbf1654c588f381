"""Several inputs as one series of records in the order of time. Only a piece of each long log is in memory at once."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import count
from math import inf

import msgspec

from pipeline.model.dictionaries import grouped
from pipeline.model.records import ControllerLease, EndOfInput, Lease, LogText, Part, Record, SavedAt
from pipeline.parse.components import component_of
from pipeline.parse.log_batches import NumberedLog
from pipeline.parse.saved.cursors import LogCursor, ObjectCursor, in_time_order
from pipeline.parse.saved.dating import Dater, Fallback
from pipeline.parse.saved.listings import drop_refusals_of_running_pods
from pipeline.parse.saved.reading import Reading, Run, Tally

# A record stays well under Kafka's default limit of 1 MB, even with one more part of the largest size.
_RECORD_SIZE = 250_000

_Cursor = LogCursor | ObjectCursor


class _OpenInput:
    def __init__(self, first: Reading, rest: Iterator[Reading]) -> None:
        self.reading: Reading | None = first
        self.rest = rest
        self.open_cursors = 0
        self.logs: dict[tuple[str | None, str], NumberedLog] = {}

    def next_cursors(self, dater: Dater) -> list[_Cursor]:
        cursors: list[_Cursor] = []
        while not cursors and (reading := self.reading or next(self.rest, None)):
            self.reading = None
            cursors += [ObjectCursor(cluster, found) for cluster, found in grouped(reading.objects).items()]
            for run in reading.runs:
                known = self.logs.get((run.cluster, run.source))
                calendar = run.calendar or (known.calendar if known else dater.calendar(run))
                for lane in in_time_order(run, calendar):
                    key = lane.cluster, lane.source
                    if key not in self.logs:
                        origin = blake2b((lane.source + lane.text).encode(errors="replace"), digest_size=8).hexdigest()
                        component = component_of(lane.source, lane.text)
                        self.logs[key] = NumberedLog(lane.source, origin, component, calendar)
                    self.logs[key].calendar = calendar
                    cursors.append(LogCursor(lane, self.logs[key]))
        self.open_cursors = len(cursors)
        return cursors


def merge(
    inputs: Sequence[tuple[Reading, Iterator[Reading]]], fallback: Fallback, tally: Tally
) -> Iterator[tuple[str | None, Part]]:
    """Each input is its first reading and the rest. Each part comes with the cluster that its record named."""
    firsts = [first for first, _ in inputs]
    _drop_repeated_logs(firsts, tally)
    drop_refusals_of_running_pods(firsts)
    dater = Dater(firsts, fallback)
    order = count()
    heap: list[tuple[float, int, _Cursor, _OpenInput]] = []

    def refill(source: _OpenInput) -> None:
        for cursor in source.next_cursors(dater):
            heapq.heappush(heap, (cursor.time, next(order), cursor, source))

    for first, rest in inputs:
        refill(_OpenInput(first, rest))
    while heap:
        _, rank, cursor, source = heapq.heappop(heap)
        yield cursor.cluster, cursor.take(heap[0][0] if heap else inf)
        if cursor.time < inf:
            heapq.heappush(heap, (cursor.time, rank, cursor, source))
            continue
        source.open_cursors -= 1
        if not source.open_cursors:
            refill(source)
    # A Lease dates the input by itself. One that was fetched before the nodes must not look expired.
    is_dated = any(
        cluster or isinstance(found, Lease | ControllerLease) for each in firsts for cluster, found in each.objects
    )
    if not is_dated and (newest := max((reading.newest for reading in firsts), default=0.0)):
        yield None, SavedAt(source="nodes", time=newest)


def _drop_repeated_logs(readings: list[Reading], tally: Tally) -> None:
    """A bundle can contain one log twice, or a shorter copy beside a longer one. The longest is kept."""
    longest: dict[tuple[str | None, str], Run] = {}
    for run in sorted((run for reading in readings for run in reading.runs), key=lambda run: -len(run.text)):
        kept = longest.setdefault((run.cluster, run.text[: run.text.find("\n")]), run)
        if kept is not run and kept.text.startswith(run.text):
            tally.log_entries -= run.text.count("\n")
            run.text = ""
    for reading in readings:
        reading.runs = [run for run in reading.runs if run.text]


def as_records(parts: Iterator[tuple[str | None, Part]], cluster: str, labels: dict[str, str]) -> Iterator[Record]:
    """Batches of parts; each cluster's last one ends its input."""
    batches: dict[str, list[Part]] = {}
    sizes: defaultdict[str, int] = defaultdict(int)
    for named, part in parts:
        name = named or cluster
        size = size_of(part)
        if sizes[name] + size > _RECORD_SIZE and batches.get(name):
            yield Record(cluster=name, parts=batches[name], labels=labels)
            batches[name], sizes[name] = [], 0
        batches.setdefault(name, []).append(part)
        sizes[name] += size
    for name, batch in (batches or {cluster: []}).items():
        yield Record(cluster=name, parts=[*batch, EndOfInput()], labels=labels)


def size_of(part: Part) -> int:
    """The part's approximate size on the wire, found without encoding a log."""
    if isinstance(part, LogText):
        return len(part.text) * (1 if part.text.isascii() else 3) + 8 * len(part.lines or ()) + 200
    return len(msgspec.json.encode(part))
