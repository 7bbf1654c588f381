"""Stands before a sink, records what reaches it, and can refuse, hang or answer 429."""

import gzip
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests

from tests.services.processes import LOOPBACK, free_port


class Gate:
    def __init__(self, behind=None):
        """With no URL behind it, it takes everything itself."""
        self.behind, self.fault, self.delivered = behind, None, []
        # Asked before each request is passed on.
        self.admits = lambda: True
        self._address = LOOPBACK, free_port()
        self.url = "http://{}:{}".format(*self._address)
        self._server = None
        self.mend()

    def fail(self, fault):
        self.fault = fault
        if fault == "refuse":
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def mend(self):
        self.fault = None
        if not self._server:
            self._server = ThreadingHTTPServer(self._address, _Handler)
            self._server.gate, self._server.block_on_close = self, False
            threading.Thread(target=self._server.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        gate, status, body = self.server.gate, 503, b""
        if gate.behind and not gate.fault:
            with suppress(requests.RequestException):
                answer = requests.get(gate.behind + self.path, timeout=30)
                status, body = answer.status_code, answer.content
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        gate, body = self.server.gate, self.rfile.read(int(self.headers["Content-Length"]))
        if gate.fault == "hang":
            while gate.fault == "hang":
                time.sleep(0.1)
            return
        if not gate.admits():
            return
        status = 429 if gate.fault else 200
        if status == 200 and gate.behind:
            try:
                status = requests.post(
                    gate.behind + self.path, body, headers=dict(self.headers), timeout=30
                ).status_code
            except requests.RequestException:
                status = 502
        if status == 200:
            is_packed = self.headers["Content-Encoding"] == "gzip"
            gate.delivered.append((time.time(), gzip.decompress(body) if is_packed else body))
        # The sender may have been killed.
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

    def log_message(self, *_):
        pass
