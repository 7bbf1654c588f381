"""Delivers live records to Kafka, for however long it is away."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from connectors.errors import KafkaUnavailableError
from connectors.kafka.settings import Brokers, TopicSettings
from connectors.kafka.telemetry import TelemetryWriter, open_telemetry_writer
from connectors.retrying import attempts
from connectors.sources.live.collector import Deliver
from pipeline.health import Health
from pipeline.model.records import Record

_PATIENCE_SECONDS = 60.0
_STALLED_SECONDS = 300.0

logger = logging.getLogger(__name__)


@asynccontextmanager
async def kafka_delivery(brokers: Brokers, topics: TopicSettings, health: Health) -> AsyncIterator[Deliver]:
    """One producer for all clusters. Only a failure to reach Kafka at the start is raised."""
    async with AsyncExitStack() as opened:
        writer: TelemetryWriter | None = await opened.enter_async_context(open_telemetry_writer(brokers, topics))
        reopening = asyncio.Lock()

        async def deliver(record: Record) -> None:
            async for attempt in attempts(on=KafkaUnavailableError):
                # Each attempt counts as progress, since a restart of the collector would not bring Kafka back.
                health.progressed(f"collecting {record.cluster}", again_within=_STALLED_SECONDS)
                with attempt:
                    await send(record)

        async def send(record: Record) -> None:
            nonlocal writer
            used = None
            try:
                async with reopening:
                    if writer is None:
                        await opened.aclose()
                        writer = await opened.enter_async_context(open_telemetry_writer(brokers, topics))
                    used = writer
                # The send has a time limit, since another cluster's failure may close the producer that it waits on.
                await used.send(record, patience_seconds=_PATIENCE_SECONDS)
            except KafkaUnavailableError as error:
                logger.warning("%s; retrying", error)
                # A producer that has failed has a gap in its sequence numbers, so it is replaced.
                writer = None if writer is used else writer
                raise

        yield deliver
