"""Finds a node for a pod without running the filters on every node, so that a trial grows with its pods alone.

Nodes are put in groups that agree in every label and taint that the pod's rules name. What rules out one node of a
group for such a reason rules out all. A node that has no room for a size is not asked again until a pod has left.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter

from pipeline.model.dictionaries import grouped
from pipeline.placement.attempt import Attempt, Judged
from pipeline.placement.filters.blockers import Blocker, Check
from pipeline.placement.filters.node_choice import is_open_to
from pipeline.placement.filters.pod_affinity import pod_affinity
from pipeline.placement.filters.volume_reach import ZONE_LABELS
from pipeline.placement.objects.nodes import CORDON, HOSTNAME, CandidateNode
from pipeline.placement.objects.pods import PodFootprint, Waiting, Wishes
from pipeline.placement.objects.quantities import ONE
from pipeline.placement.objects.selectors import Requirements
from pipeline.placement.objects.storage import Volume
from pipeline.placement.reach import unmet_to_reach
from pipeline.placement.snapshot import Snapshot

# No label has this key, which stands for a node's name.
_NAME = ""
_QUICK = frozenset({"cpu", "memory"})


@dataclass(eq=False)
class SameNodes:
    nodes: list[CandidateNode]
    # The labels in which they agree.
    keys: frozenset[str]


class NodeSorts:
    """What does not change in a trial: the nodes whose labels and taints suit each pod and its volumes."""

    def __init__(self, cluster: Snapshot, nodes: Iterable[CandidateNode]) -> None:
        self._cluster, self._nodes = cluster, sorted(nodes, key=attrgetter("name"))
        self._groups: dict[frozenset[str], list[SameNodes]] = {}
        self._by_label: dict[tuple[frozenset[str], str], dict[str | None, list[SameNodes]]] = {}
        self._open: dict[object, list[SameNodes]] = {}
        self._by_identity: dict[tuple[int, int], tuple[Waiting, list[SameNodes]]] = {}

    def open_to(self, waiting: Waiting) -> list[SameNodes]:
        if waiting.pod.mounts:
            return self._look_up(waiting, self._volumes(waiting))
        # Replicas share these objects, whose hashes are costly. The pod is kept so that their ids stay in use.
        if (identity := (id(waiting.wishes), id(waiting.pod.anti_affinity))) not in self._by_identity:
            self._by_identity[identity] = waiting, self._look_up(waiting, [])
        return self._by_identity[identity][1]

    def _volumes(self, waiting: Waiting) -> list[Volume]:
        volumes = self._cluster.storage.volumes
        return [volume for claim in self._cluster.claims_of(waiting) if (volume := volumes.get(claim.volume))]

    def _look_up(self, waiting: Waiting, volumes: list[Volume]) -> list[SameNodes]:
        wishes, reaches = waiting.wishes, tuple(each.node_affinity for each in volumes if each.node_affinity)
        domains = {each.topology_key for each in (*wishes.affinity, *waiting.pod.anti_affinity)}
        domains |= {each.topology_key for each in wishes.spread}
        domains |= {ZONE_LABELS[key] for each in volumes for key in ZONE_LABELS if key in each.labels}
        domains.discard(HOSTNAME)
        question = wishes.node_selector, wishes.node_affinity, wishes.tolerations, reaches, frozenset(domains)
        if question not in self._open:
            choices = [(wishes.node_selector,), wishes.node_affinity or (), *reaches]
            named = (each for terms in choices for term in terms for each in term)
            keys = frozenset(domains | {_NAME if each.of_name else each.key for each in named})
            groups = self._narrowed(keys, [terms[0] for terms in choices if len(terms) == 1])
            self._open[question] = [
                group
                for group in groups
                if _suits(wishes, node := group.nodes[0]) and all(unmet_to_reach(each, node) == [] for each in reaches)
            ]
        return self._open[question]

    def _narrowed(self, keys: frozenset[str], needed: list[Requirements]) -> list[SameNodes]:
        """A local volume can make as many groups as there are nodes."""
        if keys not in self._groups:
            order = sorted(keys)
            alike = grouped(
                ((node.taints, node.cordoned, *(_value(node, key) for key in order)), node) for node in self._nodes
            )
            self._groups[keys] = [SameNodes(nodes, keys) for nodes in alike.values()]
        groups = self._groups[keys]
        for wanted in (each for term in needed for each in term if each.operator == "In"):
            key = _NAME if wanted.of_name else wanted.key
            if (keys, key) not in self._by_label:
                self._by_label[keys, key] = grouped(
                    (_value(group.nodes[0], key), group) for group in self._groups[keys]
                )
            found = [
                group for value in dict.fromkeys(wanted.values) for group in self._by_label[keys, key].get(value, ())
            ]
            groups = min(groups, found, key=len)
        return groups


class NodeSearch:
    """The search of one play. `turn` says how far to move along a group's nodes before each pod."""

    def __init__(self, cluster: Snapshot, turn: Callable[[int], int], *, fullest_first: bool) -> None:
        self._placement, self._turn, self._sign = cluster.placement, turn, 1 if fullest_first else -1
        self._ordered: dict[SameNodes, list[CandidateNode]] = {}
        self._with_room: dict[SameNodes, dict[object, deque[CandidateNode]]] = {}
        # How many nodes the filters were run on.
        self.work = 0

    def reset(self) -> None:
        """Call it when a pod has left."""
        self._with_room = {}

    def note_new(self, group: SameNodes, node: CandidateNode) -> None:
        for nodes in self._with_room.get(group, {}).values():
            nodes.appendleft(node)

    def first_fit(
        self, groups: Iterable[SameNodes], pod: PodFootprint, judge: Callable[[CandidateNode], Judged]
    ) -> Judged | None:
        size = tuple(pod.requests.items())
        for group in groups:
            nodes = self._left(size, group)
            nodes.rotate(-self._turn(len(nodes)) if nodes else 0)
            for node in self._turns(nodes, lambda node: self._has_room(node, pod)):
                self.work += 1
                if not (judged := judge(node)).blockers:
                    return judged
                if any(_rules_out_all(each, group) for each in judged.blockers):
                    break
                if any(each.rule == "resource" for each in judged.blockers):
                    nodes.popleft()
        return None

    def with_lesser_pods(self, groups: Iterable[SameNodes], pod: PodFootprint) -> Iterator[CandidateNode]:
        """The nodes on which a preemption could make enough room."""

        def could_make_room(node: CandidateNode) -> bool:
            pods = self._placement.by_node.get(node.name, ())
            kept = [other for other in pods if other.priority >= pod.priority]
            return len(kept) < len(pods) and all(
                amount + sum(other.requests.get(name, 0) for other in kept) <= node.allocatable.get(name, 0)
                for name, amount in pod.requests.items()
            )

        for group in groups:
            yield from self._turns(self._left((pod.priority, *pod.requests.items()), group), could_make_room)

    def _left(self, question: object, group: SameNodes) -> deque[CandidateNode]:
        if (nodes := self._with_room.setdefault(group, {}).get(question)) is None:
            if group not in self._ordered or len(self._ordered[group]) != len(group.nodes):
                self._ordered[group] = sorted(group.nodes, key=lambda node: self._sign * self._free(node, "cpu"))
            nodes = self._with_room[group][question] = deque(self._ordered[group])
        return nodes

    @staticmethod
    def _turns(nodes: deque[CandidateNode], is_kept: Callable[[CandidateNode], bool]) -> Iterator[CandidateNode]:
        """Each node once, while it is the first. The caller may drop it."""
        for _ in range(len(nodes)):
            if not is_kept(node := nodes[0]):
                nodes.popleft()
                continue
            yield node
            if nodes and nodes[0] is node:
                nodes.rotate(-1)

    def _free(self, node: CandidateNode, resource: str) -> int:
        return node.allocatable.get(resource, 0) - self._placement.used(node.name).get(resource, 0)

    def _has_room(self, node: CandidateNode, pod: PodFootprint) -> bool:
        """Only what is quick to ask. The filters have the last word."""
        used, has, wants = self._placement.used(node.name), node.allocatable, pod.requests
        for name in _QUICK:
            if name in wants and wants[name] + used.get(name, 0) > has.get(name, 0):
                return False
        return len(self._placement.by_node.get(node.name, ())) < has.get("pods", 0) // ONE


