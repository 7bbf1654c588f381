"""Cuts what an object says down to what its writer could decide anyway. pipeline/model/trust.py has the reason."""

from collections.abc import Iterator

from msgspec import structs

from pipeline.model import observations as seen
from pipeline.model.observations import Excerpt, Observation, Observed
from pipeline.model.records import (
    AutoscalerStatus,
    ControllerLease,
    Event,
    IntendedConfig,
    KubernetesObject,
    Lease,
    Margin,
    Pod,
    WorkloadListing,
)
from pipeline.model.secrets import mask
from pipeline.model.text import without_links
from pipeline.model.times import to_datetime
from pipeline.model.trust import is_only_about
from pipeline.parse.events import observe_object
from pipeline.parse.reporters.reports import unwrapped
from pipeline.state.cluster import ClusterState

# An event is written within this time of what it reports.
_WRITING = 5.0


def believed(part: KubernetesObject, state: ClusterState) -> Iterator[Observed]:
    match part:
        case Event():
            yield from _of_event(part, state)
        case Pod():
            yield from _of_pod(part, state)
        case WorkloadListing():
            yield from (each for status in state.controllers.outdated_by(part) for each in observe_object(status))
        case Margin():
            pass
        case Lease() | ControllerLease() | AutoscalerStatus() | IntendedConfig() if not state.trusts(part.namespace):
            pass
        case _:
            yield from observe_object(part)


def _of_pod(pod: Pod, state: ClusterState) -> Iterator[Observed]:
    if pod.system_critical and not state.trusts(pod.namespace):
        pod = structs.replace(pod, system_critical=False)
    may_be_self_placed = pod.state == "bound" and _may_be_self_placed(pod, state)
    for observation, excerpt in observe_object(pod):
        is_no_verdict = may_be_self_placed and isinstance(observation, seen.PodPlaced)
        yield seen.PodPlaced(pod.ref) if is_no_verdict else observation, excerpt


def _may_be_self_placed(pod: Pod, state: ClusterState) -> bool:
    """A pod can be created with a node. A collector never sends such a one, but a dump or another shipper does."""
    if pod.ref.key in state.pods.pending:
        return False
    activity = state.schedulers.get(pod.scheduler)
    is_leaderless = activity is not None and 0 < activity.leased_until < pod.time
    return state.is_relayed("pods") or (is_leaderless and not state.trusts(pod.namespace))


def _as_one_plain_line(excerpt: Excerpt) -> Excerpt:
    """A tenant's text must not look like a part of the report, or hold a link."""
    if not any(sign in excerpt.text for sign in ("\n", "://", "www.")):
        return excerpt
    # A secret in a link is known by the link's form, so it is masked first.
    return structs.replace(excerpt, text=without_links(unwrapped(mask(excerpt.text))))


def _of_event(event: Event, state: ClusterState) -> Iterator[Observed]:
    # Kubernetes keeps the events of an object that has no namespace in `default`.
    is_of_node_claim = (event.kind, event.namespace) == ("NodeClaim", "default")
    namespace = None if is_of_node_claim or state.trusts(event.namespace) else event.namespace
    if namespace and event.created:
        first = max(event.first_time, event.created - _WRITING)
        event = structs.replace(event, first_time=first, time=max(first, event.time))
    for observation, excerpt in observe_object(event):
        if _is_denied_by_the_pod(observation, event, state):
            continue
        if namespace is None:
            yield observation, excerpt
        elif is_only_about(namespace, observation):
            yield _as_hearsay(observation, namespace), _as_one_plain_line(excerpt)


def _is_denied_by_the_pod(observation: Observation, event: Event, state: ClusterState) -> bool:
    """A pod waits for as long as its object says so. A description does not always say, and its events decide."""
    if not isinstance(observation, seen.PodPlaced | seen.PodGone):
        return False
    known = state.pods.pending.get(observation.pod.key)
    return known is not None and known.from_object and all(map(to_datetime, (known.created, event.time)))


def _as_hearsay(observation: Observation, namespace: str) -> Observation:
    if isinstance(observation, seen.PodPreempted) and (preemptor := observation.preemptor):
        return structs.replace(observation, is_hearsay=preemptor.namespace != namespace)
    return observation
