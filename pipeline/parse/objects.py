"""Kubernetes objects, as the API serves them, cut down to records. Any field may be absent or of the wrong type."""

from collections.abc import Collection, Iterator
from itertools import islice

from pipeline.model import records
from pipeline.model.records import DEFAULT_SCHEDULER, Event, KubernetesObject, Lease, Node, Pod, PodRole, Rule
from pipeline.model.text import as_name
from pipeline.model.times import UNDATED_NOW, epoch_time, parse_rfc3339
from pipeline.parse.autoscaler_status import STATUS_CONFIG_MAP, read_node_groups
from pipeline.parse.components import is_scheduler_lease
from pipeline.parse.controllers import CONTROLLER_KINDS, read_status
from pipeline.parse.events import RELEVANT_REASONS, is_relevant
from pipeline.parse.fields import (
    Json,
    are_all_text,
    condition_of,
    controller_of,
    count_of,
    is_true,
    mapping,
    mappings,
    name_of,
    text_of,
)
from pipeline.parse.reporters.dispatch import may_matter
from pipeline.parse.statuses import read_conditions

NO_MESSAGE = "Unschedulable; the scheduler's reason is not in this input"
SYSTEM_CRITICAL = ("system-node-critical", "system-cluster-critical")
MAINTENANCE_ANNOTATION = "schedwatch/maintenance-until"
# The events from which saved input shows which nodes were removed, why, and whose pods they had.
SCALE_DOWN_REASONS = ("ScaleDown", "ScaleDownEmpty", "DisruptionTerminating")
NODE_EVENT_REASONS = ("RemovingNode", "NodeNotSchedulable", "Scheduled", *SCALE_DOWN_REASONS)
# The Leases of the programs without which pods or nodes are not created.
CONTROLLER_LEASES = ("kube-controller-manager", "cluster-autoscaler", "karpenter-leader-election")
# An object that was made from kubectl's text lists under this key what the text does not show.
UNSHOWN = "notInText"
# Custom resources take the names of built-in kinds, as Longhorn's Node and Volcano's Job do.
_GROUPS = dict.fromkeys(("Node", "Pod", "Namespace", "PersistentVolume", "PersistentVolumeClaim", "ConfigMap"), "")
_GROUPS |= {"Job": "batch", "CronJob": "batch", "Lease": "coordination.k8s.io", "StorageClass": "storage.k8s.io"}
_MOST_ITEMS = 200
_LAST_SEEN = ("lastTimestamp", "deprecatedLastTimestamp")
# These kinds own their pods through a Job, a StatefulSet or another pod, and name themselves in a label.
_TOP_OWNERS = {
    "jobset.sigs.k8s.io/jobset-name": "JobSet",
    "leaderworkerset.sigs.k8s.io/name": "LeaderWorkerSet",
    "sparkoperator.k8s.io/app-name": "SparkApplication",
    "tekton.dev/pipelineRun": "PipelineRun",
}
# The labels of the coscheduling plugin, which keeps pods waiting in Permit.
_GROUP_LABELS = ("scheduling.x-k8s.io/pod-group", "pod-group.scheduling.sigs.k8s.io")
_CONFIGS = ("Policy", "KubeSchedulerConfiguration")
_GKE_TOLERATION = "components.gke.io/gke-managed-components"


def kind_of(item: Json) -> str:
    """Items of a list, and excerpts, come without their kind."""
    if kind := text_of(item.get("kind")):
        group = text_of(item.get("apiVersion")).rpartition("/")[0]
        return "" if "." in group and _GROUPS.get(kind, group) != group else kind
    if "reason" in item and ("involvedObject" in item or "regarding" in item):
        return "Event"
    if condition_of(item, "PodScheduled"):
        return "Pod"
    return "Lease" if "renewTime" in mapping(item, "spec") else ""


