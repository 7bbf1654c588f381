"""The metrics of waiting pods over OTLP. They are cumulative, so an export that fails is made up for by the next."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceResponse
from opentelemetry.sdk.metrics import Exemplar, export
from opentelemetry.sdk.resources import Resource

from connectors.sinks.base import SinkError
from connectors.sinks.endpoints import OtlpEndpoint
from connectors.sinks.filtering import Selection
from connectors.sinks.otlp_export import OtlpExport
from connectors.sinks.otlp_fields import SCOPE, attributes_of, service_resource
from connectors.sinks.settings import SinkFilter
from connectors.sinks.wait_metrics import METRICS, WaitMetric, values_of
from pipeline import metrics
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.wait_figures import BOUNDS, WaitHistogram
from pipeline.waits.samples import WaitSamples

_UNITS = {"seconds": "s", "pods": "{pod}"}
_CUMULATIVE = export.AggregationTemporality.CUMULATIVE

logger = logging.getLogger(__name__)


class OtlpMetricExport(OtlpExport[export.ResourceMetrics]):
    items = "data points"
    response = ExportMetricsServiceResponse

    def __init__(self, endpoint: OtlpEndpoint) -> None:
        super().__init__("OTLP metrics", endpoint, "metrics", Selection(SinkFilter()))
        self._service = service_resource()

    def accept(self, diagnosis: Diagnosis, now: float) -> None:
        """It is given samples, and no diagnosis."""

    async def run(self, samples: Callable[[], list[WaitSamples]], interval: float) -> None:
        """Until it is cancelled."""
        is_failing = False
        try:
            while True:
                await asyncio.sleep(interval)
                try:
                    await self._export(samples(), time.time_ns())
                except SinkError as error:
                    metrics.SINK_FAILURES.labels(self.name).inc()
                    logger.log(logging.DEBUG if is_failing else logging.WARNING, "%s; retrying", error)
                    is_failing = True
                else:
                    is_failing = False
        finally:
            await self.close()

    async def _export(self, clusters: list[WaitSamples], now: int) -> None:
        for start in range(0, len(clusters), self.batch_size):
            await self._send([self._of_cluster(each, now) for each in clusters[start : start + self.batch_size]])

    def _of_cluster(self, samples: WaitSamples, now: int) -> export.ResourceMetrics:
        resource = self._service.merge(Resource(attributes_of({"k8s.cluster.name": samples.cluster})))
        found = [each for metric in METRICS for each in _as_otlp(metric, samples, now)]
        return export.ResourceMetrics(resource, [export.ScopeMetrics(SCOPE, found, "")], "")

    def _encode(self, batch: list[export.ResourceMetrics]) -> bytes:
        return bytes(encode_metrics(export.MetricsData(batch)).SerializeToString())


def _as_otlp(metric: WaitMetric, samples: WaitSamples, now: int) -> Iterator[export.Metric]:
    start, points = min(int(samples.since * 1e9), now), list[Any]()
    for labels, value in values_of(metric, samples):
        attributes = attributes_of(
            {"k8s.namespace.name" if name == "namespace" else name: each for name, each in labels.items()}
        )
        if isinstance(value, WaitHistogram):
            counts = [*value.counts, *[0] * (len(BOUNDS) + 1 - len(value.counts))]
            # The SDK's point must have a least and a greatest wait, and those are not kept.
            figures: tuple[Any, ...] = sum(counts), value.seconds, counts, list(map(float, BOUNDS)), None, None
            points.append(export.HistogramDataPoint(attributes, start, now, *figures, _exemplars(value)))  # type: ignore[call-arg]
        else:
            points.append(export.NumberDataPoint(attributes, start, now, float(value)))
    if points:
        data = {
            "histogram": export.Histogram(points, _CUMULATIVE),
            "counter": export.Sum(points, _CUMULATIVE, is_monotonic=True),
        }.get(metric.type, export.Gauge(points))
        yield export.Metric(metric.name, metric.description, _UNITS.get(metric.name.rpartition("_")[2], ""), data)  # type: ignore[arg-type]


def _exemplars(histogram: WaitHistogram) -> list[Exemplar]:
    if (slow := histogram.sample) is None:
        return []
    return [
        Exemplar({}, slow.seconds, int(slow.time * 1e9), trace_id=int(slow.trace_id, 16), span_id=int(slow.span_id, 16))
    ]
