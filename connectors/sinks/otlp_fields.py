"""What spans and log records have in common: a diagnosis as a resource, attributes, times and ids."""

import json
import re
from datetime import datetime
from functools import cached_property

from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, TraceFlags

from connectors.sinks.alerts import describe_fixes
from connectors.sinks.links import links_of
from connectors.sinks.settings import SinkSettings
from pipeline.model.diagnosis import Diagnosis

SCOPE = InstrumentationScope("schedwatch")

# What is built directly bypasses the SDK's limits.
_MAX_ATTRIBUTES = 95
_MAX_ATTRIBUTE_CHARACTERS = 4000
# The kinds that have a k8s.<kind>.name in the semantic conventions.
_CONVENTIONAL_KINDS = {"pod", "node", "deployment", "replicaset", "statefulset", "daemonset", "job", "cronjob"}
_IDS = re.compile(r"[0-9a-f]{32} [0-9a-f]{16} (?:[0-9a-f]{16})?")

_Attributes = dict[str, str | bool | int | float]


def service_resource() -> Resource:
    # Resource.create() would add a random service.instance.id, which makes repeated spans differ.
    return Resource({"service.name": "schedwatch"}).merge(OTELResourceDetector().detect())


class OtlpFields:
    def __init__(self, diagnosis: Diagnosis, settings: SinkSettings, service: Resource, now: float) -> None:
        """`now` stands in for times that the input did not give."""
        self.diagnosis = diagnosis
        self.resource = service.merge(Resource(attributes_of({"k8s.cluster.name": diagnosis.cluster})))
        # The times run from its start to its end, or to its last change if it is still open.
        times = (diagnosis.started_at, diagnosis.ended_at or diagnosis.updated_at)
        known = [nanoseconds(time) for time in times if time] or [round(now * 1e6) * 1000]
        self.start, self.end = known[0], max(known)
        self._links = links_of(diagnosis, settings)

    @cached_property
    def identity(self) -> _Attributes:
        """Which diagnosis this is, and how it stands."""
        diagnosis, subject = self.diagnosis, self.diagnosis.subject
        own = {
            "id": diagnosis.id,
            "revision": diagnosis.revision,
            "kind": diagnosis.kind,
            "cause": diagnosis.cause,
            "state": diagnosis.state,
            "resolution": diagnosis.resolution,
            "superseded_by": diagnosis.superseded_by,
            "caused_by": diagnosis.caused_by,
            "severity": diagnosis.severity,
            "peak_severity": diagnosis.peak_severity,
            "confidence": diagnosis.confidence,
            "scheduler": diagnosis.scheduler,
            "subject.kind": subject.kind,
            "subject.name": subject.name,
            "incident_url": self._links.get("incident_url"),
        }
        conventional: dict[str, object] = {"k8s.namespace.name": subject.namespace}
        if (kind := (subject.kind or "").lower()) in _CONVENTIONAL_KINDS:
            conventional[f"k8s.{kind}.name"] = subject.name
        return attributes_of(conventional | {f"schedwatch.{name}": value for name, value in own.items()})

    @cached_property
    def attributes(self) -> _Attributes:
        diagnosis = self.diagnosis
        details = {
            "summary": diagnosis.summary,
            "fix": describe_fixes(diagnosis) or None,
            "runbook_url": self._links["runbook_url"],
            "undated": diagnosis.started_at is None or None,
            **{f"facts.{name}": value for name, value in diagnosis.facts.items()},
            **{f"labels.{name}": value for name, value in diagnosis.labels.items()},
        }
        prefixed = {f"schedwatch.{name}": value for name, value in details.items()}
        return attributes_of({**self.identity, **prefixed})


def has_otlp_ids(diagnosis: Diagnosis) -> bool:
    return bool(_IDS.fullmatch(f"{diagnosis.trace_id} {diagnosis.id} {diagnosis.caused_by or ''}"))


def nanoseconds(time: datetime) -> int:
    return max(round(time.timestamp() * 1e6), 0) * 1000


def span_context(trace_id: str, span_id: str) -> SpanContext:
    return SpanContext(int(trace_id, 16), int(span_id, 16), is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))


def attributes_of(values: dict[str, object]) -> _Attributes:
    known = [(name, value) for name, value in values.items() if value is not None]
    return {text(name): _scalar(value) for name, value in known[:_MAX_ATTRIBUTES]}


def _scalar(value: object) -> str | bool | int | float:
    if isinstance(value, float) or (isinstance(value, int) and value.bit_length() < 64):
        return value
    return text(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str))


def text(value: str) -> str:
    # Protobuf refuses the lone surrogates that an undecodable file name holds.
    return value[:_MAX_ATTRIBUTE_CHARACTERS].encode(errors="replace").decode()
