"""`schedwatch notify`."""

import sys
from typing import Annotated

import msgspec
from typer import Option

from connectors.errors import UsageError
from schedwatch.commands import options
from schedwatch.delivery import has_sinks
from schedwatch.settings import Settings


def notify(
    kafka: options.Kafka = None,
    alertmanager: options.Alertmanager = None,
    otlp: options.Otlp = None,
    webhook: options.Webhook = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Send nothing: count the alerts in the topic, and stop.")
    ] = False,
    output: Annotated[
        options.Format, Option("--format", "--output", "-o", help="Of the counts: text, or JSON Lines.")
    ] = "text",
    listen: options.Listen = None,
    partitions: options.Partitions = None,
    replication: options.Replication = None,
    config: options.Config = None,
) -> None:
    """Deliver diagnoses from Kafka as alerts, traces, log records and webhooks, until stopped."""
    settings = options.settings_from(locals())
    if not has_sinks(settings) and not dry_run:
        raise UsageError("nowhere to deliver to: give --alertmanager URL, --otlp URL or --webhook URL")
    if dry_run:
        _print_counts(settings, output)
    else:
        from schedwatch.notifying import deliver_from_kafka
        from schedwatch.service import run_service

        run_service(lambda run: run.until_stopped(deliver_from_kafka(settings, run.health)), settings.listen)


def _print_counts(settings: Settings, output: options.Format) -> None:
    import asyncio

    from connectors.sinks.kafka_feed import KafkaFeed
    from connectors.sinks.tally import AlertTally
    from schedwatch.views.alert_counts import print_alert_counts

    tally = AlertTally(settings.sinks.filters.alertmanager)

    async def count_alerts() -> None:
        # No position is ever saved under this name, so it reads from the start.
        async with KafkaFeed(settings.brokers, settings.topics, "dry-run") as feed:
            async for diagnosis in feed.up_to_the_end():
                tally.accept(diagnosis)

    asyncio.run(count_alerts())
    if output == "json":
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(tally.counts()))
    else:
        print_alert_counts(tally.counts(), tally.revisions, settings.topics.diagnoses)
