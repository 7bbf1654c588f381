"""What a saved list proves: that the objects which it lacks are gone, and that its pods with a node do not wait."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pipeline.model.records import Event, KubernetesObject, Listing, Pod, PodListing
from pipeline.model.times import UNDATED_NOW, is_dated, is_later
from pipeline.parse.fields import Json, mapping, mappings, text_of
from pipeline.parse.saved.reading import Reading

_KINDS = ("PersistentVolumeClaim", "Workload", "Deployment", "StatefulSet", "DaemonSet", "Job")
_MOST_OBJECTS = 2_000
# This time is later than everything else in the input, with or without a date.
_AT_THE_END = UNDATED_NOW + 2
_MOST_NAMESPACES = 5_000


def read_listings(value: Json, source: str) -> Iterator[Listing]:
    """A list of one object proves nothing about others, because that object may have been asked for by name."""
    items = mappings(value.get("items"))
    if len(items) < 2 or mapping(value, "metadata").get("continue"):
        return
    keys: defaultdict[str, list[str]] = defaultdict(list)
    namespaces = set()
    for item in items:
        metadata, kind = mapping(item, "metadata"), text_of(item.get("kind") or value.get("kind")).removesuffix("List")
        namespaces.add(namespace := text_of(metadata.get("namespace")))
        if kind in _KINDS:
            keys[kind].append(f"{namespace}/{text_of(metadata.get('name'))}")
    listed = sorted(namespaces - {""})[:_MOST_OBJECTS]
    for kind, present in keys.items():
        if len(present) <= _MOST_OBJECTS:
            yield Listing(source=source, kind=kind, time=_AT_THE_END, keys=present, namespaces=listed)


def read_listing(value: Json, objects: Sequence[KubernetesObject], source: str) -> PodListing | None:
    """`objects` are those that were read from `value`. A list does not say how it was asked for, so its items must.

    One pod may have been asked for by name, the pods of one workload by their label, and those of one node by its name.
    """
    pods = [found for found in objects if isinstance(found, Pod)]
    if not isinstance(value.get("items"), list) or not pods or mapping(value, "metadata").get("continue"):
        return None
    items = mappings(value["items"])
    has_other_kinds = any(item.get("kind") in ("Node", "Deployment", "ReplicaSet") for item in items)
    # The API server's own list is never the answer for one name.
    is_served = value.get("kind") == "PodList"
    if len(pods) < 2 and not (has_other_kinds or is_served):
        return None
    nodes = {text_of(mapping(item, "spec").get("nodeName")) for item in items if item.get("kind", "Pod") == "Pod"}
    if len(nodes) == 1 and nodes != {""} and not (has_other_kinds or is_served):
        return None
    times = (found.time for found in objects if isinstance(found, Pod | Event))
    listing = PodListing(source=source, time=max(filter(is_dated, times), default=0.0))
    listing.also = [pod.ref.key for pod in pods if pod.state == "gated"][:_MOST_NAMESPACES]
    if not has_other_kinds and all(pod.workload.name == pods[0].workload.name for pod in pods):
        listing.workloads = sorted({pod.workload.key for pod in pods})[:_MOST_NAMESPACES]
    else:
        namespaces = {text_of(mapping(item, "metadata").get("namespace")) for item in items}
        listing.namespaces = sorted(namespaces - {""})[:_MOST_NAMESPACES]
        listing.is_of_all_namespaces = len({pod.namespace for pod in pods}) > 1
    return listing


def drop_refusals_of_running_pods(readings: list[Reading]) -> None:
    """From 1.38 a pod that has a node gets FailedScheduling while its resize is deferred."""
    bound: defaultdict[str | None, dict[str, Pod]] = defaultdict(dict)
    for cluster, found in (each for reading in readings for each in reading.objects):
        if isinstance(found, Pod) and found.state == "bound":
            bound[cluster][found.ref.key] = found
    for reading in readings if bound else ():
        reading.objects = [
            (cluster, found)
            for cluster, found in reading.objects
            if not (isinstance(found, Event) and _is_refusal_after_binding(found, bound[cluster].get(found.ref.key)))
        ]


def _is_refusal_after_binding(event: Event, pod: Pod | None) -> bool:
    if pod is None or event.reason != "FailedScheduling":
        return False
    # A StatefulSet's next pod has the same name.
    is_same_pod = event.uid == pod.uid or not (event.uid and pod.uid)
    return is_same_pod and is_later(event.first_time, pod.time + 1)
