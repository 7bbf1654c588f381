"""Workloads that a queue or a scheduling gate keeps waiting. That is what queues are for, unless it can never end."""

from typing import ClassVar

from msgspec import structs

from pipeline.episodes.blockage import Blockage, member_key
from pipeline.episodes.episode import Member
from pipeline.episodes.members import ImpactFacts
from pipeline.episodes.obstacles import ObstacleDetector, ObstacleState, named_workloads, subject_of, workload_names
from pipeline.kinds.queue_blocked import advice
from pipeline.model.diagnosis import Severity, Subject
from pipeline.model.kinds import Advice, CauseSpec, Finding, KindSpec, Link
from pipeline.model.observations import Excerpt, Observation
from pipeline.model.records import Pod
from pipeline.model.workloads import Workload
from pipeline.parse.reporters.queues import Dequeued, Queued, guess_workload

QueuedWork = Blockage[Queued]


class QueueFacts(ImpactFacts, kw_only=True):
    queue: str | None
    gates: list[str]
    # The program that has the queue, or the owner of the gates.
    held_by: str | None
    can_be_admitted: bool
    waiting: int
    workloads: list[str]
    message: str


QUOTA = CauseSpec("quota", "A queue has no quota for the workload")
NO_QUEUE = CauseSpec("no_queue", "The workload's queue does not exist, or is inactive")
GATED = CauseSpec("gated", "A scheduling gate holds the pods")
ADMISSION_CHECK = CauseSpec("admission_check", "An admission check holds the workload")
KIND = KindSpec(
    "queue_blocked",
    (QUOTA, NO_QUEUE, GATED, ADMISSION_CHECK),
    QueueFacts,
    fleet_key=lambda finding, facts: facts.queue or ",".join(facts.gates) or finding.subject.name,
    links=(Link("failed_scheduling/gang", ("queue_blocked",), same="workloads", after=5, before=120, sustains=True),),
    is_limited=True,
    is_about_a_workload=True,
    shared_subjects=("Queue", "Namespace"),
    keeps_pods_uncreated=True,
)
_CAUSES = {"queue_missing": NO_QUEUE, "queue_inactive": NO_QUEUE, "gated": GATED, "admission_check": ADMISSION_CHECK}
_ORDINARY = ("quota_in_use", "accepted", "gated", "admission_check")


class QueueDetector(ObstacleDetector[QueuedWork, Queued]):
    kind: ClassVar = KIND
    reads: ClassVar = (Queued, Dequeued)
    state: ObstacleState[QueuedWork]

    def observe(self, observation: Observation, excerpt: Excerpt) -> None:
        if isinstance(observation, Queued):
            self._queue(observation, excerpt)
        elif isinstance(observation, Dequeued):
            key = member_key(observation.kind or "Pod", observation.subject)
            # Kueue says QuotaReserved before the checks begin, so while they last only the Workload ends the wait.
            episode = self.store.by_member.get(key)
            if episode and episode.report.obstacle == "admission_check" and not observation.is_current:
                return
            if observation.deleted and observation.is_current:
                self.settle(key, excerpt, "delete")
            else:
                self.free(key, excerpt, "delete" if observation.deleted else "recover")
        else:
            if self.store.by_member and isinstance(observation, Pod):
                self._follow_pod(observation, excerpt)
            super().observe(observation, excerpt)

    def _queue(self, queued: Queued, excerpt: Excerpt) -> None:
        key = member_key(queued.kind or "Pod", queued.subject)
        before = self.store.by_member.get(key)
        if before and before.report.program == queued.program:
            is_outdated = before.report.obstacle == "admission_check" and not queued.is_current
            if queued.obstacle == "accepted" or is_outdated:
                return
            # Most events do not name the queue.
            queued = structs.replace(queued, queue=queued.queue or before.report.queue)
        is_pod = queued.kind in ("Pod", None)
        guess = self.cluster.pods.workload(queued.subject) if is_pod else guess_workload(queued.kind, queued.subject)
        workload = queued.workload or (before and before.members[key].workload) or guess
        member = Member(queued.since or excerpt.time, excerpt.time, workload=workload, name=queued.subject.name)
        member.object_seen = self.cluster.clock if queued.is_current else None
        self.block(key, member, _group(queued, workload), queued, excerpt)

    def _follow_pod(self, pod: Pod, excerpt: Excerpt) -> None:
        """A pod has left its queue when its last gate is removed, or when it is tried on the nodes."""
        obstacle = episode.report.obstacle if (episode := self.store.by_member.get(pod.ref.key)) else None
        is_ungated = obstacle == "gated" and (pod.state in ("waiting", "refused") or pod.gates == [])
        if is_ungated or (obstacle == "accepted" and pod.state == "refused"):
            self.release(pod.ref.key, excerpt.time, "recover")

    def cause_of(self, report: Queued) -> str:
        return _CAUSES.get(report.obstacle, QUOTA).name

    def is_routine(self, report: Queued) -> bool:
        return report.obstacle in ("accepted", "gated", "admission_check")

    def is_harmless(self, report: Queued) -> bool:
        return report.obstacle in _ORDINARY

    def severity(self, episode: QueuedWork) -> Severity:
        if not self.is_harmless(episode.filed_as[1]):
            return super().severity(episode)
        return "warning" if self.is_past(episode, self.policy.batch_hold) else "info"

    def finding(self, episode: QueuedWork, severity: Severity) -> Finding:
        _, report = episode.filed_as
        shared = Subject("Queue" if report.obstacle != "gated" else "Namespace", report.subject.namespace, report.queue)
        finding = self.usual_finding(episode, severity, subject_of(list(episode.workloads.values()), shared))
        finding.confidence, finding.can_explain = "likely" if report.obstacle == "accepted" else "confirmed", True
        return finding

    def advice(self, episode: QueuedWork, finding: Finding) -> Advice:
        (_, report), workloads = episode.filed_as, episode.waiting_workloads()
        summary = advice.summary(report, named_workloads(workloads, "a workload"), is_open=episode.is_open)
        facts = QueueFacts(
            queue=report.queue,
            gates=list(report.gates),
            held_by=advice.owner_of(report),
            can_be_admitted=self.is_harmless(report),
            waiting=len(episode.members) if episode.is_open else episode.most_members,
            workloads=workload_names(workloads),
            message=report.message,
        )
        return Advice(summary + episode.ending("The wait is over."), advice.fixes(report), facts)


def _group(queued: Queued, workload: Workload) -> str:
    """What would be mended: the queue, the owner of the gates, or the one workload that asks for too much."""
    if queued.obstacle == "never_fits" or (queued.obstacle == "gated" and not queued.gates):
        return f"{queued.obstacle} {workload.kind} {workload.key}"
    shared = queued.queue or ",".join(queued.gates)
    return f"{queued.obstacle} {queued.program} {queued.subject.namespace or ''}/{shared}"
