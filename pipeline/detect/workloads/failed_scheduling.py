"""Pods that the scheduler refuses: their groups, with what autoscalers, explanations and nodes add to each."""

from collections.abc import Iterator, Set
from math import inf
from typing import ClassVar

from pipeline.detect.workloads.autoscalers import AutoscalerReport, Reports
from pipeline.detect.workloads.cron_runs import end_wait_if_over
from pipeline.detect.workloads.group_finding import group_finding
from pipeline.detect.workloads.group_tracker import GroupTracker
from pipeline.detect.workloads.holds import severity_of, time_to_recheck
from pipeline.detect.workloads.pod_group import PodGroup
from pipeline.detect.workloads.refusal_kind import KIND
from pipeline.detect.workloads.throttle import is_finding_due, note_finding, time_to_report
from pipeline.model import observations as seen
from pipeline.model.diagnosis import Severity
from pipeline.model.finding import Conclusion, Finding, Unchanged
from pipeline.model.observations import Excerpt, Observation
from pipeline.model.policy import Policy
from pipeline.model.records import Explained, Heartbeat, Namespace, Node, Pod, WorkloadStatus
from pipeline.model.refusals.causes import NO_NODES
from pipeline.model.secrets import mask
from pipeline.model.text import shorten
from pipeline.model.times import DAY, MINUTE, UNDATED_NOW
from pipeline.model.workloads import PodRef
from pipeline.state.cluster import ClusterState
from pipeline.state.nodes import KnownNodes
from pipeline.state.waiting import Wait

_MOST_EARLY = 20


