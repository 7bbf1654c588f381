"""Gives the diagnoses in Kafka to the sinks. Of several `notify` with the same sink, one delivers to it at a time."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass

from connectors.kafka.sink_group import SinkGroup
from connectors.sinks.base import Sink, SinkError
from connectors.sinks.kafka_feed import SinkFeed
from connectors.sinks.pump import Pump
from connectors.tasks import run_until_one_ends
from pipeline import metrics
from pipeline.health import Health
from pipeline.model.diagnosis import Diagnosis
from schedwatch.delivery import open_sinks
from schedwatch.settings import Settings

# A process that wakes from a freeze has this long to learn that another has taken over.
_HEARTBEATS_BEFORE_CUT_OFF = 10

logger = logging.getLogger(__name__)


async def deliver_from_kafka(settings: Settings, health: Health) -> None:
    """Deliver the diagnoses topic until cancelled, each sink from its own position."""
    brokers, topics = settings.brokers, settings.topics
    deliveries: list[_Delivery] = []

    def note_readiness() -> None:
        health.ready = all(each.role for each in deliveries)

    async with open_sinks(settings) as sinks, AsyncExitStack() as opened:
        groups = [SinkGroup(brokers, topics.diagnoses, s.name, settings.worker.session_timeout_seconds) for s in sinks]
        for sink, group in zip(sinks, groups, strict=True):
            feed = await opened.enter_async_context(SinkFeed(brokers, topics, group))
            deliveries.append(_Delivery(sink, feed, group, settings, health, note_readiness))
        try:
            await run_until_one_ends(*(each.run() for each in deliveries))
        finally:
            await asyncio.gather(*(group.leave() for group in groups))


@dataclass
class _Delivery:
    """The work for one sink. A standby follows what has been delivered, so that it has little to read at its turn."""

    _sink: Sink
    _feed: SinkFeed
    _group: SinkGroup
    _settings: Settings
    _health: Health
    _on_role: Callable[[], None]
    role: str | None = None

    async def run(self) -> None:
        # The group is joined only after the long first read, so that a standby which is ready gets the turn.
        await self._follow_delivered()
        await run_until_one_ends(self._group.take_part(), self._take_turns())

    async def _take_turns(self) -> None:
        sink, task = self._sink, asyncio.current_task()
        # A pump that is cancelled may return instead of raising.
        while not (task and task.cancelling()):
            await run_until_one_ends(self._wait_for_the_turn(), self._keep_alive())
            async with self._group.turn():
                self._announce(f"delivering {self._settings.topics.diagnoses} to {sink.name}")
                sink.take_over(time.time())
                await Pump(self._feed, sink, self._settings.sinks.backlog, self._health).run()
            self._announce(f"no longer sending revisions to {sink.name}")
            metrics.LAG.clear()

    async def _wait_for_the_turn(self) -> None:
        group = self._group
        while True:
            generation = group.led_generation
            await self._follow_delivered()
            if generation is not None and generation == group.led_generation:
                return
            if group.is_led_by_another:
                self._announce(f"standing by for {self._sink.name}: another notify has the turn")
            await group.wait_for_the_lead(group.heartbeat_seconds)

    async def _follow_delivered(self) -> None:
        while (position := await self._feed.delivered_position()) is not None:
            self._sink.forget_unsent()
            metrics.SINK_BACKLOG.labels(self._sink.name).set(0)
            if await self._feed.read_delivered(position, self._restore):
                return

    def _restore(self, diagnosis: Diagnosis) -> None:
        self._sink.offer(diagnosis, time.time(), was_delivered=True)

    async def _keep_alive(self) -> None:
        """For as long as nobody is known to deliver. A restart would not bring Kafka back, so that is progress."""
        unheard, has_failed = 0, False
        while True:
            self._health.progressed(self._sink.name)
            await asyncio.sleep(self._group.heartbeat_seconds)
            unheard = 0 if self._group.is_led_by_another else unheard + 1
            if unheard >= _HEARTBEATS_BEFORE_CUT_OFF:
                try:
                    await self._sink.keep_alive(time.time())
                except SinkError as error:
                    metrics.SINK_FAILURES.labels(self._sink.name).inc()
                    logger.log(logging.DEBUG if has_failed else logging.WARNING, "%s; retrying", error)
                    has_failed = True

    def _announce(self, role: str) -> None:
        if role != self.role:
            self.role = role
            logger.info("%s", role)
            self._on_role()
