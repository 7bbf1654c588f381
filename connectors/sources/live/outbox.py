"""What one cluster's sources have read, until it is delivered."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from connectors.sources.live.positions import Position
from pipeline.model.records import LogText, Part, SourceFault, Stream

# Each stream has this much room, so that a flood of log lines does not delay the leases.
_ROOM_BYTES = 1 << 20
_OBJECT_BYTES = 300


class Unsent(NamedTuple):
    parts: list[Part]
    positions: dict[str, Position | None]
    losses: list[SourceFault]


class Outbox:
    def __init__(self) -> None:
        self.unsent = Unsent([], {}, [])
        self._sizes: Counter[Stream | None] = Counter()
        self.emptied = asyncio.Event()
        self.filled = asyncio.Event()

    def add(self, stream: Stream | None, parts: Sequence[Part]) -> None:
        self.unsent.parts.extend(parts)
        self._sizes[stream] += sum(len(part.text) if isinstance(part, LogText) else _OBJECT_BYTES for part in parts)
        if self.is_full(stream):
            self.filled.set()

    def is_full(self, stream: Stream | None) -> bool:
        return self._sizes[stream] >= _ROOM_BYTES

    def take(self) -> Unsent:
        taken, self.unsent = self.unsent, Unsent([], {}, [])
        self._sizes.clear()
        self.filled.clear()
        self.emptied.set()
        self.emptied.clear()
        return taken
