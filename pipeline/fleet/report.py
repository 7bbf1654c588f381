"""The words and facts of the diagnoses that are about no one cluster."""

from msgspec import UNSET, structs, to_builtins

from pipeline.fleet.traits import RECONFIGURATION, UPGRADE, VERSION, Distinction
from pipeline.kinds.fleet_incident import FLEET_INCIDENT, FleetFacts
from pipeline.kinds.fleet_spread import FLEET_SPREAD
from pipeline.kinds.registry import CATALOG
from pipeline.kinds.watchdog import PIPELINE_ALIVE, WATCHDOG
from pipeline.model.commands import in_context
from pipeline.model.diagnosis import SEVERITY_RANK, Diagnosis, Evidence, Fix, Subject, most_severe
from pipeline.model.dictionaries import grouped
from pipeline.model.digest import Digest
from pipeline.model.ids import diagnosis_id, trace_id
from pipeline.model.impact import IMPACT_RANK, worst_impact
from pipeline.model.text import counted, listing, shorten
from pipeline.model.times import to_datetime

_MOST_EVIDENCE = 7
_MOST_LINKS = 100


def fleet_incident(id_: str, members: list[Digest], apart: list[Distinction], healthy: int) -> Diagnosis:
    """Revision 0 of it. The members are in the order of their starts."""
    first = members[0]
    firing = [member for member in members if member.firing]
    clusters = sorted({member.cluster for member in members})
    severity = most_severe(*(member.severity for member in firing or members))
    times = [time for member in members for time in (member.started, member.ended) if time]
    latest = to_datetime(max(times, default=None))
    place = _place(first.problem)
    facts = FleetFacts(
        problem=first.problem,
        member_cause=first.cause,
        clusters=clusters,
        firing_clusters=sorted({member.cluster for member in firing}),
        members=[member.id for member in members],
        member_traces=[member.trace_id for member in members[:_MOST_LINKS]],
        common={trait.name: trait.value for trait in apart},
        healthy_clusters=healthy,
        impact=worst_impact(member.impact for member in firing or members) or UNSET,
        zone=place.name or UNSET if place.kind == "Zone" else UNSET,
    )
    return Diagnosis(
        id=id_,
        revision=0,
        cluster=None,
        scheduler=first.scheduler if all(member.scheduler == first.scheduler for member in members) else None,
        # So that it is routed where its members would have been.
        labels={key: value for key, value in first.labels.items() if all(m.labels.get(key) == value for m in members)},
        kind=FLEET_INCIDENT.name,
        cause=first.kind,
        state="firing" if firing else "resolved",
        resolution=None if firing else "recovered",
        superseded_by=None,
        severity=severity,
        peak_severity=most_severe(*(member.severity for member in members)),
        alerting=bool(firing) and severity != "info",
        confidence="confirmed",
        subject=first.subject if all(member.subject == first.subject for member in members) else place,
        started_at=to_datetime(min(times, default=None)),
        updated_at=latest,
        changed_at=to_datetime(_last_change(members)),
        ended_at=None if firing else latest,
        summary=f"{_who_has_it(facts, _in_words(first))} {_what_sets_apart(apart, healthy)}",
        facts=to_builtins(facts),
        evidence=[
            Evidence(to_datetime(member.started), member.cluster, None, shorten(member.summary, 600))
            for member in members[:_MOST_EVIDENCE]
        ],
        fixes=_fixes(_most_usual(firing or members), apart),
        caused_by=None,
        trace_id=trace_id(id_),
    )


def fleet_spread(id_: str, incident: Diagnosis, members: list[Digest]) -> Diagnosis:
    """Revision 0 of the page for members that joined an incident after it had paged."""
    spread = fleet_incident(id_, members, [], 0)
    clusters, problem = spread.facts["clusters"], incident.facts["problem"]
    spread.kind, spread.caused_by, spread.trace_id = FLEET_SPREAD.name, incident.id, incident.trace_id
    # A problem of its own keeps it out of the incident's group and inhibition, so that it is a new notification.
    spread.facts |= {"problem": f"{problem}, now on {members[0].cluster}", "root_cause": incident.kind}
    spread.summary = f"A fleet incident has spread to {listing(clusters)}. {members[0].cluster}: {members[0].summary}"
    spread.fixes = spread.fixes[1:] or spread.fixes
    return spread


