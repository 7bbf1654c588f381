"""Everything about one cluster that an explanation reads, kept current object by object."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec import structs

from pipeline.parse.fields import Json, mapping
from pipeline.parse.objects import kind_of
from pipeline.parse.packed import PackedPod
from pipeline.parse.running_pods import RunningPod
from pipeline.placement.devices.catalogue import DeviceCatalogue
from pipeline.placement.objects import devices, node_groups, policies, remarks, resource_claims, storage
from pipeline.placement.objects.controllers import CONTROLLER_KINDS, Controller, read_controller
from pipeline.placement.objects.fields import labels_of, word
from pipeline.placement.objects.nodes import CandidateNode, read_node
from pipeline.placement.objects.pods import (
    PackedPodReader,
    PodFootprint,
    RunningPodReader,
    Waiting,
    has_finished,
    read_pod,
    read_waiting,
)
from pipeline.placement.objects.quantities import BadQuantity
from pipeline.placement.objects.storage import Storage
from pipeline.placement.placement import Placement, PodIndex
from pipeline.placement.pools.history import NodeHistory
from pipeline.placement.snapshot import Snapshot


def _read_any_pod(item: Json) -> PodFootprint | Waiting | None:
    if has_finished(item):
        return None
    if mapping(item, "spec").get("nodeName"):
        return read_pod(item)
    return None if mapping(item, "metadata").get("deletionTimestamp") else read_waiting(item)


_Readers = dict[str, Callable[[Json], object]]
_OF_A_NAMESPACE: _Readers = {
    "Pod": _read_any_pod,
    "PersistentVolumeClaim": storage.read_claim,
    "CSIStorageCapacity": storage.read_capacity,
    "ResourceClaim": resource_claims.read_resource_claim,
    "ResourceClaimTemplate": resource_claims.read_claim_template,
    "LimitRange": policies.read_limit_range,
    "ResourceQuota": policies.read_quota,
    "PodDisruptionBudget": policies.read_disruption_budget,
    "ConfigMap": node_groups.read_autoscaler_status,
    "Event": remarks.read_event,
    "Workload": remarks.read_kueue_workload,
    **dict.fromkeys(CONTROLLER_KINDS, read_controller),
}
_READERS: _Readers = _OF_A_NAMESPACE | {
    "Node": read_node,
    "Namespace": lambda item: labels_of(mapping(item, "metadata").get("labels")),
    "PersistentVolume": storage.read_volume,
    "StorageClass": storage.read_storage_class,
    "CSINode": storage.read_node_drivers,
    "CSIDriver": storage.read_driver,
    "VolumeAttachment": storage.read_attachment,
    "DeviceClass": resource_claims.read_device_class,
    "ResourceSlice": devices.read_slice,
    "DeviceTaintRule": devices.read_taint_rule,
    "NodePool": node_groups.read_node_pool,
    "RuntimeClass": policies.read_runtime_class,
    "PriorityClass": policies.read_priority_class,
}
NAMESPACED = frozenset(_OF_A_NAMESPACE)
_FIRST_TO_SKIP_INCOMPLETE_POOLS = 35
_FIRST_TO_SUM_RESIZES = 37
# Indexing this many pods at once is quick enough not to delay a collector's heartbeat.
_MOST_UNINDEXED = 10_000


def key_of(kind: str, item: Json) -> str:
    metadata = mapping(item, "metadata")
    name = word(metadata.get("name"))
    return f"{word(metadata.get('namespace')) or 'default'}/{name}" if kind in NAMESPACED else name


class Inventory:
    def __init__(self, *, is_whole: bool, history: NodeHistory | None = None) -> None:
        """`is_whole`: each kind is listed in full, as from a live cluster. Saved input may hold only a part.

        A `history` is kept current by a reader that has followed the nodes for longer.
        """
        self._is_whole = is_whole
        self.history, self._keeps_history = history or NodeHistory(), history is None
        self._tables: dict[str, dict[str, Any]] = {}
        # The pods that have no node are not in the pods' table.
        self._waiting: dict[str, Waiting] = {}
        # The pods whose resize counts differently from Kubernetes 1.37 on, with their requests as counted then.
        self._resized: dict[str, PodFootprint] = {}
        self._index = PodIndex()
        # These pods enter the index together, when it is next needed.
        self._unindexed: list[PodFootprint] = []
        self._packed_pods = PackedPodReader()
        self._running_pods = RunningPodReader()
        self._unreadable: dict[tuple[str, str], str] = {}

    @staticmethod
    def reads(kind: str) -> bool:
        return kind in _READERS

    def add(self, item: Json) -> None:
        """Replaces an earlier version of the object. Other kinds are ignored."""
        kind = kind_of(item)
        if kind not in _READERS or not mapping(item, "metadata").get("name"):
            return
        self._put(kind, key := key_of(kind, item), _READERS[kind], item)
        if kind == "Node" and self._keeps_history and (node := self.node(key)):
            with suppress(BadQuantity):
                self.history.see(node, item)

    def put_controller(self, controller: Controller) -> None:
        self._tables.setdefault(controller.kind, {})[controller.key] = controller

    def add_packed(self, pod: PackedPod) -> None:
        self._put("Pod", f"{pod.namespace or 'default'}/{pod.name}", self._packed_pods.read, pod)

    def add_running(self, pod: RunningPod, parse: Callable[[], Json]) -> str:
        """Does what `add(parse())` does, and seldom needs to parse. Returns the pod's key."""
        key = f"{pod.metadata.namespace or 'default'}/{pod.metadata.name}"
        self._put("Pod", key, lambda each: self._running_pods.read(each, parse), pod)
        return key

    def _put(self, kind: str, key: str, reader: Callable[[Any], object], item: object) -> None:
        table = self._tables.setdefault(kind, {})
        try:
            read = reader(item)
        except BadQuantity as error:
            self.remove(kind, key)
            self._unreadable[kind, key] = f"the {kind} {key}: {error}"
            return
        # Most changes of a pod leave its footprint as it was, and taking a pod out of the index is slow.
        if isinstance(read, PodFootprint) and read == table.get(key):
            return
        if key in table or self._waiting or self._unreadable:
            self.remove(kind, key)
        if isinstance(read, Waiting):
            self._waiting[key] = read
        elif read is not None:
            table[key] = read
        if isinstance(read, PodFootprint):
            self._unindexed.append(read)
            if len(self._unindexed) >= _MOST_UNINDEXED:
                self._update_index()
            if read.requests_from_1_37 is not None:
                self._resized[key] = structs.replace(read, requests=read.requests_from_1_37)

    def remove(self, kind: str, key: str) -> None:
        if isinstance(known := self._tables.get(kind, {}).pop(key, None), PodFootprint):
            self._update_index()
            self._index.remove(known)
        if kind == "Pod":
            self._waiting.pop(key, None)
            self._resized.pop(key, None)
        self._unreadable.pop((kind, key), None)

    def _update_index(self) -> None:
        if self._unindexed:
            self._index.add(*self._unindexed)
            self._unindexed = []

    def keep_only(self, kind: str, keys: set[str]) -> None:
        """A full listing of this kind has ended; even an empty one says that the kind is known."""
        known = self._tables.setdefault(kind, {}).keys() | {key for of, key in self._unreadable if of == kind}
        for key in (known | self._waiting.keys() if kind == "Pod" else known) - keys:
            self.remove(kind, key)

    def forget(self, kind: str) -> None:
        """Nothing is known of this kind any more."""
        self.keep_only(kind, set())
        del self._tables[kind]

    def get(self, kind: str, key: str) -> Any:
        return self._tables.get(kind, {}).get(key) or (self._waiting.get(key) if kind == "Pod" else None)

    def node(self, name: str) -> CandidateNode | None:
        return self._tables.get("Node", {}).get(name)

    def waiting(self) -> list[Waiting]:
        return list(self._waiting.values())

    def snapshot(self) -> Snapshot:
        """A cheap copy that later changes do not touch, so that another thread can work on it."""

        def table(kind: str) -> dict[str, Any]:
            return dict(self._tables.get(kind, {}))

        def values(kind: str) -> list[Any]:
            return list(self._tables.get(kind, {}).values())

        self._update_index()
        minor, pods = max((node.minor for node in values("Node")), default=0), self._index.copy()
        for key, resized in self._resized.items() if minor >= _FIRST_TO_SUM_RESIZES else ():
            pods.remove(self._tables["Pod"][key])
            pods.add(resized)
        return Snapshot(
            nodes=table("Node"),
            placement=Placement(pods, self.waiting(), table("Namespace")),
            storage=Storage(
                claims=table("PersistentVolumeClaim"),
                volumes=table("PersistentVolume"),
                classes=table("StorageClass"),
                node_drivers=table("CSINode"),
                drivers=table("CSIDriver"),
                capacities=values("CSIStorageCapacity"),
                attachments=values("VolumeAttachment"),
            ),
            devices=DeviceCatalogue(
                classes=table("DeviceClass"),
                slices=values("ResourceSlice"),
                taint_rules=values("DeviceTaintRule"),
                claims=table("ResourceClaim"),
                templates=table("ResourceClaimTemplate"),
                uses_incomplete_pools=0 < minor < _FIRST_TO_SKIP_INCOMPLETE_POOLS,
            ),
            runtime_classes=table("RuntimeClass"),
            priority_classes=table("PriorityClass"),
            limit_ranges=table("LimitRange"),
            quotas=table("ResourceQuota"),
            disruption_budgets=table("PodDisruptionBudget"),
            controllers={kind: table(kind) for kind in CONTROLLER_KINDS},
            remarks=values("Event") + values("Workload"),
            group_limits=[each for groups in values("ConfigMap") + values("NodePool") for each in groups],
            minor=minor,
            kinds=frozenset(self._tables),
            is_whole=self._is_whole,
            unreadable=tuple(self._unreadable.values()),
            history=self.history.copy(),
        )
