"""New nodes for the pods that are left: those that an autoscaler may add, or as many as it takes."""

from collections import Counter
from collections.abc import Collection, Iterable
from math import inf
from typing import NamedTuple

from msgspec import structs

from pipeline.model.dictionaries import grouped
from pipeline.model.refusals.reasons import is_control_plane_taint
from pipeline.model.text import pool_name
from pipeline.model.trust import is_trusted
from pipeline.parse.autoscaler_status import pool_of_group
from pipeline.placement.filters.node_choice import is_in_service, is_open_to
from pipeline.placement.fixes.label_remedies import is_identity
from pipeline.placement.objects.node_groups import NODES, GroupLimit
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.pods import PodFootprint
from pipeline.placement.objects.quantities import ONE
from pipeline.placement.pools.labels import pool_of, zone_of
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.whatif.play import Play, sort_of
from pipeline.placement.whatif.pods import TrialPod
from pipeline.placement.whatif.trial import NewNodes

KARPENTER_POOL = "karpenter.sh/nodepool"
# cluster-autoscaler adds no node for a pod of a lower priority.
_EXPENDABLE = -10
_MOST_SIZES = 3


class NodeModel(NamedTuple):
    pool: str
    node: CandidateNode
    daemons: list[PodFootprint]


def node_models(cluster: Snapshot, nodes: Iterable[CandidateNode]) -> list[NodeModel]:
    """The largest few of each pool and zone."""
    usable = (n for n in nodes if is_in_service(n) and not any(is_control_plane_taint(t.key) for t in n.taints))
    models = []
    for (pool, _), alike in grouped(((pool_of(node), zone_of(node)), node) for node in usable).items():
        sizes = {
            (node.allocatable.get("cpu", 0), node.allocatable.get("memory", 0), len(node.allocatable)): node
            for node in alike[::-1]
        }
        for _, node in sorted(sizes.items(), reverse=True)[:_MOST_SIZES]:
            models.append(NodeModel(pool, node, cluster.placement.daemons_by_node.get(node.name, [])))
    return models


def limits_by_pool(cluster: Snapshot, trusted: Collection[str]) -> dict[str | None, list[GroupLimit]]:
    """The groups that match no pool are under None."""
    pools = {pool_name(pool): pool for pool in map(pool_of, cluster.nodes.values())}
    groups = [each for each in cluster.group_limits if each.namespace is None or is_trusted(each.namespace, trusted)]

    def pool(group: GroupLimit) -> str | None:
        if group.namespace is None:
            return label if (label := f"{KARPENTER_POOL}={group.name}") in pools.values() else None
        return pools[name] if (name := pool_of_group(group.name, pools)) else None

    return grouped((pool(group), group) for group in groups)


class Growth:
    def __init__(self, models: list[NodeModel], limits: dict[str | None, list[GroupLimit]] | None) -> None:
        """With no `limits`, every pool grows without end."""
        self._limits = limits
        self._models = [each for each in models if limits is None or each.pool in limits]
        self._added: list[NodeModel] = []
        self._used: dict[tuple[str, str | None], Counter[str]] = {}

    @property
    def added(self) -> list[NewNodes]:
        counts = Counter((pool_name(each.pool), zone_of(each.node), each.node.name) for each in self._added)
        return [NewNodes(*where, count) for where, count in counts.most_common()]

    def is_exhausted(self, pool: str) -> bool:
        models = [each for each in self._models if each.pool == pool]
        return bool(models) and not any(map(self._has_room, models))

    def __call__(self, play: Play) -> bool:
        has_grown, hopeless = False, set[object]()
        pods = [pod for pod in play.pending if pod.is_created and not pod.only_on] if self._models else []
        # The pods that waited before are served first, and then the largest.
        for pod in sorted(pods, key=lambda pod: (not pod.waiting.refusal, -pod.waiting.pod.requests.get("cpu", 0))):
            if sort_of(pod) in hopeless or pod.waiting.pod.priority < _EXPENDABLE:
                continue
            if play.place_on_new_node(pod, None) or any(self._add(play, pod, each) for each in self._models):
                has_grown = True
            else:
                hopeless.add(sort_of(pod))
        return has_grown

    def _add(self, play: Play, pod: TrialPod, model: NodeModel) -> bool:
        name, like = f"(new node {len(play.cluster.nodes)})", model.node
        if not self._has_room(model):
            return False
        labels = {key: name if is_identity(key) else value for key, value in like.labels.items()}
        node = structs.replace(like, name=name, labels=labels, is_new=True)
        kept = [each for each in model.daemons if play.replacements.owner(each) not in play.new_daemons]
        kept += [each.pod for each in play.new_daemons.values() if is_open_to(each.wishes, node)]
        daemons = [structs.replace(each, name=f"{each.name} {name}", node=name) for each in kept]
        if not (is_open_to(pod.waiting.wishes, node) and play.place_on_new_node(pod, node, daemons)):
            return False
        self._added.append(model)
        self._used.setdefault(self._share(model), Counter()).update(like.allocatable | {NODES: ONE})
        return True

    def _share(self, model: NodeModel) -> tuple[str, str | None]:
        """A pool of several groups has one in each zone, as a rule."""
        has_several = self._limits is not None and len(self._limits[model.pool]) > 1
        return model.pool, zone_of(model.node) if has_several else None

    def _has_room(self, model: NodeModel) -> bool:
        """Nothing says which of a pool's groups is in which zone, so each zone gets the room of the fullest."""
        used, size = self._used.get(self._share(model), Counter()), model.node.allocatable | {NODES: ONE}
        return all(
            not group.is_failing
            and group.used.get(name, 0) + used[name] + size.get(name, 0) <= group.most.get(name, inf)
            for group in (self._limits[model.pool] if self._limits is not None else ())
            for name in size
        )
