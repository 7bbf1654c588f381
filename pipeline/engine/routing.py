"""The one route of every observation: to each detector that reads its type, and then to the cluster's state."""

from collections.abc import Iterable, Iterator

from msgspec import structs

from pipeline.engine.detectors import DetectorSet, Reader
from pipeline.model.observations import Observed, PodRefused
from pipeline.model.policy import Policy
from pipeline.model.records import Part, Pod
from pipeline.parse.verdicts import with_site_rules
from pipeline.state.cluster import ClusterState
from pipeline.state.replicas import Replica


def deliver(
    observed: Iterable[Observed],
    detectors: DetectorSet,
    state: ClusterState,
    policy: Policy,
    replica: Replica | None = None,
) -> int:
    """`replica` is the one whose log they come from. Returns how many lines came too late to change anything."""
    late_before = state.late_before(policy.late_horizon) if replica else 0.0
    readers_by_type: dict[type, list[Reader]] = {}
    too_late = 0
    for observation, excerpt in observed:
        if policy.rules and isinstance(observation, PodRefused):
            observation = structs.replace(observation, verdict=with_site_rules(observation.verdict, policy.rules))
        if replica and excerpt.time < late_before:
            too_late += 1
        else:
            if (readers := readers_by_type.get(type(observation))) is None:
                running, readers = detectors.running, detectors.readers_of(type(observation))
                # A detector that has just been created may follow the types that were looked up before.
                readers_by_type = readers_by_type if detectors.running is running else {}
                readers_by_type[type(observation)] = readers
            for read in readers:
                read(observation, excerpt)
            state.pods.observe(observation, excerpt)
        # However old, a log's first lines say who it is.
        if replica:
            state.observe_log(observation, excerpt.time, replica)
        else:
            state.observe_object(observation, excerpt)
    return too_late


def with_pods_together(parts: Iterable[Part]) -> Iterator[Part | list[Pod]]:
    """A dump has pods by the thousand, and finding their readers for each one would cost more than reading it."""
    pods: list[Pod] = []
    for part in parts:
        if isinstance(part, Pod):
            pods.append(part)
            continue
        if pods:
            yield pods
            pods = []
        yield part
    if pods:
        yield pods
