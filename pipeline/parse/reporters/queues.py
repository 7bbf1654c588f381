"""Why a workload waits in a queue: Kueue, Volcano, YuniKorn, KAI, ElasticQuota and scheduling gates."""

import re
from typing import Literal, NamedTuple

from msgspec import structs

from pipeline.model.observations import Meaning
from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import Event, Pod
from pipeline.model.workloads import PodRef, Workload, workload_of
from pipeline.parse.reporters.reports import Report, of_kinds, one_line, quoted, unwrapped
from pipeline.parse.wordings import Wordings

Obstacle = Literal[
    # The workload gets its turn when others finish.
    "quota_in_use",
    # YuniKorn has taken the pod, and has not yet said more.
    "accepted",
    # The workload would not be admitted to an empty queue either.
    "never_fits",
    "queue_missing",
    "queue_inactive",
    "gated",
    # The Workload has its quota, and waits for another controller's consent.
    "admission_check",
]
UNSATISFIED_CHECKS = "UnsatisfiedAdmissionChecks"
# What the reason of Kueue's event or condition says by itself. Older releases have only Pending and Inadmissible.
KUEUE_REASONS: dict[str, Obstacle] = {
    **dict.fromkeys(("ExceedsMaxQuota", "NoMatchingFlavor", "Misconfigured"), "never_fits"),
    **dict.fromkeys(("WaitingForQuota", "WaitingForPreemptedWorkloads", "WaitingForPodsReady"), "quota_in_use"),
    **dict.fromkeys(("TopologyPlacementFailed", "PendingEvaluation", "Suspended"), "quota_in_use"),
    UNSATISFIED_CHECKS: "admission_check",
}


class Queued(Report, frozen=True):
    # Pod, Workload (Kueue's), PodGroup or Application (YuniKorn's); None where a paste does not say.
    kind: str | None
    subject: PodRef
    program: str
    obstacle: Obstacle
    message: str
    queue: str | None = None
    # The owner is known only from the object itself, not from an event.
    workload: Workload | None = None
    gates: tuple[str, ...] = ()


class Dequeued(Report, frozen=True):
    kind: str | None
    subject: PodRef
    deleted: bool = False


class _Wording(NamedTuple):
    program: str
    # The reason of the event that has this wording. An event is read only if some entry has its reason.
    reason: str
    obstacle: Obstacle
    # The pattern's group, if it has one, is the queue's name.
    pattern: str


