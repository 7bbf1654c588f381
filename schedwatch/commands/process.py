"""`schedwatch process`: the Faust worker."""

import gc
from dataclasses import replace
from typing import TYPE_CHECKING

from schedwatch.commands import options
from schedwatch.settings import Settings

if TYPE_CHECKING:
    from schedwatch.service import Service


def process(
    kafka: options.Kafka = None,
    listen: options.Listen = None,
    partitions: options.Partitions = None,
    replication: options.Replication = None,
    config: options.Config = None,
) -> None:
    """Turn the telemetry in Kafka into diagnoses. Run several to share the work."""
    from schedwatch.service import run_service

    settings = options.settings_from(locals())
    # The engine makes no cycles, and each full search for them goes through every cluster's state.
    gc.set_threshold(20_000)
    run_service(lambda service: _work(service, settings), settings.listen)


async def _work(service: "Service", settings: Settings) -> None:
    from connectors.kafka.connection import faust_arguments
    from connectors.kafka.worker_topics import open_worker_topics
    from connectors.tasks import run_until_one_ends
    from pipeline.stream.partition import PartitionContext
    from pipeline.stream.publisher import Publisher
    from pipeline.stream.stages import Clusters, Fleet
    from pipeline.stream.worker import Worker
    from schedwatch.metering import publish_waits

    policy = settings.policy
    async with open_worker_topics(settings.brokers, settings.topics, settings.worker) as topics:
        clusters = PartitionContext(
            stage=Clusters,
            topics=topics,
            publisher=Publisher(topics),
            snapshots=topics.cluster_snapshots,
            policy=policy,
            partitions=topics.partitions,
            snapshot_seconds=settings.worker.snapshot_seconds,
            repeat_seconds=settings.worker.repeat_seconds,
            keyring=topics.keyring,
        )
        fleet = replace(clusters, stage=Fleet, snapshots=topics.fleet_snapshots, partitions=1)
        worker = Worker(
            contexts={settings.topics.telemetry: clusters, settings.topics.fleet: fleet},
            telemetry=settings.topics.telemetry,
            expected_clusters=settings.expected_clusters,
            health=service.health,
            connection=faust_arguments(settings.brokers),
            tick_seconds=settings.worker.tick_seconds,
            session_timeout_seconds=settings.worker.session_timeout_seconds,
        )
        await run_until_one_ends(worker.run(service.stop), publish_waits(worker.wait_samples, settings))
