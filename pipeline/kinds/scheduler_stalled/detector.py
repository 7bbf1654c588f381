"""Pods that get no verdict at all, though their scheduler ought to have given one.

A healthy scheduler holds some pods with neither a node nor a reason: in PreEnqueue for a gate, a resource claim or a
pod group; in Permit for a gang; in PreBind for a volume or a device. Such pods say nothing about it. Nor does one that
it has passed over for later pods: a stall needs pods that it owes an answer, and no sign that it works.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from msgspec import Struct, structs

from pipeline.episodes.detector import Detector, DetectorState
from pipeline.episodes.episode import Episode
from pipeline.episodes.evidence import EvidenceSample
from pipeline.episodes.members import WATCH_LAG, with_availability
from pipeline.kinds.scheduler_stalled import (
    BACKLOG,
    KIND,
    NOT_SCHEDULING,
    UNKNOWN_SCHEDULER,
    StallFacts,
    advise,
    without_scheduler_name,
)
from pipeline.model.diagnosis import Severity, Subject
from pipeline.model.impact import Availability, Impact
from pipeline.model.kinds import Advice, CauseSpec, Finding
from pipeline.model.observations import Excerpt
from pipeline.model.policy import Policy
from pipeline.model.records import DEFAULT_SCHEDULER, UNNAMED_SCHEDULER, Pod
from pipeline.model.text import listing
from pipeline.model.times import MINUTE, is_later, later_of, on_one_timeline, to_datetime
from pipeline.model.waits import note_all_waiting
from pipeline.model.workloads import Workload
from pipeline.state.cluster import MOST_SCHEDULERS, ClusterState
from pipeline.state.pods import CLOCK_GRAIN, KnownPod

# Twice as long as a Permit plugin may hold a pod.
_LONGEST_SILENT_WAIT = 30 * MINUTE
_FIRST_VERDICT = 3.0
# The rate is measured over this time, in which the scheduler must have worked throughout.
_RATE_WINDOW = 20
_LONGEST_PAUSE = 10.0
_MOST_NAMES = 10
_MOST_WORKLOADS = 50
# These keep pods in queues of their own, and set no condition meanwhile.
_QUEUEING_SCHEDULERS = ("yunikorn",)
# This one starts a machine for each pod, and says nothing until that is ready.
_FARGATE = "fargate-scheduler"


class Answers(Struct, omit_defaults=True):
    """What one scheduler has lately answered."""

    newest_created: float = 0.0
    # By the second.
    answers: dict[int, int] = {}

    def note(self, pod: Pod) -> None:
        self.newest_created = max(self.newest_created, pod.created)
        self.answers[int(pod.time)] = self.answers.get(int(pod.time), 0) + 1
        if len(self.answers) > 4 * _RATE_WINDOW:
            self.answers = dict(sorted(self.answers.items())[-2 * _RATE_WINDOW :])

    def rate(self, now: float) -> float:
        return sum(count for time, count in self.answers.items() if 0 <= now - time < _RATE_WINDOW) / _RATE_WINDOW


class Stall(Episode, kw_only=True, omit_defaults=True):
    """Its group is the scheduler's name."""

    cause: str
    severity: Severity
    # The seconds for which it has had each cause.
    causes: dict[str, float] = {}
    # Its facts when it had the most pods, and its workloads then, in words.
    worst: StallFacts | None = None
    worst_workloads: str = ""
    # When its last pod was deleted with no verdict, while its successor is awaited.
    vacant_since: float | None = None


class StallState(DetectorState[Stall], omit_defaults=True):
    progress: dict[str, Answers] = {}


class _Queue(NamedTuple):
    """The pods that one scheduler owes an answer, each with the sign of that."""

    scheduler: str
    pods: dict[str, KnownPod]
    evidence: list[Excerpt]
    # Up to when it is known that they got none.
    now: float

    @property
    def oldest(self) -> float:
        return self.evidence[0].time

    @property
    def waits(self) -> dict[Workload, float]:
        return {pod.workload: pod.created for pod in reversed(self.pods.values())}


