"""HTML, for the report and the fleet page. Everything that a template prints is escaped."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pipeline.model.diagnosis import Diagnosis
from pipeline.model.dictionaries import grouped
from pipeline.model.text import counted, printable
from pipeline.model.times import describe_duration
from schedwatch.views import facts, story, wording
from schedwatch.views.conclusion import Conclusion
from schedwatch.views.incidents import Incident, by_diagnosis_id, group_incidents, members_of

_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC|\d\d:\d\d:\d\d UTC|for \d+ \w+)")
_FITS_A_PHONE = 30
_AFTER_A_SEPARATOR = re.compile(r"(?<=[/_:=,])|(?<=\.)(?=[a-z])")
_NARROWEST = 0.6
_TICKS = 3


def html_report(diagnoses: list[Diagnosis], what_was_read: str, conclusion: Conclusion | None = None) -> str:
    """One file that loads nothing and runs nothing."""
    incidents = group_incidents(diagnoses)
    conclusion = conclusion or Conclusion(wording.outcome(incidents))
    by_cluster = grouped((incident.root.cluster, incident) for incident in incidents)
    sections = sorted(by_cluster.items(), key=lambda section: section[0] is not None)
    known = by_diagnosis_id(incidents)
    members = {incident.root.id: members_of(incident, known) for incident in incidents}
    values = {"sections": sections, "members": members, "conclusion": conclusion, "what_was_read": what_was_read}
    return render("report.html", is_report=True, ends=conclusion.ends, **values)


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def in_order_of_time(incidents: list[Incident]) -> list[tuple[int, Diagnosis]]:
    dated = sorted(incidents, key=lambda each: each.root.started_at.timestamp() if each.root.started_at else 0.0)
    return [link for incident in dated for link in incident.chain]


def _breakable(name: str) -> Markup:
    """A long name may go on in the next line after a separator, and so need not break within a word."""
    name = printable(name)
    return Markup("<wbr>").join(_AFTER_A_SEPARATOR.split(name) if len(name) > _FITS_A_PHONE else [name])


def _unbroken_times(text: str) -> Markup:
    """Keeps each date with its time, and each duration, on one line."""
    pieces = _MOMENT.split(text)
    return Markup().join(
        Markup('<span class="time">{}</span>').format(each) if index % 2 else each for index, each in enumerate(pieces)
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("schedwatch.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
    )
    environment.globals.update(
        wording=wording,
        facts=facts,
        story=story,
        counted=counted,
        describe_duration=describe_duration,
        timeline_of=timeline_of,
        in_order_of_time=in_order_of_time,
    )
    environment.filters.update(breakable=_breakable, unbroken_times=_unbroken_times)
    return environment


@dataclass
class Bar:
    diagnosis: Diagnosis
    depth: int
    # None if the input gave it no time.
    left: float | None = None
    width: float = 0.0


@dataclass
class Timeline:
    bars: list[Bar]
    # Evenly spaced from one end of the axis to the other; none if nothing is dated.
    ticks: list[str]


def timeline_of(chain: list[tuple[int, Diagnosis]], now: datetime | None = None) -> Timeline:
    """What is still firing runs to the end of the axis, which is `now` if that is known."""
    times = [time for _, each in chain for time in (each.started_at, each.ended_at or each.updated_at) if time]
    bars = [Bar(diagnosis, depth) for depth, diagnosis in chain]
    if not times:
        return Timeline(bars, [])
    if now and any(each.state == "firing" for _, each in chain):
        times.append(max(now, *times))
    start = min(times)
    span = max(max(times) - start, timedelta(seconds=2))
    for bar in bars:
        if began := bar.diagnosis.started_at:
            ended = start + span if bar.diagnosis.state == "firing" else bar.diagnosis.ended_at or began
            bar.left = round(min((began - start) / span * 100, 100 - _NARROWEST), 2)
            bar.width = round(max((ended - began) / span * 100, _NARROWEST), 2)
    form = "%H:%M:%S" if start.date() == (start + span).date() else "%b %d %H:%M"
    return Timeline(bars, [format(start + span * tick / (_TICKS - 1), form) for tick in range(_TICKS)])
