"""`kubectl drain`, as an actor in a play: all its nodes are cordoned, and then emptied one after another."""

from dataclasses import replace

from msgspec import structs

from pipeline.model.dictionaries import grouped
from pipeline.model.text import listing
from pipeline.placement.objects.controllers import scaled
from pipeline.placement.objects.nodes import CORDON
from pipeline.placement.objects.pods import PodFootprint
from pipeline.placement.objects.policies import DisruptionBudget
from pipeline.placement.objects.selectors import PodTerm, selects
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.whatif.play import Play
from pipeline.placement.whatif.trial import DrainStop


def cordoned(cluster: Snapshot, names: list[str]) -> Snapshot:
    """The controller manager also taints a cordoned node, which a spread may honour."""
    nodes = (cluster.nodes[name] for name in names)
    changed = {
        n.name: structs.replace(n, cordoned=True, taints=tuple(dict.fromkeys((*n.taints, CORDON)))) for n in nodes
    }
    return replace(cluster, nodes=cluster.nodes | changed)


class Drain:
    def __init__(self, nodes: list[str], before: Snapshot, *, is_only_change: bool) -> None:
        self._nodes, self._before, self._is_only_change = nodes[::-1], before, is_only_change
        self._budgets = grouped((key.partition("/")[0], key) for key in before.disruption_budgets)
        self.stops: list[DrainStop] = []
        self._bare: list[DrainStop] = []

    def act(self, play: Play) -> bool:
        has_acted, spare, pending = False, dict[str, int](), [each.waiting.pod for each in play.pending]
        while self._nodes:
            node, refused = self._nodes[-1], dict[str, list[str]]()
            pods = [pod for pod in play.cluster.pods_on(node) if not (pod.belongs_to_node or pod.terminating)]
            for pod in play.order.shuffled(pods):
                keys = [
                    key for key in self._budgets.get(pod.namespace, ()) if selects(self._term(key).selector, pod.labels)
                ]
                spare |= {key: self._spare(key, play.cluster, pending) for key in keys if key not in spare}
                if why := self._why_not(pod, keys, spare):
                    refused.setdefault(why, []).append(pod.key)
                    continue
                if not pod.owner_kind:
                    detail = "It has no controller, so kubectl refuses to evict it, and nothing would create it again"
                    self._bare.append(DrainStop(node, "no_controller", [pod.key], detail))
                spare |= {key: spare[key] - pod.is_ready for key in keys}
                play.evict(pod)
                has_acted = True
            stops = [DrainStop(node, "disruption_budget", sorted(keys), why) for why, keys in sorted(refused.items())]
            self.stops = stops + self._bare
            if refused:
                break
            self._nodes.pop()
        return has_acted

    def _why_not(self, pod: PodFootprint, keys: list[str], spare: dict[str, int]) -> str | None:
        if len(keys) > 1:
            return f"The API server evicts no pod that has several disruption budgets: {listing(keys)}"
        for key in keys:
            is_free = not pod.is_ready and self._before.disruption_budgets[key].always_evicts_unready
            if not is_free and spare[key] < pod.is_ready:
                return f"The disruption budget {key} allows no eviction"
        return None

    def _term(self, key: str) -> PodTerm:
        budget = self._before.disruption_budgets[key]
        return PodTerm(() if budget.covers_all else budget.selector, "", (key.partition("/")[0],))

    def _spare(self, key: str, cluster: Snapshot, pending: list[PodFootprint]) -> int:
        """How many more pods are ready than the budget needs. Its status may know better why there are fewer."""
        budget, term, before = self._before.disruption_budgets[key], self._term(key), self._before
        spare = _beyond(budget, term, cluster, pending)
        if not (budget.has_status and self._is_only_change):
            return spare
        at_first = _beyond(budget, term, before, [each.pod for each in before.placement.waiting])
        return spare - max(at_first - budget.allowed, 0)


def _beyond(budget: DisruptionBudget, term: PodTerm, cluster: Snapshot, pending: list[PodFootprint]) -> int:
    running = [pod for pod in cluster.matching(term) if not pod.terminating]
    expected = len(running) + sum(cluster.placement.covers(term, pod) for pod in pending)
    needed = scaled(budget.min_available, expected, round_up=True)
    if budget.max_unavailable is not None:
        needed = max(expected - scaled(budget.max_unavailable, expected, round_up=True), 0)
    return sum(pod.is_ready for pod in running) - needed
