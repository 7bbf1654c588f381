"""Passwords and OAuth tokens. No error message here contains one."""

import asyncio
import logging
import time
from abc import abstractmethod
from base64 import b64encode
from pathlib import Path
from urllib.parse import quote_plus

import msgspec
from aiokafka.abc import AbstractTokenProvider

from connectors.errors import UsageError
from connectors.proxies import proxy_for
from connectors.tls import trusting

_REQUEST_SECONDS = 10.0
_RETRY_SECONDS = 1.0

logger = logging.getLogger(__name__)


class TokenError(OSError):
    """A token could not be had. This is an OSError, so that aiokafka tries the connection again."""


def read_secret(path: str, setting: str) -> str:
    try:
        secret = Path(path).read_text(encoding="utf-8-sig").strip("\r\n")
    except OSError as error:
        raise UsageError(f"kafka_security.{setting} {path}: {error.strerror}") from error
    except UnicodeError:
        raise UsageError(f"kafka_security.{setting} {path}: not UTF-8 text") from None
    if not secret:
        raise UsageError(f"kafka_security.{setting} {path}: the file is empty")
    return secret


class _AccessToken(msgspec.Struct):
    access_token: str
    expires_in: float = 60.0


class TokenSource(AbstractTokenProvider):  # type: ignore[misc]
    """Keeps a token for half its life. Faust calls it from two event loops, so it keeps no session."""

    def __init__(self, extensions: dict[str, str]) -> None:
        self._extensions = extensions
        self._token = ""
        self._renew_at = 0.0

    @abstractmethod
    async def _request(self) -> _AccessToken: ...

    def extensions(self) -> dict[str, str]:
        return self._extensions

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


class TokenFile(TokenSource):
    """The file is read for each new connection, so that whatever writes the file can renew the token."""

    def __init__(self, path: str, extensions: dict[str, str]) -> None:
        super().__init__(extensions)
        self._path = path
        self._token = read_secret(path, "token_file")

    async def _request(self) -> _AccessToken:
        try:
            self._token = read_secret(self._path, "token_file")
        except UsageError as error:
            # The file may be in the middle of being written.
            logger.warning("%s; using the last token", error)
        return _AccessToken(self._token.strip(), expires_in=0.0)


class AwsSigner(TokenSource):
    """Amazon MSK's IAM login: a request signed with whatever credentials AWS's SDK finds, sent as an OAuth token."""

    def __init__(self, region: str) -> None:
        super().__init__({})
        try:
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        except ImportError as error:
            advice = "install schedwatch with the extra `msk`, as in pip install '.[msk]'"
            raise UsageError(f"the mechanism AWS_MSK_IAM needs AWS's signer: {advice}") from error
        self._sign = MSKAuthTokenProvider.generate_auth_token
        self._region = region

    async def _request(self) -> _AccessToken:
        try:
            token, _ = await asyncio.to_thread(self._sign, self._region)
        # The signer fails in this way when the SDK has found nothing.
        except AttributeError:
            raise TokenError("found no AWS credentials for the mechanism AWS_MSK_IAM") from None
        # The SDK passes on whatever a profile, a process or STS raised.
        except Exception as error:
            raise TokenError(f"cannot load the AWS credentials: {' '.join(str(error).split())}") from None
        # A token is good for 15 minutes, but not beyond the end of the temporary credentials that signed it.
        return _AccessToken(token, expires_in=60.0)


class ClientCredentials(TokenSource):
    """OAuth 2's client credentials grant."""

    def __init__(self, url: str, client_id: str, secret: str, scope: str | None, extensions: dict[str, str]) -> None:
        super().__init__(extensions)
        self._url = url
        # RFC 6749, section 2.3.1.
        login = b64encode(f"{quote_plus(client_id)}:{quote_plus(secret)}".encode()).decode()
        self._headers = {"Authorization": f"Basic {login}"}
        self._form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})

    async def _request(self) -> _AccessToken:
        import aiohttp

        failed = "kafka_security.token_url gave no token"
        url, form, timeout = self._url, self._form, aiohttp.ClientTimeout(_REQUEST_SECONDS)
        try:
            async with aiohttp.ClientSession(headers=self._headers, timeout=timeout) as session:
                response = await session.post(
                    url, data=form, allow_redirects=False, proxy=proxy_for(url), ssl=trusting()
                )
                if response.status != 200:
                    raise TokenError(f"{failed}: HTTP {response.status}")
                return msgspec.json.decode(await response.read(), type=_AccessToken, strict=False)
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            raise TokenError(f"{failed}: {type(error).__name__}") from None
