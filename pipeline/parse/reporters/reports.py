"""What all reports of an obstacle share: since when the obstacle has been there, and how their message is quoted."""

import re
from collections.abc import Callable

from msgspec import structs

from pipeline.model.observations import Meaning
from pipeline.model.records import Event
from pipeline.model.secrets import mask
from pipeline.model.text import quotation, shorten
from pipeline.parse.wordings import Wordings

# A reader gives None for an event that it does not know, and an empty list for one that means nothing.
EventReader = Callable[[Event], list[Meaning] | None]

_LONGEST_READ = 8_000
_LONGEST_QUOTE = 600
# The event recorder puts this before a message once it has seen ten that are alike.
COMBINED = "(combined from similar events): "


class Report(Meaning, frozen=True, kw_only=True, omit_defaults=True):
    # The time at which the event was first seen, if it has been repeated since.
    since: float | None = None
    # A report from an object's status is still true, however old it is.
    is_current: bool = False
    # The namespace of the event that it is from, which is empty if not known. None if it is from no event.
    event_in: str | None = None

    def quote(self, text: str) -> str:
        return quotation(text, self.event_in, "Its status" if self.is_current else "A log")


class LineReaders(Wordings[Callable[[re.Match[str]], list[Meaning] | None]]):
    """Wordings of log lines, each with its reader. A reader that gives None leaves the line to the later entries."""

    def read(self, line: str) -> list[Meaning] | None:
        return next((found for read, match in self.matches(line) if (found := read(match)) is not None), None)


def stamped(found: list[Meaning], *, since: float | None = None, is_current: bool = False) -> list[Meaning]:
    return [
        structs.replace(each, since=since, is_current=is_current) if isinstance(each, Report) else each
        for each in found
    ]


def of_kinds(kinds: tuple[str, ...], readers: dict[str, EventReader]) -> dict[str, EventReader]:
    """Limits the readers to events about these kinds of object. A pasted event may not name its kind."""

    def limited(read: EventReader) -> EventReader:
        return lambda event: read(event) if event.kind is None or event.kind in kinds else None

    return {reason: limited(read) for reason, read in readers.items()}


def unwrapped(message: str) -> str:
    return " ".join(message[:_LONGEST_READ].split())


def one_line(message: str) -> str:
    return unwrapped(mask(message)).removeprefix(COMBINED)


def quoted(message: str) -> str:
    return shorten(message.strip().rstrip("."), _LONGEST_QUOTE)
