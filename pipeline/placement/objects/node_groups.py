"""How far an autoscaler may still grow each of its groups."""

from msgspec import Struct

from pipeline.parse.autoscaler_status import STATUS_CONFIG_MAP, read_group_sizes
from pipeline.parse.fields import Json, condition_of, is_false, mapping
from pipeline.placement.objects.fields import word
from pipeline.placement.objects.quantities import ONE, Amounts, amounts_of

NODES = "nodes"


class GroupLimit(Struct, frozen=True):
    name: str
    # Both are by resource, and NODES counts as one. A group may have no limit at all.
    used: Amounts
    most: Amounts
    # Its autoscaler adds no node to it for now, as after a launch has failed.
    is_failing: bool
    # The namespace of cluster-autoscaler's status. It is None for Karpenter's NodePool.
    namespace: str | None = None

    @property
    def has_room(self) -> bool:
        return not self.is_failing and all(self.used.get(name, 0) < most for name, most in self.most.items())


def read_autoscaler_status(item: Json) -> list[GroupLimit] | None:
    metadata = mapping(item, "metadata")
    if metadata.get("name") != STATUS_CONFIG_MAP:
        return None
    return [
        GroupLimit(name, {NODES: size * ONE}, {NODES: most * ONE}, is_failing, word(metadata.get("namespace")))
        for name, size, most, is_failing in read_group_sizes(item)
    ]


def read_node_pool(item: Json) -> list[GroupLimit] | None:
    if not word(item.get("apiVersion") or "karpenter.sh/").startswith("karpenter.sh/"):
        return None
    used, most = amounts_of(mapping(item, "status").get("resources")), amounts_of(mapping(item, "spec").get("limits"))
    return [GroupLimit(word(mapping(item, "metadata").get("name")), used, most, is_false(condition_of(item, "Ready")))]
