"""A diagnosis: one episode of one problem, as it is printed, stored on the topic and given to the sinks."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Severity = Literal["info", "warning", "critical"]
Confidence = Literal["confirmed", "likely"]
Resolution = Literal["recovered", "deleted", "expired", "retired", "superseded"]

SEVERITY_RANK: dict[Severity, int] = {"info": 0, "warning": 1, "critical": 2}


def most_severe(*severities: Severity) -> Severity:
    return max(severities, key=SEVERITY_RANK.__getitem__)


def _about(description: str, **json_schema: object) -> Meta:
    """For the JSON Schema only: nothing that is stored is checked against it."""
    return Meta(description=description, extra_json_schema=json_schema)


class Subject(Struct, frozen=True):
    kind: str | None = None
    namespace: str | None = None
    name: str | None = None


class Evidence(Struct, frozen=True):
    time: Annotated[datetime | None, _about("Null where the input gives no time.", format="date-time")]
    source: str
    line: Annotated[int | None, _about("Its line in the file, if known.", minimum=1)]
    text: str


class Fix(Struct, frozen=True):
    summary: Annotated[str, _about("What to do.", minLength=1)]
    command: str | None = None
    manifest: str | None = None
    # Of the fixes for which this is true, any one is enough.
    alternative: bool = False


_UTC = {"format": "date-time", "pattern": "Z$"}


class Wait(Struct, frozen=True, omit_defaults=True):
    workload: Annotated[str, _about("As NAMESPACE/NAME.")]
    since: Annotated[datetime | None, _about("Null where the input gives no time.", **_UTC)]
    until: Annotated[datetime | None, _about("Absent while it waits.", **_UTC)] = None
    was_down: Annotated[bool, _about("Whether it had no available replica meanwhile.")] = False


class Diagnosis(Struct, kw_only=True):
    """One episode of one problem. Consumers must tolerate new fields, kinds and causes."""

    schema: Annotated[int, _about("The version of this format.", const=1)] = 1
    id: Annotated[
        str, _about("Derived from the input. It survives revisions, restarts and replays.", pattern="^[0-9a-f]{16}$")
    ]
    revision: Annotated[int, _about("Rises with each change. Keep the highest.", minimum=1)]
    cluster: Annotated[str | None, _about("Null for a fleet incident and the watchdog.")]
    scheduler: Annotated[str | None, _about("Null where unknown.")]
    labels: Annotated[
        dict[str, str], _about("The collector's, and those passed through from the namespace and the workload.")
    ]
    kind: Annotated[str, _about("Later releases may add kinds and causes.")]
    cause: Annotated[str, _about("One of its kind's, or of a site rule. For a fleet incident, its members' kind.")]
    state: Literal["firing", "resolved"]
    resolution: Resolution | None
    superseded_by: Annotated[str | None, _about("The id that absorbed this one.")]
    severity: Annotated[Severity, _about("Now; once resolved, as it last was.")]
    peak_severity: Annotated[Severity, _about("The highest that it reached.")]
    alerting: Annotated[
        bool, _about("Whether it has an alert now: firing, above info, and held back by neither a cause nor a limit.")
    ]
    confidence: Annotated[Confidence, _about("If likely, the summary says what would settle it.")]
    subject: Annotated[Subject, _about("What it is about, as far as known.")]
    started_at: Annotated[datetime | None, _about("Null where the input gives no time.", **_UTC)]
    updated_at: Annotated[datetime | None, _about("The time of its latest evidence.", **_UTC)]
    changed_at: Annotated[
        datetime | None,
        _about(
            "When its cause, severity, confidence or alert last changed while it fired. Null for saved input.", **_UTC
        ),
    ] = None
    alerted_at: Annotated[datetime | None, _about("When it first had the alert. Null for saved input.", **_UTC)] = None
    ended_at: Annotated[datetime | None, _about("Null until it has ended.", **_UTC)]
    summary: Annotated[str, _about("For someone woken at night.", minLength=1)]
    facts: Annotated[dict[str, Any], _about("Figures and names, by kind. `problem` is equal across clusters.")]
    waits: Annotated[
        list[Wait], _about("The workloads that waited for it, unless each has a diagnosis of its own.")
    ] = []
    evidence: Annotated[list[Evidence], _about("A sample of the input behind it.", minItems=1, maxItems=10)]
    fixes: Annotated[list[Fix], _about("Printed, never run.")]
    caused_by: Annotated[str | None, _about("The id of the diagnosis that explains this one.")]
    trace_id: Annotated[
        str, _about("The trace of its incident. It changes if a cause is found late.", pattern="^[0-9a-f]{32}$")
    ]

    @property
    def is_of_the_fleet(self) -> bool:
        """Whether it stands for members on several clusters."""
        return self.cluster is None and not self.is_watchdog

    @property
    def is_watchdog(self) -> bool:
        return self.kind == "watchdog"

    @property
    def problem_kind(self) -> tuple[str, str]:
        """Its kind and cause, or those that its members share."""
        return (self.cause, self.facts.get("member_cause", "")) if self.is_of_the_fleet else (self.kind, self.cause)

    @property
    def impact_label(self) -> Any:
        """The worst impact for which it has needed someone. An alert's label must not fall and rise again."""
        return self.facts.get("peak_impact", self.facts.get("impact"))

    @property
    def is_held_back(self) -> bool:
        """Whether it needs someone, and leaves the alert to its cause."""
        is_due = self.state == "firing" and self.severity != "info" and not self.alerting
        return is_due and self.caused_by is not None and not self.facts.get("over_limit")
