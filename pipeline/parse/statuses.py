"""What an object's status says about pending pods. Events may not say it, or not say when it is over."""

from collections.abc import Iterator

from pipeline.model.records import Claim, Condition
from pipeline.model.times import UNDATED_NOW, parse_rfc3339
from pipeline.model.workloads import PodRef
from pipeline.parse.fields import (
    Json,
    condition_of,
    controller_of,
    is_false,
    is_true,
    mapping,
    mappings,
    name_of,
    text_of,
)
from pipeline.parse.reporters import kubelet, scheduler_pods
from pipeline.parse.reporters.queues import UNSATISFIED_CHECKS

_PROVISIONER_ANNOTATIONS = ("volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner")
_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
_WAITS_FOR_NOTHING = ("Running", "Inqueue", "Completed")


def read_conditions(kind: str, item: Json, where: Json, *, deleted: bool) -> Iterator[Claim | Condition]:
    """`where` has the source, line, namespace and name."""
    group = text_of(item.get("apiVersion")).partition("/")[0]
    deleted = deleted or bool(mapping(item, "metadata").get("deletionTimestamp"))
    found: Claim | Condition | None = None
    match kind:
        case "PersistentVolumeClaim" if item.get("status"):
            found = _volume_claim(item, where)
        case "ResourceClaim":
            found = Claim(**where, kind="ResourceClaim", time=_created(item), state="ready")
        case "Workload" if group == "kueue.x-k8s.io":
            found = _kueue_workload(item, where)
        case "PodGroup" if group in ("scheduling.volcano.sh", "scheduling.run.ai"):
            found = _pod_group(item, where)
        case "NodeClaim":
            found = _node_claim(item, where)
        case "ClusterOperator" if where["name"] == "kube-scheduler":
            found = _cluster_operator(item, where)
        case "ReplicaSet" | "ReplicationController" if not deleted:
            found = _replica_failure(kind, item, where)
        case "Job" if not deleted:
            found = _job(item, where)
        case "Scheduler" if policy := text_of(mapping(item, "spec", "policy").get("name")):
            found = selected_policy(policy, where["source"], where["line"])
        case "Pod":
            found = _rejected_pod(item, where) or scheduler_pod(item, where)
    if found and deleted:
        found.state = "gone"
    if found:
        yield found


def _created(item: Json) -> float:
    return parse_rfc3339(mapping(item, "metadata").get("creationTimestamp")) or UNDATED_NOW


def _from_condition(kind: str, item: Json, where: Json, condition: Json, *, is_failing: bool) -> Condition:
    owner = controller_of(mapping(item, "metadata"))
    return Condition(
        **where,
        stand_in="" if where["name"] else f"{where['source']}:{where['line']}",
        kind=kind,
        time=parse_rfc3339(condition.get("lastTransitionTime")) or _created(item),
        state="failing" if is_failing else "cleared",
        reason=text_of(condition.get("reason")) if is_failing else "",
        message=text_of(condition.get("message")) if is_failing else "",
        owner_kind=name_of(owner.get("kind")),
        owner_name=name_of(owner.get("name")),
    )


def _volume_claim(item: Json, where: Json) -> Claim:
    annotations = mapping(item, "metadata", "annotations")
    provisioners = (name_of(annotations.get(name)) for name in _PROVISIONER_ANNOTATIONS)
    storage_class = mapping(item, "spec").get("storageClassName") or annotations.get(_CLASS_ANNOTATION)
    return Claim(
        **where,
        time=_created(item),
        state="pending" if mapping(item, "status").get("phase") == "Pending" else "ready",
        storage_class=name_of(storage_class),
        provisioner=next(filter(None, provisioners), None),
    )


def _kueue_workload(item: Json, where: Json) -> Condition | None:
    reserved = condition_of(item, "QuotaReserved") or condition_of(item, "Admitted")
    finished = condition_of(item, "Finished")
    if not reserved and not finished:
        return None
    # An inactive Workload was taken out of its queue on purpose.
    is_over = is_true(finished) or mapping(item, "spec").get("active") is False or reserved.get("reason") == "OnHold"
    latest = finished if is_true(finished) else reserved
    found = _from_condition("Workload", item, where, latest, is_failing=not is_over and not is_true(reserved))
    checks = mappings(mapping(item, "status").get("admissionChecks"))
    unmet = next((check for check in checks if check.get("state") != "Ready"), None)
    if unmet and not is_over and is_true(reserved) and not is_true(condition_of(item, "Admitted")):
        state = f"The admission check {name_of(unmet.get('name'))} is {name_of(unmet.get('state'))}"
        found.state, found.reason = "failing", UNSATISFIED_CHECKS
        found.message = ": ".join(filter(None, (state, text_of(unmet.get("message")))))
    found.queue = name_of(mapping(item, "spec").get("queueName"))
    return found


