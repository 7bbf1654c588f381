"""The engine's memory for 1,000 clusters over a simulated week: `python -m benchmarks.memory [CLUSTERS] [DAYS]`.

The process also holds the simulated clusters, and the libraries that a worker loads. To make a week affordable, a
cluster reports only around what happens to it, and once an hour otherwise.
"""

import random
import sys
import time
from importlib import import_module
from pathlib import Path

import msgspec

from benchmarks.figures import note
from pipeline.engine import Engine
from pipeline.model.policy import FleetPolicy, Policy
from pipeline.model.times import DAY, HOUR
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster, Replica

# Of each cluster's hours, the share in which something happens.
EVENTFUL = 0.25
_PACE = 10
_EVENT_LASTS = 150


def happen(cluster: Cluster, rng: random.Random) -> None:
    """New pods, workloads and log sources every time, as it is names that make state grow."""
    match rng.randrange(4):
        case 0:
            cluster.interrupt_api_server(rng.choice([5, 40]))
        case 1:
            replica = rng.choice(cluster.replicas)
            cluster.stop(replica)
            # Once its last words have been shipped, under the old name.
            cluster.after(_PACE, rename, replica, f"kube-system/kube-scheduler-{rng.getrandbits(32):x}")
            cluster.after(_PACE + 1, cluster.start, replica)
        case _:
            pods = cluster.submit(f"app{rng.getrandbits(32):x}", rng.randint(1, 40), lines.NO_CPU)
            cluster.after(rng.uniform(10, 100), cluster.make_room, pods)


def rename(replica: Replica, name: str) -> None:
    replica.name, replica.position = name, 0


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


def main(count: int, days: int) -> None:
    import_module("pipeline.stream.worker")
    rng = random.Random(1)
    clusters = [Cluster(f"c{index}", replicas=2, calm_pace=HOUR) for index in range(count)]
    engine, spent = Engine(FleetPolicy(Policy(gap_hold=DAY))), 0.0
    for hour in range(days * 24):
        for cluster in clusters:
            is_eventful = rng.random() < EVENTFUL
            if is_eventful:
                cluster.at(hour * HOUR + 5, happen, cluster, rng)
            for second in range(_PACE, _EVENT_LASTS if is_eventful else _PACE + 1, _PACE):
                record, began = cluster.run_until(START + hour * HOUR + second), time.process_time()
                engine.apply(record)
                spent += time.process_time() - began
        engine.tick(START + hour * HOUR + _EVENT_LASTS)
        if hour % 24 == 23:
            state = len(msgspec.json.encode(engine.state)) / 2**20
            print(f"day {hour // 24 + 1}: {resident_megabytes():.0f} MB resident, {state:.1f} MB of state as JSON")
    note("resident at the end, MB", resident_megabytes())
    note("state as JSON, MB", state)
    note("applying the records, CPU-s", spent)


if __name__ == "__main__":
    main(*(int(sys.argv[n]) if len(sys.argv) > n else default for n, default in ((1, 1000), (2, 7))))
