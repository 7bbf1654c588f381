"""The Faust app: one agent that feeds each owned partition's engine, and timers that publish ticks."""

import asyncio
import logging
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import faust
from faust.types import TP, StreamT
from mode.threads import ServiceThread, WorkerThread

from pipeline import metrics
from pipeline.health import Health
from pipeline.model.wire import Tick
from pipeline.stream.batching import Batching, FetchedRecords
from pipeline.stream.partition import Partition, PartitionContext
from pipeline.stream.ports import Source, worker_group
from pipeline.waits.samples import WaitSamples

# Giving up on a last snapshot, or on leaving the group, costs only a replay or a session timeout.
_PARTING_SECONDS = 5.0
# The agent yields after this long in one batch, so that output is sent and probes are answered.
_LONGEST_TURN_SECONDS = 0.005
_JOB = "processing"

logger = logging.getLogger(__name__)


class _DisklessApp(faust.App):
    # A subclass would otherwise log Faust's progress under this module's name.
    logger = logging.getLogger("faust.app")

    async def on_first_start(self) -> None:
        """Faust would make directories here for its tables. There are none, and the disk may be read-only."""


class _AbandonableThread(WorkerThread):
    """Faust's consumer cannot stop while the broker is away, and its thread would keep the process alive."""

    def __init__(self, service: ServiceThread, **arguments: Any) -> None:
        super().__init__(service, **arguments)
        self.daemon = True


def _after_last_acked(consumer: Any, partition: TP) -> int | None:
    """The offset for Faust to commit.

    Faust's own rule commits nothing more once Faust has dropped a record, which would stop the watchdog. A dropped
    record needs no wait here, because the partition reads it from Kafka before it takes the next one.
    """
    offset: int | None = max(consumer._acked[partition], default=None)
    for bookkeeping in (consumer._acked, consumer._acked_index, consumer._gap):
        bookkeeping[partition].clear()
    return None if offset is None else offset + 1


