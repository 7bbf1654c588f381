"""What is known of each node's past: what its object says of it, and what was seen to change."""

from msgspec import Struct, structs

from pipeline.model.dictionaries import remember
from pipeline.model.times import HOUR, MINUTE, parse_rfc3339
from pipeline.parse.fields import Json, condition_of, is_true, mapping
from pipeline.placement.objects.fields import last_write
from pipeline.placement.objects.nodes import CandidateNode, Taint
from pipeline.placement.objects.quantities import amounts_of
from pipeline.placement.outages.absence import read_absence
from pipeline.placement.pools.labels import pool_of

_MOST_DELETED = 1_000
_MOST_CHANGES = 20
# A change that is older than this is how the node is meant to be.
_REMEMBERED = 6 * HOUR
# A node is often given its taints and labels just after it has joined.
_SETTING_UP = 5 * MINUTE


class NodePast(Struct, frozen=True, gc=False):
    node: CandidateNode
    # Each of these times is 0 if it is not known.
    created: float = 0.0
    ready_since: float = 0.0
    # Its kubelet has reported, as that of a real node does when it registers.
    has_kubelet: bool = False
    # It is new, and has not been ready yet.
    is_starting: bool = False
    # When its taints were last written, and by whom.
    taints_written: tuple[float | None, str | None] = None, None
    # The changes that were seen to happen, each with its time. A label has the value that it had before.
    added_taints: dict[Taint, float] = {}
    lost_labels: dict[str, tuple[str, float, str | None]] = {}
    # The devices that it has, or had, and offers none of. The time is None if the change was not seen.
    lost_devices: dict[str, float | None] = {}


class NodeHistory:
    def __init__(self) -> None:
        self.nodes: dict[str, NodePast] = {}
        # By name: the pool that each deleted node was in, and when it went.
        self.deleted: dict[str, tuple[str, float]] = {}

    def see(self, node: CandidateNode, item: Json, now: float | None = None) -> None:
        """`now` is the time of a change that was seen to happen."""
        ready, absence = condition_of(item, "Ready"), read_absence(item)
        capacity = amounts_of(mapping(item, "status").get("capacity"))
        past = NodePast(
            node,
            created=parse_rfc3339(mapping(item, "metadata").get("creationTimestamp")) or 0.0,
            ready_since=(is_true(ready) and parse_rfc3339(ready.get("lastTransitionTime"))) or 0.0,
            has_kubelet=bool(ready),
            is_starting=absence is not None and absence.is_joining,
            taints_written=last_write(item, "spec", "taints") if node.taints else (None, None),
            lost_devices={name: None for name, has in capacity.items() if has and _lacks_device(node, name)},
        )
        before = self.nodes.get(node.name)
        is_same = before is not None and before.created == past.created
        self.nodes[node.name] = _with_changes(past, before, item, now) if before and is_same else past
        self.deleted.pop(node.name, None)

    def remove(self, name: str, now: float) -> None:
        if past := self.nodes.pop(name, None):
            remember(self.deleted, name, (pool_of(past.node), now), _MOST_DELETED)

    def copy(self) -> "NodeHistory":
        copied = NodeHistory()
        copied.nodes, copied.deleted = dict(self.nodes), dict(self.deleted)
        return copied


def _lacks_device(node: CandidateNode, resource: str) -> bool:
    return "/" in resource and not node.allocatable.get(resource)


def _with_changes(past: NodePast, before: NodePast, item: Json, now: float | None) -> NodePast:
    node, was, oldest = past.node, before.node, (now or 0.0) - _REMEMBERED
    taints = {taint: time for taint, time in before.added_taints.items() if taint in node.taints and time > oldest}
    labels = {key: old for key, old in before.lost_labels.items() if node.labels.get(key) != old[0] and old[1] > oldest}
    devices = {name: time for name, time in before.lost_devices.items() if _lacks_device(node, name)}
    if now:
        is_set_up = now - past.created > _SETTING_UP
        # A NoExecute taint evicts the pods that would otherwise show that it is new.
        added = (taint for taint in node.taints if taint not in was.taints)
        taints |= {taint: now for taint in added if is_set_up or taint.effect == "NoExecute"}
        for key, value in was.labels.items() if was.labels is not node.labels else ():
            if node.labels.get(key) != value and len(labels) < _MOST_CHANGES:
                labels.setdefault(key, (value, now, last_write(item, "metadata", "labels", key)[1]))
        devices |= {name: now for name, had in was.allocatable.items() if had and _lacks_device(node, name)}
    return structs.replace(past, added_taints=taints, lost_labels=labels, lost_devices=past.lost_devices | devices)
