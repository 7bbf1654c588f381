"""Everything about one cluster that the filters read, kept current object by object."""

from collections.abc import Callable
from typing import Any

from pipeline.explain.objects import storage
from pipeline.explain.objects.fields import labels_of, word
from pipeline.explain.objects.nodes import read_node
from pipeline.explain.objects.pods import Pod, Waiting, has_finished, read_pod, read_waiting
from pipeline.explain.objects.quantities import BadQuantity
from pipeline.explain.snapshot import Placement, Snapshot, Storage
from pipeline.parse.objects import Json, kind_of, mapping


def _read_any_pod(item: Json) -> Pod | Waiting | None:
    if has_finished(item):
        return None
    if mapping(item, "spec").get("nodeName"):
        return read_pod(item)
    return None if mapping(item, "metadata").get("deletionTimestamp") else read_waiting(item)


_READERS: dict[str, Callable[[Json], object]] = {
    "Node": read_node,
    "Pod": _read_any_pod,
    "Namespace": lambda item: labels_of(mapping(item, "metadata").get("labels")),
    "PersistentVolumeClaim": storage.read_claim,
    "PersistentVolume": storage.read_volume,
    "StorageClass": storage.read_storage_class,
    "CSINode": storage.read_node_drivers,
    "CSIDriver": storage.reports_capacity,
    "CSIStorageCapacity": storage.read_capacity,
    "VolumeAttachment": storage.read_attachment,
}
_NAMESPACED = ("Pod", "PersistentVolumeClaim", "CSIStorageCapacity")


def key_of(kind: str, item: Json) -> str:
    metadata = mapping(item, "metadata")
    name = word(metadata.get("name"))
    return f"{word(metadata.get('namespace')) or 'default'}/{name}" if kind in _NAMESPACED else name


class Inventory:
    def __init__(self, *, is_whole: bool) -> None:
        """`is_whole`: each kind is listed in full, as from a live cluster. Saved input may hold only a part."""
        self._is_whole = is_whole
        self._tables: dict[str, dict[str, Any]] = {}
        # Those of the pods' table that have no node.
        self._waiting: dict[str, Waiting] = {}
        self._unreadable: dict[tuple[str, str], str] = {}

    def add(self, item: Json) -> None:
        """Replaces an earlier version of the object. Other kinds are ignored."""
        kind = kind_of(item)
        if kind not in _READERS or not mapping(item, "metadata").get("name"):
            return
        key, table = key_of(kind, item), self._tables.setdefault(kind, {})
        self.remove(kind, key)
        try:
            read = _READERS[kind](item)
        except BadQuantity as error:
            self._unreadable[kind, key] = f"the {kind} {key}: {error}"
            return
        if read is not None:
            table[key] = read
        if isinstance(read, Waiting):
            self._waiting[key] = read

    def remove(self, kind: str, key: str) -> None:
        if isinstance(self._tables.get(kind, {}).pop(key, None), Waiting):
            del self._waiting[key]
        self._unreadable.pop((kind, key), None)

    def keep_only(self, kind: str, keys: set[str]) -> None:
        """A full listing of this kind has ended; even an empty one says that the kind is known."""
        known = self._tables.setdefault(kind, {}).keys() | {key for of, key in self._unreadable if of == kind}
        for key in known - keys:
            self.remove(kind, key)

    def waiting(self) -> list[Waiting]:
        return list(self._waiting.values())

    def snapshot(self) -> Snapshot:
        """Quick, and independent of later changes, so that it can be worked on in another thread."""

        def table(kind: str) -> dict[str, Any]:
            return dict(self._tables.get(kind, {}))

        return Snapshot(
            nodes=table("Node"),
            placement=Placement(list(self._tables.get("Pod", {}).values()), table("Namespace")),
            storage=Storage(
                claims=table("PersistentVolumeClaim"),
                volumes=table("PersistentVolume"),
                classes=table("StorageClass"),
                node_drivers=table("CSINode"),
                reports_capacity=table("CSIDriver"),
                capacities=list(table("CSIStorageCapacity").values()),
                attachments=list(table("VolumeAttachment").values()),
            ),
            kinds=frozenset(self._tables),
            is_whole=self._is_whole,
            unreadable=tuple(self._unreadable.values()),
        )
