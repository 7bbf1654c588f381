"""Traces over OTLP.

A span cannot be changed once it is sent. So a diagnosis gets markers while it lasts, and its full span only when it
has ended and stayed so.
"""

import logging
from collections import OrderedDict

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import ReadableSpan

from connectors.sinks.endpoints import OtlpEndpoint
from connectors.sinks.filtering import Selection
from connectors.sinks.otlp_export import OtlpExport
from connectors.sinks.otlp_fields import has_otlp_ids, service_resource
from connectors.sinks.settings import SinkSettings
from connectors.sinks.spans import Spans, Traced, traced_after
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.times import HOUR

# What ended this long ago comes from saved input or a backlog, so any further revision is right behind it.
_HISTORY_AGE = HOUR
_HISTORY_SETTLE_SECONDS = 5.0

logger = logging.getLogger(__name__)


class OtlpSink(OtlpExport[ReadableSpan]):
    items = "spans"
    response = ExportTraceServiceResponse

    def __init__(self, endpoint: OtlpEndpoint, settings: SinkSettings) -> None:
        super().__init__("OTLP", endpoint, "traces", Selection(settings.filters.traces, with_watchdog=False))
        self.delay_seconds = settings.settle_seconds
        self._settings = settings
        self._service = service_resource()
        # Least recently revised first. Forgetting one costs only a repeated marker.
        self._traced: OrderedDict[str, Traced] = OrderedDict()
        self._open: dict[str, Diagnosis] = {}
        self._settling: dict[str, tuple[float, Diagnosis]] = {}
        self._is_finished = False

    @property
    def backlog(self) -> int:
        return len(self._unsent) + len(self._settling)

    def restore(self, diagnosis: Diagnosis, now: float) -> None:
        self._remember(diagnosis, traced_after(diagnosis, self._traced.get(diagnosis.id)))

    def forget_unsent(self) -> None:
        super().forget_unsent()
        self._settling.clear()

    def accept(self, diagnosis: Diagnosis, now: float) -> None:
        if not has_otlp_ids(diagnosis):
            logger.warning("no span for diagnosis %r: its ids are not trace and span ids", diagnosis.id)
            return
        before = self._traced.get(diagnosis.id)
        after, spans = traced_after(diagnosis, before), Spans(diagnosis, self._settings, self._service, now)
        markers = list(spans.markers(before, after))
        # What cannot be encoded fails here, alone, and not later in a batch.
        self._encode([*markers, *spans.full()])
        self._unsent |= {id(span): span for span in markers}
        self._remember(diagnosis, after)

        self._settling.pop(diagnosis.id, None)
        if diagnosis.state == "resolved" and not after.is_complete:
            self._settling[diagnosis.id] = (now + self._settle_seconds(diagnosis, now), diagnosis)

    def finish(self) -> None:
        self._is_finished = True
        # The full spans say all that the unsent markers would.
        for key, span in list(self._unsent.items()):
            if (span.attributes or {})["schedwatch.span"] not in ("full", "workload"):
                del self._unsent[key]

    async def flush(self, now: float) -> None:
        due = [diagnosis for due_at, diagnosis in self._settling.values() if due_at <= now or self._is_finished]
        for diagnosis in [*due, *(self._open.values() if self._is_finished else ())]:
            self._unsent |= {id(span): span for span in Spans(diagnosis, self._settings, self._service, now).full()}
            self._settling.pop(diagnosis.id, None)
            traced = traced_after(diagnosis, self._traced.get(diagnosis.id))
            traced.is_complete = True
            self._remember(diagnosis, traced)
        await super().flush(now)

    def _encode(self, batch: list[ReadableSpan]) -> bytes:
        return bytes(encode_spans(batch).SerializeToString())

    def _remember(self, diagnosis: Diagnosis, traced: Traced) -> None:
        self._traced[diagnosis.id] = traced
        self._traced.move_to_end(diagnosis.id)
        if diagnosis.state == "firing" and not traced.is_complete:
            self._open[diagnosis.id] = diagnosis
        else:
            self._open.pop(diagnosis.id, None)
        while len(self._traced) > self._settings.backlog + len(self._open):
            self._traced.popitem(last=False)

    def _settle_seconds(self, diagnosis: Diagnosis, now: float) -> float:
        is_history = diagnosis.ended_at is None or now - diagnosis.ended_at.timestamp() > _HISTORY_AGE
        return min(self.delay_seconds, _HISTORY_SETTLE_SECONDS) if is_history else self.delay_seconds
