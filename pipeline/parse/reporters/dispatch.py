"""Hands an event, a condition or a log line to the module for the program that wrote it."""

import re

from msgspec import structs

from pipeline.model.observations import Meaning, PolicySelected
from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import Condition, Event
from pipeline.model.trust import is_only_about
from pipeline.model.workloads import PodRef, Workload, workload_of
from pipeline.parse.fields import Json
from pipeline.parse.reporters import autoscalers, controllers, kubelet, provisioners, queues, scheduler_pods
from pipeline.parse.reporters.autoscaler_logs import read_autoscaler_log
from pipeline.parse.reporters.controllers import read_failed_create
from pipeline.parse.reporters.provisioners import read_awaited_volume
from pipeline.parse.reporters.queues import VOLCANO_JOB, read_volcano_log
from pipeline.parse.reporters.reports import LineReaders, one_line, stamped
from pipeline.parse.reporters.scheduler_pods import read_log_about_scheduler

READERS = autoscalers.EVENTS | controllers.EVENTS | provisioners.EVENTS | queues.EVENTS | scheduler_pods.EVENTS
_SCHEDULING_REASON = lazy_pattern(r"[sS]chedul|ScaleUp|Provisioning|Admission|Binding|Placement|Queue|FailedCreate$")
_SCHEDULING_REPORTER = lazy_pattern(r"schedul|autoscaler|karpenter|kueue|volcano|yunikorn")
_REMOVING_NODES = lazy_pattern(r"ScaleDown|Drain|Disrupt|Terminat|Consolidat|Interrupt|Rebalance|Delet")
# The ways in which a line names its object. A quoted value has its own quotes escaped, and so cannot imitate these.
_ABOUT_AN_OBJECT = lazy_pattern(
    r'(?: (?:pod|object|PVC|claim|deployment|replicaSet)="|[sS]ync \\?"|(?:Unable to schedule|Error scheduling) )'
    r'([a-z0-9-]+)/|Namespace:\\?"([a-z0-9-]+)|probe for "[a-z0-9.-]+_([a-z0-9-]+)\('
    r'|"Pod":\{"name":"[^"]*","namespace":"([a-z0-9-]+)'
)


def may_matter(reason: str, *, is_warning: bool) -> bool:
    """A first look, which spares most events from being read."""
    return is_warning or reason in READERS or kubelet.is_rejection(reason, "")


def read_event(event: Event) -> list[Meaning] | None:
    """None if the event is not known here; an empty list if it is known to mean nothing."""
    found: list[Meaning] | None = None
    if read := READERS.get(event.reason):
        found = read(event)
    elif event.kind in ("Pod", None) and kubelet.is_rejection(event.reason, event.message):
        found = [kubelet.read_rejection(event.ref, event.reason, event.message, event.node)]
    return found and stamped(found, since=event.first_time or None)


def warns_about_scheduling(event: Event) -> bool:
    """Whether the event rules out an all-clear if no detector knows it. A CronJob's schedule is another matter."""
    if not event.is_warning or event.kind == "CronJob" or _REMOVING_NODES.search(event.reason):
        return False
    return bool(_SCHEDULING_REASON.search(event.reason) or _SCHEDULING_REPORTER.search(event.reporter or ""))


def read_condition(condition: Condition) -> list[Meaning]:
    match condition.kind:
        case "Scheduler":
            return [PolicySelected(condition.message)]
        case "Workload" | "PodGroup":
            return _queue(condition)
        case "NodeClaim":
            return _node_claim(condition)
        case "Check":
            return [scheduler_pods.read_check(condition.name or "", condition.message)] if condition.message else []
        case "ClusterOperator" if condition.state == "failing":
            return [scheduler_pods.read_operator_condition(condition.reason, condition.message)]
        case "ClusterOperator":
            return [scheduler_pods.SchedulerPodRuns(scheduler_pods.OPERATOR)]
        case "Pod":
            return _pod(condition)
    if condition.state != "failing":
        workload = workload_of(condition.namespace, None, condition.kind, condition.name)
        return [controllers.CreationEnded(workload)]
    return controllers.read_failed_create(condition.kind, condition.ref, condition.message) or []


def _owner(condition: Condition) -> Workload | None:
    if not condition.owner_name:
        return None
    return workload_of(condition.namespace, condition.name, condition.owner_kind, condition.owner_name)


