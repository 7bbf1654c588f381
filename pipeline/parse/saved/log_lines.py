"""Finds the log entries among pasted lines: wrapped, run together, or without the start of their headers."""

import re
from collections.abc import Iterable, Iterator

from pipeline.model import observations as seen
from pipeline.model.patterns import lazy_pattern
from pipeline.model.times import DAY, UNDATED_NOW
from pipeline.parse.envelopes import Line
from pipeline.parse.klog import CALLER, STAMP
from pipeline.parse.log_messages import read_message
from pipeline.parse.reporters.reports import Report
from pipeline.parse.saved.bare_messages import BARE_MESSAGE

_CLOCK = r"[0-2]\d:[0-5]\d:[0-6]\d\.\d{3,9}"
_HEADER = lazy_pattern(
    rf"(?:(?P<level>[IWEF])?(?P<day>[01]\d[0-3]\d)\s{{1,3}}(?P<clock>{_CLOCK})\s{{1,12}}\d{{1,10}}\s{{1,3}}"
    rf"|(?<![\w./:-])(?:(?P<bare_clock>{_CLOCK})\s{{1,12}})?(?:\d{{1,10}}\s{{1,3}})?)(?P<caller>{CALLER})"
)
_WHOLE_HEADER = lazy_pattern(rf"{STAMP} +\d+ {CALLER}")
_STAMP = lazy_pattern(STAMP)
_OTHER_OUTPUT = lazy_pattern(r"\bEvents:|\b(?:Warning|Normal)\s+[A-Z]\w+\s|\bName:\s+\S+\s+(?:Namespace|Labels|Roles):")
_NEVER_A_CONTINUATION = lazy_pattern(
    r"\s*(?:$|```|~~~|\.\.\.|…|[$#>{\[<]\s|\[\w+@|panic: |goroutine |kubectl |oc |==== )"
)
_BEGUN_DENIAL = lazy_pattern(r"is forbidden:\s*(?:User|$)")
_NARROWEST_WRAP = 40
_WIDEST_WRAP = 400


def unwrap(lines: list[Line]) -> Iterator[Line]:
    """Join what a terminal or a mail program broke at a fixed width."""
    width = max((len(line.text) for line in lines if _STAMP.search(line.text[:200]) and not line.is_logged), default=0)
    if not _NARROWEST_WRAP <= width <= _WIDEST_WRAP:
        yield from lines
        return
    groups: list[list[Line]] = []
    for line in lines:
        if groups and _continues(groups[-1], line, width):
            groups[-1].append(line)
        else:
            groups.append([line])
    broken = [line.text for group in groups for line in group[:-1]]
    # A terminal breaks at the last column, even inside a word; everything else breaks between words.
    by_column = len(broken) > 1 and sum(len(text) >= width - 1 for text in broken) >= 0.9 * len(broken)
    for group in groups:
        pieces = [line.text + _joint(line.text, width, by_column=by_column) for line in group[:-1]]
        yield group[0]._replace(text="".join([*pieces, group[-1].text]))


def _continues(group: list[Line], line: Line, width: int) -> bool:
    if line.is_logged or not _STAMP.search(group[0].text[:200]) or line.number != group[-1].number + 1:
        return False
    if _STAMP.search(line.text[:60]) or _NEVER_A_CONTINUATION.match(line.text) or _OTHER_OUTPUT.search(line.text):
        return False
    last, first_word = group[-1].text, line.text.split(maxsplit=1)[0]
    if len(line.text) > width + 20 or len(last) + 1 + len(first_word) <= width - 8:
        return False
    # The longest line of a log that was never wrapped looks full too, and an exit's last words have no header.
    looks_whole = len(group) == 1 and last.count('"') % 2 == 0 and not last.rstrip().endswith((":", ",", "]"))
    return not (looks_whole and _stands_alone(line.text, beside_a_log=True))


def _joint(text: str, width: int, *, by_column: bool) -> str:
    if by_column:
        return " " * (width - len(text))
    inside_long_word = len(text) == width and len(text.rpartition(" ")[2]) > width // 2
    return "" if inside_long_word or text.endswith(" ") or re.search(r"[a-z]-$", text[-2:]) else " "


