"""An autoscaler that cannot add the nodes that pods wait for. One full node group is one episode."""

from itertools import chain
from typing import ClassVar

from msgspec import Struct, structs

from pipeline.episodes.blockage import Blockage, is_pod_key
from pipeline.episodes.episode import Member
from pipeline.episodes.members import ImpactFacts
from pipeline.episodes.obstacles import ObstacleDetector, ObstacleState, named_workloads, subject_of, workload_names
from pipeline.episodes.store import MOST_MEMBERS
from pipeline.kinds.scale_up_blocked import advice
from pipeline.kinds.scale_up_blocked.full_groups import full_groups_for
from pipeline.kinds.scale_up_blocked.silent_faults import autoscaler_down, silent_faults
from pipeline.model.diagnosis import Severity, Subject
from pipeline.model.dictionaries import remember
from pipeline.model.kinds import Advice, CauseSpec, Finding, KindSpec, Link, same_subject
from pipeline.model.observations import Excerpt, Observation, PodGone, PodPlaced
from pipeline.model.records import AutoscalerStatus, ControllerLease, PoolCheck
from pipeline.model.refusals.causes import CURED_BY_A_NODE
from pipeline.model.times import MINUTE, is_later, on_one_timeline
from pipeline.model.workloads import PodRef, Workload
from pipeline.parse.reporters.autoscaler_logs import GroupFull, GroupUnsuited, NoGroupLeft
from pipeline.parse.reporters.autoscalers import (
    CLUSTER_AUTOSCALER,
    MachineAwaited,
    NodeAdded,
    NodesRequested,
    ScaleUpRefused,
    ScaleUpStarted,
)
from pipeline.state.cluster import RefusedWorkload

_MOST_POOLS, _MOST_UNSUITED = 20, 50
# An autoscaler tries a node group again within this time, if pods still need it.
_GROUP_SILENCE = 1800.0
# An autoscaler turns to another group within this time of a failure.
_FALLING_BACK = 2 * MINUTE


class ScaleUpFacts(ImpactFacts, kw_only=True):
    autoscaler: str
    pools: list[str]
    zones: list[str]
    pod_count: int
    workloads: list[str]
    message: str


def _fleet_key(finding: Finding, facts: ScaleUpFacts) -> str | None:
    """A cloud's shortage is the same for every cluster in the zone, whatever their pools are called."""
    if finding.cause == "no_matching_pool":
        return same_subject(finding, facts)
    return " ".join([facts.autoscaler, *(facts.pools if finding.cause == "max_size" else facts.zones)])


KIND = KindSpec(
    "scale_up_blocked",
    (
        CauseSpec("max_size", "A node group is at its limit"),
        CauseSpec("no_matching_pool", "No node group suits the pods"),
        CauseSpec("cloud_capacity", "The cloud has no machines"),
        CauseSpec("cloud_quota", "A cloud quota is used up"),
        CauseSpec("launch_failed", "New nodes fail to start"),
        CauseSpec("not_joining", "New machines do not become nodes"),
        CauseSpec("autoscaler_down", "The autoscaler does not run"),
    ),
    ScaleUpFacts,
    fleet_key=_fleet_key,
    links=tuple(
        Link(f"failed_scheduling/{cause}", ("scale_up_blocked",), same="workloads", after=5, before=900, sustains=True)
        for cause in CURED_BY_A_NODE
    ),
    is_limited=True,
    lists_diagnosed_workloads=True,
)
_LAUNCH_FAILURES = ("cloud_quota", "cloud_capacity", "launch_failed", "not_joining")


class _Attempt(Struct):
    """An autoscaler is adding a node for a pod."""

    started: ScaleUpStarted
    time: float


class _LoggedRound(Struct, omit_defaults=True):
    """What cluster-autoscaler has logged since it last came to a result."""

    excerpt: Excerpt
    full: list[str] = []
    unsuited: dict[str, GroupUnsuited] = {}


