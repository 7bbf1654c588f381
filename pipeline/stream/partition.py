"""The engine of one telemetry partition.

Invariants:
- The state is the result of applying every record below `_next_offset`, once and in order. Faust commits past records
  that it never delivered, and delivers others twice, so its offset is only a hint of where to go on.
- A record's diagnoses are acknowledged before `_next_offset` moves past it, so no snapshot is ahead of the output.
"""

import logging
import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass

from pipeline.engine import Engine
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.policy import FleetPolicy
from pipeline.model.times import MINUTE
from pipeline.model.wire import Tick, WireError, decode_telemetry
from pipeline.stream.ports import SnapshotStore, Topics
from pipeline.stream.snapshot import Snapshot, decode_snapshot, encode_snapshot

# Ticks that changed no diagnosis are cheap to replay, so they are not worth frequent snapshots.
_QUIET_SNAPSHOT_SECONDS = 5 * MINUTE

logger = logging.getLogger(__name__)


class RecordFailedError(Exception):
    """The engine raised, and its state can no longer be trusted."""


@dataclass(frozen=True, kw_only=True)
class PartitionContext:
    """What all of a worker's partitions share."""

    topics: Topics
    snapshots: SnapshotStore
    policy: FleetPolicy
    snapshot_seconds: float
    repeat_seconds: float
    skip_records: frozenset[str]


class Partition:
    def __init__(self, number: int, context: PartitionContext, snapshot: Snapshot | None, first_offset: int) -> None:
        self.number = number
        self.unreadable = 0
        self._context = context
        self._engine = Engine(context.policy, snapshot.state if snapshot else None)
        self._next_offset = snapshot.next_offset if snapshot else first_offset
        self._has_news = False
        self._saved_at = time.monotonic()
        # Only a tick sent after now shows that the backlog is done, and that what is open here is really open.
        self._repeat_at = time.time()

    @classmethod
    async def restore(cls, number: int, context: PartitionContext) -> "Partition":
        snapshot = None
        if data := await context.snapshots.load(number):
            try:
                snapshot = decode_snapshot(data)
            except WireError as error:
                logger.warning("partition %d: ignored its snapshot: %s", number, error)
        held = await context.topics.telemetry_offsets(number)
        partition = cls(number, context, snapshot, held.start)
        if snapshot and snapshot.next_offset > held.stop:
            logger.warning("partition %d: its snapshot is ahead of the topic, which must have been recreated", number)
            partition._next_offset = held.start
            await partition._save()
        origin = "its snapshot" if snapshot else "no snapshot"
        logger.info("partition %d: starting at offset %d with %s", number, partition._next_offset, origin)
        return partition

    async def accept(self, offset: int, value: bytes | None, interrupted: Callable[[], bool]) -> None:
        """Applies the record, after any that were missed. What an interruption leaves out is the next call's gap."""
        if offset > self._next_offset:
            await self._replay_until(offset, interrupted)
        if offset == self._next_offset:
            await self._apply(offset, value)

    async def save_news(self) -> None:
        if self._has_news:
            await self._save()

    async def _replay_until(self, end: int, interrupted: Callable[[], bool]) -> None:
        topics = self._context.topics
        oldest = (await topics.telemetry_offsets(self.number)).start
        if oldest > self._next_offset:
            lost = oldest - self._next_offset
            logger.error("partition %d: %d records expired before they were processed", self.number, lost)
            self._next_offset = oldest
        async with aclosing(topics.read_telemetry(self.number, range(self._next_offset, end))) as records:
            async for offset, value in records:
                if interrupted():
                    return
                await self._apply(offset, value)
        self._next_offset = max(self._next_offset, end)

    async def _apply(self, offset: int, value: bytes | None) -> None:
        if diagnoses := self._diagnose(offset, value):
            await self._context.topics.publish_diagnoses(diagnoses)
        self._next_offset = offset + 1
        interval = self._context.snapshot_seconds
        if time.monotonic() - self._saved_at >= (
            interval if self._has_news else max(interval, _QUIET_SNAPSHOT_SECONDS)
        ):
            await self._save()

    def _diagnose(self, offset: int, value: bytes | None) -> list[Diagnosis]:
        address = f"{self.number}:{offset}"
        if address in self._context.skip_records:
            logger.warning("skipped record %s, as worker.skip_records asks", address)
            self._has_news = True
            return []
        try:
            message = decode_telemetry(value)
        except WireError as error:
            self._count_unreadable(address, error)
            return []
        try:
            if not isinstance(message, Tick):
                self._has_news = True
                return self._engine.apply(message)
            revisions = self._engine.tick(message.time)
            self._has_news |= bool(revisions)
            return revisions + self._due_repeats(message.time)
        except Exception as error:
            raise RecordFailedError(
                f"the engine failed on record {address}; to go past it, add {address} to worker.skip_records"
            ) from error

    def _due_repeats(self, now: float) -> list[Diagnosis]:
        """The diagnoses topic forgets by age, so what is still open is written again."""
        # A clock that is far ahead on another worker must not put the next repeat off.
        now = min(now, time.time())
        if now < self._repeat_at:
            return []
        self._repeat_at = now + self._context.repeat_seconds
        return self._engine.open_diagnoses()

    def _count_unreadable(self, address: str, error: WireError) -> None:
        self.unreadable += 1
        self._has_news = True
        # A foreign producer on the topic must not flood the log.
        if self.unreadable <= 10 or self.unreadable % 1000 == 0:
            logger.warning("skipped record %s (%d unreadable in this partition): %s", address, self.unreadable, error)

    async def _save(self) -> None:
        snapshot = encode_snapshot(Snapshot(self._next_offset, self._engine.state))
        await self._context.snapshots.save(self.number, snapshot)
        self._has_news = False
        self._saved_at = time.monotonic()
