"""What the pools hold out for one refused pod: a node that is coming, or the reasons for which they keep it off."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeVar

from msgspec import structs

from pipeline.model.dictionaries import grouped
from pipeline.model.records import LACK_OF_ROOM, PoolCause
from pipeline.model.refusals.reasons import is_start_up_taint
from pipeline.model.times import MINUTE
from pipeline.placement.attempt import Attempt, Judged
from pipeline.placement.filters import node_choice
from pipeline.placement.filters.blockers import ROOM_RULES
from pipeline.placement.objects.nodes import CandidateNode, Taint
from pipeline.placement.objects.pods import PodFootprint, Waiting
from pipeline.placement.objects.selectors import Requirement
from pipeline.placement.outages.absence import as_if_back
from pipeline.placement.pools.history import NodePast
from pipeline.placement.pools.labels import pool_of, zone_of
from pipeline.placement.pools.mishaps import came_later, former_label, has_lost_devices
from pipeline.placement.snapshot import Snapshot

# A pool's nodes are alike, so a few of a large pool stand for it.
_MOST_OF_A_POOL = 30
_MOST_JOINING = 100
# Both autoscalers give a machine this long to become a ready node.
LONGEST_START = 15 * MINUTE
# How long a ready node may keep a start-up taint. A controller lifts the first two at once; an agent must be pulled.
_TO_INITIALIZE = {"uninitialized": 2 * MINUTE, "unregistered": 2 * MINUTE}
_TO_START_AN_AGENT = 5 * MINUTE
# A new workload's first pods are refused within this time.
_FIRST_VERDICT = 10.0


class PoolObstacle(NamedTuple):
    """The workloads that have an equal one wait for the same nodes, for the same reason."""

    cause: PoolCause
    # The pool for a lack of room, and otherwise the taint, the label or the device.
    subject: str
    # What keeps the pod off the rest of the pool, if that has room.
    part: str = ""

    @property
    def key(self) -> str:
        return " ".join(filter(None, self))


class Prospects(NamedTuple):
    # With the names of some nodes at which the pod meets each. A change that can be undone comes before a lack of room.
    obstacles: dict[PoolObstacle, list[str]]
    # The resources that those nodes are short of.
    short: set[str]
    joining: str | None
    pools: list[str]
    # A node has room for it now, so it is about to be placed, or is refused for a reason that is not modelled.
    fits: bool = False


class Pools:
    """The nodes of a cluster by pool, at one time."""

    def __init__(self, cluster: Snapshot, now: float) -> None:
        self.cluster, self.now = cluster, now
        self.members = grouped((pool_of(node), node) for _, node in sorted(cluster.nodes.items()))
        self._in_service = {
            pool: list(filter(node_choice.is_in_service, nodes)) for pool, nodes in self.members.items()
        }
        self._samples = {pool: _sample(nodes, _MOST_OF_A_POOL) for pool, nodes in self._in_service.items() if nodes}
        self._pools_for: dict[object, list[str]] = {}
        self._nodes_for: dict[object, dict[str, list[CandidateNode]]] = {}
        self._late_taints: dict[Taint, list[CandidateNode]] = {}

    def past(self, node: CandidateNode) -> NodePast:
        return self.cluster.history.nodes.get(node.name) or NodePast(node)

    def in_service(self, pool: str) -> list[CandidateNode]:
        return self._in_service.get(pool, [])

    def prospects(self, waiting: Waiting) -> Prospects:
        attempt, short, pools = Attempt(self.cluster, waiting), set[str](), []
        full: dict[PoolObstacle, list[str]] = {}
        for pool in self._open_to(waiting):
            judged = list(map(attempt.judge, self._samples[pool]))
            if suitable := [each for each in judged if each.is_suitable]:
                pools.append(pool)
                full |= _lack_of_room(pool, judged, suitable)
                short.update(each.subject for node in suitable for each in node.blockers if each.rule == "resource")
        fits = any(attempt.fits(node) for pool in pools for node in self._samples[pool])
        changed = list(self._undone(waiting))
        judged = [attempt.judge(node) for node in self._restored(node for _, node in changed)]
        # A pod with no other pool waits for the change to be undone, even if it then needs room too.
        usable = {each.node.name for each in judged if not each.blockers or (not pools and _lacks_only_room(each))}
        undoable = grouped((obstacle, node.name) for obstacle, node in changed if node.name in usable)
        joining = next((node.name for node in self._joining(waiting) if attempt.fits(node)), None)
        obstacles = {} if fits else undoable | full
        return Prospects(obstacles, short, joining, pools or self._any_pools(waiting, attempt), fits)

    def _restored(self, versions: Iterable[CandidateNode]) -> Iterator[CandidateNode]:
        """Each node with all its changes undone, from its versions with one undone."""
        for name, alike in grouped((node.name, node) for node in versions).items():
            now = self.cluster.nodes[name]
            yield structs.replace(
                now,
                taints=tuple(taint for taint in now.taints if all(taint in node.taints for node in alike)),
                labels=now.labels | dict(pair for node in alike for pair in node.labels.items() - now.labels.items()),
                allocatable=now.allocatable
                | dict(pair for node in alike for pair in node.allocatable.items() - now.allocatable.items()),
            )

    def still_has(self, obstacle: PoolObstacle, waiting: Waiting) -> bool:
        if obstacle.cause in LACK_OF_ROOM:
            return bool(self.in_service(obstacle.subject))
        return any(found == obstacle for found, _ in self._undone(waiting))

    def _open_to(self, waiting: Waiting) -> list[str]:
        """The pools with a node whose labels and taints suit the pod. Many workloads ask for the same."""
        wishes = waiting.wishes
        if (asked := (wishes.node_selector, wishes.node_affinity, wishes.tolerations)) not in self._pools_for:
            self._pools_for[asked] = [
                pool
                for pool, nodes in self._samples.items()
                if any(node_choice.is_open_to(wishes, node) for node in nodes)
            ]
        return self._pools_for[asked]

    def _any_pools(self, waiting: Waiting, attempt: Attempt) -> list[str]:
        """The pools with a node that could take the pod some day, though it is away or was not in the sample."""
        wishes = waiting.wishes
        if (asked := (wishes.node_selector, wishes.node_affinity, wishes.tolerations)) not in self._nodes_for:
            wanted = (node for node in self.cluster.nodes.values() if not node_choice.is_barred_from(wishes, node))
            self._nodes_for[asked] = grouped((pool_of(node), node) for node in wanted)
        return [
            pool
            for pool, nodes in self._nodes_for[asked].items()
            # Nodes of one size share one object for their resources.
            if any(
                attempt.judge(node).is_suitable for node in {(id(n.allocatable), zone_of(n)): n for n in nodes}.values()
            )
        ]

    def _undone(self, waiting: Waiting) -> Iterator[tuple[PoolObstacle, CandidateNode]]:
        """Nodes that something has lately closed to the pod, each as it would be without that."""
        wishes, pod = waiting.wishes, waiting.pod
        for taint in (taint for taint in self.taints if not wishes.tolerate(taint)):
            cause: PoolCause = "not_initialized" if is_start_up_taint(taint.key) else "tainted"
            for node in _sample(self.lately_tainted(taint), _MOST_OF_A_POOL):
                yield PoolObstacle(cause, str(taint)), structs.replace(node, taints=tuple(set(node.taints) - {taint}))
        for wanted in (*wishes.node_selector, *(each for term in wishes.node_affinity or () for each in term)):
            for node, value in _sample(self.relabelled(wanted, (pod.namespace, pod.owner_name)), _MOST_OF_A_POOL):
                labels = node.labels | {wanted.key: value}
                yield PoolObstacle("relabelled", f"{wanted.key}={value}"), structs.replace(node, labels=labels)
        for name in (name for name in pod.requests if "/" in name):
            for node in _sample(self.without_devices(name), _MOST_OF_A_POOL):
                yield PoolObstacle("devices_lost", name), self._with_devices(node, name, pod.requests[name])

    @cached_property
    def taints(self) -> dict[Taint, list[CandidateNode]]:
        """The nodes that are ready and not cordoned, by each taint that is not Kubernetes' own."""
        nodes = (node for nodes in self.members.values() for node in nodes if node.taints)
        ready = (node for node in nodes if node_choice.is_in_service(_initialized(node)))
        return grouped((taint, node) for node in ready for taint in node.taints)

    def lately_tainted(self, taint: Taint) -> list[CandidateNode]:
        """The nodes that should not have the taint, as far as their pods and their past show."""
        if taint not in self._late_taints:
            nodes = self.taints.get(taint, [])
            if is_start_up_taint(taint.key):
                self._late_taints[taint] = [node for node in nodes if self._stays_uninitialized(node, taint)]
            else:
                by_pool = grouped((pool_of(node), node) for node in nodes).values()
                self._late_taints[taint] = [node for pool in by_pool for node in self._late_in(pool, taint)]
        return self._late_taints[taint]

    def _late_in(self, nodes: list[CandidateNode], taint: Taint) -> list[CandidateNode]:
        """An empty node goes with the rest of its pool."""
        said = [came_later(self.cluster, node, taint) for node in nodes]
        is_unanimous = False not in said and (True in said or self._has_evicted(nodes[0], taint))
        return [node for node, is_late in zip(nodes, said, strict=True) if is_late or is_unanimous]

    def _has_evicted(self, node: CandidateNode, taint: Taint) -> bool:
        """Whether two workloads must have run here: they are older than their pods, and suit no other node."""
        if not any((each.key, each.effect) == (taint.key, "NoExecute") for each in node.taints):
            return False
        evicted, has_devices = 0, any("/" in name and amount for name, amount in node.allocatable.items())
        for (namespace, kind, name), pods in grouped(
            (_owner(e.pod), e) for e in self.cluster.placement.waiting
        ).items():
            owner, wishes = self.cluster.controller(kind, namespace, name), pods[0].wishes
            is_older = owner is not None and 0 < owner.created < min(each.since for each in pods) - _FIRST_VERDICT
            if is_older and not wishes.tolerate(taint) and not node_choice.unmet_requirements(wishes, node):
                is_selected = bool(wishes.node_selector or wishes.node_affinity)
                evicted += is_selected or not (has_devices or self._has_other_nodes(pods[0]))
        return evicted > 1

    def _has_other_nodes(self, waiting: Waiting) -> bool:
        nodes = self.cluster.nodes.values()
        return bool(self.cluster.history.deleted) or not all(
            node_choice.is_barred_from(waiting.wishes, n) for n in nodes
        )

    def _stays_uninitialized(self, node: CandidateNode, taint: Taint) -> bool:
        past = self.past(node)
        if not past.created or came_later(self.cluster, node, taint):
            return True
        allowed = _TO_INITIALIZE.get(taint.key.rpartition("/")[2], _TO_START_AN_AGENT)
        return self.now - max(past.created, past.ready_since) > allowed

    def relabelled(self, wanted: Requirement, owner: tuple[str, str]) -> list[tuple[CandidateNode, str]]:
        """The nodes that once met the requirement, each with the value that it had."""
        hosts = self._hosts_by_label.get(wanted.key, set()) | self._hosts_by_owner.get(owner, set())
        nodes = (self.cluster.nodes[name] for name in sorted(hosts) if name in self.cluster.nodes)
        unmet = (node for node in nodes if not wanted.allows(node.labels.get(wanted.key)))
        return [(node, value) for node in unmet if (value := former_label(self.cluster, node, wanted, owner))]

    @cached_property
    def _hosts_by_label(self) -> dict[str, set[str]]:
        """The nodes that have lost a label, or lack one that a pod on them selects."""
        hosts: dict[str, set[str]] = {}
        for name, node in self.cluster.nodes.items():
            selectors = {id(pod.node_selector): pod.node_selector for pod in self.cluster.pods_on(name)}.values()
            unmet = (key for each in selectors for key, value in each.items() if node.labels.get(key) != value)
            for key in (*unmet, *self.past(node).lost_labels):
                hosts.setdefault(key, set()).add(name)
        return hosts

    @cached_property
    def _hosts_by_owner(self) -> dict[tuple[str, str], set[str]]:
        """The nodes of the running replicas of each waiting pod that has a node affinity."""
        placement = self.cluster.placement
        owners = {(each.pod.namespace, each.pod.owner_name) for each in placement.waiting if each.wishes.node_affinity}
        pods = (pod for pod in placement.placed if (pod.namespace, pod.owner_name) in owners) if owners else ()
        return {key: set(names) for key, names in grouped(((p.namespace, p.owner_name), p.node) for p in pods).items()}

    def without_devices(self, resource: str) -> list[CandidateNode]:
        """A new node may still be installing its driver."""
        nodes = (node for nodes in self._in_service.values() for node in nodes if resource in node.allocatable)
        lacking = (node for node in nodes if has_lost_devices(self.cluster, node, resource))
        return [node for node in lacking if resource in self.past(node).lost_devices or not self._is_new(node)]

    def _with_devices(self, node: CandidateNode, resource: str, amount: int) -> CandidateNode:
        in_use = self.cluster.placement.used(node.name).get(resource, 0)
        return structs.replace(node, allocatable=node.allocatable | {resource: in_use + amount})

    def _is_new(self, node: CandidateNode) -> bool:
        return (past := self.past(node)).has_kubelet and self.now - past.created < LONGEST_START

    @cached_property
    def _new_nodes(self) -> list[CandidateNode]:
        """In a cluster with no node in service, nothing shows that a new node will ever get ready."""
        nodes = filter(self._is_new, self.cluster.nodes.values() if self._samples else ())
        return _sample([node for node in nodes if not node.cordoned], _MOST_JOINING)

    def _usual_amount(self, node: CandidateNode, resource: str) -> int:
        """What all older nodes of its pool offer of a device. A new node needs minutes to install the driver."""
        before = self.past(node).created - MINUTE
        older = (each for each in self._samples.get(pool_of(node), []) if self.past(each).created < before)
        return min((each.allocatable.get(resource, 0) for each in older), default=0)

    def _joining(self, waiting: Waiting) -> Iterator[CandidateNode]:
        """The new nodes that are not fit for the pod yet, each as it will be."""
        for node in self._new_nodes:
            past = self.past(node)
            ready = as_if_back(node) if past.is_starting else node
            start_up = [taint for taint in ready.taints if is_start_up_taint(taint.key)]
            if not past.is_starting and any(self._stays_uninitialized(node, taint) for taint in start_up):
                continue
            ready = _initialized(ready)
            for name in waiting.pod.requests.keys() - past.lost_devices.keys():
                if "/" in name and not node.allocatable.get(name) and (offered := self._usual_amount(node, name)):
                    ready = self._with_devices(ready, name, offered)
            if ready != node:
                yield ready


