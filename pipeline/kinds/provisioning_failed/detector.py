"""Claims that are not met. One provisioner, class or template is one episode, however many claims wait for it."""

from functools import partial
from itertools import product
from typing import ClassVar

from msgspec import Struct, field, structs

from pipeline.episodes.blockage import Blockage, is_pod_key, member_key
from pipeline.episodes.episode import Member
from pipeline.episodes.members import ImpactFacts
from pipeline.episodes.obstacles import MOST_LISTED, ObstacleDetector, ObstacleState, workload_names
from pipeline.episodes.store import MOST_MEMBERS
from pipeline.kinds.provisioning_failed import advice
from pipeline.kinds.provisioning_failed.advice import UnmetClaim
from pipeline.model.diagnosis import Severity, Subject
from pipeline.model.dictionaries import remember
from pipeline.model.kinds import Advice, CauseSpec, Finding, KindSpec, Link, Scope
from pipeline.model.observations import Excerpt, Observation
from pipeline.model.records import Claim, Pod
from pipeline.model.times import is_later, on_one_timeline
from pipeline.model.workloads import PodRef, Workload
from pipeline.parse.reporters.provisioners import ClaimNotCreated, VolumeAwaited, VolumeProvisioned

_VOLUME_CLAIM = "PersistentVolumeClaim"


class UnmetClaims(Blockage[UnmetClaim], kw_only=True, omit_defaults=True):
    # The claims and workloads that have waited past the hold for a volume. Healthy ones pass through beside them.
    slow_claims: list[str] = []
    slow_workloads: list[Workload] = []


class ProvisioningFacts(ImpactFacts, kw_only=True):
    claims: list[str]
    claim_count: int
    storage_class: str | None = field(name="class")
    provisioner: str | None
    template: str | None
    workloads: list[str]
    message: str


NO_STORAGE_CLASS = CauseSpec("no_storage_class", "A claim's storage class does not exist")
NO_MATCHING_VOLUME = CauseSpec("no_matching_volume", "No existing volume suits a claim")
PROVISIONER_ERROR = CauseSpec("provisioner_error", "A provisioner fails to make volumes")
NO_PROVISIONER = CauseSpec("no_provisioner", "A provisioner does not answer")
MISSING_TEMPLATE = CauseSpec("missing_template", "A resource claim or its template does not exist")
_ITSELF = ("provisioning_failed",)
KIND = KindSpec(
    "provisioning_failed",
    (NO_STORAGE_CLASS, NO_MATCHING_VOLUME, PROVISIONER_ERROR, NO_PROVISIONER, MISSING_TEMPLATE),
    ProvisioningFacts,
    fleet_key=lambda finding, facts: facts.template or facts.provisioner or facts.storage_class or finding.subject.name,
    links=(
        *(
            Link(f"failed_scheduling/{effect}", _ITSELF, same="workloads", after=30, before=900, sustains=True)
            for effect in ("volume_unbound", "volume_missing", "resource_claim")
        ),
        Link("failed_scheduling/volume_unbound", _ITSELF, same="namespaces", after=30, before=900, sustains=True),
    ),
    is_limited=True,
)
_CAUSES = {
    "unsuited": NO_MATCHING_VOLUME,
    **dict.fromkeys(("requested", "begun"), NO_PROVISIONER),
    **dict.fromkeys(("class_missing", "class_unset"), NO_STORAGE_CLASS),
    **dict.fromkeys(("template_missing", "claim_missing", "claim_unseen"), MISSING_TEMPLATE),
}
_UNDER_WAY = ("requested", "begun", "timed_out")
# A retry begins with these, and is no sign that the error is gone.
_STEPS_BACK = {("begun", "requested"), *product(("failed", "timed_out"), ("requested", "begun"))}
# The volume controller reports a lack of class or provisioner whenever it finds no volume, and does not say why.
_STEPS_BACK |= set(product(["unsuited"], ("class_unset", "class_missing", "failed")))


class _PendingClaim(Struct, omit_defaults=True):
    """What its object said. Most events name neither the class nor the provisioner."""

    storage_class: str | None = None
    provisioner: str | None = None


