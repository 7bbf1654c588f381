"""OpenTelemetry's standard variables for how to send, in the sense that its Python exporters give them."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from opentelemetry.util.re import parse_env_headers

from connectors.errors import UsageError
from connectors.sinks.endpoints import Signal, otlp_variable

_COMPRESSIONS = ("none", "gzip", "deflate")


class OtlpOptions(NamedTuple):
    headers: Mapping[str, str]
    timeout_seconds: float
    compression: str
    ca_file: str | None
    cert_file: str | None
    key_file: str | None


def otlp_options(environment: Mapping[str, str], signal: Signal) -> OtlpOptions:
    def variable(name: str) -> str:
        return otlp_variable(environment, signal, name)

    def file(name: str) -> str | None:
        if (path := variable(name)) and not Path(path).is_file():
            raise invalid_variable(name, f"there is no file {path}")
        return path or None

    if (compression := variable("COMPRESSION").lower() or "none") not in _COMPRESSIONS:
        raise invalid_variable("COMPRESSION", f"it must be none, gzip or deflate, got {compression!r}")
    try:
        timeout_seconds = float(variable("TIMEOUT") or 10)
    except ValueError:
        raise invalid_variable("TIMEOUT", f"it must be a number of seconds, got {variable('TIMEOUT')!r}") from None
    headers = parse_env_headers(variable("HEADERS"), liberal=True)
    files = file("CERTIFICATE"), file("CLIENT_CERTIFICATE"), file("CLIENT_KEY")
    return OtlpOptions(headers, timeout_seconds, compression, *files)


def invalid_variable(name: str, problem: str) -> UsageError:
    return UsageError(f"invalid OTEL_EXPORTER_OTLP_* variable: {name}: {problem}")
