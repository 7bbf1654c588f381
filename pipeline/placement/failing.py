"""Explanations for diagnoses: one refused pod of each workload, cut down to a record of bounded size."""

from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import structs

from pipeline.model.diagnosis import Fix
from pipeline.model.records import (
    Explained,
    KubernetesObject,
    NodeOutages,
    NodesWithReason,
    OutageCheck,
    PoolBlocks,
    PoolCheck,
)
from pipeline.model.refusals.reasons import is_start_up_taint
from pipeline.model.secrets import mask
from pipeline.model.text import printable, shorten
from pipeline.model.times import UNDATED_NOW, is_dated
from pipeline.parse.fields import Json
from pipeline.parse.objects import kind_of, last_sign_of_life
from pipeline.parse.packed import PackedObject, PackedPod, WholeObject, kind_of_saved, unpacked
from pipeline.parse.verdicts import parse_verdict
from pipeline.placement.attempt import by_reason
from pipeline.placement.explanation import Explanation
from pipeline.placement.fixes.whole_workload import MOST_EFFORT
from pipeline.placement.fixes.writing import CheckedFix
from pipeline.placement.inventory import Inventory, key_of
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.outages.absence import Absence
from pipeline.placement.outages.node_events import NodeEvents
from pipeline.placement.outages.past import as_reports, past_outages
from pipeline.placement.outages.removed import removed_nodes
from pipeline.placement.outages.tracker import NodeTracker
from pipeline.placement.outages.waits import OutageMatcher, refused_by_workload, with_its_pods
from pipeline.placement.pools.survey import PoolSurvey, refused_pods
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.unsuited_claims import unsuited_claims

_MOST_FIXES = 3
_MOST_NOT_CHECKED = 5
_MOST_GROUPS, _NODES_OF_A_GROUP = 12, 5
_LONGEST_REASON = 200
_LONGEST_TEXT = 900
_LONGEST_COMMAND = 4000
# An explanation looks at every node, which bounds how many workloads of one input get one.
_NODE_VISITS = 100_000
_MOST_WORKLOADS = 200
_MOST_SURVEYED = 2_000
# A few nodes may have been removed since the scheduler counted them.
_LEAST_SAVED = 0.9
_EFFORT_IN_ALL = 10 * MOST_EFFORT


