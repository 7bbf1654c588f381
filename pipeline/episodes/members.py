"""How members join, move between and leave episodes, and when an episode's hold is over."""

from collections.abc import Set
from typing import Any, ClassVar, Generic, TypeVar

from msgspec import UNSET, Struct, UnsetType

from pipeline.episodes.blockage import Blockage, ReportT, namespace_of
from pipeline.episodes.detector import Detector
from pipeline.episodes.episode import Member, Step, Urgency
from pipeline.model.diagnosis import Severity
from pipeline.model.impact import Availability, Impact
from pipeline.model.kinds import Advice, Facts, Finding
from pipeline.model.observations import Excerpt, Observation, PodGone, PodPlaced
from pipeline.model.records import Namespace, WorkloadStatus
from pipeline.model.times import MINUTE, is_later, later_of
from pipeline.model.waits import note_all_waiting, note_wait
from pipeline.model.workloads import Workload

# A group that has a new member this soon after its last is still in the same episode.
_REOPEN_WINDOW = 2 * MINUTE
# Controllers retry at least every 17 minutes, and collectors send what still waits again every 30.
EXPIRY = 45 * MINUTE
# Pods and events come by different watches, so one can lag the other.
WATCH_LAG = 2.0
# A controller replaces a deleted pod, and the scheduler refuses that, within this time.
_REPLACEMENT = 5.0

BlockageT = TypeVar("BlockageT", bound=Blockage[Any])


class Sign(Struct, Generic[ReportT], gc=False):
    """A report about one member, and the group that it puts the member in."""

    key: str
    member: Member
    group: str
    cause: str
    report: ReportT
    urgency: Urgency
    workload: Workload | None
    name: str | None


class ImpactFacts(Facts, kw_only=True):
    """These are known where the controller of a waiting workload is. Of several workloads, the worst-off counts."""

    desired: int | UnsetType = UNSET
    available: int | UnsetType = UNSET
    impact: Impact | UnsetType = UNSET


def with_availability(advice: Advice, found: Availability | None, *, is_open: bool, is_alone: bool) -> Advice:
    facts = advice.facts
    if found is None or not isinstance(facts, ImpactFacts):
        return advice
    facts.desired, facts.available, facts.impact = found.desired, found.available, found.impact
    sentence = found.sentence if is_alone else f"No replica of {found.workload} is available."
    is_worth_saying = is_open and (is_alone or found.impact == "down")
    return advice._replace(summary=f"{advice.summary} {sentence}") if is_worth_saying else advice


