"""What a saved list proves: that the claims, queued workloads and controllers which it lacks are gone."""

from collections import defaultdict
from collections.abc import Iterator

from pipeline.model.records import Listing
from pipeline.model.times import UNDATED_NOW
from pipeline.parse.fields import Json, mapping, mappings, text_of

_KINDS = ("PersistentVolumeClaim", "Workload", "Deployment", "StatefulSet", "DaemonSet", "Job")
_MOST_OBJECTS = 2_000
# This time is later than everything else in the input, with or without a date.
_AT_THE_END = UNDATED_NOW + 2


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
