"""Nodes that stop answering, some minutes later. They stay as objects, and their pods never finish terminating."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from pipeline.placement.objects.nodes import UNREACHABLE, CandidateNode, Taint, is_unreachable
from pipeline.placement.objects.pods import PodFootprint
from pipeline.placement.pools.labels import zone_of
from pipeline.placement.snapshot import Snapshot

_EVICTING = Taint(UNREACHABLE, "", "NoExecute")
_TAINTS = (Taint(UNREACHABLE, "", "NoSchedule"), _EVICTING)
# kube-controller-manager's --unhealthy-zone-threshold and --large-cluster-size-threshold.
_UNHEALTHY_SHARE, _LARGE_ZONE = 0.55, 50

STATEFUL = "A StatefulSet makes no new pod until the lost node is deleted, or has the out-of-service taint"
_TOLERATES = "The pod tolerates an unreachable node for ever, so it is never evicted"
HELD_BACK = "Kubernetes evicts no pod from a small zone of which over half the nodes are not ready, but not all"


class LostNodes(NamedTuple):
    cluster: Snapshot
    # These pods were evicted, and their controllers replace them.
    evicted: list[PodFootprint]
    # These are not replaced, each for its reason.
    stranded: list[tuple[PodFootprint, str]]
    bare: list[PodFootprint]


def lose(cluster: Snapshot, names: list[str]) -> LostNodes:
    """It moves pods in the cluster's placement, which must be a trial's copy."""
    lost = (cluster.nodes[name] for name in names)
    nodes = cluster.nodes | {n.name: structs.replace(n, taints=tuple(dict.fromkeys(n.taints + _TAINTS))) for n in lost}
    loss, held_back = LostNodes(replace(cluster, nodes=nodes), [], [], []), _zones_without_evictions(nodes)
    gone, come, stays_for_ever = [], [], dict[int, bool]()
    for name in names:
        for pod in cluster.pods_on(name):
            if pod.terminating or pod.belongs_to_node:
                continue
            if (stays := stays_for_ever.get(id(pod.tolerations))) is None:
                seconds = [each.seconds for each in pod.tolerations if each.tolerates(_EVICTING)]
                stays = stays_for_ever[id(pod.tolerations)] = seconds[:1] == [None]
            why = _TOLERATES if stays else HELD_BACK if zone_of(nodes[name]) in held_back else None
            gone.append(pod)
            come.append(structs.replace(pod, is_ready=False, terminating=why is None))
            if not pod.owner_kind:
                loss.bare.append(pod)
            elif why or pod.owner_kind == "StatefulSet":
                loss.stranded.append((pod, why or STATEFUL))
            else:
                loss.evicted.append(pod)
    cluster.placement.move(gone=gone, come=come)
    return loss


def _zones_without_evictions(nodes: dict[str, CandidateNode]) -> set[str | None]:
    sizes = Counter(map(zone_of, nodes.values()))
    away = Counter(zone_of(node) for node in nodes.values() if is_unreachable(node))
    return {
        zone for zone, n in away.items() if 2 < n < sizes[zone] <= _LARGE_ZONE and n >= _UNHEALTHY_SHARE * sizes[zone]
    }
