"""Who may see the page. It names clusters, workloads and their faults, so it is never open by accident."""

import hmac
from base64 import b64decode
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from aiohttp import web

from connectors.errors import UsageError
from schedwatch.web.settings import WebSettings

_SHORTEST_TOKEN = 16


class Access:
    def __init__(self, settings: WebSettings, host: str) -> None:
        self._token = token_of(settings)
        self._behind_proxy = settings.behind_proxy
        if not (self._token or settings.behind_proxy or _is_loopback(host)):
            raise UsageError(
                f"the page would be open to anyone who can reach {host}: set SCHEDWATCH_WEB_TOKEN, "
                "or SCHEDWATCH_WEB_BEHIND_PROXY=true if a proxy controls access"
            )

    def check(self, request: web.Request) -> None:
        if self._token:
            if not hmac.compare_digest(_offered(request), self._token):
                challenge = {"WWW-Authenticate": 'Basic realm="schedwatch", charset="UTF-8"'}
                raise web.HTTPUnauthorized(headers=challenge, text="Give the token as a password or a Bearer token.\n")
        # Any site can point its own name at 127.0.0.1, and have a visitor's browser read this page.
        elif not self._behind_proxy and not _is_loopback(_without_port(request.host)):
            raise web.HTTPForbidden(text="Use localhost, or set a token or SCHEDWATCH_WEB_BEHIND_PROXY.\n")


def token_of(settings: WebSettings) -> bytes | None:
    if settings.token is None and settings.token_file is None:
        return None
    try:
        token = (
            Path(settings.token_file).read_bytes() if settings.token_file else (settings.token or "").encode()
        ).strip()
    except OSError as error:
        raise UsageError(f"{settings.token_file}: {error.strerror}") from error
    if len(token) < _SHORTEST_TOKEN:
        raise UsageError(f"the page's token must have at least {_SHORTEST_TOKEN} characters: try openssl rand -hex 16")
    return token


def _offered(request: web.Request) -> bytes:
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(value).partition(b":")[2]
    return value.strip().encode(errors="replace") if scheme.lower() == "bearer" else b""


def _without_port(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"
