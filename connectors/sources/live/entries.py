"""A growing log's lines as LogText, numbered in the same way however they were cut into pieces."""

import re
import secrets
from hashlib import blake2b

from connectors.sources.live.positions import Numbering
from pipeline.model.records import Component, LogText
from pipeline.model.times import DAY
from pipeline.parse.envelopes import Line, as_entry, calendar_from, fold_values, join_partials
from pipeline.parse.klog import STAMP, Calendar

_STAMP = re.compile(STAMP)
# A value that is never closed must not hold back the log for ever.
_MOST_HELD_LINES = 2_000


def whole_entries(lines: list[Line]) -> int:
    """How many of the lines are left without those of an entry that is still being written."""
    end = len(lines)
    while end and lines[end - 1].is_partial:
        end -= 1
    for index in range(end - 1, max(end - _MOST_HELD_LINES, 0) - 1, -1):
        text = lines[index].text
        if text.endswith("=<"):
            end = index
        elif not text.startswith("\t") and not (index and lines[index - 1].is_partial):
            break
    while end and lines[end - 1].is_partial:
        end -= 1
    return end if len(lines) - end < _MOST_HELD_LINES else len(lines)


def as_log_text(
    lines: list[Line],
    source: str,
    component: Component,
    numbering: Numbering | None,
    fallback: Calendar,
    text: str | None = None,
) -> tuple[LogText, Numbering]:
    """Also the numbering that follows it. With none given, the lines are the first of their log.

    Where the entries' `text` is at hand, the first and the last line are enough.
    """
    entries = list(fold_values(join_partials(lines)))
    numbering = numbering or Numbering(_origin(source, entries[0]), 0)
    # One line from a clock that was years ahead must not date those around it.
    latest = fallback.near + DAY
    calendars = (calendar_from(each.text, each.time) for each in reversed(entries) if each.time and each.time < latest)
    calendar = next(filter(None, calendars), fallback)
    text = text or "".join(as_entry(entry.text, entry.time) for entry in entries)
    log = LogText(
        source=source,
        text=text,
        origin=numbering.origin,
        position=numbering.entries,
        near=calendar.near,
        zone=calendar.zone,
        component=component,
    )
    return log, Numbering(numbering.origin, numbering.entries + text.count("\n"))


def _origin(source: str, first: Line) -> str:
    """A log that is read again gets the same origin, provided that its first line tells it from every other."""
    if first.is_logged or _STAMP.match(first.text) or first.text.startswith('{"ts":'):
        return blake2b(f"{source} {first.time} {first.text}".encode(errors="replace"), digest_size=8).hexdigest()
    return secrets.token_hex(8)