def read_object(
    item: Json, source: str, line: int | None = None, *, deleted: bool = False, pass_labels: Collection[str] = ()
) -> Iterator[KubernetesObject]:
    """The object's records. An object that says nothing about scheduling has none."""
    metadata = mapping(item, "metadata")
    where: Json = {
        "source": source,
        "line": line,
        "namespace": text_of(metadata.get("namespace")) or None,
        "name": text_of(metadata.get("name")) or None,
    }
    kind = kind_of(item)
    match kind:
        case "Event" if not deleted:
            yield from _event(item, source, line)
        case "Pod":
            yield from _pod(item, where, _chosen_labels(metadata, pass_labels), deleted=deleted)
        case "Namespace":
            until = parse_rfc3339(mapping(metadata, "annotations").get(MAINTENANCE_ANNOTATION))
            labels = {} if deleted else _chosen_labels(metadata, pass_labels)
            if pass_labels or where["name"] == "kube-system":
                yield records.Namespace(**where, labels=labels, maintenance_until=until, gone=deleted)
        case "Node":
            yield Node(**where, gone=True) if deleted else _node(item, where)
        case _ if kind in CONTROLLER_KINDS:
            if status := read_status(kind, item, where, deleted=deleted):
                spec = mapping(item, "spec", "jobTemplate", "spec") or mapping(item, "spec")
                status.labels = _chosen_labels(mapping(spec, "template", "metadata"), pass_labels)
                yield status
        case "ConfigMap" if where["name"] == STATUS_CONFIG_MAP:
            yield records.AutoscalerStatus(**where, groups=[] if deleted else read_node_groups(item))
        case "Lease" if where["name"] in CONTROLLER_LEASES:
            spec = mapping(item, "spec")
            if renewed := parse_rfc3339(spec.get("renewTime")):
                duration = min(count_of(spec.get("leaseDurationSeconds")) or 15, 86_400)
                yield records.ControllerLease(**where, duration=duration, renewed=renewed, gone=deleted)
        case "Lease" if not deleted:
            yield from _lease(item, where)
        case "Role" | "ClusterRole" if not deleted:
            yield records.Role(**where, rules=[_rule(rule) for rule in mappings(item.get("rules"))[:_MOST_ITEMS]])
        case "RoleBinding" | "ClusterRoleBinding" if not deleted:
            users = [_user(subject) for subject in mappings(item.get("subjects"))[:_MOST_ITEMS]]
            yield records.Binding(**where, role=text_of(mapping(item, "roleRef").get("name")), users=users)
        case _ if kind in _CONFIGS and is_scheduler_config(item):
            yield records.IntendedConfig(source=source, line=line, namespace=where["namespace"], document=item)
    if kind != "Event":
        yield from read_conditions(kind, item, where, deleted=deleted)


def last_sign_of_life(kind: str, item: Json) -> float:
    """The latest time in a node, or in a Lease that no tenant can write."""
    times = []
    if kind == "Node":
        times = [
            mapping(item, "metadata").get("creationTimestamp"),
            condition_of(item, "Ready").get("lastHeartbeatTime"),
        ]
    elif kind == "Lease" and mapping(item, "metadata").get("namespace") in ("kube-system", "kube-node-lease"):
        times = [mapping(item, "spec").get("renewTime")]
    return max(filter(None, map(parse_rfc3339, times)), default=0.0)


def is_scheduler_config(item: Json) -> bool:
    """Audit and admission policies share the kind `Policy`."""
    is_policy = item.get("kind") == "Policy" and any(key in item for key in ("predicates", "priorities", "extenders"))
    return is_policy or item.get("kind") == "KubeSchedulerConfiguration"