class ProvisioningState(ObstacleState[UnmetClaims], omit_defaults=True):
    pending_claims: dict[str, _PendingClaim] = {}
    # The pods that name a ResourceClaim and have had no verdict, each with its claims.
    claiming_pods: dict[str, list[str]] = {}
    # Whether each ResourceClaim exists, where that is known.
    resource_claims: dict[str, bool] = {}


class ProvisioningDetector(ObstacleDetector[UnmetClaims, UnmetClaim]):
    kind: ClassVar = KIND
    reads: ClassVar = (VolumeAwaited, VolumeProvisioned, ClaimNotCreated, Claim, Pod)
    episode_type: ClassVar = UnmetClaims
    state: ProvisioningState

    def prepare(self) -> None:
        super().prepare()
        # By episode: the workloads whose pods wait for its claims, and since when.
        self._waits: dict[str, dict[Workload, float]] = {}

    def observe(self, observation: Observation, excerpt: Excerpt) -> None:
        if isinstance(observation, Pod):
            self._see_pod(observation, excerpt)
        match observation:
            case VolumeAwaited():
                self._await_volume(observation, excerpt)
            case VolumeProvisioned():
                self.free(member_key(_VOLUME_CLAIM, observation.claim), excerpt)
            case Claim(kind="ResourceClaim"):
                remember(self.state.resource_claims, observation.ref.key, observation.state == "ready", MOST_MEMBERS)
            case Claim():
                self._see_claim(observation, excerpt)
            case ClaimNotCreated():
                stage: advice.Stage = "template_missing" if observation.template else "not_created"
                namespace, message, event_in = observation.pod.namespace, observation.message, observation.event_in
                report = UnmetClaim(stage, namespace, observation.template, message, event_in=event_in)
                self._block_pod(observation.pod, observation.since, report, excerpt)
            case _:
                super().observe(observation, excerpt)

    def _see_claim(self, claim: Claim, excerpt: Excerpt) -> None:
        key, pending = member_key(_VOLUME_CLAIM, claim.ref), self.state.pending_claims
        if claim.state != "pending":
            pending.pop(key, None)
            self.settle(key, excerpt, "recover" if claim.state == "ready" else "delete")
            return
        remember(pending, key, _PendingClaim(claim.storage_class, claim.provisioner), MOST_MEMBERS)
        if claim.mismatch:
            since = self.cluster.present or (member.since if (member := self.member(key)) else claim.time)
            self._await_volume(VolumeAwaited(claim.ref, "unsuited", claim.mismatch, since=since), excerpt)
        elif claim.provisioner:
            # A claim can wait long for its first pod, and does not say when the provisioner was asked. Its events do.
            asked = self.cluster.present or claim.time
            self._await_volume(VolumeAwaited(claim.ref, "requested", "", since=asked), excerpt)
        elif member := self.member(key):
            member.object_seen = self.cluster.clock

    def _await_volume(self, awaited: VolumeAwaited, excerpt: Excerpt) -> None:
        if self.policy.ignores(Workload(awaited.claim.namespace, None)):
            return
        key = member_key(_VOLUME_CLAIM, awaited.claim)
        before = self.store.by_member.get(key)
        known = self.state.pending_claims.get(key) or _PendingClaim()
        report = UnmetClaim(
            awaited.stage,
            awaited.claim.namespace,
            awaited.claim.name,
            awaited.message,
            known.storage_class or awaited.storage_class or (before.report.storage_class if before else None),
            known.provisioner or (before.report.provisioner if before else None) or awaited.provisioner,
            event_in=awaited.event_in,
        )
        if before and (before.report.stage, report.stage) in _STEPS_BACK:
            earlier = before.report
            report = structs.replace(report, stage=earlier.stage, message=earlier.message, event_in=earlier.event_in)
        elif before and report.stage not in ("requested", "begun"):
            # The volume controller repeats its request all the time, so an error need not be the latest report.
            before.members[key].heard = min(before.members[key].heard, excerpt.time)
        elif before and before.report.stage not in _UNDER_WAY and is_later(before.members[key].heard, excerpt.time):
            return
        name = awaited.claim.key.lstrip("/") if awaited.claim.name else None
        seen = self.cluster.clock if key in self.state.pending_claims else None
        member = Member(awaited.since or excerpt.time, excerpt.time, name=name, object_seen=seen)
        self.block(key, member, _group(report), report, excerpt)

    def _see_pod(self, pod: Pod, excerpt: Excerpt) -> None:
        claiming = self.state.claiming_pods
        if pod.state == "waiting" and pod.resource_claims:
            remember(claiming, pod.ref.key, pod.resource_claims, MOST_MEMBERS)
        elif claiming:
            claiming.pop(pod.ref.key, None)
        # The scheduler tries a pod only once all its resource claims exist.
        episode = self.store.by_member.get(pod.ref.key) if pod.state == "refused" else None
        if episode and episode.report.stage != "not_created":
            self.release(pod.ref.key, excerpt.time, "recover")

    def _block_pod(self, pod: PodRef, since: float | None, report: UnmetClaim, excerpt: Excerpt) -> None:
        known = self.cluster.pods.pending.get(pod.key)
        if known and known.from_object and not known.unjudged and report.stage != "not_created":
            return
        workload = self.cluster.pods.workload(pod)
        group = _group(report) if report.name else f"{report.stage} {workload.key}"
        self.block(pod.key, Member(since or excerpt.time, excerpt.time, workload=workload), group, report, excerpt)

    def advance(self) -> None:
        for key, claims in list(self.state.claiming_pods.items()):
            self._check_resource_claims(key, claims)
        super().advance()
        if self.store.by_member or self._waits:
            before, self._waits = self._waits, self._find_waits()
            changed = (key for key in before.keys() | self._waits.keys() if before.get(key) != self._waits.get(key))
            self.store.touch_each(self.store.episodes[key] for key in changed if key in self.store.episodes)

    def _check_resource_claims(self, key: str, claims: list[str]) -> None:
        """No event says that a ResourceClaim which a pod names does not exist. The pod only gets no verdict."""
        cluster, episode = self.cluster, self.store.by_member.get(key)
        pod, (namespace, _, name) = cluster.pods.pending.get(key), key.partition("/")
        exists = {claim: self.state.resource_claims.get(f"{namespace}/{claim}") for claim in claims}
        if pod is None or not pod.unjudged or all(exists.values()):
            del self.state.claiming_pods[key]
            if episode and episode.report.stage in ("claim_missing", "claim_unseen"):
                self.release(key, cluster.now(episode.updated), "recover")
            return
        missing = next((claim for claim, is_there in exists.items() if is_there is False), None)
        worked = cluster.activity(pod.scheduler).work.latest
        may_be_passed_over = is_later(worked or 0.0, pod.created) or cluster.ends_while(worked is None)
        if missing:
            report = UnmetClaim("claim_missing", namespace, missing, "")
        elif may_be_passed_over and cluster.is_short_hold_over(pod.created, self.policy.pending_hold):
            report = UnmetClaim("claim_unseen", namespace, next(claim for claim in claims if not exists[claim]), "")
        else:
            return
        if episode is None or (episode.report.stage, report.stage) == ("claim_unseen", "claim_missing"):
            text = f"Pod {key} names the ResourceClaim {report.name}, and has no node and no verdict"
            self._block_pod(PodRef(namespace, name), None, report, Excerpt(pod.created, "pods", None, text))

    def _find_waits(self) -> dict[str, dict[Workload, float]]:
        members, waits = self.store.by_member, dict[str, dict[Workload, float]]()
        for key, pod in self.cluster.pods.pending.items() if members else ():
            for claim in () if pod.claims and self.policy.ignores(pod.workload) else pod.claims:
                if episode := members.get(member_key(_VOLUME_CLAIM, PodRef(key.partition("/")[0], claim))):
                    waits.setdefault(episode.key, {}).setdefault(pod.workload, pod.created)
                    self.store.add_workload(episode, pod.workload)
        return waits

    def waits(self, episode: UnmetClaims) -> dict[Workload, float]:
        return self._waits.get(episode.key, {}) | super().waits(episode)

    def cause_of(self, report: UnmetClaim) -> str:
        return _CAUSES.get(report.stage, PROVISIONER_ERROR).name

    def is_routine(self, report: UnmetClaim) -> bool:
        return report.stage in _UNDER_WAY

    def severity(self, episode: UnmetClaims) -> Severity:
        cluster, (_, report) = self.cluster, episode.filed_as
        is_awaited = episode.key in self._waits or any(map(is_pod_key, episode.members))
        if cluster.follows("pods") and episode.members and not is_awaited:
            return "info"
        if report.stage not in _UNDER_WAY:
            return super().severity(episode)
        # Saved input that ends with no answer counts as overdue, unless it was saved a moment after the request.
        shows_when_saved = bool(cluster.schedulers) and on_one_timeline(episode.started, cluster.clock)
        if cluster.ends_while(report.stage == "requested" and episode.is_open):
            is_overdue = self.is_past(episode, self.policy.pending_hold, is_short=not shows_when_saved)
        else:
            is_overdue = self.is_past(episode, self.policy.provisioning_hold)
        return "warning" if is_overdue else "info"

    def finding(self, episode: UnmetClaims, severity: Severity) -> Finding:
        cause, report = episode.filed_as
        if severity != "info" and episode.is_open and self.is_routine(report):
            self._note_slow(episode)
        finding = self.usual_finding(episode, severity, _subject(report))
        finding.confidence = "likely" if report.stage == "claim_unseen" else "confirmed"
        finding.can_explain, finding.excuses_consequences = True, report.stage in _UNDER_WAY
        if cause != MISSING_TEMPLATE.name:
            # A refusal does not name the claim. Where the pod itself is not known, its namespace has to do.
            namespaces = {"", *(claim.rpartition("/")[0] for claim in _claims(episode))}
            finding.scope = Scope(finding.scope.workloads, tuple(sorted(namespaces)))
        return finding

    def _note_slow(self, episode: UnmetClaims) -> None:
        is_slow = partial(self.cluster.is_over, hold=self.policy.provisioning_hold)
        claims = [member.name for member in episode.members.values() if member.name and is_slow(member.since)]
        workloads = [workload for workload, since in self.waits(episode).items() if is_slow(since)]
        episode.slow_claims = list(dict.fromkeys(episode.slow_claims + claims))[:MOST_LISTED]
        episode.slow_workloads = list(dict.fromkeys(episode.slow_workloads + workloads))[:MOST_LISTED]

    def advice(self, episode: UnmetClaims, finding: Finding) -> Advice:
        (_, report), claims = episode.filed_as, _claims(episode)
        workloads = list(self.waits(episode) or episode.workloads.values())
        count = len(claims) if episode.is_open else max(len(claims), episode.count if episode.names else 0)
        if episode.slow_claims and not episode.is_open and self.is_routine(report):
            claims, workloads, count = episode.slow_claims, episode.slow_workloads, len(episode.slow_claims)
        facts = ProvisioningFacts(
            claims=claims[:MOST_LISTED],
            claim_count=count,
            storage_class=report.storage_class,
            provisioner=report.provisioner,
            template=report.name if report.stage == "template_missing" else None,
            workloads=workload_names(workloads),
            message=report.message,
        )
        is_overdue = finding.severity != "info" or bool(episode.slow_claims and not episode.is_open)
        summary = advice.summary(report, claims, workloads, is_overdue=is_overdue)
        return Advice(summary + episode.ending("That is over."), advice.fixes(report), facts)