class BlockedScaleUp(Blockage[ScaleUpRefused], kw_only=True, omit_defaults=True):
    # The autoscaler tried something else before this had alerted.
    was_retried: bool = False
    # The full groups that could take its pods, where the autoscaler names none. It is disproved if none could.
    full_groups: list[str] = []
    is_disproved: bool = False


class ScaleUpState(ObstacleState[BlockedScaleUp], omit_defaults=True):
    # By pod.
    attempts: dict[str, _Attempt] = {}
    logged: _LoggedRound | None = None


class ScaleUpDetector(ObstacleDetector[BlockedScaleUp, ScaleUpRefused]):
    kind: ClassVar = KIND
    reads: ClassVar = (
        *(ScaleUpRefused, ScaleUpStarted, NodeAdded, GroupFull, GroupUnsuited, NoGroupLeft),
        *(MachineAwaited, AutoscalerStatus, ControllerLease),
    )
    follows: ClassVar = (*ObstacleDetector.follows, PoolCheck, NodesRequested)
    episode_type: ClassVar = BlockedScaleUp
    state: ScaleUpState

    def observe(self, observation: Observation, excerpt: Excerpt) -> None:
        if self.state.attempts and isinstance(observation, PodPlaced | PodGone):
            self.state.attempts.pop(observation.pod.key, None)
        match observation:
            case ScaleUpRefused():
                self._refuse(observation, excerpt)
            case ScaleUpStarted():
                self._start(observation, excerpt)
            case NodeAdded():
                self._add_node(observation, excerpt)
            case GroupFull() | GroupUnsuited():
                self._note_logged(observation, excerpt)
            case PoolCheck():
                self.store.touch_open(observation.workload.key)
            case NodesRequested() | AutoscalerStatus() | ControllerLease():
                self.store.touch_open()
            case NoGroupLeft():
                self._end_logged_round()
            case _:
                super().observe(observation, excerpt)

    def _start(self, started: ScaleUpStarted, excerpt: Excerpt) -> None:
        key, attempts = started.pod.key, self.state.attempts
        self.store.touch_open()
        if key in attempts and is_later(attempts[key].time, excerpt.time):
            return
        remember(attempts, key, _Attempt(started, excerpt.time), MOST_MEMBERS)
        if episode := self.store.by_member.get(key):
            episode.was_retried |= self._is_trying_again(key, episode) and not episode.is_overdue

    def _add_node(self, added: NodeAdded, excerpt: Excerpt) -> None:
        """A pool that grows is not blocked. In an autoscaler's log, nothing else will say what became of its pods."""
        self.state.logged = None
        for pool in ("", *added.pools):
            self.free(_pool_key(added.autoscaler, pool), excerpt)
        for key, member in self.members():
            report = self.store.by_member[key].report
            is_its_pool = report.autoscaler == added.autoscaler and not set(report.pools).isdisjoint(added.pools)
            is_unwatched = report.cause != "no_matching_pool" and key not in self.cluster.pods.pending
            if is_its_pool and is_unwatched and is_later(excerpt.time, member.heard):
                self.free(key, excerpt)

    def _refuse(self, refused: ScaleUpRefused, excerpt: Excerpt) -> None:
        # The failure of a node group is that of the pods for which it was to grow.
        pods = [refused.pod] if refused.pod else self._pods_awaiting(refused, excerpt.time)
        for pod in pods:
            self._refuse_pod(pod, refused, excerpt)
        if not pods:
            key = _pool_key(refused.autoscaler, next(iter(refused.pools), ""))
            self._block(key, Member(excerpt.time, excerpt.time), refused, excerpt)

    def _pods_awaiting(self, refused: ScaleUpRefused, time: float) -> list[PodRef]:
        cluster = self.cluster
        return [
            attempt.started.pod
            for key, attempt in self.state.attempts.items()
            if key in cluster.pods.pending or not cluster.follows("pods")
            if attempt.started.autoscaler == refused.autoscaler
            and not set(attempt.started.pools).isdisjoint(refused.pools)
            and not is_later(attempt.time - 1, time)
        ]

    def _refuse_pod(self, pod: PodRef, refused: ScaleUpRefused, excerpt: Excerpt) -> None:
        attempt, before = self.state.attempts.get(pod.key), self.store.by_member.get(pod.key)
        # Where two autoscalers run, each declines the other's pods.
        if attempt and attempt.started.autoscaler != refused.autoscaler:
            return
        if before and refused.cause == "no_matching_pool" and before.report.autoscaler != refused.autoscaler:
            return
        if attempt and refused.cause in _LAUNCH_FAILURES and not refused.pools:
            refused = structs.replace(refused, pools=attempt.started.pools)
        workload = self.cluster.pods.workload(pod)
        if _is_of_any_group(refused) and full_groups_for(workload, self.cluster) is None:
            return
        member = Member(refused.since or excerpt.time, excerpt.time, workload=workload, name=pod.name)
        self._block(pod.key, member, structs.replace(refused, pod=pod), excerpt)

    def _block(self, key: str, member: Member, refused: ScaleUpRefused, excerpt: Excerpt) -> None:
        if refused.is_backoff and (earlier := self._failure_behind_backoff(key, refused)):
            refused = structs.replace(earlier, pod=refused.pod)
        elif (before := self.store.by_member.get(key)) and before.report.is_backoff:
            # The failure that began the backoff says more, though it is older.
            before.members[key].heard = min(before.members[key].heard, member.heard)
        group = _group(refused, member.workload)
        if (latest := self.store.latest(group)) and latest.members and self._shares_words(latest.report, refused):
            pools = sorted({*latest.report.pools, *refused.pools})[:_MOST_POOLS]
            zones = sorted({*latest.report.zones, *refused.zones})[:_MOST_POOLS]
            refused = structs.replace(refused, pools=tuple(pools), zones=tuple(zones))
        self.block(key, member, group, refused, excerpt)

    def _failure_behind_backoff(self, key: str, backoff: ScaleUpRefused) -> ScaleUpRefused | None:
        latest = (self.store.latest(f"{cause} {backoff.autoscaler}") for cause in _LAUNCH_FAILURES)
        reports = (each.report for each in (self.store.by_member.get(key), *latest) if each and each.members)
        failures = (each for each in reports if each.cause in _LAUNCH_FAILURES and not each.is_backoff)
        return next((each for each in failures if self._shares_words(each, backoff)), None)

    def _shares_words(self, earlier: ScaleUpRefused, new: ScaleUpRefused) -> bool:
        """Whether the earlier report can speak for the new one's namespace."""
        is_of_a_pool = earlier.event_in == "default" and earlier.pod is None
        return is_of_a_pool or earlier.event_in == new.event_in or self.cluster.trusts(earlier.event_in)

    def _note_logged(self, line: GroupFull | GroupUnsuited, excerpt: Excerpt) -> None:
        logged = self.state.logged = self.state.logged or _LoggedRound(excerpt)
        if isinstance(line, GroupFull):
            logged.excerpt, logged.full = excerpt, sorted({*logged.full, line.pool})[:_MOST_POOLS]
        elif len(logged.unsuited) < _MOST_UNSUITED:
            logged.unsuited[line.pod.key] = line
            logged.excerpt = logged.excerpt if logged.full else excerpt

    def _end_logged_round(self) -> None:
        logged, self.state.logged = self.state.logged, None
        if logged is None:
            return
        full = ScaleUpRefused(CLUSTER_AUTOSCALER, "max_size", "max size reached", pools=tuple(logged.full))
        for line in logged.unsuited.values():
            unsuited = ScaleUpRefused(CLUSTER_AUTOSCALER, "no_matching_pool", line.message, pools=(line.pool,))
            self._refuse_pod(line.pod, full if logged.full else unsuited, logged.excerpt)
        if not logged.unsuited:
            self._refuse(full, logged.excerpt)

    def _is_trying_again(self, key: str, episode: BlockedScaleUp) -> bool:
        attempt = self.state.attempts.get(key)
        return attempt is not None and is_later(attempt.time, episode.members[key].heard)

    def _has_fallen_back(self, episode: BlockedScaleUp) -> bool:
        """Whether machines were launched just after the last failure. Their pods need not get another event."""
        report, failed = episode.filed_as[1], episode.updated if episode.is_open else episode.started
        is_failure = report.cause in _LAUNCH_FAILURES and not report.is_backoff
        start, end = failed + 1, failed + _FALLING_BACK
        return is_failure and bool(self.cluster.autoscalers.grown_groups(report.autoscaler, start, end))

    def _block_silently(self, waiting: RefusedWorkload, report: ScaleUpRefused, excerpt: Excerpt) -> None:
        if waiting.pod is None:
            return
        before = self.store.by_member.get(waiting.pod)
        if before is None or self._is_trying_again(waiting.pod, before) or self._has_fallen_back(before):
            now, name = self.cluster.now(waiting.since), waiting.pod.partition("/")[2]
            member = Member(waiting.since, now, workload=waiting.workload, name=name, object_seen=self.cluster.clock)
            self._block(waiting.pod, member, report, excerpt)

    def is_idle(self) -> bool:
        cluster = self.cluster
        return super().is_idle() and not (
            cluster.controller_leases.is_any_overdue or any(cluster.autoscalers.machines())
        )

    def judge(self, episode: BlockedScaleUp) -> Finding | None:
        cluster = self.cluster
        if _is_of_any_group(episode.filed_as[1]):
            unsuited = {each for each in episode.workloads.values() if full_groups_for(each, cluster) is None}
            for key in [key for key, member in episode.members.items() if member.workload in unsuited]:
                self.release(key, None, "delete")
            for workload in unsuited:
                self.store.drop_workload(episode, workload)
            episode.is_disproved = not episode.workloads and (episode.is_disproved or bool(unsuited))
            is_unchecked = [cluster.pools.is_yet_to_check(each, cluster.clock) for each in episode.workloads.values()]
            is_early = bool(is_unchecked) and all(is_unchecked) and not cluster.is_short_hold_over(episode.started, 10)
            if episode.publication is None and (episode.is_disproved or is_early):
                return None
        episode.was_retried |= not episode.is_overdue and self._has_fallen_back(episode)
        return super().judge(episode)

    def _named(self, episode: BlockedScaleUp) -> ScaleUpRefused:
        """Its report, with the full groups that could take its pods."""
        _, report = episode.filed_as
        if _is_of_any_group(report):
            found = (full_groups_for(workload, self.cluster) or () for workload in episode.waiting_workloads())
            episode.full_groups = sorted(set(chain(*found)))[:_MOST_POOLS] or episode.full_groups
            return structs.replace(report, pools=tuple(episode.full_groups))
        return report

    def finish(self) -> None:
        # An excerpt of a log may stop before the line with the result.
        self._end_logged_round()
        super().finish()

    def advance(self) -> None:
        for key, attempt in list(self.state.attempts.items()):
            episode = self.store.by_member.get(key)
            if episode and self._is_trying_again(key, episode):
                # An episode that was published stands until the pods have nodes, since the new attempt may fail too.
                stands = episode.report.cause in _LAUNCH_FAILURES or episode.publication
                is_for_other = attempt.started.autoscaler != episode.report.autoscaler
                if is_for_other or not stands or self.cluster.has_lapsed(attempt.time, self.policy.autoscaler_hold):
                    self.release(key, attempt.time, "recover")
            elif self.cluster.age(attempt.time) > _GROUP_SILENCE:
                del self.state.attempts[key]
        for fault in silent_faults(self.cluster, self.policy):
            self._block_silently(*fault)
        super().advance()

    def has_expired(self, key: str, member: Member) -> bool:
        if is_pod_key(key):
            return super().has_expired(key, member)
        return on_one_timeline(member.heard, self.cluster.clock) and self.cluster.age(member.heard) > _GROUP_SILENCE

    def cause_of(self, report: ScaleUpRefused) -> str:
        return report.cause

    def severity(self, episode: BlockedScaleUp) -> Severity:
        policy, is_launch_failure = self.policy, episode.filed_as[0] in _LAUNCH_FAILURES
        pending = self.cluster.pods.pending
        waiting = {pod.workload for key in episode.members if (pod := pending.get(key)) and pod.may_queue}
        is_batch = bool(episode.workloads) and all(
            each.is_batch or each in waiting for each in episode.workloads.values()
        )
        is_retried = episode.was_retried
        if episode.publication is None:
            is_retried = self._has_fallen_back(episode) or all(
                self._is_trying_again(key, episode) for key in episode.members
            )
        if episode.filed_as[1].is_current:
            # Nothing has failed outright, so it is raised by the pods that wait past their own hold.
            return "info"
        hold = policy.batch_hold if is_batch else policy.pending_hold
        if is_launch_failure:
            hold = policy.autoscaler_hold if is_retried else policy.pending_hold
        if not (is_launch_failure and any(map(is_pod_key, episode.members))):
            hold = self.cluster.hold_of_a_cause(hold)
        return "warning" if self.is_past(episode, hold, is_short=hold <= policy.pending_hold) else "info"

    def finding(self, episode: BlockedScaleUp, severity: Severity) -> Finding:
        cause, report = episode.filed_as[0], self._named(episode)
        subject = Subject("Autoscaler", None, report.autoscaler)
        if len(report.pools) == 1:
            subject = Subject("NodeGroup", None, report.pools[0])
        if cause == "no_matching_pool":
            subject = subject_of(list(episode.workloads.values()), subject)
        finding = self.usual_finding(episode, severity, subject)
        finding.can_explain, finding.excuses_consequences = True, cause in _LAUNCH_FAILURES and not report.is_current
        return finding

    def advice(self, episode: BlockedScaleUp, finding: Finding) -> Advice:
        report, workloads = self._named(episode), episode.waiting_workloads()
        who = named_workloads(workloads, "the pod" if workloads else "")
        facts = ScaleUpFacts(
            autoscaler=report.autoscaler,
            pools=list(report.pools),
            zones=list(report.zones),
            pod_count=sum(map(is_pod_key, episode.members if episode.is_open else episode.former_members)),
            workloads=workload_names(workloads),
            message=report.message,
        )
        summary = advice.summary(report, who, is_open=episode.is_open) + episode.ending("That is over.")
        if report.cause == "autoscaler_down" and episode.is_open and not autoscaler_down(self.cluster, self.policy):
            summary = f"{report.autoscaler} runs again. While it did not, {who} began to wait for a node."
        return Advice(summary, advice.fixes(report), facts)


def _is_of_any_group(refused: ScaleUpRefused) -> bool:
    """Whether it only says that some group is full, and not one that could take the pod."""
    is_unnamed = refused.autoscaler == CLUSTER_AUTOSCALER and refused.pod is not None and not refused.pools
    return is_unnamed and "max node group size reached" in refused.message and refused.cause == "max_size"


def _group(refused: ScaleUpRefused, workload: Workload | None) -> str:
    """What would be mended: the pool, the label or taint that no pool has, or else the one workload."""
    group = f"{refused.cause} {refused.autoscaler}"
    if refused.cause == "no_matching_pool":
        return f"{group} {refused.unmet or (workload.key if workload else '')}"
    is_of_one_pool = refused.cause == "max_size" and refused.autoscaler != CLUSTER_AUTOSCALER
    return f"{group} {','.join(refused.pools)}" if is_of_one_pool else group


def _pool_key(autoscaler: str, pool: str) -> str:
    return f"NodeGroup {autoscaler}/{pool}"
