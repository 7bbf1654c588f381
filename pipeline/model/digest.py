"""What the fleet stage needs of a diagnosis and of a cluster. It is stored, so a new field needs a default."""

from msgspec import Struct

from pipeline.model.diagnosis import Diagnosis, Fix, Severity, Subject
from pipeline.model.impact import Impact

_MOST_FIXES = 2


class Digest(Struct, omit_defaults=True, kw_only=True):
    id: str
    revision: int
    cluster: str
    scheduler: str | None
    labels: dict[str, str] = {}
    kind: str
    cause: str
    subject: Subject
    # Equal where two clusters have the same problem. None if this is no problem of its own.
    problem: str | None
    # It has no alert of its own: its cause has it, or it is over its cluster's limit.
    is_consequence: bool = False
    firing: bool
    severity: Severity
    impact: Impact | None = None
    started: float | None
    ended: float | None
    changed: float | None = None
    summary: str
    fixes: list[Fix] = []
    trace_id: str

    @property
    def sender(self) -> str:
        """The name that its collector speaks for. One collector can report any number of namesakes, `NAME~UID`."""
        return self.cluster.partition("~")[0]


def digest_of(diagnosis: Diagnosis) -> Digest | None:
    """None for what never needed anybody, and so can be no part of a fleet incident."""
    if diagnosis.cluster is None or diagnosis.peak_severity == "info":
        return None
    return Digest(
        id=diagnosis.id,
        revision=diagnosis.revision,
        cluster=diagnosis.cluster,
        scheduler=diagnosis.scheduler,
        labels=diagnosis.labels,
        kind=diagnosis.kind,
        cause=diagnosis.cause,
        subject=diagnosis.subject,
        problem=None if diagnosis.superseded_by else diagnosis.facts.get("problem"),
        is_consequence=not diagnosis.alerting and bool(diagnosis.caused_by or diagnosis.facts.get("over_limit")),
        firing=diagnosis.state == "firing",
        severity=diagnosis.severity,
        impact=diagnosis.impact_label,
        started=diagnosis.started_at.timestamp() if diagnosis.started_at else None,
        ended=diagnosis.ended_at.timestamp() if diagnosis.ended_at else None,
        changed=diagnosis.changed_at.timestamp() if diagnosis.changed_at else None,
        summary=diagnosis.summary,
        fixes=diagnosis.fixes[:_MOST_FIXES],
        trace_id=diagnosis.trace_id,
    )


class ClusterProfile(Struct, frozen=True, omit_defaults=True, kw_only=True):
    cluster: str
    labels: dict[str, str] = {}
    scheduler_version: str | None = None
    # When that version replaced another, and when the effective configuration last changed.
    upgraded_at: float | None = None
    reconfigured_at: float | None = None
    # The cluster's clock when the profile was taken; None if its input has no times.
    time: float | None = None
    # How far its clock is ahead of the workers', in seconds.
    clock_offset: float = 0.0
    # False for saved input.
    live: bool = False
    # A collector is expected, or runs, and has not read anything of it yet.
    is_unreached: bool = False
    # The cluster was retired, or its saved input has expired: forget it.
    gone: bool = False
