"""Passwords and OAuth tokens. No message here holds one."""

import asyncio
import logging
import time
from base64 import b64encode
from pathlib import Path
from urllib.parse import quote_plus

import msgspec
from aiokafka.abc import AbstractTokenProvider

from connectors.kafka.errors import KafkaSettingError

_REQUEST_SECONDS = 10.0
_RETRY_SECONDS = 1.0

logger = logging.getLogger(__name__)


class TokenError(OSError):
    """As an OSError, it makes aiokafka try the connection again."""


def read_secret(path: str, setting: str) -> str:
    try:
        secret = Path(path).read_text(encoding="utf-8-sig").strip("\r\n")
    except OSError as error:
        raise KafkaSettingError(f"kafka_security.{setting} {path}: {error.strerror}") from error
    except UnicodeError:
        raise KafkaSettingError(f"kafka_security.{setting} {path}: not UTF-8 text") from None
    if not secret:
        raise KafkaSettingError(f"kafka_security.{setting} {path}: the file is empty")
    return secret


class TokenFile(AbstractTokenProvider):  # type: ignore[misc]
    """Read for each new connection, so that whatever writes the file can renew the token."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._token = read_secret(path, "token_file")

    async def token(self) -> str:
        try:
            self._token = read_secret(self._path, "token_file")
        except KafkaSettingError as error:
            # It may be in the middle of being written.
            logger.warning("%s; using the last token", error)
        return self._token.strip()


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 60.0


class ClientCredentials(AbstractTokenProvider):  # type: ignore[misc]
    """OAuth 2's client credentials grant. Faust calls it from two event loops, so it keeps no session."""

    def __init__(self, url: str, client_id: str, secret: str, scope: str | None) -> None:
        self._url = url
        # RFC 6749, section 2.3.1.
        self._login = b64encode(f"{quote_plus(client_id)}:{quote_plus(secret)}".encode()).decode()
        self._form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        self._token = ""
        self._renew_at = 0.0

    async def token(self) -> str:
        if time.monotonic() >= self._renew_at:
            try:
                grant = await self._request()
            except TokenError:
                # aiokafka would ask again ten times a second.
                await asyncio.sleep(_RETRY_SECONDS)
                raise
            self._token, self._renew_at = grant.access_token, time.monotonic() + grant.expires_in / 2
        return self._token

    async def _request(self) -> _Grant:
        import aiohttp

        failed = "kafka_security.token_url gave no token"
        try:
            async with aiohttp.request(
                "POST",
                self._url,
                data=self._form,
                headers={"Authorization": f"Basic {self._login}"},
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(_REQUEST_SECONDS),
            ) as response:
                if response.status != 200:
                    raise TokenError(f"{failed}: HTTP {response.status}")
                return msgspec.json.decode(await response.read(), type=_Grant, strict=False)
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            raise TokenError(f"{failed}: {type(error).__name__}") from None
