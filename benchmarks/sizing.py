"""What one worker on a real broker needs for up to 10,000 clusters: `python -m benchmarks.sizing`.

The records of simulated clusters are sent in real time, at the pace of their collectors.
"""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path

from msgspec import structs

from benchmarks.costs import cpu_seconds
from benchmarks.figures import note
from connectors.kafka.telemetry import open_telemetry_writer
from connectors.sources.live.pacing import Pacing
from connectors.sources.settings import LiveSettings
from pipeline.model.records import Record
from tests.services.kafka import Kafka
from tests.services.processes import Children, free_port
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.stream.harness import Stream, scrape

WARM_UP = 40
# The clusters join over this many seconds.
_JOINING = 20


def records_by_second(quiet: int, stuck: int, seconds: int) -> list[list[Record]]:
    """Made beforehand, since the simulation costs as much as the worker."""
    due: list[list[Record]] = [[] for _ in range(WARM_UP + seconds)]
    for index in range(quiet + stuck):
        cluster, joins = Cluster(f"c{index}", replicas=2), 1 + index % _JOINING
        if index < stuck:
            cluster.at(joins + 5, cluster.submit, "web", 20, lines.NO_CPU)
        # The start-up is left out of the pacing, as if it had been long ago.
        pacing = Pacing(LiveSettings().idle_seconds)
        due[joins].append(cluster.run_until(START + joins))
        for second in range(joins + 1, len(due)):
            record = cluster.run_until(START + second)
            if parts := pacing.to_send(record.parts, START + second):
                due[second].append(structs.replace(record, parts=parts))
    return due


async def measure(stream: Stream, quiet: int, stuck: int, seconds: int) -> None:
    due, port = records_by_second(quiet, stuck, seconds), free_port()
    worker = stream.start_worker("--listen", port, tick_seconds=5, snapshot_seconds=10, session_timeout_seconds=15)
    worker.wait_for_log("owns partitions")
    async with open_telemetry_writer(stream.brokers, stream.topics) as writer:
        began = time.monotonic()
        for second, records in enumerate(due):
            if second == WARM_UP:
                cpu, wall = cpu_seconds(worker), time.monotonic()
            await writer.send(*records)
            await asyncio.sleep(began + second + 1 - time.monotonic())
    cores = (cpu_seconds(worker) - cpu) / (time.monotonic() - wall)
    samples = scrape(port)
    behind = sum(map(len, due)) - samples["schedwatch_processed_records_total"]
    megabytes = samples["process_resident_memory_bytes"] / 2**20
    what = f"{quiet:,} quiet and {stuck:,} stuck clusters"
    print(f"{what}: {cores:.3f} cores, {megabytes:.0f} MB, {behind:.0f} records behind", flush=True)
    note(f"{what}, cores", cores)
    note(f"{what}, MB", megabytes)
    worker.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quiet", type=int, default=0, help="how many clusters have no problem")
    parser.add_argument("--stuck", type=int, default=0, help="how many have a workload that does not fit")
    parser.add_argument("--seconds", type=int, default=60)
    options = parser.parse_args()
    runs = [(options.quiet, options.stuck)] if options.quiet or options.stuck else [(1000, 0), (10_000, 0), (0, 1000)]
    with tempfile.TemporaryDirectory(prefix="schedwatch-bench-") as name, Kafka(Path(name) / "kafka") as kafka:
        children = Children(name)
        try:
            for quiet, stuck in runs:
                asyncio.run(measure(Stream(kafka.address, children, partitions=8), quiet, stuck, options.seconds))
        finally:
            children.kill_all()


if __name__ == "__main__":
    main()
