"""Makes one record of all that a collector reads when it starts.

The engine judges after each record. Judged on half of a cluster, a wait that ended long ago would look overdue.
"""

import time
from collections.abc import Awaitable, Callable

from msgspec import structs

from connectors.sources.live.collector import Collector
from pipeline.model.records import Heartbeat, LogText, Part, Record, SourceFault

_LONGEST_SECONDS = 20.0
_MOST_CHARACTERS = 32 << 20


class CatchingUp:
    def __init__(self, collector: Collector, deliver: Callable[[Record], Awaitable[object]]) -> None:
        self._collector, self._deliver = collector, deliver
        self._parts: list[Part] = []
        self._losses: list[SourceFault] = []
        self._characters = 0
        self._deadline: float | None = None
        self.is_done = False

    @property
    def is_holding(self) -> bool:
        return self._deadline is not None and not self.is_done

    async def take(self, record: Record) -> None:
        if self.is_done:
            await self._deliver(record)
            return
        self._deadline = self._deadline or time.monotonic() + _LONGEST_SECONDS
        self._parts += (part for part in record.parts if not isinstance(part, Heartbeat))
        self._characters += sum(len(part.text) for part in record.parts if isinstance(part, LogText))
        if not isinstance(beat := record.parts[-1], Heartbeat):
            return
        is_late = time.monotonic() > self._deadline or self._characters > _MOST_CHARACTERS
        if not (is_late or self._collector.has_read_everything(beat)):
            self._losses += (fault for fault in beat.faults if fault.cause == "lost")
            return
        # The objects are as of now, so the clock is set before they are read.
        opening = structs.replace(beat, covers=[], faults=[], catching_up=True, pending={})
        parts = [opening, *self._parts, structs.replace(beat, faults=[*self._losses, *beat.faults])]
        self._parts, self.is_done = [], True
        await self._deliver(structs.replace(record, parts=parts))
