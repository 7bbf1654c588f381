"""Which pods are where. Each question that takes a pass over all pods or nodes is answered once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, TypeVar

from pipeline.model.dictionaries import grouped
from pipeline.model.times import is_dated
from pipeline.placement.objects.fields import Labels
from pipeline.placement.objects.pods import PodFootprint, Waiting
from pipeline.placement.objects.quantities import Amounts
from pipeline.placement.objects.selectors import PodTerm, Requirement, selects

_Key = TypeVar("_Key", bound=Hashable)
# Terms by a label that they ask for. Those that name none are under None.
_Terms = dict[tuple[str, str] | None, dict[PodTerm, None]]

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
        self._file(_file_under, pods, 1)

    def remove(self, *pods: PodFootprint) -> None:
        self._file(_take_from, pods, -1)

    def _file(self, change: Callable[[Any, Any], None], pods: Sequence[PodFootprint], sign: int) -> None:
        """Each list is copied once, however many pods there are."""
        is_one = len(pods) == 1
        change(self.by_node, by_node := {pods[0].node: [*pods]} if is_one else group_by_node(pods))
        change(
            self.alike,
            {_likeness(pods[0]): [*pods]} if is_one else grouped(zip(map(_likeness, pods), pods, strict=True)),
        )
        if daemons := [pod for pod in pods if pod.belongs_to_node]:
            change(self.daemons_by_node, group_by_node(daemons))
        if repelling := [(term, pod) for pod in pods if pod.anti_affinity for term in set(pod.anti_affinity)]:
            change(self.by_anti_affinity, grouped(repelling))
        for node, moved in by_node.items():
            self._count(node, moved, sign)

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
        self._index, self._used, self._alike = index, index.used, index.alike.values()
        self._namespaces = namespaces
        self._matching: dict[tuple[PodTerm, ...], list[PodFootprint]] = {}
        # A cache in which each filter keeps what it has found out about all nodes.
        self.about_nodes: dict[Hashable, Any] = {}
        # The same for all pods. It is emptied when a pod moves.
        self.about_pods: dict[Hashable, Any] = {}
        # What repels each set of labels, and how often a pod that repels a label has moved.
        self.about_repellers: dict[Hashable, Any] = {}
        self._repellers_moved: Counter[tuple[str, str] | None] = Counter()
        # By a label's key and then by its value: the keys of the groups of pods that have it, or once had.
        self._labelled: dict[str, dict[str | None, dict[Hashable, None]]] = {}

    def for_a_trial(self) -> "Placement":
        """A copy in which pods can move. No pod waits in it, so no room is reserved."""
        copied = Placement(self._index.copy(), [], self._namespaces)
        copied.about_nodes = self.about_nodes
        return copied

    def move(self, *, gone: Sequence[PodFootprint] = (), come: Sequence[PodFootprint] = ()) -> None:
        """Only for a trial's copy. An Attempt that was made before is of no more use."""
        known = vars(self)
        if gone:
            self._index.remove(*gone)
        if come:
            self._index.add(*come)
        self._matching, self.about_pods = {}, {}
        known.pop("placed", None)
        for term in (term for pod in (*gone, *come) for term in pod.anti_affinity):
            self._repellers_moved.update(_labels_of(term))
        for pod in come:
            for key, groups in self._labelled.items():
                groups.setdefault(pod.labels.get(key), {})[_likeness(pod)] = None
            for term in pod.anti_affinity if "_terms_by_label" in known else ():
                _index_term(self._terms_by_label, term)
            if "lowest_priority" in known and (self.lowest_priority is None or pod.priority < self.lowest_priority):
                self.lowest_priority = pod.priority
        if "claim_users" in known:
            _take_from(self.claim_users, _by_claim(gone))
            _file_under(self.claim_users, _by_claim(come))

    def groups(self) -> Iterable[list[PodFootprint]]:
        """The pods of a group have one owner, and the same labels."""
        return self._alike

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
        return _by_claim(self.placed)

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
            groups: Iterable[list[PodFootprint]] = self._alike if terms else []
            if wanted := next(filter(None, map(_named_label, terms)), None):
                keys = (
                    key for value in dict.fromkeys(wanted.values) for key in self._with_label(wanted.key).get(value, ())
                )
                groups = filter(None, map(self._index.alike.get, keys))
            covered = (alike for alike in groups if all(self.covers(term, alike[0]) for term in terms))
            self._matching[terms] = [pod for alike in covered for pod in alike]
        return self._matching[terms]

    def repellers_version(self, pod: PodFootprint) -> int:
        """It rises whenever a pod moves whose anti-affinity may cover this one."""
        moved = self._repellers_moved
        return sum(moved.get(label, 0) for label in (None, *pod.labels.items())) if moved else 0

    def repelling_terms(self, pod: PodFootprint) -> list[PodTerm]:
        """The terms of placed pods' anti-affinity that cover the pod."""
        indexed = self._terms_by_label
        terms = (term for label in (None, *pod.labels.items()) for term in indexed.get(label, ()))
        return [term for term in terms if term in self.anti_affinity_terms and self.covers(term, pod)]

    @cached_property
    def _terms_by_label(self) -> _Terms:
        indexed: _Terms = {}
        for term in self.anti_affinity_terms:
            _index_term(indexed, term)
        return indexed

    def _with_label(self, key: str) -> dict[str | None, dict[Hashable, None]]:
        if key not in self._labelled:
            pairs = ((alike[0].labels.get(key), likeness) for likeness, alike in self._index.alike.items())
            self._labelled[key] = {value: dict.fromkeys(keys) for value, keys in grouped(pairs).items()}
        return self._labelled[key]


def _named_label(term: PodTerm) -> Requirement | None:
    """A requirement by which most pods can be ruled out without a look at them."""
    return next((each for each in term.selector or () if each.operator == "In"), None)


def _labels_of(term: PodTerm) -> list[tuple[str, str] | None]:
    wanted = _named_label(term)
    return [(wanted.key, value) for value in wanted.values] if wanted else [None]


def _index_term(indexed: _Terms, term: PodTerm) -> None:
    for label in _labels_of(term):
        indexed.setdefault(label, {})[term] = None


def _by_claim(pods: Iterable[PodFootprint]) -> dict[tuple[str, str], list[PodFootprint]]:
    mounts = ((pod, mount) for pod in pods for mount in pod.mounts if not mount.ephemeral)
    return grouped(((pod.namespace, mount.claim), pod) for pod, mount in mounts)


def _likeness(pod: PodFootprint) -> Hashable:
    return pod.namespace, id(pod.labels), pod.owner_kind, pod.owner_name, pod.priority


def _file_under(table: dict[_Key, list[PodFootprint]], groups: dict[_Key, list[PodFootprint]]) -> None:
    for key, pods in groups.items():
        table[key] = table[key] + pods if key in table else pods


def _take_from(table: dict[_Key, list[PodFootprint]], groups: dict[_Key, list[PodFootprint]]) -> None:
    for key, pods in groups.items():
        gone = set(map(id, pods))
        if after := [other for other in table.get(key, ()) if id(other) not in gone]:
            table[key] = after
        else:
            table.pop(key, None)
