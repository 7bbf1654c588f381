"""Keeps broken clocks out of the state: drops impossible times, and follows a clock that was set back."""

from typing import Any, TypeVar

from msgspec import Struct, structs

from pipeline.model.publication import Publication
from pipeline.model.records import Event, Heartbeat, Lease, LogText, Part, Pod, Record
from pipeline.model.times import DAY, MINUTE, UNDATED_NOW
from pipeline.model.wire import Tick
from pipeline.state.intervals import Intervals
from pipeline.stored.format import StoredCluster

_Message = TypeVar("_Message")

_WORKER_SKEW = MINUTE
# A cluster is judged by its own clock, so it may be off by any time zone.
_CLUSTER_SKEW = DAY
# No other number in the state is as large as a time, so a time is known by being this near to the clock.
_NEAR = 30 * DAY
# A record's events and objects are up to this much older than its heartbeat.
_RECORD_SPAN = 5.0


def without_impossible_times(message: _Message, received_at: float) -> _Message | Tick | Record:
    """The very same message, if nothing in it is too far ahead, or before 1970."""
    if isinstance(message, Tick) and message.time > received_at + _WORKER_SKEW:
        return Tick(received_at)
    return record_without_impossible_times(message, received_at) if isinstance(message, Record) else message


def record_without_impossible_times(record: Record, received_at: float) -> Record:
    limit = received_at + _CLUSTER_SKEW
    if record.collector is None or all(0 <= _time_of(part) <= limit for part in record.parts):
        return record
    # One line's envelope can put a whole batch of lines in the wrong year.
    parts = [
        structs.replace(part, near=received_at) if isinstance(part, LogText) and not 0 <= part.near <= limit else part
        for part in record.parts
    ]
    return structs.replace(record, parts=[part for part in parts if 0 <= _time_of(part) <= limit])


def _time_of(part: Part) -> float:
    match part:
        case LogText(near=time) | Heartbeat(time=time):
            return time
        case Event(time=time) | Pod(time=time) | Lease(renewed=time) if time != UNDATED_NOW:
            return time
    return 0.0


def set_back(stored: StoredCluster, before: float, after: float, now: float) -> None:
    """The clock went from `before` to `after`. What has been recorded between then and `now` is by the new clock."""

    def moved(value: Any, *, is_history: bool = False) -> Any:
        match value:
            case float() | int() if abs(value - before) < _NEAR:
                is_new = after - _RECORD_SPAN <= value <= min(now, before - 1) and not is_history
                return value if is_new else value - (before - after)
            case Publication():
                # What was published stays, so that its correction is a new revision.
                times = moved({name: getattr(value, name) for name in ("time", "ending_since", "decision")})
                return structs.replace(value, **times)
            case Struct():
                is_history = isinstance(value, Intervals)
                fields = structs.asdict(value).items()
                return type(value)(**{name: moved(each, is_history=is_history) for name, each in fields})
            case dict():
                return {key: moved(each) for key, each in value.items()}
            case list() | tuple():
                return type(value)(moved(each, is_history=is_history) for each in value)
        return value

    stored.state, stored.detectors, stored.swept_at = moved((stored.state, stored.detectors, stored.swept_at))
    meter = stored.meter
    times = meter.since, meter.vouched, meter.charged_at, meter.pods, meter.unfollowed
    meter.since, meter.vouched, meter.charged_at, meter.pods, meter.unfollowed = moved(times)
    stored.maintenance.since = min(stored.maintenance.since, after)
