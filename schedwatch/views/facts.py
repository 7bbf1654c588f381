"""A diagnosis's facts at a glance: a few figures, the names behind them, and the nodes by why a pod does not fit."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pipeline.kinds.registry import CATALOG
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.records import NodesWithReason
from pipeline.model.times import parse_rfc3339, to_datetime
from schedwatch.views.incidents import Incident

if TYPE_CHECKING:
    from schedwatch.views.story import WaitingWorkload

_NAMES_AT_A_GLANCE = 12
_MOST_NODE_GROUPS = 12
_NODES_OF_A_GROUP = 5

# The facts that a person needs beside the summary, in the order in which they are shown. A name means the same in
# every kind that has it.
_LABELS = {
    "scope": "Where",
    "nodes": "Nodes",
    "stranded": "Stranded pods",
    "budgets": "Blocking budgets",
    "needed": "Needed",
    "changes": "What changed",
    "refused_by": "Refused by",
    "quota": "Quota",
    "held_by": "Held by",
    "queue": "Queue",
    "gates": "Gates",
    "autoscaler": "Autoscaler",
    "pools": "Node pools",
    "zones": "Zones",
    "claims": "Claims",
    "class": "Class",
    "provisioner": "Provisioner",
    "template": "Template",
    "resource": "Short of",
    "preemptor": "Preempted by",
    "victims": "Victims",
    "workloads": "Workloads",
    "pods": "Pods",
    "lock": "Lease",
    "endpoint": "API server",
    "replica": "Replica",
    "user": "User",
    "denied": "Denied",
    "types": "Not served",
    "effective": "In effect",
    "intended": "Intended",
    "common": "Sets them apart",
}
# For a list that is only a sample, the facts that may hold its full length; the first that is there counts.
_FULL_LENGTHS = {
    "nodes": ("node_count",),
    "stranded": ("stranded_count",),
    "claims": ("claim_count",),
    "victims": ("victim_count",),
    "workloads": ("workload_count", "count"),
    "pods": ("pending", "pod_count"),
}
_IMPACTS = ("down", "degraded", "new", "rollout")


@dataclass
class Figure:
    value: str
    label: str
    is_grave: bool = False


@dataclass
class Names:
    label: str
    names: list[str]
    # Those that are folded away, and how many more were not recorded.
    folded: list[str]
    unrecorded: int


def figures_of(incident: Incident, workloads: "list[WaitingWorkload]") -> list[Figure]:
    """Of its root, and of the workloads that wait for it. Once none does, of those that did."""
    facts, figures = incident.root.facts, []
    if incident.root.state == "firing" and (away := facts.get("still_away")):
        of_all = f" of {facts['nodes_total']:,}" if facts.get("nodes_total") else ""
        figures.append(Figure(f"{away:,}{of_all}", "nodes unavailable", incident.root.severity == "critical"))
    if incident.root.cluster is None and "firing_clusters" in facts:
        affected, over = len(facts["firing_clusters"]), len(facts["clusters"]) - len(facts["firing_clusters"])
        figures.append(Figure(f"{affected:,}", f"{_plural(affected, 'cluster')} still affected", affected > 0))
        figures.append(Figure(f"{over:,}", "no longer affected"))
    if incident.root.state == "firing" and (replicas := replicas_of(incident.root)):
        figures.append(Figure(replicas, "replicas available", facts.get("impact") == "down"))
    waiting = [each for each in workloads if each.is_waiting]
    if shown := waiting or workloads:
        figures.append(
            Figure(f"{len(shown):,}", f"{_plural(len(shown), 'workload')} {'waiting' if waiting else 'waited'}")
        )
    for impact in _IMPACTS[:2]:
        if count := sum(each.impact == impact for each in shown):
            words = impact if waiting else f"{'was' if count == 1 else 'were'} {impact}"
            figures.append(Figure(f"{count:,}", words, impact == "down" and bool(waiting)))
    if incident.root.state == "firing" and (stranded := facts.get("stranded_count")):
        figures.append(Figure(f"{stranded:,}", f"{_plural(stranded, 'pod')} stranded"))
    return figures


def names_of(incident: Incident) -> list[Names]:
    facts, rows = incident.root.facts, []
    for fact, label in _LABELS.items():
        # These are in the table of those that waited.
        if fact == "workloads" and (incident.root.waits or any(map(is_about_a_workload, incident.diagnoses[1:]))):
            continue
        if names := _as_names(fact, facts.get(fact)):
            length = next((facts[other] for other in _FULL_LENGTHS.get(fact, ()) if facts.get(other)), 0)
            shown, folded = names[:_NAMES_AT_A_GLANCE], names[_NAMES_AT_A_GLANCE:]
            rows.append(Names(label, shown, folded, max(length - len(names), 0)))
    return rows


def node_groups_of(diagnosis: Diagnosis) -> list[NodesWithReason]:
    """From the explanation if there is one. The scheduler's own message gives counts, but names no node."""
    if groups := diagnosis.facts.get("node_groups"):
        shown = groups[:_MOST_NODE_GROUPS]
        return [NodesWithReason(each["reason"], each["count"], each["nodes"][:_NODES_OF_A_GROUP]) for each in shown]
    reasons = diagnosis.facts.get("reasons") or {}
    return [NodesWithReason(cause.replace("_", " "), count, []) for cause, count in reasons.items() if count]


