"""HTML, for the report and the fleet page. Everything that a template prints is escaped."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pipeline.model.diagnosis import Diagnosis
from pipeline.model.dictionaries import grouped
from pipeline.model.text import counted, printable
from schedwatch.views import facts, wording
from schedwatch.views.conclusion import Conclusion
from schedwatch.views.incidents import Incident, by_diagnosis_id, group_incidents, members_of
from schedwatch.views.timeline import timeline_of

_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC|for \d+ \w+)")
_FITS_A_PHONE = 30
_AFTER_A_SEPARATOR = re.compile(r"(?<=[/_:=,])|(?<=\.)(?=[a-z])")


def html_report(diagnoses: list[Diagnosis], what_was_read: str, conclusion: Conclusion | None = None) -> str:
    """One file that loads nothing and runs nothing."""
    incidents = group_incidents(diagnoses)
    conclusion = conclusion or Conclusion(wording.outcome(incidents))
    by_cluster = grouped((incident.root.cluster, incident) for incident in incidents)
    sections = sorted(by_cluster.items(), key=lambda section: section[0] is not None)
    known = by_diagnosis_id(incidents)
    members = {incident.root.id: members_of(incident, known) for incident in incidents}
    values = {"sections": sections, "members": members, "conclusion": conclusion, "what_was_read": what_was_read}
    return render("report.html", is_report=True, **values)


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
        wording=wording, facts=facts, counted=counted, timeline_of=timeline_of, in_order_of_time=in_order_of_time
    )
    environment.filters.update(breakable=_breakable, unbroken_times=_unbroken_times)
    return environment
