"""Delivers the revisions of a live source to each sink, from where an earlier run left that sink."""

import asyncio
import time
from collections.abc import Mapping, Sequence

from connectors.sinks.base import Sink
from connectors.sinks.pump import MemoryFeed, Pump
from connectors.tasks import run_until_one_ends
from pipeline.model.diagnosis import Diagnosis


class LiveDelivery:
    def __init__(self, sinks: list[Sink], backlog: int) -> None:
        self._backlog = backlog
        self.feeds = {sink: MemoryFeed(sink, backlog) for sink in sinks}

    def resume(self, revisions: Sequence[tuple[int, Diagnosis]], delivered: Mapping[str, int], end: int) -> None:
        """A sink that is new is told of what is open, and not of the history."""
        latest = {diagnosis.id: diagnosis for _, diagnosis in revisions}
        for sink in self.feeds:
            position = delivered.get(sink.name, end)
            feed = self.feeds[sink] = MemoryFeed(sink, self._backlog, position)
            if sink.name not in delivered:
                for diagnosis in (each for each in latest.values() if each.state == "firing"):
                    feed.put(diagnosis, end)
                continue
            for diagnosis in {each.id: each for offset, each in revisions if offset <= position}.values():
                sink.offer(diagnosis, time.time(), was_delivered=True)
            for offset, diagnosis in (each for each in revisions if each[0] > position):
                feed.put(diagnosis, offset)

    def put(self, diagnosis: Diagnosis, offset: int) -> None:
        """It never makes the source wait."""
        for feed in self.feeds.values():
            feed.put(diagnosis, offset)

    def hold(self, *, is_behind: bool) -> None:
        for feed in self.feeds.values():
            feed.is_behind = is_behind

    def delivered(self) -> dict[str, int]:
        return {sink.name: feed.saved for sink, feed in self.feeds.items()}

    async def run(self) -> None:
        """Retries a sink for as long as it is away. When it is cancelled, the sinks have accepted every revision."""
        pumps = [Pump(feed, sink, self._backlog).run() for sink, feed in self.feeds.items()]
        try:
            await run_until_one_ends(asyncio.Event().wait(), *pumps)
        finally:
            for sink, feed in self.feeds.items():
                for diagnosis in feed.take():
                    sink.offer(diagnosis, time.time())
