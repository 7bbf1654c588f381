"""A diagnosis as spans. Ids come from the diagnosis alone, so a replay repeats a span instead of adding another."""

import hashlib
import re
from collections.abc import Sequence

from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, Status, StatusCode

from connectors.sinks.otlp_fields import SCOPE, Describer, attributes_of, extent, nanoseconds, span_context, text
from pipeline.model.diagnosis import Diagnosis

# Spans that are built directly bypass the SDK's limits.
_MAX_EVENTS = 32
_MAX_EVIDENCE_CHARACTERS = 1000
_TRACE_ID = re.compile("[0-9a-f]{32}")


class SpanBuilder:
    """`now` stands in for times that the input did not give."""

    def __init__(self, runbook_url: str) -> None:
        self._describer = Describer(runbook_url)

    def full(self, diagnosis: Diagnosis, now: float) -> ReadableSpan:
        """The whole episode, beneath its cause."""
        start, end = extent(diagnosis, now)
        return self._span(diagnosis, "full", diagnosis.id, diagnosis.caused_by, start, end)

    def opened(self, diagnosis: Diagnosis, now: float, former_trace: str | None) -> ReadableSpan:
        """Marks its start, beneath its cause's marker. A root's marker hangs from the full span that is to come."""
        trace, cause = diagnosis.trace_id, diagnosis.caused_by
        parent = _derived_id(trace, cause) if cause else diagnosis.id
        links = [Link(span_context(former_trace, _derived_id(former_trace, diagnosis.id)))] if former_trace else []
        start, _ = extent(diagnosis, now)
        return self._span(diagnosis, "opened", _derived_id(trace, diagnosis.id), parent, start, start, links)

    def changed(self, diagnosis: Diagnosis, now: float) -> ReadableSpan:
        """Marks a revision, beneath the marker of its start."""
        span_id = _derived_id(diagnosis.trace_id, diagnosis.id, str(diagnosis.revision))
        _, end = extent(diagnosis, now)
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
            name=text(name if role == "full" else f"{name} {role}"),
            context=span_context(diagnosis.trace_id, span_id),
            parent=span_context(diagnosis.trace_id, parent_id) if parent_id else None,
            resource=self._describer.resource(diagnosis),
            attributes={"schedwatch.span": role, **self._describer.attributes(diagnosis)},
            events=_evidence(diagnosis, start),
            links=[*links, *_member_links(diagnosis)],
            status=Status(StatusCode.ERROR, text(diagnosis.summary)) if is_problem else Status(),
            start_time=start,
            end_time=end,
            instrumentation_scope=SCOPE,
        )


def _evidence(diagnosis: Diagnosis, default_time: int) -> list[Event]:
    return [
        Event(
            "evidence",
            attributes_of(
                {
                    "schedwatch.evidence.text": item.text[:_MAX_EVIDENCE_CHARACTERS],
                    "schedwatch.evidence.source": item.source,
                    "schedwatch.evidence.line": item.line,
                }
            ),
            nanoseconds(item.time) if item.time else default_time,
        )
        for item in diagnosis.evidence[:_MAX_EVENTS]
    ]


def _member_links(diagnosis: Diagnosis) -> list[Link]:
    """From a fleet incident to each member's marker, which exists from the member's start."""
    pairs = zip(diagnosis.facts.get("member_traces", []), diagnosis.facts.get("members", []), strict=False)
    return [
        Link(span_context(trace, _derived_id(trace, member)), {"schedwatch.id": member})
        for trace, member in pairs
        if _TRACE_ID.fullmatch(trace)
    ]


def _derived_id(*parts: str) -> str:
    return hashlib.blake2b("/".join(parts).encode(), digest_size=8).hexdigest()
