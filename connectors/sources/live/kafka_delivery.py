"""Delivers live records to Kafka, for however long it is away."""

import asyncio
import logging
import random
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count

from connectors.kafka.errors import KafkaUnavailableError
from connectors.kafka.settings import Brokers, TopicSettings
from connectors.kafka.telemetry import TelemetryWriter, open_telemetry_writer
from connectors.sources.live.collector import Deliver
from pipeline.health import Health
from pipeline.model.records import Record

_PATIENCE_SECONDS = 60.0
_STALLED_SECONDS = 300.0
_LONGEST_RETRY_SECONDS = 15.0

logger = logging.getLogger(__name__)


@asynccontextmanager
async def kafka_delivery(brokers: Brokers, topics: TopicSettings, health: Health) -> AsyncIterator[Deliver]:
    """One producer for all clusters. Only a failure to reach Kafka at the start is raised."""
    async with AsyncExitStack() as opened:
        writer: TelemetryWriter | None = await opened.enter_async_context(open_telemetry_writer(brokers, topics))
        reopening = asyncio.Lock()

        async def deliver(record: Record) -> None:
            nonlocal writer
            for failures in count():
                # A collector delivers every second. That Kafka is away is no reason to restart it.
                health.progressed(f"collecting {record.cluster}", again_within=_STALLED_SECONDS)
                used = None
                try:
                    async with reopening:
                        if writer is None:
                            await opened.aclose()
                            writer = await opened.enter_async_context(open_telemetry_writer(brokers, topics))
                        used = writer
                    # A send that waits on a producer which another cluster's failure has closed would wait for ever.
                    await used.send(record, patience_seconds=_PATIENCE_SECONDS)
                    return
                except KafkaUnavailableError as error:
                    logger.warning("%s; retrying", error)
                    # A producer that has failed once has used up sequence numbers.
                    writer = None if writer is used else writer
                await asyncio.sleep(min(2 ** min(failures, 10), _LONGEST_RETRY_SECONDS) * random.uniform(0.5, 1))

        yield deliver
