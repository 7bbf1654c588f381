"""A diagnosis: one episode of one problem, as it is printed, stored on the topic and given to the sinks."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

Severity = Literal["info", "warning", "critical"]
Confidence = Literal["confirmed", "likely"]
Resolution = Literal["recovered", "deleted", "expired", "retired", "superseded"]

SEVERITY_RANK: dict[Severity, int] = {"info": 0, "warning": 1, "critical": 2}


def most_severe(*severities: Severity) -> Severity:
    return max(severities, key=SEVERITY_RANK.__getitem__)


class Subject(Struct, frozen=True):
    kind: str | None = None
    namespace: str | None = None
    name: str | None = None


class Evidence(Struct, frozen=True):
    time: datetime | None
    source: str
    line: int | None
    text: str


class Fix(Struct, frozen=True):
    summary: str
    command: str | None = None
    manifest: str | None = None


class Diagnosis(Struct, kw_only=True):
    """docs/diagnosis.schema.json describes each field."""

    schema: int = 1
    id: str
    revision: int
    cluster: str | None
    scheduler: str | None
    labels: dict[str, str]
    kind: str
    cause: str
    state: Literal["firing", "resolved"]
    resolution: Resolution | None
    superseded_by: str | None
    severity: Severity
    peak_severity: Severity
    # Firing, above info, and not held back by a cause that is firing with at least this severity.
    alerting: bool
    confidence: Confidence
    subject: Subject
    started_at: datetime | None
    updated_at: datetime | None
    ended_at: datetime | None
    summary: str
    facts: dict[str, Any]
    evidence: list[Evidence]
    fixes: list[Fix]
    caused_by: str | None
    trace_id: str
