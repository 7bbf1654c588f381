"""A diagnosis as an alert: labels that identify it, and annotations for everything that changes or recurs."""

import re

from connectors.sinks.filtering import WATCHDOG
from connectors.sinks.settings import SinkSettings
from pipeline.model.diagnosis import Diagnosis, Fix

# Prometheus renames a label that would collide with one of its own in the same way.
_COLLISION_PREFIX = "exported_"


def alert_labels(diagnosis: Diagnosis) -> dict[str, str]:
    own = {
        "alertname": "Schedwatch" + diagnosis.kind.title().replace("_", ""),
        "cluster": diagnosis.cluster,
        "kind": diagnosis.kind,
        "cause": diagnosis.cause,
        "severity": diagnosis.severity,
        "scheduler": diagnosis.scheduler,
        "namespace": diagnosis.subject.namespace,
        "workload": diagnosis.subject.name if "failed_scheduling" in (diagnosis.kind, diagnosis.cause) else None,
        # Equal on a fleet incident and its members, which is what lets the one inhibit the others.
        "problem": diagnosis.facts.get("problem"),
    }
    labels = dict(own)
    for name, value in sorted(diagnosis.labels.items()):
        name = _label_name(name)
        while name in labels:
            name = _COLLISION_PREFIX + name
        labels[name] = value
    return {name: value for name, value in labels.items() if value}


def alert_annotations(diagnosis: Diagnosis, settings: SinkSettings) -> dict[str, str]:
    facts = diagnosis.facts
    annotations = {
        "summary": diagnosis.summary,
        "fix": "\n\n".join(map(describe_fix, diagnosis.fixes)),
        "runbook_url": f"{settings.runbook_url}#{diagnosis.kind}",
        "trace_id": diagnosis.trace_id,
        "trace_url": None if diagnosis.kind == WATCHDOG else settings.link_to_trace(diagnosis.trace_id),
        "id": diagnosis.id,
        "caused_by": diagnosis.caused_by,
        "confidence": diagnosis.confidence,
        "pod_count": facts.get("pod_count"),
        "nodes_total": facts.get("nodes_total"),
        "pods": _joined(facts.get("pods")),
        "clusters": _joined(facts.get("firing_clusters")),
        "workloads": _joined(facts.get("workloads")),
        "started_at": diagnosis.started_at and f"{diagnosis.started_at:%Y-%m-%dT%H:%M:%SZ}",
    }
    return {name: str(value) for name, value in annotations.items() if value not in (None, "")}


def describe_fix(fix: Fix) -> str:
    return "\n".join(filter(None, (fix.summary, fix.command, fix.manifest)))


def _joined(names: object) -> str | None:
    return ", ".join(map(str, names)) if isinstance(names, list) else None


def _label_name(name: str) -> str:
    """A name that every Alertmanager accepts. Those that begin with two underscores are reserved."""
    name = re.sub(r"[^A-Za-z0-9_]", "_", name).lstrip("_")
    return name if name[:1].isalpha() else f"_{name}"
