"""Ready nodes that keep several workloads waiting for one reason. It is the one alert for them all."""

from math import inf
from typing import ClassVar

from pipeline.episodes.detector import Detector, DetectorState
from pipeline.episodes.episode import Episode
from pipeline.episodes.evidence import EvidenceSample
from pipeline.episodes.obstacles import workload_names
from pipeline.kinds.pool_blocked import advice
from pipeline.model.changes import change_facts
from pipeline.model.diagnosis import Subject
from pipeline.model.kinds import Advice, CauseSpec, Finding, KindSpec, Link, Scope
from pipeline.model.observations import Excerpt, Observation
from pipeline.model.records import PoolBlock, PoolBlocks, PoolCheck
from pipeline.model.text import listing, pool_name
from pipeline.model.times import later_of
from pipeline.model.workloads import Workload
from pipeline.state.cluster import RefusedWorkload

_MOST_WAITED = 500

_OF_ROOM = ("pool_blocked/full", "pool_blocked/pod_limit")
_OF_A_CHANGE = tuple(f"pool_blocked/{cause}" for cause in ("tainted", "relabelled", "devices_lost", "not_initialized"))

KIND = KindSpec(
    "pool_blocked",
    (
        CauseSpec("full", "A node pool is full"),
        CauseSpec("pod_limit", "A node pool is at its pod limit"),
        CauseSpec("tainted", "A new taint keeps pods off a node pool"),
        CauseSpec("relabelled", "A node pool has lost a label that pods select"),
        CauseSpec("devices_lost", "A node pool offers none of its devices"),
        CauseSpec("not_initialized", "New nodes keep their start-up taint"),
    ),
    advice.PoolFacts,
    fleet_key=lambda _, facts: facts.scope,
    links=(
        # The collector has compared the pods with the nodes as they are now, so times do not matter.
        Link("failed_scheduling", ("pool_blocked",), same="workloads", after=5, before=inf),
        # An autoscaler copies a pool's present nodes, and so finds that new ones would not suit either.
        Link("scale_up_blocked", _OF_A_CHANGE, same="workloads", after=5, before=inf),
        *(
            Link(effect, ("nodes_unavailable", "scale_up_blocked", "preemption"), same="workloads", after=5, before=inf)
            for effect in _OF_ROOM
        ),
    ),
    is_limited=True,
    lists_diagnosed_workloads=True,
)


class BlockedPool(Episode, kw_only=True, omit_defaults=True):
    """Its group is the collector's key for the block, and its workloads are those that wait for it."""

    latest: PoolBlock
    # All that have waited, by their keys.
    waited: dict[str, Workload] = {}


class PoolState(DetectorState[BlockedPool], omit_defaults=True):
    reported_at: float = 0.0


class PoolDetector(Detector[BlockedPool]):
    kind: ClassVar = KIND
    reads: ClassVar = (PoolBlocks,)
    follows: ClassVar = (PoolCheck,)
    state: PoolState

    def observe(self, observation: Observation, excerpt: Excerpt) -> None:
        if isinstance(observation, PoolBlocks) and observation.time >= self.state.reported_at:
            self._note_report(observation)
        elif isinstance(observation, PoolCheck):
            for episode in self.store.open_episodes():
                change = self.store.add_workload if episode.group == observation.block else self.store.drop_workload
                change(episode, observation.workload)

    def _note_report(self, report: PoolBlocks) -> None:
        time, before = report.time, {episode.group: episode for episode in self.store.open_episodes()}
        self.state.reported_at = time if report.blocks or before else 0.0
        for block in report.blocks:
            new = BlockedPool(group=block.key, started=time, updated=time, latest=block)
            if episode := before.pop(block.key, None) or self.store.add(new):
                episode.take("open")
                episode.updated, episode.latest = episode.updated if block == episode.latest else time, block
        for episode in () if report.is_partial else before.values():
            self.end(episode, "recover", later_of(episode.updated, time))

    def forget_before(self, time: float) -> None:
        """A collector repeats its report every few minutes. One that has stopped doing so vouches for nothing."""
        if self.state.reported_at < time:
            for episode in self.store.open_episodes():
                self.end(episode, "expire", later_of(episode.updated, self.cluster.clock))
            self.state.reported_at = 0.0

    def judge(self, episode: BlockedPool) -> Finding | None:
        refused, block = self._refused(episode), episode.latest
        if episode.publication is None:
            if not (episode.is_open and self._is_shared(refused)):
                return None
            episode.started = min(each.since for each in refused)
            episode.evidence = EvidenceSample(self._evidence(block, episode.started, refused))
        if len(episode.waited) < _MOST_WAITED:
            episode.waited |= {each.workload.key: each.workload for each in refused}
        subject = Subject("NodePool", None, pool_name(block.scope)) if block.scope else Subject("Nodes")
        # A workload that has been placed stays in the incident, unless it now waits for something else.
        placed = (each for each in episode.waited.values() if not self.cluster.refused(each))
        scope = Scope(workloads=tuple(dict.fromkeys([*episode.workloads.values(), *placed])))
        # A StatefulSet's next pod begins a hold of its own, and the alert must not lapse meanwhile.
        has_alerted = episode.publication is not None and episode.publication.peak_severity != "info"
        stands = has_alerted and episode.is_open and not (refused and all(each.may_queue for each in refused))
        outline = f"{block.node_count} {len(refused) > 1}"
        return Finding(
            block.cause, "warning" if stands else "info", subject, scope=scope, can_explain=True, outline=outline
        )

    def _is_shared(self, refused: list[RefusedWorkload]) -> bool:
        """A workload that already has an alert keeps it, until a second one has waited out its hold too."""
        due = [each.since for each in refused if each.is_due]
        early = min(due, default=-inf) + self.policy.pending_hold
        return (
            len({each.workload for each in refused if each.is_due or (each.since <= early and not each.may_queue)}) > 1
        )

    def _refused(self, episode: BlockedPool) -> list[RefusedWorkload]:
        return [each for workload in episode.workloads.values() for each in self.cluster.refused(workload)]

    def _evidence(self, block: PoolBlock, since: float, refused: list[RefusedWorkload]) -> list[Excerpt]:
        changes = [Excerpt(change.time or since, "nodes", None, change.what) for change in block.changes[:1]]
        texts = ((each.since, f"Pod {each.pod} fits on none of {listing(block.nodes)}") for each in refused[:3])
        return changes + [Excerpt(time, "pods", None, text) for time, text in texts]

    def advise(self, episode: BlockedPool, finding: Finding) -> Advice:
        block, waiting = episode.latest, {each.workload.key: each.workload for each in self._refused(episode)}
        workloads = [each for _, each in sorted((waiting if episode.is_open and waiting else episode.waited).items())]
        facts = advice.PoolFacts(
            scope=block.scope,
            node_count=block.node_count,
            nodes=block.nodes,
            workload_count=len(workloads),
            workloads=workload_names(workloads),
            needed={**block.needed, **({"nodes": block.needed_nodes} if block.needed_nodes else {})},
            changes=change_facts(block.changes),
        )
        return Advice(advice.summary(block, workloads, is_open=episode.is_open), advice.fixes(block), facts)

    def labels(self, episode: BlockedPool) -> dict[str, str]:
        return self.cluster.labels_of(episode.waited.values())
