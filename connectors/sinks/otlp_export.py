"""Sends spans or log records, and decides from the response whether they are to be sent again.

OpenTelemetry's SDK builds and encodes them. Its exporters are not used: they return only success or failure, and take
a redirect or a partial rejection for success.
"""

import gzip
import os
import ssl
import zlib
from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import urlsplit

from google.protobuf.message import DecodeError
from opentelemetry.util.re import parse_env_headers

from connectors.errors import UsageError
from connectors.sinks.base import Item, QueueSink, SinkRejectedError
from connectors.sinks.endpoints import OtlpEndpoint, Signal, otlp_variable, without_secrets
from connectors.sinks.filtering import Selection
from connectors.sinks.posting import Poster
from connectors.tls import trusting

if TYPE_CHECKING:
    from connectors.sinks.otlp_grpc import GrpcTransport

# The OTLP specification allows trying again after these four statuses only.
_FINAL = set(range(1000)) - {429, 502, 503, 504}


class OtlpOptions:
    """OpenTelemetry's standard variables for how to send, in the sense that its Python exporters give them."""

    def __init__(self, signal: Signal) -> None:
        self.signal = signal
        self.compression = self._variable("COMPRESSION").lower() or "none"
        if self.compression not in ("none", "gzip", "deflate"):
            raise invalid_variable("COMPRESSION", f"it must be none, gzip or deflate, got {self.compression!r}")
        try:
            self.timeout_seconds = float(timeout := self._variable("TIMEOUT") or 10)
        except ValueError:
            raise invalid_variable("TIMEOUT", f"it must be a number of seconds, got {timeout!r}") from None
        self.headers = parse_env_headers(self._variable("HEADERS"), liberal=True)
        self.ca_file = self._file("CERTIFICATE")
        self.cert_file = self._file("CLIENT_CERTIFICATE")
        self.key_file = self._file("CLIENT_KEY")

    def _variable(self, name: str) -> str:
        return otlp_variable(os.environ, self.signal, name)

    def _file(self, name: str) -> str | None:
        if (path := self._variable(name)) and not Path(path).is_file():
            raise invalid_variable(name, f"there is no file {path}")
        return path or None


def invalid_variable(name: str, problem: str) -> UsageError:
    return UsageError(f"invalid OTEL_EXPORTER_OTLP_* variable: {name}: {problem}")


class OtlpExport(QueueSink[Item]):
    # A request of this many large spans stays under the 4 MiB that gRPC receivers accept by default.
    batch_size = 25
    # The items' name in a message, and the protobuf type of the response.
    items: ClassVar[str]
    response: ClassVar[Any]
    _transport: "GrpcTransport | HttpTransport"

    def __init__(self, title: str, endpoint: OtlpEndpoint, signal: Signal, selection: Selection) -> None:
        super().__init__(f"{title}{'/gRPC' if endpoint.grpc else ''} at {without_secrets(endpoint.url)}", selection)
        # gRPC is imported only when it is needed, since that takes a tenth of a second.
        if endpoint.grpc:
            from connectors.sinks.otlp_grpc import GrpcTransport

            self._transport = GrpcTransport(endpoint.url, self.name, OtlpOptions(signal))
        else:
            self._transport = HttpTransport(endpoint.url, self.name, OtlpOptions(signal))

    @abstractmethod
    def _encode(self, batch: list[Item]) -> bytes: ...

    async def probe(self) -> None:
        await self._send([])

    async def _send(self, batch: list[Item]) -> None:
        response = await self._transport.send(self._encode(batch))
        try:
            partial = self.response.FromString(response).partial_success
        except DecodeError:
            # Some receivers acknowledge in JSON or in plain text.
            return
        if count := getattr(partial, "rejected_" + self.items.replace(" ", "_")):
            raise SinkRejectedError(f"{self.name} rejected {count} {self.items}: {partial.error_message!r}")


class HttpTransport(Poster):
    def __init__(self, url: str, name: str, options: OtlpOptions) -> None:
        self._compression = options.compression
        self._headers = {"content-type": "application/x-protobuf", "user-agent": "schedwatch", **options.headers}
        if options.compression != "none":
            self._headers["content-encoding"] = options.compression
        if "@" in urlsplit(url).netloc:
            # Credentials in the URL win.
            self._headers.pop("authorization", None)
        super().__init__(url, name, options.timeout_seconds, _tls(options) if url.startswith("https:") else None)

    async def send(self, request: bytes) -> bytes:
        if self._compression != "none":
            request = gzip.compress(request) if self._compression == "gzip" else zlib.compress(request)
        return await self.request("POST", _FINAL, data=request, headers=self._headers)


def _tls(options: OtlpOptions) -> ssl.SSLContext:
    try:
        context = trusting(options.ca_file)
        if options.cert_file:
            # With no passphrase given, OpenSSL would ask the terminal for one.
            context.load_cert_chain(options.cert_file, options.key_file, password="")
    except OSError as error:
        raise invalid_variable("CERTIFICATE, CLIENT_CERTIFICATE or CLIENT_KEY", str(error)) from error
    return context
