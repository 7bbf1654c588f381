"""One way in which a trial could go: controllers create and delete pods, and the scheduler places or preempts."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Protocol

from msgspec import structs

from pipeline.placement.attempt import Attempt, Judged
from pipeline.placement.filters.blockers import Gap
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.pods import PodFootprint, Waiting
from pipeline.placement.preemption import consider_preemption
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.whatif.orders import Order
from pipeline.placement.whatif.pods import Owner, Replacements, TrialPod
from pipeline.placement.whatif.quotas import QuotaLedger
from pipeline.placement.whatif.search import LazyAttempt, NodeSearch, NodeSorts, SameNodes

# The scheduler compares a hundred nodes for a preemption. In a large cluster the first few that serve must do.
_FEW_NODES, _SOME_CANDIDATES, _MOST_TRIED = 100, 2, 200


class Actor(Protocol):
    def act(self, play: "Play") -> bool:
        """Does all that it can do now, and says whether that was anything."""


class Play:
    def __init__(self, cluster: Snapshot, sorts: NodeSorts, replacements: Replacements, order: Order) -> None:
        self.cluster = replace(cluster, placement=cluster.placement.for_a_trial())
        self.sorts, self.replacements, self.order = sorts, replacements, order
        self.quotas = QuotaLedger(cluster.quotas)
        self.actors: list[Actor] = []
        # The pods of the DaemonSets that are applied, which a new node gets too.
        self.new_daemons: dict[Owner, Waiting] = {}
        self.preempted: Counter[Owner] = Counter()
        self.lost_pods: list[str] = []
        # The workloads that had a pod to place.
        self.moved: dict[Owner, None] = {}
        self.gaps: dict[Gap, None] = {}
        # A pod of each sort that was placed. The rules that were not checked are those of their sorts.
        self.samples: dict[object, TrialPod] = {}
        self._search = NodeSearch(self.cluster, order.turn, fullest_first=order.packs)
        self._new_nodes = SameNodes([], frozenset())
        # These wait for any pod to be placed or to go. The parked ones wait for a pod to go.
        self._queue: list[TrialPod] = []
        self._parked: list[TrialPod] = []
        self._has_room = False
        self._by_identity: dict[int, TrialPod] = {}
        # The owners whose actors create their pods.
        self._with_actor: set[Owner] = set()
        self._terminating: list[TrialPod] = []

    @property
    def work(self) -> int:
        return self._search.work

    @property
    def pending(self) -> list[TrialPod]:
        return [pod for pod in (*self._queue, *self._parked) if not (pod.is_deleted or pod.placed)]

    def adopt(self, actor: Actor, owner: Owner, running: Iterable[TrialPod]) -> None:
        self.actors.append(actor)
        self._with_actor.add(owner)
        self._by_identity.update((id(pod.placed), pod) for pod in running)

    def submit(self, pod: TrialPod) -> None:
        self._queue.append(pod)
        self.moved[pod.owner] = None

    def delete(self, pod: TrialPod, *, at_once: bool = False) -> None:
        """A pod that terminates still takes up room and repels others, and no longer counts in a spread."""
        pod.is_deleted = True
        if pod.placed and self.order.lingers and not at_once:
            terminating = structs.replace(pod.placed, terminating=True)
            self.cluster.placement.move(gone=[pod.placed], come=[terminating])
            pod.placed = terminating
            self._terminating.append(pod)
        else:
            self._remove(pod)

    def evict(self, running: PodFootprint, *, at_once: bool = False) -> None:
        """Its controller, if it has one, makes another."""
        if (pod := self._by_identity.pop(id(running), None)) is None:
            pod = self.replacements.of(running)
            pod.placed, pod.is_created = running, True
        # A StatefulSet's new pod has the name of the old one, so it comes only when that has gone.
        self.delete(pod, at_once=at_once or pod.owner.kind == "StatefulSet")
        if pod.owner.kind == "Pod" and pod.owner not in self._with_actor:
            self.lost_pods.append(running.key)
        elif pod.owner not in self._with_actor:
            self.submit(pod.again())

    def run(self, grow: Callable[["Play"], bool]) -> None:
        """Until nothing moves. `grow` is asked for nodes only then."""
        while True:
            has_acted = any([actor.act(self) for actor in self.order.shuffled(self.actors)])  # noqa: C419
            has_placed = self._schedule()
            terminated, self._terminating = self._terminating, []
            for pod in terminated:
                self._remove(pod)
            if not (has_acted or has_placed or self._has_room or (self.pending and grow(self))):
                return

    def place_on_new_node(
        self, pod: TrialPod, node: CandidateNode | None, daemons: Sequence[PodFootprint] = ()
    ) -> bool:
        """With None, on one of those that were added before. A node that would not take the pod is not added."""
        if node is None:
            return self._place_among(pod, [self._new_nodes])
        before, self.cluster = self.cluster, replace(self.cluster, nodes=self.cluster.nodes | {node.name: node})
        self.cluster.placement.move(come=daemons)
        if (judged := (attempt := Attempt(self.cluster, pod.waiting)).judge(node)).blockers:
            self.cluster = before
            self.cluster.placement.move(gone=daemons)
            return False
        self._new_nodes.nodes.append(node)
        self._has_room = True
        self._search.note_new(self._new_nodes, node)
        self._bind(pod, attempt, judged)
        return True

    def _remove(self, pod: TrialPod) -> None:
        if pod.is_created and self.quotas.counts(pod.owner.namespace):
            self.quotas.give_back(pod.owner.namespace, pod.needs)
        if pod.placed:
            self._by_identity.pop(id(pod.placed), None)
            self.cluster.placement.move(gone=[pod.placed])
            if self.cluster.devices.claims or self.cluster.allocated:
                self.cluster = replace(self.cluster, released=self.cluster.released | {pod.placed.key})
        self._has_room = True

    def _schedule(self) -> bool:
        if self._has_room:
            self._search.reset()
            self._queue, self._parked, self._has_room = self._queue + self._parked, [], False
        queue, self._queue, has_placed = self._queue, [], False
        refused: set[object] = set()
        for pod in self.order.sorted(queue, self.sorts):
            if pod.is_deleted or pod.placed:
                continue
            wishes, sort = pod.waiting.wishes, sort_of(pod)
            if self._is_admitted(pod) and sort not in refused and (self._place(pod) or self._preempt(pod)):
                has_placed = True
            elif pod.is_created:
                refused.add(sort)
                (self._queue if wishes.spread or wishes.affinity else self._parked).append(pod)
            else:
                self._parked.append(pod)
        return has_placed

    def _is_admitted(self, pod: TrialPod) -> bool:
        if not pod.is_created and not pod.is_barred:
            counts = self.quotas.counts(pod.owner.namespace)
            pod.refusal = self.quotas.take(pod.owner.namespace, pod.needs) if counts else None
            pod.is_created = pod.refusal is None
        return pod.is_created

    def _groups(self, pod: TrialPod) -> list[SameNodes]:
        if pod.only_on is not None:
            return [SameNodes(list(filter(None, [self.cluster.nodes.get(pod.only_on)])), frozenset())]
        groups = self.order.arranged(self.sorts.open_to(pod.waiting), pod)
        return [*groups, self._new_nodes] if self._new_nodes.nodes else groups

    def _place(self, pod: TrialPod) -> bool:
        return self._place_among(pod, self._groups(pod), are_open=not (pod.only_on or self._new_nodes.nodes))

    def _place_among(self, pod: TrialPod, groups: list[SameNodes], *, are_open: bool = False) -> bool:
        attempt = LazyAttempt(self.cluster, pod.waiting, are_nodes_open=are_open)
        if judged := self._search.first_fit(groups, pod.waiting.pod, attempt.judge):
            self._bind(pod, attempt.full, judged)
        return judged is not None

    def _bind(self, pod: TrialPod, attempt: Attempt | None, judged: Judged) -> None:
        waiting, wishes = pod.waiting, pod.waiting.wishes
        pod.placed = structs.replace(waiting.pod, node=judged.node.name, is_ready=True)
        if attempt and (attempt.claims.delayed or attempt.devices.are_any):
            after = attempt.placed_on(judged.node)
            taken = {name: getattr(after, name) for name in ("allocated", "taken_volumes", "chosen_nodes")}
            self.cluster = replace(self.cluster, **taken)
        if attempt and (attempt.gaps or judged.doubts):
            self.gaps |= dict.fromkeys([*attempt.gaps, *map(Gap, judged.doubts)])
        volumes = bool(waiting.pod.mounts), bool(attempt and attempt.claims.delayed)
        self.samples[wishes.scheduler, wishes.is_in_gang, waiting.unshown, volumes] = pod
        self.cluster.placement.move(come=[pod.placed])
        self._by_identity[id(pod.placed)] = pod

    def _preempt(self, pod: TrialPod) -> bool:
        waiting, lowest = pod.waiting, self.cluster.placement.lowest_priority
        if not waiting.wishes.may_preempt or lowest is None or lowest >= waiting.pod.priority:
            return False
        nodes = islice(self._search.with_lesser_pods(self._groups(pod), waiting.pod), _MOST_TRIED)
        attempt = Attempt(self.cluster, waiting)
        while judged := list(map(attempt.judge, islice(nodes, self._candidates))):
            self._search.work += 20 * len(judged)
            if (found := consider_preemption(self.cluster, waiting, judged)).node:
                for victim in [each for each in self.cluster.pods_on(found.node) if each.key in found.victims]:
                    if not victim.terminating:
                        self.preempted[self.replacements.owner(victim)] += 1
                        self.evict(victim, at_once=True)
                return self._place_among(pod, [SameNodes([self.cluster.nodes[found.node]], frozenset())])
        return False

    @property
    def _candidates(self) -> int:
        return _FEW_NODES if len(self.cluster.nodes) <= _FEW_NODES else _SOME_CANDIDATES


def sort_of(pod: TrialPod) -> object:
    """Pods of one sort fit the same nodes."""
    waiting, footprint = pod.waiting, pod.waiting.pod
    own = footprint.name if footprint.mounts or waiting.resource_claims else None
    return (
        id(waiting.wishes),
        id(footprint.labels),
        id(footprint.requests),
        footprint.priority,
        footprint.ports,
        pod.only_on,
        own,
    )
