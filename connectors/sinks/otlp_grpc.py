"""OTLP over gRPC."""

import asyncio
from pathlib import Path
from urllib.parse import urlsplit

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from connectors.proxies import proxy_for
from connectors.retrying import requested_wait
from connectors.sinks.base import SinkError, SinkRejectedError
from connectors.sinks.otlp_export import OtlpOptions

# By the OTLP specification. RESOURCE_EXHAUSTED is retryable too, but only if the server says when.
_RETRYABLE = ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS")
_SERVICES = {"traces": "trace.v1.TraceService", "logs": "logs.v1.LogsService", "metrics": "metrics.v1.MetricsService"}
_COMPRESSIONS = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}


class GrpcTransport:
    def __init__(self, url: str, name: str, options: OtlpOptions) -> None:
        self._name = name
        self._options = options
        target = urlsplit(url).netloc
        # gRPC tunnels through the proxy for HTTPS, with or without TLS.
        proxy = proxy_for(f"https://{target}")
        settings = [
            ("grpc.http_proxy", proxy) if proxy else ("grpc.enable_http_proxy", 0),
            # By default it would wait up to two minutes before it connects again.
            ("grpc.max_reconnect_backoff_ms", 5000),
        ]
        compression = _COMPRESSIONS.get(options.compression)
        if url.startswith("https:"):
            files = (options.ca_file, options.key_file, options.cert_file)
            credentials = grpc.ssl_channel_credentials(*(Path(file).read_bytes() if file else None for file in files))
            self._channel = grpc.secure_channel(target, credentials, settings, compression)
        else:
            self._channel = grpc.insecure_channel(target, settings, compression)
        self._export = self._channel.unary_unary(f"/opentelemetry.proto.collector.{_SERVICES[options.signal]}/Export")

    async def send(self, request: bytes) -> bytes:
        timeout, headers = self._options.timeout_seconds, tuple(self._options.headers.items())
        try:
            answer: bytes = await asyncio.to_thread(self._export, request, timeout, headers)
        except grpc.RpcError as error:
            code, wait = error.code(), _retry_delay(error)
            reason = f"{code.name}: {' '.join((error.details() or '')[:300].split())}"
            if code.name in _RETRYABLE or (code == grpc.StatusCode.RESOURCE_EXHAUSTED and wait is not None):
                raise SinkError(f"cannot reach {self._name}: {reason}", wait) from error
            raise SinkRejectedError(f"{self._name} refused the request: {reason}") from error
        return answer

    async def close(self) -> None:
        self._channel.close()


def _retry_delay(error: grpc.RpcError) -> float | None:
    trailers = dict(error.trailing_metadata() or ())
    try:
        details = Status.FromString(trailers.get("grpc-status-details-bin", b"")).details
    except DecodeError:
        return None
    info = RetryInfo()
    is_given = any(detail.Unpack(info) for detail in details)
    return requested_wait(info.retry_delay.seconds + info.retry_delay.nanos / 1e9) if is_given else None
