import asyncio
import sys

import pytest

from connectors.errors import ServiceError, UsageError
from connectors.sinks.settings import SinkSettings
from schedwatch.delivery import deliver_once
from schedwatch.settings import Settings
from tests.services.alertmanager import Alertmanager
from tests.services.cache import run
from tests.services.processes import CHECKOUT
from tests.sinks.support import StandIn, closed_url, deliver_live, eventually, firing, resolved


@pytest.fixture
def other_stand_in():
    server = StandIn()
    yield server
    server.close()


def test_with_no_sink_no_client_is_imported():
    script = (
        "import sys, schedwatch.commands.notify, schedwatch.delivery as delivery;"
        "delivery.deliver_once([], delivery.Settings());"
        "print(*{'aiohttp', 'aiokafka', 'asyncio', 'grpc', 'opentelemetry', 'requests'} & set(sys.modules))"
    )
    assert run(sys.executable, "-c", script, cwd=CHECKOUT).split() == []


def test_every_sink_is_tried_and_those_that_failed_are_named_without_their_secrets(stand_in, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.5")
    down = closed_url()
    with_secrets = down.replace("//", "//user:hunter2@") + "?key=hunter2"
    with pytest.raises(ServiceError) as raised:
        deliver_once([firing()], Settings(alertmanager=[with_secrets, stand_in.url], otlp=with_secrets))
    alerts, traces = str(raised.value).split("; ")
    assert alerts.startswith(f"cannot reach Alertmanager at {down}: ")
    assert traces.startswith(f"cannot reach OTLP at {down}/v1/traces: ")
    assert "refused" in alerts
    assert "refused" in traces
    assert "hunter2" not in alerts + traces
    assert len(stand_in.alerts()) == 1


def test_an_unreachable_grpc_receiver_is_named(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.5")
    with pytest.raises(ServiceError, match=r"cannot reach OTLP/gRPC at .*(UNAVAILABLE|DEADLINE_EXCEEDED)"):
        deliver_once([firing()], Settings(otlp=closed_url().replace("http:", "grpc:")))
    assert caplog.text == ""


def test_credentials_in_the_url_are_sent_as_basic_authentication(stand_in):
    deliver_once([firing()], Settings(alertmanager=[stand_in.url.replace("//", "//a:b@")]))
    assert stand_in.requests[0][1]["Authorization"] == "Basic YTpi"


def test_a_bad_variable_is_a_usage_error(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "rar")
    with pytest.raises(UsageError, match="rar"):
        deliver_once([firing()], Settings(otlp=closed_url().replace("http:", "grpc:")))


@pytest.mark.parametrize("fault", ["hangs", "fails"])
def test_a_sink_that_is_away_delays_no_other_and_catches_up(stand_in, other_stand_in, fault):
    traces, alerts = stand_in, other_stand_in
    if fault == "hangs":
        traces.is_awake.clear()
    else:
        traces.status = 503

    async def source():
        yield firing()
        await eventually(lambda: traces.requests)
        yield firing()
        await eventually(lambda: len(alerts.alerts()) == 2)
        assert traces.accepted == []
        traces.status = 200
        traces.is_awake.set()
        await eventually(lambda: len(traces.spans()) >= 2)

    asyncio.run(deliver_live(source(), Settings(alertmanager=[alerts.url], otlp=traces.url)))
    assert len({span.span_id for span in traces.spans()}) == 4


def test_when_the_source_ends_the_spans_that_were_held_back_are_sent(stand_in):
    still_open, ended = firing(), resolved(firing())

    async def source():
        yield still_open
        yield ended

    asyncio.run(deliver_live(source(), Settings(otlp=stand_in.url)))
    assert {still_open.id, ended.id} <= {span.span_id.hex() for span in stand_in.spans()}


def test_a_live_backlog_is_bounded_by_dropping_the_oldest_and_saying_so(stand_in, caplog):
    stand_in.status = 503
    diagnoses = [firing() for _ in range(100)]

    async def source():
        for diagnosis in diagnoses[:5]:
            yield diagnosis
        await eventually(lambda: stand_in.requests)
        for diagnosis in diagnoses[5:]:
            yield diagnosis
        stand_in.status = 200

    asyncio.run(deliver_live(source(), Settings(otlp=stand_in.url, sinks=SinkSettings(backlog=5))))
    kept = {diagnosis.trace_id for diagnosis in diagnoses[:5] + diagnoses[-5:]}
    assert {span.trace_id.hex() for span in stand_in.spans()} == kept
    assert "revisions dropped so far: 64" in caplog.text


def test_a_failure_of_the_source_is_raised_as_it_is(stand_in):
    async def source():
        yield firing()
        raise UsageError("no such context")

    with pytest.raises(UsageError, match="no such context"):
        asyncio.run(deliver_live(source(), Settings(alertmanager=[stand_in.url])))


@pytest.mark.kafka
def test_every_instance_gets_the_alert_and_one_that_restarts_gets_it_again(alertmanager, tmp_path):
    diagnosis = firing()

    async def source():
        yield diagnosis
        await eventually(lambda: second.alerts() and alertmanager.alerts(cluster=diagnosis.cluster))
        second.kill()
        await asyncio.to_thread(second.start)
        await eventually(second.alerts)

    with Alertmanager(tmp_path) as second:
        settings = Settings(alertmanager=[alertmanager.url, second.url], sinks=SinkSettings(resend_seconds=1))
        asyncio.run(deliver_live(source(), settings))
        assert [alert["annotations"]["id"] for alert in second.alerts()] == [diagnosis.id]
