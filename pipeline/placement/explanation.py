"""Why one pod has no node, what that means for its workload, and what would change it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from msgspec import Struct

from pipeline.model.changes import describe_change
from pipeline.model.records import Fit, RecentChange
from pipeline.model.refusals.add_ons import device_remedy
from pipeline.model.secrets import mask
from pipeline.model.text import printable, shorten
from pipeline.parse.verdicts import parse_verdict
from pipeline.placement.admission import Admission
from pipeline.placement.attempt import Attempt, Judged, closest_first
from pipeline.placement.delays import find_delay
from pipeline.placement.fixes.plan import Step
from pipeline.placement.fixes.template import Template
from pipeline.placement.fixes.whole_workload import MOST_EFFORT, Fixer
from pipeline.placement.fixes.writing import CheckedFix, write_fix
from pipeline.placement.gaps import find_gaps
from pipeline.placement.near_miss import near_misses
from pipeline.placement.objects.nodes import CORDON
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.pools.mishaps import has_lost_devices
from pipeline.placement.preemption import Preemption, consider_preemption
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.verdict import conclude, of_daemon_set, of_old_pods, of_spread
from pipeline.placement.workloads.daemon_set import nodes_lacking_a_pod
from pipeline.placement.workloads.raised_request import RaisedRequest, raised_request
from pipeline.placement.workloads.replicas import Replicas

_LONGEST_MESSAGE = 2000


class Explanation:
    def __init__(
        self, cluster: Snapshot, waiting: Waiting, admission: Admission | None = None, *, effort: int = MOST_EFFORT
    ) -> None:
        """`admission` goes with a pod that does not exist yet. `effort` bounds the work of checking each fix."""
        wishes = waiting.wishes
        if wishes.node_name:
            cluster = replace(cluster, removed=frozenset([waiting.pod.key]))
        attempt = Attempt(cluster, waiting)
        self.waiting, self.replicas = waiting, Replicas(cluster, waiting)
        self.nodes = closest_first(map(attempt.judge, cluster.nodes.values()))
        gaps = find_gaps(cluster, waiting, attempt, self.nodes) + (admission.gaps if admission else [])
        self.gaps = sorted(gaps, key=lambda gap: not gap.is_decisive)
        self.scheduler_said = compare(waiting, self.nodes)
        self.nodes_lacking_a_pod = nodes_lacking_a_pod(self.replicas) if self.replicas.kind == "DaemonSet" else None
        self.delay = delay = find_delay(self.replicas, attempt, None if self._only_skips_nodes() else admission)
        fit, verdict = conclude(cluster, waiting, self.nodes, self.gaps)
        is_assigned = wishes.node_name in cluster.nodes
        is_stopped = fit not in ("fits", "unknown") and not is_assigned
        self.fit: Fit = "blocked" if delay and not is_stopped else fit
        may_preempt = is_stopped and self.nodes and not delay
        self.preemption = preemption = consider_preemption(cluster, waiting, self.nodes) if may_preempt else None

        self.fixes = [delay.advice] if delay else []
        self.changes: list[RecentChange] = []
        sentences = [verdict]
        if is_assigned:
            sentences.insert(0, f"The pod is assigned to {wishes.node_name} already, so no scheduler is holding it up.")
        elif preemption and preemption.outcome == "nominated":
            sentences, self.fixes = [preemption.summary], [_waiting_for_victims(preemption)]
        elif is_stopped:
            sentences = list(self._why_stopped(verdict))
            self.fixes += self._find_fixes(effort)
            if raised := self._raised_request():
                sentences.append(describe_change(raised.change))
                self.changes = [raised.change]
                self.fixes.insert(0, CheckedFix(summary=printable(raised.advice), command=raised.command))
        if delay:
            sentences = [delay.summary, *sentences] if is_stopped or waiting.is_new or wishes.gates else [delay.summary]
        self.summary = printable(" ".join(sentences))

    @property
    def reasons(self) -> dict[str, int]:
        return dict(Counter(reason.cause for judged in self.nodes for reason in judged.reasons))

    @property
    def not_checked(self) -> list[str]:
        return [printable(gap.text) for gap in self.gaps]

    @property
    def has_decisive_gap(self) -> bool:
        return any(gap.is_decisive for gap in self.gaps)

    def _only_skips_nodes(self) -> bool:
        """A DaemonSet that has made a pod for every node that it is meant for is not failing to create any."""
        lacking, controller = self.nodes_lacking_a_pod, self.replicas.controller
        if lacking is None or controller is None or controller.is_unapplied:
            return False
        return not any(reason.rule == "not_created" for judged in lacking for reason in judged.reasons)

    def _why_stopped(self, verdict: str) -> Iterator[str]:
        replicas, nodes = self.replicas, self.nodes
        if self.nodes_lacking_a_pod:
            verdict = of_daemon_set(self.nodes_lacking_a_pod, len(nodes))
        yield from filter(None, [of_old_pods(replicas, nodes), verdict, of_spread(nodes)])
        unmet = {each.subject for judged in nodes[:1] for each in judged.blockers if each.rule == "label"}
        if unmet and not unmet.issubset(self.waiting.wishes.node_selector):
            yield "Its node affinity asks for that label."
        for judged in nodes[:1]:
            short = (each.subject for each in judged.blockers if each.rule == "resource")
            for name in (name for name in short if has_lost_devices(replicas.cluster, judged.node, name)):
                yield f"{judged.node.name} knows {name} and offers none: {device_remedy(name)}"
        misses = near_misses(self.waiting.wishes, replicas.cluster.nodes.values()).items()
        yield from [f"No node has {asked}, but {meant} exists." for asked, meant in misses if asked in unmet][:2]
        if not replicas.is_current(self.waiting.pod):
            yield f"The pod was made from an older template of the {replicas.kind}."
        if self.preemption and self.preemption.outcome == "possible":
            yield self.preemption.summary

    def _raised_request(self) -> RaisedRequest | None:
        """The request that stops a rollout, if the revision before it still runs in full. A rollback needs no room."""
        replicas, pod = self.replicas, self.waiting.pod
        short = {each.subject for judged in self.nodes[:1] for each in judged.blockers if each.rule == "resource"}
        raised = raised_request(replicas.cluster, pod.namespace, pod.owner_name, short) if short else None
        former = [each for each in replicas.running if raised and each.owner_name == raised.former.name]
        return raised if former and len(former) == len(replicas.running) else None

    def _find_fixes(self, effort: int) -> list[CheckedFix]:
        replicas, nodes, template = self.replicas, self.nodes, Template(self.replicas)
        if replicas.current is not self.waiting:
            attempt = Attempt(replicas.cluster, replicas.current)
            nodes = closest_first(map(attempt.judge, replicas.cluster.nodes.values()))
        doubt = "What was not checked may still stop the pod." if self.has_decisive_gap else None
        if self.delay:
            doubt = "That is for when the pod reaches the scheduler."
        return [write_fix(template, played, doubt) for played in Fixer(replicas, template, nodes, effort).changes()]


def _waiting_for_victims(preemption: Preemption) -> CheckedFix:
    steps = [Step("await_pod", key, f"wait until {key} has finished terminating") for key in preemption.victims]
    summary = f"Wait until the preempted pods have left {preemption.node}, which takes up to their grace period."
    return CheckedFix(summary=printable(summary), node=preemption.node, steps=steps)


class SchedulerSaid(Struct, frozen=True):
    message: str
    nodes_total: int | None
    cause: str
    reasons: dict[str, int]
    agrees: bool


def compare(waiting: Waiting, judged: list[Judged]) -> SchedulerSaid | None:
    if not waiting.refusal:
        return None
    verdict = parse_verdict(waiting.refusal)
    theirs: Counter[str] = Counter()
    for reason in verdict.reasons:
        # The parser gives a named taint the cause that it stands for, but the scheduler counts every taint alike.
        theirs["taint" if " taint " in reason.text else reason.cause] += reason.nodes
    first = Counter(reason.cause for each in judged for reason in each.reasons)
    # Some releases of 1.25 run every filter on every node.
    every = (cause for each in judged for cause in _of_every_filter(each))
    total = 0 if verdict.cause == "no_nodes" else verdict.nodes_total
    agrees = total == len(judged) and (theirs == first or theirs == Counter(every))
    message = shorten(mask(printable(waiting.refusal)), _LONGEST_MESSAGE)
    return SchedulerSaid(message, total, verdict.cause, dict(theirs), agrees)


def _of_every_filter(judged: Judged) -> list[str]:
    once = {"taint" if each.rule == "taint" else each.cause for each in judged.blockers if each.rule != "resource"}
    once |= {"taint"} if "cordoned" in once and CORDON in judged.node.taints else set()
    once -= {"pod_anti_affinity"} if "pod_affinity" in once else set()
    return [*once, *(each.cause for each in judged.blockers if each.rule == "resource")]