def _claims(episode: UnmetClaims) -> list[str]:
    _, report = episode.filed_as
    if report.stage in ("claim_missing", "claim_unseen"):
        return [f"{report.namespace}/{report.name}"]
    return [member.name for member in episode.members.values() if member.name] or episode.names


def _group(report: UnmetClaim) -> str:
    match report.stage:
        case "requested" | "begun":
            return f"unanswered {report.provisioner or report.storage_class or ''}"
        case "failed" | "timed_out":
            return f"{report.stage} {report.provisioner or report.storage_class or ''}"
        case "class_missing" | "class_unset":
            return f"{report.stage} {report.storage_class or ''}"
    return f"{report.stage} {report.namespace or ''}/{report.name or ''}"


def _subject(report: UnmetClaim) -> Subject:
    match report.stage:
        case "template_missing":
            return Subject("ResourceClaimTemplate", report.namespace, report.name)
        case "claim_missing" | "claim_unseen":
            return Subject("ResourceClaim", report.namespace, report.name)
        case "mismatch" | "unsuited" | "not_created":
            return Subject(_VOLUME_CLAIM, report.namespace, report.name)
        case "requested" | "begun" | "failed" | "timed_out" if report.provisioner:
            return Subject("Provisioner", None, report.provisioner)
    return Subject("StorageClass", None, report.storage_class)
