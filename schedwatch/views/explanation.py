"""An explanation, for a terminal and for programs."""

from typing import TYPE_CHECKING

from pipeline.model.diagnosis import Fix
from pipeline.model.json_text import json_line
from pipeline.model.records import DEFAULT_SCHEDULER
from pipeline.model.text import counted, listing, printable, shorten
from pipeline.placement.attempt import Judged, by_reason
from pipeline.placement.explanation import Explanation, SchedulerSaid
from pipeline.placement.filters.blockers import Blocker
from pipeline.placement.whatif.trial import Answer

if TYPE_CHECKING:
    from schedwatch.views.text import Page

_MOST_GROUPS = 12
_NODES_OF_A_GROUP, _NODES_OF_A_DAEMON_SET = 2, 10
_LONGEST_GAP = 70
_COLOURS = {"fits": "bold green", "never": "bold red"}


def _is_short(found: Explanation, of_all: Answer | None) -> bool:
    """Whether the first pod of a manifest is not the one that waits."""
    return of_all is not None and bool(of_all.waiting) and not found.fixes and not found.delay


def headline(found: Explanation, of_all: Answer | None = None) -> str:
    """`of_all` is what would become of all the replicas of a manifest."""
    if of_all and _is_short(found, of_all):
        name, first = f"{found.replicas.kind} {found.replicas.key}", of_all.waiting[0]
        verb = "may" if of_all.fits is None else "would"
        if first.workload != found.replicas.key:
            return printable(f"{name} {verb} leave {first.workload} waiting")
        return printable(f"{name} {verb} get a node for only {first.placed:,} of {counted(first.desired, 'replica')}")
    replicas, nodes = found.replicas, counted(len(found.nodes), "node")
    title = f"{replicas.kind} {replicas.key}"
    name = title if found.waiting.is_new and replicas.kind else found.waiting.pod.key
    fitting = sum(not judged.blockers for judged in found.nodes)
    is_in_doubt = fitting and found.has_decisive_gap
    verb = "would fit" if found.delay or found.waiting.is_new else "fits"
    fits = f"{'may fit' if is_in_doubt else verb} {fitting:,} of {nodes}"
    if lacking := found.nodes_lacking_a_pod:
        line = f"{title} lacks its pod on {len(lacking):,} of {nodes}"
    elif found.delay and found.delay.cause in ("provisioning", "preparing_devices"):
        return printable(f"{name} {found.delay.headline}")
    elif found.delay:
        line = f"{name} {found.delay.headline}, and {fits}"
    elif found.preemption and found.preemption.outcome == "nominated":
        return printable(f"{name} only has to wait for room on {found.preemption.node}")
    else:
        line = f"{name} {fits}"
    said = found.scheduler_said
    if said and (said.nodes_total or 0) > len(found.nodes):
        line += f"; the scheduler counted {said.nodes_total:,} nodes"
    elif is_in_doubt or (fitting and found.gaps and not found.delay):
        more = f", and {len(found.gaps) - 1} more" if len(found.gaps) > 1 else ""
        line += f"; not checked: {shorten(found.gaps[0].text.partition(': ')[0], _LONGEST_GAP)}{more}"
    elif fitting and said:
        line += " now, though the scheduler last refused it"
    elif found.waiting.wishes.scheduler != DEFAULT_SCHEDULER:
        line += f" by the default filters; those of {found.waiting.wishes.scheduler} were not checked"
    return printable(line)


def explanation_json(found: Explanation, of_all: Answer | None = None) -> bytes:
    delay = found.delay
    document = {
        "schema": 1,
        "pod": found.waiting.pod.key,
        "fit": _fit(found, of_all),
        "headline": headline(found, of_all),
        "summary": _summary(found, of_all),
        "nodes_total": len(found.nodes),
        "reasons": found.reasons,
        "nodes": list(map(_node_json, found.nodes)),
        "fixes": of_all.fixes if of_all and _is_short(found, of_all) else found.fixes,
        "not_checked": found.not_checked,
        "scheduler_said": found.scheduler_said,
        "exists": not found.waiting.is_new,
        "hold": delay and {"cause": delay.cause, "summary": printable(delay.summary)},
        "preemption": found.preemption,
        "workload": _workload_json(found),
        "whatif": of_all,
    }
    return json_line(document)


def _fit(found: Explanation, of_all: Answer | None) -> str:
    if of_all is None or of_all.fits or found.fit != "fits":
        return found.fit
    if of_all.fits is None:
        return "unknown"
    return "full" if of_all.waiting[0].cause in ("insufficient_resources", "too_many_pods") else "blocked"


def _summary(found: Explanation, of_all: Answer | None) -> str:
    if of_all is None:
        return found.summary
    if _is_short(found, of_all):
        return f"{of_all.summary} {of_all.waiting[0].detail}"
    return f"{found.summary} With all its replicas: {of_all.summary[0].lower()}{of_all.summary[1:]}"


