"""The proxy variables, and how the sinks get through a proxy and trust a private authority."""

import gzip
import ssl
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import add_TraceServiceServicer_to_server

from connectors.errors import ServiceError
from connectors.proxies import proxy_for
from schedwatch.delivery import deliver_once
from schedwatch.settings import Settings
from tests.services.processes import LOOPBACK
from tests.sinks.support import closed_url, firing
from tests.sources.kubernetes.network import PROXIED_HOST, https_server

SINKS = {
    "alertmanager": lambda url: Settings(alertmanager=[url]),
    "webhook": lambda url: Settings(webhook=[url]),
    "otlp": lambda url: Settings(otlp=url),
}


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("10.0.0.0/8", ["10.96.0.1:6443"], ["11.0.0.1", "ten.test", "[fd00::1]"]),
        ("a.test, 10.96.0.1/12", ["10.100.2.3"], ["10.112.0.1"]),
        ("fd00::/8", ["[fd00::1]:6443"], ["[fe00::1]", "10.0.0.1"]),
        ("10.0.0.1,fd00::1", ["10.0.0.1:1", "[fd00:0::1]"], ["110.0.0.1"]),
        ("10.0.0.1:6443,[fd00::1]:443", ["10.0.0.1:6443", "[fd00::1]"], ["10.0.0.1", "[fd00::1]:6443"]),
        ("Corp.test", ["corp.test", "API.corp.test:6443"], ["evilcorp.test"]),
        (".corp.test,*.svc", ["api.corp.test", "am.monitoring.svc"], ["corp.test"]),
        ("corp.test:6443", ["api.corp.test:6443"], ["api.corp.test"]),
        ("a.test,*", ["b.test", "10.0.0.1"], []),
        (",:80,10.0.0.0/99", ["localhost:1", "127.0.0.2", "[::1]"], ["a.test", "10.0.0.1"]),
    ],
)
def test_no_proxy_means_what_it_means_to_kubectl(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    found = {host: proxy_for(f"https://{host}/path") for host in [*direct, *proxied]}
    assert found == dict.fromkeys(direct) | dict.fromkeys(proxied, "http://proxy.test:3128")
    assert proxy_for("http://plain.test") is None


@pytest.mark.parametrize("sink", SINKS)
def test_each_sink_goes_through_the_proxy_and_trusts_an_intermediate(monkeypatch, netrc, chain, server, proxy, sink):
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", "//user:secret@"))
    monkeypatch.setenv("SSL_CERT_FILE", str(chain / "intermediate.crt"))
    deliver_once([firing()], SINKS[sink](server.proxied_url))
    assert proxy.requests[0].path == f"{PROXIED_HOST}:{server.server_port}"
    assert proxy.requests[0].headers["Proxy-Authorization"] == "Basic " + b64encode(b"user:secret").decode()
    [request] = server.requests
    assert (request.headers["Authorization"], request.headers["Proxy-Authorization"]) == (None, None)


def test_a_proxy_that_is_away_is_named_without_its_password(monkeypatch, server):
    monkeypatch.setenv("HTTPS_PROXY", closed_url().replace("//", "//user:secret@"))
    with pytest.raises(ServiceError, match=r"through the proxy: connection refused$") as failure:
        deliver_once([firing()], Settings(webhook=[server.proxied_url]))
    assert "secret" not in str(failure.value)


@pytest.mark.parametrize("sink", SINKS)
def test_an_unknown_authority_is_not_trusted(server, sink):
    with pytest.raises(ServiceError, match="certificate verify failed"):
        deliver_once([firing()], SINKS[sink](server.url))


def set_otlp_certificates(monkeypatch, chain, authority):
    files = {"CERTIFICATE": authority, "TRACES_CLIENT_CERTIFICATE": "client.crt", "CLIENT_KEY": "client.key"}
    for name, file in files.items():
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", str(chain / file))
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20abc")


def test_otlp_over_http_takes_the_standard_variables(monkeypatch, chain):
    set_otlp_certificates(monkeypatch, chain, "intermediate.crt")
    with https_server(chain, ssl.CERT_REQUIRED) as server:
        deliver_once([diagnosis := firing()], Settings(otlp=server.url))
    [request] = server.requests
    assert (request.headers["Authorization"], request.headers["Content-Encoding"]) == ("Bearer abc", "gzip")
    assert bytes.fromhex(diagnosis.trace_id) in gzip.decompress(request.body)


def test_otlp_over_grpc_takes_them_too_and_goes_through_the_proxy(monkeypatch, chain, proxy):
    def export(_, context):
        seen.append(dict(context.invocation_metadata())["authorization"])
        return ExportTraceServiceResponse()

    seen, receiver = [], grpc.server(ThreadPoolExecutor(1))
    add_TraceServiceServicer_to_server(SimpleNamespace(Export=export), receiver)
    pem = {path.name: path.read_bytes() for path in chain.iterdir()}
    own = [(pem["server.key"], pem["server.crt"] + pem["intermediate.crt"])]
    credentials = grpc.ssl_server_credentials(own, pem["root.crt"] + pem["intermediate.crt"], require_client_auth=True)
    port = receiver.add_secure_port(f"{LOOPBACK}:0", credentials)
    receiver.start()
    set_otlp_certificates(monkeypatch, chain, "root.crt")
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    try:
        deliver_once([firing()], Settings(otlp=f"grpcs://{PROXIED_HOST}:{port}"))
    finally:
        receiver.stop(None).wait()
    assert (seen, proxy.requests[0].path) == (["Bearer abc"], f"{PROXIED_HOST}:{port}")
