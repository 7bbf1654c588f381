"""Placements in bulk. They are nearly all of a busy scheduler's log, and parsing each would take most of the time."""

import re
from collections.abc import Iterator

from pipeline.model.observations import Meaning
from pipeline.parse.klog import Calendar

_BOUND = 'bound pod to node" pod="'
# These patterns run over every line, so they use what the regex engine does fastest: literals and `.`.
# A placement with a header of another width is simply parsed like any other entry.
_HEADER = "I.{29}"
_WORDING = rf'schedule(?:_one|r)\.go:[0-9]++\] "Successfully {_BOUND}'
PLACEMENT = rf'{_HEADER}{_WORDING}[^"]++"'
# Starting a match costs as much as a line does, so one match takes many lines.
LONGEST_RUN = 24
# The groups are the wording, which the later lines repeat, and each pod's key. A key that is cut off takes in the
# next line, which `are_plain_keys` notices.
PLACEMENTS = (
    rf'\n{_HEADER}(?P<wording>{_WORDING})([^"]++)".*+'
    + rf'(?:\n{_HEADER}(?P=wording)([^"]++)".*+' * (LONGEST_RUN - 1)
    + "|)" * (LONGEST_RUN - 1)
)
_STAMP = re.compile(r"\nI([0-9]{4} [0-9]{2}:[0-9]{2}):([0-9]{2}\.[0-9]{6}) ")
# Signs of work that are this close together count as unbroken. A healthy leader renews its lease every 2 s.
SAME_INTERVAL = 2.5


class PlacementLines(Meaning, frozen=True):
    """Placements of one log that no detector asked to see one by one. Each line of `text` follows a newline."""

    text: str
    near: float
    zone: str
    # Enough of the placements' times to show every pause in the scheduler's work, in order.
    times: list[float]

    @property
    def latest(self) -> float:
        return self.times[-1]

    def time_of(self, pod: str) -> float | None:
        """When the pod with this key was last placed."""
        found = self.text.rfind(f'{_BOUND}{pod}"')
        if found < 0:
            return None
        return _time_at(self.text, self.text.rfind("\n", 0, found), Calendar(self.near, self.zone))


def are_plain_keys(pods: list[str]) -> bool:
    """Old versions put the pod's UID in brackets after its name."""
    keys = "".join(pods)
    return "\n" not in keys and "(" not in keys


def read_placements(text: str, calendar: Calendar) -> PlacementLines | None:
    """None if a line has no readable time."""
    last = text.rfind("\n")
    start, end = _time_at(text, 0, calendar), _time_at(text, last, calendar)
    if start is None or end is None:
        return None
    times = {start, end, *_times_between(text, (0, start), (last, end), calendar)}
    return PlacementLines(text, calendar.near, calendar.zone, sorted(times))


def _times_between(text: str, first: tuple[int, float], last: tuple[int, float], calendar: Calendar) -> Iterator[float]:
    """Halves the lines between two offsets and times, until each half is known to have no pause."""
    if abs(last[1] - first[1]) <= SAME_INTERVAL:
        return
    middle = text.rfind("\n", first[0] + 1, (first[0] + last[0]) // 2 + 1)
    if middle < 0:
        middle = text.find("\n", first[0] + 1, last[0])
    if middle >= 0:
        time = _time_at(text, middle, calendar) or first[1]
        yield time
        yield from _times_between(text, first, (middle, time), calendar)
        yield from _times_between(text, (middle, time), last, calendar)


def _time_at(text: str, offset: int, calendar: Calendar) -> float | None:
    stamp = _STAMP.match(text, offset)
    return calendar.time_of(stamp[1], stamp[2]) if stamp else None