@dataclass(kw_only=True)
class Worker:
    """Build it inside the running event loop."""

    # The telemetry and the fleet topic, by name.
    contexts: Mapping[str, PartitionContext]
    telemetry: str
    expected_clusters: list[str]
    health: Health
    connection: Mapping[str, Any]
    tick_seconds: float
    session_timeout_seconds: float

    def __post_init__(self) -> None:
        self._shared = self.contexts[self.telemetry]
        self._expect_at = 0.0
        self._owned: set[Source] = set()
        self._partitions: dict[Source, Partition] = {}
        # This lock is taken while a record is applied, so that no snapshot has half of one.
        self._busy = asyncio.Lock()
        self._stopping = False
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._app = _DisklessApp(
            worker_group(self.telemetry),
            **self.connection,
            loop=asyncio.get_running_loop(),
            # Without a prefix, a stray BROKER_URL would win over these arguments.
            env_prefix="SCHEDWATCH_FAUST_",
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            table_standby_replicas=0,
            consumer_auto_offset_reset="earliest",
            ConsumerScheduler=Batching,
            # A message can have over a megabyte, and the default is 4096 of them.
            stream_buffer_maxsize=64,
            broker_session_timeout=self.session_timeout_seconds,
            broker_heartbeat_interval=min(2.0, self.session_timeout_seconds / 6),
        )
        inputs = self._app.topic(*self.contexts, key_serializer="raw", value_serializer="raw")
        self._app.agent(inputs, name="diagnose")(self._consume)
        self._app.on_partitions_assigned.connect(self._on_assigned)  # type: ignore[arg-type]
        self._app.on_partitions_revoked.connect(self._on_revoked)  # type: ignore[arg-type]
        self._app.consumer._thread.Worker = _AbandonableThread  # type: ignore[attr-defined]
        self._app.consumer._new_offset = partial(_after_last_acked, self._app.consumer)  # type: ignore[attr-defined]
        self.health.before_scrape.append(self._refresh_gauges)
        self.health.progressed(_JOB)

    async def run(self, stop: asyncio.Event) -> None:
        """Works until `stop` is set. After an error it saves nothing, so the next owner starts from good state."""
        ticks = self._publish_ticks(), self._publish_fleet_ticks()
        jobs = (self._run_app(), self._shared.publisher.run(), *ticks, stop.wait())
        tasks: list[asyncio.Future[Any]] = [asyncio.create_task(job) for job in jobs]
        try:
            done, _ = await asyncio.wait([*tasks, self._failure], return_when=asyncio.FIRST_COMPLETED)
            self._stopping = True
            for finished in done:
                finished.result()
            await self._release_partitions()
        finally:
            self._stopping = True
            await asyncio.wait([asyncio.create_task(self._app.stop())], timeout=_PARTING_SECONDS)
            for task in tasks:
                task.cancel()

    async def _run_app(self) -> None:
        await self._app.start()
        await self._app.wait_until_stopped()
        if self._app.crash_reason:
            raise self._app.crash_reason

    async def _publish_ticks(self) -> None:
        while True:
            owned = self._owned
            await self._shared.topics.check_partitions()
            telemetry = [source for source in owned if source.topic == self.telemetry]
            await self._shared.topics.publish_tick(telemetry, Tick(time=time.time()))
            # The expected clusters follow the tick, which tells the engine since when they have been expected.
            if owned is self._owned and time.monotonic() >= self._expect_at:
                self._expect_at = time.monotonic() + self._shared.repeat_seconds
                await self._shared.topics.publish_expected(owned, self.expected_clusters)
            # A spare worker has no ticks to read back.
            if self.health.ready and not owned:
                self.health.progressed(_JOB)
            await asyncio.sleep(self.tick_seconds)

    async def _publish_fleet_ticks(self) -> None:
        """A fleet tick renews the watchdog, so it is sent only when every partition has reached its time."""
        progress = self._shared.topics.progress
        while True:
            if not (fleet := [source for source in self._owned if source.topic != self.telemetry]):
                progress.forget()
            elif processed_until := await progress.processed_until():
                await self._shared.topics.publish_tick(fleet, Tick(time=processed_until))
            elif len(self._owned) == len(fleet):
                # Another worker's trouble is no reason to restart this one.
                self.health.progressed(_JOB)
            await asyncio.sleep(self.tick_seconds)

    async def _consume(self, stream: StreamT[FetchedRecords]) -> None:
        async for event in stream.events():
            async with self._busy:
                try:
                    await self._apply(Source(event.message.topic, event.message.partition), event.value)
                except Exception as error:
                    # Faust would restart the agent, and carry on with state that is half changed.
                    self._fail(error)

    async def _apply(self, source: Source, batch: Any) -> None:
        turn_began = time.monotonic()
        for record in batch.records:
            if self._stopping or source not in self._owned:
                return
            if source not in self._partitions:
                self._partitions[source] = await Partition.restore(source, self.contexts[source.topic])
            await self._partitions[source].accept(record, self._may_go_on)
            if time.monotonic() - turn_began >= _LONGEST_TURN_SECONDS:
                await asyncio.sleep(0)
                turn_began = time.monotonic()
        self.health.progressed(_JOB)

    def _may_go_on(self) -> bool:
        """Whether a replay may continue. A rebalance waits for the current record, so a long replay must stop."""
        self.health.progressed(_JOB)
        return not (self._stopping or self._app.rebalancing)

    def wait_samples(self) -> list[WaitSamples]:
        return [each for partition in self._partitions.values() for each in partition.wait_samples()]

    def _refresh_gauges(self) -> None:
        metrics.show_open(each for partition in self._partitions.values() for each in partition.open_diagnoses())
        metrics.LAG.clear()
        for source, partition in self._partitions.items():
            if not self._app.rebalancing and (end := self._app.consumer.highwater(TP(*source))):
                metrics.LAG.labels(*source).set(max(end - partition.next_offset, 0))

    def _fail(self, error: Exception) -> None:
        self._stopping = True
        self._partitions.clear()
        if not self._failure.done():
            self._failure.set_exception(error)

    async def _on_assigned(self, _app: object, assigned: Iterable[TP], **_: object) -> None:
        self._owned = {Source(*each) for each in assigned}
        self._expect_at = 0.0
        self.health.ready = True
        logger.info("owns partitions [%s]", " ".join(map(str, sorted(self._owned))))

    async def _on_revoked(self, _app: object, _revoked: Iterable[TP], **_: object) -> None:
        # Every rebalance revokes all partitions first.
        if not self._stopping:
            await self._release_partitions()

    async def _release_partitions(self) -> None:
        self._owned = set()
        self.health.ready = False
        try:
            async with asyncio.timeout(_PARTING_SECONDS), self._busy:
                await asyncio.gather(*(partition.save_news() for partition in self._partitions.values()))
        except TimeoutError:
            logger.warning("the last snapshots were not acknowledged in time; their records will be replayed")
        finally:
            self._partitions.clear()
            metrics.SNAPSHOT_BYTES.clear()
