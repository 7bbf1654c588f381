"""A diagnosis as spans. Ids come from the diagnosis alone, so a replay repeats a span instead of adding another."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, SpanContext, Status, StatusCode

from connectors.sinks.alerts import alert_name, workload_name
from connectors.sinks.otlp_fields import SCOPE, OtlpFields, attributes_of, nanoseconds, span_context, text
from pipeline.kinds.registry import CATALOG
from pipeline.model.diagnosis import Diagnosis

# Spans that are built directly bypass the SDK's limits.
_MAX_EVENTS = 32
_MAX_EVIDENCE_CHARACTERS = 1000
_MAX_WORKLOADS = 50
# Workloads come and go while a scheduler is dead; a trace names only so many.
_MOST_MARKED_WORKLOADS = 200
_TRACE_ID = re.compile("[0-9a-f]{32}")


def workloads_of(diagnosis: Diagnosis) -> list[str]:
    """As NAMESPACE/NAME, those that get a span directly beneath this diagnosis."""
    if name := workload_name(diagnosis):
        return ["/".join(filter(None, (diagnosis.subject.namespace, name)))]
    if CATALOG.kind_of(diagnosis).lists_diagnosed_workloads:
        return []
    return list(diagnosis.facts.get("workloads", [])[:_MAX_WORKLOADS])


@dataclass
class Traced:
    """What a trace shows of one diagnosis so far."""

    trace_id: str
    # The cause, the severity and the number of members: a fleet incident needs a marker to link to a new one.
    outline: tuple[str, str, int]
    # The cause and severity of its alert, if it has one. A change in either is a new alert.
    alert: tuple[str, str] | None
    is_firing: bool
    workloads: frozenset[str]
    # Whether its full span has been made.
    is_complete: bool


def traced_after(diagnosis: Diagnosis, before: Traced | None) -> Traced:
    same = before if before and before.trace_id == diagnosis.trace_id else None
    marked = same.workloads if same else frozenset()
    return Traced(
        trace_id=diagnosis.trace_id,
        outline=(diagnosis.cause, diagnosis.severity, len(diagnosis.facts.get("member_traces", []))),
        alert=(diagnosis.cause, diagnosis.severity) if diagnosis.alerting else None,
        is_firing=diagnosis.state == "firing",
        workloads=marked.union(workloads_of(diagnosis)) if len(marked) < _MOST_MARKED_WORKLOADS else marked,
        is_complete=same is not None and same.is_complete,
    )


class Spans(OtlpFields):
    def full(self) -> Iterator[ReadableSpan]:
        """The whole episode beneath its cause, and its workloads beneath it."""
        diagnosis, times = self.diagnosis, (self.start, self.end)
        yield self._detailed("full", diagnosis.id, diagnosis.caused_by, times)
        for name in workloads_of(diagnosis):
            yield self._brief("workload", name, _derived_id(diagnosis.id, name), diagnosis.id, times, name)

    def markers(self, before: Traced | None, after: Traced) -> Iterator[ReadableSpan]:
        """What this revision adds to the incident's story. All markers hang from the one of the diagnosis's start."""
        diagnosis, revision = self.diagnosis, str(self.diagnosis.revision)
        opened = self._marker_id()
        revised_at = nanoseconds(diagnosis.changed_at) if after.is_firing and diagnosis.changed_at else self.end
        if before is None or before.trace_id != after.trace_id:
            # A root's marker hangs from the full span that is to come, and any other from its cause's marker.
            parent = _derived_id(after.trace_id, diagnosis.caused_by) if diagnosis.caused_by else diagnosis.id
            links = [Link(_opening_marker(before.trace_id, diagnosis.id))] if before else []
            yield self._detailed("opened", opened, parent, (self.start, self.start), links)
            new_workloads, since = after.workloads, self.start
        else:
            if before.is_complete or before.outline != after.outline:
                yield self._detailed("changed", self._marker_id(revision), opened, (revised_at, revised_at))
            new_workloads, since = after.workloads - before.workloads, self.end
        # The full span of one that has ended names its workloads soon enough.
        for workload in sorted(new_workloads) if after.is_firing else ():
            span_id = self._marker_id("waiting", workload)
            yield self._brief("waiting", f"{workload} is waiting", span_id, opened, (since, since), workload)
        if after.alert and (before is None or before.alert != after.alert):
            name = f"alerted: {alert_name(diagnosis)}, {diagnosis.severity}"
            yield self._brief("alerted", name, self._marker_id("alerted", revision), opened, (revised_at, revised_at))
        if before and before.is_firing and not after.is_firing:
            name = f"ended: {diagnosis.resolution}"
            yield self._brief("ended", name, self._marker_id("ended", revision), opened, (self.end, self.end))

    def _marker_id(self, *parts: str) -> str:
        return _derived_id(self.diagnosis.trace_id, self.diagnosis.id, *parts)

    def _brief(
        self, role: str, name: str, span_id: str, parent_id: str, times: tuple[int, int], workload: str | None = None
    ) -> ReadableSpan:
        """Says one thing in its name. The summary, fixes, facts and evidence are in its parent."""
        attributes = {"schedwatch.span": role, **self.identity}
        if workload:
            namespace, _, bare_name = workload.rpartition("/")
            attributes |= attributes_of({"k8s.namespace.name": namespace or None, "schedwatch.workload": bare_name})
        return self._span(name, span_id, parent_id, times, attributes=attributes)

    def _detailed(
        self, role: str, span_id: str, parent_id: str | None, times: tuple[int, int], links: Sequence[Link] = ()
    ) -> ReadableSpan:
        diagnosis = self.diagnosis
        is_problem = diagnosis.peak_severity != "info"
        name = f"{diagnosis.kind}/{diagnosis.cause}" + ("" if role == "full" else f" {role}")
        details = {
            "attributes": {"schedwatch.span": role, **self.attributes},
            "events": _evidence(diagnosis, times[0]),
            "links": [*links, *_member_links(diagnosis)],
            "status": Status(StatusCode.ERROR, text(diagnosis.summary)) if is_problem else Status(),
        }
        return self._span(name, span_id, parent_id, times, **details)

    def _span(
        self, name: str, span_id: str, parent_id: str | None, times: tuple[int, int], **details: Any
    ) -> ReadableSpan:
        return ReadableSpan(
            name=text(name),
            context=span_context(self.diagnosis.trace_id, span_id),
            parent=span_context(self.diagnosis.trace_id, parent_id) if parent_id else None,
            resource=self.resource,
            start_time=times[0],
            end_time=times[1],
            instrumentation_scope=SCOPE,
            **details,
        )


def _evidence(diagnosis: Diagnosis, default_time: int) -> list[Event]:
    events = []
    for item in diagnosis.evidence[:_MAX_EVENTS]:
        fields = {"text": item.text[:_MAX_EVIDENCE_CHARACTERS], "source": item.source, "line": item.line}
        attributes = attributes_of({f"schedwatch.evidence.{name}": value for name, value in fields.items()})
        events.append(Event("evidence", attributes, nanoseconds(item.time) if item.time else default_time))
    return events


def _member_links(diagnosis: Diagnosis) -> list[Link]:
    """From a fleet incident to each member's marker, which exists from the member's start."""
    pairs = zip(diagnosis.facts.get("member_traces", []), diagnosis.facts.get("members", []), strict=False)
    traced = [(trace, member) for trace, member in pairs if _TRACE_ID.fullmatch(trace)]
    return [Link(_opening_marker(trace, member), {"schedwatch.id": member}) for trace, member in traced]


def _opening_marker(trace_id: str, diagnosis_id: str) -> SpanContext:
    return span_context(trace_id, _derived_id(trace_id, diagnosis_id))


def _derived_id(*parts: str) -> str:
    return hashlib.blake2b("/".join(parts).encode(errors="replace"), digest_size=8).hexdigest()