class StalledDetector(Detector[Stall]):
    kind: ClassVar = KIND
    reads: ClassVar = (Pod,)
    state: StallState

    def prepare(self) -> None:
        self._queues: dict[str, _Queue] = {}

    def observe(self, observation: Pod, excerpt: Excerpt) -> None:
        has_room = observation.scheduler in self.state.progress or len(self.state.progress) < MOST_SCHEDULERS
        if observation.state in ("bound", "refused") and has_room:
            self.state.progress.setdefault(observation.scheduler, Answers()).note(observation)

    def advance(self) -> None:
        cluster = self.cluster
        if not (cluster.pods.unjudged or self._queues or self.store.is_any_open):
            return
        self._queues = {queue.scheduler: queue for queue in _queues(cluster, self.policy)}
        stalls = {stall.group: stall for stall in self.store.open_episodes()}
        for scheduler, queue in self._queues.items():
            if judged := self._judge(queue, stalls.get(scheduler)):
                self._go_on(stalls.pop(scheduler, None), queue, *judged)
        for stall in stalls.values():
            is_unanswered = stall.severity != "info" and not self._has_answered(stall)
            if is_unanswered and stall.phase == "open":
                stall.take("vacate")
                stall.vacant_since = cluster.clock
            if not is_unanswered or cluster.is_short_hold_over(stall.vacant_since or 0.0, WATCH_LAG):
                self.end(stall, "delete" if is_unanswered else "recover", later_of(stall.updated, cluster.clock))

    def is_idle(self) -> bool:
        return super().is_idle() and not self.cluster.pods.unjudged

    def _go_on(self, stall: Stall | None, queue: _Queue, cause: CauseSpec, severity: Severity) -> None:
        if stall:
            stall.causes[stall.cause] = stall.causes.get(stall.cause, 0.0) + self.cluster.clock - self.cluster.judged_at
        since = queue.oldest
        new = Stall(group=queue.scheduler, started=since, updated=since, cause=cause.name, severity=severity)
        # Anybody can name schedulers that do not exist, which must not take the place of one that has stopped.
        new.urgency = "fault" if cause is UNKNOWN_SCHEDULER else "critical"
        if stall := stall or self.store.add(new):
            stall.take("open")
            stall.cause, stall.severity, stall.updated = cause.name, severity, queue.evidence[-1].time
            stall.evidence = EvidenceSample(queue.evidence[:3], queue.evidence[3:][-2:])
            note_all_waiting(stall.waits, queue.waits, self.cluster.down(queue.waits), self.cluster.now(since))
            if stall.worst is None or len(queue.pods) > stall.worst.pod_count:
                stall.worst, stall.worst_workloads = self._facts(stall, queue)

    def _has_answered(self, stall: Stall) -> bool:
        return self.cluster.activity(stall.group).verdicts.first_after(stall.started + CLOCK_GRAIN) is not None

    def judge(self, episode: Stall) -> Finding | None:
        if not episode.is_open and episode.publication is None:
            return None
        cause = episode.cause
        if not episode.is_open:
            cause = max(episode.causes, key=episode.causes.__getitem__, default=cause)
        scheduler, is_proven = episode.group, self.cluster.age(episode.started) > 0
        finding = Finding(cause, episode.severity, Subject("Scheduler", None, scheduler), scheduler, scheduler)
        finding.confidence = "confirmed" if is_proven and to_datetime(episode.started) else "likely"
        if scheduler == UNNAMED_SCHEDULER:
            finding.subject, finding.scheduler = Subject("Scheduler"), None
        finding.impact = None if episode.severity == "info" else self._worst_off(episode)[0]
        return finding

    def advise(self, episode: Stall, finding: Finding) -> Advice:
        assert episode.worst is not None
        queue = self._queues.get(episode.group) if episode.phase == "open" else None
        worst = structs.replace(episode.worst), episode.worst_workloads
        facts, workloads = self._facts(episode, queue) if queue else worst
        advice = advise(KIND.cause(finding.cause), episode.group, facts, workloads, is_open=episode.is_open)
        if to_datetime(episode.started) is None:
            advice = without_scheduler_name(advice, episode.group, facts, workloads)
        elif finding.confidence == "likely":
            advice = advice._replace(summary=f"{advice.summary} A second look in 30 s would settle it.")
        is_alone = len(facts.workloads) == 1
        return with_availability(advice, self._worst_off(episode)[1], is_open=episode.is_open, is_alone=is_alone)

    def labels(self, episode: Stall) -> dict[str, str]:
        """A scheduler that has stopped concerns whoever runs the cluster, whose pods may happen to wait."""
        queue, last = self._queues.get(episode.group), episode.publication
        if episode.cause != UNKNOWN_SCHEDULER.name:
            return {}
        return self.cluster.labels_of(queue.waits) if queue else last.description.labels if last else {}

    def _worst_off(self, stall: Stall) -> tuple[Impact | None, Availability | None]:
        queue = self._queues.get(stall.group) if stall.is_open and self.cluster.controllers.statuses else None
        return self.cluster.worst_off(queue.waits if queue else {}, self.policy.pending_hold)

    def _judge(self, queue: _Queue, known: Stall | None) -> tuple[CauseSpec, Severity] | None:
        """None while the pods may simply be in the queue."""
        cluster, policy = self.cluster, self.policy
        if known is None and _is_too_early(queue, cluster, policy):
            return None
        # A stall stands until the scheduler answers, even if the pods that showed it have been replaced.
        stands = known is not None and known.severity != "info" and known.cause != BACKLOG.name
        if (known and stands and not self._has_answered(known)) or self._is_idle(queue, cluster, policy):
            is_known = _is_known(queue.scheduler, cluster)
            return (NOT_SCHEDULING, "critical") if is_known else (UNKNOWN_SCHEDULER, "warning")
        waited = queue.now - queue.oldest
        is_behind = waited >= policy.pending_hold and known is not None and known.cause == BACKLOG.name
        if is_behind or waited >= _LONGEST_SILENT_WAIT or self._is_slow(queue, cluster, policy):
            return BACKLOG, "warning"
        # Back at work, it needs a while for the pods that piled up.
        is_draining = known and known.cause != BACKLOG.name and self._rate(queue) > 0
        return (KIND.cause(known.cause), "info") if known and is_draining else None

    def _is_idle(self, queue: _Queue, cluster: ClusterState, policy: Policy) -> bool:
        """Whether it has given no verdict for the hold, on pods that it has not passed over."""
        latest = cluster.activity(queue.scheduler).verdicts.latest or 0.0
        last_verdict = latest if on_one_timeline(latest, queue.oldest) else 0.0
        # It can stop halfway through a long queue. A short one it would have reached.
        is_long = len(queue.pods) >= policy.burst_pods
        reached = self.state.progress.get(queue.scheduler, Answers()).newest_created if is_long else last_verdict
        owed = (each.time for each in queue.evidence if not is_later(reached, each.time + 2 * CLOCK_GRAIN))
        if (since := next(owed, None)) is None:
            return False
        idle, hold = queue.now - max(since, last_verdict), policy.pending_hold
        return cluster.outlasts(idle, hold, goes_on=last_verdict < since - hold)

    def _is_slow(self, queue: _Queue, cluster: ClusterState, policy: Policy) -> bool:
        waited, verdicts = queue.now - queue.oldest, cluster.activity(queue.scheduler).verdicts
        if waited < policy.pending_hold or len(queue.pods) < policy.burst_pods:
            return False
        works_throughout = verdicts.longest_gap(queue.now - _RATE_WINDOW - _LONGEST_PAUSE, queue.now) < _LONGEST_PAUSE
        return works_throughout and (self._rate(queue) < policy.backlog_rate or waited >= policy.backlog_hold)

    def _rate(self, queue: _Queue) -> float:
        return self.state.progress.get(queue.scheduler, Answers()).rate(queue.now)

    def _facts(self, stall: Stall, queue: _Queue) -> tuple[StallFacts, str]:
        """With all its workloads in words."""
        workloads = list(dict.fromkeys(pod.workload.key.strip("/") for pod in queue.pods.values()))
        facts = StallFacts(
            pod_count=len(queue.pods),
            pod_count_is_lower_bound=self.cluster.pods.overflowed,
            pods=[key.rpartition("/")[2] for key in list(queue.pods)[:_MOST_NAMES]],
            workloads=workloads[:_MOST_WORKLOADS],
        )
        if stall.cause == BACKLOG.name:
            facts.rate, facts.wait_seconds = round(self._rate(queue), 2), round(queue.now - queue.oldest)
        return facts, listing(workloads)


