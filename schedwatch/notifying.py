"""Gives the diagnoses in Kafka to the sinks."""

import logging
import time
from contextlib import AsyncExitStack

from connectors.sinks.kafka_feed import KafkaFeed
from connectors.sinks.pump import Pump
from connectors.tasks import run_until_one_ends
from pipeline.health import Health
from schedwatch.delivery import open_sinks
from schedwatch.settings import Settings

logger = logging.getLogger(__name__)


async def deliver_from_kafka(settings: Settings, health: Health) -> None:
    """Deliver the diagnoses topic until cancelled, each sink from its own position."""
    async with open_sinks(settings) as sinks, AsyncExitStack() as feeds:
        pumps = []
        for sink in sinks:
            feed = await feeds.enter_async_context(KafkaFeed(settings.brokers, settings.topics, sink.name))
            for diagnosis in feed.delivered:
                sink.offer(diagnosis, time.time(), was_delivered=True)
            feed.delivered = []
            pumps.append(Pump(feed, sink, settings.sinks.backlog, health))
        health.ready = True
        logger.info("delivering %s to %s", settings.topics.diagnoses, ", ".join(sink.name for sink in sinks))
        await run_until_one_ends(*(pump.run() for pump in pumps))
