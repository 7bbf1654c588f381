"""Topology spread constraints."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from weakref import WeakKeyDictionary

from pipeline.model.text import counted
from pipeline.placement.filters.blockers import Blocker, Check
from pipeline.placement.filters.node_choice import unmet_requirements
from pipeline.placement.objects.nodes import CandidateNode, Taint
from pipeline.placement.objects.pods import Spread, Waiting, Wishes
from pipeline.placement.objects.selectors import PodTerm, describe_selector, selects
from pipeline.placement.placement import Placement
from pipeline.placement.snapshot import Snapshot


class _Counted:
    """The pods that one selector counts before any change. Each of hundreds of trials changes only a few."""

    def __init__(self, placement: Placement, term: PodTerm) -> None:
        self.node_of = {pod.key: pod.node for pod in placement.matching(term) if not pod.terminating}
        self.on_node = Counter(self.node_of.values())


class _Domains:
    """The domains that one constraint counts. A fix changes few nodes, so they are updated node by node."""

    def __init__(self, wishes: Wishes, constraint: Spread) -> None:
        self._wishes, self._constraint = wishes, constraint
        self._keys = {each.topology_key for each in wishes.spread}
        self._nodes: dict[str, CandidateNode] = {}
        self.of_node: dict[str, str] = {}
        # For each domain its nodes, each with a taint that keeps the pod off it, or None.
        self.members: dict[str, dict[str, Taint | None]] = {}
        self._counts: WeakKeyDictionary[_Counted, dict[str, int]] = WeakKeyDictionary()

    def follow(self, nodes: dict[str, CandidateNode]) -> None:
        before, self._nodes = self._nodes, nodes
        if nodes is before:
            return
        self._counts.clear()
        changed = [node for name, node in nodes.items() if before.get(name) is not node]
        for name in [*(before.keys() - nodes.keys()), *(node.name for node in changed)]:
            if (domain := self.of_node.pop(name, None)) is not None:
                del self.members[domain][name]
                if not self.members[domain]:
                    del self.members[domain]
        for node in changed:
            self._add(node)

    def count(self, pods: _Counted) -> dict[str, int]:
        if pods not in self._counts:
            counts = self._counts[pods] = dict.fromkeys(self.members, 0)
            for node, number in pods.on_node.items():
                if node in self.of_node:
                    counts[self.of_node[node]] += number
        return self._counts[pods].copy()

    def _add(self, node: CandidateNode) -> None:
        wishes, constraint = self._wishes, self._constraint
        # Only nodes that have every constraint's key take part.
        if not node.labels.keys() >= self._keys or (constraint.honours_affinity and unmet_requirements(wishes, node)):
            return
        taint = next((each for each in node.taints if not wishes.tolerate(each)), None) if node.taints else None
        if taint is None or not constraint.honours_taints:
            domain = self.of_node[node.name] = node.labels[constraint.topology_key]
            self.members.setdefault(domain, {})[node.name] = taint


class SpreadCounts:
    """One constraint's matching pods, by domain."""

    def __init__(self, cluster: Snapshot, waiting: Waiting, constraint: Spread) -> None:
        self.constraint = constraint
        self._cluster, self._wishes = cluster, waiting.wishes
        domains = _domains(cluster, waiting.wishes, constraint)
        # An empty selector counts no pods in a spread, though it matches all pods elsewhere.
        term = PodTerm(constraint.selector or None, "", (waiting.pod.namespace,))
        placement, known = cluster.placement, cluster.placement.about_pods
        placed: _Counted = known.get(term) or known.setdefault(term, _Counted(placement, term))
        changes = Counter(pod.node for pod in cluster.added_matching(term) if not pod.terminating)
        changes.subtract(placed.node_of[key] for key in cluster.removed if key in placed.node_of)
        # The scheduler subtracts each victim, even one that it never counted.
        changes.subtract(pod.node for pod in cluster.terminating_victims if placement.covers(term, pod))
        self.counts = domains.count(placed)
        for node, change in changes.items():
            if node in domains.of_node:
                self.counts[domains.of_node[node]] += change
        # With fewer domains than `minDomains`, the missing ones count as empty.
        self.has_too_few = len(self.counts) < constraint.min_domains
        self.least = 0 if self.has_too_few else min(self.counts.values(), default=0)

    @cached_property
    def emptiest(self) -> list[str]:
        return [] if self.has_too_few else sorted(name for name, count in self.counts.items() if count == self.least)

    @cached_property
    def taint_of_emptiest(self) -> Taint | None:
        """The taint that keeps the emptiest domains empty, if the pod tolerates none of their nodes."""
        members = _domains(self._cluster, self._wishes, self.constraint).members
        if not self.emptiest or not all(all(members[domain].values()) for domain in self.emptiest):
            return None
        return min(members[self.emptiest[0]].items())[1]

    def describe_emptiest(self) -> str:
        if not self.emptiest:
            return f"only {len(self.counts)} of {self.constraint.min_domains} required domains exist"
        return f"the emptiest, {self.emptiest[0]}, has {self.least}"


def topology_spread(cluster: Snapshot, waiting: Waiting) -> Check | None:
    tallies = [SpreadCounts(cluster, waiting, constraint) for constraint in waiting.wishes.spread]
    own = [selects(constraint.selector, waiting.pod.labels) for constraint in waiting.wishes.spread]

    def check(node: CandidateNode) -> Iterator[Blocker]:
        for tally, counts_itself in zip(tallies, own, strict=True):
            constraint = tally.constraint
            key = constraint.topology_key
            if key not in node.labels:
                detail = f"has no label {key}, over which the pod spreads"
                yield Blocker("spread_label", f"without {key}", detail, lasting=True, subject=constraint)
                continue
            count = tally.counts.get(node.labels[key], 0)
            if (skew := count + counts_itself - tally.least) > constraint.max_skew:
                has = f"{counted(count, 'pod')} with {describe_selector(constraint.selector)}"
                detail = f"{key}={node.labels[key]} has {has} and {tally.describe_emptiest()}"
                detail += f"; maxSkew is {constraint.max_skew}"
                yield Blocker("skew", f"over the allowed skew by {key}", detail, subject=(tally, skew))

    return check if tallies else None


def _domains(cluster: Snapshot, wishes: Wishes, constraint: Spread) -> _Domains:
    """The constraint's domains. The result is shared, and valid only until the next call."""
    keys = frozenset(each.topology_key for each in wishes.spread)
    policies = (constraint.topology_key, constraint.honours_affinity, constraint.honours_taints)
    question = (policies, keys, wishes.node_selector, wishes.node_affinity, wishes.tolerations)
    known = cluster.placement.about_nodes
    domains: _Domains = known.get(question) or known.setdefault(question, _Domains(wishes, constraint))
    domains.follow(cluster.nodes)
    return domains
