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
    links = {
        "incident_url": _incident_url(diagnosis, settings),
        "runbook_url": _runbook_url(diagnosis, settings),
        "trace_url": _trace_url(diagnosis, settings),
    }
    return {name: url for name, url in links.items() if url}


def web_links_of(diagnosis: Diagnosis, settings: SinkSettings) -> dict[str, str]:
    """Those that a browser can open."""
    return {name: url for name, url in links_of(diagnosis, settings).items() if _WEB_ADDRESS.fullmatch(url)}


def _incident_url(diagnosis: Diagnosis, settings: SinkSettings) -> str | None:
    if settings.page_url is None or diagnosis.is_watchdog:
        return settings.page_url
    return _on_the_page(settings.page_url, incident=diagnosis.id)


def _runbook_url(diagnosis: Diagnosis, settings: SinkSettings) -> str:
    own = diagnosis.facts.get("runbook_url")
    if isinstance(own, str) and _WEB_ADDRESS.fullmatch(own):
        return own
    if settings.page_url and settings.runbook_url is None:
        return _on_the_page(settings.page_url, runbook=diagnosis.kind)
    published = _RUNBOOKS_IN_THE_SOURCE if settings.runbook_url is None else settings.runbook_url
    return f"{published}#{diagnosis.kind}"


def _trace_url(diagnosis: Diagnosis, settings: SinkSettings) -> str | None:
    if settings.trace_url is None or diagnosis.is_watchdog:
        return None
    return settings.trace_url.replace("{trace_id}", quote(diagnosis.trace_id, safe=""))


def _on_the_page(page_url: str, **query: str) -> str:
    # The page's own links are relative, so behind a path prefix they need the closing slash.
    return f"{page_url.rstrip('/')}/?{urlencode(query)}"
