"""What a detector concludes about one episode: a finding, which decides who is paged, and its description."""

from typing import Any, NamedTuple

from msgspec import Struct

from pipeline.model.diagnosis import Confidence, Fix, Resolution, Severity, Subject
from pipeline.model.impact import Impact
from pipeline.model.observations import Excerpt
from pipeline.model.workloads import Workload


class Scope(Struct, frozen=True, omit_defaults=True):
    """What a finding touches. A link between two kinds names the part that cause and effect must have in common."""

    workloads: tuple[Workload, ...] = ()
    # The namespaces stand in only where the workloads are not known.
    namespaces: tuple[str, ...] = ()


class Finding(Struct, omit_defaults=True):
    """A finding is cheap to make and compare. Words and counts are in the description, which is made when needed."""

    cause: str
    severity: Severity
    subject: Subject
    scheduler: str | None = None
    # Whose problem it is: a scheduler's name, else a service account, "descheduler", or None for any.
    actor: str | None = None
    scope: Scope = Scope()
    impact: Impact | None = None
    confidence: Confidence = "confirmed"
    # The lowest severity that it has while one of its consequences is above info.
    severity_with_effects: Severity = "info"
    # Only a finding that stops a scheduler, or keeps pods waiting, is taken for the cause of another.
    can_explain: bool = False
    # Its consequences stay at info while it does: a pod may wait for as long as its volume may take.
    excuses_consequences: bool = False
    # A change of this text is published at once. Other details wait for a pause.
    outline: str = ""
    # The rest is filled in from the episode.
    kind: str = ""
    started: float = 0.0
    ended: float | None = None
    resolution: Resolution | None = None
    superseded_by: str | None = None


class Facts(Struct, kw_only=True):
    """The base of each kind's facts."""


class Advice(NamedTuple):
    """What every kind tells the reader."""

    summary: str
    fixes: list[Fix]
    facts: Facts = Facts()


class Description(Struct, omit_defaults=True):
    summary: str
    updated: float
    evidence: list[Excerpt]
    fixes: list[Fix] = []
    facts: dict[str, Any] = {}
    labels: dict[str, str] = {}
