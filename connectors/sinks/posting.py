"""A POST of JSON, with every way in which it can fail put into one line that holds no secret."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import aiohttp

from connectors.sinks.base import SinkError, SinkRejectedError

_INVALID = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)


class Poster:
    def __init__(self, url: str, name: str, timeout_seconds: float) -> None:
        self._url = url
        self._name = name
        self._timeout_seconds = timeout_seconds
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(timeout_seconds))

    async def post(self, body: object, headers: Mapping[str, str] | None = None) -> None:
        status, answer = await self.request("POST", json=body, headers=headers)
        if status >= HTTPStatus.MULTIPLE_CHOICES:
            # A batch of alerts may be refused for its size, and each of them still matters.
            is_too_large = status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE and not isinstance(body, list)
            failure = SinkRejectedError if status in _INVALID or is_too_large else SinkError
            raise failure(f"{self._name} answered {status} {answer!r}")

    async def request(self, method: str, **options: Any) -> tuple[int, str]:
        """The status, and the start of the answer."""
        try:
            # A redirect would turn a POST into a GET, which succeeds and delivers nothing.
            async with self._session.request(method, self._url, allow_redirects=False, **options) as response:
                return response.status, " ".join((await response.content.read(300)).decode(errors="replace").split())
        except TimeoutError as error:
            raise SinkError(f"cannot reach {self._name}: no answer in {self._timeout_seconds:g} s") from error
        except aiohttp.ClientError as error:
            raise SinkError(f"cannot reach {self._name}: {_reason(error)}") from error

    async def close(self) -> None:
        await self._session.close()


def _reason(error: aiohttp.ClientError) -> str:
    if not isinstance(error, aiohttp.ClientConnectorError):
        # Its text can hold the whole URL, with its secrets.
        return type(error).__name__
    return "connection refused" if isinstance(error.os_error, ConnectionRefusedError) else str(error.os_error)
