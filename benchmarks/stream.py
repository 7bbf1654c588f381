"""`process` on a real broker beside its baseline, and the time from a line to its diagnosis.

python -m benchmarks.stream [process] [workers] [latency]
"""

import argparse
import asyncio
import re
import signal
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from benchmarks.costs import cpu_seconds
from benchmarks.figures import note
from connectors.kafka.sending import Outgoing
from connectors.kafka.topics import ensure_topic, partition_of
from pipeline.model.records import Heartbeat, LogText, Record
from pipeline.model.wire import decode_diagnosis
from pipeline.parse.klog import Calendar
from schedwatch.inputs import SavedInput
from schedwatch.settings import Settings
from tests.services.kafka import Kafka
from tests.services.processes import CHECKOUT, Children, free_port, is_listening, wait_until
from tests.simulation import lines as wording
from tests.stream.harness import Stream, owned_partitions, scrape
from tests.workload import busy_log

LINES = 1_000_000
BASELINE_LINES = 150_000
ONE_CLUSTER_A_PARTITION = {partition_of(name, 8): name for name in map("cluster-{}".format, range(100))}.values()
_WRITTEN_IN = Calendar(datetime(2026, 3, 2, tzinfo=UTC).timestamp())
# The defaults, where the tests' harness has shorter ones. A paused worker must keep its partitions.
_WORKER = {"tick_seconds": 5, "snapshot_seconds": 10, "session_timeout_seconds": 90}


def live_records(lines, cluster, size):
    for start in range(0, len(lines), size):
        batch = lines[start : start + size]
        now = _WRITTEN_IN.time_of_stamp(batch[-1][:21])
        log = LogText(source="scheduler", text="".join(batch), origin="log", position=start, near=now)
        yield Record(cluster=cluster, parts=[log, Heartbeat(time=now, covers=["logs"])], collector="bench")


