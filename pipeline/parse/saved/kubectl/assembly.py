"""Puts together what all of the input's text says about each object, and reads the result as if it were JSON."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import Any

from pipeline.model.dictionaries import grouped
from pipeline.model.records import Claim, Event, KubernetesObject, Node, Pod, PodListing, WorkloadStatus
from pipeline.model.times import UNDATED_NOW, UndatedTime, is_dated
from pipeline.model.workloads import workload_of
from pipeline.parse.fields import Json, condition_of, count_of, is_true, mapping, mappings
from pipeline.parse.objects import UNSHOWN, read_object
from pipeline.parse.saved.kubectl.nodes import DEVICES_IN_USE, RENEWED
from pipeline.parse.saved.kubectl.pod_states import PodStates
from pipeline.parse.saved.kubectl.printed import Printed
from pipeline.parse.saved.reading import Reading, ReadOptions

_OF_THE_CLUSTER = ("Node", "PersistentVolume", "StorageClass")
_HOSTNAME = "kubernetes.io/hostname"
_MOST_UNBOUND = 2_000
_AMPLE = {"cpu": "1M", "memory": "1Pi", "ephemeral-storage": "1Pi", "pods": "1M"}
_NO_REASON = "pods are refused, and the events of the ReplicaSet say why: kubectl describe replicasets"


def assemble(readings: list[Reading], options: ReadOptions) -> None:
    """The readings are of one cluster at one time. The objects are added to the first that has text."""
    printed = [each for reading in readings for each in reading.printed]
    target = next((reading for reading in readings if reading.printed), readings[0])
    for reading in readings:
        reading.printed = []
    records = [found for reading in readings for _, found in reading.objects]
    events = [found for found in records if isinstance(found, Event)]
    _fill_in_namespaces(printed, events)
    if not printed:
        return
    listed = sorted({each.namespace or "" for each in printed if each.is_listed})
    in_json = set(filter(None, map(_key_of_record, records)))
    objects = [each for key, each in _merged(printed).items() if key not in in_json]
    now = _present(objects)
    target.newest = max(target.newest, now or 0.0)
    for each in objects:
        _date(each, now)
    states = PodStates(objects, records, has_logs=any(reading.runs for reading in readings))
    kept = [each for each in objects if each.kind != "Pod" or states.settle(each)]
    _share_out_devices(kept)
    _leave_out_doubtful_nodes(kept)
    for each in kept:
        metadata = each.part("metadata") | {"namespace": each.namespace, "name": each.name}
        item = each.item | {"kind": each.kind, "metadata": metadata}
        target.objects += [(None, found) for found in _records(each, item, states, options)]
        target.whole_objects += [(None, item)] if each.is_whole else []
    target.objects += [(None, found) for found in _unexplained_refusals(kept, events)]
    if listed:
        unbound = (each for each in objects if each.kind == "Pod" and each.pod_state != "bound")
        also = [f"{each.namespace or ''}/{each.name}" for each in islice(unbound, _MOST_UNBOUND + 1)]
        also += _of_another_namespace(printed, events)
        listed = listed if len(also) <= _MOST_UNBOUND else []
        listing = PodListing(source=printed[0].source, time=UNDATED_NOW, namespaces=listed, also=also)
        target.objects.append((None, listing))


def _fill_in_namespaces(printed: list[Printed], events: list[Event]) -> None:
    """A table shows no namespace, but a description of the same object or workload does."""
    everything: list[Printed | Event] = [*printed, *events]
    named = [each for each in everything if each.name and each.kind not in _OF_THE_CLUSTER]
    # Events from JSON have their namespace, or are about an object that has none.
    lacking = [each for each in named if not each.namespace and not (isinstance(each, Event) and is_dated(each.time))]
    if not lacking:
        return

    def names(each: Printed | Event) -> Iterator[str]:
        yield f"{each.kind or 'Pod'} {each.name}"
        owner = None if each.kind in ("Pod", None) else each.kind
        yield workload_of(None, each.name, owner, each.name).key

    known: defaultdict[str, set[str]] = defaultdict(set)
    for each in named:
        for name in names(each) if each.namespace else ():
            known[name].add(each.namespace or "")
    for each in lacking:
        each.namespace = next((min(known[name]) for name in names(each) if len(known[name]) == 1), None)
    # The commands of one session that name no namespace are all about the same one.
    for session in grouped((each.source, each) for each in lacking).values():
        if len(found := {each.namespace for each in session if each.namespace}) == 1:
            for each in session:
                each.namespace = min(found)


def _of_another_namespace(printed: list[Printed], events: list[Event]) -> Iterator[str]:
    """The pods of another file's events, where neither file shows its namespace and they share no workload."""
    rows = [each for each in printed if each.is_listed and not each.namespace]
    sources, workloads = {each.source for each in rows}, {workload_of(None, each.name) for each in rows}
    unplaced = (event for event in events if event.name and not event.namespace and event.source not in sources)
    for of_one_file in grouped((event.source, event) for event in unplaced).values():
        if workloads.isdisjoint(workload_of(None, event.name) for event in of_one_file):
            yield from {event.ref.key: None for event in of_one_file}


