"""A large list of objects, as `kubectl get --output=json` writes it, read item by item instead of parsed whole."""

import msgspec
import orjson
from msgspec import Raw, Struct, structs

from pipeline.model.json_text import parse_json
from pipeline.model.records import KubernetesObject, Pod
from pipeline.model.times import UNDATED_NOW, parse_rfc3339
from pipeline.parse.envelopes import Line
from pipeline.parse.fields import Json, mapping, text_of
from pipeline.parse.objects import read_object
from pipeline.parse.packed import PackedObject, PackedPod
from pipeline.parse.running_pods import RunningPod, decode_running_pod
from pipeline.parse.saved.document import DocumentReader
from pipeline.parse.saved.reading import Reading, ReadOptions, Tally

_MOST_SORTS = 30_000


class _List(Struct, forbid_unknown_fields=True, rename="camel"):
    kind: str
    items: list[Raw]
    api_version: str = ""
    metadata: Json = {}


def read_large_list(data: bytes | bytearray, source: str, tally: Tally, options: ReadOptions) -> Reading | None:
    """What `read_text` would give. None, with nothing counted, if it is not one sound list."""
    try:
        listed = msgspec.json.decode(data, type=_List)
    except (msgspec.DecodeError, RecursionError):
        return None
    # Any field of any item may name its cluster.
    return None if options.cluster_field else _ListReader(listed, source, tally, options).read()


class _ListReader:
    def __init__(self, listed: _List, source: str, tally: Tally, options: ReadOptions) -> None:
        self._list = listed
        self._kind_of_items = text_of(listed.kind).removesuffix("List")
        self._source = source
        self._tally = tally
        self._options = options
        self._document = DocumentReader(source, 1, tally, options)
        self._reading = self._document.reading
        self._lines: list[Line] = []
        # The first pod with each of the two keys of `likeness`. A sort also has that pod's records.
        self._sorts: dict[bytes, tuple[PackedObject, list[KubernetesObject]]] = {}
        self._sizes: dict[bytes, PackedObject] = {}
        # Outlines of enough items to show what the list covers. A pod is outlined if its namespace or node is new.
        self._outlines: list[Json] = []
        self._namespaces: set[str] = set()
        self._nodes: dict[str, str] = {}

    def read(self) -> Reading:
        self._tally.other_records += 1
        for item in self._list.items:
            pod = decode_running_pod(item, self._kind_of_items)
            if not (pod and pod.metadata.name != self._options.pod_in_question and self._take_pod(pod, item)):
                self._take_in_full(bytes(item))
        outline = {"kind": self._list.kind, "metadata": self._list.metadata, "items": self._outlines}
        self._document.take_listings(outline, first=0)
        return self._document.finish(self._lines)

    def _take_pod(self, pod: RunningPod, item: Raw) -> bool:
        """Takes the pod as a copy of one of its replicas. False if its record would differ by more than that."""
        general, size = pod.likeness()
        try:
            alike, records = self._sorts.get(general) or self._add_sort(general, item)
            of_same_size = self._sizes.get(size) or self._add_size(size, item)
        except orjson.JSONDecodeError:
            return False
        match records:
            case []:
                self._tally.other_records += 1
            # A pod with no owner is its own workload, so its record cannot be copied.
            case [Pod() as record] if record.owner_kind != "Pod":
                self._tally.objects["pod"] += 1
                self._reading.objects.append((None, _copy_for(pod, record)))
            case _:
                return False
        namespace, node = pod.metadata.namespace, pod.spec.node_name
        if namespace not in self._namespaces or node not in self._nodes:
            self._namespaces.add(namespace)
            self._nodes.setdefault(node, node)
            self._outlines.append(_outline(pod.kind, {"namespace": namespace}, node))
        packed = PackedPod(namespace, pod.metadata.name, self._nodes[node], pod.status.start_time, alike, of_same_size)
        self._reading.whole_objects.append((None, packed))
        return True

    def _add_sort(self, likeness: bytes, item: Raw) -> tuple[PackedObject, list[KubernetesObject]]:
        if len(self._sorts) >= _MOST_SORTS:
            self._sorts.clear()
        first = PackedObject("Pod", bytes(item))
        records = list(read_object(first.unpack(), self._source, pass_labels=self._options.pass_labels))
        self._sorts[likeness] = first, records
        return first, records

    def _add_size(self, likeness: bytes, item: Raw) -> PackedObject:
        first = PackedObject("Pod", bytes(item))
        # The item is parsed now, because this parser is stricter and must not fail later.
        first.unpack()
        self._sizes[likeness] = first
        return first

    def _take_in_full(self, text: bytes) -> None:
        try:
            item = parse_json(text)
        except orjson.JSONDecodeError as error:
            self._tally.refuse(self._source, 1, f"an item that is not valid JSON ({error.msg})")
            return
        if not isinstance(item, dict):
            return
        metadata = {key: mapping(item, "metadata").get(key) for key in ("namespace", "name")}
        self._outlines.append(_outline(item.get("kind"), metadata, mapping(item, "spec").get("nodeName")))
        kept = self._reading.whole_objects
        before = len(kept)
        with_kind = {"kind": self._kind_of_items, **item} if self._kind_of_items else item
        self._lines += self._document.take_content(with_kind, 0)
        match kept[before:]:
            case [(cluster, {"kind": str(kind)} as whole)] if whole == {"kind": kind, **item}:
                kept[-1] = cluster, PackedObject(kind, text)


def _copy_for(pod: RunningPod, record: Pod) -> Pod:
    changed = parse_rfc3339(pod.scheduled_time)
    created = parse_rfc3339(pod.metadata.creation_timestamp) or changed or UNDATED_NOW
    name, uid = text_of(pod.metadata.name), text_of(pod.metadata.uid)[:64]
    return structs.replace(record, name=name, uid=uid, created=created, time=changed or created)


def _outline(kind: object, metadata: Json, node: object) -> Json:
    outline = {"metadata": metadata, "spec": {"nodeName": node}}
    return outline if kind is None else {"kind": kind, **outline}
