"""`schedwatch process`: the Faust worker."""

from schedwatch.commands import options
from schedwatch.commands.kafka_support import Partitions, Replication, kafka_failures_reported
from schedwatch.settings import Settings, load_settings


def process(
    kafka: options.Kafka = None,
    partitions: Partitions = None,
    replication: Replication = None,
    config: options.Config = None,
) -> None:
    """Turn the telemetry in Kafka into diagnoses. Run several to share the work."""
    import asyncio

    from schedwatch.logs import start_logging

    settings = load_settings(config, kafka=kafka, topics__partitions=partitions, topics__replication=replication)
    start_logging()
    with kafka_failures_reported():
        # asyncio.run() would wait for Faust's tasks, which ignore cancellation while the broker is away.
        asyncio.new_event_loop().run_until_complete(_work(settings))


async def _work(settings: Settings) -> None:
    import asyncio
    import signal

    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    from connectors.kafka.connection import faust_arguments
    from connectors.kafka.worker_topics import open_worker_topics
    from pipeline.stream.partition import PartitionContext
    from pipeline.stream.worker import Worker

    async with open_worker_topics(settings.brokers, settings.topics) as (topics, snapshots):
        context = PartitionContext(
            topics=topics,
            snapshots=snapshots,
            policy=settings.policy,
            snapshot_seconds=settings.worker.snapshot_seconds,
            repeat_seconds=settings.worker.repeat_seconds,
            skip_records=frozenset(settings.worker.skip_records),
        )
        worker = Worker(
            context,
            topic=settings.topics.telemetry,
            connection=faust_arguments(settings.brokers),
            tick_seconds=settings.worker.tick_seconds,
            session_timeout_seconds=settings.worker.session_timeout_seconds,
        )
        await worker.run(stop)
