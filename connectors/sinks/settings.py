"""The `sinks` section of the settings. docs/sinks.md describes each key."""

from typing import Annotated

from msgspec import Meta, Struct

from pipeline.model.diagnosis import Severity

Duration = Annotated[float, Meta(gt=0, le=86_400)]
HeaderName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]+\Z")]
HeaderValue = Annotated[str, Meta(pattern=r"\A[ -~]*\Z")]


class SinkFilter(Struct, frozen=True, forbid_unknown_fields=True):
    """All that is given must hold. Names and label values are shell patterns."""

    min_severity: Severity = "info"
    kinds: tuple[str, ...] = ()
    clusters: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    labels: dict[str, str] = {}


class SinkFilters(Struct, frozen=True, forbid_unknown_fields=True):
    alertmanager: SinkFilter = SinkFilter()
    traces: SinkFilter = SinkFilter()
    logs: SinkFilter = SinkFilter()
    webhook: SinkFilter = SinkFilter()
    # For one Alertmanager or webhook, in place of the filter of its sort.
    by_url: dict[str, SinkFilter] = {}


class SinkSettings(Struct, frozen=True, forbid_unknown_fields=True):
    # Where people open the fleet page. It goes into every alert, so it may hold no credentials.
    page_url: Annotated[str, Meta(pattern=r"\Ahttps?://[^\s/?#@<>]+(/[^\s?#<>]*)?\Z")] | None = None
    runbook_url: str | None = None
    # Such as http://jaeger:16686/trace/{trace_id}.
    trace_url: Annotated[str, Meta(pattern=r"^https?://.*\{trace_id\}")] | None = None
    # So that a team which routes by its namespace hears of its workload, though the cause has the page.
    alert_consequences: bool = False
    # Whether Alertmanager is sent the watchdog.
    watchdog: bool = True
    resend_seconds: Duration = 60.0
    alert_lifetime_seconds: Duration = 240.0
    alertmanager_timeout_seconds: Duration = 10.0
    # A resolved diagnosis can fire again for two minutes, and a span cannot be taken back.
    settle_seconds: Duration = 150.0
    backlog: Annotated[int, Meta(ge=1)] = 10_000
    otlp_logs: str | None = None
    otlp_metrics: str | None = None
    otlp_metrics_seconds: Duration = 30.0
    webhook_headers: dict[HeaderName, HeaderValue] = {}
    webhook_timeout_seconds: Duration = 10.0
    filters: SinkFilters = SinkFilters()

    def __post_init__(self) -> None:
        if self.alert_lifetime_seconds <= self.resend_seconds:
            raise ValueError("alert_lifetime_seconds must exceed resend_seconds, or alerts would lapse in between")