_QUEUE = r"([\w.-]{1,253})"
_KUEUE_QUEUE = rf"(?:Local|Cluster)Queue {_QUEUE}"
# fmt: off
_WORDINGS = [
    # Kueue: pkg/scheduler and pkg/controller/core/workload_controller.go.
    _Wording("Kueue", "Inadmissible", "queue_missing", rf"{_KUEUE_QUEUE}? ?(?:doesn't exist|not found|is terminating)"),
    _Wording("Kueue", "Inadmissible", "queue_inactive", rf"{_KUEUE_QUEUE} is inactive"),
    _Wording("Kueue", "Inadmissible", "quota_in_use", rf"{_KUEUE_QUEUE} is stopped"),
    _Wording("Kueue", "Pending", "never_fits", r"namespace doesn't match ClusterQueue selector"),
    _Wording("Kueue", "Pending", "never_fits", r"resources validation failed|didn't satisfy LimitRange constraints"),
    _Wording("Kueue", "Pending", "never_fits", r"failed to assign flavors to pod set|DeviceClass \S+ is not mapped"),
    _Wording("Kueue", "Pending", "never_fits", r"does not support use of resource claims"),
    _Wording("Kueue", "Pending", "quota_in_use", r"couldn't assign flavors to pod set|insufficient unused quota"),
    _Wording("Kueue", "Pending", "quota_in_use", r"Workload no longer fits after|waiting for all admitted workloads"),
    _Wording("Kueue", "Pending", "quota_in_use", r"Workload has overlapping preemption|has failed admission checks"),
    # Volcano: the proportion, capacity and overcommit plugins, and the cache's snapshot.
    _Wording("Volcano", "Unschedulable", "quota_in_use",
             r"queue resource quota insufficient|resource in cluster is overused"),
    _Wording("Volcano", "Unschedulable", "quota_in_use", rf"[qQ]ueue <?{_QUEUE}>? is overused"),
    _Wording("Volcano", "Unschedulable", "queue_missing",
             rf"(?:because its queue|references queue) {_QUEUE} (?:which )?is not found"),
    _Wording("Volcano", "Unschedulable", "queue_inactive",
             rf"Queue <{_QUEUE}> current state: \w+, is not open state, reject"),
    # YuniKorn: the shim's task.go and context.go, and the core's ask_events.go and partition.go.
    _Wording("YuniKorn", "ApplicationFailed", "queue_missing",
             rf"failed to (?:find|create rule based) queue {_QUEUE} for application"),
    _Wording("YuniKorn", "ApplicationFailed", "queue_missing",
             r"no placement rule matched|rejected by placement rules"),
    _Wording("YuniKorn", "ApplicationFailed", "never_fits", rf"queue {_QUEUE} cannot (?:fit|run) application"),
    _Wording("YuniKorn", "Informational", "quota_in_use",
             rf"does not fit in queue '{_QUEUE}'|exceeds the available user quota"),
    _Wording("YuniKorn", "PodUnschedulable", "quota_in_use", r"because the queue quota has been exceed"),
    _Wording("YuniKorn", "Scheduling", "accepted", r"is queued and waiting for allocation"),
    # KAI: the proportion plugin's capacity policy.
    _Wording("KAI", "QueueDoesNotExist", "queue_missing", rf"Queue '{_QUEUE}' does not exist"),
    _Wording("KAI", "OverLimit", "quota_in_use", rf"(?<!\S){_QUEUE} quota has reached the allowable limit"),
    _Wording("KAI", "NonPreemptibleOverQuota", "quota_in_use",
             rf"Non-preemptible workload is over quota(?:.{{0,100}}but {_QUEUE} quota is)?"),
    # scheduler-plugins: capacityscheduling.
    _Wording("ElasticQuota", "FailedScheduling", "quota_in_use", rf"because ElasticQuota {_QUEUE} is more than Max"),
    _Wording("ElasticQuota", "FailedScheduling", "quota_in_use", r"because total ElasticQuota used is more than min"),
]
# fmt: on
_TABLE = Wordings(*((wording.pattern, wording) for wording in _WORDINGS))

