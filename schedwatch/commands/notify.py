"""`schedwatch notify`."""

import logging
import signal

from schedwatch.commands import options
from schedwatch.commands.kafka_support import Partitions, Replication, kafka_failures_reported
from schedwatch.delivery import deliver_from_kafka, has_sinks
from schedwatch.errors import UsageError
from schedwatch.logs import start_logging
from schedwatch.settings import Settings, load_settings

logger = logging.getLogger(__name__)


def notify(
    kafka: options.Kafka = None,
    alertmanager: options.Alertmanager = None,
    otlp: options.Otlp = None,
    partitions: Partitions = None,
    replication: Replication = None,
    config: options.Config = None,
) -> None:
    """Deliver diagnoses from Kafka as alerts and traces, until stopped."""
    settings = load_settings(
        config,
        kafka=kafka,
        alertmanager=alertmanager,
        otlp=otlp,
        topics__partitions=partitions,
        topics__replication=replication,
    )
    if not has_sinks(settings):
        raise UsageError("nowhere to deliver to: give --alertmanager URL or --otlp URL")
    import asyncio

    start_logging()
    with kafka_failures_reported():
        asyncio.run(_deliver_until_signalled(settings))
    logger.info("stopped")


async def _deliver_until_signalled(settings: Settings) -> None:
    import asyncio

    from connectors.sinks.pump import run_until_one_ends

    signalled = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    await run_until_one_ends(deliver_from_kafka(settings), signalled.wait())
