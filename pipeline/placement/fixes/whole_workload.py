"""From plans that place one pod to changes that place all replicas and let the rollout finish."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from pipeline.placement.attempt import Attempt, Judged, closest_first
from pipeline.placement.filters.blockers import ROOM_RULES
from pipeline.placement.filters.node_choice import is_open_to
from pipeline.placement.fixes import room_remedies
from pipeline.placement.fixes.change import WorkloadChange
from pipeline.placement.fixes.new_node import another_like
from pipeline.placement.fixes.plan import HARMFUL, Cost, Plan
from pipeline.placement.fixes.search import MOST_PLANS, find_plans
from pipeline.placement.fixes.template import Template
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.pools.mishaps import came_later
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.workloads.daemon_set import node_of, play_daemon_set
from pipeline.placement.workloads.outcome import Effort, RolloutOutcome
from pipeline.placement.workloads.replicas import Replicas
from pipeline.placement.workloads.rollout import Rollout
from pipeline.placement.workloads.templates import is_edited

# The effort for one fix. In a large cluster, less of it is left once every node has been judged.
MOST_EFFORT, _LEAST_EFFORT = 14_000, 3_000
_EFFORT_OF_A_TRY = 8
_MOST_ROUNDS = 12
_TRIES_TO_GO_ON = 40
_NODES_TO_GO_ON = 20
_MOST_RIVALS, _MOST_LOOKED_AT = 20, 500
# A node that one of these rules blocks stays blocked, whatever happens on other nodes.
_LOCAL_RULES = frozenset(["cordon", "taint", "label", "port", "resource", "pod_count", "devices", "feature"])


# These steps change the workload, or another pool's node, in place of giving the workload's own nodes more room.
_WORKAROUNDS = frozenset(
    [Cost.LOWER_REQUEST, Cost.TOLERATE, Cost.DROP_SELECTOR, Cost.ADD_LABEL, Cost.CHANGE_LABEL, Cost.ALLOW_UNAVAILABLE]
)


@dataclass(frozen=True)
class Played:
    change: WorkloadChange
    outcome: RolloutOutcome
    # The change would be enough, if so many pods of other workloads did not wait for the same room.
    rivals: int = 0
    # It has the pod tolerate a taint of nodes that it did not ask for.
    takes_reserved_nodes: bool = False

    @property
    def progress(self) -> tuple[bool, int]:
        return self.outcome.is_finished, self.outcome.placed - self.outcome.wanted


class Fixer:
    def __init__(self, replicas: Replicas, template: Template, nodes: list[Judged], effort: int) -> None:
        """`nodes` are judged for `replicas.current`, closest to fitting first."""
        self._cluster, self._replicas, self._template, self._nodes = replicas.cluster, replicas, template, nodes
        self._own_nodes = {pod.node for pod in (*replicas.running, *replicas.terminating)}
        self._most_effort, self._effort = effort, Effort(0)

    def changes(self) -> list[Played]:
        """The changes, least harmful first. Among those, the ones that are enough come first."""
        nothing = WorkloadChange(self._replicas, self._cluster, self._replicas.current, self._replicas.strategy)
        starts = [nothing, *map(nothing.with_plan, self._first_plans())]
        played = [self._complete(change) for change in starts]
        useful = [each for each in played if self._is_useful(each)]
        chosen: list[Played] = []
        for each in sorted(useful, key=lambda each: (not each.outcome.is_finished, each.change.cost)):
            # A change with more steps is no new choice unless it gets the workload further.
            if not any(other.change.kinds <= each.change.kinds and other.progress >= each.progress for other in chosen):
                chosen.append(each)
        checked = [
            replace(each, rivals=self._rivals(each), takes_reserved_nodes=self._takes_reserved_nodes(each.change))
            for each in chosen[:MOST_PLANS]
        ]
        return sorted(checked, key=self._rank)

    def _rank(self, played: Played) -> tuple[bool, ...]:
        """A change is undone first, then room is added, and only then is the workload changed."""
        change = played.change
        lacks_only_room = any(all(each.rule in ROOM_RULES for each in n.blockers) for n in self._nodes if n.is_suitable)
        is_workaround = played.takes_reserved_nodes or (lacks_only_room and not change.kinds.isdisjoint(_WORKAROUNDS))
        is_undone = Cost.UNDO in change.kinds and not is_workaround
        # A pod that asks for so much less than it was meant to have is unlikely to work.
        asked = change.replicas.current.pod.requests.items()
        is_starved = any(4 * change.template.pod.requests.get(name, 0) < amount for name, amount in asked)
        is_harmful = change.is_harmful or is_starved
        return is_harmful, not is_undone, not played.outcome.is_finished, is_workaround, played.rivals > 0

    def _takes_reserved_nodes(self, change: WorkloadChange) -> bool:
        """A pod has asked for a tainted node if only such nodes have its labels or its devices."""
        if Cost.TOLERATE not in change.kinds:
            return False
        is_late = any(
            came_later(self._cluster, plan.node, taint) for plan in change.plans for taint in plan.node.taints
        )
        if is_late or not change.kinds.isdisjoint([Cost.DROP_SELECTOR, Cost.ADD_LABEL, Cost.CHANGE_LABEL]):
            return True

        def is_asked_for(judged: Judged) -> bool:
            lasting = (each for each in judged.blockers if each.lasting)
            return all(each.rule == "resource" and "/" not in each.subject for each in lasting)

        return any(map(is_asked_for, self._nodes))

    def _first_plans(self) -> list[Plan]:
        cluster, replicas = self._cluster, self._replicas
        plans = find_plans(self._template, cluster, replicas.current, self._nodes)
        if replicas.running and replicas.strategy.type != "OnDelete":
            # A rollout frees the room of the workload's own pods, which opens other ways.
            emptied = cluster.without(replicas.running)
            nodes = [judged.node for judged in self._nodes if judged.node.name in self._own_nodes][:_NODES_TO_GO_ON]
            judged = closest_first(map(Attempt(emptied, replicas.current).judge, nodes))
            blocked = [each for each in judged if each.blockers]
            known = {plan.kinds for plan in plans}
            kinds = frozenset(Cost) - {Cost.ADD_NODE}
            further = find_plans(self._template, emptied, replicas.current, blocked, _TRIES_TO_GO_ON, kinds)
            plans += [plan for plan in further if plan.kinds not in known][:2]
        return [plan for plan in plans if plan.kinds]

    def _is_useful(self, played: Played) -> bool:
        outcome = played.outcome
        if not played.change.kinds:
            return outcome.is_finished and self._has_outdated_pending()
        return outcome.is_finished or outcome.is_cut_short or outcome.placed > outcome.placed_before

    def _has_outdated_pending(self) -> bool:
        """Whether a pending pod of an old template stays, because its controller does not replace it by itself."""
        replicas = self._replicas
        is_kept = replicas.kind == "StatefulSet" or replicas.strategy.type == "OnDelete"
        is_any_outdated = not all(replicas.is_current(each.pod) for each in replicas.pending)
        return is_kept and replicas.written is not None and is_any_outdated

    def _complete(self, change: WorkloadChange) -> Played:
        """Adds steps for as long as each gets the workload further."""
        self._effort = Effort(max(self._most_effort - 3 * len(self._nodes), _LEAST_EFFORT))
        best = self._play(change)
        for _ in range(_MOST_ROUNDS):
            if best.outcome.is_finished or best.outcome.is_cut_short:
                break
            tried = (self._play(longer) for longer in self._longer(best) if self._effort.left > 0)
            if (better := next((each for each in tried if each.progress > best.progress), None)) is None:
                break
            best = better
        return best

    def _play(self, change: WorkloadChange) -> Played:
        replicas = self._replicas
        if change.strategy.is_paused and (replicas.old_running or is_edited(replicas.current, change.template)):
            # A paused Deployment replaces no pod.
            change = change.with_strategy(Cost.RESUME, "resume the paused rollout", is_paused=False)
        if replicas.kind == "DaemonSet":
            return Played(change, play_daemon_set(change, self._effort))
        return Played(change, Rollout(change, self._hopeful_nodes(change), self._effort).play())

    def _hopeful_nodes(self, change: WorkloadChange) -> list[CandidateNode]:
        """The nodes to try. A node is left out if a rule that the change does not touch has blocked it before."""
        before, after = self._replicas.current.wishes, change.template.wishes
        rules = set(_LOCAL_RULES)
        if before.tolerations != after.tolerations:
            rules -= {"cordon", "taint"}
        if (before.node_selector, before.node_affinity) != (after.node_selector, after.node_affinity):
            rules -= {"label"}
        if before.demand != after.demand:
            rules -= {"port", "resource", "devices"}
        if self._replicas.running and (self._replicas.current.resource_claims or change.cluster.released):
            rules -= {"devices"}
        touched = dict.fromkeys(plan.node.name for plan in change.plans)
        blocked_by = {judged.node.name: {blocker.rule for blocker in judged.blockers} for judged in self._nodes}
        hopeful = [name for name, broken in blocked_by.items() if name in self._own_nodes or rules.isdisjoint(broken)]
        return [change.cluster.nodes[name] for name in touched | dict.fromkeys(hopeful)]

    def _longer(self, played: Played) -> Iterator[WorkloadChange]:
        """The change with one more step. Steps of its own kinds come first, so that each fix stays one idea."""
        change, outcome = played.change, played.outcome
        is_daemon_set = self._replicas.kind == "DaemonSet"
        if change.kinds and not is_daemon_set:
            yield from self._more_new_nodes(played)
        if Cost.LOWER_REQUEST in change.kinds and not is_daemon_set:
            yield from self._lower_requests(change)
        if change.kinds:
            yield from self._going_on(played, change.kinds)
        if outcome.old_left:
            yield from change.with_looser_strategies()
        if change.kinds:
            yield from self._going_on(played, frozenset(Cost).difference(HARMFUL, [Cost.ADD_NODE]) | change.kinds)

    def _more_new_nodes(self, played: Played) -> Iterator[WorkloadChange]:
        """Adds a node for each replica left, unless replicas need other zones or can take the room of old pods."""
        change, outcome = played.change, played.outcome
        count = outcome.wanted - outcome.placed
        last = change.plans[-1] if change.plans else None
        if last and last.node.is_new and not outcome.old_left and not change.template.wishes.spread:
            if not self._effort.spend(count * (1 + len(change.cluster.nodes) // 1000)):
                return
            for _ in range(count):
                change = change.with_plan(another_like(last, change.cluster))
            yield change

    def _lower_requests(self, change: WorkloadChange) -> Iterator[WorkloadChange]:
        """Lowers requests until all replicas fit side by side, and then further, to leave room for a surge."""
        replicas, template = self._replicas, change.template
        stay = replicas.strategy.type == "OnDelete"
        cluster = change.cluster.without(replicas.terminating if stay else [*replicas.running, *replicas.terminating])
        count = replicas.desired - (len(replicas.running) if stay else 0)
        attempt = Attempt(cluster, template)
        judged = map(attempt.judge, self._hopeful_nodes(change)[: count + _NODES_TO_GO_ON])
        nodes = [each.node for each in judged if all(blocker.rule in ("resource", "skew") for blocker in each.blockers)]
        self._effort.spend(len(nodes))
        for slots in (count, count + 1, count * 3 // 2 + 1, count * 2 + 2, count * 4) if nodes else ():
            start = Plan(cluster, template, nodes[0], self._template)
            if (plan := room_remedies.lower_for(start, nodes, slots)).steps:
                yield change.with_plan(plan)

    def _going_on(self, played: Played, kinds: frozenset[Cost]) -> Iterator[WorkloadChange]:
        """Adds a plan for a pod that the change leaves without a node."""
        cluster = played.outcome.cluster
        touched = [plan.node.name for plan in played.change.plans if not plan.node.is_new]
        untouched = (judged.node.name for judged in self._nodes if judged.node.name not in touched)
        own = sorted(self._own_nodes)[:_NODES_TO_GO_ON]
        names = dict.fromkeys([*touched[-3:], *islice(untouched, _NODES_TO_GO_ON), *own])
        for waiting in played.outcome.stuck[:6]:
            chosen = [node_of(waiting) or ""] if waiting.pod.belongs_to_node else names
            nodes = [cluster.nodes[name] for name in chosen if name in cluster.nodes]
            if not self._effort.spend(len(nodes) + _EFFORT_OF_A_TRY * (1 + len(cluster.nodes) // 100)):
                return
            judged = closest_first(map(Attempt(cluster, waiting).judge, nodes))
            tries = max(_TRIES_TO_GO_ON - len(cluster.nodes) // 100, 6)
            for plan in find_plans(self._template, cluster, waiting, judged, tries, kinds)[:2]:
                if plan.kinds:
                    yield played.change.with_plan(plan)

    def _rivals(self, played: Played) -> int:
        """How many other pending pods could get first to the room that the change needs."""
        change = played.change
        if not played.outcome.is_finished:
            return 0
        # A plan that only edits the pod makes no new room.
        opening = [
            plan for plan in change.plans if plan.node.is_new or {step.action for step in plan.steps} - {"edit_pod"}
        ]
        cluster, count = self._with_rivals(change, change.cluster, [plan.node.name for plan in opening])
        if count:
            self._effort = Effort(_LEAST_EFFORT)
            outcome = self._play(replace(change, cluster=cluster)).outcome
            if not outcome.is_finished and not outcome.is_cut_short:
                return count
        # A rollout goes on in the room that its old pods leave, and a pod that has waited for longer gets that first.
        if played.outcome.replaced and not any(plan.node.is_new for plan in change.plans):
            emptied = change.cluster.without(self._replicas.running)
            return self._with_rivals(change, emptied, sorted(self._own_nodes))[1]
        return 0

    def _with_rivals(self, change: WorkloadChange, cluster: Snapshot, names: list[str]) -> tuple[Snapshot, int]:
        """The cluster once other workloads' refused pods have taken what they can of these nodes, and their number."""
        nodes = [cluster.nodes[name] for name in dict.fromkeys(names) if name in cluster.nodes][:_NODES_TO_GO_ON]
        own, count = {each.pod.key for each in self._replicas.pending}, 0
        refused = (each for each in cluster.placement.waiting if each.refusal is not None and each.pod.key not in own)
        rivals = (each for each in refused if each.pod.priority >= change.template.pod.priority)
        # A pod that can use none of the nodes costs little to pass over.
        rivals = (each for each in islice(rivals, _MOST_LOOKED_AT) if any(is_open_to(each.wishes, n) for n in nodes))
        for rival in islice(rivals, _MOST_RIVALS if len(cluster.nodes) < 500 else 3) if nodes else ():
            attempt = Attempt(cluster, rival)
            if node := next(filter(attempt.fits, nodes), None):
                cluster, count = attempt.placed_on(node), count + 1
        return cluster, count
