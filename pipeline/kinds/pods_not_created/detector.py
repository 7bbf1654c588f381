"""Workloads whose pods the API server refuses to create. A webhook that is down is one episode for all of them."""

from typing import ClassVar

from msgspec import structs

from pipeline.episodes.blockage import Blockage, member_key
from pipeline.episodes.episode import Member
from pipeline.episodes.members import ImpactFacts
from pipeline.episodes.obstacles import ObstacleDetector, ObstacleState, named_workloads, subject_of, workload_names
from pipeline.kinds.pods_not_created import advice
from pipeline.model.diagnosis import Severity, Subject
from pipeline.model.kinds import API_SERVER, Advice, CauseSpec, Finding, KindSpec, Link, same_subject
from pipeline.model.observations import Excerpt, Observation, PodCreated
from pipeline.model.records import Listing, Namespace, Pod, WorkloadStatus
from pipeline.model.times import is_later
from pipeline.model.workloads import PodRef, Workload
from pipeline.parse.reporters.controllers import CreationEnded, CreationRefused, QuotaUse

RefusedCreations = Blockage[CreationRefused]


class NotCreatedFacts(ImpactFacts, kw_only=True):
    refused_by: str
    message: str
    quota: list[QuotaUse]
    workloads: list[str]


def _fleet_key(finding: Finding, facts: NotCreatedFacts) -> str | None:
    """A policy that is rolled out to many clusters is one problem, whichever workloads it meets there."""
    is_of_a_policy = finding.cause == ADMISSION.name and facts.refused_by != advice.API_SERVER
    return facts.refused_by if is_of_a_policy else same_subject(finding, facts)


QUOTA = CauseSpec("quota", "A quota refuses the pods")
LIMIT_RANGE = CauseSpec("limit_range", "A LimitRange refuses the pods")
ADMISSION = CauseSpec("admission", "A policy or a webhook refuses the pods")
INVALID = CauseSpec("invalid", "The API server finds the pods invalid")
MISSING_REFERENCE = CauseSpec("missing_reference", "The pods name an account or a class that does not exist")
CONTROLLER_DOWN = CauseSpec("controller_down", "No controller manager is leading", muted_by_maintenance=True)
KIND = KindSpec(
    "pods_not_created",
    (QUOTA, LIMIT_RANGE, ADMISSION, INVALID, MISSING_REFERENCE, CONTROLLER_DOWN),
    NotCreatedFacts,
    fleet_key=_fleet_key,
    is_limited=True,
    is_about_a_workload=True,
    shared_subjects=("Webhook", "Lease"),
    keeps_pods_uncreated=True,
    # The controller manager exits when it cannot renew its Lease, and its next start may be a while off.
    links=(Link("pods_not_created/controller_down", (API_SERVER,), after=5, before=30, sustains=True),),
)
_CAUSES = {
    **dict.fromkeys(("quota_exceeded", "quota_needs_requests", "quota_scope", "quota_unknown"), QUOTA),
    **dict.fromkeys(("service_account", "priority_class", "runtime_class"), MISSING_REFERENCE),
    "limit_range": LIMIT_RANGE,
    "invalid": INVALID,
}


