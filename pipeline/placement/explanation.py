"""Why one pod has no node, what that means for its workload, and what would change it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pipeline.model.records import Fit
from pipeline.model.text import printable
from pipeline.placement.admission import Admission
from pipeline.placement.attempt import Attempt, Judged, closest_first
from pipeline.placement.comparison import SchedulerSaid, compare
from pipeline.placement.delays import Delay, find_delay
from pipeline.placement.filters.blockers import Gap
from pipeline.placement.fixes.whole_workload import MOST_EFFORT, Fixer
from pipeline.placement.fixes.writing import CheckedFix, WrittenStep, write_fix
from pipeline.placement.gaps import find_gaps
from pipeline.placement.near_miss import near_misses
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.preemption import Preemption, consider_preemption
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.verdict import conclude, of_daemon_set, of_old_pods, of_spread
from pipeline.placement.workloads.daemon_set import nodes_lacking_a_pod
from pipeline.placement.workloads.replicas import Replicas, replicas_of


@dataclass(frozen=True)
class Explanation:
    waiting: Waiting
    fit: Fit
    summary: str
    # The node that is closest to fitting comes first.
    nodes: list[Judged]
    fixes: list[CheckedFix]
    # The decisive gaps come first.
    gaps: list[Gap]
    scheduler_said: SchedulerSaid | None
    replicas: Replicas
    delay: Delay | None
    preemption: Preemption | None
    # Only a DaemonSet has this list.
    nodes_lacking_a_pod: list[Judged] | None

    @property
    def reasons(self) -> dict[str, int]:
        return dict(Counter(reason.cause for judged in self.nodes for reason in judged.reasons))

    @property
    def not_checked(self) -> list[str]:
        return [printable(gap.text) for gap in self.gaps]


def explain(
    cluster: Snapshot, waiting: Waiting, admission: Admission | None = None, *, effort: int = MOST_EFFORT
) -> Explanation:
    """`admission` goes with a pod that does not exist yet. `effort` bounds the work of checking each fix."""
    wishes = waiting.wishes
    if wishes.node_name:
        cluster = replace(cluster, removed=frozenset([waiting.pod.key]))
    attempt, replicas = Attempt(cluster, waiting), replicas_of(cluster, waiting)
    nodes = closest_first(list(map(attempt.judge, cluster.nodes.values())))
    gaps = find_gaps(cluster, waiting, attempt, nodes) + (admission.gaps if admission else [])
    gaps.sort(key=lambda gap: not gap.is_decisive)
    fit, verdict = conclude(cluster, waiting, nodes, gaps)
    lacking = nodes_lacking_a_pod(cluster, replicas) if replicas.kind == "DaemonSet" else None
    delay = find_delay(cluster, waiting, replicas, attempt, None if _only_skips_nodes(replicas, lacking) else admission)
    is_assigned = wishes.node_name in cluster.nodes
    is_stopped = fit not in ("fits", "unknown") and not is_assigned
    preemption = consider_preemption(cluster, waiting, nodes) if is_stopped and nodes and not delay else None

    sentences, fixes = [verdict], []
    if is_assigned:
        sentences.insert(0, f"The pod is assigned to {wishes.node_name} already, so no scheduler is holding it up.")
    elif preemption and preemption.outcome == "nominated":
        sentences, fixes = [preemption.summary], [_waiting_for_victims(preemption)]
    elif is_stopped:
        sentences = list(_why_stopped(cluster, waiting, replicas, nodes, lacking, verdict))
        sentences += [preemption.summary] if preemption and preemption.outcome == "possible" else []
        fixes = _fixes(cluster, waiting, replicas, nodes, _doubt(delay, gaps), effort)
    if delay:
        sentences = [delay.summary, *sentences] if is_stopped or waiting.is_new or wishes.gates else [delay.summary]
        fit, fixes = fit if is_stopped else "blocked", delay.advice + fixes
    return Explanation(
        waiting=waiting,
        fit=fit,
        summary=printable(" ".join(sentences)),
        nodes=nodes,
        fixes=fixes,
        gaps=gaps,
        scheduler_said=compare(waiting, nodes),
        replicas=replicas,
        delay=delay,
        preemption=preemption,
        nodes_lacking_a_pod=lacking,
    )


def _only_skips_nodes(replicas: Replicas, lacking: list[Judged] | None) -> bool:
    """A DaemonSet that has made a pod for every node that it is meant for is not failing to create any."""
    if lacking is None or replicas.controller is None or replicas.controller.is_unapplied:
        return False
    return not any(reason.rule == "not_created" for judged in lacking for reason in judged.reasons)


def _why_stopped(
    cluster: Snapshot,
    waiting: Waiting,
    replicas: Replicas,
    nodes: list[Judged],
    lacking: list[Judged] | None,
    verdict: str,
) -> Iterator[str]:
    by_old_pods = of_old_pods(cluster, waiting, replicas, nodes)
    yield from filter(None, [by_old_pods, of_daemon_set(lacking, len(nodes)) if lacking else verdict, of_spread(nodes)])
    unmet = {each.subject for judged in nodes[:1] for each in judged.blockers if each.rule == "label"}
    misses = near_misses(waiting.wishes, cluster.nodes.values())
    yield from [f"{miss}." for wanted, miss in misses.items() if wanted in unmet][:2]
    if not replicas.is_current(waiting.pod):
        yield f"The pod was made from an older template of the {replicas.kind}."


def _fixes(
    cluster: Snapshot, waiting: Waiting, replicas: Replicas, nodes: list[Judged], doubt: str | None, effort: int
) -> list[CheckedFix]:
    current = replicas.current
    if current is not waiting:
        nodes = closest_first(list(map(Attempt(cluster, current).judge, cluster.nodes.values())))
    fixer = Fixer(cluster, replicas, nodes, near_misses(current.wishes, cluster.nodes.values()), effort)
    return [write_fix(cluster, replicas, played, doubt) for played in fixer.changes()]


def _doubt(delay: Delay | None, gaps: list[Gap]) -> str | None:
    if delay:
        return "That is for when the pod reaches the scheduler."
    return "What was not checked may still stop the pod." if gaps and gaps[0].is_decisive else None


def _waiting_for_victims(preemption: Preemption) -> CheckedFix:
    steps = [WrittenStep("await_pod", key, f"wait until {key} has finished terminating") for key in preemption.victims]
    summary = f"Wait until the preempted pods have left {preemption.node}, which takes up to their grace period."
    return CheckedFix(summary=printable(summary), node=preemption.node, steps=steps)