class MemberDetector(Detector[BlockageT], Generic[BlockageT, ReportT]):
    # A subclass passes these on to `observe` here.
    follows: ClassVar[tuple[type, ...]] = (PodPlaced, PodGone, WorkloadStatus, Namespace)
    bound: ClassVar[int] = 2_000
    rests_on_cluster: ClassVar[bool] = False
    episode_type: ClassVar[Any] = Blockage

    def prepare(self) -> None:
        self.vacant = {key for key, episode in self.store.episodes.items() if episode.phase == "vacant"}

    def is_routine(self, report: ReportT) -> bool:
        """Whether every pod or claim passes through this, so that a short episode is not worth a diagnosis."""
        return False

    def severity(self, episode: BlockageT) -> Severity:
        raise NotImplementedError

    def finding(self, episode: BlockageT, severity: Severity) -> Finding:
        raise NotImplementedError

    def advice(self, episode: BlockageT, finding: Finding) -> Advice:
        """Without the workloads' availability, which is added to it."""
        raise NotImplementedError

    def observe(self, observation: Observation, excerpt: Excerpt) -> None:
        store = self.store
        if isinstance(observation, PodPlaced):
            if self.vacant:
                self.fill_vacancy(self.cluster.pods.workload(observation.pod), excerpt)
        elif isinstance(observation, WorkloadStatus):
            store.touch_open(observation.workload.key)
        elif isinstance(observation, Namespace):
            is_relabelled = observation.labels != self.cluster.namespace_labels.get(observation.name or "", {})
            store.touch_each(store.open_episodes() if is_relabelled else ())

    def admit(self, sign: Sign[ReportT]) -> BlockageT | None:
        """Put the member into the episode of its group. None if there is no room for a new episode."""
        key, before = sign.key, self.store.by_member.get(sign.key)
        episode = self._episode_for(sign, before)
        if episode is None:
            return None
        if sign.workload and not episode.workloads:
            self.store.add_workload(episode, sign.workload)
        if before and before is not episode:
            self._move_out(key, episode, sign.member.heard)
        if episode.vacancy and episode.vacancy[0] == sign.workload and episode.is_overdue:
            # A successor goes on with the wait of the pod that it replaces.
            sign.member.since = min(sign.member.since, episode.updated - episode.unrelieved_wait)
        is_new = key not in episode.members
        if self.store.join(episode, key, sign.member):
            episode.count_in(key, sign.member, sign.name, is_new=is_new)
            self.vacant.discard(episode.key)
        else:
            episode.is_partial = True
        self.store.touch(episode)
        return episode

    def release(self, key: str, time: float | None, step: Step, *, may_be_replaced: bool = False) -> BlockageT:
        """With no time, it is known to have waited only until it was last heard of."""
        episode, member = self.store.leave(key)
        until = later_of(member.heard, time or member.heard)
        episode.count_out(key, until)
        episode.longest_wait = max(episode.longest_wait, until - member.since)
        episode.any_recovered |= step == "recover"
        if member.workload and not self.kind.is_a_waiting_workload:
            note_wait(episode.waits, member.workload, member.since, until)
        episode.unrelieved_wait = 0.0 if step == "recover" else max(episode.unrelieved_wait, until - member.since)
        if episode.members:
            return episode
        workload, last = member.workload or next(iter(episode.workloads.values()), None), episode.publication
        needs_someone = last is not None and last.decision.severity != "info"
        if may_be_replaced and needs_someone and workload and workload.kind != "Pod":
            episode.vacancy = workload, later_of(self.cluster.clock, until)
        self.close(episode, step)
        return episode

    def close(self, episode: BlockageT, step: Step) -> None:
        """Its last member has left. It ends, unless its problem stands."""
        if step != "expire" and self.stands(episode):
            episode.take("vacate")
            self.vacant.add(episode.key)
        else:
            self.end(episode, "recover" if step == "delete" and episode.any_recovered else step)

    def end(self, episode: BlockageT, step: Step, time: float | None = None, successor: str | None = None) -> None:
        super().end(episode, step, time, successor)
        episode.vacancy, episode.unrelieved_wait = None, 0.0
        self.vacant.discard(episode.key)

    def stands(self, episode: BlockageT) -> bool:
        """Whether a member that was deleted may still be replaced by one with the same problem."""
        if episode.vacancy is None:
            return False
        workload, since = episode.vacancy
        status = self.cluster.controllers.get(workload)
        # A controller that was known, and is no longer, is whole or gone.
        unknown = 0.0 if episode.availability else _REPLACEMENT
        return not self.cluster.is_short_hold_over(since, self.policy.pending_hold if status else unknown)

    def is_past(self, episode: BlockageT, hold: float, *, is_short: bool = False) -> bool:
        """Whether a member has waited out the hold. One that has recovered counts only once the episode has ended."""
        if not episode.is_open or episode.unrelieved_wait >= hold:
            return episode.longest_wait >= hold
        is_over = self.cluster.is_short_hold_over if is_short else self.cluster.is_over
        # The episode's start is asked about first, which spares a look at thousands of members.
        return is_over(episode.started, hold) and any(is_over(each.since, hold) for each in episode.members.values())

    def waits(self, episode: BlockageT) -> dict[Workload, float]:
        """Since when each workload has waited."""
        waits: dict[Workload, float] = {}
        for member in episode.members.values():
            if member.workload:
                waits.setdefault(member.workload, member.since)
        return waits

    def judge(self, episode: BlockageT) -> Finding | None:
        if episode.phase == "vacant" and not self.stands(episode):
            self.end(episode, "recover" if episode.any_recovered else "delete")
        # A third of the short hold is early enough to be known before a pod that waits for it can alert.
        is_routine = episode.publication is None and self.is_routine(episode.filed_as[1])
        if is_routine and not self.is_past(episode, self.policy.pending_hold / 3, is_short=True):
            return None
        finding = self.finding(episode, self.severity(episode))
        impact = self._follow_availability(episode)
        finding.impact = None if finding.severity == "info" else impact
        if not self.kind.is_a_waiting_workload:
            waits = self.waits(episode) if episode.is_open else {}
            note_all_waiting(episode.waits, waits, self.cluster.down(waits), episode.updated)
        return finding

    def advise(self, episode: BlockageT, finding: Finding) -> Advice:
        found = episode.availability if episode.is_open else episode.worst_availability
        is_alone = len(episode.workloads) == 1
        return with_availability(self.advice(episode, finding), found, is_open=episode.is_open, is_alone=is_alone)

    def labels(self, episode: BlockageT) -> dict[str, str]:
        return self.cluster.labels_of(episode.workloads.values())

    def awaited_pods(self) -> Set[str] | None:
        return None if self.vacant else self.store.by_member.keys()

    def _follow_availability(self, episode: BlockageT) -> Impact | None:
        """The last figures of a workload that is deleted or whole again stay, so that its alert ends as it was."""
        if episode.is_open and self.cluster.controllers.statuses:
            impact, worst = self.cluster.worst_off(self.waits(episode), self.policy.pending_hold)
            if worst:
                episode.availability = worst
                episode.worst_availability = max(episode.worst_availability or worst, worst, key=Availability.gravity)
                return impact
        known = episode.availability if episode.is_open else episode.worst_availability
        return known.impact if known else None

    def _episode_for(self, sign: Sign[ReportT], before: BlockageT | None) -> BlockageT | None:
        latest, member = self.store.latest(sign.group), sign.member
        if latest and (latest.is_open or self._may_reopen(latest, sign)):
            return latest
        if before and before.count == 1:
            # A member that is alone stays in its episode, under the new cause.
            self.store.regroup(before, sign.group, sign.urgency)
            before.take_report(sign.cause, sign.report, member.heard)
            return before
        times = {"started": member.since, "updated": member.heard}
        new = self.episode_type(group=sign.group, urgency=sign.urgency, report=sign.report, cause=sign.cause, **times)
        new.namespace = namespace_of(sign.key)
        return self.store.add(new, member.heard)

    def _may_reopen(self, episode: BlockageT, sign: Sign[ReportT]) -> bool:
        is_near = abs(sign.member.heard - episode.updated) <= _REOPEN_WINDOW
        return is_near and episode.phase != "superseded" and not self.is_routine(sign.report)

    def _move_out(self, key: str, successor: BlockageT, time: float) -> None:
        episode, member = self.store.leave(key)
        episode.count_out(key, time)
        if episode.members:
            if member.workload:
                self.drop_if_unused(episode, member.workload)
        elif episode.any_recovered:
            self.end(episode, "recover")
        else:
            self.end(episode, "supersede", successor=successor.key)
            if successor.workloads == episode.workloads and not successor.earlier:
                # All that waited has moved, so the time under the old cause is part of the new episode.
                successor.earlier, successor.cause_since = episode.causes_until(time), time

    def drop_if_unused(self, episode: BlockageT, workload: Workload) -> None:
        if all(member.workload != workload for member in reversed(episode.members.values())):
            self.store.drop_workload(episode, workload)

    def fill_vacancy(self, workload: Workload, excerpt: Excerpt) -> None:
        """The workload's next pod does not have the problem."""
        for episode in self.store.with_workload(workload.key):
            if episode.vacancy and episode.vacancy[0] == workload and not is_later(episode.updated, excerpt.time):
                episode.any_recovered, episode.updated = True, later_of(episode.updated, excerpt.time)
                episode.evidence.add(excerpt)
                self.end(episode, "recover")
