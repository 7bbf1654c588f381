"""What to tell the reader about pods that do not fit."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from msgspec import UNSET

from pipeline.kinds.failed_scheduling import AutoscalerFact, ExplanationFact, RefusalFacts
from pipeline.kinds.failed_scheduling.episode import RefusedPods
from pipeline.model.changes import change_facts
from pipeline.model.commands import explain
from pipeline.model.diagnosis import Fix
from pipeline.model.kinds import Advice
from pipeline.model.observations import Verdict
from pipeline.model.policy import Policy
from pipeline.model.records import Explained, Node
from pipeline.model.refusals.causes import NO_NODES, refusal_cause
from pipeline.model.refusals.fixes import for_other_reasons
from pipeline.model.refusals.reasons import nodes_by_cause, nodes_by_resource
from pipeline.model.refusals.spec import RefusedPod
from pipeline.model.site_rules import SiteRule
from pipeline.model.text import counted, listing, quotation, shorten
from pipeline.model.times import describe_duration, to_datetime
from pipeline.parse.events import NO_REASON

_MOST_REASONS = 5
# An explanation that is at odds with the scheduler, as from a partial dump, gives way to the general advice.
_NO_HELP = ("fits", "unknown")
_ENDINGS = {"recovered": "Scheduled", "expired": "Not heard of again", "superseded": "Part of another diagnosis"}


def advise(episode: RefusedPods, verdict: Verdict, nodes: list[Node], policy: Policy, *, is_nominated: bool) -> Advice:
    """`nodes` are all of the cluster's, or none."""
    rule = policy.rule(verdict.cause)
    # An explanation is of the latest cause, and an episode that has ended may be filed under an earlier one.
    explained = episode.explained if episode.filed_as[0] == episode.cause else None
    facts = _facts(episode, verdict, explained, rule, policy)
    # While some pods still wait, those that have been placed meanwhile are no part of the problem.
    sentences = _sentences(episode, verdict, facts.pending or facts.pod_count, rule, is_nominated=is_nominated)
    fixes = [Fix(rule.fix, rule.command)] if rule else _fixes(episode, verdict, explained, nodes)
    return Advice(" ".join(sentences), fixes, facts)


def _facts(
    episode: RefusedPods, verdict: Verdict, explained: Explained | None, rule: SiteRule | None, policy: Policy
) -> RefusalFacts:
    pod_count, autoscaler = max(episode.count, episode.most_members), None
    if name := episode.acting_autoscaler or next(iter(episode.scaling), None):
        autoscaler = AutoscalerFact(name, episode.scaling[name].acting, episode.scaling[name].message)
    explanation = None
    if explained:
        explanation = ExplanationFact(explained.ref.key, explained.fit, explained.summary, explained.not_checked)
    return RefusalFacts(
        nodes_total=verdict.nodes_total,
        reasons=nodes_by_cause(verdict.reasons),
        resources=nodes_by_resource(verdict.reasons),
        reason=verdict.detail,
        partial=verdict.partial,
        pod_count=pod_count,
        pod_count_is_lower_bound=episode.is_partial,
        pending=len(episode.members) + episode.untracked,
        pods=episode.names,
        burst=pod_count >= policy.burst_pods,
        autoscaler=autoscaler,
        explanation=explanation,
        node_groups=explained.node_groups if explained else [],
        explain_command=_explain_command(episode),
        changes=change_facts(explained.changes) if explained and explained.changes else UNSET,
        runbook_url=rule.runbook_url if rule and rule.runbook_url else UNSET,
        missed_runs=episode.missed_runs or UNSET,
    )


def _sentences(
    episode: RefusedPods, verdict: Verdict, pod_count: int, rule: SiteRule | None, *, is_nominated: bool
) -> Iterator[str]:
    workload = episode.workload
    if pod_count > 1 and workload.name:
        who = f"{counted(pod_count, 'pod')} of {workload.key.lstrip('/')}"
    else:
        name = _a_pod_of(episode)
        who = "Pod " + "/".join(filter(None, (workload.namespace, name))) if name else "A pod"
    if verdict.cause == NO_NODES.name and episode.phase == "recovered":
        yield f"{who} could not be placed while the cluster had no nodes. It has some now."
        return
    why = f". {rule.summary.rstrip('.')}" if rule else _why(verdict, workload.kind == "DaemonSet", pod_count > 1)
    yield f"{who} {'cannot' if episode.is_open else 'could not'} be placed{why}."
    if not why:
        yield quotation(shorten(verdict.detail, 300), verdict.event_in, "The scheduler")
    if not episode.is_open:
        # Ages in a paste are too coarse to subtract, and rows with no age are only put in order.
        is_measured = episode.longest_wait >= 0.1 and to_datetime(episode.started) is not None
        waited = f" after {describe_duration(episode.longest_wait)}" if is_measured else ""
        ending = "Replaced" if episode.was_replaced else _ENDINGS.get(episode.phase, "Gone")
        yield f"{ending}{waited}."
        if episode.phase == "expired":
            yield "That is no sign of recovery: this source does not report pods that go on waiting."
        return
    if acting := episode.acting_autoscaler:
        yield (
            f"{acting} has tried to add a node, and none has taken it."
            if episode.is_due
            else f"{acting} is adding capacity."
        )
    elif episode.joining and not episode.is_due:
        yield f"The new node {episode.joining} suits it, and is not ready yet."
    else:
        if not rule and episode.explained and episode.explained.fit not in _NO_HELP:
            yield episode.explained.summary
        elif not rule and episode.explained and episode.explained.fit == "unknown" and episode.explained.not_checked:
            yield f"Not checked: {episode.explained.not_checked[0]}."
        if verdict.cause == "node_selector" and (selector := episode.node_selector):
            yield f"Its nodeSelector is {listing(f'{key}={value}' for key, value in selector.items())}."
        if declined := next(iter(episode.scaling), None):
            said = quotation(shorten(episode.scaling[declined].message, 200), workload.namespace or "", "")
            yield f"{declined} will not help. {said}"
    if episode.missed_runs:
        yield f"It has missed {counted(episode.missed_runs, 'run')} so far."
    if is_nominated and not episode.explained:
        yield "The scheduler is making room by preemption."


