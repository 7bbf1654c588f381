"""Sends the stages' output in the background, so that a busy worker pays for one request and not for each record's."""

import asyncio

from pipeline.stream.ports import Topics
from pipeline.stream.stages import Output

_MOST_WAITING = 500
_PAUSE_SECONDS = 0.05


class Publisher:
    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._waiting: list[Output] = []
        self._has_output = asyncio.Event()
        self._sending = asyncio.Lock()

    async def put(self, output: Output) -> None:
        self._waiting.append(output)
        self._has_output.set()
        if len(self._waiting) >= _MOST_WAITING:
            await self.flush()

    async def flush(self) -> None:
        """Returns once Kafka has all output. Output that fails is kept, so no later flush can succeed without it."""
        async with self._sending:
            if batch := self._waiting[:]:
                diagnoses = [diagnosis for output in batch for diagnosis in output.diagnoses]
                await self._topics.publish(diagnoses, [item for output in batch for item in output.for_fleet])
                del self._waiting[: len(batch)]

    async def run(self) -> None:
        while True:
            await self._has_output.wait()
            self._has_output.clear()
            await self.flush()
            await asyncio.sleep(_PAUSE_SECONDS)
