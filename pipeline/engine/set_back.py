"""Moves a cluster's state to a clock that was set back, so that its holds and histories go on as they were."""

from typing import Any

from msgspec import Struct, structs

from pipeline.model.publication import Publication
from pipeline.model.times import DAY
from pipeline.state.intervals import Intervals
from pipeline.stored.format import StoredCluster

# No other number in the state is as large as a time, so a time is known by being this near to the clock.
_NEAR = 30 * DAY
# A record's events and objects are up to this much older than its heartbeat.
_RECORD_SPAN = 5.0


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
                return type(value)(
                    **{name: moved(each, is_history=is_history) for name, each in structs.asdict(value).items()}
                )
            case dict():
                return {key: moved(each) for key, each in value.items()}
            case list() | tuple():
                return type(value)(moved(each, is_history=is_history) for each in value)
        return value

    stored.state, stored.detectors, stored.swept_at = moved((stored.state, stored.detectors, stored.swept_at))
    stored.maintenance.since = min(stored.maintenance.since, after)
