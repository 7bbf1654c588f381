"""Gives diagnoses to the sinks that the settings name: once, from a live source, or from Kafka.

`diagnose` imports this module on every run, so the clients, and asyncio too, are imported only once a sink is named.
"""

import logging
import os
import time
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

from connectors.sinks.base import Sink, SinkError, SinkSettingError
from connectors.sinks.endpoints import OtlpEndpoint, alertmanager_endpoint, otlp_endpoint
from pipeline.model.diagnosis import Diagnosis
from schedwatch.errors import ServiceError, UsageError
from schedwatch.settings import Settings

logger = logging.getLogger(__name__)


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
    """Deliver revisions as they come, never holding their source up, and retry a sink for as long as it is away.

    When the source ends, what was held back is sent, and ServiceError names the sinks that did not take it.
    Cancelling sends nothing more, so a clean stop is to end the source.
    """
    from connectors.sinks.pump import pump_live

    async with _open_sinks(settings) as sinks:
        await pump_live(diagnoses, sinks, settings.sinks.backlog)
        await _finish(sinks)


async def deliver_from_kafka(settings: Settings) -> None:
    """Deliver the diagnoses topic until cancelled, each sink from its own position."""
    from connectors.sinks.kafka_feed import KafkaFeed
    from connectors.sinks.pump import Pump, run_until_one_ends

    async with _open_sinks(settings) as sinks, AsyncExitStack() as feeds:
        pumps = []
        for sink in sinks:
            feed = await feeds.enter_async_context(KafkaFeed(settings.brokers, settings.topics, sink.name))
            sink.restore(feed.delivered, time.time())
            feed.delivered = []
            pumps.append(Pump(feed, sink, settings.sinks.backlog))
        logger.info("delivering %s to %s", settings.topics.diagnoses, ", ".join(sink.name for sink in sinks))
        await run_until_one_ends(*(pump.run() for pump in pumps))


async def _finish(sinks: list[Sink]) -> None:
    import asyncio

    async def finish(sink: Sink) -> str | None:
        sink.finish()
        try:
            await sink.flush(time.time())
        except SinkError as error:
            return str(error)
        return None

    if failures := list(filter(None, await asyncio.gather(*map(finish, sinks)))):
        raise ServiceError("; ".join(failures))


@asynccontextmanager
async def _open_sinks(settings: Settings) -> AsyncIterator[list[Sink]]:
    alertmanagers, otlp = _endpoints(settings)
    sinks: list[Sink] = []
    try:
        if alertmanagers:
            from connectors.sinks.alertmanager import AlertmanagerSink

            sinks += [AlertmanagerSink(url, settings.sinks) for url in alertmanagers]
        if otlp:
            from connectors.sinks.otlp import OtlpSink

            with _setting_errors_reported():
                sinks.append(OtlpSink(otlp, settings.sinks))
        yield sinks
    finally:
        for sink in sinks:
            await sink.close()


def _endpoints(settings: Settings) -> tuple[list[str], OtlpEndpoint | None]:
    with _setting_errors_reported():
        alertmanagers = dict.fromkeys(map(alertmanager_endpoint, settings.alertmanager))
        return list(alertmanagers), otlp_endpoint(settings.otlp, os.environ)


@contextmanager
def _setting_errors_reported() -> Iterator[None]:
    try:
        yield
    except SinkSettingError as error:
        raise UsageError(str(error)) from error