def _pod_group(item: Json, where: Json) -> Condition | None:
    status = mapping(item, "status")
    conditions = mappings(status.get("schedulingConditions") or status.get("conditions"))
    if not conditions:
        return None
    is_unschedulable = "Unschedulable" in text_of(conditions[-1].get("type"))
    is_failing = is_unschedulable and status.get("phase") not in _WAITS_FOR_NOTHING
    found = _from_condition("PodGroup", item, where, conditions[-1], is_failing=is_failing)
    found.queue = name_of(mapping(item, "spec").get("queue"))
    return found


def _node_claim(item: Json, where: Json) -> Condition | None:
    if not item.get("status") and "uid" not in mapping(item, "metadata"):
        return None
    launched, registered = condition_of(item, "Launched"), condition_of(item, "Registered")
    is_failing = bool(launched) and not is_true(launched) and launched.get("reason") != "AwaitingReconciliation"
    found = _from_condition("NodeClaim", item, where, launched, is_failing=is_failing)
    found.created = _created(item)
    if not is_failing and not is_true(registered) and (registered or not is_true(launched)):
        found.state, found.reason = "pending", "Launched" if is_true(launched) else ""
        found.message = "is not a node yet"
    found.pool = text_of(mapping(item, "metadata", "labels").get("karpenter.sh/nodepool")) or None
    return found


def _cluster_operator(item: Json, where: Json) -> Condition | None:
    available, degraded = condition_of(item, "Available"), condition_of(item, "Degraded")
    if not available and not degraded:
        return None
    is_down = is_false(available)
    condition = available if is_down or not degraded else degraded
    found = _from_condition("ClusterOperator", item, where, condition, is_failing=is_down or is_true(degraded))
    if found.state == "failing":
        found.message = ": ".join(filter(None, (found.reason, found.message)))
        found.reason = "Available" if is_down else "Degraded"
    return found


def _replica_failure(kind: str, item: Json, where: Json) -> Condition | None:
    failure = condition_of(item, "ReplicaFailure")
    if is_true(failure) and failure.get("reason") == "FailedCreate":
        return _from_condition(kind, item, where, failure, is_failing=True)
    return None


def _job(item: Json, where: Json) -> Condition | None:
    """A Job has no condition for pods that are refused, but it says when it wants no more."""
    endings = (condition_of(item, name) for name in ("Complete", "Failed", "Suspended"))
    ending = next(filter(is_true, endings), None)
    return _from_condition("Job", item, where, ending, is_failing=False) if ending else None


def selected_policy(name: str, source: str, line: int | None) -> Condition:
    """OpenShift's Scheduler object, whose message here is its spec.policy.name."""
    return Condition(
        source=source, line=line, kind="Scheduler", name="cluster", time=UNDATED_NOW, state="cleared", message=name
    )


def _rejected_pod(item: Json, where: Json) -> Condition | None:
    status = mapping(item, "status")
    reason, message = text_of(status.get("reason")), text_of(status.get("message"))
    if status.get("phase") != "Failed" or not kubelet.is_rejection(reason, message):
        return None
    rejection = {"reason": reason, "message": message, "lastTransitionTime": status.get("startTime")}
    found = _from_condition("Pod", item, where, rejection, is_failing=True)
    found.node = text_of(mapping(item, "spec").get("nodeName")) or None
    return found


def scheduler_pod(item: Json, where: Json, scheduler: str | None = None) -> Condition | None:
    """The state of a scheduler's container. `scheduler` names it, where the pod's own name does not."""
    scheduler = scheduler_pods.scheduler_run_by(PodRef(where["namespace"], where["name"])) or scheduler
    containers = mappings(mapping(item, "status").get("containerStatuses")) if scheduler else []
    own = [each for each in containers if scheduler_pods.is_own_container(text_of(each.get("name")))]
    if not (container := next(iter(own or containers), None)):
        return None
    waiting, running = mapping(container, "state", "waiting"), mapping(container, "state", "running")
    last_exit = mapping(container, "state", "terminated") or mapping(container, "lastState", "terminated")
    found = Condition(**where, kind="Pod", time=_created(item), state="failing", scheduler=scheduler)
    if running:
        found.state, found.time = "cleared", parse_rfc3339(running.get("startedAt")) or found.time
        return found if container.get("ready") else None
    # A scheduler that loses its lease exits with an error, and is started again at once.
    if waiting.get("reason") not in scheduler_pods.FAILING_STATES and last_exit.get("reason") != "OOMKilled":
        return None
    found.time = parse_rfc3339(last_exit.get("finishedAt")) or found.time
    is_back_off = waiting.get("reason") in ("CrashLoopBackOff", None) or last_exit.get("reason") == "OOMKilled"
    state = last_exit if last_exit and is_back_off else waiting
    found.reason = text_of(state.get("reason"))
    found.message = scheduler_pods.last_words(found.reason, text_of(state.get("message")), state.get("exitCode"))
    return found
