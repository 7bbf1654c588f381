"""What measuring waits costs at 100 new pods a second in one cluster: `python -m benchmarks.waits`.

The real collector follows a stand-in API server, by turns with and without its part in the measuring. Its records then
go through the engine, with and without the meter.
"""

import argparse
import asyncio
import multiprocessing
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import aiohttp

from benchmarks.collector import serve
from benchmarks.figures import note
from connectors.sources.kubernetes.kubeconfig import find_targets
from connectors.sources.kubernetes.missed_pods import MissedPods
from connectors.sources.live.collector import Assignment, Collector
from connectors.sources.settings import LiveSettings
from pipeline.engine import LocalEngine
from pipeline.engine.cluster import ClusterEngine
from pipeline.model.policy import FleetPolicy
from pipeline.model.wire import decode_telemetry, encode_telemetry
from tests.services.processes import LOOPBACK, free_port, is_listening, wait_until
from tests.sources.support import write_kubeconfig

_NODES, _TURN_SECONDS = 200, 5


def without(owner, name, is_measuring):
    return nullcontext() if is_measuring else patch.object(owner, name, lambda *_: None)


async def collect(address, kubeconfig, rounds):
    """Returns the records. The costs are for each pod, since a turn can hold a second's pods more or less."""

    async def deliver(record):
        records.append(encode_telemetry(record))

    records, cpu, pods = [], {True: 0.0, False: 0.0}, {True: 0, False: 0}
    collector = Collector(Assignment("busy", find_targets(kubeconfig)[0], LiveSettings(), {}, [], "UTC", []))
    running = asyncio.create_task(collector.run(deliver))
    await asyncio.sleep(_TURN_SECONDS)
    async with aiohttp.ClientSession(address) as session:
        await session.post("/control/churn")
    await asyncio.sleep(2 * _TURN_SECONDS)
    for is_measuring in (True, False, False, True) * rounds:
        with without(MissedPods, "see", is_measuring):
            began, first = time.process_time(), len(records)
            await asyncio.sleep(_TURN_SECONDS)
            cpu[is_measuring] += time.process_time() - began
        pods[is_measuring] += sum(each.count(b'"bound"') for each in records[first:])
    running.cancel()
    report("collector", {turn: cpu[turn] / pods[turn] * 100 for turn in cpu})
    return records


def process(records):
    cores = {}
    for is_measuring in (True, False) * 3:
        with without(ClusterEngine, "_meter", is_measuring):
            engine, began = LocalEngine(FleetPolicy()), time.process_time()
            for record in records:
                engine.apply(decode_telemetry(record))
            used = (time.process_time() - began) / sum(each.count(b'"bound"') for each in records) * 100
        cores[is_measuring] = min(used, cores.get(is_measuring, used))
        assert bool(engine.wait_samples()) == is_measuring
    report("engine", cores)


def report(name, cores):
    print(f"{name}: {cores[True]:.4f} of a core, {cores[True] / cores[False]:.2f} times that without measuring")
    note(f"{name}, cores", cores[True])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4)
    rounds, port = parser.parse_args().rounds, free_port()
    multiprocessing.get_context("spawn").Process(target=serve, args=(_NODES, port), daemon=True).start()
    wait_until(lambda: is_listening(port), "the stand-in")
    with tempfile.TemporaryDirectory() as folder:
        address = f"http://{LOOPBACK}:{port}"
        kubeconfig = str(write_kubeconfig(Path(folder) / "kubeconfig", busy=address))
        process(asyncio.run(collect(address, kubeconfig, rounds)))


if __name__ == "__main__":
    main()
