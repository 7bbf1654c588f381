"""A diagnosis as spans. Ids come from the diagnosis alone, so a replay repeats a span instead of adding another."""

import hashlib
import json
from collections.abc import Sequence
from datetime import datetime

from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, Status, StatusCode, TraceFlags

from connectors.sinks.alerts import describe_fix
from pipeline.model.diagnosis import Diagnosis

# Spans that are built directly bypass the SDK's limits.
_MAX_EVENTS = 32
_MAX_ATTRIBUTES = 96
_MAX_EVIDENCE_CHARACTERS = 1000
_MAX_ATTRIBUTE_CHARACTERS = 4000

_SCOPE = InstrumentationScope("schedwatch")
# The kinds that have a k8s.<kind>.name in the semantic conventions.
_CONVENTIONAL_KINDS = {"pod", "node", "deployment", "replicaset", "statefulset", "daemonset", "job", "cronjob"}

_Attributes = dict[str, str | bool | int | float]


class SpanBuilder:
    """`now` stands in for times that the input did not give."""

    def __init__(self, runbook_url: str) -> None:
        self._runbook_url = runbook_url
        # Resource.create() would add a random service.instance.id, which makes repeated spans differ.
        self._resource = Resource({"service.name": "schedwatch"}).merge(OTELResourceDetector().detect())

    def full(self, diagnosis: Diagnosis, now: float) -> ReadableSpan:
        """The whole episode, beneath its cause."""
        start, end = _extent(diagnosis, now)
        return self._span(diagnosis, "full", diagnosis.id, diagnosis.caused_by, start, end)

    def opened(self, diagnosis: Diagnosis, now: float, former_trace: str | None) -> ReadableSpan:
        """Marks its start, beneath its cause's marker. A root's marker hangs from the full span that is to come."""
        trace, cause = diagnosis.trace_id, diagnosis.caused_by
        parent = _derived_id(trace, cause) if cause else diagnosis.id
        links = [Link(_context(former_trace, _derived_id(former_trace, diagnosis.id)))] if former_trace else []
        start, _ = _extent(diagnosis, now)
        return self._span(diagnosis, "opened", _derived_id(trace, diagnosis.id), parent, start, start, links)

    def changed(self, diagnosis: Diagnosis, now: float) -> ReadableSpan:
        """Marks a revision, beneath the marker of its start."""
        span_id = _derived_id(diagnosis.trace_id, diagnosis.id, str(diagnosis.revision))
        _, end = _extent(diagnosis, now)
        return self._span(diagnosis, "changed", span_id, _derived_id(diagnosis.trace_id, diagnosis.id), end, end)

    def _span(
        self,
        diagnosis: Diagnosis,
        role: str,
        span_id: str,
        parent_id: str | None,
        start: int,
        end: int,
        links: Sequence[Link] = (),
    ) -> ReadableSpan:
        name = f"{diagnosis.kind}/{diagnosis.cause}"
        is_problem = diagnosis.peak_severity != "info"
        return ReadableSpan(
            name=_text(name if role == "full" else f"{name} {role}"),
            context=_context(diagnosis.trace_id, span_id),
            parent=_context(diagnosis.trace_id, parent_id) if parent_id else None,
            resource=self._resource.merge(Resource(_attributes({"k8s.cluster.name": diagnosis.cluster}))),
            attributes=_attributes({"schedwatch.span": role} | self._describe(diagnosis)),
            events=_evidence(diagnosis, start),
            links=links,
            status=Status(StatusCode.ERROR, _text(diagnosis.summary)) if is_problem else Status(),
            start_time=start,
            end_time=end,
            instrumentation_scope=_SCOPE,
        )

    def _describe(self, diagnosis: Diagnosis) -> dict[str, object]:
        subject = diagnosis.subject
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
            "summary": diagnosis.summary,
            "fix": "\n\n".join(map(describe_fix, diagnosis.fixes)) or None,
            "runbook_url": f"{self._runbook_url}#{diagnosis.kind}",
            "undated": diagnosis.started_at is None or None,
            **{f"facts.{name}": value for name, value in diagnosis.facts.items()},
            **{f"labels.{name}": value for name, value in diagnosis.labels.items()},
        }
        conventional: dict[str, object] = {"k8s.namespace.name": subject.namespace}
        if (kind := (subject.kind or "").lower()) in _CONVENTIONAL_KINDS:
            conventional[f"k8s.{kind}.name"] = subject.name
        return conventional | {f"schedwatch.{name}": value for name, value in own.items()}


def _evidence(diagnosis: Diagnosis, default_time: int) -> list[Event]:
    return [
        Event(
            "evidence",
            _attributes(
                {
                    "schedwatch.evidence.text": item.text[:_MAX_EVIDENCE_CHARACTERS],
                    "schedwatch.evidence.source": item.source,
                    "schedwatch.evidence.line": item.line,
                }
            ),
            _nanoseconds(item.time) if item.time else default_time,
        )
        for item in diagnosis.evidence[:_MAX_EVENTS]
    ]


def _extent(diagnosis: Diagnosis, now: float) -> tuple[int, int]:
    """From its start to its end, or to its last change if it is still open."""
    times = (diagnosis.started_at, diagnosis.ended_at or diagnosis.updated_at)
    known = [_nanoseconds(time) for time in times if time] or [round(now * 1e6) * 1000]
    return known[0], max(known)


def _nanoseconds(time: datetime) -> int:
    return max(round(time.timestamp() * 1e6), 0) * 1000


def _context(trace_id: str, span_id: str) -> SpanContext:
    return SpanContext(int(trace_id, 16), int(span_id, 16), is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))


def _derived_id(*parts: str) -> str:
    return hashlib.blake2b("/".join(parts).encode(), digest_size=8).hexdigest()


def _attributes(values: dict[str, object]) -> _Attributes:
    known = [(name, value) for name, value in values.items() if value is not None]
    return {_text(name): _scalar(value) for name, value in known[:_MAX_ATTRIBUTES]}


def _scalar(value: object) -> str | bool | int | float:
    if isinstance(value, float) or (isinstance(value, int) and value.bit_length() < 64):
        return value
    return _text(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str))


def _text(text: str) -> str:
    # Protobuf refuses the lone surrogates that an undecodable file name holds.
    return text[:_MAX_ATTRIBUTE_CHARACTERS].encode(errors="replace").decode()
