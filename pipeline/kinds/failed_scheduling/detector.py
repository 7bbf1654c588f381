"""Pods that the scheduler refuses, with what autoscalers, explanations, controllers and nodes add to each episode."""

from typing import ClassVar

from msgspec import structs

from pipeline.episodes.detector import DetectorState
from pipeline.episodes.episode import Step
from pipeline.kinds.failed_scheduling import KIND, RefusalFacts
from pipeline.kinds.failed_scheduling.advice import advise
from pipeline.kinds.failed_scheduling.coming_nodes import follow_coming_nodes
from pipeline.kinds.failed_scheduling.episode import AutoscalerReport, RefusedPods
from pipeline.kinds.failed_scheduling.pods import RefusedPodTracker
from pipeline.kinds.failed_scheduling.severity import severity_of, waits_as_in_a_queue
from pipeline.model import observations as seen
from pipeline.model.commands import in_context
from pipeline.model.diagnosis import Severity, Subject
from pipeline.model.dictionaries import remember
from pipeline.model.kinds import Advice, Finding, Scope
from pipeline.model.observations import Excerpt, Observation, Verdict
from pipeline.model.records import (
    AutoscalerStatus,
    ControllerLease,
    Explained,
    Heartbeat,
    Node,
    NodeOutages,
    OutageCheck,
    Pod,
    PoolBlocks,
    PoolCheck,
    WorkloadStatus,
)
from pipeline.model.refusals.causes import NO_NODES
from pipeline.model.secrets import mask
from pipeline.model.text import shorten
from pipeline.model.times import HOUR, MINUTE
from pipeline.model.workloads import PodRef, Workload
from pipeline.parse.reporters.autoscalers import NodesRequested, ScaleUpStarted
from pipeline.state.cluster import RefusedWorkload
from pipeline.state.nodes import KnownNodes

_MOST_EARLY = 20
# Where CronJobs cannot be read, one that was suspended or deleted looks like one that is not yet due.
_LONGEST_BETWEEN_RUNS = HOUR + 5 * MINUTE


class FailedSchedulingState(DetectorState[RefusedPods], omit_defaults=True):
    # What each autoscaler lately said, by the key of the workload.
    scaling: dict[str, dict[str, AutoscalerReport]] = {}
    # Explanations that overtook their pod's refusal, by pod.
    early: dict[str, Explained] = {}
    nodes: KnownNodes = KnownNodes()


