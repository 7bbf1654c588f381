"""Moves diagnoses from a feed to a sink. Each sink has a pump and a feed of its own, so none waits for another."""

import asyncio
import logging
import math
import time
from collections import deque
from typing import Generic, Protocol, TypeVar

from connectors.retrying import attempts
from connectors.sinks.base import Sink, SinkError, SinkRejectedError
from connectors.tasks import wait_at_most
from pipeline import metrics
from pipeline.health import Health
from pipeline.model.diagnosis import Diagnosis

_POLL_SECONDS = 0.5
_REMINDER_SECONDS = 60.0
# Open alerts must be sent again even if the feed's end is never reached.
_LONGEST_CATCH_UP_SECONDS = 30.0
_LONGEST_ROUND_SECONDS = 300.0

_Position = TypeVar("_Position")

logger = logging.getLogger(__name__)
_BATCH = 500


class DiagnosisFeed(Protocol[_Position]):
    """New revisions in order, with no repeats."""

    async def read(self, wait_seconds: float) -> list[Diagnosis]:
        """The next revisions; none if the wait runs out."""

    async def is_caught_up(self) -> bool: ...

    def position(self) -> _Position:
        """The place after all that has been read."""

    def save(self, position: _Position) -> None:
        """Make the next run start from there."""


class Pump(Generic[_Position]):
    def __init__(self, feed: DiagnosisFeed[_Position], sink: Sink, backlog: int, health: Health | None = None) -> None:
        self._health = health or Health()
        self._feed = feed
        self._sink = sink
        self._backlog = backlog
        # The positions that are not saved yet, each with the time when it was reached.
        self._unsaved: deque[tuple[float, _Position]] = deque()
        self._failures = 0
        self._reported_at = -math.inf

    @property
    def is_full(self) -> bool:
        return self._sink.backlog >= self._backlog

    async def run(self) -> None:
        """Until it is cancelled."""
        task = asyncio.current_task()
        while True:
            async for attempt in attempts(on=_wait_after):
                # Before Python 3.12, wait_for() can swallow a cancellation.
                if task and task.cancelling():
                    return
                with attempt:
                    await self._round()

    async def _round(self) -> None:
        await self._catch_up()
        # A sink that is away is no reason for a restart, and one with a backlog is given a second for each item.
        self._health.progressed(self._sink.name, again_within=_LONGEST_ROUND_SECONDS + self._sink.backlog)
        now = time.time()
        self._note_position(now)
        try:
            await self._flush(now)
        finally:
            metrics.SINK_BACKLOG.labels(self._sink.name).set(self._sink.backlog)
        self._save_position(now)

    async def _catch_up(self) -> None:
        """Read to the end before sending, so that an episode whose end is already in the feed does not alert."""
        deadline = time.monotonic() + _LONGEST_CATCH_UP_SECONDS
        while not self.is_full:
            for diagnosis in await self._feed.read(_POLL_SECONDS):
                self._sink.offer(diagnosis, time.time())
            if await self._feed.is_caught_up() or time.monotonic() > deadline:
                return
        await asyncio.sleep(_POLL_SECONDS)

    async def _flush(self, now: float) -> None:
        try:
            await self._sink.flush(now)
        except SinkRejectedError as error:
            metrics.SINK_FAILURES.labels(self._sink.name).inc()
            logger.error("%s; going on with the rest", error)
        except SinkError as error:
            self._report(error)
            raise
        if self._failures:
            logger.info("%s has caught up", self._sink.name)
            self._failures, self._reported_at = 0, -math.inf

    def _report(self, error: SinkError) -> None:
        self._failures += 1
        metrics.SINK_FAILURES.labels(self._sink.name).inc()
        if time.monotonic() - self._reported_at >= _REMINDER_SECONDS:
            self._reported_at = time.monotonic()
            logger.warning("%s; retrying (failures in a row: %d)", error, self._failures)

    def _note_position(self, now: float) -> None:
        position = self._feed.position()
        if not self._unsaved or self._unsaved[-1][1] != position:
            self._unsaved.append((now, position))
        # Of those that are old enough to be saved, only the newest will be.
        while len(self._unsaved) > 1 and self._unsaved[1][0] <= now - self._sink.delay_seconds:
            self._unsaved.popleft()

    def _save_position(self, now: float) -> None:
        """A position is saved only when the sink has sent all that came before it."""
        reached_at, position = self._unsaved[0]
        if not self._sink.backlog:
            self._feed.save(self._unsaved[-1][1])
            self._unsaved.clear()
        elif reached_at <= now - self._sink.delay_seconds:
            self._feed.save(position)


def _wait_after(error: BaseException) -> bool | float:
    return isinstance(error, SinkError) and (error.retry_after or True)


class MemoryFeed:
    """Its position is the number that came with the last revision read."""

    def __init__(self, sink: Sink, backlog: int, position: int = 0) -> None:
        self._sink, self._backlog = sink, backlog
        self._dropped = 0
        self._waiting: deque[tuple[int, Diagnosis]] = deque()
        self._arrival = asyncio.Event()
        self._position = self.saved = position
        # Until this is cleared, what has been put in may turn out to have ended.
        self.is_behind = False

    def put(self, diagnosis: Diagnosis, position: int) -> None:
        """While the sink is full, it keeps as many revisions again, and drops the oldest."""
        self._waiting.append((position, diagnosis))
        if min(self._sink.backlog, len(self._waiting) - 1) >= self._backlog:
            self._waiting.popleft()
            self._dropped += 1
            if self._dropped.bit_count() == 1:
                logger.error("%s is too far behind; revisions dropped so far: %d", self._sink.name, self._dropped)
        self._arrival.set()

    def take(self, most: int | None = None) -> list[Diagnosis]:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), most or len(self._waiting)))]
        self._position = taken[-1][0] if taken else self._position
        return [diagnosis for _, diagnosis in taken]

    async def read(self, wait_seconds: float) -> list[Diagnosis]:
        if not self._waiting:
            self._arrival.clear()
            await wait_at_most(wait_seconds, self._arrival)
        return self.take(_BATCH)

    async def is_caught_up(self) -> bool:
        return not self._waiting and not self.is_behind

    def position(self) -> int:
        return self._position

    def save(self, position: int) -> None:
        self.saved = position
