"""Running jobs side by side, and waiting for them."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any


async def run_until_one_ends(*jobs: Coroutine[Any, Any, object]) -> None:
    """Runs the jobs until one ends, and cancels the others. Unlike a TaskGroup, it does not wrap a failure."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    for task in ended:
        task.result()


async def wait_at_most(seconds: float, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
