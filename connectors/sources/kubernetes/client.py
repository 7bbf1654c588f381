"""Requests to one API server, as plain JSON.

A request is made again with fresh credentials after a 401. `get`, `post` and lists also wait while the server says
that it is busy. Watches and logs do not, since whoever follows them must know at once that they are interrupted.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from email.utils import parsedate_to_datetime
from math import inf
from typing import NamedTuple, Self

import aiohttp
import msgspec
import orjson
from msgspec import Raw, Struct

from connectors.retrying import attempts, retry_after
from connectors.sources.kubernetes.credentials import Credentials, load_credentials
from connectors.sources.kubernetes.errors import (
    ApiError,
    DeniedError,
    ExpiredError,
    Failure,
    NotFoundError,
    UnreachableError,
)
from connectors.sources.kubernetes.kubeconfig import Target
from pipeline.model.json_text import parse_json
from pipeline.model.secrets import mask
from pipeline.model.text import printable, shorten
from pipeline.parse.fields import Json, mapping, mappings

PAGE_SIZE = 500
_CONNECT_SECONDS = 5.0
_READ_SECONDS = 30.0
# Projected tokens are replaced well before they expire, and a server may go on accepting the old one.
_CREDENTIAL_SECONDS = 600.0
_SOONEST_RELOAD_SECONDS = 2.0
# kubectl makes the same number of attempts.
_MOST_ATTEMPTS = 10
# etcd stores at most 1.5 MiB for an object, which is larger as JSON.
_LARGEST_OBJECT = 16 << 20


class _ListAnswer(Struct):
    kind: str = ""
    metadata: Json | None = None
    items: list[Raw] | None = None


class ListPage(NamedTuple):
    """A part of a list. Its objects stay text, since parsing them one by one is several times as fast."""

    kind: str
    version: str
    # The token that asks for the next page. The last page has none.
    token: str
    texts: list[Raw]


class KubeClient:
    """Use with `async with`. Every method raises ApiError. Keyword arguments are query parameters."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.server: str | None = None
        # The credentials, or the message that says why there are none.
        self._credentials: Credentials | str = ""
        self._loaded_at = -inf
        self._loading = asyncio.Lock()
        self._clock_offset = 0.0

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), headers={"User-Agent": "schedwatch"}
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def now(self) -> float:
        """The time on the API server's clock, to within a second."""
        return time.time() + self._clock_offset

    async def get(self, path: str, **query: str | int) -> Json:
        return self._decode(await self._ask_patiently("GET", path, query))

    async def get_within(self, seconds: float, path: str, **query: str | int) -> Json:
        async with self.open("GET", path, query, read_seconds=seconds) as response:
            return self._decode(await response.read())

    async def post(self, path: str, body: Json) -> Json:
        return self._decode(await self._ask_patiently("POST", path, {}, body))

    async def pages(self, path: str, **query: str | int) -> AsyncGenerator[ListPage, None]:
        """A list, page by page. All pages are of one resource version; ExpiredError if it runs out before the last."""
        query = {"limit": PAGE_SIZE} | query
        page = await self._page(path, query)
        while page.token:
            following = asyncio.create_task(self._page(path, query | {"continue": page.token}))
            try:
                # The request leaves now, so that the server writes the next page while this one is decoded.
                await asyncio.sleep(0)
                yield page
                page = await following
            finally:
                following.cancel()
        yield page

    async def items(self, path: str, **query: str | int) -> AsyncIterator[Json]:
        """The objects of a list, each with its `kind`."""
        async with aclosing(self.pages(path, **query)) as pages:
            async for page in pages:
                for text in page.texts:
                    yield self.parse(page.kind, text)

    def parse(self, kind: str, text: Raw) -> Json:
        """One object of a page."""
        return {"kind": kind} | self._decode(memoryview(text))

    async def watch(
        self, path: str, version: str, seconds: int, **query: str | int
    ) -> AsyncGenerator[list[tuple[str, Json]], None]:
        """Changes after `version`, bookmarks included, as they arrive; first an empty batch, once the watch is open.

        The server ends it after `seconds`. One that stays silent for longer than that has stalled, and raises.
        """
        query |= {"watch": "true", "resourceVersion": version, "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        async with self.open("GET", path, query, read_seconds=seconds + _CONNECT_SECONDS) as response:
            yield []
            async for lines in lines_of(response, _LARGEST_OBJECT):
                changes = [self._decode(line) for line in lines if line.strip()]
                yield [(str(c.get("type")), mapping(c, "object")) for c in changes if c.get("type") != "ERROR"]
                if failed := next((mapping(c, "object") for c in changes if c.get("type") == "ERROR"), None):
                    raise self._refusal(failed.get("code") or 500, failed, path)

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        query: dict[str, str | int],
        *,
        body: Json | None = None,
        read_seconds: float = _READ_SECONDS,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response, with its body still to be read."""
        timeout = aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=read_seconds)
        try:
            for were_refused in (False, True):
                credentials = await self._current_credentials(were_refused=were_refused)
                sent = time.time()
                async with self._session.request(
                    method,
                    credentials.server + path,
                    params=query,
                    json=body,
                    headers=credentials.headers,
                    ssl=credentials.tls,
                    server_hostname=credentials.server_name,
                    proxy=credentials.proxy,
                    timeout=timeout,
                    allow_redirects=False,
                ) as response:
                    self._set_clock(response.headers.get("Date"), sent)
                    if response.status < 300:
                        yield response
                        return
                    refusal = self._refusal(response.status, _status(await response.content.read(1 << 16)), path)
                if response.status == 429 or response.status >= 500:
                    refusal.retry_after = retry_after(response.headers.get("Retry-After"))
                if response.status != 401:
                    break
            raise refusal
        except aiohttp.ClientConnectorCertificateError as error:
            reason = getattr(error.certificate_error, "verify_message", error.certificate_error)
            raise DeniedError(f"the certificate of {self.server} is not trusted: {reason}") from error
        except (aiohttp.ClientError, OSError) as error:
            failure, reason = _describe(error)
            raise UnreachableError(f"cannot reach {self.server}: {reason}", failure=failure) from error

    async def _page(self, path: str, query: dict[str, str | int]) -> ListPage:
        try:
            listed = msgspec.json.decode(await self._ask_patiently("GET", path, query), type=_ListAnswer)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise self._strange_answer() from error
        version, token = (str(mapping(listed.metadata).get(key) or "") for key in ("resourceVersion", "continue"))
        return ListPage(listed.kind.removesuffix("List"), version, token, listed.items or [])

    async def _ask_patiently(
        self, method: str, path: str, query: dict[str, str | int], body: Json | None = None
    ) -> bytes:
        async for attempt in attempts(on=_wait_if_busy, most=_MOST_ATTEMPTS):
            with attempt:
                async with self.open(method, path, query, body=body) as response:
                    answer = await response.read()
        return answer

    async def _current_credentials(self, *, were_refused: bool) -> Credentials:
        async with self._loading:
            lifetime = 0.0
            if isinstance(self._credentials, Credentials) and not were_refused:
                lifetime = self._credentials.lifetime_seconds or _CREDENTIAL_SECONDS
            # A plugin that fails is not run again for each of the requests that were waiting for it.
            if time.monotonic() - self._loaded_at >= max(lifetime, _SOONEST_RELOAD_SECONDS):
                try:
                    self._credentials = await load_credentials(self.target)
                    self.server = self._credentials.server
                except DeniedError as error:
                    # The earlier credentials are kept, since they may still work.
                    if were_refused or not isinstance(self._credentials, Credentials):
                        self._credentials = str(error)
                self._loaded_at = time.monotonic()
            if isinstance(self._credentials, str):
                raise DeniedError(self._credentials)
            return self._credentials

    def _set_clock(self, date: str | None, sent: float) -> None:
        """The Date header has whole seconds, so the offset moves only as far as needed to agree with the header."""
        try:
            stamped = parsedate_to_datetime(date or "").timestamp()
        except ValueError:
            return
        self._clock_offset = min(max(self._clock_offset, stamped - time.time()), stamped + 1 - sent)

    def _decode(self, data: bytes | memoryview) -> Json:
        try:
            return mapping(parse_json(data))
        except orjson.JSONDecodeError as error:
            raise self._strange_answer() from error

    def _strange_answer(self) -> ApiError:
        return UnreachableError(f"{self.server} did not answer as a Kubernetes API server does")

    def _refusal(self, code: int, status: Json, path: str) -> ApiError:
        said = shorten(" ".join(mask(printable(str(status.get("message") or f"HTTP {code} for {path}"))).split()), 500)
        causes = mappings(mapping(status, "details").get("causes"))
        # A version from the future, as after a restore of etcd, needs a new list, like one that is too old.
        if code == 410 or any(cause.get("reason") == "ResourceVersionTooLarge" for cause in causes):
            return ExpiredError(said, code)
        if code == 401:
            return DeniedError(f"{self.server} does not accept the credentials, which may have expired: {said}", code)
        if code == 403:
            return DeniedError(said, code)
        if code == 404:
            return NotFoundError(said, code)
        return (UnreachableError if code >= 500 else ApiError)(f"{self.server} answered {code}: {said}", code)


async def lines_of(response: aiohttp.ClientResponse, longest: int) -> AsyncIterator[list[bytes]]:
    """Whole lines, as they arrive. Each is cut at `longest` bytes, so that one with no end cannot fill the memory."""
    begun = b""
    async for chunk in response.content.iter_any():
        *lines, begun = (line[:longest] for line in (begun + chunk).split(b"\n"))
        yield lines


def _wait_if_busy(error: BaseException) -> bool | float:
    return isinstance(error, ApiError) and (error.retry_after or error.status == 429)


def _status(body: bytes) -> Json:
    """The Status object in an error's body. A proxy answers in plain text instead."""
    try:
        return mapping(orjson.loads(body))
    except orjson.JSONDecodeError:
        return {"message": body.decode(errors="replace")}


def _describe(error: Exception) -> tuple[Failure, str]:
    if isinstance(error, TimeoutError):
        return "timeout", "no answer in time"
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return "refused", f"its proxy at {error.host}:{error.port} does not answer"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "dns", "its name does not resolve"
    if isinstance(getattr(error, "os_error", None), ConnectionRefusedError):
        return "refused", "connection refused"
    if isinstance(error, aiohttp.ClientPayloadError | aiohttp.ServerDisconnectedError):
        return "refused", "the connection was cut"
    # The text of a response error includes the request's headers.
    return "refused", error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
