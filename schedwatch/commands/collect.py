"""`schedwatch collect`: ships saved input to Kafka."""

import sys
from collections.abc import Iterator
from itertools import chain
from typing import Annotated

from typer import Argument

from pipeline.model.records import Record
from schedwatch.commands import options
from schedwatch.commands.kafka_support import Partitions, Replication, kafka_failures_reported
from schedwatch.errors import UsageError
from schedwatch.settings import Settings, load_settings, parse_pairs

# Long enough for a broker to restart or a leader to move.
_PATIENCE_SECONDS = 60.0


def collect(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Files, folders, archives, or - for stdin.")],
    cluster: options.Cluster = None,
    kafka: options.Kafka = None,
    labels: options.Labels = None,
    year: options.Year = None,
    tz: options.Zone = None,
    partitions: Partitions = None,
    replication: Replication = None,
    config: options.Config = None,
) -> None:
    """Ship saved input to Kafka."""
    import asyncio

    from schedwatch.inputs import open_saved_input
    from schedwatch.logs import start_logging

    settings = load_settings(
        config,
        cluster=cluster,
        kafka=kafka,
        labels=parse_pairs(labels),
        year=year,
        tz=tz,
        topics__partitions=partitions,
        topics__replication=replication,
    )
    if not settings.cluster:
        raise UsageError("name the cluster with --cluster NAME: under a shared default, clusters would be merged")
    saved = open_saved_input(paths, settings, settings.cluster)
    records = saved.records()
    # Input that cannot be read is reported before Kafka is touched.
    first = next(records)
    start_logging()
    with kafka_failures_reported():
        sent = asyncio.run(_ship(chain([first], records), settings))
    print(saved.describe(), file=sys.stderr)
    print(f"Sent {sent:,} {'record' if sent == 1 else 'records'} to {settings.topics.telemetry}.", file=sys.stderr)


async def _ship(records: Iterator[Record], settings: Settings) -> int:
    from connectors.kafka.telemetry import open_telemetry_writer

    sent = 0
    async with open_telemetry_writer(settings.brokers, settings.topics) as writer:
        for record in records:
            await writer.send(record, patience_seconds=_PATIENCE_SECONDS)
            sent += 1
    return sent
