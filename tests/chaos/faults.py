"""Each sort of fault. One is a function that does the harm, waits and mends it; many run at once."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import partial
from itertools import product

from connectors.kafka.sending import MAX_VALUE_BYTES, Outgoing
from pipeline.model.records import Event, Heartbeat, Record
from pipeline.model.times import DAY
from pipeline.model.wire import Tick, encode_telemetry
from tests.chaos.workload import CLUSTERS
from tests.simulation import lines

_PAST_SESSION_TIMEOUT = 9
_YEARS = 5 * 365 * DAY


def kill(kind, deployment, chance):
    name, child = deployment.take(kind, chance)
    child.kill()
    time.sleep(chance.uniform(0, 3))
    deployment.start(name)


def add_and_remove_a_worker(deployment, chance):
    deployment.start("worker 3")
    time.sleep(chance.uniform(4, 6))
    name, child = deployment.take("worker", chance)
    child.stop()
    if name != "worker 3":
        deployment.running[name] = deployment.take("worker 3", chance)[1]


def freeze_a_worker(deployment, chance):
    name, child = deployment.take("worker", chance)
    child.process.send_signal(signal.SIGSTOP)
    time.sleep(_PAST_SESSION_TIMEOUT)
    child.process.send_signal(signal.SIGCONT)
    deployment.running[name] = child


def kill_one_broker(deployment, chance):
    broker = chance.choice(deployment.kafka.brokers)
    broker.kill()
    time.sleep(chance.uniform(5, 8))
    broker.start()


def restart_every_broker(deployment, chance, seconds=0):
    deployment.kafka.kill()
    time.sleep(seconds)
    deployment.kafka.start()


def fail_a_sink(sink, fault, deployment, chance):
    deployment.gates[sink].fail(fault)
    time.sleep(chance.uniform(3, 6))
    deployment.gates[sink].mend()


def send(value, deployment, chance):
    topics = deployment.stream.topics
    for topic in (topics.telemetry, topics.fleet, topics.diagnoses):
        deployment.stream.write(topic, [Outgoing(value, chance.choice(list(CLUSTERS)))])


def log_a_huge_line(deployment, chance):
    cluster = chance.choice(list(CLUSTERS))
    deployment.workload.append(cluster, lines.klog(time.time() + CLUSTERS[cluster], "x.go:1] " + "x" * 3_000_000))


def send_times_years_ahead(deployment, chance):
    cluster, future, stream = chance.choice(list(CLUSTERS)), time.time() + _YEARS, deployment.stream
    stamp = datetime.fromtimestamp(future, UTC).isoformat()
    deployment.workload.append(cluster, f"{stamp} stderr F {lines.klog(future, 'x.go:1] from the future')}")
    about = {"source": "events", "kind": "Pod", "namespace": "web", "name": "late", "reporter": None}
    event = Event(**about, reason="Scheduled", message="", first_time=future, time=future)
    stream.ship([Record(cluster=cluster, parts=[event, Heartbeat(time=future)], collector="glitch")])
    for topic in (stream.topics.telemetry, stream.topics.fleet):
        stream.write(topic, [Outgoing(encode_telemetry(Tick(future)), cluster)])


_SINK_FAULTS = product(("alertmanager", "otlp", "webhook"), ("refuse", "hang", "429"))
# By name: what it must have to itself while it lasts, and the fault.
SORTS = {
    "kill a collector": ("collectors", partial(kill, "collector")),
    "kill the notifier": ("notifier", partial(kill, "notifier")),
    "kill a worker": ("workers", partial(kill, "worker")),
    "add and remove a worker": ("workers", add_and_remove_a_worker),
    "freeze a worker": ("workers", freeze_a_worker),
    "kill one broker of three": ("kafka", kill_one_broker),
    "restart every broker": ("kafka", restart_every_broker),
    "corrupt record": ("kafka", partial(send, b'{"version":1,"type":"record","body":\xff')),
    "unknown version": ("kafka", partial(send, b'{"version":99,"type":"record","body":{}}')),
    "oversized record": ("kafka", partial(send, b"[" * MAX_VALUE_BYTES)),
    "times years ahead": ("kafka", send_times_years_ahead),
    "oversized line": (None, log_a_huge_line),
    **{f"{sink}: {fault}": (sink, partial(fail_a_sink, sink, fault)) for sink, fault in _SINK_FAULTS},
}


def inject(deployment, chance, rounds, pause, outage):
    """Every sort once in each round; then Kafka is away for `outage` seconds. Returns the number of faults."""
    locks = {needs: threading.Lock() for needs, _ in SORTS.values() if needs}

    def run(name, seed):
        needs, fault = SORTS[name]
        with locks.get(needs, nullcontext()):
            print(f"{datetime.now(UTC):%H:%M:%S} {name}", flush=True)
            fault(deployment, type(chance)(seed))

    for _ in range(rounds):
        with ThreadPoolExecutor(len(SORTS)) as threads:
            begun = []
            for name in chance.sample(list(SORTS), len(SORTS)):
                begun.append(threads.submit(run, name, chance.random()))
                time.sleep(pause)
            for fault in begun:
                fault.result()
    if outage:
        restart_every_broker(deployment, chance, outage)
    return rounds * len(SORTS) + bool(outage)
