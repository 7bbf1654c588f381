"""Hands an object's condition to the module for the program that set it."""

from msgspec import structs

from pipeline.model.observations import Meaning, PolicySelected
from pipeline.model.records import Condition
from pipeline.model.workloads import Workload, workload_of
from pipeline.parse.reporters import autoscalers, controllers, kubelet, queues, scheduler_pods
from pipeline.parse.reporters.reports import one_line, quoted


def read_condition(condition: Condition) -> list[Meaning]:
    match condition.kind:
        case "Scheduler":
            return [PolicySelected(condition.message)]
        case "Workload" | "PodGroup":
            return _queue(condition)
        case "NodeClaim":
            return _node_claim(condition)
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
    queued = queues.read_queue_message(kind, subject, condition.message)
    # Whatever Kueue's reason is, the Workload is in its queue. A PodGroup may as well wait for nodes.
    if queued is None and kind == "Workload":
        obstacle: queues.Obstacle = "never_fits" if condition.reason == "Inadmissible" else "quota_in_use"
        queued = queues.Queued(kind, subject, "Kueue", obstacle, quoted(one_line(condition.message)))
    if queued is None:
        return []
    return [structs.replace(queued, queue=queued.queue or condition.queue, workload=_owner(condition))]


def _node_claim(condition: Condition) -> list[Meaning]:
    pools = (condition.pool,) if condition.pool else autoscalers.pool_of_claim(condition.name)
    if condition.state == "failing":
        text = one_line(f"{condition.reason}: {condition.message}")
        return [autoscalers.launch_failure(autoscalers.KARPENTER, text, pools=pools)]
    return [autoscalers.NodeAdded(autoscalers.KARPENTER, pools)] if condition.state == "cleared" else []


def _pod(condition: Condition) -> list[Meaning]:
    pod, reason, message = condition.ref, condition.reason, condition.message
    if condition.scheduler is None:
        is_there = condition.state == "failing"
        return [kubelet.read_rejection(pod, reason, message, condition.node, _owner(condition))] if is_there else []
    if condition.state == "failing":
        message = message or scheduler_pods.last_words(reason, "")
        return [scheduler_pods.read_container_state(pod, condition.scheduler, reason, message)]
    return [scheduler_pods.SchedulerPodRuns(pod, deleted=condition.state == "gone")]
