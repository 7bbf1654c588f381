"""Pods. A placed pod keeps only what can stand in another's way. A pending pod also keeps what it asks for."""

from collections.abc import Callable, Iterator
from math import inf
from typing import Any

import orjson
from msgspec import Struct, structs

from pipeline.model.dictionaries import remember
from pipeline.model.records import DEFAULT_SCHEDULER
from pipeline.model.records import Pod as PodRecord
from pipeline.model.times import UNDATED_NOW, parse_rfc3339
from pipeline.model.workloads import Workload, workload_of
from pipeline.parse.fields import Json, condition_of, controller_of, is_false, is_true, mapping, mappings, name_of
from pipeline.parse.objects import UNSHOWN, read_object
from pipeline.parse.packed import PackedObject, PackedPod
from pipeline.parse.running_pods import RunningPod
from pipeline.placement.objects.fields import Labels, is_unapplied, labels_of, shared, whole, word, words
from pipeline.placement.objects.nodes import Taint, Toleration, read_tolerations
from pipeline.placement.objects.quantities import Amounts
from pipeline.placement.objects.requests import Demand, HostPort, read_demand, total_of
from pipeline.placement.objects.resizes import counted_while_resizing
from pipeline.placement.objects.resource_claims import ClaimReference, read_claim_references
from pipeline.placement.objects.selectors import (
    PodTerm,
    Requirements,
    Selector,
    equalities,
    read_node_terms,
    read_pod_selector,
    read_pod_terms,
)
from pipeline.placement.objects.storage import Disk, Mount, read_disk, read_mount

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# An API server lists by name, so the replicas of a workload come together and few sorts are needed at once.
_MOST_SORTS = 5000
# These fields of a running pod are kept, unless they have this value.
_RULES = dict.fromkeys(("topologySpreadConstraints", "resourceClaims", "schedulingGroup", "workloadRef"), "")
_RULES |= {"schedulerName": DEFAULT_SCHEDULER, "preemptionPolicy": "PreemptLowerPriority"}


