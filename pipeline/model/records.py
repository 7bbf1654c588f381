"""Telemetry: what sources produce and the engine consumes, in one process or over Kafka.

These shapes are stored on the telemetry topic. A new field needs a default, and none is ever renamed or removed.
Objects are cut down to what the detectors use, so a pod's environment never leaves its collector.
"""

from typing import Any, Literal

from msgspec import Struct

from pipeline.model.diagnosis import Fix
from pipeline.model.workloads import PodRef, Workload, workload_of

DEFAULT_SCHEDULER = "default-scheduler"
# kubectl's text does not show a pod's schedulerName. No scheduler can have this name.
UNNAMED_SCHEDULER = "(not shown)"

Component = Literal["scheduler", "descheduler"]
# A batch pod runs once. A placeholder has a negative priority, and only keeps room free for others.
PodRole = Literal["service", "batch", "placeholder", "gke_addon"]


class _Part(Struct, tag_field="type", omit_defaults=True, kw_only=True):
    pass


class LogText(_Part, tag="log", kw_only=True):
    """Consecutive entries of one replica's log, free of envelopes, each on one line that ends in a newline.

    An entry is a klog line, text or JSON, or `@SECONDS text` where the time came from outside the line.
    """

    source: str
    text: str
    # Entries of one origin are numbered from zero, which lets the engine drop those it has seen.
    origin: str
    position: int
    # A klog header has no year or zone: it is read in `zone`, in the year that puts it closest to `near`.
    near: float
    zone: str = "UTC"
    # Each entry's line in its file, where that is not simply its position plus one. 0 is unknown.
    lines: list[int] | None = None
    component: Component = "scheduler"


class _Object(_Part, kw_only=True):
    source: str
    line: int | None = None
    namespace: str | None = None
    name: str | None = None
    # Where pasted text does not name a pod: shared by everything that is about the same one.
    stand_in: str = ""

    @property
    def ref(self) -> PodRef:
        return PodRef(self.namespace, self.name, self.stand_in)


class Event(_Object, tag="event", kw_only=True):
    """An Event of either API. `kind`, `namespace` and `name` are those of the object that it is about."""

    kind: str | None
    reason: str
    message: str
    reporter: str | None
    first_time: float
    time: float
    uid: str = ""
    # The key of a second object, such as the pod that preempted this one.
    related: str | None = None
    is_warning: bool = False
    # Whose kubelet reported it.
    node: str | None = None
    # The API server sets this time. Whoever wrote the event chose the other two.
    created: float | None = None

    def end_by(self, now: float) -> None:
        """An event that has been read has happened, whatever time its writer gave it."""
        self.first_time, self.time = min(self.first_time, now), min(self.time, now)


class Pod(_Object, tag="pod", kw_only=True):
    created: float
    # When the pod reached the state given here: created, refused, bound or deleted.
    time: float
    scheduler: str = DEFAULT_SCHEDULER
    state: Literal["waiting", "gated", "refused", "bound", "gone"]
    # The scheduler's message, if refused.
    message: str = ""
    # The controller; "Pod" and the pod's own name if it has none.
    owner_kind: str | None = None
    owner_name: str | None = None
    system_critical: bool = False
    node_selector: dict[str, str] = {}
    # Only those that the operator chose to pass through to diagnoses.
    labels: dict[str, str] = {}
    uid: str = ""
    # The scheduler has chosen this node, and waits for victims to leave it or for a plugin.
    nominated_node: str | None = None
    # It has a claim or a pod group, for which a healthy scheduler can hold it with neither a node nor a reason.
    may_wait_silently: bool = False
    # While it has no node: the PersistentVolumeClaims that it uses, and the ResourceClaims that it names.
    claims: list[str] = []
    resource_claims: list[str] = []
    # Its scheduling gates, if gated. None where the input does not say; empty once the last has been removed.
    gates: list[str] | None = None
    role: PodRole = "service"
    # When it was bound, if the collector read that in the pod. `time` is then when the collector heard of it.
    placed: float | None = None

    @property
    def workload(self) -> Workload:
        return workload_of(self.namespace, self.name, self.owner_kind, self.owner_name)


class PodListing(_Object, tag="listing", kw_only=True):
    """Saved input lists all pods of these namespaces or workloads, so one that it does not hold is gone."""

    # The list was taken no earlier than this.
    time: float
    is_of_all_namespaces: bool = False
    namespaces: list[str] = []
    workloads: list[str] = []
    # The keys of listed pods that have no node. A row may say too little for a record of its own.
    also: list[str] = []


