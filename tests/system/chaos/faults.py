"""Each sort of fault. One is a function that does the harm, waits and mends it; many run at once."""

import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial

from msgspec import structs

from connectors.kafka.sending import MAX_VALUE_BYTES, Outgoing
from pipeline.model.records import Event, Heartbeat, Part, Record
from pipeline.model.times import DAY
from pipeline.model.wire import Tick, encode_diagnosis, encode_telemetry
from tests.simulation import lines
from tests.sinks.support import firing
from tests.system.chaos.absurd import Absurdity
from tests.system.chaos.deployment import WORKERS, sign_of_life
from tests.system.chaos.workload import FOLLOWED

# The cluster, or collector, in whose name nonsense is sent.
GLITCH = "glitch"
_PAST_SESSION_TIMEOUT = 9
_YEARS = 5 * 365 * DAY
# Held by whoever takes brokers away, and by whoever needs them in order to do its own harm.
_kafka = threading.Lock()


def kill(kind, deployment, chance):
    name, child = deployment.take(kind, chance)
    child.kill()
    time.sleep(chance.uniform(0, 2))
    child, deadline = deployment.start(name), time.monotonic() + 30
    # One that is only ever killed while it starts would show nothing.
    sign = "owns partitions" if name == "relay" else sign_of_life(name)
    while sign not in child.log and child.running and time.monotonic() < deadline:
        time.sleep(0.3)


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


def repartition(deployment, chance):
    stream = deployment.stream
    with _kafka:
        for name in WORKERS:
            deployment.take(name, chance)[1].stop()
        total = len(stream.describe(stream.topics.telemetry)) + chance.randint(1, 3)
        # A worker that could not say goodbye stays in its group until its session has timed out.
        for _ in range(10):
            if (result := stream.run("repartition", "--partitions", total)).returncode == 0:
                break
        assert result.returncode == 0, result.stderr
        for name in WORKERS:
            deployment.start(name)


def kill_one_broker(deployment, chance):
    with _kafka:
        broker = chance.choice(deployment.kafka.brokers)
        broker.kill()
        time.sleep(chance.uniform(5, 8))
        broker.start()


def restart_every_broker(deployment, chance, seconds=0):
    with _kafka:
        deployment.kafka.kill()
        time.sleep(seconds)
        deployment.kafka.start()


def add_a_partition(role, deployment, chance):
    stream = deployment.stream
    topic = stream.topics.diagnoses if role == "diagnoses" else deployment.shipper.topic
    with _kafka:
        stream.add_partitions(topic, len(stream.describe(topic)) + 1)


def cut_off_the_api_server(deployment, chance):
    deployment.real_cluster.network.cut()
    time.sleep(chance.uniform(1, 5))
    deployment.real_cluster.network.mend()


def stall_the_watches(deployment, chance):
    deployment.real_cluster.network.stall()
    time.sleep(chance.uniform(2, 5))


def restart_the_api_server(deployment, chance):
    deployment.real_cluster.control_plane.apiserver.kill()
    deployment.real_cluster.control_plane.apiserver.start()


def lose_alertmanager(deployment, chance, seconds=0):
    """It keeps alerts only in memory."""
    deployment.alertmanager.kill()
    time.sleep(seconds)
    deployment.alertmanager.start()


def fail_a_sink(sink, fault, deployment, chance):
    deployment.gates[sink].fail(fault)
    time.sleep(chance.uniform(3, 6))
    deployment.gates[sink].mend()


def send(value, deployment, chance):
    topics = deployment.stream.topics
    with _kafka:
        for topic in (topics.telemetry, topics.fleet, topics.diagnoses):
            deployment.stream.write(topic, [Outgoing(value, chance.choice(list(FOLLOWED)))])


def send_absurd_values(deployment, chance):
    stream, absurd = deployment.stream, Absurdity(chance, time.time(), ["problem", "members", "nodes", "workloads"])
    record = Record(cluster=GLITCH, parts=[absurd.make(Part) for _ in range(10)], collector=GLITCH)
    diagnosis = structs.replace(absurd.spoil(firing(), keep=["id"]), cluster=GLITCH)
    with _kafka:
        stream.write(stream.topics.telemetry, [Outgoing(encode_telemetry(record), GLITCH)])
        stream.write(stream.topics.diagnoses, [Outgoing(encode_diagnosis(diagnosis), GLITCH)])


