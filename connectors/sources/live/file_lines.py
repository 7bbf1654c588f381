"""A log file's lines, as a container runtime, a journal or the program itself wrote them."""

import re
from contextlib import suppress

import msgspec

from pipeline.model.times import parse_rfc3339
from pipeline.parse.envelopes import Line, peel
from pipeline.parse.klog import Calendar, read_entry

_CRI = re.compile(r"(\S{20,40}) std(?:err|out) ([FP]) ?(.*)", re.DOTALL)
_HAS_OWN_TIME = re.compile(r'[IWEF]\d{4} |\{"ts":')


class _DockerLine(msgspec.Struct):
    log: str
    time: str


def read_line(row: bytes) -> Line:
    """Another program's line, as in a journal, is left empty. A truncated file can start with a run of NULs."""
    text = row.decode(errors="replace").lstrip("\0\ufeff").rstrip("\r")
    if cri := _CRI.fullmatch(text):
        return Line(0, cri[3], parse_rfc3339(cri[1]), is_logged=True, is_partial=cri[2] == "P")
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