def _merged(printed: list[Printed]) -> dict[tuple[str, str | None, str], Printed]:
    merged: dict[tuple[str, str | None, str], Printed] = {}
    for each in sorted(printed, key=lambda each: (not each.is_inferred, each.source, each.line)):
        key = (
            each.kind,
            None if each.kind in _OF_THE_CLUSTER else each.namespace,
            each.name or f"{each.source}:{each.line}",
        )
        if key in merged and not each.is_successor_of(merged[key]):
            merged[key].update(each)
        else:
            merged[key], each.namespace = each, key[1]
    return merged


def _key_of_record(found: KubernetesObject) -> tuple[str, str | None, str | None] | None:
    if isinstance(found, Claim | WorkloadStatus):
        return found.kind, found.namespace, found.name
    return (type(found).__name__, found.namespace, found.name) if isinstance(found, Pod | Node) else None


def _present(objects: list[Printed]) -> float | None:
    """When the text was printed: by the nodes' last signs of life, or by an object's date and its age."""
    times = []
    for each in objects:
        created = each.part("metadata").get("creationTimestamp")
        times += [created.timestamp() + each.age] if created and each.age is not None else []
        if each.kind == "Node":
            ready = condition_of(each.item, "Ready")
            signs = each.item.get(RENEWED), ready.get("lastHeartbeatTime"), ready.get("lastTransitionTime")
            times += [sign.timestamp() for sign in signs if sign]
    return max(times, default=None)


def _date(printed: Printed, now: float | None) -> None:
    """Ages and dates are put on one timeline. A date is of no use if the present is not known."""

    def dated(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: dated(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(dated, value))
        if isinstance(value, datetime):
            return now and UndatedTime(UNDATED_NOW - max(now - value.timestamp(), 0.0))
        return value

    printed.item = dated(printed.item)
    # A node's date is compared with its conditions' dates, and a workload's age with its pods' ages.
    metadata = printed.item.setdefault("metadata", {})
    if printed.age is not None and not (printed.kind == "Node" and metadata.get("creationTimestamp")):
        metadata["creationTimestamp"] = UndatedTime(UNDATED_NOW - printed.age)


def _share_out_devices(objects: list[Printed]) -> None:
    """A node shows how many devices are in use, and not by which pods. One that was not described gets the rest."""
    unused = {each.name: dict(each.part(DEVICES_IN_USE)) for each in objects if each.part(DEVICES_IN_USE)}
    pods = [each for each in objects if each.kind == "Pod" and each.part("spec").get("nodeName") in unused]
    for pod in sorted(pods, key=lambda each: "containers" not in each.part("spec")):
        spec = pod.part("spec")
        rest = unused[spec["nodeName"]]
        if pod.is_whole:
            spec.setdefault("containers", [{"resources": {"requests": {name: max(n, 0) for name, n in rest.items()}}}])
        for container in mappings(spec.get("containers")):
            for name in rest:
                rest[name] -= count_of(mapping(container, "resources", "requests").get(name))


def _leave_out_doubtful_nodes(objects: list[Printed]) -> None:
    """A node whose room or labels are not shown takes part in placement only if no waiting pod depends on them."""
    waiting = [each for each in objects if each.kind == "Pod" and each.pod_state != "bound"]
    selected = {key for each in waiting for key in each.part("spec", "nodeSelector")}
    messages = " ".join(str(condition_of(each.item, "PodScheduled").get("message")) for each in waiting)
    is_room_short = "Insufficient" in messages or "Too many pods" in messages
    for node in (each for each in objects if each.kind == "Node"):
        unshown = []
        if not node.part("metadata", "labels"):
            node.item["metadata"]["labels"] = {_HOSTNAME: node.name, "kubernetes.io/os": "linux"}
            node.is_whole &= selected <= node.part("metadata", "labels").keys()
            unshown.append("the nodes' labels")
        if not node.part("status", "allocatable"):
            node.item["status"] = node.part("status") | {"allocatable": _AMPLE}
            node.is_whole &= not is_room_short
            unshown.append("the nodes' room")
        for pod in waiting if unshown else ():
            pod.item[UNSHOWN] = list(dict.fromkeys([*pod.item.get(UNSHOWN, ()), *unshown]))


def _records(printed: Printed, item: Json, states: PodStates, options: ReadOptions) -> Iterator[KubernetesObject]:
    for found in read_object(item, printed.source, printed.line, pass_labels=options.pass_labels):
        if isinstance(found, Pod):
            states.correct(found, printed)
        elif isinstance(found, Claim) and found.state == "ready":
            # The claim's events are from before it was bound.
            found.time = UNDATED_NOW + 1
        elif isinstance(found, Claim):
            found.time = min(found.time, states.first_heard(printed))
        elif isinstance(found, Node) and printed.is_inferred:
            found.labels, found.taints = found.labels if len(found.labels) > 2 else {}, []
        yield found


def _unexplained_refusals(objects: Iterable[Printed], events: list[Event]) -> Iterator[Event]:
    """A Deployment's description says that its pods are refused, and not why."""
    if any(event.reason == "FailedCreate" for event in events):
        return
    for each in objects:
        if each.kind == "Deployment" and is_true(condition_of(each.item, "ReplicaFailure")):
            where: Json = {"source": each.source, "line": each.line, "first_time": UNDATED_NOW, "time": UNDATED_NOW}
            yield Event(
                **where, kind=each.kind, reason="FailedCreate", message=_NO_REASON, reporter=None, is_warning=True
            )
