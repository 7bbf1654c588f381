"""A cluster's address and credentials, ready for a request.

The client library reads tokens, certificates and a pod's own account. Exec plugins, OIDC and impersonation are done
here, since the library lacks them or differs from kubectl.
"""

import ssl
import time
from base64 import b64encode
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import load_incluster_config, load_kube_config_from_dict

from connectors.proxies import proxy_for
from connectors.sources.kubernetes.errors import DeniedError, LoginError
from connectors.sources.kubernetes.exec_plugin import run_plugin
from connectors.sources.kubernetes.kubeconfig import Target, read_context
from connectors.sources.kubernetes.oidc import oidc_token
from connectors.tls import trusting
from pipeline.parse.fields import Json, mapping

# If the user has any of these keys, kubectl does not run the exec plugin.
_STATIC_KEYS = {"token", "tokenFile", "username", "client-certificate", "client-certificate-data"}


class Credentials(NamedTuple):
    server: str
    headers: list[tuple[str, str]]
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None
    # The time until the credentials expire, if a plugin said so.
    lifetime_seconds: float | None


async def load_credentials(target: Target) -> Credentials:
    """Reads the token or certificate again, or runs the exec plugin again."""
    found, headers, lifetime = Configuration(), [], None
    try:
        if target.in_cluster:
            load_incluster_config(found, try_refresh_token=False)
        else:
            config = read_context(target)
            user = config["users"][0]["user"]
            headers = _impersonation(user)
            lifetime = await _log_in(target, user, config["clusters"][0]["cluster"])
            await load_kube_config_from_dict(config, client_configuration=found)
        server = str(found.host) if "://" in str(found.host) else f"https://{found.host}"
        tls, proxy = _tls_context(found), _proxy(found.proxy or proxy_for(server))
    # The library passes on whatever a file or Google's SDK raised.
    except Exception as error:
        whose = f"the context {target.context}" if target.context else "this pod's service account"
        raise DeniedError(f"cannot load the credentials of {whose}: {' '.join(str(error).split())}") from error
    if token := found.api_key.get("BearerToken", "").strip():
        headers.append(("Authorization", token))
    return Credentials(server, headers, tls, found.tls_server_name, proxy, lifetime)


async def _log_in(target: Target, user: Json, cluster: Json) -> float | None:
    """Replaces the user's plugin or OIDC provider with what it gives. Returns how long that is good for, if known."""
    plugin = user.pop("exec", None)
    if mapping(user, "auth-provider").get("name") == "oidc":
        del user["auth-provider"]
        user["token"] = await oidc_token(target)
    if not plugin or _STATIC_KEYS & user.keys():
        return None
    answer = await run_plugin(mapping(plugin), cluster)
    if answer.token:
        user["token"] = answer.token
    if answer.client_certificate_data:
        user["client-certificate-data"] = b64encode(answer.client_certificate_data.encode()).decode()
        user["client-key-data"] = b64encode(answer.client_key_data.encode()).decode()
    return answer.expiration_timestamp.timestamp() - time.time() if answer.expiration_timestamp else None


def _impersonation(user: Json) -> list[tuple[str, str]]:
    headers = [("Impersonate-Uid", str(user["as-uid"]))] if "as-uid" in user else []
    headers += [("Impersonate-Group", group) for group in _names(user, "as-groups")]
    extra = mapping(user, "as-user-extra")
    headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for key in extra for value in _names(extra, key)]
    if "as" in user:
        return [("Impersonate-User", str(user["as"])), *headers]
    if headers:
        raise LoginError("as-uid, as-groups and as-user-extra need a user to act as, in `as`")
    return []


def _names(entry: Json, key: str) -> list[str]:
    if not isinstance(names := entry.get(key) or [], list):
        raise LoginError(f"{key} must be a list")
    return list(map(str, names))


def _proxy(url: str | None) -> str | None:
    if url and (scheme := urlsplit(url).scheme) not in ("http", "https"):
        raise LoginError(f"its proxy must be an http or https one, not {scheme or 'one with no scheme'}")
    return url


def _tls_context(found: Configuration) -> ssl.SSLContext:
    tls = trusting(found.ssl_ca_cert)
    if found.cert_file:
        tls.load_cert_chain(found.cert_file, found.key_file)
    if not found.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return tls
