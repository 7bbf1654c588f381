"""A batch of log entries as observations: look cheaply, parse rarely.

One regular expression passes over the text once: it takes the pods' keys from placements, and plain refusals apart. All
other entries are parsed in full. The placements stay text until the caller says which of them it needs one by one.
"""

import re
from collections.abc import Iterator, Set
from functools import lru_cache

from pipeline.model.observations import Excerpt, Heard, Observed, PodGone, PodPlaced, PodRefused, RuleMatched, Verdict
from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import LogText
from pipeline.model.secrets import mask
from pipeline.model.site_rules import SiteRule
from pipeline.model.text import printable, shorten
from pipeline.model.times import UNDATED_NOW
from pipeline.model.workloads import PodRef
from pipeline.parse.events import read_refusal
from pipeline.parse.klog import Calendar, read_entry, within_minute
from pipeline.parse.log_messages import read_message
from pipeline.parse.placements import LONGEST_RUN, PLACEMENT, PLACEMENTS, are_plain_keys, read_placements

_REFUSAL = (
    r"I([0-9]{4} [0-9]{2}:[0-9]{2}):([0-9]{2}\.[0-9]{6}) .{8}schedule(?:_one|r)\.go:[0-9]++\] "
    r'"Unable to schedule pod; no fit; waiting" pod="([a-z0-9-]++)/([a-z0-9.-]++)" err="(.*)"$'
)
# A run of placements, or one other entry, or both. Each entry follows a newline.
_STEP = lazy_pattern(rf"(?=\n)({PLACEMENTS}|)(?:(\n)({_REFUSAL}|(?!{PLACEMENT}).*+)|)", re.MULTILINE)
_FIRST_POD = 2
_AFTER_PODS = _FIRST_POD + LONGEST_RUN
_VARIABLE = lazy_pattern(r"\b[0-9a-f-]{16,}\b|\d+|(?<==)\"[^\" ]*\"")
_HEARD = Heard()
# Entries with no time keep their order by being this far apart.
_UNDATED_STEP = 2e-6

# Consecutive placements: how many observations precede them, the index of the first, and their lines.
_Run = tuple[int, int, str]


class _Stretch:
    """Plain refusals and placements, up to and including the next entry of any other sort."""

    def __init__(self) -> None:
        self.observed: list[Observed] = []
        self.runs: list[_Run] = []
        self.pods: list[str] = []
        self.closing: list[Observed] = []


