"""The state machine of one partition, of the telemetry or of the fleet topic.

Invariants:
- The state is the result of applying every record below `next_offset`, once and in order. Faust commits past records
  that it never delivered, and delivers others twice, so its offset is only a hint of where to go on.
- All output is acknowledged before a snapshot is written, so no snapshot is ahead of the output.
- A record that makes the stage raise changes nothing: the state is built again from the last snapshot, and the stage
  is only told that it failed.
"""

import logging
import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial

from pipeline import metrics
from pipeline.engine.clocks import without_impossible_times
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.policy import FleetPolicy
from pipeline.model.records import Record
from pipeline.model.times import MINUTE
from pipeline.model.wire import Tick, WireError
from pipeline.stream.ports import OtherLayoutError, SnapshotStore, Source, Stored, Topics
from pipeline.stream.publisher import Publisher
from pipeline.stream.refused import is_worth_logging, report_refused
from pipeline.stream.signing import Keyring, RefusedRecord
from pipeline.stream.snapshot import StateSnapshot, encode_snapshot, salvage_snapshot
from pipeline.stream.stages import Output, Stage
from pipeline.waits.samples import WaitSamples

# Ticks that changed no diagnosis are cheap to replay, so they are not worth frequent snapshots.
_QUIET_SNAPSHOT_SECONDS = 5 * MINUTE
# A snapshot only shortens a replay. A costly snapshot waits until the replay would cost several times as much.
_CHEAP_SNAPSHOT_CPU_SECONDS = 0.02
_REPLAY_PER_SNAPSHOT = 10

logger = logging.getLogger(__name__)


class _RecordFailedError(Exception):
    """The stage raised, and its state can no longer be trusted."""


@dataclass(frozen=True, kw_only=True)
class PartitionContext:
    """The services and settings that the partitions of one topic share."""

    stage: type[Stage]
    topics: Topics
    publisher: Publisher
    snapshots: SnapshotStore
    policy: FleetPolicy
    # The number of partitions that the topic has.
    partitions: int
    snapshot_seconds: float
    repeat_seconds: float
    keyring: Keyring = field(default_factory=Keyring)