class FailedSchedulingDetector(RefusedPodTracker):
    kind: ClassVar = KIND
    reads: ClassVar = (seen.PodRefused, seen.Scaling, ScaleUpStarted, Explained, Node)
    follows: ClassVar = (
        *(seen.PodPreempted, Pod, Heartbeat, NodeOutages, OutageCheck, PoolBlocks, PoolCheck),
        *(NodesRequested, AutoscalerStatus, ControllerLease, *RefusedPodTracker.follows),
    )
    state: FailedSchedulingState

    def prepare(self) -> None:
        super().prepare()
        self.cluster.refused = self._refused

    def observe(self, observation: Observation, excerpt: Excerpt) -> None:
        store, state = self.store, self.state
        match observation:
            case seen.PodRefused():
                if (episode := self.refuse(observation, excerpt)) and state.early:
                    episode.explained = state.early.pop(observation.pod.key, episode.explained)
            case seen.Scaling():
                self._note_autoscaler(observation, excerpt)
            case ScaleUpStarted():
                self._note_request(observation, excerpt.time)
            case Explained():
                self._note_explanation(observation)
            case Node():
                before, state.nodes = state.nodes, state.nodes.with_node(observation)
                store.touch_each(store.open_episodes() if state.nodes != before else ())
            case _ if store.episodes:
                self._follow(observation, excerpt)
                super().observe(observation, excerpt)

    def _follow(self, observation: Observation, excerpt: Excerpt) -> None:
        store = self.store
        match observation:
            case Heartbeat():
                self.check_against_count(observation)
            case seen.PodPlaced(pod=pod):
                if pod.key in self.cluster.nominations.pods and (episode := store.by_member.get(pod.key)):
                    episode.was_nominated = True
                self.depart(pod, excerpt, "recover")
            case Pod() if episode := store.by_member.get(observation.ref.key):
                self.learn_from(episode, observation)
            case seen.PodGone(pod=pod):
                self.depart(pod, excerpt, "delete")
            case WorkloadStatus(kind="Deployment"):
                self._see_rollout_end(observation)
            case seen.PodPreempted(preemptor=PodRef() as pod):
                store.touch_each(filter(None, [store.by_member.get(self.cluster.nominations.named(pod).key)]))
            case WorkloadStatus(kind="CronJob"):
                for episode in store.with_workload(observation.workload.key):
                    episode.is_controller_gone = observation.gone
            case OutageCheck() | PoolCheck():
                store.touch_open(observation.workload.key)
            case PoolBlocks() if observation.checks_follow != bool(self.cluster.pools.promised_until):
                store.touch_open()
            case NodeOutages() | NodesRequested() | AutoscalerStatus() | ControllerLease():
                store.touch_open()

    def begin(self, episode: RefusedPods) -> None:
        episode.scaling = {
            name: report
            for name, report in self.state.scaling.get(episode.workload.key, {}).items()
            if report.time >= episode.started - MINUTE and report.is_about(episode.workload)
        }

    def finish(self) -> None:
        """Saved input that lists a node was saved after "no nodes", unless it also shows that the pod still waits."""
        for episode in self.store.open_episodes() if self.state.nodes != KnownNodes() else ():
            for key in list(episode.members) if episode.cause == NO_NODES.name else ():
                if key not in self.cluster.pods.pending:
                    self.release(key, None, "recover")

    def advance(self) -> None:
        state, cluster = self.state, self.cluster
        if not state.scaling:
            return
        state.scaling = {
            workload: reports
            for workload, reports in state.scaling.items()
            if any(cluster.age(report.time) < self.policy.autoscaler_hold for report in reports.values())
        }

    def close(self, episode: RefusedPods, step: Step) -> None:
        is_unplaced = step == "delete" and not episode.any_recovered and not episode.untracked
        if is_unplaced and episode.workload.kind == "CronJob":
            episode.missed_runs, episode.vacancy = episode.missed_runs + 1, (episode.workload, self.cluster.clock)
        super().close(episode, step)

    def stands(self, episode: RefusedPods) -> bool:
        if not episode.awaits_next_run:
            return episode.untracked > 0 or super().stands(episode)
        if status := self.cluster.controllers.get(episode.workload):
            return not status.suspended
        is_gone = episode.is_controller_gone
        return not is_gone and not self.cluster.is_short_hold_over(episode.updated, _LONGEST_BETWEEN_RUNS)

    def judge(self, episode: RefusedPods) -> Finding | None:
        if successor := self._successor(episode):
            self.end(episode, "supersede", successor=successor.key)
        elif episode.awaits_next_run and not episode.is_controller_gone:
            is_unseen = self.cluster.controllers.get(episode.workload) is None
            if is_unseen and self.cluster.has_lapsed(episode.updated, _LONGEST_BETWEEN_RUNS):
                self.end(episode, "expire")
        elif episode.phase in ("vacant", "deleted") and self._was_replaced(episode):
            episode.was_replaced = episode.any_recovered = True
            self.end(episode, "recover")
        return super().judge(episode)

    def fill_vacancy(self, workload: Workload, excerpt: Excerpt) -> None:
        vacant = [each for each in self.store.with_workload(workload.key) if each.vacancy and not each.any_recovered]
        super().fill_vacancy(workload, excerpt)
        for episode in vacant:
            episode.was_replaced |= episode.phase == "recovered" and workload.kind == "Deployment"

    def _see_rollout_end(self, status: WorkloadStatus) -> None:
        """A rollback places no pod: the one that waits is deleted, and the old ones are all that is wanted."""
        is_whole = status.desired and not (status.gone or status.is_worth_keeping)
        for episode in self.store.with_workload(status.workload.key) if is_whole else ():
            if episode.is_open and episode.availability and episode.availability.impact == "rollout":
                episode.was_replaced = not episode.any_recovered
                episode.any_recovered = True

    def _was_replaced(self, episode: RefusedPods) -> bool:
        """A rollout places its new pod before it deletes the old one that waits."""
        workload, hold = episode.workload, self.policy.pending_hold
        if workload.kind != "Deployment" or episode.untracked or episode.longest_wait < hold:
            return False
        revisions = {name.rpartition("-")[0] for name in episode.names}
        arrivals = self.cluster.pods.arrivals_since(episode.started + hold, workload)
        placed = (key.partition("/")[2] for key, _ in arrivals if key not in self.cluster.pods.pending)
        return any(name.rpartition("-")[0] not in revisions for name in placed)

    def severity(self, episode: RefusedPods) -> Severity:
        follow_coming_nodes(episode, self.cluster, self.policy)
        severity = severity_of(episode, self.cluster, self.policy)
        episode.is_due = episode.is_open and severity != "info"
        episode.overdue_since = episode.overdue_since or self.cluster.present if episode.is_due else None
        return severity

    def finding(self, episode: RefusedPods, severity: Severity) -> Finding:
        workload, cause = episode.workload, self._verdict(episode).cause
        scope = Scope(workloads=(workload,))
        if cause == "volume_unbound":
            # A refusal does not name the claim. Unless the pod does, it may be any in its namespace.
            pod = self.cluster.pods.pending.get(next(iter(episode.members), ""))
            scope = scope if pod and pod.claims else Scope((workload,), (workload.namespace or "",))
        subject = Subject(workload.kind or "Workload", workload.namespace, workload.name)
        outline = f"{workload.name} {episode.explained is None} {len(episode.scaling)}" + " joining" * bool(
            episode.joining
        )
        return Finding(cause, severity, subject, episode.scheduler, episode.scheduler, scope, outline=outline)

    def advice(self, episode: RefusedPods, finding: Finding) -> Advice:
        verdict = self._verdict(episode)
        is_nominated = bool(episode.members) and episode.members.keys() <= self.cluster.nominations.pods.keys()
        advice = advise(episode, verdict, self.state.nodes.matching(verdict), self.policy, is_nominated=is_nominated)
        if isinstance(facts := advice.facts, RefusalFacts) and facts.explain_command:
            facts.explain_command = in_context(facts.explain_command, self.cluster.context)
        return advice

    def labels(self, episode: RefusedPods) -> dict[str, str]:
        return super().labels(episode) | episode.labels

    def waits(self, episode: RefusedPods) -> dict[Workload, float]:
        return {episode.workload: min(episode.started, episode.first_created or episode.started)}

    def _verdict(self, episode: RefusedPods) -> Verdict:
        cause, verdict = episode.filed_as
        if self.policy.rules and self.policy.rule(cause):
            return verdict
        if cause == episode.cause and episode.explained and episode.explained.cause_on_selected_nodes:
            return structs.replace(verdict, cause=episode.explained.cause_on_selected_nodes)
        return self.state.nodes.refine(verdict)

    def _successor(self, episode: RefusedPods) -> RefusedPods | None:
        """A CronJob's next run may fail for another cause. A report may quote a message again under its pod's name."""
        workload = episode.workload
        if episode.awaits_next_run:
            runs = self.store.with_workload(workload.key)
            return next((other for other in runs if other.members and other.workload == workload), None)
        others = self.store.episodes.values() if workload.name is None else ()
        return next((other for other in others if other.workload.name and other.cause == episode.cause), None)

    def _refused(self, workload: Workload | None) -> list[RefusedWorkload]:
        episodes = self.store.with_workload(workload.key) if workload else self.store.episodes.values()
        return [
            RefusedWorkload(
                each.workload,
                each.started,
                next(iter(each.members), None),
                each.is_due,
                waits_as_in_a_queue(each.workload, each.role, each.cause),
                each.needs_node,
                each.acting_autoscaler,
                bool(each.acting_autoscaler or each.joining),
            )
            for each in episodes
            if each.is_open and (workload is None or each.workload.may_be(workload))
        ]

    def _note_autoscaler(self, scaling: seen.Scaling, excerpt: Excerpt) -> None:
        name, workload, state = scaling.autoscaler, self.cluster.pods.workload(scaling.pod), self.state
        remember(state.scaling, workload.key, reports := state.scaling.get(workload.key, {}), self.bound)
        if name in reports and reports[name].time > excerpt.time and reports[name].is_about(workload):
            return
        report = AutoscalerReport(excerpt.time, scaling.acting, shorten(mask(scaling.message), 400), workload.kind)
        report.has_pool = scaling.has_pool or (name in reports and reports[name].has_pool)
        report.has_failed = scaling.has_pool and not scaling.acting
        reports[name] = report
        for episode in self.store.with_workload(workload.key):
            if episode.members and episode.workload.may_be(workload):
                episode.scaling[name] = report
                episode.evidence.add(excerpt)
                self.store.touch(episode)

    def _note_request(self, started: ScaleUpStarted, time: float) -> None:
        """Other pods may fit on the machines that are added for this one."""
        only_for = None if self.cluster.trusts(started.pod.namespace) else started.pod.namespace
        self.cluster.autoscalers.note_request(started.autoscaler, started.pools, time, only_for)
        nearby = self.store.in_namespace(only_for) if only_for else self.store.episodes.values()
        self.store.touch_each(each for each in nearby if each.is_open)

    def _note_explanation(self, explained: Explained) -> None:
        """It is for the episode of its pod. If that pod is no member, it is for the workload's only open episode."""
        waiting = [episode for episode in self.store.with_workload(explained.workload) if episode.members]
        chosen = self.store.by_member.get(explained.ref.key) or (waiting[0] if len(waiting) == 1 else None)
        if chosen is None:
            remember(self.state.early, explained.ref.key, explained, _MOST_EARLY)
        elif chosen.explained is None or chosen.explained.time <= explained.time:
            chosen.explained = explained
            self.store.touch(chosen)
