"""The feed for diagnoses that are made in this process."""

import asyncio
import logging
from collections import deque

from connectors.tasks import wait_at_most
from pipeline.model.diagnosis import Diagnosis

_BATCH = 500

logger = logging.getLogger(__name__)


class MemoryFeed:
    """It has no position: nothing outlives the process."""

    def __init__(self, sink_name: str) -> None:
        self._sink_name = sink_name
        self._dropped = 0
        self.waiting: deque[Diagnosis] = deque()
        self._arrival = asyncio.Event()

    def put(self, diagnosis: Diagnosis, limit: int | None) -> None:
        """Beyond `limit`, the oldest revision is dropped."""
        self.waiting.append(diagnosis)
        if limit is not None and len(self.waiting) > limit:
            self.waiting.popleft()
            self._dropped += 1
            if self._dropped.bit_count() == 1:
                logger.error("%s is too far behind; revisions dropped so far: %d", self._sink_name, self._dropped)
        self._arrival.set()

    async def read(self, wait_seconds: float) -> list[Diagnosis]:
        if not self.waiting:
            self._arrival.clear()
            await wait_at_most(wait_seconds, self._arrival)
        return [self.waiting.popleft() for _ in range(min(len(self.waiting), _BATCH))]

    async def is_caught_up(self) -> bool:
        return not self.waiting

    def position(self) -> None:
        return None

    def save(self, position: None) -> None:
        pass
