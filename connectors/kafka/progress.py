"""How far the workers have come, all of them together, judged by what their group has committed.

Every partition gets a tick every few seconds from its owner. So one whose committed offset stands still has no owner
that works, even if no collector writes to it.
"""

import asyncio
import logging
import time
from collections import deque
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from connectors.errors import KafkaUnavailableError
from pipeline.model.text import listing

_ANSWER_SECONDS = 10.0
_WORTH_LOGGING_SECONDS = 60.0
_MOST_MARKS = 200

logger = logging.getLogger(__name__)


class _Mark(NamedTuple):
    time: float
    end_offsets: dict[TopicPartition, int]


class GroupProgress:
    def __init__(self, consumer: AIOKafkaConsumer, topic: str, partitions: int) -> None:
        """The consumer is opened with the workers' group to read its offsets, and does not join it."""
        self._consumer = consumer
        self._topic = topic
        self._partitions = [TopicPartition(topic, index) for index in range(partitions)]
        # The end offsets that the workers have not passed yet, oldest first.
        self._marks: deque[_Mark] = deque(maxlen=_MOST_MARKS)
        self._logged_at = 0.0

    async def processed_until(self) -> float | None:
        """A time, later than the last one returned, after which every partition has had a record processed."""
        now = time.time()
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                ends = await self._consumer.end_offsets(self._partitions)
                committed = {each: await self._consumer.committed(each) or 0 for each in self._partitions}
        except (KafkaError, TimeoutError):
            return None
        if self._marks and any(ends[each] < self._marks[-1].end_offsets[each] for each in self._partitions):
            raise KafkaUnavailableError(f"topic {self._topic} was recreated or cut short: start the worker again")
        self._marks.append(_Mark(now, ends))
        passed = None
        while self._marks and not (behind := _behind(self._marks[0], committed)):
            passed = self._marks.popleft().time
        if self._marks and now - max(self._marks[0].time, self._logged_at) >= _WORTH_LOGGING_SECONDS:
            self._logged_at = now
            message = "no watchdog is sent: the workers are behind or stuck in %s, partitions %s"
            logger.warning(message, self._topic, listing(behind, 12))
        return passed

    def forget(self) -> None:
        self._marks.clear()


def _behind(mark: _Mark, committed: dict[TopicPartition, int]) -> list[str]:
    return [str(each.partition) for each, end in mark.end_offsets.items() if committed[each] <= end]
