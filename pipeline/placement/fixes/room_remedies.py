"""Ways to make room: ask for less, or move other pods."""

import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from msgspec import structs

from pipeline.placement.filters.blockers import Blocker
from pipeline.placement.filters.devices import DeviceNeeds
from pipeline.placement.filters.volume_use import attachables_of
from pipeline.placement.fixes.plan import Cost, Plan, Step
from pipeline.placement.fixes.template import Template
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.pods import PodFootprint
from pipeline.placement.objects.quantities import MEBI, ONE, describe_number, is_bytes, resource_name
from pipeline.placement.objects.requests import Container, Demand, Pairs, total_of
from pipeline.placement.pools.mishaps import has_lost_devices

_MOST_MOVED = 3
_TEN_MILLICORES = 10


def for_resource(plan: Plan, name: str) -> Iterator[Plan]:
    pod = plan.waiting.pod
    free = plan.cluster.free(plan.node, pod)[name]
    if not plan.node.allocatable.get(name) and has_lost_devices(plan.cluster, plan.node, name):
        text = f"get the device plugin for {name} running on {plan.node.name}"
        allocatable = plan.node.allocatable | {name: pod.requests[name] - free}
        yield plan.change_node(Cost.REPAIR_NODE, "repair_node", text, allocatable=allocatable)
    yield from _lower(plan, name, free)
    lacking = pod.requests[name] - free
    by_size = sorted(_movable(plan), key=lambda other: other.requests.get(name, 0))
    yield from _free_up(plan, name, lacking, [other for other in by_size if other.terminating])
    yield from _free_up(plan, name, lacking, by_size)


def _free_up(plan: Plan, name: str, lacking: int, candidates: list[PodFootprint]) -> Iterator[Plan]:
    """Frees the amount by moving as few and as small pods as possible. The candidates are sorted by size."""
    moved: list[PodFootprint] = []
    while lacking > 0 and candidates and len(moved) < _MOST_MOVED:
        moved.append(next((other for other in candidates if other.requests.get(name, 0) >= lacking), candidates[-1]))
        candidates.remove(moved[-1])
        lacking -= moved[-1].requests.get(name, 0)
    if lacking <= 0:
        yield from move(plan, moved)


def for_port(plan: Plan, blocker: Blocker) -> Iterator[Plan]:
    def without_port(container: Container) -> Container:
        # A patch finds a port by its number in the container, so all that share the number go together.
        others = tuple(port for port in container.ports if port.container_port != blocker.subject.container_port)
        return structs.replace(container, ports=others) if blocker.subject in container.ports else container

    wishes = plan.waiting.wishes
    if not wishes.host_network:
        demand = structs.replace(wishes.demand, containers=tuple(map(without_port, wishes.demand.containers)))
        yield plan.change_demand(Cost.DROP_RULE, f"give up the host port {blocker.subject}", demand)
    yield from move(plan, blocker.holders)


def for_attach_limit(plan: Plan, driver: str) -> Iterator[Plan]:
    for other in _movable(plan):
        if any(each.driver == driver for each in attachables_of(other, plan.cluster.storage)):
            yield from move(plan, [other])
            return


def for_devices(plan: Plan, blocker: Blocker) -> Iterator[Plan]:
    """Moves one pod that uses the devices. A pod that is terminating anyway goes first."""
    if blocker.lasting or sum(step.action == "delete_pod" for step in plan.steps) >= _MOST_MOVED:
        return
    keys = DeviceNeeds(plan.cluster, plan.waiting).holders_on(plan.node, blocker.subject)
    holders = [other for other in _movable(plan) if other.key in keys]
    yield from move(plan, sorted(holders, key=lambda other: not other.terminating)[:1])


def move(plan: Plan, pods: Sequence[PodFootprint], cost: Cost = Cost.MOVE_POD) -> Iterator[Plan]:
    if pods and all(_may_move(other, plan) for other in pods):
        for other in pods:
            cluster = plan.cluster.without([other])
            text = f"move {other.key} off {other.node}"
            if not other.owner_kind:
                text = f"delete {other.key}, which nothing will recreate"
            if other.terminating:
                step = Step("await_pod", other.key, f"wait until {other.key} has finished terminating on {other.node}")
                plan = plan.then(Cost.WAIT, step, cluster=cluster)
            else:
                plan = plan.then(cost, Step("delete_pod", other.key, text), cluster=cluster)
        yield plan


def _movable(plan: Plan) -> list[PodFootprint]:
    """The pods that may be moved to make room: those that are terminating, or that a controller will start again."""
    present = plan.cluster.remaining(plan.cluster.placement.by_node.get(plan.node.name, []))
    return [other for other in present if (other.owner_kind or other.terminating) and _may_move(other, plan)]


def _may_move(other: PodFootprint, plan: Plan) -> bool:
    pod = plan.waiting.pod
    is_own = other.key in plan.template.own_pods or other in plan.cluster.added
    return other.terminating or (not (other.belongs_to_node or is_own) and other.priority <= pod.priority)


def lower_for(plan: Plan, nodes: list[CandidateNode], count: int) -> Plan:
    """The plan with requests that are low enough for that many pods to fit on the nodes together."""
    free = [plan.cluster.free(node, plan.waiting.pod) for node in nodes]
    for name, asked in plan.waiting.pod.requests.items():
        amounts = [max(each[name], 0) for each in free]
        # The search finds the largest request at which the nodes have room for that many pods.
        sizes = range(1, min(asked, max(amounts), sys.maxsize - 1) + 1)
        largest = bisect_left(sizes, True, key=lambda size: sum(amount // size for amount in amounts) < count)
        if largest < asked:
            plan = next(_lower(plan, name, largest), plan)
    return plan


def _lower(plan: Plan, name: str, free: int) -> Iterator[Plan]:
    """Caps the largest requests alike, which leaves a small sidecar as it is."""
    template = plan.template
    if name.startswith("hugepages-") or name in template.fixed_resources:
        return
    demand, asked = plan.waiting.wishes.demand, plan.waiting.pod.requests[name]
    unit = _TEN_MILLICORES if name == "cpu" else MEBI if is_bytes(name) else ONE
    least = max(-(-template.least.get(name, 0) // unit), 1) * unit
    caps = range(least, min(asked, free, sys.maxsize) + 1, unit)
    if fitting := bisect_right(caps, free, key=lambda cap: total_of(_capped(demand, name, cap, template))[name]):
        lowered = _capped(demand, name, caps[fitting - 1], template)
        total, at_first = total_of(lowered)[name], template.made.pod.requests.get(name, asked)
        text = f"lower the {resource_name(name)} request from {describe_number(name, at_first, up=True)}"
        changed = plan.change_demand(Cost.LOWER_REQUEST, f"{text} to {describe_number(name, total)}", lowered, name)
        yield changed.dearer(100 * (asked - total) // at_first)


def _capped(demand: Demand, name: str, cap: int, template: Template) -> Demand:
    def limit(requests: Pairs) -> Pairs:
        return tuple((each, min(amount, cap) if each == name else amount) for each, amount in requests)

    containers = tuple(
        structs.replace(each, requests=limit(each.requests)) if template.has_container(each) else each
        for each in demand.containers
    )
    # A request of the whole pod may not be less than what its containers ask for together.
    together = total_of(Demand(containers, (), ())).get(name, 0)
    pod_level = tuple(
        (each, max(amount, together) if each == name else amount) for each, amount in limit(demand.pod_level)
    )
    return Demand(containers, pod_level, demand.overhead)
