"""OTLP over HTTP."""

import gzip
import ssl
import zlib
from urllib.parse import urlsplit

from connectors.sinks.otlp_export import OtlpOptions, invalid_variable
from connectors.sinks.posting import Poster
from connectors.tls import trusting

# The OTLP specification allows trying again after these four statuses only.
_FINAL = set(range(1000)) - {429, 502, 503, 504}


class HttpTransport(Poster):
    def __init__(self, url: str, name: str, options: OtlpOptions) -> None:
        self._compression = options.compression
        self._headers = {"content-type": "application/x-protobuf", "user-agent": "schedwatch", **options.headers}
        if options.compression != "none":
            self._headers["content-encoding"] = options.compression
        if "@" in urlsplit(url).netloc:
            # Credentials in the URL win.
            self._headers.pop("authorization", None)
        super().__init__(url, name, options.timeout_seconds, _tls(options) if url.startswith("https:") else None)

    async def send(self, request: bytes) -> bytes:
        if self._compression != "none":
            request = gzip.compress(request) if self._compression == "gzip" else zlib.compress(request)
        return await self.request("POST", _FINAL, data=request, headers=self._headers)


def _tls(options: OtlpOptions) -> ssl.SSLContext:
    try:
        context = trusting(options.ca_file)
        if options.cert_file:
            # With no passphrase given, OpenSSL would ask the terminal for one.
            context.load_cert_chain(options.cert_file, options.key_file, password="")
    except OSError as error:
        raise invalid_variable("CERTIFICATE, CLIENT_CERTIFICATE or CLIENT_KEY", str(error)) from error
    return context