def with_history(revised: Diagnosis, before: Diagnosis | None) -> Diagnosis:
    """It keeps the revision, the first alert, the peak severity and the peak impact of the one before."""
    revised.alerted_at = (before and before.alerted_at) or (revised.changed_at if revised.alerting else None)
    if before is None:
        return revised
    peak = most_severe(before.peak_severity, revised.peak_severity)
    revised = structs.replace(revised, revision=before.revision, peak_severity=peak)
    if IMPACT_RANK[before.impact_label] > IMPACT_RANK[revised.impact_label]:
        revised.facts = revised.facts | {"peak_impact": before.impact_label}
    return revised


def _last_change(members: list[Digest]) -> float | None:
    """None if every member comes from saved input."""
    return max((max(member.changed, member.ended or 0.0) for member in members if member.changed), default=None)


def _place(problem: str | None) -> Subject:
    """The zone or pool in which the members have their problem, if that is what they share."""
    label, _, value = (problem or "").partition(" ")[2].partition("=")
    if not value or " " in label + value:
        return Subject("Fleet")
    return Subject("Zone" if label.endswith("/zone") else "NodePool", None, value)


def _in_words(member: Digest) -> str:
    headline, detail = CATALOG.headline(member.kind, member.cause), (member.problem or "").partition(" ")[2]
    if (place := _place(member.problem)).name:
        return f"{headline}, in {'zone' if place.kind == 'Zone' else 'pool'} {place.name}"
    return f"{headline}: {detail}" if detail else headline


def _who_has_it(facts: FleetFacts, problem: str) -> str:
    still, everyone = facts.firing_clusters, facts.clusters
    if not still or still == everyone:
        verb = "have" if still else "had"
        return f"{counted(len(everyone), 'cluster')} ({listing(everyone)}) {verb} the same problem. {problem}."
    over = sorted(set(everyone) - set(still))
    return (
        f"{len(still):,} of {len(everyone):,} clusters ({listing(still)}) still {'has' if len(still) == 1 else 'have'} "
        f"the same problem. {problem}. It has ended on {listing(over)}."
    )


def _what_sets_apart(apart: list[Distinction], healthy: int) -> str:
    if not healthy:
        return "There is no healthy cluster to compare them with."
    if not apart:
        return f"No version, change or label sets them apart from the {counted(healthy, 'other cluster')}."
    traits = (f"{trait.words} ({trait.healthy or 'none'} of {trait.healthy_known} others)" for trait in apart)
    return f"What sets them apart: {listing(traits, len(apart))}."


def _most_usual(members: list[Digest]) -> Digest:
    """The worst-off member, without the commands that no other cluster gives. One must not choose those of all."""
    senders = grouped((_action(fix), member.sender) for member in members for fix in member.fixes)
    least = min(2, len({member.sender for member in members}))
    shared = {action for action, names in senders.items() if len(set(names)) >= least}

    def rank(member: Digest) -> tuple[int, int, bool]:
        is_usual = all(_action(fix) in shared for fix in member.fixes)
        return SEVERITY_RANK[member.severity], IMPACT_RANK[member.impact], is_usual

    usual = max(members, key=rank)
    return structs.replace(usual, fixes=[fix if _action(fix) in shared else Fix(fix.summary) for fix in usual.fixes])


def _action(fix: Fix) -> tuple[str | None, str | None]:
    return fix.command and in_context(fix.command, None), fix.manifest


def _fixes(member: Digest, apart: list[Distinction]) -> list[Fix]:
    changes = [trait for trait in apart if trait.name in (VERSION, UPGRADE, RECONFIGURATION)]
    if changes:
        first = Fix(f"Pause whatever is rolling out with {changes[0].words}, before it reaches more clusters.")
    else:
        first = Fix("Look for one change or dependency that all these clusters share, before mending each.")
    return [first, *(structs.replace(fix, summary=f"On {member.cluster}: {fix.summary}") for fix in member.fixes)]


def watchdog(revision: int, time: float) -> Diagnosis:
    id_ = diagnosis_id("", WATCHDOG.name, "")
    now = to_datetime(time)
    return Diagnosis(
        id=id_,
        revision=revision,
        cluster=None,
        scheduler=None,
        labels={},
        kind=WATCHDOG.name,
        cause=PIPELINE_ALIVE.name,
        state="firing",
        resolution=None,
        superseded_by=None,
        severity="info",
        peak_severity="info",
        alerting=True,
        confidence="confirmed",
        subject=Subject("Pipeline", None, "schedwatch"),
        started_at=None,
        updated_at=now,
        ended_at=None,
        summary="Always firing. If this stops arriving, so have all other alerts from schedwatch.",
        facts={},
        evidence=[Evidence(now, "process", None, "A tick passed through Kafka and the fleet stage.")],
        fixes=[Fix("Route this alert to a dead man's switch, which pages when it stops arriving.")],
        caused_by=None,
        trace_id=trace_id(id_),
    )