class LazyAttempt:
    """Most pods find no room, or need only the filter that is left once a group is open to them and has room."""

    def __init__(self, cluster: Snapshot, waiting: Waiting, *, are_nodes_open: bool) -> None:
        self._cluster, self._waiting, pod = cluster, waiting, waiting.pod
        has_more = pod.mounts or pod.disks or pod.ports or waiting.wishes.spread or waiting.wishes.features
        self._is_plain = are_nodes_open and not (has_more or waiting.resource_claims) and pod.requests.keys() <= _QUICK
        self._check: Check | None = None
        self.full: Attempt | None = None

    def judge(self, node: CandidateNode) -> Judged:
        if self._is_plain:
            self._check = self._check or pod_affinity(self._cluster, self._waiting)
            return Judged(node, [], list(self._check(node)) if self._check else [])
        self.full = self.full or Attempt(self._cluster, self._waiting)
        return self.full.judge(node)


def _value(node: CandidateNode, key: str) -> str | None:
    return node.name if key == _NAME else node.labels.get(key)


def _suits(wishes: Wishes, node: CandidateNode) -> bool:
    return is_open_to(wishes, node) and (not node.cordoned or wishes.tolerate(CORDON))


def _rules_out_all(blocker: Blocker, group: SameNodes) -> bool:
    match blocker.rule:
        case "skew":
            return blocker.subject[0].constraint.topology_key in group.keys
        case "affinity" | "anti_affinity" | "repelled":
            return blocker.subject in group.keys
    return blocker.rule in ("claim", "claim_in_use", "volume_gone", "device_claim")