def _queues(cluster: ClusterState, policy: Policy) -> Iterator[_Queue]:
    unanswered: defaultdict[str, dict[str, KnownPod]] = defaultdict(dict)
    for key in cluster.pods.unjudged:
        if (pod := cluster.pods.pending[key]).from_object and not policy.ignores(pod.workload):
            unanswered[pod.scheduler][key] = pod
    for scheduler, pods in unanswered.items():
        if scheduler == _FARGATE:
            pods = {key: pod for key, pod in pods.items() if cluster.age(pod.created) >= policy.autoscaler_hold}
        elif _is_known(scheduler, cluster):
            has_queues = scheduler in _QUEUEING_SCHEDULERS
            pods = {key: pod for key, pod in pods.items() if not pod.may_wait_silently and not has_queues}
        if evidence := sorted((pod.unjudged for pod in pods.values() if pod.unjudged), key=lambda each: each.time):
            yield _Queue(scheduler, pods, evidence, cluster.known_until("pods", evidence[0].time))


def _is_known(scheduler: str, cluster: ClusterState) -> bool:
    named_by_logs = (replica.scheduler for replica in cluster.replicas.values())
    return scheduler == DEFAULT_SCHEDULER or scheduler in cluster.schedulers or scheduler in named_by_logs


def _is_too_early(queue: _Queue, cluster: ClusterState, policy: Policy) -> bool:
    now, activity = queue.now, cluster.activity(queue.scheduler)
    # Without a view of pods, a verdict may have been missed: that neither opens an episode nor ends one.
    if cluster.longest_unwatched("pods", max(queue.oldest, now - policy.pending_hold), now) > 5:
        return True
    # A pod that was created a moment before a look says nothing, nor one that arrived in an ordinary failover.
    worked, failover = activity.work.latest or 0.0, policy.failover_leases * activity.lease_duration
    is_failover = worked <= queue.oldest + CLOCK_GRAIN and not cluster.outlasts(now - worked, failover, goes_on=True)
    return is_failover or (bool(cluster.coverage) and now - queue.oldest < _FIRST_VERDICT)
