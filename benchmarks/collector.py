"""What a collector costs on a large cluster, and what it costs the API server: `python -m benchmarks.collector`.

The collector is the real one. The cluster is first healthy, then has a pod refused, and then loses a zone.
"""

import argparse
import asyncio
import multiprocessing
import resource
import tempfile
import time
from importlib import import_module
from pathlib import Path

import aiohttp

from benchmarks.figures import note
from connectors.sources.kubernetes.kubeconfig import find_targets
from connectors.sources.live.collector import Assignment, Collector
from connectors.sources.settings import LiveSettings
from pipeline.model.records import Explained, Heartbeat, NodeOutages
from pipeline.model.wire import encode_telemetry
from tests.services.processes import LOOPBACK, free_port, is_listening, wait_until
from tests.sources.support import write_kubeconfig

# Each watch is renewed twice in this time.
_REST_SECONDS = 2 * LiveSettings().stall_seconds
_PATIENCE_SECONDS = 600


def serve(nodes, port):
    # Not in the collector's process, whose memory is measured.
    import_module("benchmarks.large_cluster").serve(nodes, port)


class Measurement:
    def __init__(self, session, rest_seconds):
        self._session, self._rest_seconds = session, rest_seconds
        self._awaited, self._has_come = None, asyncio.Event()

    async def deliver(self, record):
        encode_telemetry(record)
        if self._awaited and any(map(self._awaited, record.parts)):
            self._has_come.set()

    async def until(self, name, action, awaited):
        self._awaited = awaited
        self._has_come.clear()
        requests, size, _, cpu = await self._cost(action, asyncio.wait_for(self._has_come.wait(), _PATIENCE_SECONDS))
        self._report(name, f"{requests:,} requests, {size / 1e6:,.0f} MB, {cpu:.1f} CPU-s")
        await self._rest(name, requests, size, cpu)

    async def _rest(self, name, *catching_up):
        seconds = self._rest_seconds
        requests, size, watches, cpu = await self._cost("count", asyncio.sleep(seconds))
        each_second = f"{requests / seconds:.1f} requests and {size / 1e3 / seconds:,.0f} kB a second"
        peak = self._report("  then at rest", f"{watches} watches, {each_second}, {cpu / seconds:.3f} of a core")
        # Work can fall on either side of the awaited record, so only the sums can be compared.
        for unit, *amounts in zip(("requests", "bytes", "CPU-s"), catching_up, (requests, size, cpu), strict=True):
            note(f"{name}, {unit}", sum(amounts))
        note(f"{name}, watches", watches)
        note(f"{name}, MB", peak)

    async def _cost(self, action, waiting):
        cpu, before = time.process_time(), await self._control(action)
        await waiting
        after = await self._control("count")
        requests, size = (after[what] - before[what] for what in ("requests", "bytes"))
        return requests, size, after["watches"], time.process_time() - cpu

    async def _control(self, action):
        async with self._session.post(f"/control/{action}") as response:
            return await response.json()

    def _report(self, name, figures):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{name}: {figures}; memory at most {peak:.0f} MB", flush=True)
        return peak


async def measure(address, kubeconfig, nodes, rest_seconds):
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
    async with aiohttp.ClientSession(address) as session:
        measurement = Measurement(session, rest_seconds)
        starting = asyncio.create_task(measurement.until("Start, healthy", "count", is_current))
        running = asyncio.create_task(collector.run(measurement.deliver))
        await starting
        await measurement.until("First refused pod", "refuse", lambda part: isinstance(part, Explained))
        await measurement.until("A zone is lost", "lose-zone", is_lost_zone)
        running.cancel()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--rest", type=float, default=_REST_SECONDS, metavar="SECONDS")
    options = parser.parse_args()
    nodes, port = options.nodes, free_port()
    server = multiprocessing.get_context("spawn").Process(target=serve, args=(nodes, port), daemon=True)
    server.start()
    wait_until(lambda: is_listening(port), "the stand-in", timeout=120)
    with tempfile.TemporaryDirectory() as folder:
        address = f"http://{LOOPBACK}:{port}"
        kubeconfig = write_kubeconfig(Path(folder) / "kubeconfig", large=address)
        asyncio.run(measure(address, str(kubeconfig), nodes, options.rest))


if __name__ == "__main__":
    main()