class Partition:
    def __init__(self, source: Source, context: PartitionContext, snapshot: bytes | None, first_offset: int) -> None:
        self._source = source
        self._context = context
        self._snapshot = snapshot
        self._first_offset = first_offset
        self._return_to_snapshot()
        self._failed_offsets: set[int] = set()
        self._skipped = self._skipped_parts = 0
        self._has_news = False
        self._saved_at = time.monotonic()
        # The seconds that the last snapshot took to encode, and that the records since then took to apply.
        self._snapshot_cost = self._replay_cost = 0.0
        # Only a tick sent after now shows that the backlog is done, and that what is open here is really open.
        self._repeat_at = time.time()

    @classmethod
    async def restore(cls, source: Source, context: PartitionContext) -> "Partition":
        snapshot = await context.snapshots.load(source.partition)
        stored = await context.topics.offsets(source)
        try:
            partition = cls(source, context, snapshot, stored.start)
        except WireError as error:
            logger.warning("%s: ignored its snapshot: %s", source, error)
            partition = cls(source, context, None, stored.start)
        if partition.next_offset > stored.stop:
            logger.warning("%s: its snapshot is ahead of the topic, which must have been recreated", source)
            partition.next_offset = stored.start
            partition._stage.note_missed("the telemetry topic was made anew, and what it held may not have been read")
            await partition._save()
        origin = "its snapshot" if partition._snapshot else "no snapshot"
        logger.info("%s: starting at offset %d with %s", source, partition.next_offset, origin)
        return partition

    async def accept(self, record: Stored, go_on: Callable[[], bool]) -> None:
        """Applies the record, after reading and applying any that Faust has skipped.

        `go_on` is asked before each skipped record. If it says no, the next call reads the rest.
        """
        while True:
            try:
                if record.offset > self.next_offset:
                    await self._replay_until(record.offset, go_on)
                if record.offset == self.next_offset:
                    await self._apply(record)
            except _RecordFailedError:
                self._return_to_snapshot()
            else:
                return

    async def save_news(self) -> None:
        if self._has_news:
            await self._save()

    def open_diagnoses(self) -> list[Diagnosis]:
        return self._stage.open_diagnoses()

    def wait_samples(self) -> list[WaitSamples]:
        """During a replay the sums are lower than they have been shown, which would read as a reset."""
        return self._stage.wait_samples() if self._has_caught_up else []

    def _return_to_snapshot(self) -> None:
        context = self._context
        saved, unreadable = salvage_snapshot(self._snapshot, context.stage.state_type) if self._snapshot else (None, [])
        if saved and saved.partitions not in (None, context.partitions):
            raise OtherLayoutError(
                f"{self._source.topic} has {context.partitions} partitions, but its state is for {saved.partitions}"
            )
        self._stage = context.stage(context.policy, saved.state if saved else None, context.repeat_seconds)
        self._stage.note_unreadable(unreadable)
        self._moved_away = set(saved.moved_away if saved else ())
        self._replays_until, self._has_caught_up = time.time(), False
        self.next_offset = saved.next_offset if saved else self._first_offset

    async def _replay_until(self, end: int, go_on: Callable[[], bool]) -> None:
        topics = self._context.topics
        oldest = (await topics.offsets(self._source)).start
        if oldest > self.next_offset:
            logger.error("%s: %d records expired before they were processed", self._source, oldest - self.next_offset)
            self.next_offset = oldest
            self._stage.note_missed("some of its telemetry expired in Kafka before a worker had read it")
            # More may have expired by the time of a replay, which would then come to other results.
            await self._save()
        async with aclosing(topics.read(self._source, range(self.next_offset, end))) as records:
            async for record in records:
                if not go_on():
                    return
                await self._apply(record)
        self.next_offset = max(self.next_offset, end)

    async def _apply(self, record: Stored) -> None:
        offset = record.offset
        has_failed = offset in self._failed_offsets
        # Asking for the thread's CPU time is a system call, which is too slow for each record.
        began = time.perf_counter()
        output = self._output_of(record)
        self._replay_cost += time.perf_counter() - began
        if any(output):
            await self._context.publisher.put(output)
        self.next_offset = offset + 1
        if has_failed or self._is_snapshot_due():
            await self._save()
            self._failed_offsets.discard(offset)

    def _is_snapshot_due(self) -> bool:
        cost, age = self._snapshot_cost, time.monotonic() - self._saved_at
        if age < self._context.snapshot_seconds:
            return False
        is_cheap = cost < _CHEAP_SNAPSHOT_CPU_SECONDS or self._replay_cost >= _REPLAY_PER_SNAPSHOT * cost
        return (self._has_news and is_cheap) or age >= _QUIET_SNAPSHOT_SECONDS

    def _output_of(self, record: Stored) -> Output:
        offset = record.offset
        try:
            decode = partial(self._stage.decode, on_skipped=partial(self._count_skipped_part, offset))
            sent = self._context.keyring.open(record, decode)
        except WireError as error:
            self._count_skipped(offset, str(error))
            return Output([], [])
        if isinstance(sent, RefusedRecord):
            self._has_news = True
            report_refused(self._source.topic, sent)
            self._stage.note_refused(sent)
            return Output([], [])
        if (message := without_impossible_times(sent, record.time)) is not sent:
            self._count_skipped(offset, "only its time, which is far from the broker's clock")
        if isinstance(message, Record) and message.cluster in self._moved_away:
            self._count_skipped(offset, f"{message.cluster[:200]} has moved to another partition")
            return Output([], [])
        if isinstance(message, Tick):
            # The stage sets aside whatever part of its state fails. Any other error would recur, and ends the worker.
            output = self._stage.apply(message)
            self._has_news |= bool(output.diagnoses)
            self._has_caught_up |= message.time >= self._replays_until
            repeats = self._due_repeats(message.time)
            return Output(output.diagnoses + repeats.diagnoses, output.for_fleet + repeats.for_fleet)
        self._has_news = True
        if offset in self._failed_offsets:
            return self._stage.note_failed(message)
        try:
            return self._stage.apply(message)
        except MemoryError:
            raise
        except Exception as error:
            metrics.SET_ASIDE.labels("record").inc()
            self._count_skipped(offset, "the engine failed on it", error)
            self._failed_offsets.add(offset)
            raise _RecordFailedError from error

    def _due_repeats(self, now: float) -> Output:
        """The open diagnoses and the profiles, if they are due again. Kafka deletes old records."""
        # A clock that is far ahead on another worker must not put the next repeat off.
        now = min(now, time.time())
        if now < self._repeat_at:
            return Output([], [])
        self._repeat_at = now + self._context.repeat_seconds
        return self._stage.standing()

    def _count_skipped(self, offset: int, why: str, error: Exception | None = None) -> None:
        metrics.UNREADABLE_RECORDS.labels(self._source.topic).inc()
        self._skipped += 1
        self._has_news = True
        if is_worth_logging(self._skipped):
            level = logging.ERROR if error else logging.WARNING
            message = "%s: skipped the record at offset %d (%d so far): %s"
            logger.log(level, message, self._source, offset, self._skipped, why, exc_info=error)

    def _count_skipped_part(self, offset: int, why: str) -> None:
        metrics.SKIPPED_PARTS.inc()
        self._skipped_parts += 1
        if is_worth_logging(self._skipped_parts):
            message = "%s: skipped a part of the record at offset %d (%d so far), perhaps from a newer collector: %s"
            logger.warning(message, self._source, offset, self._skipped_parts, why)

    def _encoded(self) -> bytes:
        partitions, moved_away = self._context.partitions, sorted(self._moved_away)
        return encode_snapshot(StateSnapshot(self.next_offset, self._stage.state, partitions, moved_away))

    async def _save(self) -> None:
        began = time.thread_time()
        try:
            snapshot = self._encoded()
        except TypeError:
            await self._context.publisher.put(self._stage.drop_unstorable())
            snapshot = self._encoded()
        self._snapshot_cost, self._replay_cost = time.thread_time() - began, 0.0
        await self._context.publisher.flush()
        self._snapshot = snapshot
        await self._context.snapshots.save(self._source.partition, self._snapshot)
        metrics.SNAPSHOT_BYTES.labels(*self._source).set(len(self._snapshot))
        self._has_news = False
        self._saved_at = time.monotonic()
