"""The `sinks` section of the settings. docs/sinks.md describes each key."""

from typing import Annotated

from msgspec import Meta, Struct

Duration = Annotated[float, Meta(gt=0, le=86_400)]


class SinkSettings(Struct, frozen=True, forbid_unknown_fields=True):
    runbook_url: str = "docs/diagnoses.md"
    resend_seconds: Duration = 60.0
    alert_lifetime_seconds: Duration = 240.0
    alertmanager_timeout_seconds: Duration = 10.0
    # A resolved diagnosis can fire again for two minutes, and a span cannot be taken back.
    settle_seconds: Duration = 150.0
    backlog: Annotated[int, Meta(ge=1)] = 10_000

    def __post_init__(self) -> None:
        if self.alert_lifetime_seconds <= self.resend_seconds:
            raise ValueError("alert_lifetime_seconds must exceed resend_seconds, or alerts would lapse in between")
