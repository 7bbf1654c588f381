"""A cluster's address and credentials, ready for a request."""

import asyncio
import ssl
from typing import NamedTuple

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import load_incluster_config, load_kube_config_from_dict

from connectors.sources.kubernetes.errors import DeniedError
from connectors.sources.kubernetes.kubeconfig import Target, read_context

# An exec plugin may be waiting for someone to log in.
_PLUGIN_SECONDS = 60.0


class Credentials(NamedTuple):
    server: str
    headers: dict[str, str]
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None


async def load_credentials(target: Target) -> Credentials:
    """Reads the token or certificate again, or runs the exec plugin again."""
    found = Configuration()
    try:
        if target.in_cluster:
            load_incluster_config(found, try_refresh_token=False)
        else:
            async with asyncio.timeout(_PLUGIN_SECONDS):
                await load_kube_config_from_dict(read_context(target), client_configuration=found)
        tls = _tls_context(found)
    # The library passes on whatever a plugin, a file or an identity provider raised.
    except Exception as error:
        whose = f"the context {target.context}" if target.context else "this pod's service account"
        reason = f"no answer within {_PLUGIN_SECONDS:g} s" if isinstance(error, TimeoutError) else str(error)
        raise DeniedError(f"cannot load the credentials of {whose}: {' '.join(reason.split())}") from error
    token = found.api_key.get("BearerToken", "").strip()
    headers = {"Authorization": token} if token else {}
    server = str(found.host) if "://" in str(found.host) else f"https://{found.host}"
    return Credentials(server, headers, tls, found.tls_server_name, found.proxy)


def _tls_context(found: Configuration) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=found.ssl_ca_cert)
    # Python 3.13 asks more of an authority than Go does, and older clusters' do not pass.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if found.cert_file:
        tls.load_cert_chain(found.cert_file, found.key_file)
    if not found.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return tls
