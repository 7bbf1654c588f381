"""Running jobs side by side."""

import asyncio
from collections.abc import Coroutine
from typing import Any


async def run_until_one_ends(*jobs: Coroutine[Any, Any, object]) -> None:
    """The others are then cancelled. Unlike a TaskGroup, it raises a failure as it is."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    for task in ended:
        task.result()
