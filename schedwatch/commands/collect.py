"""`schedwatch collect`: ships saved input, or live sources, to Kafka."""

import logging
import sys
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from connectors.errors import UsageError
from pipeline.model.records import Record
from pipeline.model.text import counted
from pipeline.model.trust import beyond_the_usual
from schedwatch.commands import options
from schedwatch.settings import Settings

if TYPE_CHECKING:
    from connectors.sources.live.collector import Collector
    from schedwatch.service import Service

# This wait is long enough for a broker to restart or a leader to move.
_PATIENCE_SECONDS = 60.0
_RECORDS_AT_ONCE = 8
logger = logging.getLogger(__name__)
_UNNAMED = "name the cluster with --cluster NAME: under a shared default, clusters would be merged"


def collect(
    paths: Annotated[
        list[str] | None,
        Argument(metavar="[PATH]...", help="Files, folders, archives, or - for stdin. With none, live sources."),
    ] = None,
    cluster: options.Cluster = None,
    kafka: options.Kafka = None,
    kubeconfig: options.Kubeconfig = None,
    contexts: options.Contexts = None,
    scheduler_pods: options.SchedulerPods = None,
    scheduler_config: options.SchedulerConfig = None,
    log_files: options.LogFiles = None,
    no_api: options.NoApi = False,
    state_dir: Annotated[
        str | None, Option(metavar="DIR", help="Keep positions here, so that a restart repeats little.")
    ] = None,
    from_topics: Annotated[
        list[str] | None,
        Option("--from-topic", metavar="NAME", help="Relay another shipper's Kafka topic. Repeatable."),
    ] = None,
    labels: options.Labels = None,
    year: options.Year = None,
    tz: options.Zone = None,
    partitions: options.Partitions = None,
    replication: options.Replication = None,
    listen: options.Listen = None,
    config: options.Config = None,
) -> None:
    """Follow clusters and ship what they say to Kafka, until stopped. With paths, ship that saved input and exit."""
    live = kubeconfig, contexts, scheduler_pods, scheduler_config, log_files, no_api, state_dir, from_topics
    if paths and any(live):
        raise UsageError("give either paths of saved input or the options of live sources, not both")
    settings = options.settings_from(locals())
    if paths:
        _collect_saved(paths, settings)
    else:
        _collect_live(settings)


def _collect_saved(paths: list[str], settings: Settings) -> None:
    import asyncio

    from connectors.kafka.keys import check_keys
    from schedwatch.inputs import SavedInput
    from schedwatch.logs import start_logging

    if not settings.cluster:
        raise UsageError(_UNNAMED)
    check_keys(settings.brokers, [settings.cluster])
    saved = SavedInput(paths, settings, settings.cluster)
    records = saved.records()
    # Input that cannot be read is reported before Kafka is touched.
    first = next(records)
    start_logging()
    sent = asyncio.run(_ship_saved(chain([first], records), settings))
    print(saved.describe(), file=sys.stderr)
    print(f"Sent {counted(sent, 'record')} to {settings.topics.telemetry}.", file=sys.stderr)


async def _ship_saved(records: Iterator[Record], settings: Settings) -> int:
    from connectors.kafka.telemetry import open_telemetry_writer

    sent = 0
    async with open_telemetry_writer(settings.brokers, settings.topics) as writer:
        while batch := list(islice(records, _RECORDS_AT_ONCE)):
            await writer.send(*batch, patience_seconds=_PATIENCE_SECONDS)
            sent += len(batch)
    return sent


def _collect_live(settings: Settings) -> None:
    from connectors.kafka.keys import check_keys
    from connectors.sources.live.collector import Collector
    from connectors.tasks import run_until_one_ends
    from schedwatch.live_inputs import assignments
    from schedwatch.service import run_service

    # A relay does not also follow whatever cluster happens to be at hand.
    only_relays = settings.shippers.topics and not (settings.kubeconfig or settings.contexts or settings.live.log_files)
    if not (only_relays or settings.cluster or len(set(settings.contexts)) > 1 or settings.live.context_names):
        raise UsageError(_UNNAMED)
    assigned = [] if only_relays else assignments(settings)
    check_keys(settings.brokers, [each.cluster for each in assigned])
    state_dir = Path(settings.live.state_dir) if settings.live.state_dir else None
    try:
        if state_dir:
            state_dir.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"{state_dir}: {error.strerror}") from error

    async def work(service: "Service") -> None:
        collectors = [Collector(each, state_dir, idle_seconds=settings.live.idle_seconds) for each in assigned]
        jobs = [_ship_live(collectors, settings, service)] if collectors else []
        jobs += [_relay(settings, service)] if settings.shippers.topics else []
        await service.until_stopped(run_until_one_ends(*jobs))

    run_service(work, settings.listen)


async def _ship_live(collectors: list["Collector"], settings: Settings, service: "Service") -> None:
    from connectors.sources.live.kafka_delivery import kafka_delivery
    from connectors.tasks import run_until_one_ends

    async with kafka_delivery(settings.brokers, settings.topics, service.health) as deliver:
        if settings.signing.secrets or settings.signing.secret_file:
            logger.warning(
                "this collector has the hub's secret, which signs for every cluster: give it only its own key"
            )
        service.health.ready = True
        await run_until_one_ends(*(collector.run(deliver) for collector in collectors))


async def _relay(settings: Settings, service: "Service") -> None:
    from connectors.sources.relay.relay import Relay
    from connectors.sources.relay.translation import Translator

    shippers, trusted = settings.shippers, settings.trusted_namespaces
    translator = partial(Translator, settings.cluster, shippers.cluster_field, settings.pass_labels, trusted)
    about = Record(cluster="", parts=[], labels=settings.labels, trusted_namespaces=beyond_the_usual(trusted))
    await Relay(settings.brokers, settings.topics, shippers, about, translator, service.health).run()
