"""Things that other programs report as blocked: the pods of a full node group, the claims of a dead provisioner.

A detector says which group each blocked thing is in, and when it is free again. This weighs events against objects,
and ends the wait of what is no longer heard of.
"""

from collections.abc import Set
from typing import ClassVar, Generic, TypeVar

from msgspec import structs

from pipeline.episodes.blockage import is_pod_key, namespace_of
from pipeline.episodes.detector import DetectorState
from pipeline.episodes.episode import Member, Step, Urgency
from pipeline.episodes.evidence import EvidenceSample
from pipeline.episodes.members import EXPIRY, WATCH_LAG, BlockageT, MemberDetector, Sign
from pipeline.episodes.store import MOST_MEMBERS
from pipeline.model.diagnosis import Severity, Subject
from pipeline.model.dictionaries import remember
from pipeline.model.kinds import Finding, Scope
from pipeline.model.observations import Excerpt, Observation, PodGone, PodPlaced
from pipeline.model.records import Heartbeat, Listing, Pod
from pipeline.model.text import counted, listing
from pipeline.model.times import is_later, later_of, on_one_timeline
from pipeline.model.workloads import PodRef, Workload
from pipeline.parse.reporters.reports import Report

MOST_LISTED = 50
_MOST_FREED = 2_000
_EXPIRY_INTERVAL = 10.0

ReportedT = TypeVar("ReportedT", bound=Report)


class ObstacleState(DetectorState[BlockageT], Generic[BlockageT], omit_defaults=True):
    # When members were freed. Older reports are out of date.
    freed: dict[str, float] = {}
    # Of saved input: objects that are fine or gone, and do not say since when. They are freed at its end.
    settled: dict[str, Step] = {}


