"""One watch of a resource, shared by all its readers.

The informer keeps no objects, since a large cluster's would not fit in memory. Each reader makes its own list instead,
and then joins the watch at that list's resource version. So a list of all pods never delays the reader of pending pods.
"""

import asyncio
import time
from contextlib import aclosing
from typing import TYPE_CHECKING

from connectors.sources.kubernetes.client import KubeClient
from connectors.sources.kubernetes.errors import ApiError, ExpiredError
from connectors.tasks import run_until_one_ends
from pipeline.parse.fields import Json, mapping, text_of

if TYPE_CHECKING:
    from connectors.sources.kubernetes.reader import Reader

# A server that ends each watch at once is not asked again at once.
_SHORTEST_WATCH_SECONDS = 0.5


def version_of(item: Json) -> str:
    return text_of(mapping(item, "metadata").get("resourceVersion"))


class Informer:
    def __init__(self, client: KubeClient, seconds: int, label_selector: str) -> None:
        self._client = client
        self._seconds = seconds
        self._label_selector = label_selector
        # Each reader waits on its queue for the end of the watch, or for the error that ended it.
        self._readers: dict[Reader, asyncio.Queue[ApiError | None]] = {}
        self._joined = asyncio.Event()

    async def watch(self, reader: "Reader") -> None:
        """Gives the reader every change after its version, until the server ends the watch."""
        ended = self._readers[reader] = asyncio.Queue()
        self._joined.set()
        if error := await ended.get():
            raise error

    async def run(self) -> None:
        while True:
            await self._joined.wait()
            self._joined.clear()
            # A new reader may need older changes or more objects, so the watch is closed and opened again for it.
            await run_until_one_ends(self._serve(list(self._readers)), self._joined.wait())

    async def _serve(self, readers: list["Reader"]) -> None:
        began, failure = time.monotonic(), None
        try:
            await self._deliver(readers)
            await asyncio.sleep(began + _SHORTEST_WATCH_SECONDS - time.monotonic())
        except ApiError as error:
            failure = error
        oldest = _oldest_version(readers)
        for reader in readers:
            # Only the oldest version is known to have expired. A reader that is ahead of it needs no new list.
            is_spared = isinstance(failure, ExpiredError) and reader.version != oldest
            self._readers.pop(reader).put_nowait(None if is_spared else failure)

    async def _deliver(self, readers: list["Reader"]) -> None:
        oldest = _oldest_version(readers)
        ahead = {reader: _order(reader.version) for reader in readers if reader.version != oldest}
        # Field selectors cannot be joined with "or", so readers that want different objects are all given every one.
        selectors = {reader.field_selector for reader in readers}
        query = {"fieldSelector": selectors.pop() if len(selectors) == 1 else "", "labelSelector": self._label_selector}
        async with aclosing(self._client.watch(readers[0].path, oldest, self._seconds, **query)) as watch:
            async for changes in watch:
                for reader in readers:
                    seen = ahead.get(reader)
                    await reader.take([c for c in changes if _order(version_of(c[1])) > seen] if seen else changes)


def _oldest_version(readers: list["Reader"]) -> str:
    return min((reader.version for reader in readers), key=_order)


def _order(version: str) -> tuple[int, str]:
    """The versions of one resource are decimal numbers that only grow."""
    return len(version), version
