"""What a pod asks of a node: resources and host ports."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from pipeline.parse.fields import Json, mapping, mappings
from pipeline.placement.objects.fields import whole, word
from pipeline.placement.objects.quantities import Amounts, amounts_of, as_scheduled

Pairs = tuple[tuple[str, int], ...]

_ANY_ADDRESS = "0.0.0.0"


class HostPort(Struct, frozen=True, gc=False):
    number: int
    protocol: str
    address: str
    container_port: int

    def collides(self, other: "HostPort") -> bool:
        addresses = {self.address, other.address}
        same_port = (self.number, self.protocol) == (other.number, other.protocol)
        return same_port and (len(addresses) == 1 or _ANY_ADDRESS in addresses)

    def __str__(self) -> str:
        return f"{self.number}/{self.protocol}"


class Container(Struct, frozen=True, gc=False):
    name: str
    role: Literal["app", "init", "sidecar"]
    requests: Pairs
    ports: tuple[HostPort, ...]


class Demand(Struct, frozen=True, gc=False):
    # Init containers and sidecars in their order, then the rest.
    containers: tuple[Container, ...]
    pod_level: Pairs
    overhead: Pairs

    @property
    def ports(self) -> Iterator[HostPort]:
        return (port for container in self.containers for port in container.ports)


@lru_cache(maxsize=8192)
def total_of(demand: Demand) -> Amounts:
    """The peak over the pod's life: an init container runs alone, but for the sidecars that started before it."""
    running: Amounts = {}
    peak: Amounts = {}
    for container in demand.containers:
        for name, amount in container.requests:
            together = running.get(name, 0) + amount
            peak[name] = max(peak.get(name, 0), together)
            if container.role != "init":
                running[name] = together
    peak.update(demand.pod_level)
    for name, amount in demand.overhead:
        peak[name] = peak.get(name, 0) + amount
    return {name: as_scheduled(name, amount) for name, amount in peak.items() if amount > 0}


def largest_of(alternatives: Iterable[Pairs | None]) -> Pairs:
    largest: Amounts = {}
    for pairs in alternatives:
        for name, amount in pairs or ():
            largest[name] = max(largest.get(name, 0), amount)
    return tuple(largest.items())


def read_demand(spec: Json) -> Demand:
    containers = []
    for field in ("initContainers", "containers"):
        for item in mappings(spec.get(field)):
            name, resources = word(item.get("name")), mapping(item, "resources")
            role: Literal["app", "init", "sidecar"] = "app"
            if field == "initContainers":
                role = "sidecar" if item.get("restartPolicy") == "Always" else "init"
            # The API server does the same to a limit that has no request.
            requests = amounts_of(resources.get("limits")) | amounts_of(resources.get("requests"))
            ports = () if role == "init" else _host_ports(item, on_host_network=spec.get("hostNetwork") is True)
            containers.append(Container(name, role, tuple(requests.items()), ports))
    pod_level = _pod_level(mapping(spec, "resources"), containers)
    return Demand(tuple(containers), pod_level, tuple(amounts_of(spec.get("overhead")).items()))


def _pod_level(resources: Json, containers: list[Container]) -> Pairs:
    """A limit with no request stands in for it, unless that is CPU or memory and the containers ask for some."""
    if not resources:
        return ()
    of_containers = {name for container in containers for name, _ in container.requests} & {"cpu", "memory"}
    limits = {name: amount for name, amount in amounts_of(resources.get("limits")).items() if name not in of_containers}
    return tuple((limits | amounts_of(resources.get("requests"))).items())


def _host_ports(container: Json, *, on_host_network: bool) -> tuple[HostPort, ...]:
    ports = []
    for port in mappings(container.get("ports")):
        inner = whole(port.get("containerPort"))
        if (number := whole(port.get("hostPort")) or (inner if on_host_network else 0)) > 0:
            address = word(port.get("hostIP")) or _ANY_ADDRESS
            ports.append(HostPort(number, word(port.get("protocol")) or "TCP", address, inner))
    return tuple(ports)
