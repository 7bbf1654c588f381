"""Which finding explains which, within one cluster, by the links that the kinds declare."""

from collections.abc import Iterator, Mapping
from math import inf

from pipeline.model.catalog import Catalog
from pipeline.model.kinds import Finding, Link
from pipeline.model.records import DEFAULT_SCHEDULER
from pipeline.model.times import on_one_timeline
from pipeline.model.workloads import Workload
from pipeline.state.replicas import DESCHEDULER, SERVICE_ACCOUNT

# A consequence needs this long to end after its cause has.
_DRAINING = 60.0


class _Candidates:
    """The findings that can explain others. One may touch thousands of workloads, so those are indexed."""

    def __init__(self, findings: Mapping[str, Finding]) -> None:
        self.by_kind: dict[str, dict[str, Finding]] = {}
        self._by_workload: dict[str, list[tuple[Workload, str, Finding]]] = {}
        for id_, found in findings.items():
            if found.can_explain and not found.superseded_by:
                self.by_kind.setdefault(found.kind, {})[id_] = found
                for workload in found.scope.workloads:
                    self._by_workload.setdefault(workload.key, []).append((workload, id_, found))

    def in_scope(self, kind: str, link: Link, effect: Finding) -> Iterator[tuple[str, Finding]]:
        if kind not in self.by_kind:
            return
        if link.same == "workloads":
            for own in effect.scope.workloads:
                touching = self._by_workload.get(own.key, ())
                yield from ((id_, found) for other, id_, found in touching if found.kind == kind and own.may_be(other))
            return
        for id_, found in self.by_kind[kind].items():
            if link.same == "actor":
                is_shared = _same_actor(found.actor, effect.actor)
            else:
                is_shared = not set(getattr(found.scope, link.same)).isdisjoint(getattr(effect.scope, link.same))
            if is_shared:
                yield id_, found


def link_causes(catalog: Catalog, findings: Mapping[str, Finding]) -> dict[str, str]:
    """For each finding that another explains, the id of that other."""
    candidates = _Candidates(findings)
    links = {}
    for effect_id, effect in findings.items() if candidates.by_kind else ():
        ranked = [
            # A cause that is still at work explains an open effect better than the one that set it off.
            (cause.ended is not None and effect.ended is None, possible.rank, abs(cause.started - effect.started), id_)
            for possible in catalog.possible_causes(effect.kind, effect.cause)
            for id_, cause in candidates.in_scope(possible.kind, possible.link, effect)
            if possible.cause in (None, cause.cause) and _is_near_in_time(cause, effect, possible.link)
        ]
        if ranked:
            links[effect_id] = min(ranked)[-1]
    return links


def _is_near_in_time(cause: Finding, effect: Finding, link: Link) -> bool:
    if not on_one_timeline(cause.started, effect.started):
        return link.sustains and cause.ended is None and effect.ended is None
    cause_end, effect_end = cause.ended or inf, effect.ended or inf
    if cause.started > effect_end:
        return False
    if cause.started - link.before <= effect.started <= cause_end + link.after:
        return True
    outlasts = effect.started <= cause.started and cause_end >= effect_end - _DRAINING
    return link.sustains and cause.severity != "info" and outlasts


def _same_actor(cause: str | None, effect: str | None) -> bool:
    if cause is None or effect is None or cause == effect:
        return True
    # A second scheduler that is refused before it reaches its lock is known only by its account.
    return cause.startswith(SERVICE_ACCOUNT) and effect not in (DEFAULT_SCHEDULER, DESCHEDULER)
