"""`schedwatch repartition`."""

from typing import Annotated

from typer import Option

from schedwatch.commands import options


def repartition(
    kafka: options.Kafka = None,
    partitions: Annotated[
        int | None, Option(metavar="N", help="How many there are to be. Default: as many as the telemetry topic has.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Add partitions to the telemetry topic, keeping every open diagnosis. Stop the workers first."""
    import asyncio

    from connectors.kafka import repartition as moving
    from schedwatch.logs import start_logging

    settings = options.settings_from(locals())
    start_logging()
    print(asyncio.run(moving.repartition(settings.brokers, settings.topics, settings.worker, settings.policy)))
