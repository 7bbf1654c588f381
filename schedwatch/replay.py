"""A recorded incident as a live cluster, at present-day times. After its recording it stays as it was left."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from msgspec import structs

from pipeline.model.records import EndOfInput, Heartbeat, Lease, LogText, NodeOutages, Part, Pod, Record
from pipeline.model.times import is_dated
from pipeline.parse.klog import STAMP, Calendar, read_entry
from schedwatch.inputs import SavedInput
from schedwatch.settings import Settings

_TIME_FIELDS = ("time", "first_time", "created", "acquired", "renewed")
_STAMP = re.compile(rf"^(?:{STAMP}|@[\d.]+)")


class Replay:
    def __init__(self, folder: Path, settings: Settings, start: float) -> None:
        self._cluster = folder.name
        records = SavedInput([str(folder)], settings, self._cluster).records()
        timed = sorted(
            (each for record in records for part in record.parts for each in _timed(part)), key=lambda each: each[0]
        )
        shift = start - next(at for at, _ in timed if at)
        self._coming = deque((at + shift, _shifted(part, at, shift)) for at, part in timed)
        self._end = self._coming[-1][0]
        self._pending: dict[str, str] = {}
        self._lease: Lease | None = None
        self._entries = 0
        self._origin = f"replay-{start}"

    def record_at(self, now: float) -> Record:
        """What has happened since the last call, and a heartbeat."""
        parts = []
        while self._coming and self._coming[0][0] <= now:
            parts.append(self._take(self._coming.popleft()[1]))
        # A leader that was alive when the recording stopped goes on renewing.
        if now > self._end and self._lease and self._lease.renewed + self._lease.duration > self._end:
            parts.append(structs.replace(self._lease, renewed=now))
        pending = dict(Counter(self._pending.values()))
        parts.append(Heartbeat(time=now, covers=["events", "pods", "leases", "logs"], pending=pending))
        return Record(cluster=self._cluster, parts=parts, collector="replay")

    def _take(self, part: Part) -> Part:
        part = structs.replace(part, source="pods") if isinstance(part, Pod) else part
        if isinstance(part, Lease):
            self._lease = part
        elif isinstance(part, Pod) and part.state in ("waiting", "refused"):
            self._pending[part.ref.key] = part.workload.key
        elif isinstance(part, Pod):
            self._pending.pop(part.ref.key, None)
        elif isinstance(part, LogText):
            self._entries += 1
            return structs.replace(part, origin=self._origin, position=self._entries - 1)
        return part


def _timed(part: Part) -> Iterator[tuple[float, Part]]:
    """Each log entry on its own. What has no time, such as a node, comes first, at 0."""
    if isinstance(part, LogText):
        for index, entry in enumerate(part.text.splitlines(keepends=True)):
            at = read_entry(entry, Calendar(part.near, part.zone)).time or part.near
            line = part.lines[index] if part.lines else part.position + index + 1
            yield at, structs.replace(part, text=entry, lines=[line])
    elif not isinstance(part, EndOfInput):
        at = part.renewed if isinstance(part, Lease) else getattr(part, "time", 0.0)
        yield at if is_dated(at) else 0.0, part


def _shifted(part: Part, at: float, shift: float) -> Part:
    if isinstance(part, LogText):
        now = at + shift
        stamp = (
            f"@{now:.6f}"
            if part.text[0] == "@"
            else f"{part.text[0]}{datetime.fromtimestamp(now, UTC):%m%d %H:%M:%S.%f}"
        )
        return structs.replace(part, text=_STAMP.sub(stamp, part.text), near=now, zone="UTC")
    if isinstance(part, NodeOutages):
        outages = [structs.replace(each, since=each.since and each.since + shift) for each in part.outages]
        part = structs.replace(part, outages=outages)
    return structs.replace(part, **{name: getattr(part, name) + shift for name in _TIME_FIELDS if hasattr(part, name)})
