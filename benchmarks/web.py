"""What the fleet page costs its server at 1,000 clusters, with 1,000 open diagnoses and a full history."""

import asyncio
import time
import zlib
from concurrent.futures import ProcessPoolExecutor, wait
from multiprocessing import get_context
from statistics import median

import aiohttp

from benchmarks.figures import note
from pipeline.model.digest import ClusterProfile
from tests.sinks.support import firing, resolved
from tests.web.support import Site

CLUSTERS, REQUESTS, BROWSERS, SECONDS = 1000, 20, 50, 15


async def browse(url, ids):
    """Returns how long each page and each probe took. The browsers ask at the same moments, which is the worst."""
    paths = ["", "", "", "?q=region-{}", "?cluster=cluster-{}", "?incident={id}"]
    async with aiohttp.ClientSession(url) as session:

        async def ask(path, pause, times):
            for _ in range(int(SECONDS / pause)):
                began = time.monotonic()
                async with session.get(f"/{path}", raise_for_status=True) as response:
                    await response.read()
                times.append(time.monotonic() - began)
                await asyncio.sleep(pause)

        pages, probes = [], []
        browsers = (ask(paths[n % len(paths)].format(n % 20, id=ids[n]), 3, pages) for n in range(BROWSERS))
        await asyncio.gather(ask("healthz", 0.1, probes), *browsers)
    return pages, probes


def run_browsers(url, ids):
    return asyncio.run(browse(url, ids))


def with_browsers(site):
    """They are in a process of their own, while the board changes twenty times a second."""
    ids = [incident.root.id for incident in site.board.incidents()[:BROWSERS]]
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        browsing = process.submit(run_browsers, site.url, ids)
        while not wait([browsing], 0.05).done:
            site.add(resolved(firing()))
    pages, probes = browsing.result()
    figures = {"page, median": median(pages), "page, slowest": max(pages), "/healthz, slowest": max(probes)}
    for name, seconds in figures.items():
        print(f"{BROWSERS} browsers: {name:18} {seconds * 1000:5.0f} ms")
        note(f"{BROWSERS} browsers: {name}, ms", seconds * 1000)


def main():
    with Site() as site:
        for number in range(CLUSTERS):
            name = f"cluster-{number}"
            site.board.add_profile(ClusterProfile(cluster=name, labels={"region": f"region-{number % 20}"}))
            for diagnosis in (firing(cluster=name), *(resolved(firing(cluster=name)) for _ in range(5))):
                site.board.add(diagnosis)
        for path in ("", "?q=region-7", "?cluster=cluster-7", "api/v1/clusters"):
            began = time.process_time()
            for _ in range(REQUESTS):
                # Each request finds the board changed.
                site.add(resolved(firing()))
                body = site.get(path).content
            milliseconds = (time.process_time() - began) / REQUESTS * 1000
            kilobytes = len(zlib.compress(body)) / 1000
            print(f"/{path:20} {milliseconds:4.0f} ms of CPU, {kilobytes:3.0f} kB compressed")
            note(f"/{path}, CPU-ms", milliseconds)
            note(f"/{path}, kB", kilobytes)
        with_browsers(site)


if __name__ == "__main__":
    main()
