"""A stand-in for the kubelet's log endpoint, which the real API server calls. It serves real schedulers' output."""

import ssl
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.services.processes import LOOPBACK, free_port

NODE = "control-plane"


class Run:
    """One run of a container. `lines` is its current log file, as (nanoseconds, text)."""

    def __init__(self, child=None):
        self.child = child
        self.lines = []
        self.has_ended = False
        self._taken = 0

    def take_output(self):
        if self.child and not self.has_ended:
            was_running = self.child.running
            *whole, _ = self.child.log[self._taken :].split("\n")
            self._taken += sum(map(len, whole)) + len(whole)
            self.lines += [(time.time_ns(), text) for text in whole]
            self.has_ended = not was_running


class StaticPod:
    def __init__(self, control_plane):
        self._control_plane = control_plane
        self.runs = []

    def start_scheduler(self, *flags):
        """As the next run of this pod's container."""
        child = self._control_plane.start_scheduler(*flags)
        self.runs.append(Run(child))
        return child

    def restart(self):
        """A next run with no program, whose lines come from `write`."""
        for run in self.runs:
            run.has_ended = True
        self.runs.append(Run())

    def write(self, *texts):
        """All with one timestamp."""
        now = time.time_ns()
        self.runs[-1].lines.extend((now, text) for text in texts)

    def rotate(self):
        """Only the new file is served from now on. Those who follow the old one hear nothing more."""
        self.runs[-1].lines = []


class Kubelet:
    def __init__(self, control_plane):
        self._control_plane = control_plane
        self.pods = {}
        self.is_failing = False
        self.has_stopped = False
        self._server = ThreadingHTTPServer((LOOPBACK, free_port()), _Handler)
        self._server.kubelet = self
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*control_plane.authority.issue("kubelet"))
        self._server.socket = tls.wrap_socket(self._server.socket, server_side=True, do_handshake_on_connect=False)

    def __enter__(self):
        status = {
            "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._server.server_port}},
            "allocatable": {"pods": "110"},
        }
        taint = {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}
        self._control_plane.create(
            {
                "apiVersion": "v1",
                "kind": "Node",
                "metadata": {"name": NODE},
                "spec": {"taints": [taint]},
                "status": status,
            }
        )
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        threading.Thread(target=self._take_output, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.has_stopped = True
        self._server.shutdown()
        self._server.server_close()

    def add_pod(self, name="kube-scheduler-1", namespace="kube-system", *, labels=None, containers=("kube-scheduler",)):
        self.pods[name] = StaticPod(self._control_plane)
        self._control_plane.create_pod(
            name,
            namespace,
            metadata={"labels": labels or {"component": "kube-scheduler"}},
            nodeName=NODE,
            containers=[{"name": container, "image": "scheduler"} for container in containers],
        )
        return self.pods[name]

    def _take_output(self):
        while not self.has_stopped:
            for pod in list(self.pods.values()):
                for run in pod.runs:
                    run.take_output()
            time.sleep(0.05)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        kubelet, url = self.server.kubelet, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        runs = kubelet.pods[url.path.split("/")[3]].runs
        wanted = runs[-2:-1] if query.get("previous") == "true" else runs[-1:]
        self.send_response(500 if kubelet.is_failing else 200 if wanted else 400)
        self.end_headers()
        if wanted and not kubelet.is_failing:
            with suppress(OSError):
                self._send_lines(wanted[0], query)

    def _send_lines(self, run, query):
        kubelet = self.server.kubelet
        since = datetime.fromisoformat(query.get("sinceTime", "2000-01-01T00:00:00Z")).timestamp() * 10**9
        lines, sent = run.lines, 0
        while not kubelet.has_stopped and not kubelet.is_failing:
            is_last = run.has_ended or query.get("follow") != "true"
            new = lines[sent:]
            sent += len(new)
            self.wfile.write("".join(f"{stamp(at)} {text}\n" for at, text in new if at >= since).encode())
            if is_last:
                return
            time.sleep(0.05)

    def log_message(self, *_):
        pass


def stamp(nanoseconds):
    return f"{datetime.fromtimestamp(nanoseconds // 10**9, UTC):%Y-%m-%dT%H:%M:%S}.{nanoseconds % 10**9:09d}Z"
