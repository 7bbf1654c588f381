"""The webhook, OTLP log records, and the filter that every sink has."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import grpc
import msgspec
import pytest
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2_grpc
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest, ExportLogsServiceResponse

from connectors.errors import ServiceError, UsageError
from connectors.sinks.base import SinkError, SinkRejectedError
from connectors.sinks.endpoints import otlp_endpoint
from connectors.sinks.filtering import Selection
from connectors.sinks.settings import SinkFilter, SinkSettings
from connectors.sinks.webhook import WebhookSink
from pipeline.fleet.report import watchdog
from schedwatch.delivery import deliver_once, try_sinks
from schedwatch.settings import Settings
from tests.commands.running import RECORDED, run
from tests.services.processes import LOOPBACK
from tests.sinks.support import at, closed_url, deliver_live, eventually, firing, resolved, revised


def settings_of(**values):
    return msgspec.convert(values, Settings)


def posted(server, path="/"):
    return [json.loads(body) for where, _, body in server.requests if where == path]


def log_records(requests):
    resources = [resource for request in requests for resource in request.resource_logs]
    return [record for resource in resources for scope in resource.scope_logs for record in scope.log_records]


def test_a_webhook_gets_what_the_json_format_prints(stand_in, monkeypatch):
    monkeypatch.setenv("SCHEDWATCH_SINKS_WEBHOOK_HEADERS", "Authorization=Bearer abc=")
    outcome = run("diagnose", RECORDED / "no-leader-1.34", "--format=json", "--webhook", stand_in.url)
    assert posted(stand_in) == outcome.diagnoses != []
    headers, first = stand_in.requests[0][1], outcome.diagnoses[0]
    assert headers["Authorization"] == "Bearer abc="
    assert headers["Idempotency-Key"] == f"{first['id']}-{first['revision']}"


def test_a_webhook_that_was_away_gets_only_the_newest_revision_of_each(drive, stand_in):
    driver = drive(lambda: WebhookSink(stand_in.url, SinkSettings()))
    ended, lasting = firing(), firing()
    stand_in.status = 503
    with pytest.raises(SinkError, match="answered 503"):
        driver.deliver(ended, lasting)
    stand_in.status = 200
    driver.deliver(resolved(ended))
    got = [(body["id"], body["state"]) for body in map(json.loads, stand_in.accepted)]
    assert got == [(ended.id, "resolved"), (lasting.id, "firing")]


def test_what_a_webhook_calls_invalid_does_not_hold_up_the_rest(drive, stand_in):
    driver = drive(lambda: WebhookSink(stand_in.url, SinkSettings()))
    stand_in.status = 422
    with pytest.raises(SinkRejectedError):
        driver.deliver(firing(), firing())
    assert (len(stand_in.requests), driver.sink.backlog) == (2, 0)


@pytest.mark.parametrize(
    ("url", "error"), [("{down}/hook/hunter2?key=hunter2", ServiceError), ("hook/hunter2", UsageError)]
)
def test_the_path_of_a_webhook_is_never_shown(url, error):
    with pytest.raises(error, match="webhook") as raised:
        deliver_once([firing()], Settings(webhook=[url.format(down=closed_url())]))
    assert "hunter2" not in str(raised.value)


def test_each_revision_is_a_log_record_in_its_trace_and_an_outage_loses_none(stand_in):
    diagnosis = firing(severity="critical")
    stand_in.status = 503

    async def source():
        yield diagnosis
        await eventually(lambda: stand_in.requests)
        yield resolved(diagnosis)
        stand_in.status = 200
        await eventually(lambda: stand_in.accepted)

    asyncio.run(deliver_live(source(), settings_of(sinks={"otlp_logs": stand_in.url})))
    opened, ended = log_records(map(ExportLogsServiceRequest.FromString, stand_in.accepted))
    assert {path for path, _, _ in stand_in.requests} == {"/v1/logs"}
    assert (opened.trace_id.hex(), opened.span_id.hex()) == (diagnosis.trace_id, diagnosis.id)
    assert (opened.severity_text, opened.severity_number, ended.severity_text) == ("critical", 17, "info")
    assert (opened.body.string_value, ended.time_unix_nano) == (
        diagnosis.summary,
        int(at(60).timestamp() * 1000) * 10**6,
    )
    assert {pair.key: pair.value.string_value for pair in ended.attributes}["schedwatch.resolution"] == "recovered"


def test_log_records_also_travel_by_grpc():
    class Receiver(logs_service_pb2_grpc.LogsServiceServicer):
        def Export(self, request, _):
            requests.append(request)
            return ExportLogsServiceResponse()

    requests, server = [], grpc.server(ThreadPoolExecutor(1))
    logs_service_pb2_grpc.add_LogsServiceServicer_to_server(Receiver(), server)
    port = server.add_insecure_port(f"{LOOPBACK}:0")
    server.start()
    try:
        deliver_once([firing()], settings_of(sinks={"otlp_logs": f"grpc://{LOOPBACK}:{port}"}))
    finally:
        server.stop(None)
    assert [record.event_name for record in log_records(requests)] == ["schedwatch.diagnosis"]


@pytest.mark.parametrize(
    ("variables", "url"),
    [
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://c"}, None),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://c", "OTEL_LOGS_EXPORTER": "otlp"}, "http://c/v1/logs"),
        ({"OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": "http://c/exact"}, "http://c/exact"),
        ({"OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": "http://c/exact", "OTEL_LOGS_EXPORTER": "none"}, None),
    ],
)
def test_log_records_are_sent_only_when_asked_for(variables, url):
    assert getattr(otlp_endpoint(None, variables, "logs"), "url", None) == url


@pytest.mark.parametrize(
    ("wanted", "is_taken"),
    [
        ({"min_severity": "warning", "clusters": ("prod-*",), "labels": {"team": "s*"}, "namespaces": ("shop",)}, True),
        ({"min_severity": "critical"}, False),
        ({"kinds": ("rbac_denied",)}, False),
        ({"clusters": ("test-*",)}, False),
        ({"namespaces": ("batch",)}, False),
        ({"labels": {"team": "data"}}, False),
    ],
)
def test_all_of_a_filter_must_hold(wanted, is_taken):
    diagnosis = firing(cluster="prod-1", labels={"team": "shop"})
    assert Selection(SinkFilter(**wanted), with_watchdog=False).takes(diagnosis) == is_taken


def test_what_was_selected_is_followed_to_its_end_and_an_incident_goes_by_its_members():
    selection, diagnosis = (
        Selection(SinkFilter(labels={"team": "shop"}), with_watchdog=False),
        firing(labels={"team": "shop"}),
    )
    assert [selection.takes(each) for each in (diagnosis, resolved(revised(diagnosis, labels={})))] == [True, True]
    incident = firing(cluster=None, kind="fleet_incident", facts={"clusters": ["test-1", "prod-1"]})
    assert Selection(SinkFilter(clusters=("prod-*",)), with_watchdog=False).takes(incident)


def test_each_sink_has_a_filter_of_its_own(stand_in):
    everything, urgent, switch = (f"{stand_in.url}/{name}" for name in ("all", "urgent", "switch"))
    filters = {
        "by_url": {urgent: {"min_severity": "critical"}, switch: {"kinds": ["watchdog"]}},
        "traces": {"kinds": ["none"]},
    }
    mild, severe, alive = firing(), firing(peak_severity="critical"), watchdog(1, at(0).timestamp())
    deliver_once(
        [mild, severe, alive],
        settings_of(webhook=[everything, urgent, switch], otlp=stand_in.url, sinks={"filters": filters}),
    )
    ids = {path: [body["id"] for body in posted(stand_in, path)] for path, _, _ in stand_in.requests}
    assert ids == {"/all": [mild.id, severe.id], "/urgent": [severe.id], "/switch": [alive.id]}

    with pytest.raises(UsageError, match="by_url"):
        deliver_once([mild], settings_of(webhook=[everything], sinks={"filters": filters}))


def test_trying_the_sinks_delivers_nothing(stand_in):
    settings = Settings(alertmanager=[stand_in.url], webhook=[stand_in.url, closed_url()])
    outcomes = list(asyncio.run(try_sinks(settings)).values())
    assert [outcome and "connection refused" in outcome for outcome in outcomes] == [None, None, True]
    assert stand_in.accepted == [b"[]"]
