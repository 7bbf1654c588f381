"""OpenTelemetry's exporters, made to say why an export failed.

They return only success or failure, put the reason in their log, and take an HTTP redirect or a partial rejection for
success. They read the standard variables for headers, certificates, compression and the timeout themselves.
"""

import asyncio
import logging
import re
import threading
from collections.abc import Sequence
from http import HTTPStatus
from importlib import import_module
from typing import Any, NamedTuple

import requests
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from connectors.sinks.base import SinkError, SinkRejectedError, SinkSettingError
from connectors.sinks.endpoints import OtlpEndpoint, Signal, without_secrets

_INVALID = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
_GRPC_COMPLAINT = re.compile(r".*?StatusCode\.(\w+).*?[Ee]rror details: (.*)")
_EXPORTERS = "opentelemetry.exporter.otlp.proto"


class _Particulars(NamedTuple):
    name: str
    items: str
    module: str
    exporter: str
    response: Any


_SIGNALS = {
    "traces": _Particulars("OTLP", "spans", "trace_exporter", "OTLPSpanExporter", ExportTraceServiceResponse),
    "logs": _Particulars("OTLP logs", "log records", "log_exporter", "OTLPLogExporter", ExportLogsServiceResponse),
}


class _WatchedSession(requests.Session):
    outcome: requests.Response | Exception | None = None

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        try:
            self.outcome = super().send(request, **options)
        except Exception as error:
            self.outcome = error
            raise
        return self.outcome


class Export:
    def __init__(self, endpoint: OtlpEndpoint, signal: Signal) -> None:
        self._signal = _SIGNALS[signal]
        self.name = f"{self._signal.name}{'/gRPC' if endpoint.grpc else ''} at {without_secrets(endpoint.url)}"
        self._complaints: list[str] = []
        self._thread: int | None = None
        self._session = _WatchedSession()
        try:
            self._exporter = self._open_exporter(endpoint)
        except Exception as error:  # The gRPC exporter raises classes of its own for a bad variable.
            raise SinkSettingError(f"invalid OTEL_EXPORTER_OTLP_* variable: {error}") from error
        module = "grpc.exporter" if endpoint.grpc else f"http.{self._signal.module}"
        self._log = logging.getLogger(f"{_EXPORTERS}.{module}")
        # Ahead of the exporter's own filter, which hides a repeated failure.
        self._log.filters.insert(0, self._keep_complaint)

    async def send(self, items: Sequence[object]) -> None:
        self._complaints, self._session.outcome = [], None
        result = await asyncio.to_thread(self._export, items)
        if isinstance(outcome := self._session.outcome, Exception):
            raise SinkError(f"cannot reach {self.name}: {_innermost(outcome)}")
        if outcome is not None:
            self._check(outcome)
        if result.name != "SUCCESS":
            reason = _GRPC_COMPLAINT.sub(r"\1: \2", self._complaints[0]) if self._complaints else "the export failed"
            if reason.startswith("INVALID_ARGUMENT"):
                raise SinkRejectedError(f"{self.name} rejected {len(items)} {self._signal.items}: {reason}")
            raise SinkError(f"cannot reach {self.name}: {reason}")

    def close(self) -> None:
        self._exporter.shutdown()
        self._log.removeFilter(self._keep_complaint)

    def _export(self, items: Sequence[object]) -> Any:
        self._thread = threading.get_ident()
        try:
            return self._exporter.export(items)
        finally:
            self._thread = None

    def _check(self, response: requests.Response) -> None:
        if response.status_code >= HTTPStatus.MULTIPLE_CHOICES:
            failure = SinkRejectedError if response.status_code in _INVALID else SinkError
            raise failure(f"{self.name} answered {response.status_code} {' '.join(response.text[:300].split())!r}")
        try:
            partial = self._signal.response.FromString(response.content).partial_success
        except DecodeError:
            # Some receivers acknowledge in JSON or in plain text.
            return
        if count := getattr(partial, "rejected_" + self._signal.items.replace(" ", "_")):
            raise SinkRejectedError(f"{self.name} rejected {count} {self._signal.items}: {partial.error_message!r}")

    def _open_exporter(self, endpoint: OtlpEndpoint) -> Any:
        """Only the one that is needed is imported: gRPC alone takes a tenth of a second."""
        transport = "grpc" if endpoint.grpc else "http"
        module = import_module(f"{_EXPORTERS}.{transport}.{self._signal.module}")
        options = {"insecure": endpoint.url.startswith("http:")} if endpoint.grpc else {"session": self._session}
        return getattr(module, self._signal.exporter)(endpoint.url, **options)

    def _keep_complaint(self, record: logging.LogRecord) -> bool:
        """As a log filter, it keeps the record out of the log: the failure is reported once, by whoever retries."""
        if record.thread != self._thread:
            # Over gRPC, traces and logs share one logger.
            return True
        if record.levelno >= logging.WARNING:
            self._complaints.append(" ".join(record.getMessage().split()))
        return False


def _innermost(error: BaseException) -> str:
    """Such as "Connection refused", without the layers around it, which quote the URL."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(error)
