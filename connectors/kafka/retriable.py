"""Which of Kafka's errors pass by themselves, as when a broker restarts, and how they are waited out."""

import logging
import math
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from aiokafka.errors import KafkaError, KafkaTimeoutError

from connectors.retrying import LONGEST_WAIT_SECONDS, attempts

_REMINDER_SECONDS = 15.0

_Result = TypeVar("_Result")

logger = logging.getLogger(__name__)


def is_retriable(error: BaseException) -> bool:
    # aiokafka raises KafkaTimeoutError when it has itself retried for 40 s.
    return isinstance(error, KafkaError) and (error.retriable or isinstance(error, KafkaTimeoutError))


async def retried(
    call: Callable[[], Awaitable[_Result]], wanted: str, *, longest: float = LONGEST_WAIT_SECONDS
) -> _Result:
    """The call's result, however long Kafka is away. `wanted` names it in the log."""
    logged_at = -math.inf

    def goes_on(error: BaseException) -> bool:
        nonlocal logged_at
        if is_retriable(error) and time.monotonic() - logged_at >= _REMINDER_SECONDS:
            logged_at = time.monotonic()
            logger.warning("still waiting for %s: %s", wanted, error)
        return is_retriable(error)

    async for attempt in attempts(on=goes_on, longest=longest):
        with attempt:
            result = await call()
    return result
