"""Recorded incidents through the engine and onto the page, in one process."""

import asyncio
import time
from itertools import count
from math import inf
from pathlib import Path

from pipeline.engine import LocalEngine
from schedwatch.notices import notice
from schedwatch.replay import Replay
from schedwatch.service import Service
from schedwatch.settings import Settings
from schedwatch.views.changes import ChangePrinter
from schedwatch.web.board import Board
from schedwatch.web.server import serving, with_own_page_url

# The recordings begin this long ago, which skips most of the wait for the first alerts.
_HEAD_START = 45


async def demonstrate(folders: list[Path], settings: Settings, service: Service, seconds: float | None) -> None:
    board, engine, printer = Board(settings.web.history), LocalEngine(settings.policy), ChangePrinter()
    start = time.time() - _HEAD_START
    replays = [Replay(folder, settings, start) for folder in folders]
    end = inf if seconds is None else start + _HEAD_START + seconds

    async def play() -> None:
        for now in count(start):
            await asyncio.sleep(now - time.time())
            revised = [each for replay in replays for each in engine.apply(replay.record_at(now))]
            for diagnosis in [*revised, *engine.tick(now)]:
                board.add(diagnosis)
                printer.print(diagnosis)
            board.show_clusters(engine.profiles(), engine.wait_reports())
            if now >= end:
                return

    async with serving(board, service, settings):
        service.health.ready, page = True, with_own_page_url(settings).sinks.page_url or settings.listen
        until = "Ctrl-C ends it" if seconds is None else f"It ends after {seconds:g} s"
        notice(f"open {page} to see the incidents arrive. {until}")
        await service.until_stopped(play())
