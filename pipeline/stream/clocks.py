"""Keeps a sender's broken clock out of the state, whose own clocks never go back. The broker's is the measure."""

from typing import TypeVar

from msgspec import structs

from pipeline.model.records import Heartbeat, Record
from pipeline.model.times import DAY, MINUTE
from pipeline.model.wire import Tick

_Message = TypeVar("_Message")

_WORKER_SKEW = MINUTE
# A cluster is judged by its own clock, so it may be off by any time zone.
_CLUSTER_SKEW = DAY


def believable(message: _Message, stored_at: float) -> _Message | Tick | Record:
    """The very same message, if nothing in it is too far ahead."""
    if isinstance(message, Tick) and message.time > stored_at + _WORKER_SKEW:
        return Tick(stored_at)
    if isinstance(message, Record):
        limit = stored_at + _CLUSTER_SKEW
        parts = [part for part in message.parts if not (isinstance(part, Heartbeat) and part.time > limit)]
        if len(parts) < len(message.parts):
            return structs.replace(message, parts=parts)
    return message
