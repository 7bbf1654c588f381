"""What Kubernetes objects and heartbeats say about scheduling."""

import re
from collections.abc import Iterator

from msgspec import structs

from pipeline.model import observations as seen
from pipeline.model import records
from pipeline.model.observations import Excerpt, Observation, Observed
from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import DEFAULT_SCHEDULER, Event, Heartbeat, KubernetesObject, Pod
from pipeline.model.times import UNDATED_NOW, is_dated
from pipeline.model.workloads import PodRef
from pipeline.parse.api_errors import is_the_api_servers, read_denial
from pipeline.parse.components import is_scheduler_lease
from pipeline.parse.reporters.autoscalers import KARPENTER, POD_EVENTS, read_karpenter_refusal
from pipeline.parse.reporters.controllers import read_failed_create
from pipeline.parse.reporters.dispatch import read_condition, read_event, warns_about_scheduling
from pipeline.parse.reporters.queues import Dequeued, read_gated_pod, read_queue_message
from pipeline.parse.reporters.reports import COMBINED, Report, stamped, unwrapped
from pipeline.parse.verdicts import parse_verdict

# In a pasted table the kubelet's rows may be all that shows that the pod found a node.
RUNNING_REASONS = ("Pulling", "Pulled", "Started")

NO_REASON = "the scheduler's reason is not in this input"
_KARPENTER = "Failed to schedule pod,"
# EKS Auto Mode runs Karpenter under a name of its own.
_KARPENTERS = (KARPENTER, "eks-auto-mode/compute")
_BEING_DELETED = ("skip schedule deleting pod", "is being deleted, cannot be assigned to a host")
_POD_STATES = {"waiting": "has no node and no verdict", "gated": "is gated", "bound": "is bound", "gone": "is gone"}
# This error means that a replica raced its predecessor, and tried to bind a pod that was placed already.
_ALREADY_PLACED = "is already assigned to node"
# The words of DeferredPodScheduling, which sends a running pod through the queue when its resize does not fit.
_HAS_A_NODE = lazy_pattern(
    r"DeferredPodScheduling|assigned to different node|resize preemption disabled|pod resize fits"
)
# `by NS/NAME on node N` up to 1.23, `by a pod on node N` up to 1.28, and then `by pod UID on node N`.
_PREEMPTED = lazy_pattern(r"\b[Bb]y (?:(?P<key>\S+/\S+)|pod ?(?:group )?(?P<uid>\S+)|a pod) on node (?P<node>[^\s(]+)")
_OWNED_POD = lazy_pattern(r"(?:Created|Deleted) pod: (\S+)|(?:create|delete) Pod (\S+) in StatefulSet", re.IGNORECASE)
_BECAME_LEADER = lazy_pattern(r"(\S{1,300}) became leader")


def observe_object(part: KubernetesObject) -> Iterator[Observed]:
    match part:
        case Event():
            yield from _observe_event(part)
        case Pod():
            yield from _observe_pod(part)
        case records.Condition():
            state = f"{part.reason} {part.message}".strip() or f"is {'gone' if part.state == 'gone' else 'fine'}"
            text = f"{part.kind} {part.ref.key.lstrip('/') if part.name else '(unnamed)'}: {state}"
            excerpt = Excerpt(part.time, part.source, part.line, text)
            yield from ((observation, excerpt) for observation in stamped(read_condition(part), is_current=True))
        case records.WorkloadStatus() if part.creation_error:
            text = f"{part.kind} {part.ref.key}: FailedCreate {part.creation_error}"
            excerpt = Excerpt(part.creation_error_since or UNDATED_NOW, part.source, part.line, text)
            yield part, excerpt
            refusals = read_failed_create(part.kind, part.ref, part.creation_error) or []
            yield from ((refusal, excerpt) for refusal in stamped(refusals, is_current=True))
        case records.Claim():
            yield part, Excerpt(part.time, part.source, part.line, f"{part.kind} {part.ref.key} is {part.state}")
        case records.SavedAt():
            yield part, Excerpt(part.time, part.source, None, "The nodes' last heartbeat")
        case records.ControllerLease():
            yield part, Excerpt(part.renewed, part.source, part.line, f"Lease {part.ref.key} was last renewed")
        case records.Lease():
            state = f"renewed by {part.holder}" if part.holder else "released"
            yield part, Excerpt(part.renewed, part.source, part.line, f"Lease {part.ref.key} {state}")
        case _:
            yield part, Excerpt(UNDATED_NOW, part.source, part.line, part.ref.key)


