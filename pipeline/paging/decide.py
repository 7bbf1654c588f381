"""The whole decision on who is paged in one cluster: link, inherit, mute, hold back, and limit last.

Invariants:
- A consequence has no alert only while a cause fires with at least its severity and impact.
- No more limited kinds alert than the limit allows, whatever the earlier stages did.
- The impact on an episode's alert only rises.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import inf
from typing import NamedTuple

from pipeline.episodes.episode import Episode
from pipeline.model.catalog import Catalog
from pipeline.model.diagnosis import SEVERITY_RANK, most_severe
from pipeline.model.impact import IMPACT_RANK, worst_impact
from pipeline.model.kinds import Finding
from pipeline.model.publication import Decision
from pipeline.model.times import MINUTE
from pipeline.paging.links import link_causes
from pipeline.paging.maintenance import Maintenance

_MOST_NAMESPACES = 50
_DISPLACED = 30 * MINUTE


class Case:
    """One episode as paging sees it. `decide` sets its decision, its causes, and whether it fires."""

    __slots__ = ("causes", "decision", "episode", "finding", "is_firing")

    def __init__(self, episode: Episode, finding: Finding) -> None:
        self.episode, self.finding = episode, finding
        self.start_afresh()

    def start_afresh(self) -> None:
        """The decision as it would be if the episode were alone."""
        finding, last = self.finding, self.episode.publication
        severity, impact, peak = finding.severity, finding.impact, finding.impact
        if last and last.peak_severity != "info":
            before = last.decision
            peak = before.peak_impact
            if finding.ended is not None:
                # An episode that has ended keeps the severity that it last had, and its worst impact.
                severity, impact = before.severity if before.severity != "info" else severity, peak or before.impact
            elif severity != "info":
                peak = worst_impact((peak, impact))
        self.decision = Decision(severity, impact, peak)
        self.is_firing = finding.ended is None
        # From its own cause up to the root.
        self.causes: Sequence[Case] = ()

    @property
    def is_due(self) -> bool:
        return self.is_firing and self.decision.severity != "info"

    @property
    def was_ever_due(self) -> bool:
        return self.episode.publication is not None and self.episode.publication.peak_severity != "info"

    @property
    def rank(self) -> tuple[int, int]:
        return _rank(self.decision)

    @property
    def last_decision(self) -> Decision | None:
        return self.episode.publication.decision if self.episode.publication else None

    @property
    def had_alert(self) -> bool:
        return self.last_decision is not None and self.last_decision.alerting


class Circumstances(NamedTuple):
    catalog: Catalog
    now: float
    maintenance: Maintenance
    alert_limit: int
    # Whether a cause whose end was first known at this time may still be kept firing.
    may_linger: Callable[[float], bool]


def decide(cases: Mapping[str, Case], given: Circumstances) -> None:
    """`cases` are by their ids."""
    for case in cases.values():
        case.start_afresh()
    consequences = _link(cases, given)
    _inherit(consequences, given)
    _mute(cases, given)
    _hold_back(cases, consequences)
    _limit(cases, given)


def _link(cases: Mapping[str, Case], given: Circumstances) -> list[Case]:
    """Gives each consequence its causes, and returns the consequences."""
    links = link_causes(given.catalog, {id_: case.finding for id_, case in cases.items()})
    namespaces: dict[str, set[str]] = {}
    for id_ in links:
        case, chain = cases[id_], list(_ancestors(id_, links))
        case.causes, decision = [cases[cause] for cause in chain], case.decision
        decision.caused_by, decision.root, decision.root_kind = chain[0], chain[-1], case.causes[-1].finding.kind
        for cause in chain:
            if (namespace := case.finding.subject.namespace) and given.catalog.kinds[case.finding.kind].is_limited:
                namespaces.setdefault(cause, set()).add(namespace)
            if case.finding.ended is None and not cases[cause].is_firing:
                cases[cause].is_firing = _lingers(cases[cause], given)
    for cause, names in namespaces.items():
        cases[cause].decision.namespaces = tuple(sorted(names)[:_MOST_NAMESPACES])
    return [cases[id_] for id_ in links]


def _ancestors(id_: str, links: Mapping[str, str]) -> Iterator[str]:
    while id_ in links:
        id_ = links[id_]
        yield id_


def _lingers(cause: Case, given: Circumstances) -> bool:
    """A cause that has ended is kept firing for a while, so that its consequences do not page on their way out."""
    last = cause.episode.publication
    if last is None or last.ending_since is None or not given.may_linger(last.ending_since):
        return False
    return cause.was_ever_due or cause.finding.excuses_consequences or last.decision.is_muted


def _inherit(consequences: list[Case], given: Circumstances) -> None:
    """A cause that is still in its own hold excuses its consequences, or else is raised to them, to be the one page."""
    for case in consequences:
        cause = case.causes[0]
        ended_together = (case.finding.ended or inf) < (cause.finding.ended or 0.0) + MINUTE
        is_in_its_hold = cause.decision.severity == "info" and (cause.is_firing or ended_together)
        if cause.finding.excuses_consequences and is_in_its_hold and not case.was_ever_due:
            case.decision.severity = "info"
        # A cause that was over when it was found has had no chance to be raised.
        if not (cause.is_firing or cause.episode.publication) and case.decision.severity != "info":
            cause.decision.severity = most_severe(cause.decision.severity, cause.finding.severity_with_effects)
    for case in consequences:
        if not case.is_due or _is_in_maintenance(case, given):
            continue
        for cause in reversed(case.causes):
            if cause.is_firing and not given.catalog.cause_of(cause.finding).keeps_own_severity:
                _raise(cause, case.decision)
                break


def _raise(cause: Case, effect: Decision) -> None:
    own = cause.decision
    own_peaks = [own.peak_impact] if cause.is_due or cause.was_ever_due else []
    own.peak_impact = worst_impact([*own_peaks, effect.peak_impact])
    own.impact = worst_impact(filter(None, (own.impact, effect.impact)))
    own.severity = most_severe(own.severity, effect.severity, cause.finding.severity_with_effects)


def _mute(cases: Mapping[str, Case], given: Circumstances) -> None:
    for case in cases.values() if given.maintenance.until else ():
        if _is_in_maintenance(case, given):
            case.decision.severity, case.decision.is_muted = "info", True


def _is_in_maintenance(case: Case, given: Circumstances) -> bool:
    """A consequence that outlasts its muted cause is no longer excused by it."""
    excusing = [case, *(cause for cause in case.causes if cause.is_firing or not case.is_firing)]
    return any(given.maintenance.covers(given.catalog, each.finding, given.now) for each in excusing)


def _hold_back(cases: Mapping[str, Case], consequences: list[Case]) -> None:
    for case in cases.values():
        case.decision.alerting = case.is_due
    for case in consequences:
        severity, impact = case.rank
        if any(cause.is_firing and cause.rank[0] >= severity and cause.rank[1] >= impact for cause in case.causes):
            case.decision.alerting = False
    # A problem that has grown into a worse one of its own kind leaves the page to that.
    for case in [case for case in consequences if case.decision.alerting]:
        for cause in case.causes:
            cause.decision.alerting &= cause.finding.kind != case.finding.kind


def _limit(cases: Mapping[str, Case], given: Circumstances) -> None:
    """Places go by severity, then by impact, and then to each namespace in turn. Among equals, an alert stays."""
    alerts = []
    for case in cases.values():
        if case.decision.alerting and given.catalog.is_limited(case.finding):
            # An alert that came back with each free place would page each time.
            last = case.last_decision
            if last and last.displaced_until > given.now and case.rank <= _rank(last):
                _leave_out(case, last.displaced_until)
            else:
                alerts.append(case)
    if len(alerts) <= given.alert_limit:
        return
    alerts.sort(key=lambda case: (not case.had_alert, case.finding.started, case.episode.key))
    alerts.sort(key=lambda case: case.rank, reverse=True)
    turns: Counter[str | None] = Counter()
    places = {}
    for case in alerts:
        turns[case.finding.subject.namespace] += 1
        places[case] = case.rank, -turns[case.finding.subject.namespace]
    for case in sorted(alerts, key=places.__getitem__, reverse=True)[given.alert_limit :]:
        _leave_out(case, given.now + _DISPLACED if case.had_alert else 0.0)


def _leave_out(case: Case, until: float) -> None:
    case.decision.alerting, case.decision.is_over_limit, case.decision.displaced_until = False, True, until


def _rank(decision: Decision) -> tuple[int, int]:
    return SEVERITY_RANK[decision.severity], IMPACT_RANK[decision.peak_impact]