def _queue(condition: Condition) -> list[Meaning]:
    kind, subject = condition.kind, condition.ref
    if condition.state != "failing":
        return [queues.Dequeued(kind, subject, deleted=condition.state == "gone")]
    if kind == "Workload":
        queued: queues.Queued | None = queues.read_kueue_wait(subject, condition.reason, condition.message)
    else:
        # A PodGroup may as well wait for nodes.
        queued = queues.read_queue_message(kind, subject, condition.message)
    if queued is None:
        return []
    return [structs.replace(queued, queue=queued.queue or condition.queue, workload=_owner(condition))]


def _node_claim(condition: Condition) -> list[Meaning]:
    pools = (condition.pool,) if condition.pool else autoscalers.pool_of_claim(condition.name)
    karpenter, state = autoscalers.KARPENTER, condition.state
    since = condition.created if state == "pending" else None
    found: list[Meaning] = [autoscalers.MachineAwaited(karpenter, condition.name or "", pools, since)]
    if state == "failing":
        text = one_line(f"{condition.reason}: {condition.message}")
        return [*found, autoscalers.launch_failure(karpenter, text, pools=pools)]
    if state != "gone" and condition.created:
        found.append(autoscalers.NodesRequested(karpenter, pools, condition.created))
    return [*found, autoscalers.NodeAdded(karpenter, pools)] if state == "cleared" else found


def _pod(condition: Condition) -> list[Meaning]:
    pod, reason, message = condition.ref, condition.reason, condition.message
    if condition.scheduler is None:
        is_there = condition.state == "failing"
        return [kubelet.read_rejection(pod, reason, message, condition.node, _owner(condition))] if is_there else []
    if condition.state == "failing":
        message = message or scheduler_pods.last_words(reason, "")
        return [scheduler_pods.read_container_state(pod, condition.scheduler, reason, message)]
    return [scheduler_pods.SchedulerPodRuns(pod, deleted=condition.state == "gone")]


def read_other_programs_line(line: str) -> list[Meaning] | None:
    """None if the line says nothing that is known here. Every line of a journal or a shipper's topic passes here."""
    found = read_log_about_scheduler(line) or _OF_CONTROLLERS.read(line) or read_autoscaler_log(line)
    if found and (about := _ABOUT_AN_OBJECT.search(line)):
        # The line can quote what the object's owner wrote.
        return [each for each in found if is_only_about(about[about.lastindex or 0], each)] or None
    return found


def logged_event(found: re.Match[str], message: str) -> Event:
    """The match has the groups `kind`, `namespace`, `name` and `reason`. The event's time is that of its line."""
    about: Json = {key: found[key] or None for key in ("kind", "namespace", "name")}
    return Event(**about, source="", reason=found["reason"], message=message, reporter=None, first_time=0.0, time=0.0)


def _read_logged_event(found: re.Match[str]) -> list[Meaning] | None:
    return read_event(logged_event(found, _unquoted(found["message"])))


def _read_claim_error(found: re.Match[str]) -> list[Meaning] | None:
    """An external provisioner names a claim only by its UID."""
    is_final = "rror syncing claim" in found.string
    return read_awaited_volume("failed", PodRef(None, None, "log"), _unquoted(found[0])) if is_final else None


def _unquoted(text: str) -> str:
    return text.replace('\\"', '"')


# fmt: off
_OF_CONTROLLERS = LineReaders(
    # A controller logs each event that it records, in one of two forms.
    (r'Kind:"(?P<kind>\w+)", Namespace:"(?P<namespace>[^"]*)", Name:"(?P<name>[^"]+)"[^}]{0,500}\}\): '
     r"type: '\w+' reason: '(?P<reason>\w+)' (?P<message>.*)", _read_logged_event),
    (r'"Event occurred" object="(?P<namespace>[^"/]*)/(?P<name>[^"]+)".{0,200}? kind="(?P<kind>\w+)"'
     r'.{0,200}? reason="(?P<reason>\w+)" message="(?P<message>.*)"', _read_logged_event),
    (r'[sS]ync \\?"([a-z0-9-]{1,63})/([a-z0-9.-]{1,253})\\?" failed with (.*)',
     lambda found: read_failed_create("ReplicaSet", PodRef(found[1], found[2]), _unquoted(found[3]))),
    (r"[fF]ailed to provision volume with StorageClass(?s:.*)", _read_claim_error),
    (VOLCANO_JOB, read_volcano_log),
)
# fmt: on
