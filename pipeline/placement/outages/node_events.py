"""The events of saved input, as far as they say what became of nodes."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pipeline.model.dictionaries import grouped
from pipeline.model.times import parse_rfc3339
from pipeline.model.workloads import PodRef
from pipeline.parse.fields import Json, mapping, name_of, text_of

_ASSIGNED = re.compile(r"Successfully assigned \S+ to (\S+)")
_LAST_SEEN = ("lastTimestamp", "eventTime", "deprecatedLastTimestamp")
_FIRST_SEEN = ("firstTimestamp", "eventTime", "deprecatedFirstTimestamp", *_LAST_SEEN)


class Sighting(NamedTuple):
    about: PodRef
    kind: str
    first_time: float
    time: float
    message: str


class NodeEvents:
    def __init__(self, items: list[Json]) -> None:
        self._by_reason = grouped((text_of(item.get("reason")), item) for item in items)

    def of(self, *reasons: str) -> Iterator[Sighting]:
        for item in (item for reason in reasons for item in self._by_reason.get(reason, ())):
            about = mapping(item, "involvedObject") or mapping(item, "regarding")
            subject = PodRef(name_of(mapping(item, "metadata").get("namespace")), name_of(about.get("name")) or "")
            message = text_of(item.get("message") or item.get("note"))
            yield Sighting(
                subject, text_of(about.get("kind")), _time(item, _FIRST_SEEN), _time(item, _LAST_SEEN), message
            )

    def of_the_cluster(self, *reasons: str) -> Iterator[Sighting]:
        """Kubernetes keeps the events of nodes in `default`, and an autoscaler its own in kube-system."""
        return (each for each in self.of(*reasons) if each.about.namespace in ("default", "kube-system", None))

    def placements(self) -> Iterator[tuple[Sighting, str]]:
        """Each with its node."""
        return ((each, found[1]) for each in self.of("Scheduled") if (found := _ASSIGNED.match(each.message)))


def _time(event: Json, fields: tuple[str, ...]) -> float:
    return next(filter(None, map(parse_rfc3339, map(event.get, fields))), 0.0)
