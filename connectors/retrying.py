"""The schedule for trying again: the pause doubles from half a second up to 15 s, unless the server names a time."""

import time
from collections.abc import AsyncIterable, Callable
from email.utils import parsedate_to_datetime

import stamina

LONGEST_WAIT_SECONDS = 15.0
# This limit is half the default lifetime of an alert, which must be sent again before it lapses.
_LONGEST_REQUESTED_WAIT_SECONDS = 120.0
_SHORTEST_REQUESTED_WAIT_SECONDS = 0.1

# Each caller logs and counts its own failures.
stamina.instrumentation.set_on_retry_hooks([])


def attempts(
    on: type[Exception] | tuple[type[Exception], ...] | Callable[[BaseException], bool | float],
    most: int | None = None,
    *,
    first: float = 0.5,
    longest: float = LONGEST_WAIT_SECONDS,
) -> AsyncIterable[stamina.Attempt]:
    """Use each attempt as a context manager. If `on` is a function, it says whether to try again, or how soon."""
    return stamina.retry_context(on, attempts=most, timeout=None, wait_initial=first, wait_max=longest, wait_jitter=0.5)


def requested_wait(seconds: float) -> float:
    return min(max(seconds, _SHORTEST_REQUESTED_WAIT_SECONDS), _LONGEST_REQUESTED_WAIT_SECONDS)


def retry_after(header: str | None) -> float | None:
    """The wait that a Retry-After header asks for, as seconds or as a date."""
    if header is None:
        return None
    try:
        seconds = float(header) if header.isdecimal() else parsedate_to_datetime(header).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None
    return requested_wait(seconds)
