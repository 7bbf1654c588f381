"""One attempt of the scheduler: the filters, run for one pod on each node."""

from collections.abc import Iterable
from dataclasses import replace

from msgspec import Struct, structs

from pipeline.model.dictionaries import grouped
from pipeline.model.refusals.reasons import is_control_plane_taint
from pipeline.model.text import listing
from pipeline.placement.filters import node_choice, room, volume_reach, volume_use
from pipeline.placement.filters.blockers import Blocker, Check
from pipeline.placement.filters.claims import Claims
from pipeline.placement.filters.devices import DeviceNeeds
from pipeline.placement.filters.pod_affinity import pod_affinity
from pipeline.placement.filters.spread import topology_spread
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.snapshot import Snapshot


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
    def is_selected(self) -> bool:
        """Whether the node has the labels and the sort of device that the pod asks for."""
        return not any(map(self._is_unselected_by, self.blockers))

    def _is_unselected_by(self, blocker: Blocker) -> bool:
        is_of_device = blocker.rule == "resource" and "/" in blocker.subject
        return blocker.rule == "label" or (is_of_device and blocker.subject not in self.node.allocatable)

    @property
    def heading(self) -> str:
        """The first thing in the node's way."""
        first = listing(blocker.heading for blocker in self.reasons or self.blockers[:1])
        return first or ("that may fit it" if self.doubts else "with room for it")

    @property
    def distance(self) -> tuple[int, int, float]:
        """The node's distance from fitting the pod, for sorting."""
        lasting, shortfall = 0, 0.0
        for blocker in self.blockers:
            # The nodes that the pod selects come first, and the control plane's after other tainted ones.
            is_of_control_plane = blocker.rule == "taint" and is_control_plane_taint(blocker.subject.key)
            lasting += 3 if self._is_unselected_by(blocker) else 2 if is_of_control_plane else blocker.lasting
            shortfall += blocker.shortfall
        return lasting, len(self.blockers), shortfall + len(self.doubts)


def closest_first(nodes: Iterable[Judged]) -> list[Judged]:
    return sorted(nodes, key=lambda judged: (judged.distance, judged.node.name))


def by_reason(nodes: list[Judged]) -> dict[str, list[Judged]]:
    return grouped((judged.heading, judged) for judged in nodes)


class Attempt:
    def __init__(self, cluster: Snapshot, waiting: Waiting) -> None:
        self._cluster, self._waiting = cluster, waiting
        self.claims = Claims(cluster, waiting)
        self.devices = DeviceNeeds(cluster, waiting)
        # The filters are in the scheduler's order. One with nothing to check for this pod gives None.
        checks: list[Check | None] = [
            node_choice.cordon(waiting.wishes),
            node_choice.node_name(waiting.wishes),
            node_choice.taints(waiting.wishes),
            node_choice.node_affinity(waiting.wishes),
            room.host_ports(cluster, waiting),
            room.resources(cluster, waiting),
            volume_use.exclusive_volumes(cluster, waiting),
            volume_use.attach_limits(cluster, waiting),
            volume_reach.volume_binding(cluster, self.claims),
            volume_reach.volume_zone(cluster, waiting, self.claims),
            topology_spread(cluster, waiting),
            pod_affinity(cluster, waiting),
            self.devices.check if self.devices.are_any else None,
            node_choice.declared_features(cluster, waiting),
        ]
        self._checks = list(filter(None, checks))
        self._named = node_choice.named_nodes(waiting.wishes)
        self._refusals = self.devices.absent_claims + self.claims.refusals + self.devices.absent_classes
        self.gaps = self.claims.gaps + self.devices.gaps

    def judge(self, node: CandidateNode) -> Judged:
        reasons: list[Blocker] = []
        blockers: list[Blocker] = []
        doubts: tuple[str, ...] = ()
        for check in self._checks:
            found = list(check(node))
            if found and found[0].rule == "unchecked":
                doubts += (found.pop(0).detail,)
            if found:
                reasons = reasons or _reported(found)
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
        return all(blocker.rule == "unchecked" for check in self._checks for blocker in check(node))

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


def _reported(found: list[Blocker]) -> list[Blocker]:
    """The part of one filter's findings that the scheduler reports."""
    if found[0].rule == "taint":
        # To the scheduler a taint is a taint, whatever it stands for.
        return [structs.replace(found[0], own_cause=None)]
    if found[0].rule in ("pod_count", "resource"):
        return found
    unbound = [blocker for blocker in found if blocker.cause == "volume_unbound"]
    return [blocker for blocker in found if blocker.cause != "volume_unbound"][:1] + unbound[:1]
