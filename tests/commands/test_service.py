"""Probes, metrics and the log of a long-running command."""

import asyncio
import json
import re
import socket
import subprocess
import sys

import pytest
import requests
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from connectors.errors import UsageError
from connectors.kafka.connection import open_consumer
from pipeline.health import Health
from pipeline.metrics import lines_in
from schedwatch.service import Service, listen_address, listening
from tests.services.processes import CHECKOUT, LOOPBACK, free_port
from tests.stream.harness import records_of, run_schedwatch, scrape


def test_the_probes_follow_progress_and_not_the_process_being_alive():
    async def probe():
        now, service, application = [0.0], Service(), web.Application()
        service.health = Health(lambda: now[0])
        application.add_routes(service.routes())
        async with TestClient(TestServer(application)) as client:

            async def statuses():
                return (await client.get("/healthz")).status, (await client.get("/readyz")).status

            assert await statuses() == (200, 503)
            service.health.ready = True
            service.health.progressed("reading", again_within=10)
            assert await statuses() == (200, 200)
            now[0] = 11
            assert await statuses() == (503, 503)
            assert await (await client.get("/healthz")).text() == "no progress: reading\n"
            service.health.progressed("reading")
            service.stop.set()
            assert await statuses() == (200, 503)

    asyncio.run(probe())


@pytest.mark.parametrize(
    ("text", "address"),
    [("9090", (LOOPBACK, 9090)), (":1", (LOOPBACK, 1)), ("0.0.0.0:80", ("0.0.0.0", 80)), ("[::1]:80", ("::1", 80))],
)
def test_an_address_is_loopback_unless_a_host_is_named(text, address):
    assert listen_address(text) == address


@pytest.mark.parametrize("text", ["host", "http://host:80", "host:0", "host:65536"])
def test_a_malformed_address_is_wrong_usage(text):
    with pytest.raises(UsageError, match="HOST:PORT"):
        listen_address(text)


def test_a_star_listens_on_ipv4_and_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")

    async def connect(port):
        async with listening(web.Application(), f"*:{port}"):
            for host in (LOOPBACK, "::1"):
                (await asyncio.open_connection(host, port))[1].close()

    asyncio.run(connect(free_port()))


def test_a_stray_cancellation_is_a_failure_and_no_clean_stop():
    async def job():
        raise asyncio.CancelledError

    async def run():
        await Service().until_stopped(job())

    with pytest.raises(RuntimeError, match="nobody asked it to stop"):
        asyncio.run(run())


@pytest.mark.kafka
def test_a_kafka_client_that_raises_a_cancellation_as_it_stops_does_not_end_its_user(stream):
    async def use():
        async def stop_and_raise():
            await stop()
            raise asyncio.CancelledError

        async with open_consumer(stream.brokers) as consumer:
            stop, consumer.stop = consumer.stop, stop_and_raise
        return "went on"

    assert asyncio.run(use()) == "went on"


def test_a_port_in_use_is_one_line():
    with socket.create_server((LOOPBACK, free_port())) as taken:
        port = taken.getsockname()[1]
        result = run_schedwatch("process", "--kafka", f"{LOOPBACK}:{free_port()}", "--listen", port)
    assert (result.returncode, result.stderr) == (2, f"schedwatch: cannot listen on {port}: Address already in use\n")


def test_a_log_entry_is_one_line_whatever_it_quotes():
    text = 'a "pod"\nlevel=ERROR \x1b[31m'
    script = f"import logging, schedwatch.logs as l; l.start_logging(); logging.getLogger('pipeline').info({text!r})"
    log = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=CHECKOUT).stderr
    entry = re.fullmatch(r'time=\S+Z level=INFO logger=pipeline msg=("[ -~]*")\n', log)
    assert json.loads(entry[1]) == text


@pytest.mark.kafka
def test_a_worker_is_ready_and_counts_what_it_has_done(stream):
    records = records_of("missing-label-1.34", "prod")
    stream.send(b"junk", *records)
    port = free_port()
    worker = stream.start_worker("--listen", port)
    worker.wait_for_log("owns partitions")
    telemetry = stream.topics.telemetry
    expected = {
        "schedwatch_processed_records_total": len(records),
        "schedwatch_processed_lines_total": sum(map(lines_in, records)),
        f'schedwatch_unreadable_records_total{{topic="{telemetry}"}}': 1,
        f'schedwatch_lag_records{{partition="0",topic="{telemetry}"}}': 0,
        'schedwatch_open_diagnoses{cluster="prod",kind="failed_scheduling",severity="warning"}': 1,
    }
    worker.wait_until(lambda: expected.items() <= scrape(port).items(), "the metrics")
    assert [requests.get(f"http://{LOOPBACK}:{port}/{probe}").status_code for probe in ("healthz", "readyz")] == [
        200
    ] * 2
    assert worker.stop() == 0
    assert all(line.startswith("time=") for line in worker.log.splitlines())