def split_entries(lines: Iterable[Line]) -> tuple[list[Line], list[Line]]:
    """The log entries, and the text that is not log."""
    entries: list[Line] = []
    prose: list[Line] = []
    headerless: list[Line] = []
    for line in lines:
        text = line.text
        if text.startswith('{"') or (text.count(".go:") <= 1 and _WHOLE_HEADER.match(text)):
            entries.append(line)
        elif headers := _headers(line):
            _split_line(line, headers, entries, prose)
        else:
            (headerless if line.is_logged and not _quotes_an_event(text) else prose).append(line)
    has_log = bool(entries)
    prose = prose if has_log else list(_with_denials_joined(prose))
    alone = {line.number: line for line in prose if _stands_alone(line.text.strip(" \t`\"'*"), beside_a_log=has_log)}
    entries += [line for line in headerless if line.text.strip() and not _OTHER_OUTPUT.search(line.text)]
    entries += [line._replace(text=line.text.strip(" \t`*")) for line in alone.values()]
    prose = [line for line in prose if alone.get(line.number) is not line]
    prose += [line for line in headerless if _OTHER_OUTPUT.search(line.text)]
    return sorted(entries, key=lambda line: line.number), sorted(prose, key=lambda line: line.number)


def _quotes_an_event(text: str) -> bool:
    """Whether the line only quotes an event, as a notebook spawner's log or a test's log does."""
    return ("nodes are available" in text or "Successfully assigned" in text) and read_message("", text) is None


def _with_denials_joined(prose: list[Line]) -> Iterator[Line]:
    """A 403 that is quoted in a report is often broken over a few lines."""
    for index, line in enumerate(prose):
        if _BEGUN_DENIAL.search(line.text) and "in API group" not in line.text:
            line = line._replace(text=" ".join(later.text.strip() for later in prose[index : index + 3]))
        yield line


def _headers(line: Line) -> list[re.Match[str]]:
    if ".go:" not in line.text and ".s:" not in line.text:
        return []
    headers = list(_HEADER.finditer(line.text))
    # A program's own line is one entry, whatever it quotes.
    return headers[:1] if line.is_logged else headers


def _split_line(line: Line, headers: list[re.Match[str]], entries: list[Line], prose: list[Line]) -> None:
    text = line.text
    rest = [text[: headers[0].start()]]
    for header, end in zip(headers, [*(later.start() for later in headers[1:]), len(text)], strict=True):
        message = text[header.end() : end].rstrip()
        if not line.is_logged and (other := _OTHER_OUTPUT.search(message)):
            message = message[: other.start()]
            rest.append(text[header.end() + other.start() : end])
        entries.append(_entry(line, header, message))
    if len(joined := " ".join(rest)) > 40:
        prose.append(line._replace(text=joined))


def _entry(line: Line, header: re.Match[str], message: str) -> Line:
    if header["day"]:
        start = " ".join(header[0].split()) if not _WHOLE_HEADER.match(header[0]) else header[0]
        return line._replace(text=f"{'' if header['level'] else 'I'}{start}{message}")
    if header["bare_clock"] and line.time is None:
        hours, minutes, seconds = map(float, header["bare_clock"].split(":"))
        line = line._replace(time=UNDATED_NOW - DAY + hours * 3600 + minutes * 60 + seconds)
    return line._replace(text=header["caller"] + message)


def _stands_alone(text: str, *, beside_a_log: bool) -> bool:
    """Whether a line with no header is a scheduler's log entry. Beside a real log, such a line is only a quotation."""
    is_of_kubectl = text.startswith(("Error from server", "error: "))
    if not 12 <= len(text) <= 4000 or is_of_kubectl or _OTHER_OUTPUT.search(text):
        return False
    observations = read_message("", text) or ()
    if any(isinstance(observation, seen.Crashed | seen.ConfigInvalid) for observation in observations):
        return True
    for observation in observations:
        if isinstance(observation, Report):
            # An event's message can have the same words, and is read with the row that it stands in.
            return not BARE_MESSAGE.search(text) or "ould not schedule pod" in text
        if isinstance(observation, seen.NotFound):
            return text.startswith("couldn't") or (not beside_a_log and "err=" in text)
        if isinstance(observation, seen.Denied | seen.AuthFailed | seen.Unreachable | seen.ApiMissing):
            is_schedulers = observation.caller != "other" or "schedul" in (getattr(observation, "user", None) or "")
            return is_schedulers and not beside_a_log
        return not beside_a_log
    return False
