"""A batch of log entries as observations: look cheaply, parse rarely.

Nearly all of a busy scheduler's log is placements. One regular expression steps over each run of them, and a placement
is parsed only if it is for a pod that is waiting, or stands next to a line that reports trouble, where it dates the
last or the next sign of work. The result is that of parsing every entry, less placements that change nothing.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from pipeline.model.observations import Heard, Observation, Sighted, Sighting
from pipeline.model.records import LogText
from pipeline.model.secrets import mask
from pipeline.model.text import printable, shorten
from pipeline.model.times import UNDATED_NOW
from pipeline.model.workloads import PodRef
from pipeline.parse.events import read_refusal
from pipeline.parse.klog import Calendar, Entry, read_entry
from pipeline.parse.log_messages import read_message

_PLACEMENT = r'"Successfully bound pod to node" pod="'
# Anchoring on the newline gives the regex engine a literal to search for.
_NOT_A_PLACEMENT = re.compile(rf"\n(?![^\]\n]*+\] {_PLACEMENT})(.+)")
_PLACED_POD = re.compile(rf'{_PLACEMENT}([^"\n]*+)')
_REFUSAL = re.compile(
    r'I(\d{4} \d\d:\d\d):(\d\d\.\d+) [^\]]*+\] "Unable to schedule pod; no fit; waiting"'
    r' pod="([a-z0-9-]++)/([a-z0-9.-]++)" err="([ !#-\[\]-~]*+)"$'
)
_VARIABLE = re.compile(r"\b[0-9a-f-]{16,}\b|\d+|(?<==)\"[^\" ]*\"")
_HEARD = Heard()
# Entries with no time keep their order by being this far apart.
_UNDATED_STEP = 2e-6
_MOST_UNKNOWN_KINDS = 200


class LogScanner:
    """`any_waiting` is asked as the scan goes, so it must reflect the observations that were yielded so far."""

    def __init__(self, log: LogText, any_waiting: Callable[[list[str]], bool], unknown_errors: Counter[str]) -> None:
        self._log = log
        self._text = "\n" + log.text
        self._calendar = Calendar(log.near, log.zone)
        self._any_waiting = any_waiting
        self._unknown_errors = unknown_errors
        self._counted_to = 0
        self._entries_before = 0

    def observations(self) -> Iterator[Sighted]:
        # Offsets are those of the newline before an entry.
        run_start, after_trouble = 0, True
        for hit in _NOT_A_PLACEMENT.finditer(self._text):
            start = hit.start()
            refusal = _REFUSAL.match(hit[1])
            if start > run_start:
                yield from self._placements(run_start, start, first=after_trouble, last=not refusal)
            yield from self._refusal(refusal, start) if refusal else self._entry(start)
            run_start, after_trouble = hit.end(), not refusal
        if run_start < len(self._text) - 1:
            yield from self._placements(run_start, len(self._text) - 1, first=after_trouble, last=True)

    def _placements(self, start: int, end: int, *, first: bool, last: bool) -> Iterator[Sighted]:
        text = self._text
        wanted = {start} if first else set()
        if last:
            wanted.add(text.rfind("\n", start, end))
        if self._any_waiting(_PLACED_POD.findall(text, start, end)):
            placed = _PLACED_POD.finditer(text, start, end)
            wanted.update(text.rfind("\n", start, pod.start()) for pod in placed if self._any_waiting([pod[1]]))
        for offset in sorted(wanted):
            yield from self._entry(offset)

    def _refusal(self, refusal: re.Match[str], offset: int) -> Iterator[Sighted]:
        minute, seconds, namespace, name, message = refusal.groups()
        sighting = self._sighting(self._calendar.time_of(minute, seconds), refusal[0], offset)
        for observation in read_refusal(PodRef(namespace, name), message):
            yield observation, sighting

    def _entry(self, offset: int) -> Iterator[Sighted]:
        entry = read_entry(self._text[offset + 1 : self._text.find("\n", offset + 1)], self._calendar)
        observations: tuple[Observation, ...] | None = read_message(entry.file, entry.message)
        if observations is None and entry.is_error:
            self._count_unknown(entry)
        sighting = self._sighting(entry.time, entry.text, offset)
        for observation in observations or (_HEARD,):
            yield observation, sighting

    def _sighting(self, time: float | None, text: str, offset: int) -> Sighting:
        self._entries_before += self._text.count("\n", self._counted_to, offset)
        self._counted_to = offset
        log, index = self._log, self._entries_before
        line = log.position + index + 1 if log.lines is None else log.lines[index] if index < len(log.lines) else 0
        if time is None:
            time = UNDATED_NOW + (log.position + index) * _UNDATED_STEP
        return Sighting(time, log.source, line or None, text)

    def _count_unknown(self, entry: Entry) -> None:
        kind = shorten(printable(f"{entry.file}] {_VARIABLE.sub('#', mask(entry.message[:4000])[:400])}"), 200)
        if kind in self._unknown_errors or len(self._unknown_errors) < _MOST_UNKNOWN_KINDS:
            self._unknown_errors[kind] += 1
