"""The fleet stage: the same problem on several clusters, together or one soon after another, is one incident.

It sees only digests, profiles and ticks, in any order and any number of times, so any worker may feed it. Each cluster
gives its times by its own clock, so they are compared only after that clock's offset has been taken off.
"""

from collections.abc import Iterator
from math import inf
from typing import Any

from msgspec import Struct, structs

from pipeline.fleet.pages import Notification, is_pageable, next_page
from pipeline.fleet.report import fleet_incident, fleet_spread, watchdog, with_history
from pipeline.fleet.traits import Traits, distinctions, traits_of
from pipeline.kinds.fleet_incident import FLEET_INCIDENT
from pipeline.kinds.fleet_spread import FLEET_SPREAD
from pipeline.model.diagnosis import Diagnosis, Resolution
from pipeline.model.digest import ClusterProfile, Digest
from pipeline.model.ids import diagnosis_id
from pipeline.model.policy import FleetPolicy
from pipeline.model.times import DAY, MINUTE

_WATCHDOG_INTERVAL = 30.0
_MISSED_REPEATS = 3
# After a longer pause between ticks, the workers may have been away.
_LONGEST_TICK_PAUSE = 90.0
_MOST_MEMBERS = 20_000
_MOST_CLUSTERS = 10_000


class FleetMember(Struct, omit_defaults=True):
    digest: Digest
    # As they were when it joined: a rollback afterwards does not clear the version.
    traits: Traits = {}
    # The time of the last tick before it was last heard of.
    heard: float = 0.0
    # It was ended here, since no worker repeated it.
    has_lapsed: bool = False


class FleetState(Struct, omit_defaults=True):
    members: dict[str, FleetMember] = {}
    # Each as last published.
    incidents: dict[str, Diagnosis] = {}
    # By the id of each incident that pages: its own page, and then those for members that joined later.
    pages: dict[str, list[Notification]] = {}
    spreads: dict[str, Diagnosis] = {}
    profiles: dict[str, ClusterProfile] = {}
    # When each of those was last heard of, as for a member.
    profiles_heard: dict[str, float] = {}
    now: float = 0.0
    # Since when ticks have come without a pause, which shows that every worker is at work.
    ticking_since: float = 0.0
    swept_at: float = 0.0
    watchdog_revision: int = 0
    # The highest revision of all that has been forgotten, whose ids may come again.
    revision_floor: int = 0


