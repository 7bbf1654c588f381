"""Whether the scheduler could make room for a pod by evicting less important ones, as DefaultPreemption decides it."""

from dataclasses import replace
from typing import Literal

from msgspec import Struct, structs

from pipeline.model.text import counted, listing
from pipeline.placement.attempt import Attempt, Judged
from pipeline.placement.filters.blockers import Blocker
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.pods import PodFootprint, Waiting
from pipeline.placement.objects.selectors import selects
from pipeline.placement.placement import sum_requests
from pipeline.placement.snapshot import Snapshot

# Besides resources, evicting a pod can satisfy these rules. The scheduler does not preempt for devices.
_CURABLE = ("port", "pod_count", "disk", "claim_in_use", "attach_limit", "skew", "anti_affinity", "repelled")
# Each trial runs all filters on one node. The scheduler too looks at only a part of a large cluster.
_MOST_TRIALS = 400
# Futile preemptions are bounded, because every node is judged again after each.
_MOST_FUTILE = 3


class Futile(Struct, frozen=True):
    """A preemption after which the pod still fits no node."""

    node: str
    victims: list[str]


class Preemption(Struct, frozen=True):
    outcome: Literal["nominated", "possible", "not_allowed", "no_victims", "would_not_help", "unknown"]
    summary: str
    node: str | None = None
    victims: list[str] = []
    # The futile preemptions that the scheduler does first, in order. The other fields tell what follows them.
    futile: list[Futile] = []


class _Candidate(Struct, frozen=True):
    node: str
    # The most important victim comes first.
    victims: list[PodFootprint]
    budgets_broken: int

    @property
    def harm(self) -> tuple[int, int, int, int, float]:
        """The scheduler's order of preference. A victim adds to the sum of priorities even if its own is negative."""
        first, priorities = self.victims[0], sum(pod.priority + 2**31 for pod in self.victims)
        return self.budgets_broken, first.priority, priorities, len(self.victims), -first.started


def consider_preemption(cluster: Snapshot, waiting: Waiting, nodes: list[Judged]) -> Preemption:
    """What preemption would do for a pod that fits no node."""
    if nominated := _as_nominated(cluster, waiting):
        return nominated
    futile: list[Futile] = []
    while node := (found := _next_choice(cluster, waiting, nodes)).node:
        victims = [pod for pod in cluster.pods_on(node) if pod.key in found.victims]
        # A preemption can be futile only if a victim is terminating already, so that the skew does not change.
        if not waiting.wishes.spread or not any(pod.terminating for pod in victims):
            break
        cluster = cluster.without(victims)
        nodes = list(map(Attempt(cluster, waiting).judge, cluster.nodes.values()))
        if any(not judged.blockers for judged in nodes):
            break
        if len(futile) == _MOST_FUTILE:
            found = Preemption("unknown", "It goes on preempting in vain, and was not followed further.")
            break
        futile.append(Futile(node, found.victims))
    return _after(futile, found) if futile else found


def _after(futile: list[Futile], found: Preemption) -> Preemption:
    first = ", then ".join(f"{listing(each.victims, 3)} on {each.node}" for each in futile)
    in_vain = f"The scheduler will first preempt {first} in vain: the skew already leaves out terminating pods."
    summary = f"{in_vain} After that, {found.summary[0].lower()}{found.summary[1:]}"
    return structs.replace(found, summary=summary, futile=futile)


def _next_choice(cluster: Snapshot, waiting: Waiting, nodes: list[Judged]) -> Preemption:
    pod = waiting.pod
    curable = [judged for judged in nodes if all(_is_curable(each, judged.node, pod) for each in judged.blockers)]
    if not curable:
        closest = [each for judged in nodes[:1] for each in judged.blockers]
        for_devices = any(each.rule == "devices" and not each.lasting for each in closest)
        why = "the scheduler does not preempt for devices" if for_devices else "no node is only held by other pods"
        return Preemption("would_not_help", f"Preemption cannot help: {why}.")
    if not waiting.wishes.may_preempt:
        return Preemption("not_allowed", "The pod cannot preempt: its preemptionPolicy is Never.")
    lowest = cluster.placement.lowest_priority
    lesser = {}
    for judged in curable if lowest is not None and lowest < pod.priority else ():
        if pods := [other for other in cluster.pods_on(judged.node.name) if other.priority < pod.priority]:
            lesser[judged.node.name] = pods
    if not lesser:
        why = f"no pod in its way has a priority below its {pod.priority}"
        return Preemption("no_victims", f"The pod cannot preempt: {why}.")
    hopeful = [judged for judged in curable if _frees_enough(cluster, pod, judged, lesser.get(judged.node.name, []))]
    return _Trials(cluster, waiting).best_of([(judged.node, lesser[judged.node.name]) for judged in hopeful])