class Bench:
    def __init__(self, folder, kafka, children, options):
        self._folder, self._kafka, self._children, self._options = folder, kafka, children, options
        self._lines = list(busy_log(LINES))
        self._log = folder / "scheduler.log"
        self._log.write_text("".join(self._lines))

    def process(self):
        if baseline := not self._options.alone and self._idle_faust():
            report("A Faust agent that does nothing, one line a record", baseline)
        saved = SavedInput([str(self._log)], Settings(year=2026), "bench").records()
        for name, records, total in [
            ("saved input", saved, LINES),
            ("live, 1,000 lines a record", live_records(self._lines, "bench", 1000), LINES),
            ("live, 20 lines a record", live_records(self._lines[:200_000], "bench", 20), 200_000),
        ]:
            report(f"process, {name}", total / self._drain(records, total)[0], baseline)

    def workers(self):
        names = ONE_CLUSTER_A_PARTITION
        share, rates = self._lines[: LINES // 2], []
        for workers in (1, 2):
            records = (record for name in names for record in live_records(share, name, 1000))
            cpu, wall = self._drain(records, len(share) * len(names), workers)
            rates.append(len(share) * len(names) / wall)
            print(f"{workers} worker(s): {rates[-1]:,.0f} lines/s, using {cpu / wall:.2f} cores")
        print(f"Two workers beside one: {rates[1] / rates[0]:.2f}x")

    def latency(self):
        if not (rate := self._options.rate):
            full = self._flow(rate=None)
            print(f"Full load, from eight followed files through one worker: {full:,.0f} lines/s")
            rate = full / 2
        delays = sorted(self._flow(rate))
        median, p99 = statistics.median(delays), delays[len(delays) * 99 // 100]
        print(f"Line to diagnosis at {rate:,.0f} lines/s: median {median:.2f} s, p99 {p99:.2f} s")
        note("line to diagnosis, median s", median)

    def _stream(self):
        return Stream(self._kafka.address, self._children, partitions=8)

    def _start_workers(self, stream, how_many):
        ports = [free_port() for _ in range(how_many)]
        workers = [stream.start_worker("--listen", port, **_WORKER) for port in ports]

        def is_shared():
            owned = list(map(owned_partitions, workers))
            return all(owned) and sum(map(len, owned)) == 9

        wait_until(is_shared, "the workers")
        return workers, lambda: sum(scrape(port)["schedwatch_processed_lines_total"] for port in ports)

    def _drain(self, records, total, how_many=1):
        """The CPU and wall seconds that workers take over a backlog, once they have started."""
        stream, records = self._stream(), list(records)
        workers, processed = self._start_workers(stream, how_many)
        for worker in workers:
            worker.process.send_signal(signal.SIGSTOP)
        stream.ship(records)
        cpu, wall = sum(map(cpu_seconds, workers)), time.monotonic()
        for worker in workers:
            worker.process.send_signal(signal.SIGCONT)
        wait_until(lambda: processed() >= total, timeout=600, interval=0.5)
        taken = sum(map(cpu_seconds, workers)) - cpu, time.monotonic() - wall
        for worker in workers:
            worker.stop()
        return taken

    def _idle_faust(self):
        stream = self._stream()
        asyncio.run(ensure_topic(stream.brokers, stream.topics, "telemetry"))
        stream.write(
            stream.topics.telemetry, [Outgoing(line.encode(), "bench") for line in self._lines[:BASELINE_LINES]]
        )
        arguments = self._kafka.address, stream.topics.telemetry, BASELINE_LINES
        agent = self._children.start(
            sys.executable, "-m", "benchmarks.idle_faust", *arguments, env={"PYTHONPATH": str(CHECKOUT)}
        )
        agent.wait_for_log("cpu=", timeout=600)
        return BASELINE_LINES / float(re.search(r"cpu=(\S+)", agent.log)[1])

    def _follow(self, stream, path):
        path.write_bytes(b"")
        port, options = free_port(), ("--no-api", "--cluster", path.stem, "--log-file", path)
        collector = self._children.schedwatch("collect", *options, "--listen", port, env=stream.env)
        collector.wait_until(
            lambda: is_listening(port) and scrape(port)["schedwatch_sent_records_total"], "a heartbeat"
        )
        return collector, port

    def _flow(self, rate):
        """With no rate, the most lines a second that get through. With one, each probe's seconds to its diagnosis."""
        stream = self._stream()
        [worker], processed = self._start_workers(stream, 1)
        paths = [self._folder / f"{name}.log" for name in ONE_CLUSTER_A_PARTITION]
        collectors = [self._follow(stream, path)[0] for path in paths]
        # Lines are stamped as they are written, a hundred at a time.
        pieces = [["", *(line[21:] for line in self._lines[at : at + 100])] for at in range(0, LINES // 4, 100)]
        written, started, probes = 0, time.time(), {}
        with ExitStack() as opened:
            logs = [opened.enter_context(path.open("a", buffering=1)) for path in paths]
            for step in count():
                now = time.time()
                stamp = wording.klog(now, "")[:21]
                while written < (rate * (now - started) if rate else 2 * LINES):
                    turn, log = divmod(written // 100, len(logs))
                    logs[log].write(stamp.join(pieces[turn % len(pieces)]))
                    written += 100
                if not rate or len(probes) == self._options.probes:
                    break
                if step % 5 == 4:
                    probes[f"probe{step}x"] = now
                    pod = f'pod="probes/probe{step}x-7d9c8b6f54-bcdfg" err="{wording.NO_MATCH}"'
                    refusal = f'schedule_one.go:1055] "Unable to schedule pod; no fit; waiting" {pod}'
                    logs[step % len(logs)].write(wording.klog(now, refusal))
                time.sleep(0.02)
        wait_until(lambda: processed() >= written + len(probes), timeout=600, interval=0.5)
        throughput = written / (time.time() - started)
        time.sleep(2)
        for child in (*collectors, worker):
            child.stop()
        if not rate:
            return throughput
        records = reversed(stream.read(stream.topics.diagnoses))
        first = {decode_diagnosis(record.value).subject.name: record.timestamp / 1000 for record in records}
        return [first[name] - at for name, at in probes.items()]


def report(name, rate, baseline=None):
    print(f"{name}: {rate:,.0f} lines per CPU-second" + (f", {rate / baseline:.1f}x" if baseline else ""), flush=True)
    note(f"{name}, CPU-µs a line", 1e6 / rate)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=["process", "workers", "latency"])
    parser.add_argument("--probes", type=int, default=300, help="how many lines are timed to their diagnosis")
    parser.add_argument("--rate", type=int, help="the lines a second beside them. Default: half of the full load")
    parser.add_argument("--alone", action="store_true", help="leave out the Faust agent that does nothing")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="schedwatch-bench-") as name, Kafka(Path(name) / "kafka") as kafka:
        children = Children(name)
        try:
            bench = Bench(Path(name), kafka, children, options)
            for row in options.rows:
                getattr(bench, row)()
        finally:
            children.kill_all()


if __name__ == "__main__":
    main()
