"""The detectors of one cluster, as one: a subclass has a field for each."""

from collections.abc import Callable, Iterable, Iterator, Set
from functools import cache
from itertools import compress
from operator import attrgetter, ne
from typing import NamedTuple

from msgspec import Struct, structs

from pipeline.detect.detector import Detector
from pipeline.model.catalog import Catalog
from pipeline.model.finding import Conclusion, Finding
from pipeline.model.observations import Excerpt, Observation, PodPlaced
from pipeline.model.own_kinds import OWN_KINDS
from pipeline.model.policy import Policy
from pipeline.state.cluster import ClusterState

Reader = Callable[[Observation, Excerpt, ClusterState, Policy], None]


class DetectorSet(Struct, kw_only=True):
    # Those that have something new to judge, or an open episode.
    awake: set[str] = set()

    @classmethod
    def catalog(cls) -> Catalog:
        return _layout(cls).catalog

    def all(self) -> Iterator[Detector]:
        return iter(_layout(type(self)).detectors_of(self))

    def wake_all(self) -> None:
        """But for those that have recorded nothing, and so would rest at once."""
        layout = _layout(type(self))
        self.awake.update(compress(layout.names, map(ne, layout.detectors_of(self), layout.blanks)))

    def readers_of(self, observation_type: type) -> list[Reader]:
        """Wakes them, since they are about to be handed one."""
        names = _layout(type(self)).readers.get(observation_type, ())
        self.awake.update(names)
        return [getattr(self, name).observe for name in names]

    def awaited_pods(self) -> list[Set[str]] | None:
        awaited = [getattr(self, name).awaited_pods() for name in _layout(type(self)).readers.get(PodPlaced, ())]
        return None if None in awaited else [pods for pods in awaited if pods]

    def is_any_full(self) -> bool:
        return any(getattr(self, name).is_full() for name in self.awake)

    def judge(self, cluster: ClusterState, policy: Policy) -> list[Conclusion]:
        found: list[Conclusion] = []
        layout = _layout(type(self))
        awake, self.awake = self.awake | layout.opening_with_time, set()
        for name in filter(awake.__contains__, layout.names):
            detector: Detector = getattr(self, name)
            if detector.is_at_rest(cluster):
                continue
            detector.advance(cluster, policy)
            own = list(detector.findings(cluster, policy))
            for finding in own:
                if isinstance(finding, Finding):
                    detector.note_reported(finding, cluster)
            if any(finding.ended is None for finding in own):
                self.awake.add(name)
            found += own
        return found


class _Layout(NamedTuple):
    names: list[str]
    detectors_of: Callable[[DetectorSet], Iterable[Detector]]
    # Each detector as it starts; None for one that has its own way to know when it may rest.
    blanks: list[Detector | None]
    opening_with_time: set[str]
    # For each type of observation, the fields of the detectors that read it.
    readers: dict[type, list[str]]
    catalog: Catalog


@cache
def _layout(detector_set: type[DetectorSet]) -> _Layout:
    fields = [field for field in structs.fields(detector_set) if field.name != "awake"]
    detectors: dict[str, type[Detector]] = {field.name: field.type for field in fields}
    readers: dict[type, list[str]] = {}
    for name, detector in detectors.items():
        for observation_type in detector.reads:
            readers.setdefault(observation_type, []).append(name)
    kinds = [*(detector.kind for detector in detectors.values()), *OWN_KINDS]
    blanks = [each() if each.is_at_rest is Detector.is_at_rest else None for each in detectors.values()]
    with_time = {name for name, detector in detectors.items() if detector.opens_with_time}
    return _Layout(list(detectors), attrgetter(*detectors), blanks, with_time, readers, Catalog(kinds))