@lru_cache(maxsize=1024)
def _why(verdict: Verdict, is_daemon_set: bool, are_several: bool) -> str:
    """The end of the sentence that says that the pods cannot be placed. It is empty if the message must be quoted."""
    if verdict.cause == NO_NODES.name:
        return ": the cluster has no nodes"
    counts = nodes_by_cause(verdict.reasons)
    nodes_are = refusal_cause(verdict.cause).phrase(verdict.detail)
    if nodes_are is None or not counts or not verdict.nodes_total:
        return ": the scheduler's reason is not in this input" if verdict.detail.endswith(NO_REASON) else ""
    parts = []
    for cause in sorted(counts, key=lambda cause: (cause != verdict.cause, -counts[cause])):
        if cause == "insufficient_resources" and (resources := nodes_by_resource(verdict.reasons)):
            parts += [f"{count} short of {name}" for name, count in Counter(resources).most_common()]
        elif cause == "taint" and verdict.cause not in counts:
            parts.insert(0, f"{counts[cause]} tainted ({nodes_are} among them)")
        else:
            parts.append(f"{counts[cause]} {_phrase(cause, verdict)}")
    state = listing(part.removeprefix("1 ") for part in parts)
    # The scheduler tries a DaemonSet's pod on one node alone, though its message counts them all.
    if is_daemon_set and verdict.nodes_total > 1 and all(reason.nodes == 1 for reason in verdict.reasons):
        return f" on their nodes, one of which is {state}" if are_several else f" on its node, which is {state}"
    if verdict.nodes_total == 1 or verdict.is_pinned:
        return f" on the {'only node' if verdict.nodes_total == 1 else 'one node that it is tied to'}, which is {state}"
    if len(parts) > _MOST_REASONS:
        parts[_MOST_REASONS - 1 :] = ["the rest for other reasons"]
    return f" on any of {verdict.nodes_total:,} nodes: {listing(parts, _MOST_REASONS)}"


def _phrase(cause: str, verdict: Verdict) -> str:
    declared = refusal_cause(cause)
    phrases = {declared.phrase(reason.text) for reason in verdict.reasons if reason.cause == cause}
    return (phrases.pop() if len(phrases) == 1 else declared.nodes_are) or "failing another filter"


def _a_pod_of(episode: RefusedPods) -> str | None:
    """The name of one that still waits, or else of the first that did."""
    waiting = next(iter(episode.members), "").partition("/")[2]
    return waiting if waiting and episode.names else next(iter(episode.names), None)


def _explain_command(episode: RefusedPods) -> str | None:
    workload = episode.workload
    name = episode.explained.name if episode.explained else _a_pod_of(episode)
    # A pod's name is out of date as soon as the pod is replaced.
    if workload.name and workload.kind in ("Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"):
        name = f"{workload.kind.lower()}/{workload.name}"
    return explain(workload.namespace, name, nodes=True) if name and workload.namespace and episode.is_open else None


def _fixes(episode: RefusedPods, verdict: Verdict, explained: Explained | None, nodes: list[Node]) -> list[Fix]:
    namespace, name = episode.workload.namespace, _a_pod_of(episode)
    is_pinned = verdict.is_pinned or episode.workload.kind == "DaemonSet"
    pod = RefusedPod(namespace, name, verdict, episode.node_selector, nodes, is_pinned)
    checked = list(explained.fixes) if explained else []
    if any(report.has_pool for report in episode.scaling.values()) and verdict.cause in ("node_selector", "taint"):
        checked = [Fix("The pod need not change: a node group suits it, and only has no node for it yet.")]
    found = checked or refusal_cause(verdict.cause).fixes_for(pod)
    found += [] if checked or is_pinned else for_other_reasons(pod)
    if explained is None and verdict.cause != NO_NODES.name:
        command = _explain_command(episode) or explain(namespace or "NAMESPACE", name or "POD", nodes=True)
        found.append(Fix("See each node's reason, and a fix that has been checked against the cluster.", command))
    if acting := episode.acting_autoscaler:
        wait = f"Wait for the node that {acting} is adding. If none joins, read its log and your quotas."
        found.insert(0, Fix(f"Read the log of {acting}, and check your cloud quotas." if episode.is_due else wait))
    elif (node := episode.joining) and not episode.is_due:
        found.insert(0, Fix(f"Wait for {node}. If it does not get ready, its conditions and taints say why."))
    return found
