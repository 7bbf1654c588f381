"""One pod held against nodes, as in one attempt of the scheduler."""

from collections.abc import Callable

from msgspec import Struct, structs

from pipeline.explain.filters import node_choice, room, volume_reach, volume_use
from pipeline.explain.filters.blockers import Blocker, Check
from pipeline.explain.filters.claims import sort_claims
from pipeline.explain.filters.pod_affinity import pod_affinity
from pipeline.explain.filters.spread import topology_spread
from pipeline.explain.objects.nodes import Node
from pipeline.explain.objects.pods import Waiting
from pipeline.explain.snapshot import Snapshot

_Reported = Callable[[list[Blocker]], list[Blocker]]


def _first(found: list[Blocker]) -> list[Blocker]:
    return found[:1]


def _first_as_taint(found: list[Blocker]) -> list[Blocker]:
    """To the scheduler a taint is a taint, whatever it stands for."""
    return [structs.replace(found[0], cause="taint")]


def _first_of_bound_and_of_unbound(found: list[Blocker]) -> list[Blocker]:
    unbound = [blocker for blocker in found if blocker.cause == "volume_unbound"]
    return [blocker for blocker in found if blocker.cause != "volume_unbound"][:1] + unbound[:1]


# In the scheduler's order, each with what the scheduler reports of its findings.
_FILTERS: list[tuple[Callable[[Snapshot, Waiting], Check], _Reported]] = [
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
    node: Node
    # What the scheduler reports: the findings of the first filter that fails.
    reasons: list[Blocker]
    blockers: list[Blocker]

    @property
    def is_suitable(self) -> bool:
        """It could take the pod some day, with no change to either."""
        return not any(blocker.lasting for blocker in self.blockers)

    @property
    def distance(self) -> tuple[int, int, float]:
        """How far from fitting."""
        lasting = sum(blocker.lasting for blocker in self.blockers)
        return lasting, len(self.blockers), sum(blocker.shortfall for blocker in self.blockers)


class Attempt:
    def __init__(self, cluster: Snapshot, waiting: Waiting) -> None:
        self.claims = sort_claims(cluster, waiting)
        self._checks = [(prepare(cluster, waiting), reported) for prepare, reported in _FILTERS]
        self._named = node_choice.named_nodes(waiting.wishes)

    def judge(self, node: Node) -> Judged:
        reasons: list[Blocker] = []
        blockers: list[Blocker] = []
        for check, reported in self._checks:
            if found := list(check(node)):
                reasons = reasons or reported(found)
                blockers += found
        # Some refusals come before any filter is run, and are then all that the scheduler says.
        if self._named == set():
            reasons = [blocker for blocker in blockers if blocker.rule == "label"][:1]
        elif self.claims.refusals:
            reasons = self.claims.refusals[:1]
        elif self._named and node.name not in self._named:
            reasons = []
        return Judged(node, reasons, self.claims.refusals + blockers)
