"""What one worker on a real broker needs for 10, 100 and 1,000 clusters: `python -m benchmarks.sizing`.

Simulated clusters report once a second, in real time, as collectors do. One in ten has a workload that does not fit.
"""

import asyncio
import tempfile
import time
from pathlib import Path

from benchmarks.stream import cpu_seconds
from connectors.kafka.telemetry import open_telemetry_writer
from tests.services.kafka import Kafka
from tests.services.processes import Children, free_port
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.stream.harness import Stream, scrape

WARM_UP, MEASURED = 15, 60


async def measure(stream: Stream, count: int) -> None:
    port = free_port()
    worker = stream.start_worker("--listen", port, tick_seconds=5, snapshot_seconds=10, session_timeout_seconds=15)
    worker.wait_for_log("owns partitions")
    clusters = [Cluster(f"c{index}", replicas=2) for index in range(count)]
    for cluster in clusters[::10]:
        cluster.at(5, cluster.submit, "web", 20, lines.NO_CPU)
    async with open_telemetry_writer(stream.brokers, stream.topics) as writer:
        began = time.monotonic()
        for second in range(1, WARM_UP + MEASURED + 1):
            if second == WARM_UP:
                cpu, wall = cpu_seconds(worker), time.monotonic()
            await writer.send(*(cluster.run_until(START + second) for cluster in clusters))
            await asyncio.sleep(began + second - time.monotonic())
    cores = (cpu_seconds(worker) - cpu) / (time.monotonic() - wall)
    samples = scrape(port)
    behind = count * (WARM_UP + MEASURED) - samples["schedwatch_processed_records_total"]
    megabytes = samples["process_resident_memory_bytes"] / 2**20
    print(f"{count:5,} clusters: {cores:.3f} cores, {megabytes:.0f} MB, {behind:.0f} records behind", flush=True)
    worker.stop()


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="schedwatch-bench-") as name, Kafka(Path(name) / "kafka") as kafka:
        children = Children(name)
        try:
            for count in (10, 100, 1000):
                asyncio.run(measure(Stream(kafka.address, children, partitions=8), count))
        finally:
            children.kill_all()


if __name__ == "__main__":
    main()
