"""A diagnosis as spans. Ids come from the diagnosis alone, so a replay repeats a span instead of adding another."""

import hashlib
import re
from collections.abc import Sequence

from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, Status, StatusCode

from connectors.sinks.alerts import alert_name, workload_name
from connectors.sinks.otlp_fields import SCOPE, Describer, attributes_of, extent, nanoseconds, span_context, text
from connectors.sinks.settings import SinkSettings
from pipeline.kinds.registry import CATALOG
from pipeline.model.diagnosis import Diagnosis

# Spans that are built directly bypass the SDK's limits.
_MAX_EVENTS = 32
_MAX_EVIDENCE_CHARACTERS = 1000
_MAX_WORKLOADS = 50
_TRACE_ID = re.compile("[0-9a-f]{32}")


def workloads_of(diagnosis: Diagnosis) -> list[str]:
    """As NAMESPACE/NAME, those that get a span directly beneath this diagnosis."""
    if name := workload_name(diagnosis):
        return ["/".join(filter(None, (diagnosis.subject.namespace, name)))]
    if CATALOG.kind_of(diagnosis).lists_diagnosed_workloads:
        return []
    return list(diagnosis.facts.get("workloads", [])[:_MAX_WORKLOADS])


class SpanBuilder:
    """`now` stands in for times that the input did not give."""

    def __init__(self, settings: SinkSettings) -> None:
        self._describer = Describer(settings)

    def full(self, diagnosis: Diagnosis, now: float) -> list[ReadableSpan]:
        """The whole episode beneath its cause, and its workloads beneath it."""
        times = extent(diagnosis, now)
        workloads = [
            self._brief(diagnosis, "workload", name, _derived_id(diagnosis.id, name), diagnosis.id, times, name)
            for name in workloads_of(diagnosis)
        ]
        return [self._detailed(diagnosis, "full", diagnosis.id, diagnosis.caused_by, times), *workloads]

    def opened(self, diagnosis: Diagnosis, now: float, former_trace: str | None) -> ReadableSpan:
        """Marks its start, beneath its cause's marker. A root's marker hangs from the full span that is to come."""
        trace, cause = diagnosis.trace_id, diagnosis.caused_by
        parent = _derived_id(trace, cause) if cause else diagnosis.id
        links = [Link(span_context(former_trace, _derived_id(former_trace, diagnosis.id)))] if former_trace else []
        start, _ = extent(diagnosis, now)
        return self._detailed(diagnosis, "opened", _opened_id(diagnosis), parent, (start, start), links)

    def changed(self, diagnosis: Diagnosis, now: float) -> ReadableSpan:
        """Marks a revision, beneath the marker of its start."""
        span_id = _derived_id(diagnosis.trace_id, diagnosis.id, str(diagnosis.revision))
        time = _time_of_revision(diagnosis, now)
        return self._detailed(diagnosis, "changed", span_id, _opened_id(diagnosis), (time, time))

    def waiting(self, diagnosis: Diagnosis, workload: str, time: int) -> ReadableSpan:
        span_id = _derived_id(diagnosis.trace_id, diagnosis.id, "waiting", workload)
        name = f"{workload} is waiting"
        return self._brief(diagnosis, "waiting", name, span_id, _opened_id(diagnosis), (time, time), workload)

    def alerted(self, diagnosis: Diagnosis, now: float) -> ReadableSpan:
        name = f"alerted: {alert_name(diagnosis)}, {diagnosis.severity}"
        return self._moment(diagnosis, "alerted", name, _time_of_revision(diagnosis, now))

    def ended(self, diagnosis: Diagnosis, now: float) -> ReadableSpan:
        _, end = extent(diagnosis, now)
        return self._moment(diagnosis, "ended", f"ended: {diagnosis.resolution}", end)

    def _moment(self, diagnosis: Diagnosis, role: str, name: str, time: int) -> ReadableSpan:
        span_id = _derived_id(diagnosis.trace_id, diagnosis.id, role, str(diagnosis.revision))
        return self._brief(diagnosis, role, name, span_id, _opened_id(diagnosis), (time, time))

    def _brief(
        self,
        diagnosis: Diagnosis,
        role: str,
        name: str,
        span_id: str,
        parent_id: str,
        times: tuple[int, int],
        workload: str | None = None,
    ) -> ReadableSpan:
        """Says one thing in its name. The summary, fixes, facts and evidence are in its parent."""
        attributes = {"schedwatch.span": role, **self._describer.identity(diagnosis)}
        if workload:
            namespace, _, bare_name = workload.rpartition("/")
            attributes |= attributes_of({"k8s.namespace.name": namespace or None, "schedwatch.workload": bare_name})
        return ReadableSpan(
            name=text(name),
            context=span_context(diagnosis.trace_id, span_id),
            parent=span_context(diagnosis.trace_id, parent_id),
            resource=self._describer.resource(diagnosis),
            attributes=attributes,
            start_time=times[0],
            end_time=times[1],
            instrumentation_scope=SCOPE,
        )

    def _detailed(
        self,
        diagnosis: Diagnosis,
        role: str,
        span_id: str,
        parent_id: str | None,
        times: tuple[int, int],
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
            events=_evidence(diagnosis, times[0]),
            links=[*links, *_member_links(diagnosis)],
            status=Status(StatusCode.ERROR, text(diagnosis.summary)) if is_problem else Status(),
            start_time=times[0],
            end_time=times[1],
            instrumentation_scope=SCOPE,
        )


def _time_of_revision(diagnosis: Diagnosis, now: float) -> int:
    if diagnosis.state == "firing" and diagnosis.changed_at:
        return nanoseconds(diagnosis.changed_at)
    return extent(diagnosis, now)[1]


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


def _opened_id(diagnosis: Diagnosis) -> str:
    return _derived_id(diagnosis.trace_id, diagnosis.id)


def _derived_id(*parts: str) -> str:
    return hashlib.blake2b("/".join(parts).encode(errors="replace"), digest_size=8).hexdigest()
