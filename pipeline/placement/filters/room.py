"""Host ports, the pod limit and resources."""

from collections.abc import Iterator
from functools import lru_cache

from pipeline.placement.filters.blockers import Blocker, Check, name_pods
from pipeline.placement.filters.devices import served_by_devices
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.objects.quantities import ONE, describe_need, describe_number, resource_name
from pipeline.placement.snapshot import Snapshot


def host_ports(cluster: Snapshot, waiting: Waiting) -> Check | None:
    def check(node: CandidateNode) -> Iterator[Blocker]:
        for port in waiting.pod.ports:
            neighbours = cluster.neighbours(node, waiting.pod)
            if holders := tuple(other for other in neighbours if other.ports and any(map(port.collides, other.ports))):
                detail = f"host port {port} is taken by {name_pods(holders)}"
                lasts = any(holder.belongs_to_node for holder in holders)
                yield Blocker("port", f"using host port {port}", detail, lasting=lasts, subject=port, holders=holders)

    return check if waiting.pod.ports else None


def resources(cluster: Snapshot, waiting: Waiting) -> Check:
    pod, delegated = waiting.pod, served_by_devices(cluster, waiting)

    def check(node: CandidateNode) -> Iterator[Blocker]:
        neighbours = cluster.neighbours(node, pod)
        limit = node.allocatable.get("pods", 0) // ONE
        if len(neighbours) >= limit:
            detail = f"has {len(neighbours)} of at most {limit} pods"
            yield Blocker("pod_count", "at the pod limit", detail)
        for name, free in cluster.free(node, pod, neighbours).items():
            if pod.requests[name] > free and (name not in delegated or node.allocatable.get(name)):
                is_too_small = pod.requests[name] > _room_when_empty(name, node, cluster)
                yield _shortage(name, pod.requests[name], max(free, 0), node.allocatable.get(name, 0), is_too_small)

    return check


def _room_when_empty(resource: str, node: CandidateNode, cluster: Snapshot) -> int:
    daemons = cluster.remaining(cluster.placement.daemons_by_node.get(node.name, []))
    return node.allocatable.get(resource, 0) - sum(other.requests.get(resource, 0) for other in daemons)


@lru_cache(maxsize=4096)
def _shortage(name: str, needed: int, free: int, allocatable: int, is_too_small: bool) -> Blocker:
    needs, has = describe_need(name, needed), describe_number(name, free)
    if not allocatable:
        heading, detail = f"without {resource_name(name)}", f"needs {needs}, has none"
    else:
        heading = f"{'too small in' if is_too_small else 'short of'} {resource_name(name)}"
        detail = f"needs {needs}, {has} free of {describe_number(name, allocatable)}"
    return Blocker("resource", heading, detail, lasting=is_too_small, subject=name, shortfall=1 - free / needed)
