"""`collect` on a real broker, beside the OpenTelemetry Collector: `python -m benchmarks.collect`.

Each figure is the CPU time of a whole process for a busy scheduler's log, the best of runs that take turns.
"""

import argparse
import asyncio
import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import yaml
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from benchmarks.costs import cpu_seconds
from benchmarks.figures import note
from connectors.kafka.topics import ensure_topic
from tests.services.kafka import Kafka
from tests.services.processes import Children, free_port, is_listening, wait_until
from tests.services.shippers import install_collector
from tests.stream.harness import Stream, scrape
from tests.workload import busy_log

_PEER = "OpenTelemetry Collector, filelog to Kafka"


class Taken(NamedTuple):
    cpu: float
    wall: float = 0.0


class Shippers:
    def __init__(self, folder, address, children, lines):
        self._folder, self._address, self._children, self._lines = folder, address, children, lines
        self._log = folder / "scheduler.log"
        with self._log.open("w") as file:
            file.writelines(busy_log(lines))

    def saved(self):
        before = os.times()
        child = self._collect(self._log)
        assert child.process.wait() == 0, child.log
        return Taken(sum(os.times()[2:4]) - sum(before[2:4]))

    def followed(self):
        (path := self._folder / "followed.log").write_bytes(b"")
        port = free_port()
        child = self._collect("--no-api", "--log-file", path, "--listen", port)
        child.wait_until(lambda: is_listening(port) and scrape(port)["schedwatch_sent_records_total"], "a heartbeat")
        began = time.monotonic()
        path.write_bytes(self._log.read_bytes())
        wait_until(lambda: scrape(port)["schedwatch_sent_lines_total"] >= self._lines, timeout=600, interval=0.5)
        taken = Taken(cpu_seconds(child), time.monotonic() - began)
        child.stop()
        return taken

    def peer(self):
        stream = Stream(self._address, self._children)
        topic = stream.topics.telemetry
        asyncio.run(ensure_topic(stream.brokers, stream.topics, "telemetry"))
        exporter = {"brokers": [self._address], "logs": {"topic": topic}, "producer": {"compression": "zstd"}}
        config = {
            "receivers": {"filelog": {"include": [str(self._log)], "start_at": "beginning"}},
            "processors": {"batch": {"send_batch_size": 1000, "send_batch_max_size": 1000}},
            "exporters": {"kafka": exporter | {"sending_queue": {"block_on_overflow": True}}},
            "service": {
                "pipelines": {"logs": {"receivers": ["filelog"], "processors": ["batch"], "exporters": ["kafka"]}},
                "telemetry": {"metrics": {"level": "none"}},
            },
        }
        (path := self._folder / "otelcol.yaml").write_text(yaml.safe_dump(config))
        child = self._children.start(install_collector(), "--config", path)

        def is_idle():
            before = cpu_seconds(child)
            time.sleep(2)
            return cpu_seconds(child) - before < 0.05

        def shipped():
            requests = (ExportLogsServiceRequest.FromString(record.value) for record in stream.read(topic))
            scopes = (scope for request in requests for logs in request.resource_logs for scope in logs.scope_logs)
            return sum(len(scope.log_records) for scope in scopes)

        child.wait_until(lambda: is_idle() and shipped() >= self._lines, "every line", timeout=600)
        taken = Taken(cpu_seconds(child))
        child.stop()
        return taken

    def _collect(self, *arguments):
        env = Stream(self._address, self._children).env
        return self._children.schedwatch("collect", "--cluster", "bench", *arguments, env=env)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--kafka", metavar="HOST:PORT", help="a broker that runs already")
    parser.add_argument("--alone", action="store_true", help="leave out the OpenTelemetry Collector")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="schedwatch-bench-")))
        address = options.kafka or stack.enter_context(Kafka(folder / "kafka")).address
        stack.callback((children := Children(folder)).kill_all)
        shippers = Shippers(folder, address, children, options.lines)
        runs = {} if options.alone else {_PEER: shippers.peer}
        runs |= {"collect PATH": shippers.saved, "collect --log-file": shippers.followed}
        rounds = [{name: run() for name, run in runs.items()} for _ in range(options.rounds)]
    best = {name: min(taken[name] for taken in rounds) for name in runs}
    for name, (cpu, wall) in best.items():
        pace = f"; {options.lines / wall:,.0f} lines a second" if wall else ""
        beside = "" if options.alone else f", {best[_PEER].cpu / cpu:.2f}x"
        print(f"{name}: {options.lines / cpu:,.0f} lines per CPU-second{beside}{pace}")
        note(f"{name}, CPU-s", cpu)


if __name__ == "__main__":
    main()
