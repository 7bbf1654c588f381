"""Gives diagnoses to the sinks that the settings name: once, or from a live source.

`diagnose` imports this module on every run, so the clients, and asyncio too, are imported only once a sink is named.
"""

import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from connectors.errors import ServiceError, UsageError
from connectors.sinks.base import Sink, SinkError
from connectors.sinks.endpoints import alertmanager_endpoint, otlp_endpoint, webhook_endpoint
from pipeline.model.diagnosis import Diagnosis
from schedwatch.settings import Settings

if TYPE_CHECKING:
    from connectors.sinks.live_delivery import LiveDelivery


def has_sinks(settings: Settings) -> bool:
    """Raises UsageError for a malformed one."""
    return bool(_sink_openers(settings))


def deliver_once(diagnoses: list[Diagnosis], settings: Settings) -> None:
    """Send each diagnosis as it stands. Every sink is tried before ServiceError names those that failed."""
    if not has_sinks(settings):
        return
    import asyncio

    async def deliver() -> None:
        async with open_sinks(settings) as sinks:
            for sink in sinks:
                for diagnosis in diagnoses:
                    sink.offer(diagnosis, time.time())
            await _finish(sinks)

    asyncio.run(deliver())


@asynccontextmanager
async def live_delivery(settings: Settings, *, will_resume: bool = False) -> AsyncIterator["LiveDelivery"]:
    """At its end the sinks send what they still have, and ServiceError names those that did not take it.

    An open diagnosis gets its full span then, unless a later run `will_resume` it.
    """
    from connectors.sinks.live_delivery import LiveDelivery

    async with open_sinks(settings) as sinks:
        yield (delivery := LiveDelivery(sinks, settings.sinks.backlog))
        # What a run has not confirmed since it started may have ended, and must not be sent as firing.
        current = {sink: feed for sink, feed in delivery.feeds.items() if not feed.is_behind}
        await _finish(list(current), is_for_good=not will_resume)
        for feed in current.values():
            feed.save(feed.position())


async def try_sinks(settings: Settings) -> dict[str, str | None]:
    """By name, why each sink does not answer; None if it does. Nothing is delivered."""
    async with open_sinks(settings) as sinks, AsyncExitStack() as stack:
        if endpoint := otlp_endpoint(settings.sinks.otlp_metrics, os.environ, "metrics"):
            from connectors.sinks.otlp_metrics import OtlpMetricExport

            sinks = [*sinks, export := OtlpMetricExport(endpoint)]
            stack.push_async_callback(export.close)
        return await _failures({sink.name: sink.probe() for sink in sinks})


async def _finish(sinks: list[Sink], *, is_for_good: bool = True) -> None:
    for sink in sinks if is_for_good else ():
        sink.finish()
    outcomes = await _failures({sink.name: sink.flush(time.time() + sink.delay_seconds) for sink in sinks})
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
async def open_sinks(settings: Settings) -> AsyncIterator[list[Sink]]:
    async with AsyncExitStack() as opened:
        sinks = []
        for open_sink in _sink_openers(settings):
            sinks.append(sink := open_sink())
            opened.push_async_callback(sink.close)
        if len({sink.name for sink in sinks}) < len(sinks):
            raise UsageError("two sinks have the same URL but for their credentials or query")
        yield sinks


def _sink_openers(settings: Settings) -> list[Callable[[], Sink]]:
    # This check needs a sink in use, since one file of settings may also serve commands that are given none.
    given = {*settings.alertmanager, *settings.webhook}
    if given and not given >= settings.sinks.filters.by_url.keys():
        raise UsageError("sinks.filters.by_url names a URL that is not among the Alertmanagers and webhooks")
    openers: list[Callable[[], Sink]] = []
    # URLs that stand for the same endpoint are one sink.
    for url in {alertmanager_endpoint(url): url for url in settings.alertmanager}.values():
        from connectors.sinks.alertmanager import AlertmanagerSink

        openers.append(partial(AlertmanagerSink, url, settings.sinks))
    for url in {webhook_endpoint(url): url for url in settings.webhook}.values():
        from connectors.sinks.webhook import WebhookSink

        openers.append(partial(WebhookSink, url, settings.sinks))
    if traces := otlp_endpoint(settings.otlp, os.environ):
        from connectors.sinks.otlp import OtlpSink

        openers.append(partial(OtlpSink, traces, settings.sinks))
    if logs := otlp_endpoint(settings.sinks.otlp_logs, os.environ, "logs"):
        from connectors.sinks.otlp_logs import OtlpLogSink

        openers.append(partial(OtlpLogSink, logs, settings.sinks))
    return openers
