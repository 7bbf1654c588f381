"""The board as JSON."""

import msgspec
import orjson
from aiohttp import web
from msgspec.structs import asdict

from pipeline.model.times import to_datetime
from schedwatch.views.incidents import Incident
from schedwatch.web.board import Board
from schedwatch.web.search import Search
from schedwatch.web.waits import RANGES, Whose

_USUAL_LIMIT, _HIGHEST_LIMIT = 100, 1000


class Api:
    def __init__(self, board: Board, search: Search) -> None:
        self._board = board
        self._search = search

    def routes(self) -> list[web.RouteDef]:
        views = {
            "clusters": self._clusters,
            "incidents": self._incidents,
            "incidents/{id}": self._incident,
            "waits": self._waits,
            "margins": self._margins,
        }
        return [web.get(f"/api/v1/{path}", view) for path, view in views.items()]

    async def _clusters(self, request: web.Request) -> web.Response:
        clusters = self._search.find(request.query.get("q", "")).clusters
        return _json({"clusters": clusters, "alive_at": self._board.alive_at})

    async def _incidents(self, request: web.Request) -> web.Response:
        state, cluster = request.query.get("state"), request.query.get("cluster")
        limit, offset = _number(request, "limit", _USUAL_LIMIT), _number(request, "offset", 0)
        if state not in (None, "open", "quiet", "resolved"):
            return _json({"error": "state is open, quiet or resolved"}, 400)
        if limit is None or offset is None or limit > _HIGHEST_LIMIT:
            return _json({"error": f"offset is a whole number, and limit one up to {_HIGHEST_LIMIT}"}, 400)
        incidents = self._search.find(request.query.get("q", "")).incidents
        chosen = [each for each in incidents if state in (None, _state(each)) and cluster in (None, *each.clusters)]
        return _json({"total": len(chosen), "incidents": list(map(_described, chosen[offset : offset + limit]))})

    async def _waits(self, request: web.Request) -> web.Response:
        whose, waits, span = Whose.asked_in(request.query), self._board.waits, request.query.get("range", "2h")
        limit, offset = _number(request, "limit", _USUAL_LIMIT), _number(request, "offset", 0)
        if span not in RANGES or limit is None or offset is None or limit > _HIGHEST_LIMIT:
            return _json(
                {"error": f"range is 2h or day, offset a whole number, and limit one up to {_HIGHEST_LIMIT}"}, 400
            )
        now, waiting, (day, week) = self._board.overview().ends.get(None), waits.waiting(whose), waits.usual(whose)
        is_charted = whose.namespace is None and whose.label is None
        slots = waits.slots(whose.cluster, span, now.timestamp() if now else 0.0) if is_charted else None
        figures = {"total": len(waiting), "waiting": waiting[offset : offset + limit], "day": day, "week": week}
        figures["usual_is_incomplete"] = waits.is_incomplete(whose)
        return _json({"clusters": len(waits.of(whose)), "unknown": waits.unknown(whose), **figures, "slots": slots})

    async def _margins(self, request: web.Request) -> web.Response:
        waits = self._board.waits
        known = ((each.cluster, waits.margin(each.cluster)) for each in waits.of(Whose(request.query.get("cluster"))))
        margins = [
            {
                "cluster": name,
                "time": to_datetime(each.time),
                "trials": list(map(asdict, each.trials)),
                "pools": list(map(asdict, each.pools)),
            }
            for name, each in sorted(known, key=lambda pair: pair[0])
            if each
        ]
        return _json({"margins": margins})

    async def _incident(self, request: web.Request) -> web.Response:
        incident = self._board.incident_with(request.match_info["id"])
        if incident is None:
            return _json({"error": "no such incident"}, 404)
        return _json(_described(incident) | {"changes": self._board.changes(incident.diagnoses)})


def _state(incident: Incident) -> str:
    return "open" if incident.needs_attention else "quiet" if incident.firing else "resolved"


def _described(incident: Incident) -> dict[str, object]:
    head = {"id": incident.root.id, "state": _state(incident), "severity": incident.severity}
    return head | {"clusters": incident.clusters, "diagnoses": incident.diagnoses}


def _number(request: web.Request, name: str, default: int) -> int | None:
    text = request.query.get(name, str(default))
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else None


def _json(document: dict[str, object], status: int = 200) -> web.Response:
    body = orjson.dumps(msgspec.to_builtins({"schema": 1} | document))
    return web.Response(body=body, status=status, content_type="application/json")
