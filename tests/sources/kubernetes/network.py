"""A proxy, and servers whose certificate comes from an intermediate authority. All are on loopback."""

import json
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.kafka.secure_broker import certificate
from tests.services.processes import LOOPBACK

# Only the proxy knows this name. Nothing ever looks it up.
PROXIED_HOST = "behind-the-proxy.test"


def make_chain(folder):
    """root.crt signs intermediate.crt, which signs server.crt and client.crt."""
    authority = ("-addext", "keyUsage=critical,keyCertSign")
    certificate(folder, "root", *authority)
    certificate(folder, "intermediate", *authority, "-CA", "root.crt", "-CAkey", "root.key")
    signed = ("-CA", "intermediate.crt", "-CAkey", "intermediate.key", "-addext", "basicConstraints=CA:FALSE")
    certificate(folder, "server", *signed, "-addext", f"subjectAltName=IP:{LOOPBACK},DNS:{PROXIED_HOST}")
    certificate(folder, "client", *signed)
    return folder


class _Quiet(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass


class _Answering(_Quiet):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.requests.append(self)
        status, headers, body = self.server.answer(self)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_POST = do_GET


class _Tunnelling(_Quiet):
    def do_CONNECT(self):
        self.server.requests.append(self)
        with socket.create_connection((LOOPBACK, int(self.path.rpartition(":")[2]))) as server:
            self.send_response(200)
            self.end_headers()
            threading.Thread(target=_copy, args=(self.connection, server), daemon=True).start()
            _copy(server, self.connection)


def _copy(source, target):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


@contextmanager
def _serving(handler, tls=None):
    with ThreadingHTTPServer((LOOPBACK, 0), handler) as server:
        server.requests, server.block_on_close = [], False
        server.answer = lambda _: (200, {}, {})
        server.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{server.server_port}"
        server.proxied_url = server.url.replace(LOOPBACK, PROXIED_HOST)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def https_server(chain, client_certificates=ssl.CERT_OPTIONAL):
    """It keeps its `requests`, and `answer(request)` gives the status, headers and JSON for each."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(chain / "server.crt", chain / "server.key")
    for name in ("root", "intermediate"):
        tls.load_verify_locations(chain / f"{name}.crt")
    tls.verify_mode = client_certificates
    return _serving(_Answering, tls)


def tunnelling_proxy():
    """Whatever host it is asked for, it connects to that port on loopback."""
    return _serving(_Tunnelling)