class ObstacleDetector(MemberDetector[BlockageT, ReportedT], Generic[BlockageT, ReportedT]):
    """A pod is known by its key, and anything else by `member_key`."""

    follows: ClassVar[tuple[type, ...]] = (*MemberDetector.follows, Pod, Heartbeat, Listing)
    # Whether its pods have no node, so that they are free once they are placed.
    blocks_pending_pods: ClassVar[bool] = True
    state: ObstacleState[BlockageT]

    def prepare(self) -> None:
        super().prepare()
        # The cause follows from the report, so a stored episode takes the one that this release gives it.
        for episode in self.store.episodes.values():
            episode.cause = self.cause_of(episode.report)

    def cause_of(self, report: ReportedT) -> str:
        raise NotImplementedError

    def is_harmless(self, report: ReportedT) -> bool:
        """Whether this is how things are meant to wait."""
        return self.is_routine(report)

    def observe(self, observation: Observation, excerpt: Excerpt) -> None:
        if not self.store.episodes:
            return
        if isinstance(observation, Listing):
            self._check_against_listing(observation)
        super().observe(observation, excerpt)
        members = self.store.by_member
        if not members or not self.blocks_pending_pods:
            return
        if isinstance(observation, PodPlaced | PodGone):
            pod = observation.pod
            for key in (pod.key, PodRef(None, pod.name, pod.stand_in).key):
                if key in members:
                    self.free(key, excerpt, "recover" if isinstance(observation, PodPlaced) else "delete")
        elif isinstance(observation, Pod) and (episode := members.get(observation.ref.key)):
            # Until now its owner was a guess from its name.
            self._set_workload(episode, episode.members[observation.ref.key], observation.workload)
        elif isinstance(observation, Heartbeat) and "pods" in observation.covers and not self.cluster.pods.overflowed:
            self._drop_pods_that_left(observation)

    def block(self, key: str, member: Member, group: str, report: ReportedT, excerpt: Excerpt) -> BlockageT | None:
        """None if the report is out of date, or there is no room."""
        before, workload = self.store.by_member.get(key), member.workload
        if before:
            known = before.members[key]
            # An object's time is that of its last change of status, and so says nothing about its message.
            if member.object_seen is None and is_later(known.heard, member.heard):
                if self._may_reword(before, report):
                    before.evidence.add(excerpt)
                self.store.touch(before)
                return None
            member.since = known.since if not is_later(known.since, member.since) else member.since
            member.heard = later_of(member.heard, known.heard)
            if member.object_seen is None:
                workload, member.object_seen = known.workload or workload, known.object_seen
            member.workload = known.workload
        elif not self._is_news(key, member):
            return None
        cause = self.cause_of(report)
        urgency: Urgency = "harmless" if self.is_harmless(report) else "fault"
        if self._is_only_said(key, member, report) and self.lacks_its_object(key, workload):
            group = f"{group} in {report.event_in}"
        episode = self.admit(Sign(key, member, group, cause, report, urgency, workload, member.name))
        if episode is None or key not in episode.members:
            return None
        if workload:
            self._set_workload(episode, member, workload)
        is_latest = not is_later(episode.updated, member.heard)
        episode.updated = later_of(episode.updated, member.heard)
        if not self._may_reword(episode, report):
            return episode
        said_in = episode.report.event_in
        if not self.cluster.trusts(said_in) and said_in != namespace_of(key):
            # Another namespace's words are no longer needed, and anybody there could have written them.
            episode.evidence, is_latest = EvidenceSample(), True
        if is_latest or len(episode.members) == 1:
            episode.take_report(cause, report, member.heard)
        episode.evidence.add(excerpt)
        return episode

    def _is_only_said(self, key: str, member: Member, report: ReportedT) -> bool:
        """Whether only a tenant's event says that it waits."""
        is_own = namespace_of(key) == report.event_in
        return member.object_seen is None and is_own and not self.cluster.trusts(report.event_in)

    def lacks_its_object(self, key: str, workload: Workload | None) -> bool:
        """Whether the collector would have sent its object if it waited. It then shares no other's episode."""
        cluster = self.cluster
        if is_pod_key(key):
            is_followed = self.blocks_pending_pods and cluster.follows("pods") and not cluster.pods.overflowed
            return is_followed and not (key in cluster.pods.pending and cluster.pods.pending[key].from_object)
        return key.partition(" ")[0] in cluster.listed

    def _may_reword(self, episode: BlockageT, report: ReportedT) -> bool:
        """A tenant's event is not quoted to another namespace that still waits, and was told something else."""
        before = episode.report.event_in
        if len(episode.members) == 1 or self.cluster.trusts(report.event_in) or report.event_in == before:
            return True
        return not self.cluster.trusts(before) and all(namespace_of(key) != before for key in episode.members)

    def free(self, key: str, excerpt: Excerpt, step: Step = "recover") -> None:
        """It is noted whether or not it was blocked, since the report that it was may be yet to come."""
        episode, freed = self.store.by_member.get(key), self.state.freed
        # That was an earlier object of the same name.
        if episode and is_later(episode.members[key].since - 1, excerpt.time):
            return
        remember(freed, key, later_of(excerpt.time, freed.get(key, excerpt.time)), _MOST_FREED)
        if episode and not self.release(key, excerpt.time, step, may_be_replaced=step == "delete").members:
            episode.evidence.add(excerpt)

    def settle(self, key: str, excerpt: Excerpt, step: Step) -> None:
        """The object itself says that it waits no longer."""
        if (present := self.cluster.present) is not None:
            self.free(key, structs.replace(excerpt, time=later_of(present, excerpt.time)), step)
        elif len(self.state.settled) < MOST_MEMBERS:
            self.state.settled[key] = step

    def finish(self) -> None:
        for key, step in self.state.settled.items():
            if key in self.store.by_member:
                self.release(key, None, step)
        self.state.settled = {}

    def advance(self) -> None:
        if self.store.by_member and self.cluster.is_time_for(_EXPIRY_INTERVAL):
            for key, member in self.members():
                if self.has_expired(key, member):
                    self.release(key, None, "expire")

    def has_expired(self, key: str, member: Member) -> bool:
        """Ages in a paste say when it was last reported, and its author still asks about it."""
        cluster = self.cluster
        if not on_one_timeline(member.heard, cluster.clock):
            return False
        if member.object_seen is not None and not cluster.has_lapsed(member.object_seen, EXPIRY):
            return False
        if self.blocks_pending_pods and (pod := cluster.pods.pending.get(key)) and pod.from_object:
            return False
        return cluster.known_until("events", member.heard) - max(member.heard, member.object_seen or 0.0) > EXPIRY

    def member(self, key: str) -> Member | None:
        return self.store.by_member[key].members[key] if key in self.store.by_member else None

    def members(self) -> list[tuple[str, Member]]:
        return [each for episode in self.store.episodes.values() for each in episode.members.items()]

    def severity(self, episode: BlockageT) -> Severity:
        return "warning" if self.is_past(episode, self.policy.pending_hold, is_short=True) else "info"

    def usual_finding(self, episode: BlockageT, severity: Severity, subject: Subject) -> Finding:
        # A new workload is published at once, since it may be what the reader looks for.
        outline = f"{episode.group} {len(episode.workloads)}"
        scope = Scope(workloads=tuple(episode.workloads.values()))
        return Finding(episode.filed_as[0], severity, subject, scope=scope, outline=outline)

    def awaited_pods(self) -> Set[str] | None:
        return super().awaited_pods() if self.blocks_pending_pods else frozenset()

    def waiting_pods(self) -> dict[str, float]:
        return dict.fromkeys(filter(is_pod_key, self.store.by_member) if self.blocks_pending_pods else (), 0.0)

    def forget_before(self, time: float) -> None:
        self.state.freed = {key: freed for key, freed in self.state.freed.items() if freed >= time}

    def _is_news(self, key: str, member: Member) -> bool:
        if member.workload and self.policy.ignores(member.workload):
            return False
        if member.object_seen is not None:
            return True
        # Times are in whole seconds, and within one second a wait comes before its end.
        if key in self.state.freed and not is_later(member.heard, self.state.freed[key]):
            return False
        if is_pod_key(key):
            return not self.blocks_pending_pods or not self.cluster.pods.left_after(key, member.heard)
        return not is_later(self.cluster.listed.get(key.partition(" ")[0], 0.0) - WATCH_LAG, member.heard)

    def _set_workload(self, episode: BlockageT, member: Member, workload: Workload) -> None:
        former, member.workload = member.workload, workload
        if former and former != workload:
            self.drop_if_unused(episode, former)
        self.store.add_workload(episode, workload)

    def _drop_pods_that_left(self, heartbeat: Heartbeat) -> None:
        """The collector has sent every pod that has no node, so an event about another is an old one."""
        for key, member in self.members():
            is_gone = member.object_seen is None and key not in self.cluster.pods.pending and is_pod_key(key)
            if is_gone and heartbeat.time - member.heard > WATCH_LAG:
                self.release(key, None, "delete")

    def _check_against_listing(self, objects: Listing) -> None:
        waiting = set(objects.keys)
        for key, member in self.members():
            kind, _, object_key = key.partition(" ")
            is_listed = objects.namespaces is None or object_key.partition("/")[0] in objects.namespaces
            is_missing = kind == objects.kind and is_listed and object_key not in waiting
            if is_missing and not is_later(member.heard, objects.time):
                self.release(key, None, "delete")


def workload_names(workloads: list[Workload], most: int | None = MOST_LISTED) -> list[str]:
    """One input can name a workload both with its namespace and without."""
    placed = {workload.name for workload in workloads if workload.namespace}
    named = [each for each in workloads if each.name and (each.namespace or each.name not in placed)]
    return [each.key.lstrip("/") for each in named[:most]]


def named_workloads(workloads: list[Workload], otherwise: str) -> str:
    """`shop/web`, or `3 workloads (shop/web, shop/api and shop/db)`."""
    names = workload_names(workloads, None)
    if len(names) <= 1:
        return names[0] if names else otherwise
    return f"{counted(len(names), 'workload')} ({listing(names)})"


def subject_of(workloads: list[Workload], otherwise: Subject) -> Subject:
    """The workload, if there is only one and it has a name."""
    if len(workloads) == 1 and (only := workloads[0]).name:
        return Subject(only.kind or "Workload", only.namespace, only.name)
    return otherwise
