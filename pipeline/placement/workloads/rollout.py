"""Plays a workload's controller and the scheduler until every replica has a node or nothing moves any more.

Which node the scheduler prefers, and which old pod the controller deletes, cannot be foreseen. Where that can matter,
every order is tried, or in a large workload as many as the effort allows. One that gets stuck decides the outcome.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, islice
from zlib import crc32

from msgspec import structs

from pipeline.placement.attempt import Attempt
from pipeline.placement.objects.nodes import CandidateNode, is_unreachable
from pipeline.placement.objects.pods import PodFootprint, Waiting
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.workloads.controller_rules import DeploymentRules, PlayedPod, StatefulSetRules
from pipeline.placement.workloads.outcome import Effort, RolloutOutcome, Scenario
from pipeline.placement.workloads.replicas import ordinal_of
from pipeline.placement.workloads.templates import edited_like, in_revision, is_edited

# The most pending pods that one command names.
MOST_RECREATED = 50

_MOST_NODES_TRIED = 8
_MOST_REPLICAS = 2000
# Preparing the filters takes about as long as running them on this many nodes, and longer with many pods to count.
_PREPARATION, _PODS_PER_UNIT = 4, 12


@dataclass(frozen=True)
class _State:
    cluster: Snapshot
    replicas: tuple[PlayedPod, ...]


class _OutOfEffort(Exception):
    pass


class Rollout:
    def __init__(self, scenario: Scenario, nodes: list[CandidateNode], effort: Effort) -> None:
        """`nodes` are all that could take a pod of the template, now or once the workload's own pods have moved."""
        replicas, cluster, template = scenario.replicas, scenario.cluster, scenario.template
        self._workload, self._strategy, self._nodes, self._effort = replicas, scenario.strategy, nodes, effort
        self._is_edited = is_edited(replicas.current, template)
        self._template = in_revision(template, is_next=True) if self._is_edited else template
        self._is_stateful = replicas.kind == "StatefulSet" and replicas.controller is not None
        self._first_ordinal = replicas.controller.first_ordinal if replicas.controller else 0
        stranded = [pod for pod in replicas.terminating if _is_on_lost_node(pod, cluster)]
        self._rules: DeploymentRules | StatefulSetRules = DeploymentRules(replicas.desired, self._strategy)
        if self._is_stateful:
            ordinals = set(map(ordinal_of, stranded))
            self._rules = StatefulSetRules(replicas.desired, self._strategy, self._first_ordinal, ordinals)
        cluster = cluster.without(pod for pod in replicas.terminating if pod not in stranded)
        # The room that is reserved for a nominated replica can go to any other replica.
        cluster = replace(cluster, removed=cluster.removed | {each.pod.key for each in replicas.pending})
        self._start = _State(cluster, tuple(self._present()))
        self._is_replacing = any(each.is_old for each in self._start.replicas)
        self._next_node = 0
        self._preparation = _PREPARATION + self._pods_counted(cluster) // _PODS_PER_UNIT

    def play(self) -> RolloutOutcome:
        state = self._start
        try:
            state = self._created(state)
            while (following := next(self._following(state, most_nodes=1), None)) is not None:
                state = following
        except _OutOfEffort:
            return replace(self._outcome(state), is_cut_short=True)
        if not self._can_order_matter():
            return self._outcome(state)
        if not self._outcome(state).is_finished:
            return replace(self._outcome(state), depends_on_order=self._is_replacing)
        stuck = self._find_stuck()
        return replace(self._outcome(stuck), depends_on_order=True) if stuck else self._outcome(state)

    def _present(self) -> Iterator[PlayedPod]:
        workload = self._workload
        is_deployment = workload.kind == "Deployment" and workload.controller is not None
        for index, pod in enumerate(workload.running):
            number = ordinal_of(pod) if self._is_stateful else index
            is_old = self._is_outdated(pod) and self._strategy.type != "OnDelete"
            if is_old or self._is_stateful or workload.controller or workload.is_current(pod):
                yield PlayedPod(number, None, pod, is_old, workload.revisions.get(pod.owner_name, 0), pod.is_ready)
        for index, waiting in enumerate(workload.pending):
            pod = waiting.pod
            number = ordinal_of(pod) if self._is_stateful else len(workload.running) + index
            if not self._is_outdated(pod):
                yield PlayedPod(number, waiting, None)
            elif is_deployment:
                yield PlayedPod(number, waiting, None, True, workload.revisions.get(pod.owner_name, 0))
            elif index >= MOST_RECREATED:
                yield PlayedPod(number, waiting, None)
            elif not workload.controller:
                # Without its controller at hand, the pod itself shows best what its replacement will be.
                yield PlayedPod(number, edited_like(waiting, self._template), None)

    def _is_outdated(self, pod: PodFootprint) -> bool:
        return not self._is_kept_back(ordinal_of(pod)) and (self._is_edited or not self._workload.is_current(pod))

    def _is_kept_back(self, ordinal: int) -> bool:
        """Below its partition, a StatefulSet keeps the old template."""
        return self._is_stateful and ordinal - self._first_ordinal < self._strategy.partition

    def _created(self, state: _State) -> _State:
        if self._rules.desired > _MOST_REPLICAS:
            raise _OutOfEffort
        new = []
        for number in self._rules.to_create(state.replicas):
            model = self._workload.current if self._is_kept_back(number) else self._template
            name = f"{self._workload.name}-{number}" if self._is_stateful else f"{self._workload.name} (new {number})"
            new.append(PlayedPod(number, self._workload.another(model, name), None))
        return _State(state.cluster, (*state.replicas, *new)) if new else state

    def _following(self, state: _State, most_nodes: int) -> Iterator[_State]:
        for replica in self._rules.may_delete(state.replicas):
            self._spend(1 + len(state.replicas) // (4 * _PODS_PER_UNIT))
            cluster = state.cluster.without([replica.placed] if replica.placed else [])
            yield self._created(_State(cluster, tuple(each for each in state.replicas if each is not replica)))
        for replica, waiting in self._unlike_pending(state):
            self._spend(self._preparation + len(state.replicas) // _PODS_PER_UNIT)
            attempt = Attempt(state.cluster, waiting)
            for node in islice(self._fitting(attempt), most_nodes):
                cluster = attempt.placed_on(node)
                placed = structs.replace(replica, waiting=None, placed=cluster.added[-1])
                replicas = tuple(placed if each is replica else each for each in state.replicas)
                yield self._created(_State(cluster, replicas))

    def _unlike_pending(self, state: _State) -> list[tuple[PlayedPod, Waiting]]:
        """One pending pod of each sort. A StatefulSet's pods all differ if they have claims."""
        unlike: dict[object, tuple[PlayedPod, Waiting]] = {}
        for each in state.replicas:
            if waiting := each.waiting:
                claims = tuple(mount.claim for mount in waiting.pod.mounts if not mount.ephemeral)
                unlike.setdefault((each.is_old, each.revision, id(waiting.wishes), claims), (each, waiting))
        return list(unlike.values())

    def _fitting(self, attempt: Attempt) -> Iterator[CandidateNode]:
        """The nodes that fit. The search goes on after the node taken last, which skips those that are full."""
        start = self._next_node
        for offset in range(len(self._nodes)):
            index = (start + offset) % len(self._nodes)
            self._spend(1)
            if attempt.fits(self._nodes[index]):
                self._next_node = index + 1
                yield self._nodes[index]

    def _spend(self, amount: int) -> None:
        if not self._effort.spend(amount):
            raise _OutOfEffort

    def _pods_counted(self, cluster: Snapshot) -> int:
        template = self._template
        counted = sum(len(cluster.matching(term)) for term in (*template.wishes.affinity, *template.pod.anti_affinity))
        classes = {claim.storage_class for claim in cluster.claims_of(template) if not claim.bound}
        volumes = sum(len(cluster.storage.volumes_by_class.get(name, ())) for name in classes)
        return counted + volumes + len(template.wishes.spread) * len(cluster.nodes) // 1000

    def _can_order_matter(self) -> bool:
        """Whether order can matter. Equal pods that only take up room fill the same nodes in any order."""
        template = self._template
        has_rules = template.wishes.spread or template.wishes.affinity or template.pod.anti_affinity
        has_claims = template.pod.mounts or template.resource_claims
        to_place = self._rules.desired - self._count_placed(self._start)
        return self._is_replacing or (to_place > 1 and bool(has_rules or has_claims))

    def _find_stuck(self) -> _State | None:
        """A state in which the rollout is stuck. Each run starts from a choice that no earlier run has taken."""
        turns, seen = count(), set()

        def take_any(states: list[_State]) -> _State:
            # A checksum spreads the choices as chance would, and gives the same ones every time.
            return states.pop(crc32(b"%d" % next(turns)) % len(states))

        try:
            untried = [self._created(self._start)]
            while untried:
                state = take_any(untried)
                while (signature := self._signature(state)) not in seen:
                    seen.add(signature)
                    following = list(self._following(state, _MOST_NODES_TRIED))
                    if not following and not self._outcome(state).is_finished:
                        return state
                    if following := [each for each in following if self._signature(each) not in seen]:
                        state = take_any(following)
                        untried += following
        except _OutOfEffort:
            pass
        return None

    def _signature(self, state: _State) -> tuple[tuple[object, ...], ...]:
        def of(replica: PlayedPod) -> tuple[object, ...]:
            node = replica.placed.node if replica.placed else ""
            return replica.number if self._is_stateful else 0, replica.is_old, replica.revision, replica.is_ready, node

        return tuple(sorted(map(of, state.replicas)))

    def _count_placed(self, state: _State) -> int:
        return sum(each.placed is not None and not each.is_old for each in state.replicas)

    def _outcome(self, state: _State) -> RolloutOutcome:
        def old_running(of: _State) -> int:
            return sum(each.is_old and each.placed is not None for each in of.replicas)

        return RolloutOutcome(
            wanted=self._rules.desired,
            placed_before=self._count_placed(self._start),
            placed=self._count_placed(state),
            old_left=sum(each.is_old for each in state.replicas),
            replaced=max(old_running(self._start) - old_running(state), 0),
            cluster=state.cluster,
            stuck=[waiting for replica, waiting in self._unlike_pending(state) if not replica.is_old],
        )


def _is_on_lost_node(pod: PodFootprint, cluster: Snapshot) -> bool:
    return is_unreachable(cluster.nodes.get(pod.node))
