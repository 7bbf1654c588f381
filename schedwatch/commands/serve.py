"""`schedwatch serve`."""

from typing import Annotated

from typer import Option

from schedwatch.commands import options
from schedwatch.commands.kafka_support import Partitions, Replication, kafka_failures_reported
from schedwatch.settings import load_settings


def serve(
    kafka: options.Kafka = None,
    listen: Annotated[str | None, Option(metavar="HOST:PORT", help="Default: 127.0.0.1:8080.")] = None,
    partitions: Partitions = None,
    replication: Replication = None,
    config: options.Config = None,
) -> None:
    """Show the fleet as a read-only page and JSON API, until stopped."""
    settings = load_settings(
        config, kafka=kafka, listen=listen, topics__partitions=partitions, topics__replication=replication
    )
    from schedwatch.service import run_service
    from schedwatch.web.following import serve_from_kafka

    with kafka_failures_reported():
        run_service(lambda service: serve_from_kafka(service, settings), None)
