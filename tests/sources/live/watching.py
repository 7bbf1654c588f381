"""`watch` in this process, with a simulated cluster in place of its collector."""

import asyncio

from connectors.sources.live.collector import Collector
from schedwatch import watching
from schedwatch.service import Service
from schedwatch.settings import load_settings


def watch(monkeypatch, folder, records, cluster="prod", **settings):
    """Runs it until the records end. Returns what it showed, and its board."""
    service, shown = Service(), []

    async def run(_collector, deliver):
        for record in records:
            await deliver(record)
        service.stop.set()
        await asyncio.Future()

    monkeypatch.setattr(Collector, "run", run)
    live = {"live__api": False, "live__log_files": ["none.log"], "live__state_dir": str(folder)}
    running = watching.Watching(load_settings(None, cluster=cluster, **live, **settings), shown.append)
    asyncio.run(running.run(service))
    return shown, running.board
