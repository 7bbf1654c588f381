"""The loop of a report that is worked out again and again from the nodes and pods at hand."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from pipeline.model.times import MINUTE

_ROUND_SECONDS = 0.5
# A round stops taking on workloads after this time.
WORK_SECONDS = 1.0
# Reports are repeated this often, for an engine that has lost its state or started later.
REPEAT_SECONDS = 5 * MINUTE

logger = logging.getLogger(__name__)


async def run_rounds(work: Callable[[], Awaitable[None]], failure: str) -> None:
    """A round is followed by a rest of its own length. `failure` is logged if one fails."""
    while True:
        began = time.monotonic()
        try:
            await work()
        except Exception:
            # A fault in one report must not stop the collector's other sources.
            logger.exception("%s", failure)
            await asyncio.sleep(MINUTE)
        await asyncio.sleep(max(_ROUND_SECONDS, time.monotonic() - began))
