"""Taints, labels and devices that changed after pods were placed.

A taint that was always there is somebody's decision, so no fix removes it. One that came later may be a mistake.
"""

from math import inf

from pipeline.model.refusals.reasons import is_control_plane_taint
from pipeline.model.times import DAY
from pipeline.placement.objects.nodes import CandidateNode, Taint
from pipeline.placement.objects.pods import PodFootprint
from pipeline.placement.objects.selectors import Requirement
from pipeline.placement.snapshot import Snapshot


def _ordinary_pods(cluster: Snapshot, node: str) -> list[PodFootprint]:
    """Without bare pods, which are often put on a node by name, as `kubectl debug` does."""
    return [pod for pod in cluster.placement.by_node.get(node, ()) if pod.owner_kind and not pod.belongs_to_node]


def came_later(cluster: Snapshot, node: CandidateNode, taint: Taint) -> bool | None:
    """Whether the node got the taint while it was in use. None if nothing on the node says."""
    past = cluster.history.nodes.get(node.name)
    if past is None or not past.created or is_control_plane_taint(taint.key):
        return False
    if taint in past.added_taints:
        return True
    if (past.taints_written[0] or inf) < cluster.placement.first_wait - DAY:
        return False
    strangers = residents = 0
    for pod in _ordinary_pods(cluster, node.name):
        keys = [each.key for each in pod.tolerations if each.tolerates(taint)]
        # A pod that tolerates every taint says nothing about this one.
        strangers, residents = strangers + (not keys), residents + any(keys)
    return strangers > residents if strangers or residents else None


def former_label(cluster: Snapshot, node: CandidateNode, wanted: Requirement, owner: tuple[str, str]) -> str | None:
    """The value with which the node once met the requirement. `owner` is the waiting pod's namespace and owner."""
    past = cluster.history.nodes.get(node.name)
    if past is None or not past.created or wanted.of_name:
        return None
    if (lost := past.lost_labels.get(wanted.key)) and wanted.allows(lost[0]):
        return lost[0]
    for pod in _ordinary_pods(cluster, node.name):
        # A kubelet admits no pod whose selector or affinity its node does not meet.
        value = pod.node_selector.get(wanted.key)
        if value is None and owner[1] and (pod.namespace, pod.owner_name) == owner and len(wanted.values) == 1:
            value = wanted.values[0]
        if value is not None and value != node.labels.get(wanted.key) and wanted.allows(value):
            return value
    return None


def has_lost_devices(cluster: Snapshot, node: CandidateNode, resource: str) -> bool:
    """Whether the node has devices, and offers none. When a plugin dies, the kubelet keeps their name with 0."""
    past = cluster.history.nodes.get(node.name)
    if past is None or "/" not in resource or node.allocatable.get(resource) != 0:
        return False
    if resource in past.lost_devices:
        return True
    # A node that was set up for another kind of device has such a 0 too, so it counts only if no node offers any.
    if (key := ("offers", resource)) not in (known := cluster.placement.about_nodes):
        known[key] = any(each.allocatable.get(resource) for each in cluster.nodes.values() if not each.is_new)
    return bool(past.ready_since) and not known[key]
