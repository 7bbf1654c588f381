"""The pods that have a node, kept sorted in the ways that the filters ask for them."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TypeVar

from pipeline.model.groups import grouped
from pipeline.placement.objects.pods import PodFootprint
from pipeline.placement.objects.quantities import Amounts
from pipeline.placement.objects.selectors import PodTerm

_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True)
class PodIndex:
    """A list or a sum is replaced and never changed, so that a copy of the index need not copy them."""

    by_node: dict[str, list[PodFootprint]] = field(default_factory=dict)
    # DaemonSets' pods and static pods, which stay even when the node is otherwise empty.
    daemons_by_node: dict[str, list[PodFootprint]] = field(default_factory=dict)
    used: dict[str, Amounts] = field(default_factory=dict)
    # Groups of pods that share one object for their labels. A selector needs to look at only one pod of each.
    alike: dict[Hashable, list[PodFootprint]] = field(default_factory=dict)
    by_anti_affinity: dict[PodTerm, list[PodFootprint]] = field(default_factory=dict)

    def copy(self) -> "PodIndex":
        return PodIndex(**{name: dict(table) for name, table in vars(self).items()})

    def add(self, *pods: PodFootprint) -> None:
        """Each list is copied once, however many pods there are."""
        by_node = grouped((pod.node, pod) for pod in pods)
        _file_under(self.by_node, by_node)
        _file_under(self.alike, grouped(zip(map(_likeness, pods), pods, strict=True)))
        _file_under(self.daemons_by_node, grouped((pod.node, pod) for pod in pods if pod.belongs_to_node))
        repelling = (pod for pod in pods if pod.anti_affinity)
        _file_under(self.by_anti_affinity, grouped((t, pod) for pod in repelling for t in set(pod.anti_affinity)))
        for node, arrivals in by_node.items():
            self._count(node, arrivals, 1)

    def remove(self, pod: PodFootprint) -> None:
        _take_from(self.by_node, pod.node, pod)
        _take_from(self.alike, _likeness(pod), pod)
        _take_from(self.daemons_by_node, pod.node, pod)
        for term in set(pod.anti_affinity):
            _take_from(self.by_anti_affinity, term, pod)
        self._count(pod.node, [pod], -1)

    def _count(self, node: str, pods: list[PodFootprint], sign: int) -> None:
        used = self.used.pop(node, {})
        if node in self.by_node:
            used = self.used[node] = dict(used)
            for pod in pods:
                for name, amount in pod.requests.items():
                    used[name] = used.get(name, 0) + sign * amount


def _likeness(pod: PodFootprint) -> Hashable:
    return pod.namespace, id(pod.labels), pod.owner_kind, pod.owner_name, pod.priority


def _file_under(table: dict[_Key, list[PodFootprint]], groups: dict[_Key, list[PodFootprint]]) -> None:
    for key, pods in groups.items():
        table[key] = table[key] + pods if key in table else pods


def _take_from(table: dict[_Key, list[PodFootprint]], key: _Key, pod: PodFootprint) -> None:
    if after := [other for other in table.get(key, ()) if other is not pod]:
        table[key] = after
    else:
        table.pop(key, None)
