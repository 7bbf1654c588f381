"""Traces over OTLP.

A span cannot be changed once it is sent. So a diagnosis gets markers while it lasts, and its full span only when it
has ended and stayed so.
"""

import logging
from collections import OrderedDict, deque
from itertools import islice

from opentelemetry.sdk.trace import ReadableSpan

from connectors.sinks.base import SinkRejectedError
from connectors.sinks.endpoints import OtlpEndpoint
from connectors.sinks.markers import Traced, markers_of, traced_after
from connectors.sinks.otlp_export import Export
from connectors.sinks.otlp_fields import has_otlp_ids
from connectors.sinks.settings import SinkSettings
from connectors.sinks.spans import SpanBuilder
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.times import HOUR

# Keeps a request of large spans under the 4 MiB that gRPC receivers accept by default.
_SPANS_PER_REQUEST = 25
# What ended this long ago comes from saved input or a backlog, so any further revision is right behind it.
_HISTORY_AGE = HOUR
_HISTORY_SETTLE_SECONDS = 5.0

logger = logging.getLogger(__name__)


def _is_full(span: ReadableSpan) -> bool:
    return (span.attributes or {})["schedwatch.span"] in ("full", "workload")


class OtlpSink:
    def __init__(self, endpoint: OtlpEndpoint, settings: SinkSettings) -> None:
        self._export = Export(endpoint, "traces")
        self.name = self._export.name
        self.delay_seconds = settings.settle_seconds
        self._remembered = settings.backlog
        self._builder = SpanBuilder(settings)
        # Least recently revised first. Forgetting one costs only a repeated marker.
        self._traced: OrderedDict[str, Traced] = OrderedDict()
        self._open: dict[str, Diagnosis] = {}
        self._settling: dict[str, tuple[float, Diagnosis]] = {}
        self._unsent: deque[ReadableSpan] = deque()
        self._is_finished = False

    @property
    def backlog(self) -> int:
        return len(self._unsent) + len(self._settling)

    def restore(self, diagnosis: Diagnosis, now: float) -> None:
        self._remember(diagnosis, is_complete=False)

    def accept(self, diagnosis: Diagnosis, now: float) -> None:
        if not has_otlp_ids(diagnosis):
            logger.warning("no span for diagnosis %r: its ids are not trace and span ids", diagnosis.id)
            return
        before = self._traced.get(diagnosis.id)
        markers = list(markers_of(diagnosis, before, self._builder, now))
        # What cannot be encoded fails here, alone, and not later in a batch.
        self._export.encode([*markers, *self._builder.full(diagnosis, now)])
        self._unsent.extend(markers)
        is_complete = before is not None and before.is_complete and before.trace_id == diagnosis.trace_id
        self._remember(diagnosis, is_complete)

        self._settling.pop(diagnosis.id, None)
        if diagnosis.state == "resolved" and not is_complete:
            self._settling[diagnosis.id] = (now + self._settle_seconds(diagnosis, now), diagnosis)

    def finish(self) -> None:
        self._is_finished = True
        # The full spans say all that the unsent markers would.
        self._unsent = deque(filter(_is_full, self._unsent))

    async def flush(self, now: float) -> None:
        self._complete_what_is_due(now)
        rejection = None
        while batch := list(islice(self._unsent, _SPANS_PER_REQUEST)):
            try:
                await self._export.send(batch)
            except SinkRejectedError as error:
                rejection = error
            for _ in batch:
                self._unsent.popleft()
        if rejection:
            raise rejection

    async def probe(self) -> None:
        await self._export.send([])

    async def close(self) -> None:
        await self._export.close()

    def _remember(self, diagnosis: Diagnosis, is_complete: bool) -> None:
        self._traced[diagnosis.id] = traced_after(diagnosis, self._traced.get(diagnosis.id), is_complete=is_complete)
        self._traced.move_to_end(diagnosis.id)
        if diagnosis.state == "firing" and not is_complete:
            self._open[diagnosis.id] = diagnosis
        else:
            self._open.pop(diagnosis.id, None)
        while len(self._traced) > self._remembered + len(self._open):
            self._traced.popitem(last=False)

    def _settle_seconds(self, diagnosis: Diagnosis, now: float) -> float:
        is_history = diagnosis.ended_at is None or now - diagnosis.ended_at.timestamp() > _HISTORY_AGE
        return min(self.delay_seconds, _HISTORY_SETTLE_SECONDS) if is_history else self.delay_seconds

    def _complete_what_is_due(self, now: float) -> None:
        due = [diagnosis for due_at, diagnosis in self._settling.values() if due_at <= now or self._is_finished]
        for diagnosis in [*due, *(self._open.values() if self._is_finished else ())]:
            self._unsent.extend(self._builder.full(diagnosis, now))
            self._settling.pop(diagnosis.id, None)
            self._remember(diagnosis, is_complete=True)
