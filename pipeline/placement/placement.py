"""Which pods are where. Each question that takes a pass over all pods or nodes is answered once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, TypeVar

from pipeline.model.dictionaries import grouped
from pipeline.model.times import is_dated
from pipeline.placement.objects.fields import Labels
from pipeline.placement.objects.pods import PodFootprint, Waiting
from pipeline.placement.objects.quantities import Amounts
from pipeline.placement.objects.selectors import PodTerm, selects

_Key = TypeVar("_Key", bound=Hashable)

NAMESPACE_NAME = "kubernetes.io/metadata.name"


def sum_requests(pods: Iterable[PodFootprint]) -> Amounts:
    total: Amounts = defaultdict(int)
    for pod in pods:
        for name, amount in pod.requests.items():
            total[name] += amount
    return dict(total)


def group_by_node(pods: Iterable[PodFootprint]) -> dict[str, list[PodFootprint]]:
    return grouped((pod.node, pod) for pod in pods)


@dataclass(frozen=True)
class PodIndex:
    """The pods that have a node. A list or a sum is replaced and never changed, so that a copy can share them."""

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
        by_node = group_by_node(pods)
        _file_under(self.by_node, by_node)
        _file_under(self.alike, grouped(zip(map(_likeness, pods), pods, strict=True)))
        _file_under(self.daemons_by_node, group_by_node(pod for pod in pods if pod.belongs_to_node))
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


class Placement:
    def __init__(self, index: PodIndex, waiting: list[Waiting], namespaces: dict[str, Labels]) -> None:
        self.waiting = waiting
        self.by_node, self.daemons_by_node = index.by_node, index.daemons_by_node
        self.anti_affinity_terms = index.by_anti_affinity
        self._used, self._alike = index.used, index.alike.values()
        self._namespaces = namespaces
        self._matching: dict[tuple[PodTerm, ...], list[PodFootprint]] = {}
        # A cache in which each filter keeps what it has found out about all nodes.
        self.about_nodes: dict[Hashable, Any] = {}

    @cached_property
    def placed(self) -> list[PodFootprint]:
        return [pod for pods in self.by_node.values() for pod in pods]

    def owned(self, namespace: str, is_owner: Callable[[str, str], bool]) -> list[PodFootprint]:
        """`is_owner` is asked once about each kind and name."""
        is_wanted = cache(is_owner)
        nearby = [alike for alike in self._alike if alike[0].namespace == namespace]
        return [pod for alike in nearby if is_wanted(alike[0].owner_kind, alike[0].owner_name) for pod in alike]

    @cached_property
    def first_wait(self) -> float:
        """Since when the oldest waiting pod has waited. 0 if that is not known."""
        return min((each.since for each in self.waiting if is_dated(each.since)), default=0.0)

    @cached_property
    def lowest_priority(self) -> int | None:
        return min((alike[0].priority for alike in self._alike), default=None)

    @cached_property
    def nominated(self) -> dict[str, list[PodFootprint]]:
        return group_by_node(each.pod for each in self.waiting if each.pod.node)

    @cached_property
    def claim_users(self) -> dict[tuple[str, str], list[PodFootprint]]:
        mounts = ((pod, mount) for pod in self.placed for mount in pod.mounts if not mount.ephemeral)
        return grouped(((pod.namespace, mount.claim), pod) for pod, mount in mounts)

    def used(self, node: str) -> Amounts:
        return self._used.get(node, {})

    def covers(self, term: PodTerm, pod: PodFootprint) -> bool:
        if pod.namespace not in term.namespaces:
            labels = self._namespaces.get(pod.namespace) or {NAMESPACE_NAME: pod.namespace}
            if not selects(term.namespace_selector, labels):
                return False
        return selects(term.selector, pod.labels)

    def matching(self, *terms: PodTerm) -> list[PodFootprint]:
        """The pods that all of the terms cover."""
        if terms not in self._matching:
            groups = list(self._alike) if terms else []
            # One plain comparison rules out most groups, before the full match.
            if wanted := next((each for term in terms for each in term.selector or () if each.operator == "In"), None):
                groups = [alike for alike in groups if alike[0].labels.get(wanted.key) in wanted.values]
            covered = (alike for alike in groups if all(self.covers(term, alike[0]) for term in terms))
            self._matching[terms] = [pod for alike in covered for pod in alike]
        return self._matching[terms]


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
