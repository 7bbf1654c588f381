"""What measuring waits costs at 100 new pods a second in one cluster: `python -m benchmarks.waits`.

Two real collectors follow one stand-in API server side by side, one with and one without its part in the measuring.
The records then go through the engine, with and without the meter.
"""

import argparse
import asyncio
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch
from urllib.request import urlopen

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

_NODES, _WARMING_SECONDS = 200, 8


def without(owner, name, is_measuring):
    return nullcontext() if is_measuring else patch.object(owner, name, lambda *_: None)


async def collect(kubeconfig, seconds):
    """Returns the cores for 100 pods a second, and the records."""

    async def deliver(record):
        records.append(encode_telemetry(record))

    records, settings = [], LiveSettings(margin_seconds=0)
    collector = Collector(Assignment("busy", find_targets(kubeconfig)[0], settings, {}, [], "UTC", []))
    running = asyncio.create_task(collector.run(deliver))
    await asyncio.sleep(2 * _WARMING_SECONDS)
    began, first = time.process_time(), len(records)
    await asyncio.sleep(seconds)
    running.cancel()
    return (time.process_time() - began) / sum(each.count(b'"bound"') for each in records[first:]) * 100, records


def run_collector(kubeconfig, seconds, is_measuring):
    with without(MissedPods, "see", is_measuring):
        return asyncio.run(collect(kubeconfig, seconds))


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
    parser.add_argument("--seconds", type=int, default=60)
    seconds, port, spawn = parser.parse_args().seconds, free_port(), multiprocessing.get_context("spawn")
    spawn.Process(target=serve, args=(_NODES, port), daemon=True).start()
    wait_until(lambda: is_listening(port), "the stand-in")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(2, spawn) as pool:
        address = f"http://{LOOPBACK}:{port}"
        kubeconfig = str(write_kubeconfig(Path(folder) / "kubeconfig", busy=address))
        runs = {each: pool.submit(run_collector, kubeconfig, seconds, each) for each in (True, False)}
        time.sleep(_WARMING_SECONDS)
        urlopen(f"{address}/control/churn", data=b"").close()
        report("collector", {is_measuring: run.result()[0] for is_measuring, run in runs.items()})
        process(runs[True].result()[1])


if __name__ == "__main__":
    main()
