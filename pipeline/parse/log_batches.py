"""The one way from a log's lines to LogText, for saved, live and relayed input alike.

lines -> whole_entries (of a log that still grows) -> join_entries -> text_of_entries -> NumberedLog.next_batch
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

from pipeline.model.records import Component, LogText
from pipeline.model.text import count_lines
from pipeline.parse.envelopes import Line, as_entry, calendar_from, fold_values, join_partials
from pipeline.parse.klog import Calendar

# This bound keeps a value that is never closed from stopping the log for ever.
_MOST_UNFINISHED_LINES = 2_000


@dataclass
class NumberedLog:
    """One replica's log, and how far it has been turned into batches."""

    source: str
    origin: str
    component: Component
    calendar: Calendar
    position: int = 0

    def next_batch(self, text: str, lines: list[int] | None = None) -> LogText:
        batch = LogText(
            source=self.source,
            text=text,
            origin=self.origin,
            position=self.position,
            near=self.calendar.near,
            zone=self.calendar.zone,
            lines=lines,
            component=self.component,
        )
        self.position += count_lines(text)
        return batch


def whole_entries(lines: list[Line]) -> int:
    """The number of lines that belong to finished entries. The last entry may still be being written."""
    end = _before_partial_lines(lines, len(lines))
    for index in range(end - 1, max(end - _MOST_UNFINISHED_LINES, 0) - 1, -1):
        text = lines[index].text
        continues_a_line = index > 0 and lines[index - 1].is_partial
        if text.endswith("=<"):
            end = index
        elif not text.startswith("\t") and not continues_a_line:
            break
    end = _before_partial_lines(lines, end)
    return end if len(lines) - end < _MOST_UNFINISHED_LINES else len(lines)


def _before_partial_lines(lines: list[Line], end: int) -> int:
    while end and lines[end - 1].is_partial:
        end -= 1
    return end


def join_entries(lines: Iterable[Line]) -> list[Line]:
    """One line for each entry, whether the runtime split it or klog gave it several."""
    return list(fold_values(join_partials(lines)))


def text_of_entries(entries: Iterable[Line]) -> str:
    return "".join(as_entry(entry.text, entry.time) for entry in entries)


def calendar_of(entries: Iterable[Line], not_after: float = inf) -> Calendar | None:
    """The year and zone, from the first entry that has both a klog header and an envelope's time."""
    for entry in entries:
        if entry.time and entry.time < not_after and (calendar := calendar_from(entry.text, entry.time)):
            return calendar
    return None
