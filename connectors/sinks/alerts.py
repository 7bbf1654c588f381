"""A diagnosis as an alert: labels that identify it, and annotations for everything that changes or recurs."""

import re
from collections.abc import Mapping

from connectors.sinks.links import links_of
from connectors.sinks.settings import SinkSettings
from pipeline.kinds.registry import CATALOG
from pipeline.model.diagnosis import Diagnosis

# Prometheus renames a label that would collide with one of its own in the same way.
_COLLISION_PREFIX = "exported_"


def alert_name(diagnosis: Diagnosis) -> str:
    return "Schedwatch" + diagnosis.kind.title().replace("_", "")


def workload_name(diagnosis: Diagnosis) -> str | None:
    """The subject's name, if that is a workload."""
    kind, subject = CATALOG.kind_of(diagnosis), diagnosis.subject
    return subject.name if kind.is_about_a_workload and subject.kind not in kind.shared_subjects else None


def has_alert(diagnosis: Diagnosis, settings: SinkSettings) -> bool:
    return diagnosis.alerting or (settings.alert_consequences and _is_a_held_back_workload(diagnosis))


def _is_a_held_back_workload(diagnosis: Diagnosis) -> bool:
    return diagnosis.is_held_back and bool(workload_name(diagnosis))


def alert_labels(diagnosis: Diagnosis) -> dict[str, str]:
    facts = diagnosis.facts
    labels = {
        "alertname": alert_name(diagnosis),
        "cluster": diagnosis.cluster,
        "kind": diagnosis.kind,
        "cause": diagnosis.cause,
        "severity": diagnosis.severity,
        "scheduler": diagnosis.scheduler,
        "namespace": diagnosis.subject.namespace,
        "workload": workload_name(diagnosis),
        # Equal on a fleet incident and its members, which is what lets the one inhibit the others.
        "problem": facts.get("problem"),
        "impact": diagnosis.impact_label,
        "zone": facts.get("zone"),
        "node": _only_node(diagnosis),
        "root_cause": facts.get("root_cause", "unknown") if _is_a_held_back_workload(diagnosis) else None,
    }
    return with_passed_labels(labels, diagnosis.labels)


def with_passed_labels(own: Mapping[str, str | None], passed: Mapping[str, str]) -> dict[str, str]:
    """A name in `own` is kept for schedwatch, also where it has no value."""
    labels = dict(own)
    for name, value in sorted(passed.items()):
        name = _label_name(name)
        while name in labels:
            name = _COLLISION_PREFIX + name
        labels[name] = value
    return {name: value for name, value in labels.items() if value}


def alert_annotations(diagnosis: Diagnosis, settings: SinkSettings) -> dict[str, str]:
    facts = diagnosis.facts
    annotations = {
        "summary": diagnosis.summary,
        "fix": describe_fixes(diagnosis),
        **links_of(diagnosis, settings),
        "trace_id": diagnosis.trace_id,
        "id": diagnosis.id,
        "caused_by": diagnosis.caused_by,
        "confidence": diagnosis.confidence,
        **{name: facts.get(name) for name in ("pod_count", "nodes_total", "node_count", "desired", "available")},
        **{name: _joined(facts.get(name)) for name in ("nodes", "pods", "workloads", "namespaces", "stranded")},
        "clusters": _joined(facts.get("firing_clusters")),
        "started_at": diagnosis.started_at and f"{diagnosis.started_at:%Y-%m-%dT%H:%M:%SZ}",
    }
    return {name: str(value) for name, value in annotations.items() if value not in (None, "")}


def describe_fixes(diagnosis: Diagnosis) -> str:
    return "\n\n".join("\n".join(filter(None, (fix.summary, fix.command, fix.manifest))) for fix in diagnosis.fixes)


def _only_node(diagnosis: Diagnosis) -> str | None:
    nodes, count = diagnosis.facts.get("nodes"), diagnosis.facts.get("node_count", 1)
    return str(nodes[0]) if isinstance(nodes, list) and len(nodes) == count == 1 else None


def _joined(names: object) -> str | None:
    return ", ".join(map(str, names)) if isinstance(names, list) else None


def _label_name(name: str) -> str:
    """A name that every Alertmanager accepts. Those that begin with two underscores are reserved."""
    name = re.sub(r"[^A-Za-z0-9_]", "_", name).lstrip("_")
    return name if name[:1].isalpha() else f"_{name}"