_Item = TypeVar("_Item")


def _sample(items: list[_Item], most: int) -> list[_Item]:
    return items[:: -(-len(items) // most) or 1]


def _owner(pod: PodFootprint) -> tuple[str, str, str]:
    return pod.namespace, pod.owner_kind, pod.owner_name


def _initialized(node: CandidateNode) -> CandidateNode:
    return structs.replace(node, taints=tuple(taint for taint in node.taints if not is_start_up_taint(taint.key)))


def _lacks_only_room(node: Judged) -> bool:
    return node.is_suitable and all(each.rule in ROOM_RULES for each in node.blockers)


def _lack_of_room(pool: str, judged: list[Judged], suitable: list[Judged]) -> dict[PoolObstacle, list[str]]:
    def is_full(node: Judged) -> bool:
        return any(
            each.rule in ROOM_RULES and (not each.lasting or each.subject in ("cpu", "memory"))
            for each in node.blockers
        )

    only_full = [node for node in suitable if node.blockers and _lacks_only_room(node)]
    if not only_full or not all(map(is_full, suitable)):
        return {}
    at_limit = sum(node.blockers[0].rule == "pod_count" for node in only_full)
    with_room = [node for node in judged if not is_full(node)]
    part = sorted(
        {each.heading for node in with_room for each in node.blockers if each.lasting and each.rule != "taint"}
    )
    cause: PoolCause = "pod_limit" if 2 * at_limit > len(only_full) else "full"
    return {PoolObstacle(cause, pool, ", ".join(part)): [each.node.name for each in suitable]}
