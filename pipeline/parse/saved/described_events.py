"""A section's rows as events: whom each is about, and in which order they came."""

import re
from bisect import bisect_right

from pipeline.model.dictionaries import grouped
from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import Event
from pipeline.model.times import UNDATED_NOW, UndatedTime
from pipeline.parse.events import RUNNING_REASONS
from pipeline.parse.fields import Json
from pipeline.parse.objects import NODE_EVENT_REASONS
from pipeline.parse.reporters import autoscalers, kubelet, provisioners
from pipeline.parse.reporters.queues import KUEUE_REASONS
from pipeline.parse.saved.event_rows import ASSIGNED, Row
from pipeline.parse.saved.reading import Prose
from pipeline.parse.saved.sections import Section

# Rows have ages in whole units. Those of one age keep the order in which they were printed, except that a pod is
# refused before it is placed, and placed before a kubelet can reject it. These fractions only order them.
ROW_STEP = 1e-5
_LAST_REFUSAL, _PLACEMENT, _REJECTION = 0.4, 0.5, 0.6
# These reasons are never a pod's, so under a heading with a name they are about that object.
# tests/parse/test_wordings.py fails if a reason that is read is missing here.
_OF_OTHER_OBJECTS = frozenset(
    {"FailedCreate", "SuccessfulCreate", "FailedBinding", *provisioners.CLAIM_EVENTS}
    | {"Pending", "Inadmissible", "QuotaReserved", "Admitted", "FinishedWorkload", "DeletedWorkload"}
    | (autoscalers.EVENTS.keys() - autoscalers.POD_EVENTS.keys())
    | KUEUE_REASONS.keys()
)
_OF_NODES = frozenset(NODE_EVENT_REASONS) - {"Scheduled"}
_ASSIGNED_NODE = lazy_pattern(r" to (?:node )?([a-z0-9][a-z0-9.-]{0,252})$")


def events_of(section: Section, prose: Prose) -> list[Event]:
    is_table, oldest, node = _is_table(section), section.oldest_age, _node_of(section)
    events = []
    for row in section.rows:
        line = prose.line_at(row.offset)
        # A row with no age is from before the pod was placed, if it was.
        time = UNDATED_NOW - (oldest if row.age is None else row.age) + _place_in_second(row, line)
        event = Event(
            **prose.where(row.offset, row.namespace or section.namespace, row.name or _name_from_heading(row, section)),
            kind=row.kind,
            reason=row.reason,
            message=row.message,
            reporter=row.reporter,
            is_warning=row.is_warning,
            first_time=min(time, UNDATED_NOW - row.first_age) if row.first_age else time,
            time=time,
        )
        if not (row.kind or row.name or section.is_pod) and event.name:
            event.kind = section.kind
        if assigned := ASSIGNED.match(row.message):
            event.namespace = event.namespace or assigned[1]
        if kubelet.is_rejection(row.reason, row.message):
            event.node = node
        if not event.name:
            first_line = prose.line_at(section.offset) if is_table and not row.is_quotation else line
            event.stand_in = f"{prose.source}:{first_line}"
        events.append(event)
    _share_subjects(section.rows, events)
    return events


def _place_in_second(row: Row, line: int) -> float:
    if row.reason == "Scheduled" or row.reason in RUNNING_REASONS:
        return _PLACEMENT
    return _REJECTION if kubelet.is_rejection(row.reason, row.message) else min(line * ROW_STEP, _LAST_REFUSAL)


def _name_from_heading(row: Row, section: Section) -> str | None:
    if section.kind == "Node" and not row.is_quotation and row.reason in _OF_NODES:
        return section.name
    if row.reason in _OF_OTHER_OBJECTS and not row.message.startswith("ephemeral volume "):
        return None if section.is_pod else section.name
    is_quoted_refusal = row.is_quotation and row.reason == "FailedScheduling"
    return section.name if section.is_pod and not is_quoted_refusal else None


def _share_subjects(rows: list[Row], events: list[Event]) -> None:
    """Another program's message, quoted on its own, is about the same thing as the row that it stands next to."""
    by_sort = grouped((row.reason in _OF_OTHER_OBJECTS, (row, event)) for row, event in zip(rows, events, strict=True))
    for pairs in by_sort.values():
        anchors = [(row, event) for row, event in pairs if not _is_quoted_aside(row)]
        # If there is no such row, the quotations are all about one thing. Each FailedCreate names its own pod.
        anchors = anchors or pairs[:1]
        offsets = [row.offset for row, _ in anchors]
        for row, event in pairs:
            if _is_quoted_aside(row) and not event.name and row.reason != "FailedCreate":
                _, nearest = anchors[max(bisect_right(offsets, row.offset) - 1, 0)]
                event.namespace, event.name, event.stand_in = nearest.namespace, nearest.name, nearest.stand_in


def _is_quoted_aside(row: Row) -> bool:
    is_the_schedulers = row.reason == "FailedScheduling" and not row.message.startswith("Failed to schedule pod")
    return row.is_quotation and row.reason != "Scheduled" and not is_the_schedulers


def _node_of(section: Section) -> str | None:
    described = section.value("Node") if section.is_pod else None
    if described and described != "<none>":
        return described.partition("/")[0]
    placements = [row.message for row in section.rows if row.reason == "Scheduled"]
    assigned = _ASSIGNED_NODE.search(placements[0]) if len(placements) == 1 else None
    return assigned[1] if assigned else None


def _is_table(section: Section) -> bool:
    """Whether its rows are about one pod: under one heading, or next to each other."""
    rows = [row for row in section.rows[:100] if not row.is_quotation]
    between = section.text[rows[0].offset - section.offset : rows[-1].offset - section.offset] if rows else ""
    return section.has_events or section.is_pod or not re.search(r"\n\s*\n\s*\n|\n\s*\n[A-Za-z]+ [a-z]", between)


def as_object(event: Event) -> Json:
    about = {"kind": event.kind or "Pod", "namespace": event.namespace, "name": event.name}
    time = UndatedTime(event.time)
    found = {
        "kind": "Event",
        "metadata": {"namespace": event.namespace},
        "involvedObject": about,
        "reason": event.reason,
    }
    return found | {"message": event.message, "firstTimestamp": time, "lastTimestamp": time}
