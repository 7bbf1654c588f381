"""One OTLP log record for each revision of a diagnosis, tied to its trace."""

from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs
from opentelemetry.logs import LogRecord, SeverityNumber
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.sdk.logs import ReadableLogRecord
from opentelemetry.trace import NonRecordingSpan, set_span_in_context

from connectors.sinks.endpoints import OtlpEndpoint
from connectors.sinks.filtering import Selection
from connectors.sinks.otlp_export import OtlpExport
from connectors.sinks.otlp_fields import SCOPE, OtlpFields, has_otlp_ids, service_resource, span_context, text
from connectors.sinks.settings import SinkSettings
from pipeline.model.diagnosis import Diagnosis

_SEVERITIES = {"info": SeverityNumber.INFO, "warning": SeverityNumber.WARN, "critical": SeverityNumber.ERROR}


class OtlpLogSink(OtlpExport[ReadableLogRecord]):
    items = "log records"
    response = ExportLogsServiceResponse

    def __init__(self, endpoint: OtlpEndpoint, settings: SinkSettings) -> None:
        super().__init__("OTLP logs", endpoint, "logs", Selection(settings.filters.logs))
        self._settings = settings
        self._service = service_resource()

    def accept(self, diagnosis: Diagnosis, now: float) -> None:
        fields = OtlpFields(diagnosis, self._settings, self._service, now)
        # That a problem has ended is no error.
        severity = diagnosis.severity if diagnosis.state == "firing" else "info"
        span = span_context(diagnosis.trace_id, diagnosis.id) if has_otlp_ids(diagnosis) else None
        record = LogRecord(
            timestamp=fields.end,
            context=span and set_span_in_context(NonRecordingSpan(span)),
            severity_text=severity,
            severity_number=_SEVERITIES[severity],
            body=text(diagnosis.summary),
            attributes=fields.attributes,
            event_name="schedwatch.diagnosis",
        )
        readable = ReadableLogRecord(record, fields.resource, SCOPE)
        # What cannot be encoded fails here, alone, and not later in a batch.
        self._encode([readable])
        self._unsent[diagnosis.id, diagnosis.revision] = readable

    def _encode(self, batch: list[ReadableLogRecord]) -> bytes:
        return bytes(encode_logs(batch).SerializeToString())
