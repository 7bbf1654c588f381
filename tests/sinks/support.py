"""Diagnoses to deliver, and a stand-in server for the faults that the real services will not show on demand."""

import asyncio
import json
import secrets
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from msgspec.structs import replace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from connectors.tasks import run_until_one_ends
from pipeline.model.diagnosis import Diagnosis, Evidence, Fix, Subject
from schedwatch.delivery import live_delivery
from tests.services.processes import LOOPBACK, free_port, wait_until

START = datetime(2024, 3, 1, 12, 0, 0, 250_000, UTC)


def at(seconds):
    return START + timedelta(seconds=seconds)


def firing(**changes):
    """A diagnosis that is alerting, with a cluster, an id and a trace of its own."""
    diagnosis = Diagnosis(
        id=secrets.token_hex(8),
        revision=1,
        cluster=f"cluster-{secrets.token_hex(4)}",
        scheduler="default-scheduler",
        labels={},
        kind="failed_scheduling",
        cause="node_selector",
        state="firing",
        resolution=None,
        superseded_by=None,
        severity="warning",
        peak_severity="warning",
        alerting=True,
        confidence="confirmed",
        subject=Subject("Deployment", "shop", "web"),
        started_at=at(0),
        updated_at=at(40),
        ended_at=None,
        summary="2 pods of shop/web match no node.",
        facts={"pod_count": 2, "pods": ["web-1", "web-2"], "nodes_total": 3, "reasons": {"node_selector": 3}},
        evidence=[Evidence(at(1), "events.json", 7, "0/3 nodes are available")],
        fixes=[Fix("Label a node.", command="kubectl label nodes worker-1 disk=ssd")],
        caused_by=None,
        trace_id=secrets.token_hex(16),
    )
    return replace(diagnosis, **changes)


def revised(diagnosis, **changes):
    return replace(diagnosis, revision=diagnosis.revision + 1, **changes)


def resolved(diagnosis, ended_at=None):
    ended_at = ended_at or at(60)
    ending = {"state": "resolved", "resolution": "recovered", "alerting": False}
    return revised(diagnosis, **ending, ended_at=ended_at, updated_at=ended_at)


def consequence(cause, /, **changes):
    return firing(cluster=cause.cluster, trace_id=cause.trace_id, caused_by=cause.id, alerting=False, **changes)


def closed_url():
    return f"http://{LOOPBACK}:{free_port()}"


async def eventually(condition, what="the condition"):
    return await asyncio.to_thread(wait_until, condition, what)


class Driver:
    """Runs one sink from synchronous code, on a clock that the test moves."""

    def __init__(self, runner, make_sink, now):
        async def make():
            return make_sink()

        self._runner = runner
        self.sink = runner.run(make())
        self.now = now

    def deliver(self, *diagnoses, after=0):
        self.now += after
        for diagnosis in diagnoses:
            self.sink.accept(diagnosis, self.now)
        self._runner.run(self.sink.flush(self.now))

    def restore(self, *diagnoses):
        for diagnosis in diagnoses:
            self.sink.restore(diagnosis, self.now)

    def take_over(self, *diagnoses):
        self.sink.take_over(self.now)
        self.deliver(*diagnoses)

    def keep_alive(self, after):
        self.now += after
        self._runner.run(self.sink.keep_alive(self.now))


class StandIn:
    """Answers every POST with `status` and `answer`, once `is_awake` is set."""

    def __init__(self):
        self.status, self.answer, self.headers = 200, b"", {}
        self.is_awake = threading.Event()
        self.is_awake.set()
        # The (path, headers, body) of every request, and the bodies of those that it accepted.
        self.requests, self.accepted = [], []
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                status = stand_in.status
                stand_in.requests.append((self.path, self.headers, body))
                stand_in.is_awake.wait()
                if status == 200:
                    stand_in.accepted.append(body)
                self.send_response(status)
                for name, value in {"Location": "/login", **stand_in.headers}.items():
                    self.send_header(name, value)
                self.send_header("Content-Length", str(len(stand_in.answer)))
                self.end_headers()
                self.wfile.write(stand_in.answer)

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            def handle_error(self, *_):
                """A client that has given up closes its connection before the answer."""

        self._server = Server((LOOPBACK, 0), Handler)
        self.url = f"http://{LOOPBACK}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def alerts(self):
        return [alert for body in self.accepted for alert in json.loads(body)]

    def every_span(self):
        resources = [
            item for body in self.accepted for item in ExportTraceServiceRequest.FromString(body).resource_spans
        ]
        return [span for resource in resources for scope in resource.scope_spans for span in scope.spans]

    def spans(self):
        """Those that describe a diagnosis, and not one of its workloads or moments."""
        return [span for span in self.every_span() if any(each.key == "schedwatch.summary" for each in span.attributes)]

    def span_names(self):
        return [span.name.removeprefix("failed_scheduling/") for span in self.spans()]

    def close(self):
        self.is_awake.set()
        self._server.shutdown()
        self._server.server_close()


async def deliver_live(source, settings):
    async def feed(delivery):
        async for diagnosis in source:
            delivery.put(diagnosis, 0)

    async with live_delivery(settings) as delivery:
        await run_until_one_ends(feed(delivery), delivery.run())