def _as_nominated(cluster: Snapshot, waiting: Waiting) -> Preemption | None:
    if not (node := cluster.nodes.get(waiting.pod.node)):
        return None
    leaving = [other for other in cluster.pods_on(node.name) if other.terminating]
    if not leaving or not Attempt(cluster.without(leaving), waiting).fits(node):
        return None
    keys = sorted(other.key for other in leaving)
    victims = listing(keys, 3)
    summary = f"The pod only has to wait: it is nominated to {node.name}, where {victims} must first shut down."
    return Preemption("nominated", summary, node.name, keys)


def _is_curable(blocker: Blocker, node: CandidateNode, pod: PodFootprint) -> bool:
    if blocker.rule == "resource":
        return pod.requests[blocker.subject] <= node.allocatable.get(blocker.subject, 0)
    return blocker.rule in _CURABLE


def _frees_enough(cluster: Snapshot, pod: PodFootprint, judged: Judged, lesser: list[PodFootprint]) -> bool:
    """A quick test that spares most nodes a trial."""
    free, freed = cluster.free(judged.node, pod), sum_requests(lesser)
    short = (each.subject for each in judged.blockers if each.rule == "resource")
    return bool(lesser) and all(free[name] + freed.get(name, 0) >= pod.requests[name] for name in short)


class _Trials:
    def __init__(self, cluster: Snapshot, waiting: Waiting) -> None:
        self._cluster, self._waiting = cluster, waiting
        self._count = 0

    def best_of(self, hopeful: list[tuple[CandidateNode, list[PodFootprint]]]) -> Preemption:
        candidates, untried = [], len(hopeful)
        for node, lesser in hopeful:
            if self._count > _MOST_TRIALS:
                break
            untried -= 1
            if (candidate := self._candidate(node, lesser)) and candidate.victims:
                candidates.append(candidate)
        if not candidates and untried:
            tried = len(hopeful) - untried
            return Preemption("unknown", f"Preemption would not help on {tried} nodes; {untried:,} were not tried.")
        if not candidates:
            why = f"no node would fit the pod even without its pods of a priority below {self._waiting.pod.priority}"
            return Preemption("would_not_help", f"Preemption cannot help: {why}.")
        best = min(candidates, key=lambda candidate: candidate.harm)
        keys = [victim.key for victim in best.victims]
        summary = f"The pod can preempt{', for example,' if untried else ''} {listing(keys, 3)} on {best.node}"
        if best.budgets_broken:
            summary += f", though a disruption budget protects {counted(best.budgets_broken, 'pod')}"
        return Preemption("possible", f"{summary}.", best.node, keys)

    def _candidate(self, node: CandidateNode, lesser: list[PodFootprint]) -> _Candidate | None:
        """All less important pods are taken off, and then as many as possible are put back."""
        gone = {pod.key for pod in lesser}
        if not self._fits_without(gone, node):
            return None
        lesser = sorted(lesser, key=lambda pod: (-pod.priority, pod.started))
        protected = self._protected(lesser)
        for pod in sorted(lesser, key=lambda pod: pod.key not in protected):
            if self._fits_without(gone - {pod.key}, node):
                gone.remove(pod.key)
        return _Candidate(node.name, [pod for pod in lesser if pod.key in gone], len(gone & protected))

    def _fits_without(self, keys: set[str], node: CandidateNode) -> bool:
        self._count += 1
        cluster = self._cluster
        terminating = tuple(pod for pod in cluster.pods_on(node.name) if pod.terminating and pod.key in keys)
        trial = replace(cluster, removed=cluster.removed | keys, terminating_victims=terminating)
        return Attempt(trial, self._waiting).fits(node)

    def _protected(self, pods: list[PodFootprint]) -> set[str]:
        """The pods whose eviction would break a disruption budget, if the more important ones were evicted first."""
        protected: set[str] = set()
        for key, budget in self._cluster.disruption_budgets.items():
            namespace = key.partition("/")[0]
            nearby = (pod for pod in pods if pod.namespace == namespace and pod.name not in budget.disrupted)
            covered = [pod for pod in nearby if pod.labels and selects(budget.selector, pod.labels)]
            protected.update(pod.key for pod in covered[max(budget.allowed, 0) :])
        return protected
