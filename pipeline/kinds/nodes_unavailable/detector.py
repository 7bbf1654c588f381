"""Nodes that are away. It needs nobody until workloads wait for them, and is then the one alert for them all."""

from math import inf
from typing import ClassVar

from msgspec import structs

from pipeline.episodes.detector import Detector, DetectorState
from pipeline.episodes.episode import Episode
from pipeline.episodes.evidence import EvidenceSample
from pipeline.kinds.nodes_unavailable import advice
from pipeline.kinds.nodes_unavailable.advice import NodeOutageFacts
from pipeline.model.changes import change_facts
from pipeline.model.diagnosis import Severity, Subject
from pipeline.model.kinds import Advice, CauseSpec, Finding, KindSpec, Link, Scope
from pipeline.model.observations import Excerpt, Observation
from pipeline.model.records import NodeOutage, NodeOutages, OutageCheck, StrandedPod
from pipeline.model.secrets import mask
from pipeline.model.times import MINUTE, later_of
from pipeline.model.workloads import Workload

# Nodes come back one by one. An alert that followed each step would be a new alert each time.
_NARROWS_AFTER = 5 * MINUTE
# By default a pod leaves a node that is not ready after five minutes.
_EVICTION = 6 * MINUTE
_MOST_NAMES = 50
_MOST_WAITED = 5_000


NOT_READY = CauseSpec("not_ready", "Nodes are down")
DRAINED = CauseSpec("drained", "Nodes are drained", muted_by_maintenance=True)
PRESSURE = CauseSpec("pressure", "Nodes are under pressure")
REMOVED = CauseSpec("removed", "Nodes were removed")
KIND = KindSpec(
    "nodes_unavailable",
    (NOT_READY, DRAINED, PRESSURE, REMOVED),
    NodeOutageFacts,
    fleet_key=lambda _, facts: facts.scope,
    links=(
        # The collector has compared the times already, pod by pod.
        Link("failed_scheduling", ("nodes_unavailable",), same="workloads", after=5, before=inf, sustains=True),
        # An autoscaler that cannot make up for the loss is part of the same incident.
        Link("scale_up_blocked", ("nodes_unavailable",), same="workloads", after=5),
    ),
    lists_diagnosed_workloads=True,
)


class OutageEpisode(Episode, kw_only=True, omit_defaults=True):
    """Its group is the collector's key for the outage, and its workloads are those that would fit with the nodes."""

    latest: NodeOutage
    # The highest recent count of unavailable nodes, and when it was last seen.
    widest: NodeOutage
    widest_at: float
    nodes_total: int
    # It stays set until the outage narrows, or the first replacement node would page again at a lower severity.
    is_large: bool = False
    # When more nodes last went down while it had an alert.
    widened_at: float | None = None
    # The worst of the whole episode: its nodes, the keys of all workloads that waited, and its most stranded pods.
    worst: NodeOutage
    waited: dict[str, None] = {}
    stranded: list[StrandedPod] = []
    most_stranded: int = 0


class OutageState(DetectorState[OutageEpisode], omit_defaults=True):
    # The time of the collector's last report, and the cluster's clock when it came.
    reported_at: float = 0.0
    heard_at: float = 0.0


