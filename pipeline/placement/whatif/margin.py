"""Whether a cluster would survive losing each zone and its largest node, and how near each pool is to its limit."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Literal

from pipeline.model.dictionaries import grouped
from pipeline.model.records import LossTrial, PoolUse
from pipeline.model.text import as_name, pool_name
from pipeline.placement.filters.node_choice import is_in_service
from pipeline.placement.objects.node_groups import GroupLimit
from pipeline.placement.pools.labels import ZONE_LABELS, pool_of
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.whatif.answer import answer
from pipeline.placement.whatif.growth import limits_by_pool
from pipeline.placement.whatif.trial import Trial

_MOST_ZONES, _MOST_POOLS, _MOST_WORKLOADS = 6, 20, 3
# A tenth of what `whatif` spends on other orders of scheduling.
_EFFORT = 3_000


def loss_trials(cluster: Snapshot, trusted: Collection[str]) -> Iterator[LossTrial]:
    """Each is worked out when it is asked for. A cluster in one zone has no trial of that."""

    def tried(scope: Literal["zone", "node"], name: str, words: str) -> LossTrial:
        found = answer(
            cluster, Trial("", losses=(words,), trusted_namespaces=trusted), effort=_EFFORT, with_fixes=False
        )
        pods, stranded = (
            sum(each.desired - each.placed for each in found.waiting),
            sum(each.stranded for each in found.waiting),
        )
        workloads = [each.workload for each in found.waiting[:_MOST_WORKLOADS]]
        return LossTrial(
            scope, as_name(name), found.fits, pods, stranded, workloads, sum(each.count for each in found.autoscaled)
        )

    nodes = list(filter(is_in_service, cluster.nodes.values()))
    key = next((key for key in ZONE_LABELS if any(key in node.labels for node in nodes)), "")
    zones = Counter(zone for node in nodes if (zone := node.labels.get(key)))
    for zone in sorted(zone for zone, _ in zones.most_common(_MOST_ZONES)) if len(zones) > 1 else ():
        yield tried("zone", zone, f"{key}={zone}")
    if len(nodes) > 1:
        used = cluster.placement.used
        largest = max(
            nodes, key=lambda node: (node.allocatable.get("cpu", 0), used(node.name).get("cpu", 0), node.name)
        )
        yield tried("node", largest.name, largest.name)


def pool_uses(cluster: Snapshot, trusted: Collection[str]) -> list[PoolUse]:
    """The nearest to its limit first. A pool with no autoscaler is limited by its own nodes."""
    limits, uses = limits_by_pool(cluster, trusted), []
    for pool, nodes in grouped((pool_of(node), node) for node in cluster.nodes.values() if is_in_service(node)).items():
        shares = (
            sum(cluster.placement.used(node.name).get(name, 0) for node in nodes) / total
            for name in ("cpu", "memory")
            if (total := sum(node.allocatable.get(name, 0) for node in nodes))
        )
        name, of_limit = as_name(pool_name(pool)), _of_limit(limits.get(pool, []))
        uses.append(PoolUse(name, len(nodes), round(max(shares, default=0.0), 3), of_limit))
    uses.sort(key=lambda each: (-each.requested * (1.0 if each.of_limit is None else each.of_limit), each.name))
    return list({each.name: each for each in uses[:_MOST_POOLS][::-1]}.values())[::-1]


def _of_limit(groups: list[GroupLimit]) -> float | None:
    used, most = (sum((Counter(getattr(each, side)) for each in groups), Counter[str]()) for side in ("used", "most"))
    return round(max((used[name] / most[name] for name in most), default=0.0), 3) if groups else None
