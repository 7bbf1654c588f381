"""Gives the metrics of waiting pods to Prometheus, and to an OTLP receiver if the settings name one."""

import asyncio
import os
from collections.abc import Callable

from prometheus_client import REGISTRY

from connectors.sinks.endpoints import otlp_endpoint
from connectors.sinks.wait_metrics import WaitCollector
from pipeline.waits.samples import WaitSamples
from schedwatch.settings import Settings


async def publish_waits(samples: Callable[[], list[WaitSamples]], settings: Settings) -> None:
    """Until it is cancelled."""
    endpoint = otlp_endpoint(settings.sinks.otlp_metrics, os.environ, "metrics")
    REGISTRY.register(collector := WaitCollector(samples))
    try:
        if endpoint:
            from connectors.sinks.otlp_metrics import OtlpMetricExport

            await OtlpMetricExport(endpoint).run(samples, settings.sinks.otlp_metrics_seconds)
        await asyncio.Future()
    finally:
        REGISTRY.unregister(collector)
