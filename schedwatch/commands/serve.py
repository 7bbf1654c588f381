"""`schedwatch serve`."""

from typing import Annotated

from typer import Option

from schedwatch.commands import options


def serve(
    kafka: options.Kafka = None,
    listen: Annotated[str | None, Option(metavar="HOST:PORT", help="Default: 127.0.0.1:8080.")] = None,
    partitions: options.Partitions = None,
    replication: options.Replication = None,
    config: options.Config = None,
) -> None:
    """Show the fleet as a read-only page and JSON API, until stopped."""
    settings = options.settings_from(locals())
    from schedwatch.service import run_service
    from schedwatch.web.following import serve_from_kafka

    run_service(lambda service: serve_from_kafka(service, settings), None)
