"""Gives diagnoses to the sinks that the settings name: once, from a live source, or from Kafka.

`diagnose` imports this module on every run, so the clients, and asyncio too, are imported only once a sink is named.
"""

import logging
import os
import time
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

from connectors.errors import ServiceError, UsageError
from connectors.sinks.base import Sink, SinkError
from connectors.sinks.endpoints import OtlpEndpoint, alertmanager_endpoint, otlp_endpoint, webhook_endpoint
from connectors.sinks.filtering import FilteredSink, Selection
from connectors.sinks.settings import SinkFilter, SinkSettings
from pipeline.health import Health
from pipeline.kinds.watchdog import WATCHDOG
from pipeline.model.diagnosis import Diagnosis
from schedwatch.settings import Settings

logger = logging.getLogger(__name__)


class _Endpoints(NamedTuple):
    alertmanagers: dict[str, SinkFilter]
    webhooks: dict[str, SinkFilter]
    traces: OtlpEndpoint | None
    logs: OtlpEndpoint | None


def has_sinks(settings: Settings) -> bool:
    """Raises UsageError for a malformed one."""
    return any(_endpoints(settings))


def deliver_once(diagnoses: list[Diagnosis], settings: Settings) -> None:
    """Send each diagnosis as it stands. Every sink is tried before ServiceError names those that failed."""
    if not has_sinks(settings):
        return
    import asyncio

    async def deliver() -> None:
        async with _open_sinks(settings) as sinks:
            for sink in sinks:
                for diagnosis in diagnoses:
                    sink.accept(diagnosis, time.time())
            await _finish(sinks)

    asyncio.run(deliver())


async def deliver_live(diagnoses: AsyncIterable[Diagnosis], settings: Settings) -> None:
    """Deliver revisions as they come, never making their source wait, and retry a sink for as long as it is away.

    When the source ends, what the sinks still have is sent, and ServiceError names the sinks that did not take it.
    Cancelling sends nothing more, so a clean stop is to end the source.
    """
    from connectors.sinks.pump import pump_live

    async with _open_sinks(settings) as sinks:
        await pump_live(diagnoses, sinks, settings.sinks.backlog)
        await _finish(sinks)


async def deliver_from_kafka(settings: Settings, health: Health) -> None:
    """Deliver the diagnoses topic until cancelled, each sink from its own position."""
    from connectors.sinks.kafka_feed import KafkaFeed
    from connectors.sinks.pump import Pump
    from connectors.tasks import run_until_one_ends

    async with _open_sinks(settings) as sinks, AsyncExitStack() as feeds:
        pumps = []
        for sink in sinks:
            feed = await feeds.enter_async_context(KafkaFeed(settings.brokers, settings.topics, sink.name))
            for diagnosis in feed.delivered:
                sink.restore(diagnosis, time.time())
            feed.delivered = []
            pumps.append(Pump(feed, sink, settings.sinks.backlog, health))
        health.ready = True
        logger.info("delivering %s to %s", settings.topics.diagnoses, ", ".join(sink.name for sink in sinks))
        await run_until_one_ends(*(pump.run() for pump in pumps))


async def try_sinks(settings: Settings) -> dict[str, str | None]:
    """By name, why each sink does not answer; None if it does. Nothing is delivered."""
    async with _open_sinks(settings) as sinks:
        return await _failures({sink.name: sink.probe() for sink in sinks})


async def _finish(sinks: list[Sink]) -> None:
    for sink in sinks:
        sink.finish()
    outcomes = await _failures({sink.name: sink.flush(time.time()) for sink in sinks})
    if failures := list(filter(None, outcomes.values())):
        raise ServiceError("; ".join(failures))


async def _failures(calls: dict[str, Awaitable[None]]) -> dict[str, str | None]:
    import asyncio

    async def failure(call: Awaitable[None]) -> str | None:
        try:
            await call
        except SinkError as error:
            return str(error)
        return None

    return dict(zip(calls, await asyncio.gather(*map(failure, calls.values())), strict=True))


@asynccontextmanager
async def _open_sinks(settings: Settings) -> AsyncIterator[list[Sink]]:
    sinks: list[Sink] = []
    try:
        for sink, selection in _each_sink(_endpoints(settings), settings.sinks):
            sinks.append(FilteredSink(sink, selection))
        if len({sink.name for sink in sinks}) < len(sinks):
            raise UsageError("two sinks have the same URL but for their credentials or query")
        yield sinks
    finally:
        for sink in sinks:
            await sink.close()


def _each_sink(endpoints: _Endpoints, settings: SinkSettings) -> Iterator[tuple[Sink, Selection]]:
    for url, wanted in endpoints.alertmanagers.items():
        from connectors.sinks.alertmanager import AlertmanagerSink

        yield AlertmanagerSink(url, settings), Selection(wanted, with_watchdog=settings.watchdog)
    for url, wanted in endpoints.webhooks.items():
        from connectors.sinks.webhook import WebhookSink

        yield WebhookSink(url, settings), Selection(wanted, with_watchdog=WATCHDOG.name in wanted.kinds)
    if endpoints.traces:
        from connectors.sinks.otlp import OtlpSink

        yield OtlpSink(endpoints.traces, settings), Selection(settings.filters.traces, with_watchdog=False)
    if endpoints.logs:
        from connectors.sinks.otlp_logs import OtlpLogSink

        wanted = settings.filters.logs
        yield OtlpLogSink(endpoints.logs, settings), Selection(wanted, with_watchdog=WATCHDOG.name in wanted.kinds)


def _endpoints(settings: Settings) -> _Endpoints:
    filters = settings.sinks.filters
    # This check needs a sink in use, since one file of settings may also serve commands that are given none.
    given = {*settings.alertmanager, *settings.webhook}
    if given and not given >= filters.by_url.keys():
        raise UsageError("sinks.filters.by_url names a URL that is not among the Alertmanagers and webhooks")
    return _Endpoints(
        {alertmanager_endpoint(url): filters.by_url.get(url, filters.alertmanager) for url in settings.alertmanager},
        {webhook_endpoint(url): filters.by_url.get(url, filters.webhook) for url in settings.webhook},
        otlp_endpoint(settings.otlp, os.environ),
        otlp_endpoint(settings.sinks.otlp_logs, os.environ, "logs"),
    )
