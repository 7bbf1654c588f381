"""OpenTelemetry's exporters, made to say why an export failed.

They return only success or failure, put the reason in their log, and take an HTTP redirect or a partial rejection for
success. They read the standard variables for headers, certificates, compression and the timeout themselves.
"""

import asyncio
import logging
import re
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import requests
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from connectors.sinks.base import SinkError, SinkRejectedError, SinkSettingError
from connectors.sinks.endpoints import OtlpEndpoint, without_secrets

_INVALID = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
_GRPC_COMPLAINT = re.compile(r".*?StatusCode\.(\w+).*?[Ee]rror details: (.*)")


class _WatchedSession(requests.Session):
    outcome: requests.Response | Exception | None = None

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        try:
            self.outcome = super().send(request, **options)
        except Exception as error:
            self.outcome = error
            raise
        return self.outcome


class SpanExport:
    def __init__(self, endpoint: OtlpEndpoint) -> None:
        self.name = f"OTLP{'/gRPC' if endpoint.grpc else ''} at {without_secrets(endpoint.url)}"
        self._complaints: list[str] = []
        self._session = _WatchedSession()
        try:
            self._exporter = self._grpc(endpoint.url) if endpoint.grpc else self._http(endpoint.url)
        except Exception as error:  # The gRPC exporter raises classes of its own for a bad variable.
            raise SinkSettingError(f"invalid OTEL_EXPORTER_OTLP_* variable: {error}") from error
        module = "grpc.exporter" if endpoint.grpc else "http.trace_exporter"
        self._log = logging.getLogger(f"opentelemetry.exporter.otlp.proto.{module}")
        # Ahead of the exporter's own filter, which hides a repeated failure.
        self._log.filters.insert(0, self._keep_complaint)

    async def send(self, spans: Sequence[ReadableSpan]) -> None:
        self._complaints, self._session.outcome = [], None
        result = await asyncio.to_thread(self._exporter.export, spans)
        if isinstance(outcome := self._session.outcome, Exception):
            raise SinkError(f"cannot reach {self.name}: {_innermost(outcome)}")
        if outcome is not None:
            self._check(outcome)
        if result is not SpanExportResult.SUCCESS:
            reason = _GRPC_COMPLAINT.sub(r"\1: \2", self._complaints[0]) if self._complaints else "the export failed"
            if reason.startswith("INVALID_ARGUMENT"):
                raise SinkRejectedError(f"{self.name} rejected {len(spans)} spans: {reason}")
            raise SinkError(f"cannot reach {self.name}: {reason}")

    def close(self) -> None:
        self._exporter.shutdown()
        self._log.removeFilter(self._keep_complaint)

    def _check(self, response: requests.Response) -> None:
        if response.status_code >= HTTPStatus.MULTIPLE_CHOICES:
            failure = SinkRejectedError if response.status_code in _INVALID else SinkError
            raise failure(f"{self.name} answered {response.status_code} {' '.join(response.text[:300].split())!r}")
        try:
            partial = ExportTraceServiceResponse.FromString(response.content).partial_success
        except DecodeError:
            # Some receivers acknowledge in JSON or in plain text.
            return
        if partial.rejected_spans:
            raise SinkRejectedError(f"{self.name} rejected {partial.rejected_spans} spans: {partial.error_message!r}")

    def _grpc(self, url: str) -> SpanExporter:
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter

        return OTLPSpanExporter(url, insecure=url.startswith("http:"))

    def _http(self, url: str) -> SpanExporter:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        return OTLPSpanExporter(url, session=self._session)

    def _keep_complaint(self, record: logging.LogRecord) -> bool:
        """As a log filter, it keeps the record out of the log: the failure is reported once, by whoever retries."""
        if record.levelno >= logging.WARNING:
            self._complaints.append(" ".join(record.getMessage().split()))
        return False


def _innermost(error: BaseException) -> str:
    """Such as "Connection refused", without the layers around it, which quote the URL."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(error)