def is_about_a_workload(diagnosis: Diagnosis) -> bool:
    return not diagnosis.is_of_the_fleet and CATALOG.kind_of(diagnosis).is_a_waiting_workload


def replicas_of(diagnosis: Diagnosis) -> str:
    available, desired = diagnosis.facts.get("available"), diagnosis.facts.get("desired")
    return "" if available is None or desired is None else f"{available:,} of {desired:,}"


def worst_first(chain: list[tuple[int, Diagnosis]]) -> list[tuple[int, Diagnosis]]:
    """Consequences that are not workloads, in their order; then the workloads that are down, and so on."""

    def rank(link: tuple[int, Diagnosis]) -> tuple[bool, bool, int, str]:
        _, diagnosis = link
        if not is_about_a_workload(diagnosis):
            return False, False, 0, ""
        impact = diagnosis.facts.get("impact")
        gravity = _IMPACTS.index(impact) if impact in _IMPACTS else len(_IMPACTS)
        return True, diagnosis.state != "firing", gravity, f"{diagnosis.subject.namespace}/{diagnosis.subject.name}"

    return sorted(chain, key=rank)


def _as_names(fact: str, value: object) -> list[str]:
    if fact == "denied" and isinstance(value, list):
        return [_right(right) for right in value]
    if fact == "quota" and isinstance(value, list):
        return ["{resource}: needs {requested}, with {used} of {limit} in use".format_map(each) for each in value]
    if fact == "changes":
        return [_change(each) for each in value] if isinstance(value, list) else []
    if fact == "autoscaler" and isinstance(value, dict):
        return [": ".join(filter(None, (value.get("name"), value.get("message"))))]
    if isinstance(value, dict):
        return [f"{key}={_plain(item)}" for key, item in value.items()]
    if isinstance(value, list):
        return list(map(_plain, value))
    return [] if value in (None, "") else [_plain(value)]


def _change(change: dict[str, str | None]) -> str:
    time = to_datetime(parse_rfc3339(change.get("time")))
    return ", ".join(filter(None, (change.get("what"), f"{time:%H:%M:%S} UTC" if time else None, change.get("by"))))


def _right(right: dict[str, str | None]) -> str:
    resource = ".".join(filter(None, (right.get("resource"), right.get("group"))))
    where = f"in {right['namespace']}" if right.get("namespace") else None
    return " ".join(filter(None, (right.get("verb"), resource, right.get("name"), where)))


def _plain(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_plain(item)}" for key, item in value.items() if item is not None)
    return ", ".join(map(_plain, value)) if isinstance(value, list) else str(value)


def _plural(count: int, noun: str) -> str:
    return noun if count == 1 else f"{noun}s"
