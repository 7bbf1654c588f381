"""One cluster's telemetry, as the topic has it for a range of time."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, Iterator

from connectors.errors import UsageError
from connectors.kafka.replay import replay_telemetry
from pipeline.model.records import Record
from pipeline.model.text import counted
from pipeline.model.times import DAY, HOUR, MINUTE, parse_rfc3339
from pipeline.model.wire import Telemetry, Tick, WireError
from pipeline.stream.signing import RefusedRecord
from schedwatch.settings import Settings

_AGO = re.compile(r"(\d{1,6})([smhd])")
_UNITS = {"s": 1.0, "m": MINUTE, "h": HOUR, "d": DAY}
Replayed = Telemetry | WireError | RefusedRecord


class StoredInput:
    def __init__(self, settings: Settings, since: str | None, until: str | None) -> None:
        if not settings.cluster:
            raise UsageError("name the cluster to replay with --cluster NAME")
        self._settings, self._cluster = settings, settings.cluster
        self._since, self._until = _moment("--since", since), _moment("--until", until)
        if self._since and self._until and self._since >= self._until:
            raise UsageError("--since must be before --until")
        self._records = self._unreadable = 0

    def records(self) -> Iterator[Record | Tick]:
        """Raises UsageError if the range holds nothing of the cluster."""
        is_live = False
        for item in self._replay():
            if isinstance(item, WireError | RefusedRecord):
                self._unreadable += 1
            elif isinstance(item, Record):
                self._records += 1
                is_live |= item.collector is not None
                yield item
            # Ticks show a collector's silence. Saved input gets none, because they would only expire its diagnoses.
            elif is_live:
                yield item
        if not self._records:
            raise UsageError(f"{self._settings.topics.telemetry} holds nothing of {self._cluster} for that time")

    def describe(self) -> str:
        skipped = f"; skipped {counted(self._unreadable, 'unreadable or refused record')}" if self._unreadable else ""
        return f"Replayed {counted(self._records, 'record')} of {self._cluster}{skipped}."

    def _replay(self) -> Iterator[Replayed]:
        settings = self._settings
        with asyncio.Runner() as runner:
            items = replay_telemetry(settings.brokers, settings.topics, self._cluster, self._since, self._until)
            while (item := runner.run(_next(items))) is not None:
                yield item


async def _next(items: AsyncGenerator[Replayed]) -> Replayed | None:
    return await anext(items, None)


def _moment(flag: str, text: str | None) -> float | None:
    if text is None:
        return None
    if ago := _AGO.fullmatch(text):
        return time.time() - int(ago[1]) * _UNITS[ago[2]]
    if (moment := parse_rfc3339(text)) is None:
        raise UsageError(f"{flag} {text!r} is no time: use 2026-03-02T08:00:00Z, or an age such as 90m, 6h or 2d")
    return moment