class SavedCluster:
    """A cluster that is put together from the objects of saved input."""

    def __init__(self) -> None:
        self._inventory = Inventory(is_whole=False)
        self._nodes = NodeTracker(self._inventory.history)
        # Events are only read if one says that a node was lost.
        self._events: list[Json | PackedObject] = []
        # The input was saved no earlier than this.
        self._now = 0.0

    def add(self, saved: WholeObject) -> None:
        if isinstance(saved, PackedPod):
            self._inventory.add_packed(saved)
            return
        if kind_of_saved(saved) == "Event":
            self._events.append(saved)
            return
        self._inventory.add(item := unpacked(saved))
        if item.get("kind") == "Node" and (node := self._inventory.node(key_of("Node", item))):
            self._nodes.add_read(node, item)
        self._now = max(self._now, last_sign_of_life(kind_of(item), item))

    def explained(self) -> Iterator[KubernetesObject]:
        cluster = self._inventory.snapshot()
        awaited = (claim for waiting in cluster.placement.waiting for claim in cluster.claims_of(waiting))
        yield from unsuited_claims(cluster, cluster.storage.claims.values(), set(awaited), self._now or UNDATED_NOW)
        events = NodeEvents(list(map(unpacked, self._events)) if any(map(_is_of_a_lost_node, self._events)) else [])
        yield from as_reports(list(past_outages(events, self._inventory.history)), self._outages(cluster, events))
        if cluster.nodes:
            limit = min(_NODE_VISITS // len(cluster.nodes) + 1, _MOST_WORKLOADS)
            yield from self._pools(cluster)
            chosen = one_of_each_workload(cluster.placement.waiting)[:limit]
            for waiting in chosen:
                yield explain_briefly(cluster, waiting, waiting.since, min(_EFFORT_IN_ALL // len(chosen), MOST_EFFORT))

    def _pools(self, cluster: Snapshot) -> Iterator[PoolBlocks | PoolCheck]:
        if refused := refused_pods(cluster.placement.waiting):
            now = max(self._now, *(each.since for each in cluster.placement.waiting if is_dated(each.since)), 0.0)
            blocks, checks, _ = PoolSurvey().look(cluster, now or UNDATED_NOW, islice(refused, _MOST_SURVEYED))
            yield blocks
            yield from checks

    def _outages(self, cluster: Snapshot, events: NodeEvents) -> Iterator[NodeOutages | OutageCheck]:
        for node, absence in removed_nodes(events, cluster) if cluster.nodes else ():
            self._nodes.add_removed(node, absence)
        # With no pod at hand, the nodes alone show that none can take one.
        start_up = [next((t for t in node.taints if is_start_up_taint(t.key)), None) for node in cluster.nodes.values()]
        for node, taint in zip(cluster.nodes.values(), start_up, strict=True):
            if all(start_up) and not cluster.placement.waiting:
                self._nodes.note(node, Absence("not_ready", None, f"has the start-up taint {taint}"))
        if not (outages := self._nodes.outages()):
            return
        times = [*(outage.since for outage in outages), *(each.since for each in cluster.placement.waiting)]
        time = min(filter(None, times), default=UNDATED_NOW)
        described = [with_its_pods(self._nodes.describe(outage), outage, cluster) for outage in outages]
        # The input may hold only the nodes that somebody suspected.
        counts = (parse_verdict(each.refusal).nodes_total or 0 for each in cluster.placement.waiting if each.refusal)
        if (total := max(counts, default=0)) * _LEAST_SAVED > len(self._nodes):
            described = [structs.replace(each, whole_zones=[], is_whole_scope=False) for each in described]
        yield NodeOutages(source="nodes", time=time, nodes_total=max(total, len(self._nodes)), outages=described)
        matcher = OutageMatcher(cluster, outages)
        for workload, revisions in refused_by_workload(cluster.placement.waiting).items():
            if key := matcher.outage_of(revisions):
                yield OutageCheck(source="nodes", time=revisions[0].since, workload=workload, outage=key)


def _is_of_a_lost_node(event: Json | PackedObject) -> bool:
    if isinstance(event, PackedObject):
        return b'"RemovingNode"' in event.text or b'"NodeNotReady"' in event.text
    return event.get("reason") in ("RemovingNode", "NodeNotReady")


def one_of_each_workload(pods: Iterable[Waiting]) -> list[Waiting]:
    """Each workload's last refused pod, because a diagnosis follows the newest message. High priorities come first."""
    chosen: dict[str, Waiting] = {}
    for each in pods:
        if each.refusal is not None and each.since >= chosen.get(each.workload.key, each).since:
            chosen[each.workload.key] = each
    return sorted(chosen.values(), key=lambda each: -each.pod.priority)


def explain_briefly(cluster: Snapshot, waiting: Waiting, time: float, effort: int = MOST_EFFORT) -> Explained:
    found = Explanation(cluster, waiting, effort=effort)
    record = Explained(
        source="explain",
        namespace=waiting.pod.namespace,
        name=waiting.pod.name,
        time=time,
        workload=waiting.workload.key,
        victims_gone_by=_victims_gone_by(cluster, waiting),
        fit=found.fit,
        summary=shorten(mask(found.summary), _LONGEST_TEXT),
        not_checked=[shorten(mask(text), _LONGEST_TEXT) for text in found.not_checked[:_MOST_NOT_CHECKED]],
    )
    if found.fit not in ("fits", "unknown") and _is_in_doubt(found, cluster):
        record.fit, record.summary = "unknown", "The nodes and pods at hand do not account for the scheduler's message."
        return record
    record.fixes = _brief_fixes(found.fixes)
    record.cause_on_selected_nodes = _cause_on_selected_nodes(found)
    record.changes = found.changes
    record.node_groups = _node_groups(found)
    return record


def _cause_on_selected_nodes(found: Explanation) -> str | None:
    """A pod selects nodes by their labels, and by asking for a device that only some have."""
    said = found.scheduler_said and found.scheduler_said.cause
    selected = [judged for judged in found.nodes if judged.is_selected and judged.blockers]
    if said not in ("node_selector", "insufficient_resources") or any(
        each.reasons and each.reasons[0].cause == said for each in selected
    ):
        return None
    return selected[0].blockers[0].cause if selected else None


def _brief_fixes(fixes: list[CheckedFix]) -> list[Fix]:
    brief: list[Fix] = []
    for fix in fixes:
        # A command that is cut off would do harm, and an alert must not suggest a deletion that may not help.
        is_too_long = len(fix.command or "") + len(fix.manifest or "") > _LONGEST_COMMAND
        if is_too_long or (not fix.enough and any(step.action == "delete_pod" for step in fix.steps)):
            continue
        # Fixes that are not marked as alternatives would otherwise read as steps.
        is_unmarked_choice = brief and not (fix.enough and all(each.alternative for each in brief))
        summary = f"Or {fix.summary[0].lower()}{fix.summary[1:]}" if is_unmarked_choice else fix.summary
        brief.append(Fix(shorten(summary, _LONGEST_TEXT), fix.command, fix.manifest, fix.enough))
    return brief[:_MOST_FIXES]


def _node_groups(found: Explanation) -> list[NodesWithReason]:
    groups = list(by_reason(found.nodes_lacking_a_pod or found.nodes).items())
    if len(groups) > _MOST_GROUPS:
        rest = [judged for _, nodes in groups[_MOST_GROUPS - 1 :] for judged in nodes]
        groups[_MOST_GROUPS - 1 :] = [("held for other reasons", rest)]
    return [
        NodesWithReason(
            printable(shorten(reason, _LONGEST_REASON)),
            len(nodes),
            [printable(shorten(judged.node.name, _LONGEST_TEXT)) for judged in nodes[:_NODES_OF_A_GROUP]],
        )
        for reason, nodes in groups
    ]


def _is_in_doubt(found: Explanation, cluster: Snapshot) -> bool:
    """Whether the scheduler names another cause, or far more nodes than were saved. An old message has old counts."""
    said = found.scheduler_said
    if said is None or said.agrees:
        return False
    # A rule that the text does not show may account for the difference.
    if found.waiting.unshown:
        return True
    causes = {each.cause for judged in found.nodes for each in (*judged.reasons, *judged.blockers)}
    return said.cause not in causes or (
        not cluster.is_whole and (said.nodes_total or 0) * _LEAST_SAVED > len(found.nodes)
    )


def _victims_gone_by(cluster: Snapshot, waiting: Waiting) -> float | None:
    """When the pod's victims will have left its nominated node. None if it has no such node, or no victims."""
    neighbours = cluster.placement.by_node.get(waiting.pod.node, ())
    return max((pod.deletion_time for pod in neighbours if pod.priority < waiting.pod.priority), default=0.0) or None