class NotCreatedDetector(ObstacleDetector[RefusedCreations, CreationRefused]):
    kind: ClassVar = KIND
    reads: ClassVar = (CreationRefused, CreationEnded, PodCreated, WorkloadStatus)
    follows: ClassVar = (Pod, Listing, Namespace)
    blocks_pending_pods: ClassVar = False
    state: ObstacleState[RefusedCreations]

    # The workload whose status is in hand, which the cluster's state does not have yet.
    _confirmed: Workload | None = None

    def observe(self, observation: Observation, excerpt: Excerpt) -> None:
        match observation:
            case Pod():
                if (self.store.by_member or self.vacant) and observation.state != "gone":
                    text, time = f"Pod {observation.ref.key} was created", observation.created
                    self._see_new_pod(observation.workload, structs.replace(excerpt, time=time, text=text))
                return
            case CreationRefused():
                self._refuse(observation, excerpt)
            case PodCreated():
                self._see_new_pod(observation.workload, excerpt)
            case WorkloadStatus():
                self._see_status(observation, excerpt)
            case CreationEnded(workload=workload):
                # An old ReplicaSet's end says nothing against its Deployment's own word.
                if (member := self.member(_key(workload))) and member.object_seen is None:
                    self.free(_key(workload), excerpt, "delete")
        super().observe(observation, excerpt)

    def _refuse(self, refused: CreationRefused, excerpt: Excerpt) -> None:
        workload, freed = refused.workload, self.state.freed
        key = _key(workload)
        member = Member(refused.since or excerpt.time, excerpt.time, workload=workload, name=workload.name)
        if refused.is_current:
            member.object_seen = self.cluster.clock
        # A quota can admit one pod and refuse the next, within the same second.
        elif refused.obstacle == "quota_exceeded" and not is_later(freed.get(key, 0.0), excerpt.time + 0.5):
            freed.pop(key, None)
        self.block(key, member, _group(key, refused), refused, excerpt)

    def lacks_its_object(self, key: str, workload: Workload | None) -> bool:
        # A workload that is refused pods lacks replicas, so a collector that may read workloads sends it.
        controllers, is_followed = self.cluster.controllers, self.cluster.follows("pods")
        is_known = workload is not None and (workload == self._confirmed or controllers.get(workload) is not None)
        return is_followed and bool(controllers.statuses) and not is_known

    def _see_status(self, status: WorkloadStatus, excerpt: Excerpt) -> None:
        key = _key(status.workload)
        member = self.member(key)
        excerpt = structs.replace(excerpt, text=f"{status.kind} {status.ref.key} is no longer refused pods")
        if status.gone or status.suspended or status.desired == 0:
            self.settle(key, excerpt, "delete")
        elif status.has_all_pods:
            self.settle(key, excerpt, "recover")
            self.fill_vacancy(status.workload, structs.replace(excerpt, time=self.cluster.clock))
        elif member and member.object_seen is not None and self.cluster.present and not status.creation_error:
            # A new rollout drops the condition until its own first pod is refused, so an alert awaits that pod.
            self.settle(key, excerpt, "delete" if self.store.by_member[key].is_overdue else "recover")
        elif member and (episode := self.store.by_member[key]).group != (shared := _group(key, episode.report)):
            # Its event came first, and was kept apart.
            self._confirmed = status.workload
            self.block(key, structs.replace(member), shared, episode.report, episode.evidence.excerpts[-1])
            self._confirmed = None

    def _see_new_pod(self, workload: Workload, excerpt: Excerpt) -> None:
        key = _key(workload)
        if member := self.member(key):
            margin = 0.5 if self.store.by_member[key].report.obstacle == "quota_exceeded" else -0.5
            if member.object_seen is not None or not is_later(excerpt.time, member.heard + margin):
                return
        self.free(key, excerpt)
        self.fill_vacancy(workload, excerpt)

    def cause_of(self, report: CreationRefused) -> str:
        return _CAUSES.get(report.obstacle, ADMISSION).name

    def finding(self, episode: RefusedCreations, severity: Severity) -> Finding:
        _, report = episode.filed_as
        own = subject_of([report.workload], Subject("Workload", report.workload.namespace))
        is_shared = report.obstacle == "webhook_down"
        return self.usual_finding(episode, severity, Subject("Webhook", None, report.name) if is_shared else own)

    def advice(self, episode: RefusedCreations, finding: Finding) -> Advice:
        (_, report), workloads = episode.filed_as, episode.waiting_workloads()
        summary = advice.summary(report, named_workloads(workloads, "a workload"), is_open=episode.is_open)
        facts = NotCreatedFacts(
            refused_by=advice.refused_by(report),
            message=report.message,
            quota=list(report.quota),
            workloads=workload_names(workloads),
        )
        return Advice(summary + episode.ending("They are created again."), advice.fixes(report), facts)


def _group(key: str, refused: CreationRefused) -> str:
    return f"webhook {refused.name}" if refused.obstacle == "webhook_down" else key


def _key(workload: Workload) -> str:
    kind = workload.kind if workload.kind and workload.kind != "Pod" else "Controller"
    return member_key(kind, PodRef(workload.namespace, workload.name))
