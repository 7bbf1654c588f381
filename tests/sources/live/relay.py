"""A TCP relay on loopback, for the network faults between a collector and a real API server."""

import socket
import threading
from contextlib import suppress

import yaml

from tests.services.processes import LOOPBACK, free_port


class Relay:
    def __init__(self, control_plane):
        self._control_plane = control_plane
        self._listener = socket.create_server((LOOPBACK, free_port()))
        self._sockets = []
        self._stalled = set()
        self._is_cut = False

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.cut()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def kubeconfig(self, original):
        config = yaml.safe_load(original.read_text())
        config["clusters"][0]["cluster"]["server"] = f"https://{LOOPBACK}:{self._listener.getsockname()[1]}"
        path = original.with_suffix(".relayed")
        path.write_text(yaml.safe_dump(config))
        return path

    def stall(self):
        """The connections that are open now stay open and carry nothing more. New ones work."""
        self._stalled.update(self._sockets)

    def cut(self):
        self._is_cut = True
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def mend(self):
        self._is_cut = False

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                if self._is_cut:
                    client.close()
                    continue
                try:
                    port = int(self._control_plane.apiserver.url.rpartition(":")[2])
                    server = socket.create_connection((LOOPBACK, port))
                except ConnectionError:
                    client.close()
                    continue
                self._sockets += [client, server]
                for pair in ((client, server), (server, client)):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if source not in self._stalled:
                    target.sendall(data)
            if source not in self._stalled:
                target.shutdown(socket.SHUT_RDWR)
