"""A growing log's lines as LogText, numbered in the same way however they were cut into pieces."""

import re
import secrets
from hashlib import blake2b

from connectors.sources.live.positions import Numbering
from pipeline.model.records import Component, LogText
from pipeline.model.times import DAY
from pipeline.parse.envelopes import Line
from pipeline.parse.klog import STAMP, Calendar
from pipeline.parse.log_batches import NumberedLog, calendar_of, join_entries, text_of_entries

_STAMP = re.compile(STAMP)


def as_log_text(
    lines: list[Line],
    source: str,
    component: Component,
    numbering: Numbering | None,
    fallback: Calendar,
    text: str | None = None,
) -> tuple[LogText, Numbering]:
    """The lines as LogText, and the numbering of the next ones. With no numbering, they begin a new log.

    Where the entries' `text` is at hand, the first and the last line are enough.
    """
    entries = join_entries(lines)
    numbering = numbering or Numbering(_origin(source, entries[0]), 0)
    # One line from a clock that was years ahead must not date those around it.
    calendar = calendar_of(reversed(entries), not_after=fallback.near + DAY) or fallback
    log = NumberedLog(source, numbering.origin, component, calendar, numbering.entries)
    batch = log.next_batch(text or text_of_entries(entries))
    return batch, Numbering(log.origin, log.position)


def _origin(source: str, first: Line) -> str:
    """A log that is read again gets the same origin, provided that its first line tells it from every other."""
    if first.is_logged or _STAMP.match(first.text) or first.text.startswith('{"ts":'):
        return blake2b(f"{source} {first.time} {first.text}".encode(errors="replace"), digest_size=8).hexdigest()
    return secrets.token_hex(8)
