"""The whole product on three brokers, kept running as Kubernetes would keep it."""

import sys
import threading
import time
from collections import Counter

from pipeline.model.policy import FleetPolicy, Policy
from tests.chaos.gate import Gate
from tests.chaos.workload import CLUSTERS, Workload
from tests.services.kafka import KafkaCluster
from tests.services.processes import CHECKOUT
from tests.stream.harness import Stream

_PENDING_HOLD = 3
_WITH_SKEWED_CLOCK = (
    "import time; real = time.time; time.time = lambda: real() + {}; from schedwatch.cli import main; main()"
)


class Deployment:
    def __init__(self, folder, seed, children, alertmanager):
        self.kafka = KafkaCluster(folder)
        self.stream = Stream(self.kafka.address, children, partitions=4)
        self.workload = Workload(folder, seed, FleetPolicy(Policy(pending_hold=_PENDING_HOLD)))
        self.gates = {"alertmanager": Gate(alertmanager.url), "otlp": Gate(), "webhook": Gate()}
        # By name: `worker 1`, `notifier`, `collector east`.
        self.running = {}
        # How often a command ended by itself, by its kind and exit status.
        self.own_exits = Counter()
        self._folder, self._children = folder, children
        self._lock = threading.Lock()
        self._ended = threading.Event()
        self._env = self.stream.env | {
            "PYTHONPATH": str(CHECKOUT),
            "SCHEDWATCH_LABELS": f"run={self.stream.topics.telemetry}",
            "SCHEDWATCH_THRESHOLDS_PENDING_HOLD": str(_PENDING_HOLD),
            "SCHEDWATCH_WORKER_TICK_SECONDS": "1",
            "SCHEDWATCH_WORKER_SNAPSHOT_SECONDS": "5",
            "SCHEDWATCH_SINKS_SETTLE_SECONDS": "1",
            "SCHEDWATCH_SINKS_ALERTMANAGER_TIMEOUT_SECONDS": "2",
        }

    def __enter__(self):
        try:
            self.kafka.start()
            for name in ("worker 1", "worker 2", "notifier", *(f"collector {cluster}" for cluster in CLUSTERS)):
                self.start(name)
            self.running["worker 1"].wait_for_log("owns partitions")
        except BaseException:
            self.kafka.kill()
            raise
        self.workload.start()
        threading.Thread(target=self._supervise, daemon=True).start()
        return self

    def __exit__(self, *_):
        with self._lock:
            self._ended.set()
        self.workload.winding_down.set()
        self.kafka.kill()

    def start(self, name):
        kind, _, cluster = name.partition(" ")
        options = {
            "worker": ["process"],
            "notifier": ["notify", *(f"--{sink}={gate.url}" for sink, gate in self.gates.items())],
            "collector": [
                *("collect", "--no-api", "--cluster", cluster, "--log-file", self.workload.paths.get(cluster)),
                *("--state-dir", self._folder / "positions"),
            ],
        }[kind]
        script = _WITH_SKEWED_CLOCK.format(CLUSTERS.get(cluster, 0))
        self.running[name] = self._children.start(sys.executable, "-c", script, *options, name=kind, env=self._env)

    def take(self, kind, chance):
        """One of that kind, with its name. It is no longer looked after."""
        with self._lock:
            names = sorted(name for name in self.running if name.startswith(kind))
            name = chance.choice(names) if names else None
            return name, self.running.pop(name, None)

    def _supervise(self):
        while True:
            with self._lock:
                if self._ended.is_set():
                    return
                for name, child in list(self.running.items()):
                    if not child.running:
                        self.own_exits[name.partition(" ")[0], child.process.returncode] += 1
                        self.start(name)
            time.sleep(3)