def _event(item: Json, source: str, line: int | None) -> Iterator[Event]:
    reason, is_warning = text_of(item.get("reason")), item.get("type") == "Warning"
    if reason not in RELEVANT_REASONS and not may_matter(reason, is_warning=is_warning):
        return
    about, metadata = mapping(item, "regarding") or mapping(item, "involvedObject"), mapping(item, "metadata")
    namespace = name_of(metadata.get("namespace") or about.get("namespace"))
    # The API server lets an event be about an object of any namespace, but no program writes such a one.
    if about.get("namespace") not in (None, "", namespace):
        return
    created = parse_rfc3339(metadata.get("creationTimestamp"))
    firsts = map(item.get, ("eventTime", "firstTimestamp", "deprecatedFirstTimestamp"))
    lasts = mapping(item, "series").get("lastObservedTime"), *map(item.get, _LAST_SEEN)
    times = [time for value in (*firsts, *lasts) if (time := parse_rfc3339(value) or epoch_time(value))]
    times = times or [created or UNDATED_NOW]
    origin = mapping(item, "source") or mapping(item, "deprecatedSource")
    reporters = item.get("reportingController"), item.get("reportingComponent"), origin.get("component")
    event = Event(
        source=source,
        line=line,
        kind=name_of(about.get("kind")),
        namespace=namespace,
        name=name_of(about.get("name")),
        reason=as_name(reason),
        message=text_of(item.get("note") or item.get("message")),
        reporter=next(filter(None, map(name_of, reporters)), None),
        uid=text_of(about.get("uid"))[:64],
        created=created,
        related=_key_of(mapping(item, "related")),
        first_time=min(times),
        time=max(times),
        is_warning=is_warning,
    )
    if event.reporter == "kubelet":
        event.node = name_of(origin.get("host") or item.get("reportingInstance"))
    if is_relevant(event):
        yield event


def _key_of(reference: Json) -> str | None:
    name = name_of(reference.get("name"))
    return name and f"{name_of(reference.get('namespace')) or ''}/{name}"


def _may_wait_silently(item: Json) -> bool:
    """Whether a PreEnqueue, Permit or PreBind plugin may keep the pod waiting, with neither a node nor a reason."""
    spec, labels = mapping(item, "spec"), mapping(item, "metadata", "labels")
    has_claim = any("persistentVolumeClaim" in each or "ephemeral" in each for each in mappings(spec.get("volumes")))
    is_in_group = spec.get("schedulingGroup") or spec.get("workloadRef") or not labels.keys().isdisjoint(_GROUP_LABELS)
    return bool(has_claim or spec.get("resourceClaims") or is_in_group)


def _role(metadata: Json, spec: Json) -> PodRole:
    if spec.get("restartPolicy") in ("Never", "OnFailure"):
        return "batch"
    if str(spec.get("priority")).startswith("-"):
        return "placeholder"
    is_of_gke = any(each.get("key") == _GKE_TOLERATION for each in mappings(spec.get("tolerations")))
    return "gke_addon" if is_of_gke or text_of(metadata.get("namespace")).startswith("gke-") else "service"


def _pod(item: Json, where: Json, labels: dict[str, str], *, deleted: bool) -> Iterator[Pod]:
    metadata, spec, status = mapping(item, "metadata"), mapping(item, "spec"), mapping(item, "status")
    owner = controller_of(metadata)
    # A manifest that was never applied is not waiting, and no scheduler placed a static pod.
    if not status or owner.get("kind") == "Node":
        return
    scheduled = condition_of(item, "PodScheduled")
    changed = parse_rfc3339(scheduled.get("lastTransitionTime"))
    created = parse_rfc3339(metadata.get("creationTimestamp")) or changed or UNDATED_NOW
    pod = Pod(
        **where,
        stand_in="" if where["name"] else f"{where['source']}:{where['line']}",
        created=created,
        time=changed or created,
        scheduler=name_of(spec.get("schedulerName")) or DEFAULT_SCHEDULER,
        state="waiting",
        system_critical=spec.get("priorityClassName") in SYSTEM_CRITICAL,
        node_selector=_strings(spec.get("nodeSelector")),
        labels=labels,
        uid=text_of(metadata.get("uid"))[:64],
        nominated_node=text_of(status.get("nominatedNodeName")) or None,
        may_wait_silently=_may_wait_silently(item),
        role=_role(metadata, spec),
    )
    all_labels = mapping(metadata, "labels")
    if top := next((label for label in _TOP_OWNERS if text_of(all_labels.get(label))), None):
        pod.owner_kind, pod.owner_name = _TOP_OWNERS[top], text_of(all_labels[top])
    elif owner:
        pod.owner_kind, pod.owner_name = name_of(owner.get("kind")), name_of(owner.get("name"))
    elif prefix := text_of(metadata.get("generateName")).rstrip("-"):
        pod.owner_kind, pod.owner_name = "Pod", prefix
    elif "uid" in metadata:
        pod.owner_kind, pod.owner_name = "Pod", pod.name
    if spec.get("nodeName") or is_true(scheduled):
        pod.state = "bound"
    elif deleted or metadata.get("deletionTimestamp") or status.get("phase") in ("Succeeded", "Failed"):
        pod.state, pod.time = "gone", parse_rfc3339(metadata.get("deletionTimestamp")) or pod.time
    elif spec.get("schedulingGates") or scheduled.get("reason") == "SchedulingGated":
        # The condition stays until the first verdict, and nothing says when the last gate was removed.
        pod.state = "gated"
        pod.gates = _names(spec.get("schedulingGates"), "name") if spec else None
    elif scheduled:
        pod.state, pod.message = "refused", text_of(scheduled.get("message")) or NO_MESSAGE
    elif status.get("phase") != "Pending":
        return
    if pod.state in ("waiting", "refused") and pod.may_wait_silently:
        pod.claims = _volume_claims(pod.name, spec)
        pod.resource_claims = _names(spec.get("resourceClaims"), "resourceClaimName")
    yield pod


