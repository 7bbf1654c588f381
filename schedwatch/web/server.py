"""The page and the API beside a command's probes, on one port."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec.structs import replace

from schedwatch.service import Service, listen_address, listening
from schedwatch.settings import Settings
from schedwatch.web.access import Access
from schedwatch.web.api import Api
from schedwatch.web.board import Board
from schedwatch.web.pages import Pages
from schedwatch.web.search import Search

USUAL_ADDRESS = "127.0.0.1:8080"

_EVERY_ADDRESS = ("*", "0.0.0.0", "::")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def with_own_page_url(settings: Settings) -> Settings:
    """For a command that both sends alerts and serves the page: they link to it, if its address is a definite one."""
    if settings.sinks.page_url or not settings.listen or not settings.web.page:
        return settings
    host, port = listen_address(settings.listen)
    if host in _EVERY_ADDRESS:
        return settings
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    return replace(settings, sinks=replace(settings.sinks, page_url=url))


@asynccontextmanager
async def serving(
    board: Board, service: Service, settings: Settings, warning: Callable[[], str | None] = lambda: None
) -> AsyncIterator[None]:
    """`warning` gives the reason, if there is one, why the page should not be believed at this moment."""
    listen = settings.listen or USUAL_ADDRESS
    probes = service.routes()
    application = web.Application()
    application.add_routes(probes)
    if settings.web.page:
        access, turn = Access(settings.web, listen_address(listen)[0]), asyncio.Lock()

        @web.middleware
        async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
            if any(request.path == probe.path for probe in probes):
                return await handler(request)
            access.check(request)
            # Requests take turns, and the probes come between them.
            async with turn:
                await asyncio.sleep(0)
                response = await handler(request)
            response.headers.update(_HEADERS)
            response.enable_compression()
            return response

        application.middlewares.append(guarded)
        search = Search(board)
        application.add_routes([*Pages(board, search, settings.sinks, warning).routes(), *Api(board, search).routes()])
    async with listening(application, listen):
        yield