class NodesUnavailableDetector(Detector[OutageEpisode]):
    kind: ClassVar = KIND
    reads: ClassVar = (NodeOutages,)
    follows: ClassVar = (OutageCheck,)
    state: OutageState

    def observe(self, observation: Observation, excerpt: Excerpt) -> None:
        if isinstance(observation, NodeOutages) and observation.time >= self.state.reported_at:
            self.state.reported_at, self.state.heard_at = observation.time, self.cluster.clock
            self._note_report(observation)
        elif isinstance(observation, OutageCheck):
            for episode in self.store.open_episodes():
                change = self.store.add_workload if episode.group == observation.outage else self.store.drop_workload
                change(episode, observation.workload)

    def forget_before(self, time: float) -> None:
        """A collector repeats its report every few minutes. One that has stopped doing so vouches for nothing."""
        for episode in self.store.open_episodes() if 0 < self.state.heard_at < time else ():
            self.end(episode, "expire", later_of(episode.updated, self.cluster.clock))

    def _note_report(self, report: NodeOutages) -> None:
        time, before = report.time, {episode.group: episode for episode in self.store.open_episodes()}
        for outage in report.outages:
            if (episode := before.pop(outage.key, None) or self._begin(outage, report)) is None:
                continue
            if report.is_partial and not outage.stranded:
                known = episode.latest
                outage = structs.replace(outage, stranded=known.stranded, stranded_count=known.stranded_count)
            episode.take("open")
            is_alerting = episode.publication is not None and episode.publication.decision.severity != "info"
            if is_alerting and outage.node_count > episode.latest.node_count and not outage.are_joining:
                episode.widened_at = time
            if episode.widest == episode.latest:
                episode.widest_at = time
            if outage != episode.latest:
                episode.updated = later_of(episode.updated, time)
            episode.latest, episode.nodes_total = outage, report.nodes_total
            # A node that is ready again but still tainted looks like one that is joining.
            is_returning = outage.are_joining and not episode.widest.are_joining
            # New nodes come one after another, and each has its own time to get ready.
            is_untold = outage.are_joining and episode.widest.are_joining and episode.publication is None
            if is_untold or (outage.node_count >= episode.widest.node_count and not is_returning):
                episode.widest, episode.widest_at = outage, time
                episode.is_large |= _is_large(outage, report.nodes_total)
                episode.worst = max(outage, episode.worst, key=lambda each: each.node_count)
        for episode in before.values():
            self.end(episode, "recover", later_of(episode.updated, time))

    def _begin(self, outage: NodeOutage, report: NodeOutages) -> OutageEpisode | None:
        started = outage.since or report.time
        # Only the first detail is kept, since a node on its way back reads as ready while it is still tainted.
        evidence = EvidenceSample([Excerpt(started, report.source, None, mask(outage.detail))])
        new = OutageEpisode(
            group=outage.key,
            started=started,
            updated=started,
            evidence=evidence,
            latest=outage,
            widest=outage,
            widest_at=report.time,
            worst=outage,
            nodes_total=report.nodes_total,
        )
        return self.store.add(new)

    def judge(self, episode: OutageEpisode) -> Finding | None:
        cluster, is_open = self.cluster, episode.is_open
        if is_open and episode.widest != episode.latest and cluster.is_over(episode.widest_at, _NARROWS_AFTER):
            episode.widest, episode.is_large = episode.latest, _is_large(episode.latest, episode.nodes_total)
        outage = episode.widest if is_open else episode.worst
        # Nodes are added and deleted all day, as a cluster scales.
        if episode.publication is None and not self._is_worth_telling(episode, outage):
            return None
        waiting, (stranded, stranded_count) = self._waiting(episode), self._stranded(episode)
        episode.waited |= dict.fromkeys(waiting if len(episode.waited) < _MOST_WAITED else ())
        if stranded_count > episode.most_stranded:
            episode.stranded, episode.most_stranded = stranded, stranded_count
        source, text = episode.evidence.first[0].source, "Pod {0.namespace}/{0.name} is Terminating on {0.node}"
        excerpts = [Excerpt(pod.since, source, None, text.format(pod)) for pod in stranded[:3]]
        episode.evidence.latest = excerpts or episode.evidence.latest
        is_lost = outage.cause in (NOT_READY.name, REMOVED.name) and not (outage.are_joining or outage.is_planned)
        when_pods_wait: Severity = "critical" if is_lost and episode.is_large else "warning"
        hold = self.policy.stranded_hold
        late = [pod for pod in stranded if is_open and cluster.is_short_hold_over(pod.since, hold)]
        overdue = {_stateful_set_of(pod): pod.since for pod in late}
        widened_at = episode.widened_at if is_open and outage.cause == NOT_READY.name else None
        # The pods of those nodes have yet to be evicted, so it is too early to say that nothing waits.
        is_unsettled = (
            widened_at is not None and episode.latest.node_count > 1 and not cluster.is_over(widened_at, _EVICTION)
        )
        return Finding(
            outage.cause,
            when_pods_wait if overdue or is_unsettled else "info",
            _subject(outage),
            scope=Scope(workloads=tuple(episode.workloads.values())),
            impact=cluster.worst_off(overdue, hold)[0],
            severity_with_effects=when_pods_wait,
            can_explain=True,
        )

    def advise(self, episode: OutageEpisode, finding: Finding) -> Advice:
        is_open, waiting, (stranded, stranded_count) = episode.is_open, self._waiting(episode), self._stranded(episode)
        if not is_open:
            waiting, stranded, stranded_count = sorted(episode.waited), episode.stranded, episode.most_stranded
        outage, count = episode.widest if is_open else episode.worst, len(waiting)
        facts = NodeOutageFacts(
            node_count=outage.node_count,
            still_away=episode.latest.node_count if is_open else 0,
            nodes_total=episode.nodes_total,
            nodes=outage.nodes,
            scope=outage.scope,
            zone=_zone(outage),
            workload_count=count,
            workloads=waiting[:_MOST_NAMES],
            stranded_count=stranded_count,
            stranded=[f"{pod.namespace}/{pod.name}" for pod in stranded],
            budgets=episode.latest.budgets if is_open else [],
            changes=change_facts([advice.change_of(outage)]),
        )
        has_alerted = episode.publication is not None and episode.publication.peak_severity != "info"
        summary = advice.summary(outage, facts, len(episode.waited) if has_alerted else 0)
        # The fixes are for the nodes that are still away.
        away = structs.replace(outage, nodes=episode.latest.nodes, budgets=facts.budgets) if is_open else outage
        return Advice(summary, advice.fixes(away, stranded if facts.still_away else [], do_pods_wait=count > 0), facts)

    def _is_worth_telling(self, episode: OutageEpisode, outage: NodeOutage) -> bool:
        """A new node is no outage for as long as its pods may wait for it."""
        if outage.are_joining:
            cluster = self.cluster
            # Pods may be past their hold for an earlier reason, such as a full group that has just been enlarged.
            is_late = cluster.is_over(outage.since or 0.0, self.policy.autoscaler_hold / 3)
            due = (each for each in episode.workloads.values() if any(wait.is_due for wait in cluster.refused(each)))
            if not is_late and not cluster.is_short_hold_over(outage.since or 0.0, self.policy.pending_hold / 3):
                return False
            return any(is_late or not ((check := cluster.pools.of(each)) and check.joining) for each in due)
        return outage.cause != REMOVED.name or bool(episode.workloads)

    def _waiting(self, episode: OutageEpisode) -> list[str]:
        """An outage that was over when it was first judged has all that were found to wait for it."""
        workloads, is_unseen = episode.workloads.values(), not episode.is_open and episode.publication is None
        return sorted({each.key for each in workloads if is_unseen or self.cluster.refused_since(each)})

    def _stranded(self, episode: OutageEpisode) -> tuple[list[StrandedPod], int]:
        """A sample of the pods, and their count."""
        latest = episode.latest
        stranded = [pod for pod in latest.stranded if not self.policy.ignores(_stateful_set_of(pod))]
        return stranded, latest.stranded_count - len(latest.stranded) + len(stranded)


def _is_large(outage: NodeOutage, nodes_total: int) -> bool:
    return bool(outage.whole_zones) or 3 * outage.node_count >= nodes_total


def _zone(outage: NodeOutage) -> str | None:
    return next(iter(outage.zones)) if list(outage.zones.values()) == [outage.node_count] else None


def _stateful_set_of(pod: StrandedPod) -> Workload:
    return Workload(pod.namespace, pod.name.rpartition("-")[0], "StatefulSet")


def _subject(outage: NodeOutage) -> Subject:
    if outage.node_count == 1:
        return Subject("Node", None, outage.nodes[0] if outage.nodes else None)
    name = outage.scope.partition("=")[2] if outage.scope else None
    return Subject("Nodes" if name is None else "Zone" if name == _zone(outage) else "NodePool", None, name)
