"""What container runtimes, journals and log viewers put before a log line, and the entries that remain without it."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import orjson

from pipeline.model.times import parse_rfc3339
from pipeline.parse.components import is_other_unit, is_scheduler_container
from pipeline.parse.klog import STAMP, Calendar
from pipeline.parse.reporters.dispatch import read_other_programs_line

LONGEST_ENTRY = 64_000

_RFC3339 = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,12})?(?:Z|[+-]\d\d:?\d\d)?"
# A container runtime writes `TIME STREAM TAG TEXT`. The tag is P if the line goes on in the next, else F.
CRI_STREAM = r"std(?:err|out)"
_CRI_LINE = re.compile(rf"({_RFC3339}) {CRI_STREAM} ([FP])(?: |$)")
_POD = r"[a-z0-9][a-z0-9.-]{0,252}"
_ENVELOPE = re.compile(
    # grep -n, with or without the file's name
    r"(?:(?!\d{4}-\d\d-\d\dT)(?P<file>[\w./-]{1,300}?)[:-](?=\d{1,9}[:-](?!\d\d[-:T])))?(?:\d{1,9}[:-](?!\d\d[-:T]))?"
    # kubectl logs --prefix, and docker compose
    rf"(?:\[(?:pod/)?(?P<pod>{_POD})/(?P<container>{_POD})\] |(?P<service>[\w.-]{{1,100}}) +\| )?"
    # kubectl logs --timestamps, CRI, and journalctl -o short-iso
    rf"(?:(?P<time>{_RFC3339})(?: |\t(?=[A-Z]{{4,5}}\t))(?:{CRI_STREAM} (?P<tag>[FP])(?: |$))?)?"
    # syslog and journalctl, whose month is in any language
    r"(?:(?(tag)(?!))(?(time)|(?:\S{1,12} {1,2}){1,4}\d\d:\d\d:\d\d(?:\.\d+)? (?:[A-Z]{3,5} )?)"
    r"(?P<host>[\w.-]{1,253}) (?P<unit>[\w.@/-]{1,100})(?:\[\d{1,10}\])?:(?: |$))?"
)
# stern: `[namespace] pod container`, and then perhaps a time.
_STERN = re.compile(rf"(?:{_POD} )?(?P<pod>{_POD}-{_POD}) (?P<container>{_POD}) (?:(?P<time>{_RFC3339}) )?")
_READY_COLUMN = re.compile(r"\d{1,3}/\d{1,3} ")
_STAMP = re.compile(STAMP)
_OPENS_VALUE = re.compile(r" (\w+)=<$")
_ZONE_STEP = 900
_WIDEST_ZONE = 14 * 3600
# An envelope's time may be that of the upload.
_ENVELOPE_LAG = 420


class Line(NamedTuple):
    """A line without its envelope."""

    number: int
    text: str
    time: float | None = None
    replica: str = ""
    cluster: str | None = None
    # The line had an envelope, so it is a program's output and not prose.
    is_logged: bool = False
    # CRI splits long lines; this one goes on in the next.
    is_partial: bool = False


def peel(number: int, text: str) -> Line | None:
    """The line without its envelope. None for a line of another program, unless it bears on scheduling."""
    found = _ENVELOPE.match(text)
    if not found or not found.end():
        return _peel_stern(number, text)
    rest = text[found.end() :]
    is_other_pod = found["pod"] and not is_scheduler_container(found["pod"], found["container"])
    if (is_other_pod or (found["unit"] and is_other_unit(found["unit"]))) and not read_other_programs_line(rest):
        return None
    replica = found["pod"] or found["service"] or found["host"] or found["file"] or ""
    is_logged = bool(found["time"] or found["unit"] or found["pod"])
    if not is_logged and not _STAMP.match(rest) and not rest.startswith("{"):
        return Line(number, text if found["service"] or found["file"] else rest)
    return Line(number, rest, parse_rfc3339(found["time"]), replica, None, is_logged, found["tag"] == "P")


def peel_cri(text: str) -> Line | None:
    """None unless a container runtime wrote the line. Whatever follows its prefix is the program's own."""
    prefix = _CRI_LINE.match(text)
    if not prefix:
        return None
    return Line(0, text[prefix.end() :], parse_rfc3339(prefix[1]), is_logged=True, is_partial=prefix[2] == "P")


def _peel_stern(number: int, text: str) -> Line | None:
    stern = _STERN.match(text)
    if not stern:
        return Line(number, text)
    rest = text[stern.end() :]
    if is_scheduler_container(stern["pod"], stern["container"]):
        # A row of `kubectl get -A` whose spaces were collapsed also begins with two names.
        is_row = stern["pod"] == "kube-system" or _READY_COLUMN.match(rest)
        is_certain = _STAMP.match(rest) or ("schedul" in stern["container"] and not is_row)
        if is_certain:
            return Line(number, rest, parse_rfc3339(stern["time"]), stern["pod"], is_logged=True)
    return None if _STAMP.match(rest) and not read_other_programs_line(rest) else Line(number, text)


def join_partials(lines: Iterable[Line]) -> Iterator[Line]:
    begun: dict[str, Line] = {}
    for line in lines:
        if start := begun.pop(line.replica, None):
            line = start._replace(text=(start.text + line.text)[:LONGEST_ENTRY], is_partial=line.is_partial)
        if line.is_partial:
            begun[line.replica] = line
        else:
            yield line
    yield from begun.values()


def fold_values(lines: Iterable[Line]) -> Iterator[Line]:
    """klog writes a value with line breaks between `key=<` and ` >`. It becomes one quoted value on one line."""
    begun: dict[str, tuple[Line, list[str]]] = {}

    def folded(replica: str, after: str) -> Line:
        first, body = begun.pop(replica)
        return first._replace(text=first.text[:-1] + orjson.dumps("\n".join(body)).decode() + after)

    for line in lines:
        if line.replica in begun:
            if line.text.startswith(" >") or line.text == ">":
                line = folded(line.replica, line.text.partition(">")[2])
            elif _STAMP.match(line.text):
                yield folded(line.replica, "")
            else:
                begun[line.replica][1].append(line.text.removeprefix("\t"))
                continue
        if line.text.endswith("=<") and _OPENS_VALUE.search(line.text[-100:]):
            begun[line.replica] = line, []
        else:
            yield line
    for replica in list(begun):
        yield folded(replica, "")


def as_entry(text: str, time: float | None) -> str:
    """The form that LogText carries: a line with no time of its own takes the one given."""
    text = text[:LONGEST_ENTRY].replace("\n", " ")
    has_own_time = _STAMP.match(text) or text.startswith('{"ts":')
    return f"{text}\n" if has_own_time or time is None else f"@{time:.6f} {text}\n"


def calendar_from(text: str, time: float) -> Calendar | None:
    """The year and zone in which the text's klog header means the time that its envelope gave."""
    stamp = _STAMP.match(text)
    as_utc = stamp and Calendar(time).time_of_stamp(stamp[0])
    if not as_utc:
        return None
    offset = round((as_utc - time) / _ZONE_STEP) * _ZONE_STEP
    if not offset or abs(offset) > _WIDEST_ZONE or abs(as_utc - time - offset) > _ENVELOPE_LAG:
        return Calendar(time)
    return Calendar(time, f"{'+' if offset > 0 else '-'}{datetime.fromtimestamp(abs(offset), UTC):%H:%M}")