def is_relevant(event: Event) -> bool:
    """Whether the event is worth a place in a record."""
    if event.reason in RELEVANT_REASONS:
        return True
    found = read_event(event)
    return bool(found) if found is not None else warns_about_scheduling(event)


def is_unknown_warning(event: Event) -> bool:
    return event.reason not in RELEVANT_REASONS and warns_about_scheduling(event) and read_event(event) is None


def _observe_event(event: Event) -> Iterator[Observed]:
    about = "/".join(filter(None, (event.namespace, event.name)))
    text = " ".join(filter(None, (event.reason, about and f"{about}:", event.message)))
    excerpt = Excerpt(event.time, event.source, event.line, text)
    found = list(read_reported(event if event.reporter else structs.replace(event, reporter=DEFAULT_SCHEDULER)))
    if event.reason not in RELEVANT_REASONS or event.reason in POD_EVENTS:
        found += read_event(event) or ()
    for each in found:
        yield _with_source(each, event), _at_end_of_second(excerpt) if isinstance(each, seen.PodPlaced) else excerpt


def _with_source(observation: Observation, event: Event) -> Observation:
    namespace = event.namespace or ""
    if isinstance(observation, seen.PodRefused):
        return structs.replace(observation, verdict=structs.replace(observation.verdict, event_in=namespace))
    return structs.replace(observation, event_in=namespace) if isinstance(observation, Report) else observation


def _observe_pod(pod: Pod) -> Iterator[Observed]:
    ref = pod.ref
    state = f"is unschedulable: {pod.message}" if pod.state == "refused" else _POD_STATES[pod.state]
    text = f"Pod {ref.key if pod.name else '(unnamed)'} {state}"
    excerpt = Excerpt(pod.time, pod.source, pod.line, text)
    yield pod, excerpt
    if pod.state == "refused":
        yield from ((each, excerpt) for each in read_refusal(ref, pod.message, pod.scheduler, is_current=True))
    elif pod.state == "gated" and pod.gates != []:
        yield read_gated_pod(pod), excerpt
    elif pod.state == "bound":
        yield seen.PodPlaced(ref, pod.scheduler), _at_end_of_second(excerpt)
    elif pod.state == "gone":
        yield seen.PodGone(ref), excerpt


def _at_end_of_second(excerpt: Excerpt) -> Excerpt:
    """A placement dated in whole seconds comes after the refusals of that second."""
    return structs.replace(excerpt, time=excerpt.time + 0.999) if excerpt.time % 1 == 0 else excerpt


def collector_source(collector: str) -> str:
    return f"collector {collector}"


def observe_heartbeat(heartbeat: Heartbeat, collector: str) -> Iterator[Observed]:
    source = collector_source(collector)
    yield heartbeat, Excerpt(heartbeat.time, source, None, "heartbeat")
    # From outside the cluster, the fault may as well lie on the way there.
    fault = next((fault for fault in heartbeat.faults if fault.cause == "unreachable"), None)
    if fault and heartbeat.in_cluster and not set(heartbeat.covers) - {"logs"}:
        excerpt = Excerpt(heartbeat.time, source, None, fault.detail)
        yield seen.Unreachable("lease", fault.failure, heartbeat.endpoint), excerpt


def read_reported(event: Event) -> Iterator[Observation]:
    """An event's meaning, whether it came as an object, a table row or a line of the scheduler's log."""
    if read := _OF_ANY_OBJECT.get(event.reason):
        yield from read(event)
    elif event.kind == "PodGroup" and (queued := read_queue_message(event.kind, event.ref, event.message)):
        yield structs.replace(queued, since=event.first_time or None)
    elif event.kind in ("Pod", "PodGroup", None) and (read := _OF_PODS.get(event.reason)):
        yield from read(event)
    elif event.kind in ("Pod", None) and event.reason in RUNNING_REASONS:
        yield seen.PodPlaced(event.ref)