def log_a_huge_line(deployment, chance):
    cluster = chance.choice(list(FOLLOWED))
    deployment.workload.append(cluster, lines.klog(time.time() + FOLLOWED[cluster], "x.go:1] " + "x" * 3_000_000))


def send_times_years_ahead(deployment, chance):
    cluster, future, stream = chance.choice(list(FOLLOWED)), time.time() + _YEARS, deployment.stream
    stamp = datetime.fromtimestamp(future, UTC).isoformat()
    deployment.workload.append(cluster, f"{stamp} stderr F {lines.klog(future, 'x.go:1] from the future')}")
    about = {"source": "events", "kind": "Pod", "namespace": "web", "name": "late", "reporter": None}
    event = Event(**about, reason="Scheduled", message="", first_time=future, time=future)
    with _kafka:
        stream.ship([Record(cluster=cluster, parts=[event, Heartbeat(time=future)], collector=GLITCH)])
        for topic in (stream.topics.telemetry, stream.topics.fleet):
            stream.write(topic, [Outgoing(encode_telemetry(Tick(future)), cluster)])


def _sink_faults(sink):
    return {f"{sink}: {fault}": partial(fail_a_sink, sink, fault) for fault in ("refuse", "hang", "429")}


# The faults of one target come one after another, with a pause of up to so many seconds. All targets run at once.
TARGETS = {
    "collectors": (3, {"kill a collector": partial(kill, "collector")}),
    "relay": (15, {"kill the relay": partial(kill, "relay")}),
    "notifier": (15, {"kill a notifier": partial(kill, "notifier")}),
    "workers": (
        10,
        {
            "kill a worker": partial(kill, "worker"),
            "add and remove a worker": add_and_remove_a_worker,
            "freeze a worker": freeze_a_worker,
        },
    ),
    "brokers": (40, {"kill one broker of three": kill_one_broker, "restart every broker": restart_every_broker}),
    "partitions": (
        40,
        {f"add a partition to the {role}": partial(add_a_partition, role) for role in ("diagnoses", "shipper's topic")},
    ),
    "records": (
        2,
        {
            "corrupt record": partial(send, b'{"version":1,"type":"record","body":\xff'),
            "unknown version": partial(send, b'{"version":99,"type":"record","body":{}}'),
            "oversized record": partial(send, b"[" * MAX_VALUE_BYTES),
            "absurd values": send_absurd_values,
            "times years ahead": send_times_years_ahead,
            "oversized line": log_a_huge_line,
        },
    ),
    "kubernetes": (
        6,
        {
            "kill the API's collector": partial(kill, "api"),
            "cut off the API server": cut_off_the_api_server,
            "stall the watches": stall_the_watches,
            "restart the API server": restart_the_api_server,
        },
    ),
    "alertmanager": (6, _sink_faults("alertmanager") | {"restart Alertmanager": lose_alertmanager}),
    "otlp": (6, _sink_faults("otlp")),
    "webhook": (6, _sink_faults("webhook")),
}
# In the first round of the long form. Kafka is away for longer than a collector may be silent.
_LONG_ONES = {
    "workers": {"repartition": repartition},
    "brokers": {"restart every broker": partial(restart_every_broker, seconds=70)},
    "alertmanager": {"restart Alertmanager": partial(lose_alertmanager, seconds=150)},
}


def inject(deployment, chance, least, *, with_long_ones):
    """Every sort once, and more until there have been `least`. Returns how many there were of each target."""
    counts, unfinished = Counter(), set(TARGETS)

    def is_enough():
        return counts.total() >= least and not unfinished

    def harm(target, own_chance):
        longest_pause, sorts = TARGETS[target]
        due = list((sorts | (_LONG_ONES.get(target, {}) if with_long_ones else {})).items())
        try:
            while True:
                for name, fault in own_chance.sample(due, len(due)):
                    time.sleep(own_chance.uniform(0.3, 1) * (longest_pause if with_long_ones else 2))
                    if is_enough():
                        return
                    print(f"{datetime.now(UTC):%H:%M:%S} {name}", flush=True)
                    fault(deployment, own_chance)
                    counts[target] += 1
                unfinished.discard(target)
                if not least:
                    return
                due = list(sorts.items())
        finally:
            unfinished.discard(target)

    with ThreadPoolExecutor(len(TARGETS)) as threads:
        for running in [threads.submit(harm, target, random.Random(chance.random())) for target in TARGETS]:
            running.result()
    return counts
