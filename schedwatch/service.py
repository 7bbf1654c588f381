"""What every long-running command has: a log, a clean stop on a signal, and probes and metrics on `listen`."""

import asyncio
import logging
import os
import re
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, nullcontext
from typing import Any

from aiohttp import web
from prometheus_client import REGISTRY
from prometheus_client.exposition import choose_encoder

from connectors.errors import UsageError
from pipeline.health import Health
from schedwatch.logs import start_logging

_LOOPBACK = "127.0.0.1"
_ADDRESS = re.compile(r"(?:(?:\[(?P<v6>[0-9A-Fa-f:.]+)\]|(?P<host>\*|[\w.-]*)):)?(?P<port>[0-9]{1,5})")

logger = logging.getLogger(__name__)


class Service:
    def __init__(self) -> None:
        self.health = Health()
        # SIGTERM or Ctrl-C sets this event.
        self.stop = asyncio.Event()

    async def until_stopped(self, job: Coroutine[Any, Any, object]) -> None:
        """Runs the job, and cancels it when the service is told to stop."""
        work, stopped = asyncio.create_task(job), asyncio.create_task(self.stop.wait())
        await asyncio.wait([work, stopped], return_when=asyncio.FIRST_COMPLETED)
        stopped.cancel()
        if work.cancelled() and not self.stop.is_set():
            try:
                work.result()
            except asyncio.CancelledError as error:
                raise RuntimeError("the command's work was cancelled, though nobody asked it to stop") from error
        work.cancel()
        await asyncio.wait([work])
        if not work.cancelled():
            work.result()

    def routes(self) -> list[web.RouteDef]:
        views = {"/healthz": self._healthz, "/readyz": self._readyz, "/metrics": self._metrics}
        return [web.get(path, view) for path, view in views.items()]

    async def _healthz(self, _: web.Request) -> web.Response:
        if stalled := self.health.stalled():
            return web.Response(status=503, text=f"no progress: {', '.join(stalled)}\n")
        return web.Response(text="ok\n")

    async def _readyz(self, request: web.Request) -> web.Response:
        if self.stop.is_set() or not self.health.ready:
            return web.Response(status=503, text="stopping\n" if self.stop.is_set() else "not ready\n")
        return await self._healthz(request)

    async def _metrics(self, request: web.Request) -> web.Response:
        """Only OpenMetrics has exemplars, and Prometheus asks for it."""
        for refresh in self.health.before_scrape:
            refresh()
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(REGISTRY), headers={"Content-Type": content_type})


def run_service(work: Callable[[Service], Awaitable[object]], listen: str | None) -> None:
    """Runs `work`, which is to return soon after `stop` is set.

    A command with pages of its own passes no address, and gives them to `listening` together with `routes()`.
    """
    # Windows lacks asyncio's signal handlers, and the calls that follow log files and stop credential plugins.
    if sys.platform == "win32":
        raise UsageError("this command does not run on Windows: run it in WSL, or in a container")

    async def run() -> None:
        service = Service()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, service.stop.set)
        probes = web.Application()
        probes.add_routes(service.routes())
        async with listening(probes, listen) if listen else nullcontext():
            await work(service)
        logger.info("stopped")

    start_logging()
    # asyncio.run() would wait for the Kafka clients' tasks, which ignore cancellation while the broker is away.
    asyncio.new_event_loop().run_until_complete(run())


def listen_address(listen: str) -> tuple[str, int]:
    """The host is loopback unless it is named. `*` is every address, IPv4 and IPv6."""
    address = _ADDRESS.fullmatch(listen)
    if not address or not 0 < int(address["port"]) < 65536:
        raise UsageError(f"--listen takes HOST:PORT or PORT, got {listen!r}")
    return address["v6"] or address["host"] or _LOOPBACK, int(address["port"])


@asynccontextmanager
async def listening(application: web.Application, listen: str) -> AsyncIterator[None]:
    host, port = listen_address(listen)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1.0)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, None if host == "*" else host, port).start()
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise UsageError(f"cannot listen on {listen}: {reason or error}") from error
        logger.info("listening on %s port %d", host, port)
        yield
    finally:
        await runner.cleanup()
