"""The fleet, a cluster, an incident, a runbook. All are at `/`, so links are relative and survive a proxy's prefix."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from urllib.parse import urlencode

from aiohttp import web
from markdown_it import MarkdownIt
from markupsafe import Markup
from msgspec.structs import replace

from connectors.sinks.links import web_links_of
from connectors.sinks.settings import SinkSettings
from pipeline.kinds.registry import CATALOG
from pipeline.model.diagnosis import Diagnosis
from schedwatch.views.facts import worst_first
from schedwatch.views.html import render
from schedwatch.views.incidents import Incident
from schedwatch.views.wording import is_harmless
from schedwatch.web.board import Board
from schedwatch.web.history import history_of
from schedwatch.web.listing import by_cluster, page_of, without_members
from schedwatch.web.search import Search

_OPEN_GROUPS, _RECENT_GROUPS, _ROWS, _TIMELINE_ROWS = 30, 10, 50, 20
_SCRIPTS = ("patch.js", "refresh.js", "copy.js")
_STATIC = {"style.css": ("templates", "text/css")} | dict.fromkeys(_SCRIPTS, ("static", "text/javascript"))

_Query = Mapping[str, str]
_LINK_TO_ANOTHER = re.compile(r"\]\(\.\./(\w+)/runbook\.md\)")


class Pages:
    def __init__(self, board: Board, search: Search, sinks: SinkSettings, warning: Callable[[], str | None]) -> None:
        self._board = board
        self._search = search
        # The page links to its own runbooks by a relative address, which works however it was reached.
        self._sinks = replace(sinks, page_url=None)
        self._warning = warning
        views = files("schedwatch.views")
        self._static = {name: (views / folder / name).read_text("utf-8") for name, (folder, _) in _STATIC.items()}

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/", self._page), web.get("/static/{name}", self._file)]

    async def _file(self, request: web.Request) -> web.Response:
        if (name := request.match_info["name"]) not in _STATIC:
            raise web.HTTPNotFound
        _, content_type = _STATIC[name]
        return web.Response(text=self._static[name], content_type=content_type)

    async def _page(self, request: web.Request) -> web.Response:
        views = {
            "incident": self._incident,
            "cluster": self._cluster,
            "fleet_incidents": self._fleet_incidents,
            "runbook": self._runbook,
        }
        return next((view for name, view in views.items() if name in request.query), self._fleet)(request.query)

    def _fleet(self, query: _Query) -> web.Response:
        words = query.get("q", "")
        found = self._search.find(words)
        # What needed nobody is listed only for someone who looks for it.
        listed = [each for each in found.incidents if words.strip() or not is_harmless(each)]
        listed = without_members(listed, self._board.fleet_incidents_by_member())
        open_ = [each for each in listed if each.needs_attention]
        recent = [each for each in listed if not each.needs_attention]
        return self._respond(
            "fleet.html",
            words=words,
            clusters=found.clusters,
            open_count=len(open_),
            open=page_of(by_cluster(open_), _OPEN_GROUPS, query, "page"),
            recent=page_of(by_cluster(recent), _RECENT_GROUPS, query, "recent_page"),
            members=self._members_among(found.incidents),
        )

    def _cluster(self, query: _Query) -> web.Response:
        name, words = query["cluster"], query.get("q", "")
        cluster = next((each for each in self._board.clusters() if each.name == name), None)
        if not cluster and not any(name in each.clusters for each in self._board.incidents()):
            return self._respond("absent.html", 404, message="No such cluster has reported.")
        # A fleet incident is not listed beside its member, which links to it.
        incidents = [each for each in self._search.find(words).incidents if each.root.cluster == name]
        return self._respond(
            "cluster.html",
            words=words,
            cluster=cluster or self._board.status(name),
            incidents=page_of(incidents, _ROWS, query, "page"),
            part_of=self._board.fleet_incidents_by_member(),
            timeline_rows=_TIMELINE_ROWS,
        )

    def _fleet_incidents(self, query: _Query) -> web.Response:
        words = query.get("q", "")
        found = self._search.find(words).incidents
        incidents = page_of([each for each in found if each.root.cluster is None], _ROWS, query, "page")
        members = self._members_among(found)
        return self._respond("fleet_incidents.html", words=words, incidents=incidents, members=members)

    def _incident(self, query: _Query) -> web.Response:
        board, asked = self._board, query["incident"]
        incident = board.incident_with(asked)
        if incident is None:
            message = "There is no such incident. It may be too old, or so new that it will appear here in a moment."
            return self._respond("absent.html", 404, message=message)
        members = page_of(board.members(incident), _ROWS, query, "page")
        effects = page_of(worst_first(incident.chain[1:]), _ROWS, query, "page")
        chain = _with_members(incident, members.items)
        focus = incident.part_from(asked)
        above = board.fleet_incidents_by_member()
        times = filter(None, (board.status(name).time for name in incident.clusters))
        in_history = {each.id: each for each in (*(each for _, each in chain[:_TIMELINE_ROWS]), focus.root)}
        return self._respond(
            "incident.html",
            incident=incident,
            focus=focus,
            effects=effects,
            members=members,
            chain=chain,
            timeline_rows=_TIMELINE_ROWS,
            now=max(times, default=None),
            history=history_of(board, list(in_history.values())),
            part_of=above.get(asked) or above.get(incident.root.id),
            trace_url=web_links_of(incident.root, self._sinks).get("trace_url"),
            runbook_link=self._runbook_link,
        )

    def _runbook(self, query: _Query) -> web.Response:
        kind, kinds = query["runbook"], list(runbook_texts())
        if kind in kinds:
            return self._respond("runbook.html", kind=kind, kinds=kinds, body=runbook_html(kind))
        return self._respond("runbook.html", 404 if kind else 200, kind=kind, kinds=kinds, body=None)

    def _runbook_link(self, diagnosis: Diagnosis) -> str | None:
        # What mends a fleet incident is in the runbook of its members' kind.
        diagnosis = replace(diagnosis, kind=diagnosis.problem_kind[0])
        own = "?" + urlencode({"runbook": diagnosis.kind}) if diagnosis.kind in runbook_texts() else None
        return web_links_of(diagnosis, self._sinks).get("runbook_url", own)

    def _members_among(self, incidents: list[Incident]) -> Callable[[Incident], list[Incident]]:
        """Gives those members of a fleet incident that the filter has found."""
        found = {diagnosis.id for incident in incidents for diagnosis in incident.diagnoses}
        return lambda fleet: [member for member in self._board.members(fleet) if member.root.id in found]

    def _respond(self, template: str, status: int = 200, words: str = "", **values: object) -> web.Response:
        health = Counter(cluster.health for cluster in self._board.clusters())
        page = render(template, is_report=False, words=words, warning=self._warning(), health=health, **values)
        return web.Response(text=page, status=status, content_type="text/html")


def _with_members(incident: Incident, members: Sequence[Incident]) -> list[tuple[int, Diagnosis]]:
    """The rows of a timeline. What followed in the members is left out if it would push members off it."""
    rows = [(depth + 1, diagnosis) for member in members for depth, diagnosis in member.chain]
    if len(incident.chain) + len(rows) > _TIMELINE_ROWS:
        rows = [(1, member.root) for member in members]
    return [*incident.chain, *rows]


@cache
def runbook_texts() -> dict[str, str]:
    """By kind."""
    return {kind: (files("pipeline.kinds") / kind / "runbook.md").read_text("utf-8") for kind in sorted(CATALOG.kinds)}


def runbook_html(kind: str) -> Markup:
    # The page has the heading.
    _, _, body = runbook_texts()[kind].partition("\n")
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    return Markup(parser.render(_LINK_TO_ANOTHER.sub(r"](?runbook=\1)", body)))
