"""Events as kubectl prints them, in every layout since 1.2, and messages quoted on their own.

Columns are found by what they hold and not by position, since a paste may have lost its header, spacing or line breaks.
"""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import NamedTuple

from pipeline.model.patterns import lazy_pattern
from pipeline.model.times import DAY, HOUR, MINUTE
from pipeline.parse.reporters import kubelet
from pipeline.parse.saved.bare_messages import BARE_MESSAGE, reason_of
from pipeline.parse.saved.prompts import COMMAND

AGE = r"(?:(?:\d{1,4}[ydhms]){1,3}|<unknown>|<invalid>)"
_SEEN = rf"(?P<last>{AGE})(?:\s+\(x\d+\s+over\s+(?P<first>{AGE})\))?"
_NAME = r"[a-z0-9][a-z0-9.-]{0,252}"
_REPORTER = (
    r"\{?(?P<reporter>[\w./-]{0,60}(?:schedul\w+|autoscaler|controller)[\w.-]{0,60}"
    r"|karpenter|volcano|yunikorn|kubelet|kueue-admission|resource_claim)"
    r"(?: ?\}|, \S+)?(?=\s)"
)

# Reasons that are no ordinary words, and so mark a row that has lost its other columns.
_DISTINCT_REASON = (
    r"FailedScheduling|FailedScaleUp|(?:NotTrigger|Triggered)ScaleUp|FailedCreate|ProvisioningFailed|FailedBinding"
    rf"|ExternalProvisioning|FailedResourceClaimCreation|Unschedulable|Nominated|{kubelet.REASON_PATTERN}"
)
_TYPE_AND_REASON = lazy_pattern(
    r"\b(?P<type>Normal|Warning)\s{1,200}(?P<reason>OutOf[a-z][\w./-]{0,100}|[A-Z][A-Za-z]{2,60}\b):?"
    rf"|^[ \t`]{{0,20}}(?P<typeless>{_DISTINCT_REASON}):?"
    rf"(?!\s{{1,200}}(?:true|false)\b)"
    rf"(?=[ \t]{{1,200}}{AGE}\s|(?:  |\t)[ \t]{{0,200}}\S| (?:[pP]od (?:didn't|triggered) |Node scale|0/\d"
    r"|Error creat))",
    re.MULTILINE,
)
_KINDS = {
    kind.lower(): kind
    for kind in (
        *("Pod", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Deployment", "Job", "CronJob"),
        *("Lease", "PodGroup", "Workload", "PersistentVolumeClaim", "NodeClaim"),
    )
}
_BEFORE = [
    # describe, up to 1.7: first seen, last seen, count, from
    lazy_pattern(rf"(?P<first>{AGE})\s+(?P<last>{AGE})\s+\d+\s+(?:{_REPORTER}|\S+(?:, \S+)?)\s+(?:spec\.\S+\s+)?$"),
    # get events, up to 1.12: namespace, last seen, first seen, count, name, kind
    lazy_pattern(
        rf"(?:^\s*(?P<namespace>{_NAME})\s+)?(?P<last>{AGE})\s+(?P<first>{AGE})\s+\d+\s+"
        rf"(?P<name>{_NAME}?)(?:\.[0-9a-f]{{16}})?\s+(?P<kind>[A-Z]\w+)\s+(?:spec\.\S+\s+)?$"
    ),
    # get events, and kubectl events: namespace, last seen
    lazy_pattern(rf"(?:^\s*(?P<namespace>{_NAME})\s+)?(?<!\S){_SEEN}\s+$"),
]
_AFTER = lazy_pattern(
    rf"\s+(?:{_SEEN}\s+|(?P<kind>[A-Za-z]{{2,40}})/(?P<name>{_NAME})\s+"
    rf"|(?P<bare_kind>{'|'.join(_KINDS.values())})\s\s+)?"
    rf"(?:{_REPORTER}\s+|(?P<other_reporter>[a-z][\w./-]{{2,200}})\s\s+)?"
)
_MESSAGE_END = lazy_pattern(
    r"\n\s*\n|\n\s*(?:```|~~~|[$#] |\[\w+@|<|Events:|Name:|kubectl |oc )|\s\sEvents:| Received status: |\",\"reason\""
)
_WIDE_COLUMNS = lazy_pattern(rf"[ \t]{{2,}}{AGE}\s+\d+\s+\S+\.[0-9a-f]{{16}}\s*$")
_OPENS_LIST = lazy_pattern(r"nodes\s+are\s")
_POSTFILTER = lazy_pattern(r"\s*(?:preemption:|no\s+new\s+claims|still\s+not|[a-z/.-]+(?:[:}]|\S*,))")
# A sentence, a key of `describe`, or a row with columns.
_STARTS_ANEW = lazy_pattern(r"\s*(?:$|[A-Z][a-z]*[ :]|\W\W|\S+\s\s)")
_QUOTED_POD = lazy_pattern(rf"for pod \"({_NAME})\"")
_EVENT_FOR = lazy_pattern(rf"event for ({_NAME}): ")
ASSIGNED = lazy_pattern(rf"Successfully assigned (?:({_NAME})/)?({_NAME}) to")
_UNITS = {"y": 365 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": 1.0}
_LONGEST_MESSAGE = 8_000
_LONGEST_COLUMNS = 600
_NARROWEST_WRAP, _WIDEST_WRAP, _RAGGED_EDGE = 60, 260, 10
_OLDEST = 10 * 365 * DAY


class Row(NamedTuple):
    offset: int
    reason: str
    message: str
    # The ages are in seconds before the paste, or None if not given.
    age: float | None = None
    first_age: float | None = None
    reporter: str | None = None
    kind: str | None = None
    namespace: str | None = None
    name: str | None = None
    is_quotation: bool = False
    is_warning: bool = False


def find_rows(text: str) -> Iterator[Row]:
    anchors = list(_TYPE_AND_REASON.finditer(text))
    befores = [_columns_before(text, anchor.start()) for anchor in anchors]
    starts = [start for start, _ in befores]
    covered_to = 0
    for anchor, (start, columns), next_start in zip(anchors, befores, [*starts[1:], len(text)], strict=False):
        after = _AFTER.match(text, anchor.end(), next_start)
        columns |= {key: value for key, value in after.groupdict().items() if value} if after else {}
        reason = anchor["reason"] or anchor["typeless"]
        # Prose can have the two words too; a row has at least one more column.
        if not after or not (columns or re.fullmatch(_DISTINCT_REASON, reason) or ASSIGNED.match(text, after.end())):
            continue
        yield from _quotations(text, covered_to, start)
        message, covered_to = _message(text, after.end(), next_start)
        kind = columns.get("kind") or columns.get("bare_kind")
        yield Row(
            anchor.start(),
            reason,
            message,
            seconds_of(columns.get("last")),
            seconds_of(columns.get("first")),
            columns.get("reporter") or columns.get("other_reporter"),
            kind and _KINDS.get(kind.lower(), kind),
            columns.get("namespace"),
            columns.get("name"),
            is_warning=anchor["type"] == "Warning",
        )
    yield from _quotations(text, covered_to, len(text))


def _columns_before(text: str, end: int) -> tuple[int, dict[str, str]]:
    """Where the row starts, and what stands before its type."""
    limit = max(end - _LONGEST_COLUMNS, 0)
    line_start = max(text.rfind("\n", limit, end) + 1, limit)
    before = re.sub(r"\s{3,}", "  ", text[line_start:end])
    for layout in _BEFORE if before.strip() else ():
        if found := layout.search(before):
            words = len(found[0].split())
            kept = text[line_start:end].rsplit(maxsplit=words)
            start = line_start + len(kept[0]) if len(kept) > words else line_start
            return start, {key: value for key, value in found.groupdict().items() if value}
    return end, {}


def _message(text: str, start: int, limit: int) -> tuple[str, int]:
    limit = min(limit, start + _LONGEST_MESSAGE)
    end = found.start() if (found := _MESSAGE_END.search(text, start, limit)) else limit
    if (first_end := text.find("\n", start, end)) >= 0 and (command := COMMAND.search(text, first_end, end)):
        end = text.rfind("\n", start, command.start())
    lines = [_WIDE_COLUMNS.sub("", line[-300:]).join((line[:-300], "")) for line in text[start:end].split("\n")]
    before = text[max(start - _LONGEST_COLUMNS, 0) : start].rpartition("\n")[2]
    width = len(before) + len(lines[0])
    kept = lines[: _lines_of_message(lines, width)]
    by_column = len(kept) > 2 and all(len(line) == width for line in kept[1:-1])
    message = " ".join(("" if by_column else " ").join(kept).split())
    return _without_quoting(message, before), end if len(kept) > 1 else start + len(lines[0])


def _without_quoting(message: str, before: str) -> str:
    """Code in running text ends at its backtick, and a quotation at its last quote."""
    if before.count("`") % 2:
        message = message.partition("`")[0]
    elif before.rstrip().endswith('"') and message.count('"') % 2:
        message = message.rpartition('"')[0]
    return message.replace("`", "").strip()


def _lines_of_message(lines: list[str], width: int) -> int:
    """The message's number of lines. A list of reasons runs to its full stop, and on through the PostFilter's text."""
    if "failed to fit in any node" in lines[0]:
        return 1 + len(list(takewhile(lambda line: "fit failure" in line, lines[1:])))
    if not _OPENS_LIST.search(" ".join(lines[:3])):
        return _lines_of_wrapped_text(lines, width)
    for count, line in enumerate(lines, 1):
        if line.rstrip(" '\"`").endswith(".") and not _POSTFILTER.match(" ".join(lines[count : count + 2])):
            return count
    return len(lines)


def _lines_of_wrapped_text(lines: list[str], width: int) -> int:
    """A line goes on if it stops in mid-sentence, where the next word would not have fitted."""
    if not _NARROWEST_WRAP <= width <= _WIDEST_WRAP:
        return 1
    length = width
    for count, (line, following) in enumerate(pairwise(lines), 1):
        first_word = following.strip().partition(" ")[0]
        is_full = length + len(first_word) >= width - _RAGGED_EDGE and len(following) <= width + 3 * _RAGGED_EDGE
        starts_anew = _STARTS_ANEW.match(following) or BARE_MESSAGE.match(following.lstrip())
        if not is_full or line.rstrip().endswith(".") or starts_anew:
            return count
        length = len(following)
    return len(lines)


def _quotations(text: str, start: int, end: int) -> Iterator[Row]:
    while found := BARE_MESSAGE.search(text, start, end):
        message, start = _message(text, found.start(), end)
        start = max(start, found.end())
        before = text[max(found.start() - _LONGEST_COLUMNS, 0) : found.start()].rpartition("\n")[2]
        pod = _QUOTED_POD.search(message) or _EVENT_FOR.search(before)
        reason = reason_of(found, message)
        row = Row(found.start(), reason, message.replace("''", "'"), name=pod and pod[1], is_quotation=True)
        if reason != "FailedScheduling":
            yield row
            continue
        # A placement on the lines that follow at once is of the same pod, unless they say otherwise.
        following = text[found.end() : min(found.end() + _LONGEST_MESSAGE, end)].partition("\n\n")[0]
        if placed := next((each for each in ASSIGNED.finditer(following) if row.name in (None, each[2])), None):
            row = row._replace(namespace=placed[1], name=placed[2])
            yield row._replace(offset=found.end() + placed.start(), reason="Scheduled", message=placed[0])
        yield row


def seconds_of(age: str | None) -> float | None:
    parts = re.findall(r"(\d+)([ydhms])", age or "")
    return min(sum(int(count) * _UNITS[unit] for count, unit in parts), _OLDEST) if parts else None
