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

# The rules that evicting a pod can satisfy. Devices are not among them: the scheduler does not preempt for them.
_CURABLE = (
    "port",
    "pod_count",
    "resource",
    "disk",
    "claim_in_use",
    "attach_limit",
    "skew",
    "anti_affinity",
    "repelled",
)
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
    summary = (
        f"The scheduler will first preempt {first} in vain: the skew already leaves out terminating pods. "
        f"After that, {found.summary[0].lower()}{found.summary[1:]}"
    )
    return structs.replace(found, summary=summary, futile=futile)


def _next_choice(cluster: Snapshot, waiting: Waiting, nodes: list[Judged]) -> Preemption:
    pod = waiting.pod
    curable = [judged for judged in nodes if all(_is_curable(each, judged.node, pod) for each in judged.blockers)]
    if not curable:
        for_devices = any(
            each.rule == "devices" and not each.lasting for judged in nodes[:1] for each in judged.blockers
        )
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
        return Preemption(
            "no_victims", f"The pod cannot preempt: no pod in its way has a priority below its {pod.priority}."
        )
    hopeful = [judged for judged in curable if _frees_enough(cluster, pod, judged, lesser.get(judged.node.name, []))]
    return _best_of(_Trials(cluster, waiting), [(judged.node, lesser[judged.node.name]) for judged in hopeful], pod)


def _as_nominated(cluster: Snapshot, waiting: Waiting) -> Preemption | None:
    if not (node := cluster.nodes.get(waiting.pod.node)):
        return None
    leaving = [other for other in cluster.pods_on(node.name) if other.terminating]
    if not leaving or not Attempt(cluster.without(leaving), waiting).fits(node):
        return None
    keys = sorted(other.key for other in leaving)
    summary = (
        f"The pod only has to wait: it is nominated to {node.name}, where {listing(keys, 3)} must first shut down."
    )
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
        self.count = 0

    def candidate(self, node: CandidateNode, lesser: list[PodFootprint]) -> _Candidate | None:
        """All less important pods are taken off, and then as many as possible are put back."""
        gone = {pod.key for pod in lesser}
        if not self._fits_without(gone, node):
            return None
        lesser = sorted(lesser, key=_importance)
        protected = self._protected(lesser)
        for pod in sorted(lesser, key=lambda pod: pod.key not in protected):
            if self._fits_without(gone - {pod.key}, node):
                gone.remove(pod.key)
        return _Candidate(node.name, [pod for pod in lesser if pod.key in gone], len(gone & protected))

    def _fits_without(self, keys: set[str], node: CandidateNode) -> bool:
        self.count += 1
        cluster = self._cluster
        terminating = tuple(pod for pod in cluster.pods_on(node.name) if pod.terminating and pod.key in keys)
        trial = replace(cluster, removed=cluster.removed | keys, terminating_victims=terminating)
        return Attempt(trial, self._waiting).fits(node)

    def _protected(self, pods: list[PodFootprint]) -> set[str]:
        """The pods whose eviction would break a disruption budget, if the more important ones were evicted first."""
        protected: set[str] = set()
        for key, budget in self._cluster.policies.disruption_budgets.items():
            namespace = key.partition("/")[0]
            labelled = (pod for pod in pods if pod.namespace == namespace and pod.labels)
            covered = [
                pod for pod in labelled if selects(budget.selector, pod.labels) and pod.name not in budget.disrupted
            ]
            protected.update(pod.key for pod in covered[max(budget.allowed, 0) :])
        return protected


def _importance(pod: PodFootprint) -> tuple[int, float]:
    return -pod.priority, pod.started


def _best_of(trials: _Trials, hopeful: list[tuple[CandidateNode, list[PodFootprint]]], pod: PodFootprint) -> Preemption:
    candidates, tried = [], 0
    for node, lesser in hopeful:
        if trials.count > _MOST_TRIALS:
            break
        tried += 1
        if (candidate := trials.candidate(node, lesser)) and candidate.victims:
            candidates.append(candidate)
    if not candidates and tried < len(hopeful):
        return Preemption(
            "unknown", f"Preemption would not help on {tried} nodes; {len(hopeful) - tried:,} were not tried."
        )
    if not candidates:
        why = f"no node would fit the pod even without its pods of a priority below {pod.priority}"
        return Preemption("would_not_help", f"Preemption cannot help: {why}.")
    best = min(candidates, key=lambda candidate: candidate.harm)
    keys = [victim.key for victim in best.victims]
    breaking = (
        f", though a disruption budget protects {counted(best.budgets_broken, 'pod')}" if best.budgets_broken else ""
    )
    example = ", for example," if tried < len(hopeful) else ""
    summary = f"The pod can preempt{example} {listing(keys, 3)} on {best.node}{breaking}."
    return Preemption("possible", summary, best.node, keys)
