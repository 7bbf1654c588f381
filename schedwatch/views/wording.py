"""The phrases that the views share."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from itertools import pairwise
from types import MappingProxyType

from pipeline.kinds.registry import CATALOG
from pipeline.model.diagnosis import Diagnosis, Evidence, Fix, Severity
from pipeline.model.digest import ClusterProfile
from pipeline.model.text import counted
from pipeline.model.times import describe_duration, to_datetime
from schedwatch.views.facts import is_about_a_workload
from schedwatch.views.incidents import Incident

# By cluster: the time up to which it is known. None stands for the fleet.
Ends = Mapping[str | None, datetime]
_NO_ENDS: Ends = MappingProxyType({})

NO_KNOWN_PROBLEM = "Found no known problem."
# Whatever goes on is reported again within this time.
_LONGEST_COVERED_GAP = timedelta(hours=1)


def headline(diagnosis: Diagnosis) -> str:
    """The problem in words. A fleet incident has its members'."""
    return CATALOG.headline(*diagnosis.problem_kind)


def subject(diagnosis: Diagnosis) -> str:
    return "/".join(filter(None, (diagnosis.subject.namespace, diagnosis.subject.name)))


def name(diagnosis: Diagnosis) -> str:
    return headline(diagnosis) + (f" ({subject(diagnosis)})" if subject(diagnosis) else "")


def title(diagnosis: Diagnosis) -> str:
    return f"{diagnosis.kind}/{diagnosis.cause} {subject(diagnosis)}".rstrip()


def led_to(incident: Incident) -> str:
    """Its consequences by their headlines, each once."""
    subjects = dict.fromkeys(
        (headline(each), is_about_a_workload(each), subject(each))
        for each in incident.diagnoses[1:]
        # A fleet incident's members are the same problem, and did not follow from it.
        if each.id not in incident.root.facts.get("members", ())
    )
    counts = Counter(each[:2] for each in subjects)
    return "; ".join(words + f" ({counted(count, 'workload')})" * waits for (words, waits), count in counts.items())


def shown_severity(diagnosis: Diagnosis) -> Severity:
    return diagnosis.severity if diagnosis.state == "firing" else diagnosis.peak_severity


def state(diagnosis: Diagnosis) -> str:
    word = "firing" if diagnosis.state == "firing" else diagnosis.resolution or "resolved"
    return f"{word}, likely" if diagnosis.confidence == "likely" else word


def moment(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC" if time else ""


def period(diagnosis: Diagnosis, ends: Ends = _NO_ENDS) -> str:
    began, ended, now = diagnosis.started_at, diagnosis.ended_at, ends.get(diagnosis.cluster)
    if not began:
        return "time unknown"
    if not ended and _has_uncovered_gap(diagnosis):
        return f"first seen {moment(began)}"
    if not ended:
        return f"since {moment(began)}" + (f", for {duration(began, now)} so far" if now and now > began else "")
    if _has_uncovered_gap(diagnosis, ended):
        return f"first seen {moment(began)}, over by {moment(ended)}"
    until = f"{ended:%H:%M:%S} UTC" if ended.date() == began.date() else moment(ended)
    return f"from {moment(began)} to {until}, for {duration(began, ended)}"


def duration(began: datetime, ended: datetime) -> str:
    return describe_duration(max((ended - began).total_seconds(), 0.0))


def ends_of(profiles: Iterable[ClusterProfile]) -> Ends:
    ends: dict[str | None, datetime] = {
        each.cluster: time for each in profiles if each.time and (time := to_datetime(each.time))
    }
    return ends | {None: max(ends.values())} if ends else ends


def input_end(ends: Ends) -> str:
    return f"The input ends at {moment(ends[None])}." if ends else ""


def _has_uncovered_gap(diagnosis: Diagnosis, ended: datetime | None = None) -> bool:
    """Saved input may be of separate runs, and then nothing shows how long the problem lasted."""
    times = sorted(filter(None, [*(evidence.time for evidence in diagnosis.evidence), ended]))
    is_saved = diagnosis.changed_at is None
    return is_saved and any(later - earlier > _LONGEST_COVERED_GAP for earlier, later in pairwise(times))


def origin(evidence: Evidence) -> str:
    return f"{evidence.source}:{evidence.line}" if evidence.line else evidence.source


def is_harmless(incident: Incident) -> bool:
    return all(diagnosis.peak_severity == "info" for diagnosis in incident.diagnoses)


def fixes_of(incident: Incident) -> list[Fix]:
    """The root's, and those of a consequence that has outlived it. What is over needs none."""
    firing = [incident.root] if incident.root.state == "firing" else []
    firing += [diagnosis for diagnosis in incident.diagnoses[1:] if diagnosis.alerting]
    return list(dict.fromkeys(fix for diagnosis in firing for fix in diagnosis.fixes))


def fix_prefix(fixes: list[Fix], index: int) -> str:
    """Numbers the fixes of which any one is enough."""
    count = sum(fix.alternative for fix in fixes)
    if count < 2 or not fixes[index].alternative:
        return ""
    number = sum(fix.alternative for fix in fixes[: index + 1])
    return f"Alternative {number} of {count}:"


def outcome(incidents: list[Incident], no_problem: str = NO_KNOWN_PROBLEM) -> str:
    """A fleet incident and its members count as one. `no_problem` is said only if nothing fires or needed anybody."""
    members = {id_ for incident in incidents for id_ in incident.root.facts.get("members", ())}
    incidents = [incident for incident in incidents if incident.root.id not in members]
    urgent = sum(incident.needs_attention for incident in incidents)
    still_open = sum(bool(incident.firing) for incident in incidents) - urgent
    harmless = sum(is_harmless(incident) and not incident.firing for incident in incidents)
    over = len(incidents) - urgent - still_open - harmless
    parts = [
        "" if urgent or over or still_open else no_problem,
        f"{counted(urgent, 'problem')} {'needs' if urgent == 1 else 'need'} attention." if urgent else "",
        f"{counted(over, 'incident')} {'is' if over == 1 else 'are'} over." if over else "",
        f"{counted(still_open, 'episode')} {'is' if still_open == 1 else 'are'} still open, with no need to act yet."
        if still_open
        else "",
        f"{counted(harmless, 'episode')} needed nobody." if harmless else "",
    ]
    return " ".join(filter(None, parts))
