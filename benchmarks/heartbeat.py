"""A heartbeat that changes nothing, from a cluster with 20,000 refused pods in 5,000 workloads.

python -m benchmarks.heartbeat

It runs a worker's partition in this process, with a heartbeat every second of a simulated clock, so that the cost of
its snapshots counts too. Each checkout measures itself with this same file.
"""

import asyncio
import dataclasses
import json
import subprocess
import sys
import time
from types import SimpleNamespace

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
    known = {field.name for field in dataclasses.fields(partition_module.PartitionContext)}
    context = partition_module.PartitionContext(**{key: value for key, value in settings.items() if key in known})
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
    seconds = int(sys.argv[1])
    spent = await run(range(SETTLING + 1, SETTLING + seconds + 1))
    print(json.dumps([spent / seconds, sink.snapshot_bytes / seconds]))


def main():
    from benchmarks.release import environment_for, released_checkout
    from tests.services.processes import CHECKOUT

    costs = {}
    # The first release does the same every ten seconds, so less of it is enough.
    for name, checkout, seconds in (("0.1.0", released_checkout(), 30), ("now", CHECKOUT, MEASURED)):
        command = [sys.executable, __file__, str(seconds)]
        costs[name] = json.loads(subprocess.check_output(command, env=environment_for(checkout)))
        print(f"{name:6} {1000 * costs[name][0]:7.1f} CPU-ms a heartbeat, {costs[name][1] / 1000:7.1f} kB of snapshots")
    print(f"{costs['0.1.0'][0] / costs['now'][0]:.0f} times less CPU")


if __name__ == "__main__":
    asyncio.run(measure()) if sys.argv[1:] else main()