class FailedSchedulingDetector(GroupTracker):
    kind: ClassVar = KIND
    reads: ClassVar = (
        seen.PodRefused,
        seen.PodPlaced,
        seen.PodGone,
        seen.Scaling,
        seen.PodPreempted,
        Pod,
        Node,
        Namespace,
        Explained,
        WorkloadStatus,
        Heartbeat,
    )

    # By the key of the workload.
    scaling: dict[str, Reports] = {}
    # When each autoscaler was last heard.
    autoscalers: dict[str, float] = {}
    # Explanations that overtook their pod's refusal, by pod.
    early: dict[str, Explained] = {}
    nodes: KnownNodes = KnownNodes()
    # The groups that are due a finding, from `advance` until they are reported.
    due: dict[str, Severity] = {}

    def observe(self, observation: Observation, excerpt: Excerpt, cluster: ClusterState, policy: Policy) -> None:
        if isinstance(observation, Heartbeat):
            self.check_against_count(observation, cluster)
            return
        self.unchanged_until = 0.0
        match observation:
            case seen.PodRefused():
                self.refuse(observation, excerpt, cluster, policy)
                if self.early and (group := self.group_with(observation.pod.key)):
                    group.explained = self.early.pop(observation.pod.key, group.explained)
            case seen.PodPlaced():
                self._note_placement(observation.pod, excerpt, cluster)
            case Pod():
                if group := self.group_with(observation.ref.key):
                    group.learn_from(observation)
            case seen.PodGone(pod=pod):
                self.depart(pod, excerpt, placed=False)
            case seen.PodPreempted(preemptor=PodRef() as pod) if group := self.group_with(pod.key):
                group.recheck_at = 0.0
            case WorkloadStatus():
                self._note_status(observation)
            case seen.Scaling():
                self._note_autoscaler(observation, excerpt, cluster)
            case Explained():
                self._note_explanation(observation)
            case Node():
                before, self.nodes = self.nodes, self.nodes.with_node(observation)
                for group in self.groups.values() if self.nodes != before else ():
                    group.changed |= group.is_open
            case Namespace(name=str(name)) if observation.labels != cluster.namespace_labels.get(name, {}):
                for group in self.groups.values():
                    group.changed |= group.is_open and group.workload.namespace == name

    def awaited_pods(self) -> Set[str] | None:
        # The next run of a CronJob has a name that is not known yet.
        return None if self.between_runs else super().awaited_pods()

    def on_new_group(self, group: PodGroup, cluster: ClusterState) -> None:
        group.controller = cluster.controllers.get(group.workload)
        group.scaling = {
            name: report
            for name, report in self.scaling.get(group.workload.key, {}).items()
            if report.time >= group.started - MINUTE and report.is_about(group.workload)
        }

    def _end_waits_for_a_first_node(self, cluster: ClusterState) -> None:
        """Saved input that lists a node was saved after "no nodes", unless it also shows that the pod still waits."""
        for group in self.groups.values():
            for key in list(group.waiting) if group.verdict.cause == NO_NODES.name else ():
                if key not in cluster.pods.pending:
                    namespace, _, name = key.partition("/")
                    self.depart(PodRef(namespace or None, name), group.evidence.excerpts[-1], placed=True)

    def advance(self, cluster: ClusterState, policy: Policy) -> None:
        for key in list(self.between_runs):
            if (group := self.groups.get(key)) and group.awaits_next_run:
                end_wait_if_over(group, self.groups_of(group.workload.key), cluster)
            if not (group and group.awaits_next_run):
                del self.between_runs[key]
                self.all_are_open, self.unchanged_until = False, 0.0
        if cluster.short_holds_are_over and (self.nodes.nodes or self.nodes.overflowed):
            self._end_waits_for_a_first_node(cluster)
        self._forget_autoscalers(cluster, policy)
        self.due = {}
        if not self._is_unchanged(cluster):
            self._find_due_groups(cluster, policy)

    def is_at_rest(self, cluster: ClusterState) -> bool:
        return not (self.groups or self.scaling or self.autoscalers)

    def findings(self, cluster: ClusterState, policy: Policy) -> Iterator[Conclusion]:
        for key, severity in self.due.items():
            group = self.groups[key]
            twin = self._named_twin(group) if group.workload.name is None else None
            yield group_finding(key, group, severity, twin, self.nodes, cluster, policy)
        yield Unchanged(KIND.name, self.groups)

    def note_reported(self, finding: Finding, cluster: ClusterState) -> None:
        group = self.groups[finding.key]
        del self.due[finding.key]
        note_finding(group, finding.severity, cluster)
        if finding.ended is None:
            cluster.waiting.begin(finding.key, Wait(group.workload, finding.cause, group.started))
        else:
            cluster.waiting.end(finding.key, group.workload.key)

    def forget_before(self, time: float, cluster: ClusterState) -> None:
        super().forget_before(time, cluster)
        cluster.waiting.keep_only({key: group.workload.key for key, group in self.groups.items() if group.is_open})

    def _is_unchanged(self, cluster: ClusterState) -> bool:
        return cluster.more_will_come and cluster.clock < self.unchanged_until

    def _find_due_groups(self, cluster: ClusterState, policy: Policy) -> None:
        """Only a group that has changed, or whose hold may be over, is looked at."""
        now, autoscalers = cluster.clock if cluster.more_will_come else inf, self.autoscalers.keys()
        touched = [key for key, group in self.groups.items() if group.changed or group.recheck_at <= now]
        if not touched:
            self.unchanged_until = min((group.recheck_at for group in self.groups.values()), default=0.0)
        for key in touched:
            group = self.groups[key]
            if not group.is_open and not group.changed:
                group.recheck_at = UNDATED_NOW
                continue
            severity = severity_of(group, cluster, policy, autoscalers)
            if is_finding_due(group, severity, cluster):
                self.due[key], group.recheck_at = severity, 0.0
                continue
            group.changed, group.has_new_detail = False, group.changed or group.has_new_detail
            pause = time_to_report(group, cluster) if group.has_new_detail else inf
            group.recheck_at = now + min(pause, time_to_recheck(group, cluster, policy, autoscalers))

    def _forget_autoscalers(self, cluster: ClusterState, policy: Policy) -> None:
        for name in [name for name, time in self.autoscalers.items() if cluster.age(time) >= DAY]:
            del self.autoscalers[name]
            self._recheck_all()
        self.scaling = {
            workload: reports
            for workload, reports in self.scaling.items()
            if any(cluster.age(report.time) < policy.autoscaler_hold for report in reports.values())
        }

    def _recheck_all(self) -> None:
        """Whether all autoscalers have declined depends on which there are."""
        self.unchanged_until = 0.0
        for group in self.groups.values():
            group.recheck_at = 0.0

    def _note_placement(self, pod: PodRef, excerpt: Excerpt, cluster: ClusterState) -> None:
        if pod.key in cluster.nominations.pods and (group := self.group_with(pod.key)):
            group.was_nominated = True
        self.depart(pod, excerpt, placed=True)
        workload = cluster.pods.workload(pod) if self.between_runs else None
        for _, group in self.groups_of(workload.key) if workload else ():
            if group.awaits_next_run and group.workload == workload and excerpt.time >= group.updated:
                group.awaits_next_run, group.any_placed, group.changed = False, True, True
                group.updated = excerpt.time
                group.evidence.add(excerpt)

    def _note_status(self, status: WorkloadStatus) -> None:
        """The last figures of a workload that is deleted or whole again stay, so that its alert ends as it was."""
        for _, group in (
            self.groups_of(status.workload.key) if status.is_worth_keeping or status.kind == "CronJob" else ()
        ):
            if group.is_open and group.workload.may_be(status.workload) and group.controller != status:
                group.controller, group.changed = status, True

    def _note_autoscaler(self, scaling: seen.Scaling, excerpt: Excerpt, cluster: ClusterState) -> None:
        name, workload = scaling.autoscaler, cluster.pods.workload(scaling.pod)
        if name not in self.autoscalers:
            self._recheck_all()
        self.autoscalers[name] = max(excerpt.time, self.autoscalers.get(name, 0.0))
        reports = self.scaling.setdefault(workload.key, {})
        if name in reports and reports[name].time > excerpt.time and reports[name].is_about(workload):
            return
        report = AutoscalerReport(excerpt.time, scaling.acting, shorten(mask(scaling.message), 400), workload.kind)
        report.has_pool = scaling.has_pool or (name in reports and reports[name].has_pool)
        reports[name] = report
        for _, group in self.groups_of(workload.key):
            if group.waiting and group.workload.may_be(workload):
                group.scaling[name], group.changed = report, True
                group.evidence.add(excerpt)

    def _note_explanation(self, explained: Explained) -> None:
        """It is for the group of its pod; if that pod is not tracked, for the workload's only open one."""
        waiting = [group for _, group in self.groups_of(explained.workload) if group.waiting]
        only = waiting[0] if len(waiting) == 1 else None
        if (chosen := self.group_with(explained.ref.key) or only) is None:
            self.early = dict([*self.early.items(), (explained.ref.key, explained)][-_MOST_EARLY:])
        elif chosen.explained is None or chosen.explained.time <= explained.time:
            chosen.explained, chosen.changed = explained, True

    def _named_twin(self, unnamed: PodGroup) -> str | None:
        """A report often quotes the message once on its own, and again under the pod that it is about."""
        cause = unnamed.verdict.cause
        return next(
            (key for key, group in self.groups.items() if group.workload.name and group.verdict.cause == cause), None
        )
