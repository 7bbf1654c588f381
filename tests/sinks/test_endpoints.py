import pytest

from connectors.errors import UsageError
from connectors.sinks.endpoints import OtlpEndpoint, alertmanager_endpoint, otlp_endpoint

ENDPOINT, PROTOCOL = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_PROTOCOL"
TRACES_ENDPOINT = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"


@pytest.mark.parametrize("url", ["http://am/x", "http://am/x/", "http://am/x/api/v2/alerts"])
def test_the_alerts_path_is_added_once(url):
    assert alertmanager_endpoint(url) == "http://am/x/api/v2/alerts"


@pytest.mark.parametrize("url", ["am:9093", "", "ftp://am", "http://", "http://am:port", "http://[", "http://a..b"])
def test_a_malformed_url_is_refused(url):
    with pytest.raises(UsageError, match="an Alertmanager URL is SCHEME://HOST:PORT"):
        alertmanager_endpoint(url)


@pytest.mark.parametrize(
    ("setting", "variables", "url", "grpc"),
    [
        ("http://c:4318", {}, "http://c:4318/v1/traces", False),
        ("https://c/otlp/v1/traces", {}, "https://c/otlp/v1/traces", False),
        ("http://c:4317", {}, "http://c:4317", True),
        ("http://c:4317", {PROTOCOL: "http/protobuf"}, "http://c:4317/v1/traces", False),
        ("grpc://c:1", {}, "http://c:1", True),
        ("grpcs://c:1", {PROTOCOL: "http/protobuf"}, "https://c:1", True),
        ("http://flag", {ENDPOINT: "http://a", TRACES_ENDPOINT: "http://b"}, "http://flag/v1/traces", False),
        ("http://flag", {"OTEL_SDK_DISABLED": "true"}, "http://flag/v1/traces", False),
        (None, {ENDPOINT: "http://c/base/"}, "http://c/base/v1/traces", False),
        (None, {ENDPOINT: "http://a", TRACES_ENDPOINT: "http://b/exact"}, "http://b/exact", False),
        (None, {ENDPOINT: "c:1", PROTOCOL: "grpc"}, "https://c:1", True),
        (None, {ENDPOINT: "c:1", PROTOCOL: "grpc", "OTEL_EXPORTER_OTLP_INSECURE": "true"}, "http://c:1", True),
    ],
)
def test_the_setting_and_the_standard_variables_choose_the_endpoint(setting, variables, url, grpc):
    assert otlp_endpoint(setting, variables) == OtlpEndpoint(url, grpc)


@pytest.mark.parametrize("switch", [{"OTEL_SDK_DISABLED": "TRUE"}, {"OTEL_TRACES_EXPORTER": "none"}, {ENDPOINT: ""}])
def test_the_variables_can_switch_traces_off(switch):
    assert otlp_endpoint(None, {ENDPOINT: "http://c"} | switch) is None


def test_json_over_http_is_refused_by_name():
    with pytest.raises(UsageError, match="http/json"):
        otlp_endpoint("http://c", {PROTOCOL: "http/json"})
