"""The fleet, a cluster, an incident, a runbook. Every link is a query, which works behind any prefix."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import urlencode

from aiohttp import web
from msgspec.structs import replace

from connectors.sinks.links import web_links_of
from connectors.sinks.settings import SinkSettings
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.dictionaries import remember
from pipeline.model.digest import ClusterProfile
from pipeline.model.records import LossTrial
from pipeline.model.times import to_datetime
from schedwatch.views.facts import is_about_a_workload
from schedwatch.views.html import render
from schedwatch.views.incidents import Incident
from schedwatch.views.markdown import markdown_of
from schedwatch.views.story import leading_parts, who_waited
from schedwatch.views.wording import is_harmless
from schedwatch.web.board import Board, status_of
from schedwatch.web.chart import cause_in_words, chart_of
from schedwatch.web.history import history_of
from schedwatch.web.listing import by_cluster, page_of, without_members
from schedwatch.web.runbooks import first_step, runbook_html, runbook_texts
from schedwatch.web.search import Search
from schedwatch.web.waits import RANGES, Whose

_OPEN_GROUPS, _RECENT_GROUPS, _ROWS, _TIMELINE_ROWS = 30, 10, 50, 20
_SCRIPTS = ("patch.js", "refresh.js", "copy.js")
_STATIC = {"style.css": ("templates", "text/css")} | dict.fromkeys(_SCRIPTS, ("static", "text/javascript"))

_Query = Mapping[str, str]
_MOST_KEPT = 200


class _Page(NamedTuple):
    text: str
    status: int
    content_type: str


class Pages:
    def __init__(self, board: Board, search: Search, sinks: SinkSettings, warning: Callable[[], str | None]) -> None:
        self._board = board
        self._search = search
        # The page links to its own runbooks by a relative address, which works however it was reached.
        self._sinks = replace(sinks, page_url=None)
        self._warning = warning
        # The pages that have been made from this overview, by their queries.
        self._overview, self._shown_warning, self._made = board.overview(), warning(), dict[str, _Page]()
        views = files("schedwatch.views")
        self._static = {name: (views / folder / name).read_text("utf-8") for name, (folder, _) in _STATIC.items()}

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/", self._page)]

    async def _page(self, request: web.Request) -> web.Response:
        """Each browser asks again every few seconds, so a page is made once for each overview."""
        query = request.query
        if "static" in query:
            if (name := query["static"]) not in _STATIC:
                raise web.HTTPNotFound
            return web.Response(text=self._static[name], content_type=_STATIC[name][1])
        overview, warning = self._board.overview(query.get("incident")), self._warning()
        if overview is not self._overview or warning != self._shown_warning:
            self._overview, self._shown_warning, self._made = overview, warning, {}
        views = {
            "incident": self._incident,
            "waits": self._waits,
            "cluster": self._cluster,
            "fleet_incidents": self._fleet_incidents,
            "runbook": self._runbook,
        }
        view = next((view for name, view in views.items() if name in query), self._fleet)
        page = self._made.get(request.query_string) or view(query)
        remember(self._made, request.query_string, page, _MOST_KEPT)
        return web.Response(text=page.text, status=page.status, content_type=page.content_type)

    def _listed(self, incidents: list[Incident], words: str) -> list[Incident]:
        """What needed nobody is listed only for someone who looks for it."""
        listed = [each for each in incidents if words.strip() or not is_harmless(each)]
        return without_members(listed, self._overview.fleet_incidents_by_member)

    def _in_group(self, incidents: list[Incident], query: _Query) -> list[Incident]:
        """Exactly those that a group of the fleet's page stands for, if the query names one."""
        if not (group := query.get("group")):
            return incidents
        listed = self._listed(incidents, query.get("q", ""))
        return [each for each in listed if (each.severity if each.needs_attention else "over") == group]

    def _fleet(self, query: _Query) -> _Page:
        words = query.get("q", "")
        found = self._search.find(words, self._overview)
        listed = self._listed(found.incidents, words)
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
            **self._chart(None, query),
            margins=[] if words else self._margins(),
        )

    def _cluster(self, query: _Query) -> _Page:
        name, words, overview = query["cluster"], query.get("q", ""), self._overview
        cluster = next((each for each in overview.clusters if each.name == name), None)
        # A fleet incident is not listed beside its member, which links to it.
        incidents = [each for each in self._search.find(words, overview).incidents if each.root.cluster == name]
        if not (cluster or incidents or any(name in each.clusters for each in overview.incidents)):
            return self._respond("absent.html", 404, message="No such cluster has reported.")
        return self._respond(
            "cluster.html",
            words=words,
            group=query.get("group", ""),
            cluster=cluster or status_of(ClusterProfile(cluster=name)),
            incidents=page_of(self._in_group(incidents, query), _ROWS, query, "page"),
            part_of=overview.fleet_incidents_by_member,
            **self._chart(name, query),
            margin=(margin := self._board.waits.margin(name)),
            margin_time=margin and to_datetime(margin.time),
            timeline_rows=_TIMELINE_ROWS,
        )

    def _chart(self, cluster: str | None, query: _Query) -> dict[str, Any]:
        overview, span = self._overview, query["range"] if query.get("range") in RANGES else next(iter(RANGES))
        if query.get("q"):
            return {"chart": None}
        now, waits = overview.ends.get(None), self._board.waits
        slots = waits.slots(cluster, span, now.timestamp() if now else 0.0)
        own = [each for each in overview.incidents if each.root.cluster == cluster]
        incidents = own if cluster else without_members(overview.incidents, overview.fleet_incidents_by_member)
        pods = sum(sum(each.ages) for report in waits.of(Whose(cluster)) for each in report.waiting)
        unknown = waits.unknown(Whose(cluster))
        return {
            "chart": chart_of(slots, incidents),
            "span": span,
            "pods": pods,
            "unknown": unknown,
            "charted": cluster,
        }

    def _margins(self) -> list[tuple[str, list[LossTrial]]]:
        """For each cluster whose margin is known: the losses after which pods might wait for room."""
        waits = self._board.waits
        known = ((name, waits.margin(name)) for name in sorted(waits.reports))
        return [(name, [t for t in each.trials if t.pods > t.stranded]) for name, each in known if each and each.trials]

    def _waits(self, query: _Query) -> _Page:
        whose, waits = Whose.asked_in(query), self._board.waits
        namespaces = list(waits.by_namespace(whose).items()) if whose.namespace is None else []
        return self._respond(
            "waits.html",
            whose=whose,
            is_followed=bool(waits.of(whose)),
            unknown=waits.unknown(whose),
            waiting=page_of(waits.waiting(whose), _ROWS, query, "page"),
            usual=waits.usual(whose),
            is_incomplete=waits.is_incomplete(whose),
            namespaces=page_of(namespaces, _ROWS, query, "namespaces_page"),
            labels=[label for label in waits.labels(whose) if label != whose.label],
            cause_in_words=cause_in_words,
            link=lambda **more: (
                "?waits&" + urlencode({name: value for name, value in (whose._asdict() | more).items() if value})
            ),
        )

    def _fleet_incidents(self, query: _Query) -> _Page:
        words = query.get("q", "")
        found = self._search.find(words, self._overview).incidents
        incidents = self._in_group([each for each in found if each.root.cluster is None], query)
        page, members = page_of(incidents, _ROWS, query, "page"), self._members_among(found)
        return self._respond("fleet_incidents.html", words=words, incidents=page, members=members)

    def _incident(self, query: _Query) -> _Page:
        overview, asked = self._overview, query["incident"]
        incident = overview.incident_by_id.get(asked)
        if incident is None:
            message = "There is no such incident. It may be too old, or so new that it will appear here in a moment."
            return self._respond("absent.html", 404, message=message)
        if query.get("format") == "markdown":
            return _Page(markdown_of([incident, *overview.members(incident)], overview.ends), 200, "text/plain")
        members = page_of(overview.members(incident), _ROWS, query, "page")
        effects = [link for link in incident.chain[1:] if not is_about_a_workload(link[1])]
        chain = _with_members(incident, members.items)
        focus, above = incident.part_from(asked), overview.fleet_incidents_by_member
        in_history = {each.id: each for each in (*leading_parts(chain)[:_TIMELINE_ROWS], focus.root)}
        return self._respond(
            "incident.html",
            incident=incident,
            focus=focus,
            effects=page_of(effects, _ROWS, query, "effects_page"),
            workloads=page_of(who_waited(incident, overview.ends), _ROWS, query, "page"),
            members=members,
            chain=chain,
            timeline_rows=_TIMELINE_ROWS,
            history=history_of(self._board, list(in_history.values()), incident),
            part_of=above.get(asked) or above.get(incident.root.id),
            trace_url=web_links_of(incident.root, self._sinks).get("trace_url"),
            runbook_link=self._runbook_link,
        )

    def _runbook(self, query: _Query) -> _Page:
        kind, kinds = query["runbook"], list(runbook_texts())
        if kind not in kinds:
            return self._respond("runbook.html", 404 if kind else 200, kind=kind, kinds=kinds, body=None)
        step = first_step(kind, query.get("cause", ""))
        return self._respond("runbook.html", kind=kind, kinds=kinds, body=runbook_html(kind), first_step=step)

    def _runbook_link(self, diagnosis: Diagnosis) -> str | None:
        # What mends a fleet incident is in the runbook of its members' kind.
        kind, cause = diagnosis.problem_kind
        own = "?" + urlencode({"runbook": kind, "cause": cause}) if kind in runbook_texts() else None
        return web_links_of(replace(diagnosis, kind=kind), self._sinks).get("runbook_url", own)

    def _members_among(self, incidents: list[Incident]) -> Callable[[Incident], list[Incident]]:
        """Gives those members of a fleet incident that the filter has found."""
        overview = self._overview
        if incidents is overview.incidents:
            return overview.members
        found = {diagnosis.id for incident in incidents for diagnosis in incident.diagnoses}
        return lambda fleet: [member for member in overview.members(fleet) if member.root.id in found]

    def _respond(self, template: str, status: int = 200, words: str = "", **values: object) -> _Page:
        overview, matches = self._overview, partial(self._search.matches, words)
        values |= {"warning": self._shown_warning, "health": overview.health, "ends": overview.ends, "matches": matches}
        return _Page(render(template, is_report=False, words=words, **values), status, "text/html")


def _with_members(incident: Incident, members: Sequence[Incident]) -> list[tuple[int, Diagnosis]]:
    """The rows of a timeline. What followed in the members is left out if it would push members off it."""
    rows = [(depth + 1, diagnosis) for member in members for depth, diagnosis in member.chain]
    if len(incident.chain) + len(rows) > _TIMELINE_ROWS:
        rows = [(1, member.root) for member in members]
    return [*incident.chain, *rows]