class WorkloadStatus(_Object, tag="workload", kw_only=True):
    """What a Deployment, StatefulSet, DaemonSet, bare ReplicaSet or CronJob says of itself."""

    kind: str
    # None for a CronJob.
    desired: int | None = None
    available: int = 0
    is_updating: bool = False
    suspended: bool = False
    gone: bool = False
    # Whether all the pods that it wants exist, ready or not.
    has_all_pods: bool = False
    # A Deployment's ReplicaFailure condition: why a pod could not be created, and since when.
    creation_error: str = ""
    creation_error_since: float | None = None
    created: float | None = None
    # Whether a replica was ever available. None where the object does not say.
    has_run: bool | None = None
    # How many of the pods that it wants do not exist, and those of its pods' labels that are passed through.
    missing_pods: int = 0
    labels: dict[str, str] = {}

    @property
    def workload(self) -> Workload:
        return Workload(self.namespace, self.name, self.kind)

    @property
    def is_worth_keeping(self) -> bool:
        """A pod of it may be waiting, now or at its next run."""
        is_unsettled = self.desired is None or self.available < self.desired or self.is_updating
        return not self.gone and (is_unsettled or bool(self.creation_error))


class WorkloadListing(_Object, tag="workloads", kw_only=True):
    """What a collector that has just started found of one kind. It sends a status only for those that lack pods."""

    kind: str
    unsettled: list[str] = []
    # The keys of the rest. None if they are too many to list.
    settled: list[str] | None = None


class Claim(_Object, tag="claim", kw_only=True):
    kind: Literal["PersistentVolumeClaim", "ResourceClaim"] = "PersistentVolumeClaim"
    # When it was created.
    time: float
    # A volume claim is ready once it is bound, and a resource claim as soon as it exists.
    state: Literal["pending", "ready", "gone"]
    storage_class: str | None = None
    # Set once a provisioner has been asked for its volume.
    provisioner: str | None = None
    # Why the closest existing volume does not suit it, where no provisioner will make one.
    mismatch: str = ""


class Condition(_Object, tag="condition", kw_only=True):
    """What an object's status says is wrong with it, or that nothing is any more."""

    kind: str
    # When that last changed.
    time: float
    # A NodeClaim is pending until its machine has become a node.
    state: Literal["failing", "pending", "cleared", "gone"]
    reason: str = ""
    message: str = ""
    owner_kind: str | None = None
    owner_name: str | None = None
    # Of a Workload or PodGroup; of a NodeClaim; of a pod that was rejected; and the one that a scheduler's pod runs.
    queue: str | None = None
    pool: str | None = None
    node: str | None = None
    scheduler: str | None = None
    # Of a NodeClaim.
    created: float | None = None


class Listing(_Object, tag="objects", kw_only=True):
    """No object of this kind but these can still be waiting, whatever an earlier event says."""

    kind: str
    time: float
    keys: list[str] = []
    # None for all.
    namespaces: list[str] | None = None


class Node(_Object, tag="node", kw_only=True):
    labels: dict[str, str] = {}
    # Those that keep pods off, each as key=value:effect.
    taints: list[str] = []
    cordoned: bool = False
    gone: bool = False


OutageCause = Literal["not_ready", "drained", "pressure", "removed"]


class StrandedPod(Struct, frozen=True):
    """A StatefulSet's pod that is being deleted on a node that does not answer. No other can take its name."""

    namespace: str
    name: str
    node: str
    # When it should have been gone.
    since: float


