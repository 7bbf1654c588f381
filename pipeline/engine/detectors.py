"""The detectors of one cluster. Each is created by the first observation that it reads, so a quiet cluster has few."""

from collections.abc import Iterator, Set
from typing import Any, TypeVar

from pipeline.episodes.detector import Detector
from pipeline.kinds.registry import DetectorTypes
from pipeline.model.observations import PodPlaced
from pipeline.model.policy import Policy
from pipeline.stored.format import StoredCluster

DetectorT = TypeVar("DetectorT", bound=Detector[Any])


class DetectorSet:
    def __init__(self, types: DetectorTypes, stored: StoredCluster, policy: Policy) -> None:
        self._types, self._stored, self._policy = types, stored, policy
        # In the order of their types.
        self.running: dict[type, Detector[Any]] = {}
        # The detectors that are handed each type of observation. It is emptied whenever a detector comes or goes.
        self._readers: dict[type, list[Detector[Any]]] = {}
        for each in types:
            if each.stored_name() in stored.detectors:
                self.get(each)

    def __iter__(self) -> Iterator[Detector[Any]]:
        return iter(self.running.values())

    def get(self, wanted: type[DetectorT]) -> DetectorT:
        if (detector := self.running.get(wanted)) is None:
            state = self._stored.detectors.setdefault(wanted.stored_name(), wanted.state_type()())
            running = self.running | {wanted: (detector := wanted(state, self._stored.state, self._policy))}
            self.running, self._readers = {each: running[each] for each in self._types if each in running}, {}
        assert isinstance(detector, wanted)
        return detector

    def readers_of(self, sort: type) -> list[Detector[Any]]:
        """The detectors that read such an observation, which are created now, and those that run and follow it."""
        if (readers := self._readers.get(sort)) is None:
            types = [each for each in self._types if sort in each.reads + each.follows * (each in self.running)]
            readers = self._readers[sort] = list(map(self.get, types))
        return readers

    def awaited_pods(self) -> list[Set[str]] | None:
        awaited = [detector.awaited_pods() for detector in self.readers_of(PodPlaced)]
        return None if None in awaited else [pods for pods in awaited if pods]

    def drop_idle(self) -> None:
        for each, detector in list(self.running.items()):
            if detector.is_idle():
                del self.running[each], self._stored.detectors[detector.stored_name()]
                self._readers = {}