class PodFootprint(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    # The pod's node. While the pod is pending, it is the node on which the scheduler preempts for it.
    node: str
    labels: Labels
    requests: Amounts
    ports: tuple[HostPort, ...]
    mounts: tuple[Mount, ...]
    disks: tuple[Disk, ...]
    anti_affinity: tuple[PodTerm, ...]
    priority: int
    terminating: bool
    owner_kind: str
    owner_name: str
    started: float
    is_ready: bool
    # When its grace period ends, if it is terminating.
    deletion_time: float
    # These requests are set only where a resize makes them differ from `requests`.
    requests_from_1_37: Amounts | None = None
    # These show a taint or a label that has changed since the pod was placed.
    tolerations: tuple[Toleration, ...] = ()
    node_selector: Labels = {}
    # What else a replacement would ask for, as JSON. Only `whatif` parses it, and most pods have none.
    rules: bytes = b""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def belongs_to_node(self) -> bool:
        """A DaemonSet's pod or a static one, which is there even when the node is otherwise empty."""
        return self.owner_kind in ("DaemonSet", "Node")


class Spread(Struct, frozen=True, gc=False):
    topology_key: str
    max_skew: int
    min_domains: int
    selector: Selector
    honours_affinity: bool
    honours_taints: bool


class Wishes(Struct, frozen=True, gc=False):
    demand: Demand
    node_name: str
    tolerations: tuple[Toleration, ...]
    node_selector: Requirements
    node_affinity: tuple[Requirements, ...] | None
    spread: tuple[Spread, ...]
    affinity: tuple[PodTerm, ...]
    host_network: bool
    scheduler: str
    gates: tuple[str, ...]
    may_preempt: bool
    # What the node's kubelet must declare.
    features: tuple[str, ...]
    is_in_gang: bool
    runtime_class: str
    # The API server merges matchLabelKeys into the selectors, and then refuses a copy of the result as a new pod.
    has_label_keys: bool

    def tolerate(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.tolerations)


class Waiting(Struct, frozen=True, gc=False):
    pod: PodFootprint
    wishes: Wishes
    uid: str
    workload: Workload
    # The scheduler's message if it has refused the pod, and since when the pod has been in this state.
    refusal: str | None
    since: float
    resource_claims: tuple[ClaimReference, ...] = ()
    # A new pod does not exist yet, and neither do the claims that are made for it.
    is_new: bool = False
    # What is not known, because the pod was read from kubectl's text.
    unshown: tuple[str, ...] = ()

    def with_wishes(self, **fields: Any) -> "Waiting":
        return structs.replace(self, wishes=structs.replace(self.wishes, **fields))

    def with_pod(self, **fields: Any) -> "Waiting":
        return structs.replace(self, pod=structs.replace(self.pod, **fields))


def has_finished(item: Json) -> bool:
    return mapping(item, "status").get("phase") in ("Succeeded", "Failed")


def read_pod(item: Json) -> PodFootprint:
    status = mapping(item, "status")
    demand = read_demand(mapping(item, "spec"))
    pod = _pod(item, demand)
    if not (counted := counted_while_resizing(demand, status)):
        return pod
    earlier, from_1_37 = counted
    return structs.replace(pod, requests=earlier, requests_from_1_37=None if from_1_37 == earlier else from_1_37)


class PackedPodReader:
    """The running pods of a large list. Each sort of them is read once."""

    def __init__(self) -> None:
        self._sorts: dict[PackedObject, PodFootprint | None] = {}
        self._sizes: dict[PackedObject, PodFootprint] = {}

    def read(self, pod: PackedPod) -> PodFootprint | None:
        """None if it has finished. Raises BadQuantity."""
        if pod.alike not in self._sorts:
            item = pod.alike.unpack()
            self._sorts[pod.alike] = None if has_finished(item) else _pod(item, Demand((), (), ()))
        if (alike := self._sorts[pod.alike]) is None:
            return None
        if (sized := self._sizes.get(pod.of_same_size)) is None:
            sized = self._sizes[pod.of_same_size] = read_pod(pod.of_same_size.unpack())
        return _replica(alike, sized, pod.name, pod.node, pod.start_time)


class RunningPodReader:
    """The running pods of an API server's list. No text is kept, since the whole list would not fit in memory."""

    def __init__(self) -> None:
        # The latest pod with each of the two keys of `likeness`.
        self._sorts: dict[bytes, PodFootprint] = {}
        self._sizes: dict[bytes, PodFootprint] = {}

    def read(self, pod: RunningPod, parse: Callable[[], Json]) -> PodFootprint | None:
        """None if it has finished. `parse` gives the whole pod, and is called for the first of a sort or size."""
        sort, size = pod.likeness()
        if (alike := self._sorts.get(sort)) and (sized := self._sizes.get(size)):
            return _replica(alike, sized, pod.metadata.name, pod.spec.node_name, pod.status.start_time)
        if has_finished(item := parse()):
            return None
        read = read_pod(item)
        remember(self._sorts, sort, read, _MOST_SORTS)
        remember(self._sizes, size, read, _MOST_SORTS)
        return read


def _replica(alike: PodFootprint, sized: PodFootprint, name: str, node: str, start_time: str | None) -> PodFootprint:
    return structs.replace(
        alike,
        name=name,
        node=word(node),
        started=parse_rfc3339(start_time) or inf,
        requests=sized.requests,
        requests_from_1_37=sized.requests_from_1_37,
        ports=sized.ports,
    )


def read_waiting(item: Json) -> Waiting:
    metadata, spec = mapping(item, "metadata"), mapping(item, "spec")
    demand = read_demand(spec)
    pod = _pod(item, demand)
    wishes = Wishes(
        demand=demand,
        node_name=word(spec.get("nodeName")),
        tolerations=pod.tolerations,
        node_selector=equalities(spec.get("nodeSelector")),
        node_affinity=read_node_terms(mapping(spec, "affinity", "nodeAffinity").get(REQUIRED)),
        spread=tuple(
            _spread(constraint, pod.labels)
            for constraint in mappings(spec.get("topologySpreadConstraints"))
            if constraint.get("whenUnsatisfiable") != "ScheduleAnyway"
        ),
        affinity=read_pod_terms(mapping(spec, "affinity", "podAffinity").get(REQUIRED), pod.namespace, pod.labels),
        host_network=spec.get("hostNetwork") is True,
        scheduler=word(spec.get("schedulerName")) or DEFAULT_SCHEDULER,
        gates=tuple(word(gate.get("name")) for gate in mappings(spec.get("schedulingGates"))),
        may_preempt=spec.get("preemptionPolicy") != "Never",
        features=tuple(_required_features(spec)),
        is_in_gang=bool(spec.get("schedulingGroup") or spec.get("workloadRef")),
        runtime_class=word(spec.get("runtimeClassName")),
        has_label_keys=_has_label_keys([spec.get("affinity"), spec.get("topologySpreadConstraints")]),
    )
    scheduled = condition_of(item, "PodScheduled")
    is_refused = is_false(scheduled) and scheduled.get("reason") != "SchedulingGated"
    since = parse_rfc3339(scheduled.get("lastTransitionTime")) or parse_rfc3339(metadata.get("creationTimestamp"))
    return Waiting(
        pod=pod,
        wishes=shared(wishes),
        uid=word(metadata.get("uid")),
        workload=_workload(item, pod),
        refusal=word(scheduled.get("message")) if is_refused else None,
        since=since or UNDATED_NOW,
        resource_claims=read_claim_references(item),
        is_new=is_unapplied(item),
        unshown=words(item.get(UNSHOWN)),
    )


def _pod(item: Json, demand: Demand) -> PodFootprint:
    metadata, spec = mapping(item, "metadata"), mapping(item, "spec")
    namespace, name = word(metadata.get("namespace")) or "default", word(metadata.get("name"))
    labels, volumes = labels_of(metadata.get("labels")), mappings(spec.get("volumes"))
    owner, status = controller_of(metadata), mapping(item, "status")
    ready = condition_of(item, "Ready")
    repelling = mapping(spec, "affinity", "podAntiAffinity").get(REQUIRED)
    return PodFootprint(
        namespace=namespace,
        name=name,
        node=word(spec.get("nodeName") or status.get("nominatedNodeName")),
        labels=labels,
        requests=total_of(demand),
        ports=tuple(demand.ports),
        mounts=tuple(filter(None, (read_mount(volume, name) for volume in volumes))),
        disks=tuple(filter(None, map(read_disk, volumes))),
        anti_affinity=shared(read_pod_terms(repelling, namespace, labels)) if repelling else (),
        priority=whole(spec.get("priority")),
        deletion_time=parse_rfc3339(metadata.get("deletionTimestamp")) or 0.0,
        terminating=bool(metadata.get("deletionTimestamp")),
        owner_kind=word(name_of(owner.get("kind"))),
        owner_name=word(name_of(owner.get("name"))),
        started=parse_rfc3339(status.get("startTime")) or inf,
        is_ready=is_true(ready) if ready else status.get("phase") == "Running",
        tolerations=read_tolerations(spec.get("tolerations")),
        node_selector=labels_of(spec.get("nodeSelector")),
        rules=_rules(item, spec, is_daemon=owner.get("kind") == "DaemonSet") if spec.get("nodeName") else b"",
    )


def _rules(item: Json, spec: Json, *, is_daemon: bool) -> bytes:
    kept = {field: value for field, usual in _RULES.items() if (value := spec.get(field)) and value != usual}
    if affinity := mapping(spec, "affinity"):
        sorts = ("podAffinity",) if is_daemon else ("podAffinity", "nodeAffinity")
        required = {sort: {REQUIRED: terms} for sort in sorts if (terms := mapping(affinity, sort).get(REQUIRED))}
        kept |= {"affinity": required} if required else {}
    if not (kept or UNSHOWN in item):
        return b""
    try:
        return shared(orjson.dumps({"spec": kept, UNSHOWN: item.get(UNSHOWN)}, default=str))
    except orjson.JSONEncodeError:
        return orjson.dumps({UNSHOWN: ["rules that an API server would accept"]})


def _required_features(spec: Json) -> Iterator[str]:
    """As in k8s.io/component-helpers, nodedeclaredfeatures."""
    containers = [*mappings(spec.get("initContainers")), *mappings(spec.get("containers"))]
    rules = [rule for each in containers for rule in mappings(each.get("restartPolicyRules"))]
    if any(rule.get("action") == "RestartAllContainers" for rule in rules):
        yield "RestartAllContainersOnContainerExits"
    if spec.get("hostNetwork") is True and spec.get("hostUsers") is False:
        yield "UserNamespacesHostNetworkSupport"
    if any(mount.get("bindMountOptions") for each in containers for mount in mappings(each.get("volumeMounts"))):
        yield "VolumeBindMountOptions"


def _spread(constraint: Json, own_labels: Labels) -> Spread:
    return Spread(
        topology_key=word(constraint.get("topologyKey")),
        max_skew=whole(constraint.get("maxSkew"), 1),
        min_domains=whole(constraint.get("minDomains"), 1),
        selector=read_pod_selector(constraint, own_labels),
        honours_affinity=constraint.get("nodeAffinityPolicy") != "Ignore",
        honours_taints=constraint.get("nodeTaintsPolicy") == "Honor",
    )


def _has_label_keys(value: object) -> bool:
    if isinstance(value, dict):
        return "matchLabelKeys" in value or "mismatchLabelKeys" in value or any(map(_has_label_keys, value.values()))
    return isinstance(value, list) and any(map(_has_label_keys, value))


def _workload(item: Json, pod: PodFootprint) -> Workload:
    """The workload that the engine files this pod under."""
    # The pod is given the status Pending, because a manifest without a status would give no record.
    record = next(read_object(item | {"spec": {}, "status": {"phase": "Pending"}}, ""), None)
    return record.workload if isinstance(record, PodRecord) else workload_of(pod.namespace, pod.name)