def _node_json(judged: Judged) -> dict[str, object]:
    def entries(blockers: list[Blocker]) -> list[dict[str, str]]:
        return [{"cause": blocker.cause, "detail": blocker.detail} for blocker in blockers]

    reasons, blockers = entries(judged.reasons), entries(judged.blockers)
    return {"name": judged.node.name, "fits": not blockers, "reasons": reasons, "blockers": blockers}


def _workload_json(found: Explanation) -> dict[str, object] | None:
    replicas, lacking = found.replicas, found.nodes_lacking_a_pod
    if not replicas.kind:
        return None
    return {
        "kind": replicas.kind,
        "name": replicas.name,
        "desired": replicas.desired if replicas.controller and lacking is None else None,
        "running": len(replicas.running),
        "outdated": len(replicas.old_running),
        "pending": len(replicas.pending),
        "nodes_lacking_a_pod": None if lacking is None else list(map(_node_json, lacking)),
    }


def print_explanation(found: Explanation, of_all: Answer | None, *, every_node: bool) -> None:
    from schedwatch.views.text import Page
    from schedwatch.views.whatif import print_remedies

    page = Page()
    page.line((headline(found, of_all), _COLOURS.get(_fit(found, of_all), "bold yellow")))
    page.paragraph(_summary(found, of_all), 2)
    if found.preemption and found.preemption.summary not in found.summary:
        page.paragraph(found.preemption.summary, 2, "dim")
    if lacking := found.nodes_lacking_a_pod:
        _print_nodes(page, "Nodes that lack its pod", lacking, _NODES_OF_A_DAEMON_SET, every_node=every_node)
    else:
        _print_nodes(
            page,
            "Nodes, for its first pod" if of_all else "Nodes, closest to fitting first",
            found.nodes,
            _NODES_OF_A_GROUP,
            every_node=every_node,
        )
    if of_all and _is_short(found, of_all):
        print_remedies(page, of_all)
    else:
        _print_fixes(page, found)
    if found.not_checked:
        page.line(("\n  Not checked", "bold"))
    for text in found.not_checked:
        page.paragraph(text, 4)
    if (said := found.scheduler_said) and not said.agrees:
        page.line(("\n  This differs from the scheduler's last message", "bold yellow"))
        page.paragraph(said.message, 4, "dim")
        page.paragraph(_difference(found, said), 4)


def _print_nodes(page: "Page", title: str, all_nodes: list[Judged], of_a_group: int, *, every_node: bool) -> None:
    groups = by_reason(all_nodes)
    shown = dict(list(groups.items())[: None if every_node else _MOST_GROUPS])
    if shown:
        page.line((f"\n  {title}", "bold"))
    is_cut = len(shown) < len(groups)
    for heading, nodes in shown.items():
        page.paragraph(f"{len(nodes):,} {heading}", 4)
        listed = nodes if every_node or len(nodes) == of_a_group + 1 else nodes[:of_a_group]
        for judged in listed:
            details = "; ".join(blocker.detail for blocker in judged.blockers)
            page.line(" " * 6, (judged.node.name, "cyan"), (f"  {details}" if details else "", "dim"))
        if len(listed) < len(nodes):
            is_cut = True
            page.line((f"      and {len(nodes) - len(listed):,} more", "dim"))
    if is_cut:
        rest = len(all_nodes) - sum(map(len, shown.values()))
        page.line((f"    {f'{rest:,} more fail for other reasons. ' if rest else ''}--nodes lists every node.", "dim"))


def _print_fixes(page: "Page", found: Explanation) -> None:
    from schedwatch.views.text import print_fix

    enough = [str(number) for number, fix in enumerate(found.fixes, 1) if fix.enough]
    if len(enough) == len(found.fixes) > 0:
        page.line(("\n  Fixes, least harmful first; each one is enough", "bold"))
    elif enough:
        which = f"each of {listing(enough, 6)}" if len(enough) > 1 else f"only {enough[0]}"
        page.line((f"\n  Fixes, least harmful first; {which} is sure to be enough", "bold"))
    elif found.fixes and (found.delay or not found.fixes[0].wanted):
        page.line(("\n  What to do", "bold"))
    elif found.fixes:
        page.line(("\n  Fixes, least harmful first; none is sure to be enough", "bold"))
    elif found.fit not in ("fits", "unknown") and not found.waiting.wishes.node_name:
        page.line("\n  No small change was found after which the pod would fit.")
    for number, fix in enumerate(found.fixes, 1):
        print_fix(page, Fix(f"{number}. {fix.summary}", fix.command, fix.manifest))


def _difference(found: Explanation, said: SchedulerSaid) -> str:
    ours = {"nodes": len(found.nodes), **found.reasons}
    theirs = {"nodes": said.nodes_total or 0, **said.reasons}
    both = {name: (ours.get(name, 0), theirs.get(name, 0)) for name in ours | theirs}
    counts = [f"{name} {here:,} here and {there:,} there" for name, (here, there) in both.items() if here != there]
    why = "The cluster may have changed since, or a part of it was not at hand."
    if found.has_decisive_gap:
        why = "What was not checked may account for that."
    return f"Counts: {'; '.join(counts)}. {why}"
