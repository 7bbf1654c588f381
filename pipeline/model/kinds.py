"""What a kind of diagnosis declares, and what its detector finds. Paging, sinks and views know it only by this."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from msgspec import Struct

from pipeline.model.diagnosis import Confidence, Fix, Resolution, Severity, Subject
from pipeline.model.ids import fingerprint
from pipeline.model.impact import Impact
from pipeline.model.observations import Excerpt
from pipeline.model.waits import WaitSpans
from pipeline.model.workloads import Workload

_LONGEST_PROBLEM = 120
_NUMBERS_AND_IDS = re.compile(r"0x[0-9a-f]+|\b[0-9a-f-]{16,}\b|\b\d[\d.:TZ-]*")

# Lists of causes that the links of several kinds use, each in order of preference.
API_SERVER = "apiserver_unreachable"
REFUSED_CALLS = (API_SERVER, "auth_failed", "rbac_denied")
CANNOT_START = ("scheduler_config", "scheduler_crash", "missing_object", "auth_failed", "api_missing", "rbac_denied")

FactsT = TypeVar("FactsT", bound="Facts")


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
    waits: WaitSpans = {}


class DeclarationError(ValueError):
    """A kind, a cause or a link is misspelt, or contradicts another."""


@dataclass(frozen=True)
class CauseSpec:
    name: str
    # The problem in a few plain words, as a title.
    headline: str
    muted_by_maintenance: bool = False
    # A root cause is usually raised to the severity of its consequences, so that it is the one to page.
    keeps_own_severity: bool = False
    # As on a kind, for this cause alone.
    is_limited: bool = False


@dataclass(frozen=True)
class Link:
    """What can explain what. Each name is a `kind` or a `kind/cause`, and is checked when the registry is imported."""

    effect: str
    # The possible causes, in order of preference.
    causes: tuple[str, ...]
    # What the two must have in common: the actor, or a member of this part of their scopes.
    same: Literal["actor", "workloads", "namespaces"] = "actor"
    # How long after its cause has ended the effect may still begin, and how long before the cause is first seen.
    after: float = 0.0
    before: float = 1.0
    # A cause that began later counts too, if it is what keeps the effect going.
    sustains: bool = False


def same_subject(finding: Finding, _facts: Facts) -> str | None:
    subject = finding.subject
    return subject.name and "/".join(filter(None, (subject.namespace, subject.name)))


def same_cause(_finding: Finding, _facts: Facts) -> str | None:
    return ""


def never_the_same(_finding: Finding, _facts: Facts) -> str | None:
    return None


def without_numbers(error: str) -> str:
    """An error without the ports, addresses, times and ids in which two clusters would differ."""
    return _NUMBERS_AND_IDS.sub("#", error)


@dataclass(frozen=True)
class KindSpec(Generic[FactsT]):
    name: str
    causes: tuple[CauseSpec, ...]
    facts: type[FactsT]
    # What must be equal, besides the cause, for two clusters to have one problem. None if there is no telling.
    fleet_key: Callable[[Finding, FactsT], str | None] = same_subject
    # What explains this kind, and what it explains.
    links: tuple[Link, ...] = ()
    muted_by_maintenance: bool = False
    # A cluster can have one for each workload, so its alerts count towards the limit.
    is_limited: bool = False
    # Its subject is a workload, unless it is of one of the `shared_subjects`, which several workloads wait for.
    is_about_a_workload: bool = False
    shared_subjects: tuple[str, ...] = ()
    # It stands for the pods of one workload, so views list it as a row beneath its cause.
    is_a_waiting_workload: bool = False
    # Each workload in its facts has a diagnosis of its own.
    lists_diagnosed_workloads: bool = False
    # Its workloads wait before they have pods, and that time counts as theirs.
    keeps_pods_uncreated: bool = False
    # A new episode waits until its collector has caught up, unless it is about the collector.
    waits_for_collector: bool = True
    # Site rules can add causes, so a cause that is not declared is no error.
    has_site_causes: bool = False

    def cause(self, name: str) -> CauseSpec:
        if declared := next((cause for cause in self.causes if cause.name == name), None):
            return declared
        if self.has_site_causes:
            return CauseSpec(name, name.replace("_", " ").capitalize())
        raise DeclarationError(f"the kind {self.name} has no cause {name}")

    def problem(self, finding: Finding, facts: FactsT) -> str | None:
        """A name that is equal on all clusters with this problem, and free of all that differs between them."""
        key = self.fleet_key(finding, facts)
        if key is None:
            return None
        name = f"{self.name}/{finding.cause} {key}".rstrip()
        return name if len(name) <= _LONGEST_PROBLEM else f"{name[: _LONGEST_PROBLEM - 10]}…{fingerprint(name, 4)}"
