"""The whole product on three brokers, kept running as Kubernetes would keep it."""

import asyncio
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from msgspec.structs import replace

from connectors.kafka.topics import ensure_topic
from pipeline.model.policy import FleetPolicy, Policy
from tests.services.alertmanager import Alertmanager
from tests.services.kafka import KafkaCluster
from tests.services.processes import CHECKOUT
from tests.stream.harness import Stream
from tests.system.chaos import kubernetes
from tests.system.chaos.gate import Gate
from tests.system.chaos.shipper import Shipper
from tests.system.chaos.workload import FOLLOWED, Workload

_PENDING_HOLD = 3
_WITH_SKEWED_CLOCK = (
    "import sys, time; real = time.time; time.time = lambda: real() + {}; import schedwatch.cli as cli; "
    "print('running', cli.__file__, file=sys.stderr); cli.main()"
)
WORKERS = ("worker 1", "worker 2")
# In the order in which they are to be upgraded.
COMMANDS = ("notifier", *WORKERS, "relay", "api", *(f"collector {cluster}" for cluster in FOLLOWED))


def sign_of_life(name):
    """What a command logs once it is at work."""
    signs = {"notifier": "Alertmanager at", "worker": "owns partitions", "relay": "relaying"}
    return signs.get(name.partition(" ")[0], "following")


class Deployment:
    def __init__(self, folder, seed, children, code=CHECKOUT, kafka=KafkaCluster):
        """Commands are started from the folder `code`, which can be changed later."""
        self.code = code
        self.kafka = kafka(folder)
        self.alertmanager = Alertmanager(folder / "alertmanager")
        self.stream = Stream(self.kafka.address, children, partitions=4)
        self.shipper = Shipper(self.stream)
        self.workload = Workload(folder, seed, FleetPolicy(Policy(pending_hold=_PENDING_HOLD)), self.shipper)
        self.real_cluster = kubernetes.RealCluster(folder, seed)
        self.gates = {"alertmanager": Gate(self.alertmanager.url), "otlp": Gate(), "webhook": Gate()}
        # By the names in COMMANDS.
        self.running = {}
        # How often a command ended by itself, by its kind and exit status.
        self.own_exits = Counter()
        self._folder, self._children = folder, children
        self._lock = threading.Lock()
        self._ended = threading.Event()
        self.stream.env |= {
            "SCHEDWATCH_LABELS": f"run={self.stream.topics.telemetry}",
            "SCHEDWATCH_THRESHOLDS_PENDING_HOLD": str(_PENDING_HOLD),
            "SCHEDWATCH_WORKER_TICK_SECONDS": "1",
            "SCHEDWATCH_WORKER_SNAPSHOT_SECONDS": "5",
            # Often enough that an alert which lapsed by mistake would be seen to.
            "SCHEDWATCH_WORKER_REPEAT_SECONDS": "20",
            "SCHEDWATCH_SHIPPERS_DELAY_SECONDS": "2",
            "SCHEDWATCH_SINKS_SETTLE_SECONDS": "1",
            "SCHEDWATCH_SINKS_ALERTMANAGER_TIMEOUT_SECONDS": "2",
            "SCHEDWATCH_SINKS_WEBHOOK_TIMEOUT_SECONDS": "2",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "2",
        }

    def __enter__(self):
        with ExitStack() as opened:
            opened.callback(self.kafka.kill)
            with ThreadPoolExecutor() as threads:
                starting = [
                    threads.submit(opened.enter_context, each) for each in (self.alertmanager, self.real_cluster)
                ]
                self.kafka.start()
                for each in starting:
                    each.result()
            self.shipper.create_topic()
            asyncio.run(ensure_topic(self.stream.brokers, self.stream.topics, "telemetry"))
            asyncio.run(ensure_topic(self.stream.brokers, self.stream.topics, "diagnoses"))
            # From now on the topics may grow.
            del self.stream.env["SCHEDWATCH_TOPICS_PARTITIONS"]
            self.stream.topics = replace(self.stream.topics, partitions=None)
            for name in COMMANDS:
                self.start(name)
            for name in COMMANDS:
                self.running[name].wait_for_log(sign_of_life(name), timeout=180)
            self._close = opened.pop_all().close
        for thread in (self.shipper, self.workload, self.real_cluster):
            thread.start()
        threading.Thread(target=self._supervise, daemon=True).start()
        return self

    def __exit__(self, *_):
        with self._lock:
            self._ended.set()
        self.shipper.has_ended = True
        self.workload.winding_down.set()
        self._close()

    def start(self, name):
        kind, _, cluster = name.partition(" ")
        positions = ("--state-dir", self._folder / "positions")
        log_file = self.workload.paths.get(cluster)
        options = {
            "worker": ["process"],
            "notifier": ["notify", *(f"--{sink}={self.gates[sink].url}" for sink in self.gates)],
            "collector": ["collect", "--no-api", "--cluster", cluster, "--log-file", log_file, *positions],
            "api": ["collect", "--cluster", kubernetes.NAME, "--kubeconfig", self.real_cluster.kubeconfig, *positions],
            "relay": ["collect", "--from-topic", self.shipper.topic],
        }[kind]
        script = _WITH_SKEWED_CLOCK.format(FOLLOWED.get(cluster, 0))
        env = self.stream.env | {"PYTHONPATH": str(self.code), "SCHEDWATCH_LIVE_STALL_SECONDS": "5"}
        child = self.running[name] = self._children.start(sys.executable, "-c", script, *options, name=kind, env=env)
        return child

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