class ScannedLog:
    def __init__(self, log: LogText, rules: tuple[SiteRule, ...] = ()) -> None:
        self._log = log
        self._rules = rules
        self._calendar = Calendar(log.near, log.zone)
        self._stretches = [_Stretch()]
        # The pods that the entries name, other than by a placement in a run.
        self._named: set[str] = set()
        self._names_pod_without_namespace = False
        # Error lines that no wording matched, with numbers blanked out.
        self.unknown_errors: list[str] = []
        self.next_position = log.position + self._scan()

    def observations(self, awaited: list[Set[str]] | None) -> list[Observed]:
        """The observations in order. Placements come in bulk, unless their pod is `awaited` or named by another entry.

        `awaited` are sets of pod keys, or None to have every placement on its own.
        """
        wanted = None if awaited is None or self._names_pod_without_namespace else [self._named, *awaited]
        found: list[Observed] = []
        for stretch in self._stretches:
            found += self._with_placements(stretch, wanted) if stretch.runs else stretch.observed
            found += stretch.closing
        return found + list(self._rule_matches())

    def _scan(self) -> int:
        """Returns the number of entries."""
        text = "\n" + self._log.text
        steps = _STEP.findall(text, 0, len(text) - 1)
        name_pod, last_minute, minute_start = self._named.add, "", None
        stretch, index = self._stretches[0], 0
        for step in steps:
            if run := step[0]:
                end = _AFTER_PODS if step[_AFTER_PODS - 1] else step.index("", _FIRST_POD)
                stretch.runs.append((len(stretch.observed), index, run))
                stretch.pods += step[_FIRST_POD:end]
                index += end - _FIRST_POD
            has_entry, entry, minute, seconds, namespace, name, message = step[_AFTER_PODS:]
            if not has_entry:
                continue
            if verdict := message and _plain_verdict(message):
                if minute != last_minute:
                    last_minute, minute_start = minute, self._calendar.time_of(minute, "00")
                time = None if minute_start is None else within_minute(minute_start, seconds)
                refusal = PodRefused(PodRef(namespace, name), verdict)
                stretch.observed.append((refusal, self._excerpt(time, entry, index)))
                name_pod(f"{namespace}/{name}")
            elif entry:
                stretch.closing = self._parse(entry, index)
                self._note_pods(stretch.closing)
                self._stretches.append(stretch := _Stretch())
            index += 1
        if all(are_plain_keys(stretch.pods) for stretch in self._stretches):
            return index
        return self._parse_every_entry()

    def _parse_every_entry(self) -> int:
        self._stretches, self.unknown_errors = [stretch := _Stretch()], []
        entries = self._log.text[:-1].split("\n")
        for index, entry in enumerate(entries):
            stretch.observed += self._parse(entry, index) if entry else ()
        return len(entries)

    def _note_pods(self, observed: list[Observed]) -> None:
        for observation, _ in observed:
            if isinstance(observation, PodRefused | PodPlaced | PodGone):
                self._named.add(observation.pod.key)
                self._names_pod_without_namespace |= observation.pod.namespace is None

    def _with_placements(self, stretch: _Stretch, wanted: list[Set[str]] | None) -> list[Observed]:
        text = "".join([lines for _, _, lines in stretch.runs])
        pods = stretch.pods
        if wanted is None or (bulk := read_placements(text, self._calendar)) is None:
            return self._merge(stretch, [True] * len(pods))
        found = stretch.observed
        if singles := {pod for keys in wanted if keys and not keys.isdisjoint(pods) for pod in pods if pod in keys}:
            found = self._merge(stretch, [pod in singles for pod in pods])
        return [*found, (bulk, Excerpt(bulk.latest, self._log.source, None, ""))]

    def _merge(self, stretch: _Stretch, is_wanted: list[bool]) -> list[Observed]:
        """The stretch's observations, with the wanted ones of its placements in their places."""
        merged: list[Observed] = []
        taken = passed = 0
        for preceding, index, lines in stretch.runs:
            count = lines.count("\n")
            if any(chosen := is_wanted[passed : passed + count]):
                merged += stretch.observed[taken:preceding]
                taken = preceding
                for offset, entry in enumerate(lines[1:].split("\n")):
                    merged += self._parse(entry, index + offset) if chosen[offset] else ()
            passed += count
        return merged + stretch.observed[taken:]

    def _parse(self, text: str, index: int) -> list[Observed]:
        entry = read_entry(text, self._calendar)
        observations = read_message(entry.file, entry.message)
        is_alarming = entry.is_error or "FailedScheduling" in entry.message
        if observations is None and is_alarming and not any(r.log and r.matches(text) for r in self._rules):
            blanked = _VARIABLE.sub("#", mask(entry.message[:4000])[:400])
            self.unknown_errors.append(shorten(printable(f"{entry.file}] {blanked}"), 200))
        excerpt = self._excerpt(entry.time, entry.text, index)
        return [(observation, excerpt) for observation in observations or (_HEARD,)]

    def _rule_matches(self) -> Iterator[Observed]:
        """Each search starts at the end of the line that matched last, so the text is read once for each rule."""
        rules = [rule for rule in self._rules if rule.log]
        data = self._log.text.encode(errors="replace") if rules else b""
        for rule in rules:
            offset = index = 0
            while offset < len(data) and (found := rule.pattern.search(data, offset)):
                start = data.rfind(b"\n", 0, found.start()) + 1
                index += data.count(b"\n", offset, start)
                offset = (data.find(b"\n", found.start()) + 1) or len(data)
                entry = read_entry(data[start:offset].decode().removesuffix("\n"), self._calendar)
                yield RuleMatched(rule.cause), self._excerpt(entry.time, entry.text, index)
                index += 1

    def _excerpt(self, time: float | None, text: str, index: int) -> Excerpt:
        log = self._log
        line = log.position + index + 1 if log.lines is None else log.lines[index] if index < len(log.lines) else 0
        if time is None:
            time = UNDATED_NOW + (log.position + index) * _UNDATED_STEP
        return Excerpt(time, log.source, line or None, text)


@lru_cache(maxsize=4096)
def _plain_verdict(message: str) -> Verdict | None:
    """None unless the message is a refusal and nothing more, with no quoting to undo."""
    if '"' in message or "\\" in message or not message.isprintable():
        return None
    match list(read_refusal(PodRef(None, None), message)):
        case [PodRefused(verdict=verdict)]:
            return verdict
    return None
