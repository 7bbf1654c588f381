"""What a collector costs on a large cluster, and what it costs the API server: `python -m benchmarks.collector`.

The collector is the real one. The cluster is first healthy, then has a pod refused, and then loses a zone.
At last another collector starts, and finds the pod refused already.
"""

import argparse
import asyncio
import multiprocessing
import resource
import sys
import tempfile
import time
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import aiohttp

from benchmarks.figures import note
from connectors.sources.kubernetes.kubeconfig import find_targets
from connectors.sources.live.collector import Assignment, Collector
from connectors.sources.settings import LiveSettings
from pipeline.model.records import Explained, Heartbeat, NodeOutages, PoolCheck
from pipeline.model.wire import encode_telemetry
from tests.services.processes import LOOPBACK, free_port, is_listening, wait_until
from tests.sources.support import write_kubeconfig

# Each watch is renewed twice in this time.
_REST_SECONDS = 2 * LiveSettings().stall_seconds
_PATIENCE_SECONDS = 600
_QUIET_SECONDS = 3


def serve(nodes, port):
    # Not in the collector's process, whose memory is measured.
    import_module("benchmarks.large_cluster").serve(nodes, port)


class Measurement:
    def __init__(self, session, rest_seconds):
        self._session, self._rest_seconds = session, rest_seconds
        self._awaited, self._beats = {}, []

    async def deliver(self, record):
        encode_telemetry(record)
        self._beats += [time.monotonic() for part in record.parts if isinstance(part, Heartbeat)]
        self._awaited = {name: is_it for name, is_it in self._awaited.items() if not any(map(is_it, record.parts))}

    async def until(self, name, action, **awaited):
        """Waits for a part of each kind, and then until nothing more is being listed."""
        self._awaited, self._beats = awaited, []
        cost = await self._cost(action, self._catch_up(name))
        sizes = f"{cost['bytes'] / 1e6:,.0f} MB sent for {cost['JSON'] / 1e6:,.0f} MB of JSON"
        gap = max((later - earlier for earlier, later in pairwise(self._beats)), default=0.0)
        beats = f"heartbeats at most {gap:.1f} s apart"
        self._report(name, f"{cost['requests']:,} requests, {sizes}, {cost['CPU-s']:.1f} CPU-s, {beats}")
        await self._rest(name, cost)

    async def _catch_up(self, name):
        began, waiting = time.monotonic(), set(self._awaited)
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while waiting:
                await asyncio.sleep(0.1)
                for part in waiting - self._awaited.keys():
                    print(f"{name}: {part} after {time.monotonic() - began:.1f} s", flush=True)
                waiting &= self._awaited.keys()
            is_listing = True
            while is_listing:
                is_listing = (await self._cost("count", asyncio.sleep(_QUIET_SECONDS)))["pages"] > 0

    async def _rest(self, name, catching_up):
        seconds = self._rest_seconds
        cost = await self._cost("count", asyncio.sleep(seconds))
        watches = (await self.control("count"))["watches"]
        each_second = f"{cost['requests'] / seconds:.1f} requests and {cost['bytes'] / 1e3 / seconds:,.0f} kB a second"
        cores = cost["CPU-s"] / seconds
        peak = self._report("  then at rest", f"{watches} watches, {each_second}, {cores:.3f} of a core")
        # Work can fall on either side of the awaited record, so only the sums can be compared.
        for unit in ("requests", "bytes", "CPU-s"):
            note(f"{name}, {unit}", catching_up[unit] + cost[unit])
        note(f"{name}, watches", watches)
        note(f"{name}, MB", peak)

    async def _cost(self, action, waiting):
        cpu, before = time.process_time(), await self.control(action)
        await waiting
        after = await self.control("count")
        return {what: after[what] - before[what] for what in after} | {"CPU-s": time.process_time() - cpu}

    async def control(self, action):
        async with self._session.post(f"/control/{action}") as response:
            return await response.json()

    def _report(self, name, figures):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{name}: {figures}; memory at most {peak:.0f} MB", flush=True)
        return peak


async def measure(address, kubeconfig, nodes, rest_seconds, is_restart):
    def is_current(part):
        return isinstance(part, Heartbeat) and not part.catching_up and has_listed()

    def has_listed():
        return collector.api is not None and all(feed.is_current for feed in collector.feeds.open)

    def is_lost_zone(part):
        outages = part.outages if isinstance(part, NodeOutages) else []
        # The zone's cordoned nodes were away already, and stay in an outage of their own.
        return sum(outage.node_count for outage in outages) >= nodes // 3

    # What `collect` loads besides.
    for module in ("schedwatch.cli", "schedwatch.service", "connectors.sources.live.kafka_delivery"):
        import_module(module)
    collector = Collector(Assignment("large", find_targets(kubeconfig)[0], LiveSettings(), {}, [], "UTC", []))
    answers = {
        "explanation": lambda part: isinstance(part, Explained),
        "pools": lambda part: isinstance(part, PoolCheck),
    }
    async with aiohttp.ClientSession(address) as session:
        measurement = Measurement(session, rest_seconds)
        name, awaited = ("Start, with a refused pod", answers) if is_restart else ("Start, healthy", {})
        starting = asyncio.create_task(measurement.until(name, "count", current=is_current, **awaited))
        running = asyncio.create_task(collector.run(measurement.deliver))
        await starting
        if not is_restart:
            await measurement.until("First refused pod", "refuse", **answers)
            await measurement.until("A zone is lost", "lose-zone", outage=is_lost_zone)
            await measurement.control("renew-node-list")
        running.cancel()


def collect(*arguments):
    asyncio.run(measure(*arguments))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--rest", type=float, default=_REST_SECONDS, metavar="SECONDS")
    options = parser.parse_args()
    nodes, port, processes = options.nodes, free_port(), multiprocessing.get_context("spawn")
    processes.Process(target=serve, args=(nodes, port), daemon=True).start()
    wait_until(lambda: is_listening(port), "the stand-in", timeout=_PATIENCE_SECONDS)
    with tempfile.TemporaryDirectory() as folder:
        address = f"http://{LOOPBACK}:{port}"
        kubeconfig = str(write_kubeconfig(Path(folder) / "kubeconfig", large=address))
        for is_restart in (False, True):
            child = processes.Process(target=collect, args=(address, kubeconfig, nodes, options.rest, is_restart))
            child.start()
            child.join()
            if child.exitcode:
                sys.exit(child.exitcode)


if __name__ == "__main__":
    main()
