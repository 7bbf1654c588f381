"""A heartbeat that changes nothing, from a cluster with 20,000 refused pods in 5,000 workloads.

python -m benchmarks.heartbeat

It runs a worker's partition in this process, with a heartbeat every second of a simulated clock, so that the cost of
its snapshots counts too.
"""

import asyncio
import time
from types import SimpleNamespace

from benchmarks.figures import note
from pipeline.model import wire
from pipeline.model.policy import FleetPolicy
from pipeline.stream import partition as partition_module
from pipeline.stream.ports import Source, Stored
from pipeline.stream.stages import Clusters
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster

WORKLOADS, REPLICAS = 5_000, 4
SETTLING, MEASURED = 120, 300


class Discarding:
    """In place of the publisher and the snapshot store."""

    snapshot_bytes = 0

    async def put(self, _output):
        pass

    async def flush(self):
        pass

    async def save(self, _partition, snapshot):
        self.snapshot_bytes += len(snapshot)


async def measure():
    cluster, sink, clock = Cluster(), Discarding(), SimpleNamespace(now=START)
    simulated = {"monotonic": lambda: clock.now, "time": lambda: clock.now}
    partition_module.time = SimpleNamespace(**simulated, thread_time=time.thread_time, perf_counter=time.thread_time)
    settings = {"stage": Clusters, "topics": None, "publisher": sink, "snapshots": sink, "policy": FleetPolicy()}
    settings |= {"partitions": 1, "snapshot_seconds": 10.0, "repeat_seconds": 3600.0}
    context = partition_module.PartitionContext(**settings)
    partition = partition_module.Partition(Source("telemetry", 0), context, None, 0)
    for index in range(WORKLOADS):
        cluster.at(5, cluster.submit, f"app{index}x", REPLICAS, lines.NO_CPU)

    async def run(seconds):
        """The CPU time of the worker alone."""
        spent = 0.0
        for second in seconds:
            clock.now = START + second
            record = cluster.run_until(clock.now)
            # As a collector does.
            beat = record.parts[-1]
            beat.pending_is_partial, beat.pending = len(beat.pending) > 2000, dict(list(beat.pending.items())[:2000])
            stored = Stored(partition.next_offset, clock.now, wire.encode_telemetry(record))
            began = time.process_time()
            await partition.accept(stored, lambda: True)
            spent += time.process_time() - began
        return spent

    await run(range(10, SETTLING + 1, 10))
    sink.snapshot_bytes = 0
    milliseconds = 1000 * await run(range(SETTLING + 1, SETTLING + MEASURED + 1)) / MEASURED
    kilobytes = sink.snapshot_bytes / 1000 / MEASURED
    print(f"{milliseconds:.1f} CPU-ms a heartbeat, {kilobytes:.1f} kB of snapshots")
    note("a heartbeat, CPU-ms", milliseconds)
    note("its snapshots, kB", kilobytes)


if __name__ == "__main__":
    asyncio.run(measure())
