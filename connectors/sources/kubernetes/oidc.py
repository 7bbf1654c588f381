"""A kubeconfig's `oidc` auth provider.

Many identity providers take a refresh token only once. So new tokens are written back to the kubeconfig, under
kubectl's own lock: otherwise the next kubectl would offer a token that is spent, and be logged out.
"""

import asyncio
import logging
import time
from base64 import b64decode, b64encode, urlsafe_b64decode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote_plus

import aiohttp
import msgspec
import yaml
from msgspec import Struct

from connectors.proxies import proxy_for
from connectors.sources.kubernetes.errors import LoginError
from connectors.sources.kubernetes.kubeconfig import Target, file_of_user, read_context
from connectors.tls import trusting
from pipeline.parse.fields import Json, mapping

_EXPIRY_MARGIN_SECONDS = 10.0
_REFRESH_SECONDS = 20.0
_LOCK_SECONDS = 30.0

_Answer = TypeVar("_Answer", bound=Struct)

# Tokens that could not be written back, by the refresh token that the file still has.
_unsaved: dict[str, dict[str, str]] = {}

logger = logging.getLogger(__name__)


class _Claims(Struct):
    exp: float = 0.0


class _Discovery(Struct):
    token_endpoint: str


class _RenewedTokens(Struct):
    id_token: str = ""
    refresh_token: str = ""


async def oidc_token(target: Target) -> str:
    """An ID token that has not expired."""
    user, stored = _stored(target)
    if token := _unexpired_token(stored):
        return token
    file = file_of_user(target, user)
    async with _locked(file):
        # The program that had the lock may have renewed the token.
        _, stored = _stored(target)
        if token := _unexpired_token(stored):
            return token
        tokens = await _refresh(_with_unsaved(stored))
        try:
            _save(file, user, tokens)
        except (OSError, LookupError) as error:
            if stored["refresh-token"] not in _unsaved:
                logger.warning("cannot save the new OIDC tokens in %s: %s", file, error)
            _unsaved[stored["refresh-token"]] = tokens
    if "id-token" not in tokens:
        raise LoginError("the identity provider gave no ID token: log in again, with the scope openid")
    return tokens["id-token"]


def _stored(target: Target) -> tuple[str, Json]:
    """The user's name, and the provider's settings."""
    [user] = read_context(target)["users"]
    return user["name"], mapping(mapping(user["user"], "auth-provider"), "config")


def _with_unsaved(stored: Json) -> Json:
    return stored | _unsaved.get(stored.get("refresh-token", ""), {})


def _unexpired_token(stored: Json) -> str | None:
    token = str(_with_unsaved(stored).get("id-token"))
    try:
        _, payload, _ = token.split(".")
        claims = msgspec.json.decode(urlsafe_b64decode(payload + "=="), type=_Claims)
    except (ValueError, msgspec.DecodeError):
        return None
    return token if time.time() + _EXPIRY_MARGIN_SECONDS < claims.exp else None


async def _refresh(config: Json) -> dict[str, str]:
    if missing := [key for key in ("refresh-token", "idp-issuer-url", "client-id") if not config.get(key)]:
        raise LoginError(f"its OIDC token has expired, and there is no {missing[0]} to renew it with: log in again")
    ca_text = b64decode(config.get("idp-certificate-authority-data") or "").decode()
    tls = trusting(config.get("idp-certificate-authority") or None, ca_text or None)
    form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    client, secret = str(config["client-id"]), str(config.get("client-secret") or "")
    timeout = aiohttp.ClientTimeout(_REFRESH_SECONDS)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=tls), timeout=timeout) as session:
        discovery = f"{config['idp-issuer-url'].rstrip('/')}/.well-known/openid-configuration"
        endpoint = (await _ask(session, "GET", discovery, _Discovery)).token_endpoint
        # Some providers take the client's login only in the header, and others only in the form. kubectl tries both.
        login = {"Authorization": "Basic " + b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()}
        try:
            grant = await _ask(session, "POST", endpoint, _RenewedTokens, data=form, headers=login)
        except LoginError:
            form |= {"client_id": client} | ({"client_secret": secret} if secret else {})
            grant = await _ask(session, "POST", endpoint, _RenewedTokens, data=form)
    tokens = {"refresh-token": grant.refresh_token or config["refresh-token"]}
    return tokens | ({"id-token": grant.id_token} if grant.id_token else {})


async def _ask(session: aiohttp.ClientSession, method: str, url: str, shape: type[_Answer], **options: Any) -> _Answer:
    try:
        async with session.request(method, url, proxy=proxy_for(url), **options) as response:
            if response.status != 200:
                raise LoginError(f"{url} answered {response.status} when its OIDC token was to be renewed")
            return msgspec.json.decode(await response.read(), type=shape)
    except (aiohttp.ClientError, TimeoutError) as error:
        # The text of other errors can contain the proxy's password.
        reason = error if isinstance(error, aiohttp.ClientConnectorError) else type(error).__name__
        raise LoginError(f"cannot reach {url} to renew its OIDC token: {reason}") from error


@asynccontextmanager
async def _locked(file: Path) -> AsyncIterator[None]:
    lock, deadline = file.with_name(f"{file.name}.lock"), time.monotonic() + _LOCK_SECONDS
    while (is_mine := _take(lock)) is None:
        if time.monotonic() > deadline:
            raise LoginError(f"{lock} exists: delete it if no kubectl is running")
        await asyncio.sleep(0.1)
    try:
        yield
    finally:
        if is_mine:
            lock.unlink(missing_ok=True)


def _take(lock: Path) -> bool | None:
    """Whether the lock was taken: None if another program has it, and False if the folder is read-only."""
    try:
        lock.touch(exist_ok=False)
    except FileExistsError:
        return None
    except OSError:
        return False
    return True


def _save(file: Path, user: str, tokens: dict[str, str]) -> None:
    """Saves the tokens by editing YAML nodes, so that every other value stays as it was written."""
    document = yaml.compose(file.read_bytes(), yaml.SafeLoader)
    assert document
    entry = next(each for each in _child(document, "users").value if _child(each, "name").value == user)
    config = _child(_child(_child(entry, "user"), "auth-provider"), "config")
    config.value = [(key, value) for key, value in config.value if key.value not in tokens]
    config.value += [(_quoted(key), _quoted(token)) for key, token in tokens.items()]
    text = yaml.serialize(document, width=1 << 30, allow_unicode=True)
    # The file is written in place to keep its owner, mode and links. It is not emptied first: the disk may be full.
    with file.open("r+", encoding="utf-8") as kubeconfig:
        kubeconfig.write(text)
        kubeconfig.truncate()


def _child(node: yaml.Node, key: str) -> yaml.Node:
    """Raises KeyError if it is absent, or comes from a merge key."""
    children: dict[str, yaml.Node] = {name.value: value for name, value in node.value}
    return children[key]


def _quoted(text: str) -> yaml.ScalarNode:
    return yaml.ScalarNode("tag:yaml.org,2002:str", text, style='"')
