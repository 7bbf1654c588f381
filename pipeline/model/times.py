"""Time inside the engine: seconds since the epoch, as a float.

Some input has order but no date: the ages in `kubectl describe`, or log lines that lost their headers. It is placed
on a timeline of its own, around UNDATED_NOW, which is later than any real time. Durations work on both timelines;
only real times are ever shown.
"""

from datetime import UTC, datetime

UNDATED_NOW = 4_000_000_000.0
_FIRST_REAL_TIME = 1_000_000_000.0
_LAST_REAL_TIME = 3_300_000_000.0

MINUTE = 60.0
HOUR = 3600.0
DAY = 86400.0


class UndatedTime(float):
    """A time around UNDATED_NOW, where an object that was made from kubectl's text would have a timestamp."""


def is_dated(time: float) -> bool:
    return time < _LAST_REAL_TIME


def on_one_timeline(first: float, second: float) -> bool:
    """A real time and an undated one say nothing about each other."""
    return (first < _LAST_REAL_TIME) == (second < _LAST_REAL_TIME)


def is_later(time: float, other: float) -> bool:
    """Whether it is known to be later."""
    return time > other and on_one_timeline(time, other)


def later_of(time: float, other: float) -> float:
    """The first, unless the other is known to be later."""
    return other if is_later(other, time) else time


def to_datetime(time: float | None) -> datetime | None:
    return datetime.fromtimestamp(time, UTC) if time is not None and 0 <= time < _LAST_REAL_TIME else None


def parse_rfc3339(text: object) -> float | None:
    """The time that the text names, UTC unless it says otherwise; None if it is no plausible time."""
    if not isinstance(text, str):
        return float(text) if isinstance(text, UndatedTime) else None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    time = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return time if _FIRST_REAL_TIME < time < _LAST_REAL_TIME else None


def epoch_time(value: object) -> float | None:
    """A count since the epoch in seconds, or in any of its thousandths down to nanoseconds."""
    if isinstance(value, str) and value.isascii() and value.isdecimal() and len(value) < 20:
        value = int(value)
    if not isinstance(value, int | float):
        return None
    times = (round(value / 1000**power, 6) for power in range(4))
    return next((time for time in times if _FIRST_REAL_TIME < time < _LAST_REAL_TIME), None)


def describe_duration(seconds: float) -> str:
    if seconds < 10:
        return f"{round(seconds, 1):g} s"
    if seconds < 3 * MINUTE:
        return f"{seconds:.0f} s"
    if seconds < 3 * HOUR:
        return f"{seconds / MINUTE:.0f} min"
    return f"{seconds / HOUR:.0f} h" if seconds < 3 * DAY else f"{seconds / DAY:.0f} days"
