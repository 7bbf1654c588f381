"""Works out where to send, from the settings and OpenTelemetry's variables. It imports no client, so it is quick."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal
from urllib.parse import SplitResult, urlsplit

from connectors.errors import UsageError

_GRPC_SCHEMES = {"grpc": "http", "grpcs": "https"}
_GRPC_PORT = 4317
_OTLP = "OTEL_EXPORTER_OTLP"

Signal = Literal["traces", "logs", "metrics"]


@dataclass(frozen=True)
class OtlpEndpoint:
    url: str
    grpc: bool


def alertmanager_endpoint(url: str) -> str:
    return _with_path(_split(url, "Alertmanager", ("http", "https")), "/api/v2/alerts")


def webhook_endpoint(url: str) -> str:
    try:
        return _split(url, "", ("http", "https")).geturl()
    except UsageError:
        # Any part of it may be a secret.
        raise UsageError("a webhook URL is http://HOST/PATH or https://HOST/PATH") from None


def otlp_endpoint(
    setting: str | None, environment: Mapping[str, str], signal: Signal = "traces"
) -> OtlpEndpoint | None:
    """None if neither the setting nor a variable names one."""

    def variable(name: str) -> str:
        return otlp_variable(environment, signal, name).lower()

    exact = None if setting else environment.get(f"{_OTLP}_{signal.upper()}_ENDPOINT")
    url = setting or exact or environment.get(f"{_OTLP}_ENDPOINT")
    if not url or (not setting and _is_switched_off(signal, environment, is_named=bool(exact))):
        return None

    protocol = variable("PROTOCOL")
    if protocol == "grpc" and "://" not in url:
        url = ("http://" if variable("INSECURE") == "true" else "https://") + url
    parts = _split(url, "OTLP", ("http", "https", *_GRPC_SCHEMES))
    if parts.scheme in _GRPC_SCHEMES or protocol == "grpc" or (not protocol and parts.port == _GRPC_PORT):
        if "@" in parts.netloc:
            raise UsageError("gRPC takes no credentials in the URL: set OTEL_EXPORTER_OTLP_HEADERS")
        return OtlpEndpoint(f"{_GRPC_SCHEMES.get(parts.scheme, parts.scheme)}://{parts.netloc}", grpc=True)
    if protocol not in ("", "http/protobuf"):
        raise UsageError(f"OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or grpc, got {protocol!r}")
    return OtlpEndpoint(exact or _with_path(parts, f"/v1/{signal}"), grpc=False)


def otlp_variable(environment: Mapping[str, str], signal: Signal, name: str) -> str:
    """The signal's own wins over the one for all signals."""
    return (environment.get(f"{_OTLP}_{signal.upper()}_{name}") or environment.get(f"{_OTLP}_{name}", "")).strip()


def without_secrets(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _is_switched_off(signal: Signal, environment: Mapping[str, str], *, is_named: bool) -> bool:
    """Many receivers of traces take no logs or metrics, so those have to be asked for."""
    usual = "otlp" if signal == "traces" or is_named else "none"
    exporter = environment.get(f"OTEL_{signal.upper()}_EXPORTER", "").strip().lower() or usual
    return exporter == "none" or environment.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"


def _split(url: str, service: str, schemes: tuple[str, ...]) -> SplitResult:
    try:
        parts = urlsplit(url)
        # Reading the port and encoding the host are what check them.
        if parts.scheme in schemes and parts.port != 0 and (parts.hostname or "").encode("idna"):
            return parts
    except ValueError:
        pass
    forms = f"SCHEME://HOST:PORT, with one of {', '.join(schemes)}"
    raise UsageError(f"an {service} URL is {forms}; got {url.rpartition('@')[2]!r}")


def _with_path(parts: SplitResult, path: str) -> str:
    return parts._replace(path=parts.path.rstrip("/").removesuffix(path) + path).geturl()
