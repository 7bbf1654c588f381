"""An HTTP request to a sink, with every way in which it can fail put into one line that holds no secret."""

import ssl
from collections.abc import Container
from http import HTTPStatus
from typing import Any
from urllib.parse import urljoin, urlsplit

import aiohttp

from connectors.proxies import proxy_for
from connectors.retrying import retry_after
from connectors.sinks.base import SinkError, SinkRejectedError
from connectors.tls import trusting

INVALID = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
_PASSING = (429, 500, 502, 503, 504)
_LONGEST_ANSWER = 1 << 16
_LONGEST_LISTING = 1 << 26


class Poster:
    def __init__(self, url: str, name: str, timeout_seconds: float, tls: ssl.SSLContext | None = None) -> None:
        self._url = url
        self._name = name
        self._timeout_seconds = timeout_seconds
        self._proxy = proxy_for(url)
        connector = aiohttp.TCPConnector(ssl=tls or (trusting() if url.startswith("https:") else True))
        self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(timeout_seconds))

    async def request(self, method: str, final: Container[int] = (), **options: Any) -> bytes:
        """The answer's body. Only a POST fails by its status, and it is rejected for good if that is in `final`."""
        response, body = await self._exchange(method, self._url, _LONGEST_ANSWER, **options)
        if response.status < HTTPStatus.MULTIPLE_CHOICES or method != "POST":
            return body
        said = " ".join(body[:300].decode(errors="replace").split())
        failure = SinkRejectedError if response.status in final else SinkError
        wait = retry_after(response.headers.get("Retry-After"))
        raise failure(f"{self._name} answered {response.status} {said!r}", wait)

    async def get(self, sibling: str, **query: str) -> bytes | None:
        """The body at a path beside the sink's own; None if the server does not give it."""
        parts = urlsplit(self._url)
        url = parts._replace(path=urljoin(parts.path, sibling)).geturl()
        response, body = await self._exchange("GET", url, _LONGEST_LISTING, params=query)
        if response.status in _PASSING:
            raise SinkError(f"{self._name} answered {response.status}")
        return body if response.status == HTTPStatus.OK else None

    async def _exchange(self, method: str, url: str, most: int, **options: Any) -> tuple[aiohttp.ClientResponse, bytes]:
        try:
            # A redirect would turn a POST into a GET, which succeeds and delivers nothing.
            sending = self._session.request(method, url, allow_redirects=False, proxy=self._proxy, **options)
            async with sending as response:
                body = bytearray()
                while more := await response.content.read(most - len(body)):
                    body += more
        except TimeoutError as error:
            raise SinkError(f"cannot reach {self._name}: no answer in {self._timeout_seconds:g} s") from error
        except aiohttp.ClientError as error:
            route = " through the proxy" if self._proxy else ""
            raise SinkError(f"cannot reach {self._name}{route}: {_reason(error)}") from error
        return response, bytes(body)

    async def close(self) -> None:
        await self._session.close()


def _reason(error: aiohttp.ClientError) -> str:
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"it answered {error.status}"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return str(error.certificate_error)
    if not isinstance(error, aiohttp.ClientConnectorError):
        # Its text can hold the whole URL, with its secrets.
        return type(error).__name__
    return "connection refused" if isinstance(error.os_error, ConnectionRefusedError) else str(error.os_error)
