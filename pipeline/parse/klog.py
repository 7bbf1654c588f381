"""One log entry, in klog's text or JSON form, as its time, caller and message."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import orjson

from pipeline.model.json_text import parse_json
from pipeline.model.times import DAY, UNDATED_NOW, epoch_time, parse_rfc3339

# klog's header is `Lmmdd hh:mm:ss.uuuuuu threadid file:line]`.
STAMP = r"[IWEF][01]\d[0-3]\d [0-2]\d:[0-5]\d:[0-6]\d\.\d{3,9}"
CALLER = r"[\w.-]{1,80}\.(?:go|s):\d{1,6}\]"
_HEADER = re.compile(rf"(?:([IWEF])(\d{{4}} \d\d:\d\d):(\d\d\.\d+) +)?(?:\d+ +)?({CALLER}) ?")
# Karpenter does not use klog. It writes JSON, and once wrote the level, logger and message between tabs.
_KARPENTER_LEVEL = re.compile(r'\{"level":"[A-Z]+"(?=.{0,200}"logger":"controller)|[A-Z]{4,5}\s{1,8}controller\b')
KARPENTER_FILE = "karpenter"
_SECONDS = re.compile(r"[0-9]{10}\.[0-9]{6}")
_SECONDS_WIDTH = len("ss.uuuuuu")
_FIXED_OFFSET = re.compile(r"([+-])([01]\d):?([0-5]\d)")


class LogEntry(NamedTuple):
    time: float | None
    is_error: bool
    # The source file that logged it, such as `reflector.go`; empty if unknown.
    file: str
    message: str
    # The entry as it is shown to people.
    text: str


class Calendar(NamedTuple):
    """What a klog header leaves out: a time within half a year of it, and its zone."""

    near: float
    zone: str = "UTC"

    def time_of(self, minute: str, seconds: str) -> float | None:
        """`minute` is `mmdd hh:mm`."""
        start = _start_of_minute(minute, int(self.near // DAY), self.zone)
        if start is None:
            return None
        return within_minute(start, seconds) if len(seconds) == _SECONDS_WIDTH else round(start + float(seconds), 6)

    def time_of_stamp(self, stamp: str) -> float | None:
        return self.time_of(stamp[1:11], stamp[12:])


def within_minute(start: float, seconds: str) -> float:
    """The time for klog's own `ss.uuuuuu`. The result equals the sum rounded to six digits, and is much faster."""
    return (int(start) * 1_000_000 + int(seconds.replace(".", ""))) / 1_000_000


def read_entry(text: str, calendar: Calendar) -> LogEntry:
    time = None
    if text.startswith("@"):
        seconds, _, rest = text[1:].partition(" ")
        if _SECONDS.fullmatch(seconds) and float(seconds) <= UNDATED_NOW + DAY:
            time, text = float(seconds), rest
    if text.startswith("{") and (entry := _read_json(text)):
        return entry._replace(time=entry.time or time)
    header = _HEADER.match(text)
    if not header:
        if karpenter := _KARPENTER_LEVEL.match(text):
            return LogEntry(time, "ERROR" in karpenter[0], KARPENTER_FILE, text, text)
        return LogEntry(time, False, "", text, text)
    level, minute, seconds, caller = header.groups()
    if level:
        time = calendar.time_of(minute, seconds) or time
    message = text[header.end() :]
    # A fatal line is the only one whose level means anything, so the message keeps it.
    return LogEntry(time, level != "I", caller.partition(":")[0], "FATAL " + message if level == "F" else message, text)


def karpenter_time(value: object) -> float | None:
    """None unless the JSON value is a line of Karpenter's log."""
    if isinstance(value, dict) and "message" in value and str(value.get("logger")).startswith("controller"):
        return None if "kubernetes" in value else parse_rfc3339(value.get("time"))
    return None


@lru_cache(maxsize=64)
def zone_named(name: str) -> tzinfo:
    """An IANA name or a fixed offset. Raises ValueError for anything else."""
    if fixed := _FIXED_OFFSET.fullmatch(name):
        offset = timedelta(hours=int(fixed[2]), minutes=int(fixed[3]))
        return timezone(-offset if fixed[1] == "-" else offset)
    if name.upper() in ("UTC", "Z"):
        return UTC
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError) as error:
        raise ValueError(f"unknown time zone {name!r}: use a name such as Europe/Berlin, or +02:00") from error


@lru_cache(maxsize=4096)
def _start_of_minute(minute: str, near_day: int, zone: str) -> float | None:
    near = near_day * DAY
    year = datetime.fromtimestamp(near, UTC).year
    fields = int(minute[:2]), int(minute[2:4]), int(minute[5:7]), int(minute[8:])
    times = []
    # Three years back always reaches a 29 February.
    for candidate in range(year - 3, year + 2):
        try:
            times.append(datetime(candidate, *fields, tzinfo=zone_named(zone)).timestamp())
        except ValueError:
            continue
    return min(times, key=lambda time: abs(time - near), default=None)


def _read_json(text: str) -> LogEntry | None:
    """The message is rebuilt in the text form, so that one set of wordings serves both."""
    try:
        fields = parse_json(text)
    except orjson.JSONDecodeError:
        return None
    if not isinstance(fields, dict) or not isinstance(fields.get("msg"), str):
        return None
    time = epoch_time(fields.get("ts")) or parse_rfc3339(fields.get("ts"))
    file = str(fields.pop("caller", "")).rpartition("/")[2].partition(":")[0]
    is_error = "v" not in fields
    message = fields.pop("msg")
    pairs = [f"{key}={_quoted(value)}" for key, value in fields.items() if key not in ("ts", "v")]
    return LogEntry(time, is_error, file, " ".join([_quoted(message), *pairs]) if pairs else message.strip(), text)


def _quoted(value: object) -> str:
    if isinstance(value, dict) and "name" in value:
        value = "/".join(str(value[key]) for key in ("namespace", "name") if key in value)
    if isinstance(value, str):
        return orjson.dumps(value).decode()
    return "…" if isinstance(value, dict | list) else str(value)
