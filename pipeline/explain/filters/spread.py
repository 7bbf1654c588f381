"""Topology spread constraints."""

from collections.abc import Iterator
from dataclasses import dataclass

from pipeline.explain.filters.blockers import Blocker, Check
from pipeline.explain.filters.node_choice import unmet_requirements
from pipeline.explain.objects.nodes import Node
from pipeline.explain.objects.pods import Spread, Waiting
from pipeline.explain.objects.selectors import PodTerm, describe_selector, selects
from pipeline.explain.snapshot import Snapshot
from pipeline.model.text import counted


@dataclass(frozen=True)
class Skew:
    constraint: Spread
    # What the skew would be with the pod on this node.
    resulting: int


def topology_spread(cluster: Snapshot, waiting: Waiting) -> Check:
    constraints = waiting.wishes.spread
    tallies = _tally(cluster, waiting) if constraints else []
    # With fewer domains than `minDomains`, the missing ones count as empty.
    fewest = [
        min(tally.values(), default=0) if len(tally) >= constraint.min_domains else 0
        for constraint, tally in zip(constraints, tallies, strict=True)
    ]

    def check(node: Node) -> Iterator[Blocker]:
        for constraint, tally, least in zip(constraints, tallies, fewest, strict=True):
            key = constraint.topology_key
            if key not in node.labels:
                yield Blocker(
                    rule="spread_label",
                    cause="topology_spread",
                    heading=f"without {key}",
                    detail=f"has no label {key}, over which the pod spreads",
                    lasting=True,
                    subject=constraint,
                )
                continue
            count = tally.get(node.labels[key], 0)
            skew = count + selects(constraint.selector, waiting.pod.labels) - least
            if skew > constraint.max_skew:
                emptiest = f"the emptiest has {least}"
                if len(tally) < constraint.min_domains:
                    emptiest = f"only {len(tally)} of {constraint.min_domains} required domains exist"
                yield Blocker(
                    rule="skew",
                    cause="topology_spread",
                    heading=f"over the allowed skew by {key}",
                    detail=f"{key}={node.labels[key]} has {counted(count, 'pod')} with "
                    f"{describe_selector(constraint.selector)} and {emptiest}; maxSkew is {constraint.max_skew}",
                    subject=Skew(constraint, skew),
                )

    return check


def _tally(cluster: Snapshot, waiting: Waiting) -> list[dict[str, int]]:
    """For each constraint, its matching pods by domain. Only nodes that have every constraint's key take part."""
    wishes = waiting.wishes
    keys = {constraint.topology_key for constraint in wishes.spread}
    nodes = [node for node in cluster.nodes.values() if node.labels.keys() >= keys]
    selected = [node for node in nodes if not unmet_requirements(wishes, node)]
    tallies = []
    for constraint in wishes.spread:
        # Unlike elsewhere, an empty selector counts no pods.
        term = PodTerm(constraint.selector or None, "", (waiting.pod.namespace,))
        matching = cluster.placement.matching(term)
        tally: dict[str, int] = {}
        for node in selected if constraint.honours_affinity else nodes:
            if not constraint.honours_taints or all(map(wishes.tolerate, node.taints)):
                domain, pods = node.labels[constraint.topology_key], matching.get(node.name)
                count = sum(not pod.terminating for pod in cluster.remaining(pods)) if pods else 0
                tally[domain] = tally.get(domain, 0) + count
        tallies.append(tally)
    return tallies
