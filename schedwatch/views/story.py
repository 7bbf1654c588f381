"""What a post-mortem needs of an incident: what happened when, and who waited for how long."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from math import inf

from pipeline.model.diagnosis import Diagnosis
from pipeline.model.impact import IMPACT_RANK
from pipeline.model.times import parse_rfc3339, to_datetime
from schedwatch.views import wording
from schedwatch.views.facts import is_about_a_workload, replicas_of
from schedwatch.views.incidents import Incident


@dataclass
class Moment:
    time: datetime | None
    diagnosis: Diagnosis
    what: str
    # It is a change to the cluster, and no step of the diagnosis.
    is_a_change: bool = False


@dataclass
class WaitingWorkload:
    name: str
    # Its own diagnosis, or else the one that names it.
    diagnosis: Diagnosis
    since: datetime | None
    # How long it waited, or has so far. Empty if that is not known.
    waited: str
    is_waiting: bool
    # Now, or at its worst once it is over.
    impact: str | None
    replicas: str = ""

    @property
    def state(self) -> str:
        if self.is_waiting:
            return self.impact or "waiting"
        was = f"was {self.impact}" if self.impact in ("down", "degraded") else None
        return "; ".join(filter(None, (was, self.diagnosis.resolution or "no longer waits")))


def changes_before(diagnoses: list[Diagnosis]) -> Iterator[Moment]:
    seen = set()
    for diagnosis in diagnoses:
        changes = diagnosis.facts.get("changes")
        for change in changes if isinstance(changes, list) else ():
            what = ", by ".join(filter(None, (change.get("what"), change.get("by"))))
            if what not in seen:
                seen.add(what)
                yield Moment(to_datetime(parse_rfc3339(change.get("time"))), diagnosis, what, is_a_change=True)


def leading_parts(chain: list[tuple[int, Diagnosis]]) -> list[Diagnosis]:
    """A workload that never had an alert is left to the table of those that waited."""
    return [each for depth, each in chain if depth == 0 or each.alerted_at or not is_about_a_workload(each)]


def moments_of(incident: Incident) -> list[Moment]:
    moments = list(changes_before(incident.diagnoses))
    for each in leading_parts(incident.chain):
        steps = ((each.started_at, "began"), (each.alerted_at, "alerted"), (each.ended_at, each.resolution))
        moments += (Moment(time, each, what) for time, what in steps if time and what)
    return in_order(moments)


def in_order(moments: list[Moment]) -> list[Moment]:
    """A change whose time is not known came first."""
    return sorted(moments, key=lambda moment: moment.time.timestamp() if moment.time else -inf)


def who_waited(incident: Incident, ends: wording.Ends) -> list[WaitingWorkload]:
    """Each workload once. Those that still wait come first, and the worst-off first among them."""
    now, rows = ends.get(incident.root.cluster), dict[str, WaitingWorkload]()

    def waited(since: datetime | None, until: datetime | None) -> str:
        return wording.duration(since, until) if since and until and until > since else ""

    for each in incident.diagnoses:
        for wait in each.waits:
            is_waiting = each.state == "firing" and wait.until is None
            impact, how_long = "down" if wait.was_down else None, waited(wait.since, now if is_waiting else wait.until)
            rows[wait.workload] = WaitingWorkload(wait.workload, each, wait.since, how_long, is_waiting, impact)
    own = filter(
        is_about_a_workload, incident.diagnoses[incident.root.state == "firing" or bool(incident.root.waits) :]
    )
    # A workload can have several episodes in one incident. The one that fires, or else the last, speaks for it.
    for each in sorted(own, key=lambda each: (each.state == "firing", each.resolution != "superseded")):
        name, is_waiting = wording.subject(each) or "unnamed pods", each.state == "firing"
        since = min(filter(None, (each.started_at, rows[name].since if name in rows else None)), default=None)
        how_long, impact = waited(since, now if is_waiting else each.ended_at), each.facts.get("impact")
        rows[name] = WaitingWorkload(name, each, since, how_long, is_waiting, impact, replicas_of(each))
    return sorted(rows.values(), key=_rank)


def _rank(row: WaitingWorkload) -> tuple[bool, int, str]:
    ranks: dict[object, int] = dict(IMPACT_RANK.items())
    return not row.is_waiting, -ranks.get(row.impact, 1), row.name
