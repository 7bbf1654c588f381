"""The detectors of one cluster. Each is created by the first observation that it reads, so a quiet cluster has few."""

from collections.abc import Callable, Hashable, Iterator, Set
from functools import cache
from typing import Any, TypeVar, cast

from pipeline.episodes.detector import Detector
from pipeline.kinds.registry import DetectorTypes
from pipeline.model.observations import Excerpt, Observation, PodPlaced
from pipeline.model.policy import Policy
from pipeline.stored.format import StoredCluster

Reader = Callable[[Observation, Excerpt], None]
DetectorT = TypeVar("DetectorT", bound=Detector[Any])


class DetectorSet:
    def __init__(self, types: DetectorTypes, stored: StoredCluster, policy: Policy) -> None:
        self._types, self._stored, self._policy = types, stored, policy
        # In the order of their types.
        self.running: dict[type, Detector[Any]] = {}
        for each in types:
            if each.stored_name() in stored.detectors:
                self.get(each)

    def __iter__(self) -> Iterator[Detector[Any]]:
        return iter(self.running.values())

    def get(self, wanted: type[DetectorT]) -> DetectorT:
        if (detector := self.running.get(wanted)) is None:
            state = self._stored.detectors.setdefault(wanted.stored_name(), wanted.state_type()())
            running = self.running | {wanted: (detector := wanted(state, self._stored.state, self._policy))}
            self.running = {each: running[each] for each in self._types if each in running}
        assert isinstance(detector, wanted)
        return detector

    def readers_of(self, observation_type: type) -> list[Reader]:
        return [detector.observe for detector in self._handed(observation_type)]

    def awaited_pods(self) -> list[Set[str]] | None:
        awaited = [detector.awaited_pods() for detector in self._handed(PodPlaced)]
        return None if None in awaited else [pods for pods in awaited if pods]

    def drop_idle(self) -> None:
        for each, detector in list(self.running.items()):
            if detector.is_idle():
                del self.running[each], self._stored.detectors[detector.stored_name()]

    def _handed(self, observation_type: type) -> list[Detector[Any]]:
        routes = _routes(cast(Hashable, self._types), observation_type)
        return [self.running.get(each) or self.get(each) for each, creates in routes if creates or each in self.running]


@cache
def _routes(types: Any, observation_type: type) -> list[tuple[type[Detector[Any]], bool]]:
    """The detectors that are handed such an observation, each with whether it creates them."""
    return [(each, observation_type in each.reads) for each in types if observation_type in each.reads + each.follows]
