"""A cluster at one moment. A fix is tried on a changed copy, which shares all the costly look-ups with the original."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from pipeline.explain.objects.fields import Labels
from pipeline.explain.objects.nodes import Node
from pipeline.explain.objects.pods import Pod, Waiting
from pipeline.explain.objects.quantities import Amounts
from pipeline.explain.objects.selectors import PodTerm, selects
from pipeline.explain.objects.storage import Attachment, Capacity, Claim, NodeDrivers, StorageClass, Volume

NAMESPACE_NAME = "kubernetes.io/metadata.name"


def sum_requests(pods: list[Pod]) -> Amounts:
    total: Amounts = {}
    for pod in pods:
        for name, amount in pod.requests.items():
            total[name] = total.get(name, 0) + amount
    return total


class Placement:
    """Which pods are where. Each question that takes a pass over all of them is answered once."""

    def __init__(self, pods: list[Pod | Waiting], namespaces: dict[str, Labels]) -> None:
        self._pods = pods
        self._namespaces = namespaces
        self._matching: dict[tuple[PodTerm, ...], dict[str, list[Pod]]] = {}
        self._repelling: dict[str, list[tuple[PodTerm, Pod]]] = {}
        self._used: dict[str, Amounts] = {}

    @cached_property
    def placed(self) -> list[Pod]:
        return [pod for pod in self._pods if isinstance(pod, Pod)]

    @cached_property
    def by_node(self) -> dict[str, list[Pod]]:
        return _by_node(self.placed)

    @cached_property
    def nominated(self) -> dict[str, list[Pod]]:
        return _by_node([each.pod for each in self._pods if isinstance(each, Waiting) and each.pod.node])

    @cached_property
    def claim_users(self) -> dict[tuple[str, str], list[Pod]]:
        users = defaultdict(list)
        for pod in self.placed:
            for mount in pod.mounts:
                if not mount.ephemeral:
                    users[pod.namespace, mount.claim].append(pod)
        return dict(users)

    @cached_property
    def anti_affinity_terms(self) -> dict[PodTerm, list[Pod]]:
        holders = defaultdict(list)
        for pod in self.placed:
            for term in pod.anti_affinity:
                holders[term].append(pod)
        return dict(holders)

    def used(self, node: str) -> Amounts:
        if node not in self._used:
            self._used[node] = sum_requests(self.by_node.get(node, []))
        return self._used[node]

    def covers(self, term: PodTerm, pod: Pod) -> bool:
        if pod.namespace not in term.namespaces:
            labels = self._namespaces.get(pod.namespace) or {NAMESPACE_NAME: pod.namespace}
            if not selects(term.namespace_selector, labels):
                return False
        return selects(term.selector, pod.labels)

    def matching(self, *terms: PodTerm) -> dict[str, list[Pod]]:
        """By node, the pods that all of the terms cover."""
        if terms not in self._matching:
            self._matching[terms] = _by_node(self._select(lambda pod: all(self.covers(term, pod) for term in terms)))
        return self._matching[terms]

    def repelling(self, pod: Pod) -> list[tuple[PodTerm, Pod]]:
        """The pods whose own anti-affinity covers this one, each with its term."""
        if pod.key not in self._repelling:
            terms = [term for term in self.anti_affinity_terms if self.covers(term, pod)]
            self._repelling[pod.key] = [(term, other) for term in terms for other in self.anti_affinity_terms[term]]
        return self._repelling[pod.key]

    def _select(self, test: Callable[[Pod], bool]) -> list[Pod]:
        return [pod for alike in self._alike if test(alike[0]) for pod in alike]

    @cached_property
    def _alike(self) -> list[list[Pod]]:
        """Replicas share one object for their labels, so a selector need look at only one of them."""
        groups = defaultdict(list)
        for pod in self.placed:
            groups[pod.namespace, id(pod.labels)].append(pod)
        return list(groups.values())


@dataclass(frozen=True)
class Storage:
    claims: dict[str, Claim]
    volumes: dict[str, Volume]
    classes: dict[str, StorageClass]
    node_drivers: dict[str, NodeDrivers]
    reports_capacity: dict[str, bool]
    capacities: list[Capacity]
    attachments: list[Attachment]

    @cached_property
    def attachments_by_node(self) -> dict[str, list[Attachment]]:
        by_node = defaultdict(list)
        for attachment in self.attachments:
            by_node[attachment.node].append(attachment)
        return dict(by_node)


@dataclass(frozen=True)
class Snapshot:
    nodes: dict[str, Node]
    placement: Placement
    storage: Storage
    # The kinds of which anything is known. An object of another kind may exist without being here.
    kinds: frozenset[str]
    is_whole: bool
    unreadable: tuple[str, ...]
    # What a fix supposes: pods that are gone, by key, and claims of the waiting pod that have a usable volume.
    removed: frozenset[str] = frozenset()
    provided: frozenset[str] = frozenset()

    def remaining(self, pods: list[Pod]) -> list[Pod]:
        return [pod for pod in pods if pod.key not in self.removed] if self.removed else pods

    def neighbours(self, node: Node, pod: Pod) -> list[Pod]:
        """The pods on the node, and those for which room is held there against this one."""
        present = self.remaining(self.placement.by_node.get(node.name, []))
        nominated = self.placement.nominated.get(node.name, [])
        ahead = [other for other in nominated if other.priority >= pod.priority and other.key != pod.key]
        return present + ahead if ahead else present

    def free(self, node: Node, pod: Pod) -> Amounts:
        """Of each resource that the pod asks for. It is negative where a node has shrunk under its pods."""
        neighbours = self.neighbours(node, pod)
        is_unchanged = neighbours is self.placement.by_node.get(node.name)
        used = self.placement.used(node.name) if is_unchanged else sum_requests(neighbours)
        return {name: node.allocatable.get(name, 0) - used.get(name, 0) for name in pod.requests}

    def label_values(self, key: str) -> Counter[str]:
        return Counter(node.labels[key] for node in self.nodes.values() if key in node.labels)


def _by_node(pods: list[Pod]) -> dict[str, list[Pod]]:
    by_node = defaultdict(list)
    for pod in pods:
        by_node[pod.node].append(pod)
    return dict(by_node)
