"""What was decided about an episode, and last published of it. A diagnosis is made from this alone."""

from functools import lru_cache
from typing import Any

from msgspec import Struct, structs

from pipeline.model.diagnosis import Diagnosis, Evidence, Resolution, Severity
from pipeline.model.ids import diagnosis_id, trace_id
from pipeline.model.impact import Impact
from pipeline.model.kinds import Description, Finding
from pipeline.model.observations import Excerpt
from pipeline.model.secrets import mask
from pipeline.model.text import printable
from pipeline.model.times import later_of, to_datetime
from pipeline.model.waits import as_waits


class Decision(Struct, omit_defaults=True, gc=False):
    """The outcome of paging for one episode."""

    severity: Severity
    # The worst impact now, with those of its consequences, and the worst for which it has needed someone.
    impact: Impact | None = None
    peak_impact: Impact | None = None
    alerting: bool = False
    is_muted: bool = False
    is_over_limit: bool = False
    # An alert that lost its place gets none before then.
    displaced_until: float = 0.0
    # For a consequence: the ids of its cause and its root cause, and the kind of the root.
    caused_by: str | None = None
    root: str | None = None
    root_kind: str | None = None
    # For a cause: the namespaces of the workloads that it explains.
    namespaces: tuple[str, ...] = ()


class Publication(Struct, omit_defaults=True):
    revision: int
    finding: Finding
    description: Description
    decision: Decision
    peak_severity: Severity
    # The cluster's clock at this revision.
    time: float
    # When its cause, severity, confidence or alert last changed, if that was seen as it happened.
    changed_at: float | None = None
    # When its end was first known, while that end is not published yet.
    ending_since: float | None = None
    alerted_at: float | None = None

    def ended(self, now: float, resolution: Resolution) -> "Publication":
        """Its next revision, if its cluster is closed now."""
        finding = structs.replace(self.finding, ended=later_of(self.description.updated, now), resolution=resolution)
        decision = structs.replace(self.decision, alerting=False, is_over_limit=False)
        return structs.replace(self, revision=self.revision + 1, finding=finding, decision=decision)

    def as_diagnosis(self, cluster: str, key: str) -> Diagnosis:
        finding, description, decision = self.finding, self.description, self.decision
        id_, is_open = diagnosis_id(cluster, finding.kind, key), finding.ended is None
        summary = description.summary
        if is_open and decision.impact == "down" != description.facts.get("impact"):
            summary += " One of the waiting workloads has no available replica."
        if is_open and decision.is_muted:
            summary += " The cluster is marked as under maintenance."
        return Diagnosis(
            id=id_,
            revision=self.revision,
            cluster=cluster,
            scheduler=finding.scheduler,
            labels=description.labels,
            kind=finding.kind,
            cause=finding.cause,
            state="firing" if is_open else "resolved",
            resolution=finding.resolution,
            superseded_by=finding.superseded_by and diagnosis_id(cluster, finding.kind, finding.superseded_by),
            severity=decision.severity,
            peak_severity=self.peak_severity,
            alerting=decision.alerting,
            confidence=finding.confidence,
            subject=finding.subject,
            started_at=to_datetime(finding.started),
            updated_at=to_datetime(max(description.updated, finding.ended or 0.0)),
            changed_at=to_datetime(self.changed_at),
            alerted_at=to_datetime(self.alerted_at),
            ended_at=to_datetime(finding.ended),
            summary=summary,
            facts=self._facts(),
            waits=list(as_waits(description.waits, finding.ended)) if description.waits else [],
            evidence=list(map(_as_evidence, description.evidence)),
            fixes=description.fixes,
            caused_by=decision.caused_by,
            trace_id=trace_id(decision.root or id_),
        )

    def _facts(self) -> dict[str, Any]:
        """The kind's own facts, and those that only paging knows."""
        facts, decision = dict(self.description.facts), self.decision
        if self.peak_severity != "info":
            if decision.impact:
                facts["impact"] = decision.impact
            if decision.peak_impact != facts.get("impact"):
                facts["peak_impact"] = decision.peak_impact
        if decision.is_over_limit:
            facts["over_limit"] = True
        if decision.root_kind:
            facts["root_cause"] = decision.root_kind
        if decision.namespaces:
            facts["namespaces"] = sorted({*facts.get("namespaces", ()), *decision.namespaces})
        return facts


@lru_cache(maxsize=4096)
def _as_evidence(excerpt: Excerpt) -> Evidence:
    text = mask(printable(excerpt.text))
    return Evidence(to_datetime(excerpt.time), printable(excerpt.source), excerpt.line, text)
