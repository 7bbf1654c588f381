"""Plays a trial in several orders. It fits only if it does in all, and does not only if it does in none."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from pipeline.placement.filters.node_choice import is_in_service
from pipeline.placement.objects.nodes import CandidateNode, is_unreachable
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.pools.labels import pool_of
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.whatif.draining import Drain, cordoned
from pipeline.placement.whatif.growth import Growth, limits_by_pool, node_models
from pipeline.placement.whatif.losing import lose
from pipeline.placement.whatif.orders import Order
from pipeline.placement.whatif.play import Play
from pipeline.placement.whatif.pods import Owner, Replacements, TrialPod
from pipeline.placement.whatif.rollouts import Blueprint, DaemonKeeper, ReplicaKeeper
from pipeline.placement.whatif.search import NodeSorts
from pipeline.placement.whatif.trial import MOST_REPLICAS, BadTrial, DrainStop, Trial, is_meant, nodes_meant
from pipeline.placement.whatif.uncreated import uncreated_pods
from pipeline.placement.workloads.daemon_set import node_of

# Work is counted in filter runs and pods, not in time, so that the same input always gives the same answer.
EFFORT, _MOST_PLAYS = 30_000, 120
_LEAST_ASKED = 1_000


@dataclass
class Outcome:
    play: Play
    growth: Growth
    # By workload: how many pods it wants, and how many more of them lack a node than before.
    desired: dict[Owner, int]
    missing: dict[Owner, int]
    stops: list[DrainStop]

    @property
    def harm(self) -> int:
        return sum(self.missing.values()) + len(self.stops)


class Prediction:
    def __init__(self, cluster: Snapshot, trial: Trial) -> None:
        """Raises BadTrial."""
        self.before, self.trial = cluster, trial
        self._drained, self._lost = nodes_meant(cluster.nodes, trial.drains), nodes_meant(cluster.nodes, trial.losses)
        if large := [each.controller.key for each in trial.resizes if each.controller.replicas > MOST_REPLICAS]:
            raise BadTrial(f"{large[0]} would have more replicas than the limit of {MOST_REPLICAS:,}")
        self.replacements = Replacements(cluster)
        settled = _without_terminating(cluster)
        self._waited = self._waiting_already(settled)
        self.loss = lose(cordoned(settled, self._drained), self._lost)
        self.start = start = self.loss.cluster
        self.sorts = NodeSorts(start, (node for node in start.nodes.values() if not is_unreachable(node)))
        # A pod that waits is no part of a trial's placement, and a blueprint must know of it.
        with_waiting = replace(start, placement=start.placement.for_a_trial())
        with_waiting.placement.waiting = cluster.placement.waiting
        self.blueprints = [Blueprint(with_waiting, each, self.replacements) for each in trial.resizes]
        self._resized = {each.owner for each in self.blueprints}
        # These are found before any node is lost, since an evicted pod is replaced in its own right.
        uncreated = uncreated_pods(cluster, self.sorts, self.replacements)
        self._uncreated = [pod for pod in uncreated if pod.owner not in self._resized]
        self._waited.update(pod.owner for pod in self._uncreated)
        self._displaced = [self.replacements.of(pod) for pod in self.loss.evicted]
        # A pool or a zone that is emptied or lost gets no new node. A single node can be replaced by its like.
        labels = [each for each in (*trial.drains, *trial.losses) if "=" in each]
        spared = (node for node in cluster.nodes.values() if not any(is_meant(node, each) for each in labels))
        self.models, self.limits = node_models(cluster, spared), limits_by_pool(cluster, trial.trusted_namespaces)

    @cached_property
    def nodes_of_each_pool(self) -> list[CandidateNode]:
        """One that is in service, and one that is not."""
        return list({(pool_of(node), is_in_service(node)): node for node in self.start.nodes.values()}.values())

    def outcomes(self, show: Callable[[str], None], effort: int = EFFORT) -> list[Outcome]:
        found = [self.play(Order(0))]
        first = found[0].play
        cost = first.work + len(self._displaced) + len(self._uncreated) + len(self.start.nodes) // 10 + 1
        # The first order is the least favourable, so a failure in it has to be tried in another.
        least = 2 if found[0].harm and not self._is_bound_to_fail(found[0]) else 1
        movers = list(first.moved)
        for number in range(1, plays := max(min(effort // cost, _MOST_PLAYS), least) if movers else 1):
            show(f"{self.trial.title}: order {number + 1} of {plays}")
            found.append(self.play(Order(number, movers[number // 2 % len(movers)] if number % 2 == 0 else None)))
        return found

    def play(self, order: Order, growth: Growth | None = None, most_of: Owner | None = None) -> Outcome:
        """With `most_of`, that workload gets as many pods as there is room for."""
        play, growth = (
            Play(self.start, self.sorts, self.replacements, order),
            growth or Growth(self.models, self.limits),
        )
        self._submit_waiting(play, self._resized)
        for pod in self._uncreated:
            play.submit(pod.again())
        keepers = {}
        for each in sorted(self.blueprints, key=lambda each: not each.comes_first):
            keeper = keepers[each.owner] = self._keeper(each, play, is_greedy=each.owner == most_of)
            if each.comes_first and isinstance(keeper, ReplicaKeeper):
                play.run(growth)
                keeper.finish(play)
        for pod in self._displaced:
            if pod.owner not in keepers:
                # It takes the place in the quota of the pod that it replaces.
                play.submit(pod.again(takes_its_quota=True))
        drain = Drain(self._drained, self.before, is_only_change=not (keepers or self._lost))
        play.actors += [drain] * bool(self._drained)
        play.run(growth)
        # A placeholder is there to give way.
        pending = Counter(pod.owner for pod in play.pending if pod.waiting.pod.priority >= 0)
        pending.update(self.replacements.owner(pod) for pod, _ in self.loss.stranded)
        missing = dict(pending - self._waited) | {owner: each.desired - each.placed for owner, each in keepers.items()}
        desired = {owner: each.desired for owner, each in keepers.items()}
        return Outcome(play, growth, desired, {owner: n for owner, n in missing.items() if n > 0}, drain.stops)

    def most_replicas(self, owner: Owner) -> int:
        """The fewest that any of a few orders gives."""
        placed: list[int] = []
        while not placed or (len(placed) < 8 and sum(placed) < _LEAST_ASKED):
            outcome = self.play(Order(len(placed), owner), most_of=owner)
            placed.append(outcome.desired[owner] - outcome.missing.get(owner, 0))
        return min(placed)

    def _keeper(self, blueprint: Blueprint, play: Play, *, is_greedy: bool) -> ReplicaKeeper | DaemonKeeper:
        def is_away(node: str) -> bool:
            return is_unreachable(self.start.nodes.get(node))

        if blueprint.owner.kind == "DaemonSet":
            return DaemonKeeper(blueprint, play, is_away)
        desired = asked_for(blueprint.desired) if is_greedy else blueprint.desired
        return ReplicaKeeper(blueprint, play, desired, is_away, is_greedy=is_greedy)

    def _submit_waiting(self, play: Play, but_for: set[Owner]) -> None:
        for waiting in self.before.placement.waiting:
            if (owner := self.replacements.owner(waiting.pod)) not in but_for and not waiting.wishes.gates:
                pinned = node_of(waiting) if waiting.pod.belongs_to_node else None
                play.submit(TrialPod(waiting.with_pod(node=""), owner, None, pinned, is_created=True))

    def _waiting_already(self, cluster: Snapshot) -> Counter[Owner]:
        """The scheduler may refuse a pod for a rule that is not known here, and may not have tried another yet."""
        waiting: list[Waiting] = [each for each in self.before.placement.waiting if not each.wishes.gates]
        refused = Counter(self.replacements.owner(each.pod) for each in waiting if each.refusal and not each.pod.node)
        if refused.total() == len(waiting):
            return refused
        play = Play(cluster, NodeSorts(cluster, cluster.nodes.values()), self.replacements, Order(0))
        self._submit_waiting(play, set())
        play.run(lambda _: False)
        return refused | Counter(pod.owner for pod in play.pending if pod.owner not in play.preempted)

    def _is_bound_to_fail(self, outcome: Outcome) -> bool:
        """Whether no order could help: a pod has no node at all, or all the room that is left is too little."""
        pods = [pod for pod in outcome.play.pending if pod.owner in outcome.missing]
        if self.loss.stranded or any(not self.sorts.open_to(pod.waiting) for pod in pods):
            return True
        cluster = outcome.play.cluster
        nodes = [node for node in cluster.nodes.values() if not (node.cordoned or is_unreachable(node))]
        free = sum(node.allocatable.get("cpu", 0) - cluster.placement.used(node.name).get("cpu", 0) for node in nodes)
        return sum(pod.waiting.pod.requests.get("cpu", 0) for pod in pods) > free


def asked_for(desired: int) -> int:
    """The search for the most replicas ends here."""
    return min(max(2 * desired, _LEAST_ASKED), MOST_REPLICAS)


def _without_terminating(cluster: Snapshot) -> Snapshot:
    """A copy for a trial. A pod on a lost node cannot finish terminating."""
    placement = cluster.placement.for_a_trial()
    leaving = [pod for pods in placement.by_node.values() for pod in pods if pod.terminating]
    leaving = [pod for pod in leaving if not is_unreachable(cluster.nodes.get(pod.node))]
    placement.move(gone=leaving)
    return replace(cluster, placement=placement, released=frozenset(pod.key for pod in leaving))