def _volume_claims(pod: str | None, spec: Json) -> list[str]:
    volumes = mappings(spec.get("volumes"))
    named = _names([mapping(volume, "persistentVolumeClaim") for volume in volumes], "claimName")
    # The claim of an ephemeral volume is named after the pod and the volume.
    return named + [f"{pod}-{name}" for name in _names([each for each in volumes if "ephemeral" in each], "name")]


def _names(entries: object, key: str) -> list[str]:
    return [name for entry in mappings(entries) if (name := name_of(entry.get(key)))][:_MOST_ITEMS]


def _node(item: Json, where: Json) -> Node:
    spec = mapping(item, "spec")
    taints = [
        f"{text_of(taint.get('key'))}={text_of(taint.get('value'))}:{taint['effect']}"
        for taint in mappings(spec.get("taints"))[:_MOST_ITEMS]
        if taint.get("effect") in ("NoSchedule", "NoExecute")
    ]
    labels = _strings(mapping(item, "metadata").get("labels"))
    return Node(**where, labels=labels, taints=taints, cordoned=spec.get("unschedulable") is True)


def _lease(item: Json, where: Json) -> Iterator[Lease]:
    spec = mapping(item, "spec")
    renewed, duration = parse_rfc3339(spec.get("renewTime")), count_of(spec.get("leaseDurationSeconds"))
    if renewed and duration and is_scheduler_lease(f"{where['namespace']}/{where['name']}"):
        yield Lease(
            **where,
            holder=text_of(spec.get("holderIdentity")),
            duration=min(duration, 86_400),
            acquired=parse_rfc3339(spec.get("acquireTime")) or renewed,
            renewed=renewed,
            transitions=count_of(spec.get("leaseTransitions")),
        )


def _rule(rule: Json) -> Rule:
    fields = (rule.get(key) for key in ("verbs", "apiGroups", "resources", "resourceNames"))
    return Rule(*(tuple(map(text_of, field[:_MOST_ITEMS])) if isinstance(field, list) else () for field in fields))


def _user(subject: Json) -> str:
    name = text_of(subject.get("name"))
    is_account = subject.get("kind") == "ServiceAccount"
    return f"system:serviceaccount:{text_of(subject.get('namespace'))}:{name}" if is_account else name


def _chosen_labels(metadata: Json, chosen: Collection[str]) -> dict[str, str]:
    labels = mapping(metadata, "labels")
    return _strings({key: labels[key] for key in chosen if key in labels})


def _strings(value: object) -> dict[str, str]:
    if not (labels := mapping(value)) or _are_as_kubernetes_allows(labels):
        return dict(labels)
    pairs = ((key, text if isinstance(text, str) else str(text).lower()) for key, text in labels.items())
    return {text_of(key)[:317]: text_of(text)[:63] for key, text in islice(pairs, _MOST_ITEMS)}


def _are_as_kubernetes_allows(labels: Json) -> bool:
    if len(labels) > _MOST_ITEMS or not are_all_text(labels):
        return False
    are_short = max(map(len, labels)) <= 317 and max(map(len, labels.values())) <= 63
    return are_short and "".join([*labels, *labels.values()]).isprintable()
