"""How late a quiet cluster's diagnosis is while another on its partition has 20,000 pods refused.

python -m benchmarks.neighbour [SECONDS ...]

The burst is sent in real time, five records a second as a collector sends them: over 20 s, over 2 s, and all at once.
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.figures import note
from connectors.kafka.telemetry import open_telemetry_writer
from pipeline.model.wire import decode_diagnosis
from tests.services.kafka import Kafka
from tests.services.processes import Children, wait_until
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.stream.harness import Stream

WORKLOADS, REPLICAS = 5_000, 4
_STEP = 0.2
_AFTERWARDS = 10


def records_by_step(seconds):
    """What comes before the burst, and what at each step. At every fifth, the quiet cluster has a workload refused."""
    busy, quiet = Cluster("busy"), Cluster("quiet")
    quiet.submit("earlier", 1, lines.NO_CPU)
    before = [cluster.run_until(START + 4) for cluster in (busy, quiet)]
    steps, due = round(seconds / _STEP), []
    for step in range(steps + round(_AFTERWARDS / _STEP)):
        if step >= steps and step % 5 != 4:
            due.append([])
            continue
        for index in range(step, WORKLOADS, steps) if step < steps else ():
            busy.submit(f"app{index}x", REPLICAS, lines.NO_CPU)
        busy.schedule()
        if step % 5 == 4:
            quiet.submit(f"probe{step}x", 1, lines.NO_CPU)
            quiet.schedule()
        records = [cluster.run_until(START + 5 + step * _STEP) for cluster in (busy, quiet)]
        beat = records[0].parts[-1]
        beat.pending_is_partial, beat.pending = len(beat.pending) > 2000, dict(list(beat.pending.items())[:2000])
        due.append(records)
    return before, due


async def send(stream, due):
    sent = {}
    async with open_telemetry_writer(stream.brokers, stream.topics) as writer:
        began = time.monotonic()
        for step, records in enumerate(due):
            await writer.send(*records)
            if step % 5 == 4:
                sent[f"probe{step}x"] = time.time()
            await asyncio.sleep(began + (step + 1) * _STEP - time.monotonic())
    return sent


def longest_delay(stream, before, due):
    worker = stream.start_worker(tick_seconds=5, snapshot_seconds=10, session_timeout_seconds=90)
    stream.ship(before)
    worker.wait_until(stream.diagnoses, "the worker")
    sent = asyncio.run(send(stream, due))

    def first_seen():
        time.sleep(5)
        records = (record for record in reversed(stream.read(stream.topics.diagnoses)) if b"probe" in record.value)
        first = {decode_diagnosis(record.value).subject.name: record.timestamp / 1000 for record in records}
        return first if sent.keys() <= first.keys() else None

    first = wait_until(first_seen, "every probe", timeout=600)
    worker.kill()
    return max(first[name] - at for name, at in sent.items())


def main():
    with tempfile.TemporaryDirectory(prefix="schedwatch-bench-") as name, Kafka(Path(name) / "kafka") as kafka:
        children = Children(name)
        try:
            for seconds in list(map(float, sys.argv[1:])) or (20, 2, _STEP):
                delay = longest_delay(Stream(kafka.address, children, partitions=1), *records_by_step(seconds))
                print(f"burst over {seconds:4g} s: at most {delay:.2f} s late", flush=True)
                note(f"longest delay beside a burst over {seconds:g} s, s", delay)
        finally:
            children.kill_all()


if __name__ == "__main__":
    main()
