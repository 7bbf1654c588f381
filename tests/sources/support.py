"""The collector's identity, and a collector that runs in a thread and keeps what it delivers."""

import asyncio
import json
import threading
from contextlib import suppress
from datetime import UTC, datetime

import yaml

from connectors.sources.kubernetes.kubeconfig import find_targets
from connectors.sources.live.collector import Assignment, Collector
from connectors.sources.settings import LiveSettings
from pipeline.model.records import Heartbeat, LogText
from tests.services.processes import CHECKOUT, wait_until


def as_collector(control_plane, *, context="test"):
    """A kubeconfig that has the shipped role and nothing more."""
    control_plane.apply((CHECKOUT / "deploy" / "collector-rbac.yaml").read_text())
    return control_plane.service_account_kubeconfig("schedwatch", "schedwatch", context=context)


def write_kubeconfig(path, **servers):
    """A context for each server. The first is the current one."""
    config = {
        "current-context": next(iter(servers)),
        "clusters": [{"name": name, "cluster": {"server": server}} for name, server in servers.items()],
        "users": [{"name": name, "user": {"token": "secret-token"}} for name in servers],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}} for name in servers],
    }
    path.write_text(yaml.safe_dump(config))
    return path


def printed(watch):
    """The revisions that `watch --format json` has printed so far."""
    return [json.loads(line) for line in watch.log.split("\n")[:-1] if line.startswith("{")]


def klog(text):
    return f"I{datetime.now(UTC):%m%d %H:%M:%S.%f}       1 test.go:1] {text}"


class Following:
    """While `accepting` is clear, delivery waits, as it does when Kafka is away."""

    def __init__(self, kubeconfig=None, *, target=None, state_dir=None, pass_labels=(), **settings):
        target = find_targets(str(kubeconfig))[0] if kubeconfig else target
        assignment = Assignment("test", target, LiveSettings(**settings), {}, list(pass_labels), "UTC", [])
        self.collector = Collector(assignment, state_dir)
        self.records = []
        self.accepting = threading.Event()
        self.accepting.set()
        self.is_waiting = False
        self._stop = threading.Event()
        self._failure = None
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        if self._failure:
            raise self._failure

    async def _run(self):
        running = asyncio.create_task(self.collector.run(self._deliver))
        await asyncio.to_thread(self._stop.wait)
        running.cancel()
        try:
            with suppress(asyncio.CancelledError):
                await running
        except Exception as error:
            self._failure = error

    async def _deliver(self, record):
        self.is_waiting = True
        while not self.accepting.is_set():  # noqa: ASYNC110 (it is set from another thread)
            await asyncio.sleep(0.02)
        self.is_waiting = False
        self.records.append(record)

    def parts(self, kind, **fields):
        parts = [part for record in list(self.records) for part in record.parts if isinstance(part, kind)]
        return [part for part in parts if all(getattr(part, key) == value for key, value in fields.items())]

    def wait_for(self, kind, **fields):
        return wait_until(lambda: self.parts(kind, **fields), f"a {kind.__name__} with {fields}")[-1]

    def wait_for_heartbeat(self, matches=lambda _: True):
        """The first that matches from now on."""
        seen = len(self.parts(Heartbeat))
        return wait_until(
            lambda: next(filter(matches, self.parts(Heartbeat)[seen:]), None),
            lambda: f"another heartbeat than {self.parts(Heartbeat)[-1:]}",
        )

    def wait_until_current(self):
        return self.wait_for_heartbeat(lambda beat: beat.covers and not beat.catching_up and not beat.faults)

    def messages(self):
        """Every log entry that was delivered, repeats included, without its header."""
        return [entry.rpartition("] ")[2] for log in self.parts(LogText) for entry in log.text.splitlines()]

    def wait_for_messages(self, expected):
        with suppress(TimeoutError):
            wait_until(lambda: self.messages()[-1:] == expected[-1:])
        assert self.messages() == expected, self.messages()[-10:]

    def losses(self):
        return [fault.detail for beat in self.parts(Heartbeat) for fault in beat.faults if fault.cause == "lost"]
