"""The feed for diagnoses that come from the topic."""

import asyncio
import hashlib

from aiokafka import TopicPartition

from connectors.kafka.diagnoses import DiagnosisReader
from connectors.kafka.settings import TopicSettings

_POSITION_SECONDS = 1.0

Offsets = dict[TopicPartition, int]


class KafkaFeed(DiagnosisReader):
    """A reader that knows whether it is at the end, and can commit an earlier position than its own."""

    def __init__(self, brokers: list[str], topics: TopicSettings, sink_name: str) -> None:
        kind = sink_name.split()[0].split("/")[0].lower()
        super().__init__(brokers, topics, f"{kind}-{hashlib.sha256(sink_name.encode()).hexdigest()[:12]}")
        self._saved: Offsets = {}

    async def is_caught_up(self) -> bool:
        try:
            # A position is unknown while the broker is asked for it, and the broker may be away.
            async with asyncio.timeout(_POSITION_SECONDS):
                for partition in self._consumer.assignment():
                    end = self._consumer.highwater(partition)
                    if end is None or await self._consumer.position(partition) < end:
                        return False
        except TimeoutError:
            return False
        return True

    def position(self) -> Offsets:
        return dict(self._uncommitted)

    async def save(self, position: Offsets) -> None:
        if position != self._saved:
            read_so_far, self._uncommitted = self._uncommitted, position
            await self.commit()
            if not self._uncommitted:
                self._saved = position
            self._uncommitted = read_so_far
