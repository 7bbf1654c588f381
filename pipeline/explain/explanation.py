"""Why one pod fits no node, and what would change that."""

from collections import Counter
from dataclasses import dataclass, replace

from pipeline.explain.attempt import Attempt, Judged
from pipeline.explain.comparison import SchedulerSaid, compare, not_checked
from pipeline.explain.fixes.search import find_plans
from pipeline.explain.fixes.writing import CheckedFix, write_fix
from pipeline.explain.near_miss import near_misses
from pipeline.explain.objects.pods import Waiting
from pipeline.explain.snapshot import Snapshot
from pipeline.explain.verdict import conclude
from pipeline.model.records import Fit
from pipeline.model.text import listing, printable


@dataclass(frozen=True)
class Explanation:
    waiting: Waiting
    fit: Fit
    summary: str
    # Closest to fitting first.
    nodes: list[Judged]
    fixes: list[CheckedFix]
    not_checked: list[str]
    scheduler_said: SchedulerSaid | None

    @property
    def reasons(self) -> dict[str, int]:
        return dict(Counter(reason.cause for judged in self.nodes for reason in judged.reasons))


def explain(cluster: Snapshot, waiting: Waiting) -> Explanation:
    pod, wishes = waiting.pod, waiting.wishes
    if wishes.node_name:
        cluster = replace(cluster, removed=frozenset([pod.key]))
    attempt = Attempt(cluster, waiting)
    nodes = sorted(map(attempt.judge, cluster.nodes.values()), key=lambda judged: (judged.distance, judged.node.name))
    fit, summary = conclude(cluster, waiting, nodes)
    sentences, fixes = [summary], []
    if wishes.node_name in cluster.nodes:
        sentences.insert(0, f"The pod is assigned to {wishes.node_name} already, so no scheduler is holding it up.")
    elif fit != "fits":
        misses = near_misses(wishes, cluster.nodes.values())
        unmet = {each.subject for judged in nodes[:1] for each in judged.blockers if each.rule == "label"}
        sentences += [f"{miss}." for wanted, miss in misses.items() if wanted in unmet][:2]
        fixes = [write_fix(plan, waiting) for plan in find_plans(cluster, waiting, nodes, misses)]
    if wishes.gates:
        sentences.insert(0, f"The scheduler will not try the pod while it has the gate {listing(wishes.gates)}.")
    elif pod.node and not wishes.node_name:
        sentences.insert(0, f"The scheduler is making room for the pod on {pod.node}, by preemption.")
    return Explanation(
        waiting=waiting,
        fit=fit,
        summary=printable(" ".join(sentences)),
        nodes=nodes,
        fixes=fixes,
        not_checked=[printable(text) for text in (*attempt.claims.not_checked, *not_checked(cluster, waiting))],
        scheduler_said=compare(waiting, nodes),
    )
