"""Which finding explains which, within one cluster. A cause is always of an earlier stage, so links never loop."""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from pipeline.detect.scene import DESCHEDULER, SERVICE_ACCOUNT
from pipeline.model.finding import Finding
from pipeline.model.records import DEFAULT_SCHEDULER
from pipeline.model.times import is_dated

_API_SERVER = "apiserver_unreachable"
_STOPPAGES = ("scheduler_config", "scheduler_crash", "missing_object", "auth_failed", "api_missing", "rbac_denied")


class _Link(NamedTuple):
    # Each names a kind, or a kind and cause. Causes are in order of preference.
    effect: str
    causes: tuple[str, ...]
    # How long after its cause has ended the effect may still begin, and how long before the cause is first seen.
    after: float
    before: float = 1.0
    # A cause that began later counts too if it is what keeps the effect going.
    sustains: bool = False


_LINKS = [
    _Link("rbac_denied/startup_race", (_API_SERVER,), after=60),
    _Link("rbac_denied/undetermined", (_API_SERVER,), after=60),
    _Link("scheduler_cache", (_API_SERVER,), after=120),
    _Link("scheduler_crash/fatal", (_API_SERVER, "auth_failed", "rbac_denied"), after=5),
    _Link("scheduler_config/not_applied", ("missing_object",), after=5, before=5),
    _Link("leader_election/lease_lost", (_API_SERVER, "auth_failed", "rbac_denied"), after=15),
    _Link("leader_election/flapping", (_API_SERVER, "scheduler_crash"), after=30, before=30),
    _Link("leader_election/slow_acquire", (*_STOPPAGES, _API_SERVER), after=15, before=300),
    _Link(
        "leader_election/no_leader",
        ("leader_election/lease_lost", *_STOPPAGES, _API_SERVER, "leader_election/flapping"),
        after=5,
        before=30,
        sustains=True,
    ),
    _Link(
        "scheduler_stalled",
        ("leader_election/no_leader", *_STOPPAGES, _API_SERVER, "leader_election"),
        after=5,
        before=30,
        sustains=True,
    ),
    _Link("failed_scheduling/bind_failed", (_API_SERVER, "auth_failed", "rbac_denied"), after=15, before=15),
    _Link("telemetry_gap/collector_silent", (_API_SERVER,), after=5, before=60),
]
_LINK_OF = {link.effect: link for link in _LINKS}


def link_causes(findings: Mapping[str, Finding]) -> dict[str, str]:
    """For each finding that another explains, the id of that other."""
    candidates = {id_: found for id_, found in findings.items() if found.blocking and not found.superseded_by}
    links = {}
    for effect_id, effect in findings.items() if candidates else ():
        link = _LINK_OF.get(f"{effect.kind}/{effect.cause}") or _LINK_OF.get(effect.kind)
        if link is None:
            continue
        ranked = [
            # A cause that is still at work explains an open effect better than the one that set it off.
            (cause.ended is not None and effect.ended is None, rank, abs(cause.started - effect.started), cause_id)
            for cause_id, cause in candidates.items()
            if (rank := _rank(cause, link)) is not None and _explains(cause, effect, link)
        ]
        if ranked:
            links[effect_id] = min(ranked)[-1]
    return links


def _rank(cause: Finding, link: _Link) -> int | None:
    names = (cause.kind, f"{cause.kind}/{cause.cause}")
    return next((rank for rank, name in enumerate(link.causes) if name in names), None)


def _explains(cause: Finding, effect: Finding, link: _Link) -> bool:
    if not _same_actor(cause.actor, effect.actor):
        return False
    if is_dated(cause.started) != is_dated(effect.started):
        return link.sustains and cause.ended is None and effect.ended is None
    cause_end, effect_end = cause.ended or inf, effect.ended or inf
    if cause.started > effect_end:
        return False
    if cause.started - link.before <= effect.started <= cause_end + link.after:
        return True
    return (
        link.sustains and cause.severity != "info" and effect.started <= cause.started and cause_end >= effect_end - 60
    )


def _same_actor(cause: str | None, effect: str | None) -> bool:
    if cause is None or effect is None or cause == effect:
        return True
    # A second scheduler that is refused before it reaches its lock is known only by its account.
    return cause.startswith(SERVICE_ACCOUNT) and effect not in (DEFAULT_SCHEDULER, DESCHEDULER)
