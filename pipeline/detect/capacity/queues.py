"""Workloads that a queue or a scheduling gate holds back. That is what queues are for, unless it can never end."""

from typing import ClassVar

from msgspec import structs

from pipeline.detect.blockages import (
    Blockage,
    BlockageDetector,
    Blocked,
    ending,
    member_key,
    named_workloads,
    subject_of,
    workload_names,
)
from pipeline.detect.capacity import queue_advice as advice
from pipeline.model.diagnosis import Severity, Subject
from pipeline.model.finding import Finding
from pipeline.model.kinds import CauseSpec, Facts, FindingFields, KindSpec, Link
from pipeline.model.observations import Excerpt, Observation, PodPlaced
from pipeline.model.policy import Policy
from pipeline.model.records import Heartbeat, Pod
from pipeline.model.workloads import Workload
from pipeline.parse.reporters.queues import Dequeued, Queued, guess_workload
from pipeline.state.cluster import ClusterState

_MOST_LISTED = 50


class QueueFacts(Facts, kw_only=True):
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
KIND = KindSpec(
    "queue_blocked",
    (QUOTA, NO_QUEUE, GATED),
    QueueFacts,
    fleet_key=lambda finding, facts: facts.queue or ",".join(facts.gates) or finding.subject.name,
    links=(Link("failed_scheduling/gang", ("queue_blocked",), same="workloads", after=5, before=120, sustains=True),),
    is_per_workload=True,
    resolution_when_dropped="expired",
)
_CAUSES = {"queue_missing": NO_QUEUE, "queue_inactive": NO_QUEUE, "gated": GATED}
_ORDINARY = ("quota_in_use", "accepted", "gated")


class QueueDetector(BlockageDetector[Queued]):
    kind: ClassVar = KIND
    reads: ClassVar = (Queued, Dequeued, *BlockageDetector.shared_reads)
    # A wait becomes worth reporting with time alone.
    opens_with_time: ClassVar = True

    def observe(self, observation: Observation, excerpt: Excerpt, cluster: ClusterState, policy: Policy) -> None:
        if not self.episode_of and isinstance(observation, (Pod, PodPlaced, Heartbeat)):
            return
        if isinstance(observation, Queued):
            self._queue(observation, excerpt, cluster, policy)
        elif isinstance(observation, Dequeued):
            key = member_key(observation.kind or "Pod", observation.subject)
            if observation.deleted and observation.is_current:
                self.settle(key, excerpt, "deleted", cluster)
            else:
                self.free(key, excerpt, "deleted" if observation.deleted else "recovered")
        else:
            if isinstance(observation, Pod) and observation.ref.key in self.episode_of:
                self._follow_pod(observation, excerpt)
            super().observe(observation, excerpt, cluster, policy)

    def _queue(self, queued: Queued, excerpt: Excerpt, cluster: ClusterState, policy: Policy) -> None:
        key = member_key(queued.kind or "Pod", queued.subject)
        before = self.episode_with(key)
        if before and before.report.program == queued.program:
            if queued.obstacle == "accepted":
                return
            # Most events do not name the queue.
            queued = structs.replace(queued, queue=queued.queue or before.report.queue)
        is_pod = queued.kind in ("Pod", None)
        guess = cluster.pods.workload(queued.subject) if is_pod else guess_workload(queued.kind, queued.subject)
        workload = queued.workload or (before and before.members[key].workload) or guess
        seen = cluster.clock if queued.is_current else None
        member = Blocked(queued.since or excerpt.time, excerpt.time, queued.subject.name, workload, seen)
        self.block(key, member, _group(queued, workload), queued, excerpt, cluster, policy)

    def _follow_pod(self, pod: Pod, excerpt: Excerpt) -> None:
        """A pod has left its queue when its last gate is removed, or when it is tried on the nodes."""
        episode = self.episodes[self.episode_of[pod.ref.key]]
        if episode.report.obstacle == "gated":
            has_left = pod.state in ("waiting", "refused") or pod.gates == []
        else:
            has_left = episode.report.obstacle == "accepted" and pod.state == "refused"
        if has_left:
            self.release(pod.ref.key, excerpt.time, "recovered")

    def is_routine(self, episode: Blockage[Queued]) -> bool:
        return episode.report.obstacle in ("accepted", "gated")

    def severity(self, episode: Blockage[Queued], cluster: ClusterState, policy: Policy) -> Severity:
        if episode.report.obstacle not in _ORDINARY:
            return "warning" if episode.is_past_short_hold(policy.pending_hold, cluster) else "info"
        return "warning" if episode.has_waited_now(policy.batch_hold, cluster) else "info"

    def finding(self, key: str, episode: Blockage[Queued], fields: FindingFields, cluster: ClusterState) -> Finding:
        report, workloads = episode.report, episode.waiting_workloads()
        namespace = report.subject.namespace
        shared = Subject("Queue" if report.obstacle != "gated" else "Namespace", namespace, report.queue)
        fields["subject"] = subject_of(list(episode.workloads.values()), shared)
        who = named_workloads(workloads, "a workload")
        fields["summary"] = advice.summary(report, who, is_open=bool(episode.members)) + ending(
            episode, "The wait is over."
        )
        fields["fixes"] = advice.fixes(report)
        fields["confidence"] = "likely" if report.obstacle == "accepted" else "confirmed"
        fields["can_explain"] = True
        facts = QueueFacts(
            queue=report.queue,
            gates=list(report.gates),
            held_by=advice.holder(report),
            can_be_admitted=report.obstacle in _ORDINARY,
            waiting=len(episode.members),
            workloads=workload_names(workloads)[:_MOST_LISTED],
            message=report.message,
        )
        return KIND.finding(key, _CAUSES.get(report.obstacle, QUOTA), facts, **fields)


def _group(queued: Queued, workload: Workload) -> str:
    """What would be mended: the queue, the owner of the gates, or the one workload that asks for too much."""
    if queued.obstacle == "never_fits" or (queued.obstacle == "gated" and not queued.gates):
        return f"{queued.obstacle} {workload.kind} {workload.key}"
    shared = queued.queue or ",".join(queued.gates)
    return f"{queued.obstacle} {queued.program} {queued.subject.namespace or ''}/{shared}"
