"""One attempt of the scheduler: the filters, run for one pod on each node."""

from collections.abc import Callable
from dataclasses import replace

from msgspec import Struct, structs

from pipeline.placement.filters import node_choice, room, volume_reach, volume_use
from pipeline.placement.filters.blockers import Blocker, Check, Gap
from pipeline.placement.filters.claims import sort_claims
from pipeline.placement.filters.devices import DeviceNeeds
from pipeline.placement.filters.pod_affinity import pod_affinity
from pipeline.placement.filters.spread import topology_spread
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.snapshot import Snapshot

_Reported = Callable[[list[Blocker]], list[Blocker]]


def _first(found: list[Blocker]) -> list[Blocker]:
    return found[:1]


def _first_as_taint(found: list[Blocker]) -> list[Blocker]:
    """To the scheduler a taint is a taint, whatever it stands for."""
    return [structs.replace(found[0], cause="taint")]


def _first_of_bound_and_of_unbound(found: list[Blocker]) -> list[Blocker]:
    unbound = [blocker for blocker in found if blocker.cause == "volume_unbound"]
    return [blocker for blocker in found if blocker.cause != "volume_unbound"][:1] + unbound[:1]


# The filters in the scheduler's order, each with the part of its findings that the scheduler reports. A filter with
# nothing to check for a pod gives None. Devices and declared features come after these.
_FILTERS: list[tuple[Callable[[Snapshot, Waiting], Check | None], _Reported]] = [
    (node_choice.cordon, _first),
    (node_choice.node_name, _first),
    (node_choice.taints, _first_as_taint),
    (node_choice.node_affinity, _first),
    (room.host_ports, _first),
    (room.resources, list),
    (volume_use.exclusive_volumes, _first),
    (volume_use.attach_limits, _first),
    (volume_reach.volume_binding, _first_of_bound_and_of_unbound),
    (volume_reach.volume_zone, _first),
    (topology_spread, _first),
    (pod_affinity, _first),
]


class Judged(Struct, frozen=True):
    node: CandidateNode
    # What the scheduler reports: the findings of the first filter that fails.
    reasons: list[Blocker]
    blockers: list[Blocker]
    # What could not be checked on this node.
    doubts: tuple[str, ...] = ()

    @property
    def is_suitable(self) -> bool:
        """Whether the node could take the pod some day, with no change to either."""
        return not any(blocker.lasting for blocker in self.blockers)

    @property
    def distance(self) -> tuple[int, int, float]:
        """The node's distance from fitting the pod, for sorting."""
        lasting, shortfall = 0, 0.0
        for blocker in self.blockers:
            lasting += blocker.lasting
            shortfall += blocker.shortfall
        return lasting, len(self.blockers), shortfall + len(self.doubts)


def closest_first(nodes: list[Judged]) -> list[Judged]:
    return sorted(nodes, key=lambda judged: (judged.distance, judged.node.name))


class Attempt:
    def __init__(self, cluster: Snapshot, waiting: Waiting) -> None:
        self._cluster, self._waiting = cluster, waiting
        self.claims = sort_claims(cluster, waiting)
        self.devices = DeviceNeeds(cluster, waiting)
        checks = [(prepare(cluster, waiting), reported) for prepare, reported in _FILTERS]
        checks.append((self.devices.check if self.devices.are_any else None, _first))
        checks.append((node_choice.declared_features(cluster, waiting), _first))
        self._checks = [(check, reported) for check, reported in checks if check]
        self._named = node_choice.named_nodes(waiting.wishes)
        self._refusals = self.devices.absent_claims + self.claims.refusals + self.devices.absent_classes

    @property
    def gaps(self) -> list[Gap]:
        return self.claims.gaps + self.devices.gaps

    def judge(self, node: CandidateNode) -> Judged:
        reasons: list[Blocker] = []
        blockers: list[Blocker] = []
        doubts: tuple[str, ...] = ()
        for check, reported in self._checks:
            found = list(check(node))
            if found and found[0].rule == "unchecked":
                doubts += (found.pop(0).detail,)
            if found:
                reasons = reasons or reported(found)
                blockers += found
        # Some refusals come before any filter is run, and are then all that the scheduler says.
        if self._named == set():
            reasons = [blocker for blocker in blockers if blocker.rule == "label"][:1]
        elif self._refusals:
            reasons = self._refusals[:1]
        elif self._named and node.name not in self._named:
            reasons = []
        return Judged(node, reasons, self._refusals + blockers, doubts)

    def fits(self, node: CandidateNode) -> bool:
        """Whether the pod fits. This is quicker than `judge`, because it stops at the first blocker."""
        if self._refusals:
            return False
        return all(blocker.rule == "unchecked" for check, _ in self._checks for blocker in check(node))

    def placed_on(self, node: CandidateNode) -> Snapshot:
        """The cluster once the pod has been bound to a node that it fits."""
        cluster, pod = self._cluster, self._waiting.pod
        chosen = {f"{claim.namespace}/{claim.name}": node.name for claim, _ in self.claims.delayed}
        return replace(
            cluster,
            added=(*cluster.added, structs.replace(pod, node=node.name, name=f"{pod.name} (placed)")),
            # The pod is no longer nominated, so no room is reserved for it.
            removed=cluster.removed | {pod.key},
            allocated=cluster.allocated | self.devices.allocations_on(node, holder=f"{pod.key} (placed)"),
            taken_volumes=cluster.taken_volumes | volume_reach.volumes_taken(cluster, self.claims, node),
            chosen_nodes=cluster.chosen_nodes | chosen,
        )
