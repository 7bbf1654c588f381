"""A log file's lines, as a container runtime, a journal or the program itself wrote them."""

import re
from contextlib import suppress
from typing import NamedTuple

import msgspec

from pipeline.model.times import parse_rfc3339
from pipeline.parse.envelopes import Line, peel, peel_cri
from pipeline.parse.klog import Calendar, read_entry
from pipeline.parse.log_batches import whole_entries
from pipeline.parse.plain import plain_entries

_HAS_OWN_TIME = re.compile(r'[IWEF]\d{4} |\{"ts":')


class _DockerLine(msgspec.Struct):
    log: str
    time: str


class TakenLines(NamedTuple):
    lines: list[Line]
    # The size of the lines in the file, in bytes.
    size: int
    # The entries' text, if all are plain klog. `lines` then has only the first and the last.
    plain: str | None = None


def take_lines(chunk: bytes, *, is_full: bool, may_skip: bool) -> TakenLines:
    """The whole entries at the start of a chunk. A full chunk always gives some, or the reader would never go on."""
    whole = chunk[: chunk.rfind(b"\n") + 1]
    if may_skip and (plain := plain_entries(whole.decode(errors="replace"))):
        first = whole[: whole.index(b"\n")]
        last = whole[whole.rfind(b"\n", 0, -1) + 1 : -1]
        return TakenLines([read_line(first), read_line(last)], len(whole), plain)
    rows = whole.split(b"\n")[:-1]
    lines = [read_line(row) for row in rows]
    if count := whole_entries(lines):
        return TakenLines(lines[:count], sum(len(row) + 1 for row in rows[:count]))
    if not is_full:
        return TakenLines([], 0)
    if lines:
        return TakenLines(lines, len(whole))
    # A line longer than a chunk is taken in pieces.
    return TakenLines([read_line(chunk)], len(chunk))


def read_line(row: bytes) -> Line:
    """Another program's line, as in a journal, is left empty. A truncated file can start with a run of NULs."""
    text = row.decode(errors="replace").lstrip("\0\ufeff").rstrip("\r")
    if line := peel_cri(text):
        return line
    if text.startswith('{"log":'):
        with suppress(msgspec.DecodeError):
            docker = msgspec.json.decode(text, type=_DockerLine)
            is_partial = not docker.log.endswith("\n")
            return Line(0, docker.log.rstrip("\r\n"), parse_rfc3339(docker.time), is_logged=True, is_partial=is_partial)
    return peel(0, text) or Line(0, "")


def with_times(lines: list[Line], calendar: Calendar) -> list[Line]:
    """A line with no time at all, such as a panic's, takes that of the next one, or else that of the file."""
    following: Line | None = None
    for index in range(len(lines) - 1, -1, -1):
        line = lines[index]
        if line.time or _HAS_OWN_TIME.match(line.text):
            following = line
        else:
            known = following and (following.time or read_entry(following.text, calendar).time)
            lines[index] = line._replace(time=known or calendar.near)
    return lines