def _elected(event: Event) -> Iterator[Observation]:
    if (leader := _BECAME_LEADER.match(event.message)) and is_scheduler_lease(event.ref.key):
        yield seen.LeaseAcquired(event.ref.key, leader[1])


def pod_created_by(event: Event) -> PodRef | None:
    owned = _OWNED_POD.match(event.message) if event.reason == "SuccessfulCreate" else None
    return PodRef(event.namespace, owned[1] or owned[2]) if owned else None


def _created_or_deleted(event: Event) -> Iterator[Observation]:
    if owned := _OWNED_POD.match(event.message):
        pod = PodRef(event.namespace, owned[1] or owned[2])
        if event.reason == "SuccessfulDelete":
            yield seen.PodGone(pod)
        elif event.kind and event.name:
            yield seen.PodCreated(pod, event.kind, event.name)


def _scheduled(event: Event) -> Iterator[Observation]:
    yield seen.PodPlaced(event.ref, event.reporter)
    if event.kind == "PodGroup":
        yield Dequeued(event.kind, event.ref)


def _preempted(event: Event) -> Iterator[Observation]:
    # An event from a log line has no time of its own, and is left to the Event object that reports the same victim.
    if event.kind != "PodGroup" and event.first_time:
        words = found.groupdict() if (found := _PREEMPTED.search(event.message)) else {}
        namespace, _, name = (event.related or words.get("key") or words.get("uid") or "").rpartition("/")
        yield seen.PodPreempted(event.ref, PodRef(namespace or None, name) if name else None, words.get("node"))


def _scaling(event: Event) -> Iterator[Observation]:
    said, since, has_pool = POD_EVENTS[event.reason], event.first_time, event.reason != "NotTriggerScaleUp"
    yield seen.Scaling(event.ref, said.autoscaler, said.adds_a_node, event.message, has_pool=has_pool)
    # A paste may say nothing else about the pod. The event's reasons are about node groups, so they name no cause.
    if not has_pool and since and not is_dated(since):
        yield seen.PodRefused(event.ref, seen.Verdict("other", NO_REASON), DEFAULT_SCHEDULER, since, second_hand=True)


def _refused(event: Event) -> Iterator[Observation]:
    pod, message, since = event.ref, event.message, event.first_time or None
    if event.reporter in _KARPENTERS or unwrapped(message[:80]).removeprefix(COMBINED).startswith(_KARPENTER):
        yield seen.Scaling(pod, KARPENTER, False, message)
        yield seen.PodRefused(pod, parse_verdict(message), DEFAULT_SCHEDULER, since, second_hand=True)
        yield from stamped(read_karpenter_refusal(pod, message), since=since)
    else:
        yield from read_refusal(pod, message, event.reporter, since)


_OF_ANY_OBJECT = {
    "LeaderElection": _elected,
    **dict.fromkeys(("SuccessfulCreate", "SuccessfulDelete"), _created_or_deleted),
}
_OF_PODS = {
    "Scheduled": _scheduled,
    "Preempted": _preempted,
    **dict.fromkeys(POD_EVENTS, _scaling),
    **dict.fromkeys(("FailedScheduling", "Unschedulable", "PodGroupPending"), _refused),
}
RELEVANT_REASONS = frozenset(_OF_ANY_OBJECT | _OF_PODS)


def read_refusal(
    pod: PodRef, message: str, scheduler: str | None = None, since: float | None = None, *, is_current: bool = False
) -> Iterator[Observation]:
    if any(words in message for words in _BEING_DELETED):
        yield seen.PodGone(pod)
    elif _ALREADY_PLACED in message:
        yield seen.PodPlaced(pod, scheduler)
    elif queued := read_queue_message("Pod", pod, message):
        yield structs.replace(queued, since=since)
    elif message and not _HAS_A_NODE.search(message):
        verdict = parse_verdict(message)
        is_whole = is_current and not verdict.partial and not message.endswith(NO_REASON)
        yield seen.PodRefused(pod, verdict, scheduler, since, is_current=is_whole)
        if is_the_api_servers(message) and (denied := read_denial(message, "other")):
            yield denied
