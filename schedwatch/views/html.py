"""HTML, for the report and the fleet page. Everything that a template prints is escaped."""

from collections import defaultdict
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pipeline.model.diagnosis import Diagnosis
from pipeline.model.text import counted, printable
from schedwatch.views import wording
from schedwatch.views.incidents import Incident, group_incidents
from schedwatch.views.timeline import timeline_of


def html_report(diagnoses: list[Diagnosis], what_was_read: str) -> str:
    """One file that loads nothing and runs nothing."""
    incidents = group_incidents(diagnoses)
    by_cluster: defaultdict[str | None, list[Incident]] = defaultdict(list)
    for incident in incidents:
        by_cluster[incident.root.cluster].append(incident)
    sections = sorted(by_cluster.items(), key=lambda section: section[0] is not None)
    return render("report.html", sections=sections, outcome=wording.outcome(incidents), what_was_read=what_was_read)


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def in_order_of_time(incidents: list[Incident]) -> list[tuple[int, Diagnosis]]:
    dated = sorted(incidents, key=lambda each: each.root.started_at.timestamp() if each.root.started_at else 0.0)
    return [link for incident in dated for link in incident.chain]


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
        wording=wording, counted=counted, timeline_of=timeline_of, in_order_of_time=in_order_of_time
    )
    return environment