class FleetStage:
    def __init__(
        self,
        policy: FleetPolicy,
        state: FleetState | None = None,
        *,
        with_watchdog: bool = False,
        repeat_seconds: float | None = None,
    ) -> None:
        """`repeat_seconds` is how often the workers repeat what is open. Without it, nothing ever lapses."""
        self.state = state or FleetState()
        self._policy = policy.default
        self._with_watchdog = with_watchdog
        self._repeat_seconds = repeat_seconds

    def apply(self, item: Digest | ClusterProfile) -> list[Diagnosis]:
        problems = self._take_digest(item) if isinstance(item, Digest) else self._take_profile(item)
        return self._regroup_each(problems)

    def tick(self, time: float) -> list[Diagnosis]:
        state = self.state
        if time - state.now > _LONGEST_TICK_PAUSE or not state.ticking_since:
            state.ticking_since = time
        state.now = max(state.now, time)
        revised = []
        if state.now - state.swept_at >= MINUTE:
            revised = self._regroup_each(self._lapse())
            self._sweep()
        for id_ in list(state.pages):
            revised += self._page(state.incidents[id_])
        # Counted by the clock, so that it still rises after the state was lost.
        revision = int(state.now // _WATCHDOG_INTERVAL)
        if not self._with_watchdog or revision <= state.watchdog_revision:
            return revised
        state.watchdog_revision = revision
        return [*revised, watchdog(revision, state.now)]

    def open_diagnoses(self) -> list[Diagnosis]:
        return [each for each in (self.state.incidents | self.state.spreads).values() if each.state == "firing"]

    def _take_digest(self, digest: Digest) -> set[str | None]:
        members = self.state.members
        known = members.get(digest.id)
        if known is None and len(members) >= _MOST_MEMBERS:
            return set()
        if known and known.digest.revision >= digest.revision and not known.has_lapsed:
            known.heard = self.state.now
            return set()
        before = known.digest if known else None
        # One that outlasted its cause stays a member when it ends.
        stays = before is not None and before.problem is not None and not digest.firing
        if digest.is_consequence and not stays:
            digest = structs.replace(digest, problem=None)
        # An episode that ends may be filed under an earlier cause, and is still part of the incident that it was in.
        if before and stays and digest.problem:
            digest = structs.replace(digest, problem=before.problem)
        if known and before and _outline(before) == _outline(digest):
            known.digest, known.heard = structs.replace(before, revision=digest.revision), self.state.now
            return set()
        member = members[digest.id] = FleetMember(digest, known.traits if known else {}, self.state.now)
        self._fill_traits(member)
        return {digest.problem, before.problem if before else None}

    def _take_profile(self, profile: ClusterProfile) -> set[str | None]:
        profiles = self.state.profiles
        before = profiles.pop(profile.cluster, None)
        self.state.profiles_heard.pop(profile.cluster, None)
        if not profile.gone and len(profiles) < _MOST_CLUSTERS:
            profiles[profile.cluster] = profile
            self.state.profiles_heard[profile.cluster] = self.state.now
        if before and structs.replace(before, time=profile.time) == profile:
            return set()
        own = [member for member in self.state.members.values() if member.digest.cluster == profile.cluster]
        for member in own:
            if member.digest.firing or not before:
                self._fill_traits(member)
        incidents = [each for each in self.state.incidents.values() if each.state == "firing" or not profile.live]
        problems = {incident.facts["problem"] for incident in incidents}
        if not profile.gone and profile.clock_offset != (before.clock_offset if before else 0.0):
            problems.update(member.digest.problem for member in own)
        return problems

    def _lapse(self) -> set[str | None]:
        """Ends the members, and forgets the clusters, that the workers have stopped repeating: their state was lost."""
        state, problems = self.state, set()
        if self._repeat_seconds is None:
            return set()
        horizon = state.now - _MISSED_REPEATS * max(self._repeat_seconds, _WATCHDOG_INTERVAL)
        if horizon <= state.ticking_since:
            return set()
        for member in state.members.values():
            if member.digest.firing and member.heard < horizon:
                ended = state.now + self._clock_offset(member)
                member.digest, member.has_lapsed = structs.replace(member.digest, firing=False, ended=ended), True
                member.heard = state.now
                problems.add(member.digest.problem)
        heard = state.profiles_heard
        state.profiles = {name: each for name, each in state.profiles.items() if heard.get(name, 0.0) >= horizon}
        state.profiles_heard = {name: heard[name] for name in state.profiles}
        return problems

    def _clock_offset(self, member: FleetMember) -> float:
        profile = self.state.profiles.get(member.digest.cluster)
        return profile.clock_offset if profile else 0.0

    def _start_of(self, member: FleetMember) -> float:
        """On the workers' clock."""
        return (member.digest.started or 0.0) - self._clock_offset(member)

    def _regroup_each(self, problems: set[str | None]) -> list[Diagnosis]:
        return [revised for problem in sorted(filter(None, problems)) for revised in self._regroup(problem)]

    def _fill_traits(self, member: FleetMember) -> None:
        if profile := self.state.profiles.get(member.digest.cluster):
            member.traits = traits_of(profile, member.digest.started or inf) | member.traits

    def _regroup(self, problem: str) -> Iterator[Diagnosis]:
        incidents = self.state.incidents
        unclaimed = {id_: known for id_, known in incidents.items() if known.facts["problem"] == problem}
        for wave in self._waves(problem, list(unclaimed.values())):
            ids = {member.digest.id for member in wave}
            earlier = [id_ for id_, known in unclaimed.items() if not ids.isdisjoint(known.facts["members"])]
            id_ = earlier[0] if earlier else diagnosis_id("", FLEET_INCIDENT.name, f"{problem} {wave[0].digest.id}")
            unclaimed.pop(id_, None)
            yield from self._publish(self._describe(id_, wave))
            for absorbed in earlier[1:]:
                yield from self._publish(_withdrawn(unclaimed.pop(absorbed), "superseded", id_))
        # Too few members are left: the others turned out to have another problem.
        for known in unclaimed.values():
            if known.state == "firing":
                yield from self._publish(_withdrawn(known, "expired", None))

    def _waves(self, problem: str, incidents: list[Diagnosis]) -> list[list[FleetMember]]:
        """Runs of members without a long pause between them, on enough clusters."""
        members = {id_: member for id_, member in self.state.members.items() if member.digest.problem == problem}
        starts = {id_: self._start_of(member) for id_, member in members.items()}
        # Members of one incident stay together, whatever their clocks say: each reaches to the last of them.
        least_reach: dict[str, float] = {}
        for incident in incidents:
            together = starts.keys() & set(incident.facts["members"])
            least_reach |= dict.fromkeys(together, max((starts[id_] for id_ in together), default=-inf))
        waves: list[list[FleetMember]] = []
        reach = -inf
        for id_ in sorted(members, key=lambda id_: (starts[id_], id_)):
            member = members[id_]
            if starts[id_] > reach:
                waves.append([])
            waves[-1].append(member)
            ended = inf if member.digest.firing else (member.digest.ended or 0.0) - self._clock_offset(member)
            reach = max(reach, ended + self._policy.fleet_window, least_reach.get(id_, -inf))
        return [wave for wave in waves if len({m.digest.sender for m in wave}) >= self._policy.fleet_clusters]

    def _describe(self, id_: str, wave: list[FleetMember]) -> Diagnosis:
        affected = {member.digest.cluster: member.traits for member in reversed(wave)}
        since = self._start_of(wave[0]) if wave[0].digest.started else inf
        others = [profile for name, profile in self.state.profiles.items() if name not in affected]
        healthy = [traits_of(profile, since + profile.clock_offset) for profile in others]
        apart = distinctions(affected.values(), healthy)
        incident = fleet_incident(id_, [member.digest for member in wave], apart, len(healthy))
        if incident.resolution and any(member.has_lapsed for member in wave):
            incident.resolution = "expired"
        return incident

    def _publish(self, incident: Diagnosis) -> Iterator[Diagnosis]:
        yield from self._revise(self.state.incidents, incident)
        yield from self._page(self.state.incidents[incident.id])

    def _revise(self, known: dict[str, Diagnosis], new: Diagnosis) -> Iterator[Diagnosis]:
        new = with_history(new, before := known.get(new.id))
        if new != before:
            known[new.id] = structs.replace(new, revision=(new.revision or self.state.revision_floor) + 1)
            yield known[new.id]

    def _page(self, incident: Diagnosis) -> Iterator[Diagnosis]:
        """An incident inhibits its members, so those that would have paged after it did get a page of their own."""
        state, members = self.state, self.state.members
        digests = {id_: members[id_].digest for id_ in incident.facts["members"] if id_ in members}
        pages = state.pages.setdefault(incident.id, [])
        pageable = [id_ for id_, each in digests.items() if each.firing and is_pageable(each.severity, each.impact)]
        next_page(pages, pageable, state.now)
        for page in pages[1:]:
            id_ = diagnosis_id("", FLEET_SPREAD.name, f"{incident.id} {page.members[0]}")
            if own := [digests[member] for member in page.members if member in digests]:
                yield from self._revise(state.spreads, fleet_spread(id_, incident, own))
            elif id_ in state.spreads and state.spreads[id_].state == "firing":
                yield from self._revise(state.spreads, _withdrawn(state.spreads[id_], "expired", None))
        # An incident whose alert already pages cannot page again by itself, even if none of its members would now.
        has_spread = any(each.state == "firing" and each.caused_by == incident.id for each in state.spreads.values())
        if not (has_spread or (incident.alerting and is_pageable(incident.severity, incident.impact_label))):
            del state.pages[incident.id]

    def _sweep(self) -> None:
        """An incident goes with all its members at once, so that what is left of it is never taken for all of it."""
        state = self.state
        state.swept_at = state.now
        horizon = state.now - self._policy.late_horizon - self._policy.fleet_window
        in_use = set()
        for id_, member in state.members.items():
            member.heard = member.heard or state.now
            is_known = member.digest.cluster in state.profiles or member.heard > state.now - DAY
            if member.heard > horizon or (member.digest.firing and is_known):
                in_use.add(id_)
        before = state.incidents | state.spreads
        state.incidents = {
            id_: incident
            for id_, incident in state.incidents.items()
            if incident.state == "firing" or not in_use.isdisjoint(incident.facts["members"])
        }
        state.spreads = {id_: each for id_, each in state.spreads.items() if each.caused_by in state.incidents}
        forgotten = before.keys() - state.incidents.keys() - state.spreads.keys()
        state.revision_floor = max([state.revision_floor, *(before[id_].revision for id_ in forgotten)])
        state.pages = {id_: pages for id_, pages in state.pages.items() if id_ in state.incidents}
        in_use.update(id_ for incident in state.incidents.values() for id_ in incident.facts["members"])
        state.members = {id_: member for id_, member in state.members.items() if id_ in in_use}


def _outline(digest: Digest) -> tuple[object, ...]:
    """What an incident is revised for; a member's counts and wording change too often."""
    return digest.problem, digest.firing, digest.severity, digest.impact, digest.started, digest.ended, digest.trace_id


def _withdrawn(incident: Diagnosis, resolution: Resolution, superseded_by: str | None) -> Diagnosis:
    facts: dict[str, Any] = incident.facts | {"firing_clusters": [], "members": []}
    ended = structs.replace(incident, state="resolved", alerting=False, ended_at=incident.updated_at, facts=facts)
    return structs.replace(ended, resolution=resolution, superseded_by=superseded_by)