class NodeOutage(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """Nodes that went away at about the same time, for one cause."""

    # The same for as long as any of these nodes is away.
    key: str
    cause: OutageCause
    # None if no node says.
    since: float | None = None
    node_count: int
    # A sample.
    nodes: list[str]
    # The zone or pool label that they share, as key=value, and whether no other node has it.
    scope: str | None = None
    is_whole_scope: bool = False
    # How many of them are in each zone, and the zones that have no other node.
    zones: dict[str, int] = {}
    whole_zones: list[str] = []
    # They are new, and have not been ready yet.
    are_joining: bool = False
    # What the first of them says of itself.
    detail: str = ""
    stranded_count: int = 0
    # A sample, oldest first.
    stranded: list[StrandedPod] = []
    # Each was cordoned before it was deleted.
    is_planned: bool = False
    # The disruption budgets that allow no eviction of a pod that is still on a drained node, as NAMESPACE/NAME.
    budgets: list[str] = []


class NodeOutages(_Object, tag="outages", kw_only=True):
    """All of a cluster's outages at this time. It replaces the last one."""

    time: float
    nodes_total: int
    outages: list[NodeOutage] = []
    # An OutageCheck will be sent for each workload that is refused meanwhile.
    checks_follow: bool = False
    # The collector has just started, and does not know yet which pods are stranded.
    is_partial: bool = False


class OutageCheck(_Object, tag="outage_check", kw_only=True):
    """Whether a workload's refused pods came from nodes that are away, or would fit with those back."""

    time: float
    workload: Workload
    # The key of that outage, or None.
    outage: str | None


class RecentChange(Struct, frozen=True):
    """Something that changed shortly before pods began to wait."""

    what: str
    time: float | None = None
    # The field manager that wrote it.
    by: str | None = None


PoolCause = Literal["full", "pod_limit", "tainted", "relabelled", "devices_lost", "not_initialized"]
LACK_OF_ROOM = ("full", "pod_limit")


class PoolBlock(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """Ready nodes that keep several workloads waiting, for one reason."""

    key: str
    cause: PoolCause
    # The pool's label as key=value, if the nodes share one.
    scope: str | None = None
    node_count: int
    # A sample.
    nodes: list[str]
    # The taint, the label or the resource that is at fault.
    detail: str = ""
    # What the waiting pods request of each resource that is short, and how many such nodes would hold them.
    needed: dict[str, str] = {}
    needed_nodes: int = 0
    changes: list[RecentChange] = []
    # The fixes that take those changes back.
    undo: list[Fix] = []


class PoolBlocks(_Object, tag="pool_blocks", kw_only=True):
    """All of a cluster's blocked pools at this time. It replaces the last one."""

    time: float
    blocks: list[PoolBlock] = []
    # A sample of the names of all pools.
    pools: list[str] = []
    # A PoolCheck will be sent for each workload that is refused meanwhile.
    checks_follow: bool = False
    # The collector has just started, so a block that is not listed may still stand.
    is_partial: bool = False


class PoolCheck(_Object, tag="pool_check", kw_only=True):
    """What the pools hold out for a workload's refused pods."""

    time: float
    workload: Workload
    # The key of the PoolBlock that keeps it waiting. It begins with the block's cause.
    block: str | None = None
    # A new node that will take a pod of it once it is ready.
    joining: str | None = None
    # The names of the pools that have a node which could take its pod if there were room. One may be empty.
    pools: list[str] = []


class NodeGroup(Struct, frozen=True, omit_defaults=True):
    name: str
    is_at_maximum: bool = False
    # Since when it has had machines that are not nodes yet.
    awaits_nodes_since: float | None = None


class AutoscalerStatus(_Object, tag="autoscaler_status", kw_only=True):
    """What cluster-autoscaler writes to its ConfigMap. It has no group once the ConfigMap is gone."""

    groups: list[NodeGroup] = []


class LossTrial(Struct, frozen=True, omit_defaults=True):
    """What would be left waiting without one zone, or without the largest node."""

    scope: Literal["zone", "node"]
    name: str
    # None if it depends on the scheduler's order, or on something that was not checked.
    fits: bool | None
    pods: int = 0
    # Those of them that are not replaced while their node is away, as a StatefulSet's are not.
    stranded: int = 0
    # A few of their workloads.
    workloads: list[str] = []
    # The nodes that an autoscaler would have to add for this result.
    new_nodes: int = 0


class PoolUse(Struct, frozen=True, omit_defaults=True):
    name: str
    nodes: int
    # From 0 to 1: the share of its CPU or memory that is requested, and that of its autoscaler's limit that is used.
    requested: float
    of_limit: float | None = None


class Margin(_Object, tag="margin", kw_only=True):
    """How much a cluster could lose. No detector reads it."""

    time: float
    # The collector means to have sent the next by then.
    valid_until: float
    trials: list[LossTrial] = []
    pools: list[PoolUse] = []


class ControllerLease(_Object, tag="controller_lease", kw_only=True):
    """The Lease of the controller manager or of an autoscaler. A collector sends it only when its state changes."""

    duration: float
    renewed: float
    # When a collector found that it had expired, and had not changed for as long as it lasts.
    overdue_since: float | None = None
    gone: bool = False


class Lease(_Object, tag="lease", kw_only=True):
    holder: str
    duration: float
    acquired: float
    renewed: float
    transitions: int = 0


class Rule(Struct, frozen=True, omit_defaults=True):
    verbs: tuple[str, ...]
    groups: tuple[str, ...]
    resources: tuple[str, ...]
    names: tuple[str, ...] = ()


class Role(_Object, tag="role", kw_only=True):
    """A Role, or a ClusterRole if it has no namespace."""

    rules: list[Rule]


class Binding(_Object, tag="binding", kw_only=True):
    role: str
    users: list[str]


class IntendedConfig(_Object, tag="config", kw_only=True):
    """The Policy or KubeSchedulerConfiguration that the scheduler is meant to run with."""

    document: dict[str, Any]


class Namespace(_Object, tag="namespace", kw_only=True):
    # Only those that the operator chose to pass through to diagnoses.
    labels: dict[str, str] = {}
    # Read on kube-system: until when the cluster is under maintenance.
    maintenance_until: float | None = None
    gone: bool = False


Fit = Literal["fits", "never", "full", "fragmented", "blocked", "unknown"]


class NodesWithReason(Struct, frozen=True):
    """Nodes that keep a pod off for the same reason."""

    # It reads on from the count: 12 "short of CPU".
    reason: str
    count: int
    # A sample, closest to fitting first.
    nodes: list[str]


class Explained(_Object, tag="explained", kw_only=True):
    """Why one pending pod of a workload fits no node, worked out where the nodes and pods are at hand."""

    time: float
    # The `key` of the pod's workload.
    workload: str
    # "never": no node could take the pod even if it were empty. "fits": none of the filters that were checked objects.
    fit: Fit
    summary: str
    fixes: list[Fix] = []
    not_checked: list[str] = []
    # Closest to fitting first. For a DaemonSet, the nodes that lack its pod.
    node_groups: list[NodesWithReason] = []
    # For a nominated pod: when the grace period of the last of its victims ends.
    victims_gone_by: float | None = None
    # The scheduler's count blames the selector or a device. The nodes that have those are stopped by this instead.
    cause_on_selected_nodes: str | None = None
    changes: list[RecentChange] = []


class AccessReview(_Object, tag="review", kw_only=True):
    """The API server's answer on a right that a log said was denied. `namespace` and `name` are the request's."""

    time: float
    user: str
    verb: str
    group: str
    resource: str
    allowed: bool


class SavedAt(_Object, tag="saved_at", kw_only=True):
    """Saved input was saved no earlier than this, as its nodes' heartbeats show."""

    time: float


class EndOfInput(_Part, tag="end", kw_only=True):
    """Saved input is over: the cluster's clock stops, and what is still open has waited long enough."""


Stream = Literal["events", "pods", "leases", "logs"]
ApiFailure = Literal["refused", "timeout", "dns", "server_error"]


class SourceFault(Struct, frozen=True):
    """Why a collector cannot vouch for a stream. `lost` is sent once; the others for as long as they last."""

    stream: Stream
    cause: Literal["denied", "unreachable", "lost"]
    since: float
    detail: str
    # How the API server failed to answer, if unreachable.
    failure: ApiFailure = "refused"


class Heartbeat(_Part, tag="heartbeat", kw_only=True):
    """A live collector vouches that it has sent everything up to `time`, on the cluster's clock, for `covers`."""

    time: float
    covers: list[Stream] = []
    faults: list[SourceFault] = []
    # Old data is still being sent, so what looks open may turn out to have ended.
    catching_up: bool = False
    # If pods are covered: how many have no node, by the `key` of their workload.
    pending: dict[str, int] = {}
    # There were too many workloads to list, so one that is not listed may still have pods that wait.
    pending_is_partial: bool = False
    endpoint: str | None = None
    in_cluster: bool = False
    # The API server's version, which stands for the scheduler's where no log gives that.
    server_version: str | None = None
    # The logs of all the scheduler's pods, where they are read through the API server. No other replica is known.
    scheduler_logs: list[str] | None = None
    # The collector is idle, and its next heartbeat may come this many seconds later.
    pause: float = 0.0


class Expected(_Part, tag="expected"):
    """The operator expects a live collector for this cluster, so it is a gap if none ever speaks."""


_OfWorkloads = (
    Event | Pod | PodListing | WorkloadStatus | WorkloadListing | Claim | Condition | Listing | Namespace | Explained
)
_OfTheControlPlane = Lease | ControllerLease | Role | Binding | IntendedConfig | AccessReview
_OfNodes = Node | NodeOutages | OutageCheck | PoolBlocks | PoolCheck | AutoscalerStatus | SavedAt | Margin
KubernetesObject = _OfWorkloads | _OfTheControlPlane | _OfNodes
Part = LogText | KubernetesObject | Heartbeat | Expected | EndOfInput


class Record(Struct, omit_defaults=True, kw_only=True):
    """One Kafka record: a batch of parts from one cluster, oldest first."""

    cluster: str
    parts: list[Part]
    labels: dict[str, str] = {}
    # The name of a live collector; None for saved input.
    collector: str | None = None
    # The UID of kube-system, which tells two clusters of one name apart.
    cluster_uid: str | None = None
    # When kube-system was created, which tells a cluster that was rebuilt from one that was misnamed.
    cluster_created: float | None = None
    # The namespaces in which the collector was told to find schedulers.
    trusted_namespaces: list[str] = []
