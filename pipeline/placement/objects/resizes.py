"""The resources that count for a pod while it is resized in place, which can be more than its spec asks for."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct, structs

from pipeline.parse.fields import Json, mapping, mappings
from pipeline.placement.objects.fields import word
from pipeline.placement.objects.quantities import Amounts, amounts_of
from pipeline.placement.objects.requests import Container, Demand, Pairs, largest_of, total_of


class _Reported(Struct, frozen=True, gc=False):
    # What the kubelet has set aside, and what the runtime has been told. None if the status does not say.
    allocated: Pairs | None
    actuated: Pairs | None


def counted_while_resizing(demand: Demand, status: Json) -> tuple[Amounts, Amounts] | None:
    """What the scheduler counts for the pod until 1.36, and from 1.37. None if the status has no amounts."""
    states = [*mappings(status.get("initContainerStatuses")), *mappings(status.get("containerStatuses"))]
    containers = tuple((word(state.get("name")), amounts) for state in states if (amounts := _read(state)))
    of_pod = _read(status)
    if not containers and not of_pod:
        return None
    resizes = [(condition.get("type"), condition.get("reason")) for condition in mappings(status.get("conditions"))]
    cannot_grow = ("PodResizePending", "Infeasible") in resizes
    return _totals(demand, containers, of_pod, cannot_grow)


def _read(status: Json) -> _Reported | None:
    values = (status.get("allocatedResources"), mapping(status, "resources").get("requests"))
    allocated, actuated = (tuple(amounts_of(each).items()) if isinstance(each, dict) else None for each in values)
    return None if allocated is None and actuated is None else _Reported(allocated, actuated)


@lru_cache(maxsize=8192)
def _totals(
    demand: Demand, containers: tuple[tuple[str, _Reported], ...], of_pod: _Reported | None, cannot_grow: bool
) -> tuple[Amounts, Amounts]:
    if of_pod and of_pod.actuated is not None and demand.pod_level:
        largest = largest_of([() if cannot_grow else demand.pod_level, of_pod.allocated, of_pod.actuated])
        demand = structs.replace(demand, pod_level=tuple(pair for pair in largest if pair[0] in ("cpu", "memory")))
    states = dict(containers)
    return _largest_of_each_container(demand, states, cannot_grow), _largest_sum(demand, states, of_pod, cannot_grow)


def _largest_of_each_container(demand: Demand, states: dict[str, _Reported], cannot_grow: bool) -> Amounts:
    def amounts(container: Container) -> Pairs:
        state = states.get(container.name)
        if state is None or state.actuated is None or container.role == "init":
            return container.requests
        return largest_of([() if cannot_grow else container.requests, state.allocated, state.actuated])

    return _total_with(demand, map(amounts, demand.containers))


def _largest_sum(demand: Demand, states: dict[str, _Reported], of_pod: _Reported | None, cannot_grow: bool) -> Amounts:
    """The largest of the pod's sums. An amount that moves between its containers is then not counted twice."""
    sums = [] if cannot_grow else [total_of(demand)]
    if of_pod and of_pod.allocated is not None and of_pod.actuated is not None:
        for pairs in (of_pod.allocated, of_pod.actuated):
            sums.append(total_of(structs.replace(demand, containers=(Container("", "app", pairs, ()),))))
    else:
        allocated, actuated = [], []
        for container in demand.containers:
            state = states.get(container.name, _Reported(None, None))
            asked = () if cannot_grow else container.requests
            allocated.append(asked if state.allocated is None else state.allocated)
            actuated.append(allocated[-1] if state.actuated is None else state.actuated)
        sums += [_total_with(demand, allocated), _total_with(demand, actuated)]
    return dict(largest_of(tuple(each.items()) for each in sums))


def _total_with(demand: Demand, requests: Iterable[Pairs]) -> Amounts:
    pairs = zip(demand.containers, requests, strict=True)
    containers = tuple(structs.replace(each, requests=new) for each, new in pairs)
    return total_of(structs.replace(demand, containers=containers))
