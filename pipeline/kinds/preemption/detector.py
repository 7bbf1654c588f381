"""Pods that the scheduler evicts for others. That is ordinary, unless the victims then wait, or it goes on and on."""

from typing import ClassVar

from msgspec import field

from pipeline.episodes.detector import Detector, DetectorState
from pipeline.episodes.episode import Episode
from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix, Subject
from pipeline.model.dictionaries import remember
from pipeline.model.kinds import Advice, CauseSpec, Facts, Finding, KindSpec, Link, Scope
from pipeline.model.observations import Excerpt, PodPreempted
from pipeline.model.text import counted, listing
from pipeline.model.times import MINUTE, describe_duration
from pipeline.model.workloads import Workload
from pipeline.state.intervals import Intervals

# Evictions that are this close together are one wave.
_ONE_WAVE = 15.0
# A wave within this time of the last is more of the same, and a victim's successor is refused within it.
_ONE_EPISODE = 10 * MINUTE
_MOST_VICTIMS = 1_000
_MOST_NAMES = 20


class PreemptionFacts(Facts, kw_only=True):
    preemptor: str | None
    victims: list[str]
    victim_count: int
    waves: int
    # The victims' workloads whose pods wait now. Once it has ended, all that did.
    workloads: list[str]


EVICTED = CauseSpec("evicted", "Pods were preempted")
STORM = CauseSpec("storm", "Pods are preempted again and again")
KIND = KindSpec(
    "preemption",
    (EVICTED, STORM),
    PreemptionFacts,
    links=(Link("failed_scheduling", ("preemption",), same="workloads", after=0, before=5),),
    is_limited=True,
    lists_diagnosed_workloads=True,
)


class Evictions(Episode, kw_only=True, omit_defaults=True):
    """Its workloads are the victims'."""

    preemptor: Workload | None = None
    # Only the events of the victims' namespace name it.
    is_hearsay: bool = False
    # The preemptor's pod, for as long as there was only one.
    preemptor_pod: str | None = None
    waves: Intervals = field(default_factory=Intervals)
    # When each was evicted, by its key.
    victims: dict[str, float] = {}
    victim_count: int = 0
    # The workloads whose pods were refused after the eviction, and when the last of those stopped waiting.
    displaced: list[Workload] = []
    displaced_until: float = 0.0

    def takes(self, preemptor: Workload | None, victim: Workload, time: float) -> bool:
        """Jobs with new names can evict one workload again and again. An event speaks only for its own namespace."""
        is_near = self.started - _ONE_EPISODE <= time <= self.updated + _ONE_EPISODE
        is_same = preemptor == self.preemptor or victim in self.workloads.values()
        return is_near and is_same and all(each.namespace == victim.namespace for each in self.workloads.values())


