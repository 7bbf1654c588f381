"""Where to read more about a diagnosis: its incident on the fleet page, its runbook and its trace."""

import re
from urllib.parse import quote, urlencode

from connectors.sinks.settings import SinkSettings
from pipeline.model.diagnosis import Diagnosis

_WEB_ADDRESS = re.compile(r"https?://[^\s<>]+", re.IGNORECASE)
# With no page and no published copy, all that can be said is where the runbooks are listed in the source.
_RUNBOOKS_IN_THE_SOURCE = "docs/diagnoses.md"


def links_of(diagnosis: Diagnosis, settings: SinkSettings) -> dict[str, str]:
    """By the names that they have in an alert. Only `runbook_url` is always there."""
    links = {}
    page, is_incident = settings.page_url, not diagnosis.is_watchdog
    if page:
        links["incident_url"] = _on_the_page(page, incident=diagnosis.id) if is_incident else page
    links["runbook_url"] = _runbook_url(diagnosis, settings)
    if settings.trace_url and is_incident:
        links["trace_url"] = settings.trace_url.replace("{trace_id}", quote(diagnosis.trace_id, safe=""))
    return links


def web_links_of(diagnosis: Diagnosis, settings: SinkSettings) -> dict[str, str]:
    """Those that a browser can open."""
    return {name: url for name, url in links_of(diagnosis, settings).items() if _WEB_ADDRESS.fullmatch(url)}


def _runbook_url(diagnosis: Diagnosis, settings: SinkSettings) -> str:
    own = diagnosis.facts.get("runbook_url")
    if isinstance(own, str) and _WEB_ADDRESS.fullmatch(own):
        return own
    if settings.page_url and settings.runbook_url is None:
        return _on_the_page(settings.page_url, runbook=diagnosis.kind, cause=diagnosis.cause)
    published = _RUNBOOKS_IN_THE_SOURCE if settings.runbook_url is None else settings.runbook_url
    return f"{published}#{diagnosis.kind}"


def _on_the_page(page_url: str, **query: str) -> str:
    # A proxy more often knows its prefix with the closing slash.
    return f"{page_url.rstrip('/')}/?{urlencode(query)}"