_POD_SET = "couldn't assign flavors to pod set"
# These words mean that a flavor would take the pod set once there is room. Older releases mention the cohort.
_ROOM_LATER = lazy_pattern(r"insufficient unused quota|borrowing limit for|topology \"|Pending the preemption")
_KAI_FIGURES = lazy_pattern(r"Limit is ([\d.]+) .{0,100}requested ([\d.]+)")
_YUNIKORN_ROOM = lazy_pattern(
    r"has become schedulable in queue|fits in the available user quota|pending for the requested"
)
_KUEUE_WORKLOAD = lazy_pattern(r"Workload:? '?([\w-]{1,63})/([\w.-]{1,253})")
_WORKLOAD_NAME = lazy_pattern(r"([a-z]+)-(.+)-[0-9a-f]{5}")
_JOB_KINDS = ("Job", "JobSet", "RayJob", "RayCluster", "MPIJob", "PyTorchJob", "TFJob")
_OWNER_KINDS = {kind.lower(): kind for kind in _JOB_KINDS}
_UID_SUFFIX = lazy_pattern(r"(?<!^podgroup)-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
VOLCANO_JOB = r"[jJ]ob <([\w-]{1,63})/([\w.-]{1,253})>"


def read_queue_message(kind: str | None, subject: PodRef, message: str) -> Queued | None:
    # Every FailedScheduling message passes here, and masking it would cost more than this look.
    if not _TABLE.may_match(unwrapped(message)):
        return None
    for wording, found in _TABLE.matches(text := one_line(message)):
        obstacle = "never_fits" if _can_never_fit(text) else wording.obstacle
        # YuniKorn fails the pods of an application that it rejects, and that is not the end of the problem.
        if wording.program == "YuniKorn" and obstacle in ("queue_missing", "never_fits"):
            kind = "Application"
        return Queued(kind, subject, wording.program, obstacle, quoted(text), found[1] if found.re.groups else None)
    return None


def _waits(event: Event) -> list[Meaning] | None:
    if _YUNIKORN_ROOM.search(event.message):
        return _admitted(event)
    queued = read_queue_message(event.kind, event.ref, event.message)
    return [queued] if queued else None


def read_kueue_wait(subject: PodRef, reason: str, message: str) -> Queued:
    """Whatever Kueue's reason is, the Workload is in its queue. A known wording says more than the reason."""
    known = None if reason == UNSATISFIED_CHECKS else read_queue_message("Workload", subject, message)
    obstacle = KUEUE_REASONS.get(reason, "never_fits" if reason == "Inadmissible" else "quota_in_use")
    if known and reason in KUEUE_REASONS and known.obstacle in ("never_fits", "quota_in_use"):
        return structs.replace(known, obstacle=obstacle)
    return known or Queued("Workload", subject, "Kueue", obstacle, quoted(one_line(message)))


def _admitted(event: Event) -> list[Meaning]:
    return [Dequeued(event.kind, event.ref)]


def _workload_gone(event: Event) -> list[Meaning]:
    """The event is the Job's, and its message names the Workload."""
    named = _KUEUE_WORKLOAD.search(event.message)
    return [Dequeued("Workload", PodRef(named[1], named[2]), deleted=True)] if named else []


def _kueue_waits(event: Event) -> list[Meaning] | None:
    # A Job has an event with the reason Suspended too, and a pasted event may not name its kind.
    is_of_a_workload = event.kind == "Workload" or (event.kind is None and "job" not in (event.reporter or ""))
    return [read_kueue_wait(event.ref, event.reason, event.message)] if is_of_a_workload else None


EVENTS = dict.fromkeys(KUEUE_REASONS, _kueue_waits) | of_kinds(
    ("Pod", "PodGroup", "Workload", "Job"),
    {wording.reason: _waits for wording in _WORDINGS}
    | dict.fromkeys(("QuotaReserved", "Admitted"), _admitted)
    | dict.fromkeys(("FinishedWorkload", "DeletedWorkload"), _workload_gone),
)


def read_gated_pod(pod: Pod) -> Queued:
    gates = tuple(pod.gates or ())
    return Queued("Pod", pod.ref, "", "gated", "", workload=pod.workload, gates=gates, is_current=True)


def guess_workload(kind: str | None, subject: PodRef) -> Workload:
    """Kueue names a Workload KIND-NAME-HASH after its owner, and Volcano a PodGroup NAME-UID."""
    name = subject.name or ""
    if kind == "Application":
        return workload_of(subject.namespace, subject.name)
    if kind == "Workload" and (owner := _WORKLOAD_NAME.fullmatch(name)):
        return workload_of(subject.namespace, owner[2], _OWNER_KINDS.get(owner[1]), owner[2])
    return Workload(subject.namespace, _UID_SUFFIX.sub("", name) or None, kind)


def read_volcano_log(job: re.Match[str]) -> list[Meaning] | None:
    """`job` is a match of VOLCANO_JOB."""
    queued = read_queue_message("PodGroup", PodRef(job[1], job[2]), job.string)
    return [queued] if queued else None


def _can_never_fit(text: str) -> bool:
    if figures := _KAI_FIGURES.search(text):
        try:
            return float(figures[2].rstrip(".")) > float(figures[1])
        except ValueError:
            return False
    # A message that was cut may have lost the flavor that has room later.
    pod_sets = [] if text.endswith("...") else text.split(_POD_SET)[1:]
    return any(not _ROOM_LATER.search(reasons) for reasons in pod_sets)