class PreemptionDetector(Detector[Evictions]):
    kind: ClassVar = KIND
    reads: ClassVar = (PodPreempted,)
    state: DetectorState[Evictions]

    def observe(self, observation: PodPreempted, excerpt: Excerpt) -> None:
        cluster, time, key = self.cluster, excerpt.time, observation.victim.key
        if self.policy.ignores(victim := cluster.pods.workload(observation.victim)):
            return
        if victim.key in cluster.pods.placeholders:
            return
        by = observation.preemptor and cluster.nominations.named(observation.preemptor)
        preemptor = cluster.pods.workload(by) if by else None
        known = (each for each in reversed(self.store.episodes.values()) if each.takes(preemptor, victim, time))
        namespace = victim.namespace or ""
        group = (preemptor or victim).key + (f" in {namespace}" if observation.is_hearsay else "")
        new = Evictions(group=group, namespace=namespace, started=time, updated=time, preemptor=preemptor)
        if (episode := next(known, None) or self.store.add(new)) is None:
            return
        pod = by.key.strip("/") if by else None
        episode.preemptor_pod = pod if not episode.victims or pod == episode.preemptor_pod else None
        # A StatefulSet's pod can be evicted again under its name.
        if abs(time - episode.victims.get(key, 0.0)) > _ONE_WAVE:
            episode.victim_count += 1
        remember(episode.victims, key, max(time, episode.victims.get(key, time)), _MOST_VICTIMS)
        episode.started, episode.updated = min(episode.started, time), max(episode.updated, time)
        episode.waves.add(time, _ONE_WAVE)
        episode.evidence.add(excerpt)
        episode.is_hearsay |= observation.is_hearsay
        self.store.add_workload(episode, victim)
        self.store.touch(episode)

    def judge(self, episode: Evictions) -> Finding:
        cluster = self.cluster
        is_by_design = all(each.key in cluster.pods.placeholders for each in episode.workloads.values())
        # The event that gives a UID can come before the pod's nomination.
        if episode.preemptor and (pod := cluster.nominations.by_uid.get(episode.preemptor.name or "")):
            episode.preemptor, episode.preemptor_pod = cluster.pods.workload(pod), episode.preemptor_pod and pod.key
        if waiting := self._waiting(episode):
            episode.displaced += [workload for workload in waiting if workload not in episode.displaced]
            episode.displaced_until = cluster.now(episode.updated)
        is_over = not waiting and cluster.is_over(episode.updated, _ONE_EPISODE)
        episode.end_at(max(episode.updated, episode.displaced_until) if is_over else None)
        by, is_storm = episode.preemptor, len(episode.waves.starts) >= self.policy.storm_waves and not is_by_design
        if by and by.namespace != episode.namespace and episode.is_hearsay:
            # The alert must not be addressed to a namespace on another's word.
            by = next(iter(episode.workloads.values()))
        return Finding(
            STORM.name if is_storm else EVICTED.name,
            "warning" if is_storm else "info",
            Subject(by.kind or "Workload", by.namespace, by.name) if by else Subject("Pod"),
            scope=Scope(workloads=tuple(episode.displaced)),
            can_explain=True,
        )

    def labels(self, episode: Evictions) -> dict[str, str]:
        """Those of the victims, whose team it is that waits."""
        return self.cluster.labels_of(episode.workloads.values())

    def advise(self, episode: Evictions, finding: Finding) -> Advice:
        waiting = self._waiting(episode) if episode.is_open else episode.displaced
        facts = PreemptionFacts(
            preemptor=episode.preemptor.key.strip("/") if episode.preemptor else None,
            victims=[victim.strip("/") for victim in episode.victims][:_MOST_NAMES],
            victim_count=episode.victim_count,
            waves=len(episode.waves.starts),
            workloads=[workload.key.strip("/") for workload in waiting][:_MOST_NAMES],
        )
        is_a_problem = finding.cause == STORM.name or bool(waiting)
        return Advice(_summary(episode, facts), _fixes(episode, is_a_problem=is_a_problem), facts)

    def _waiting(self, episode: Evictions) -> list[Workload]:
        """A workload that waited before it lost a pod has a problem of its own."""
        first, last, refused_since = episode.started - 5, episode.updated + _ONE_EPISODE, self.cluster.refused_since
        return [each for each in episode.workloads.values() if any(first <= at <= last for at in refused_since(each))]


def _summary(episode: Evictions, facts: PreemptionFacts) -> str:
    workloads = listing(workload.key.strip("/") for workload in episode.workloads.values())
    who = episode.preemptor_pod or facts.preemptor or "a pod of higher priority"
    span = describe_duration(episode.updated - episode.started)
    waves = f" in {facts.waves} waves over {span}" if facts.waves > 1 else ""
    victims = f"{counted(facts.victim_count, 'pod')} of {workloads}"
    opening = f"The scheduler evicted {victims}{waves}, to make room for {who}."
    then = "Now {} cannot be placed again." if episode.is_open else "Then {} could not be placed again."
    return f"{opening} {then.format(listing(facts.workloads))}" if facts.workloads else opening


def _fixes(episode: Evictions, *, is_a_problem: bool) -> list[Fix]:
    if not is_a_problem:
        return [Fix("Nothing needs doing: this is how priority works, and no victim waits for a node.")]
    namespace = episode.preemptor and episode.preemptor.namespace
    columns = "custom-columns=NAME:.metadata.name,CLASS:.spec.priorityClassName,PRIORITY:.spec.priority"
    show = kubectl("get", "pods", all_namespaces=not namespace, output=columns, namespace=namespace)
    lower = "If it should not evict these, give the preemptor a lower priority, or preemptionPolicy: Never."
    return [Fix("Add nodes: the cluster has no room for both the preemptor and its victims."), Fix(lower, show)]
