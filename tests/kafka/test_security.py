"""Every way of logging in, on a real broker."""

import json
import threading
import time
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests

from connectors.errors import UsageError
from connectors.kafka.settings import KafkaSecurity
from schedwatch.settings import load_settings
from tests.kafka.secure_broker import PASSWORD, SESSION_SECONDS, USER, secure_broker, token
from tests.services.processes import LOOPBACK, free_port, is_listening
from tests.sources.relay import shapes
from tests.sources.relay.foreign import Foreign
from tests.sources.relay.incident import log_lines
from tests.stream.harness import Stream, case_paths, diagnose

CASE = case_paths("missing-label-1.34")
TRUSTING = {"ca_file": "{folder}/ca.crt"}
SCRAM = TRUSTING | {"mechanism": "SCRAM-SHA-512", "username": USER}
OAUTH = TRUSTING | {"mechanism": "OAUTHBEARER"}
OAUTH_CLIENT = OAUTH | {"token_url": "{issuer}", "username": USER, "token_scope": "kafka"}


class _Issuer(BaseHTTPRequestHandler):
    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"]))
        is_known = self.headers["Authorization"] == "Basic " + b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        self.send_response(200 if is_known and form == b"grant_type=client_credentials&scope=kafka" else 401)
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": token(), "expires_in": 3600}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def issuer():
    with ThreadingHTTPServer((LOOPBACK, 0), _Issuer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{LOOPBACK}:{server.server_port}/token"
        server.shutdown()


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with secure_broker(tmp_path_factory.mktemp("secure")) as broker:
        (broker.folder / "password").write_bytes(PASSWORD.encode() + b"\r\n")
        (broker.folder / "expired").write_text(token(-10))
        yield broker


@pytest.fixture
def secured(broker, issuer, children):
    """A stream whose commands use the listener, while the test itself reads in plaintext."""

    def secured(listener, security):
        stream = Stream(broker.address, children)
        stream.env["SCHEDWATCH_KAFKA"] = broker.addresses[listener]
        stream.env["SCHEDWATCH_SIGNING_SECRETS"] = "a-secret-of-the-hub-of-this-test"
        for key, value in security.items():
            stream.env[f"SCHEDWATCH_KAFKA_SECURITY_{key.upper()}"] = value.format(folder=broker.folder, issuer=issuer)
        return stream

    return secured


@pytest.fixture(scope="module")
def expected():
    return diagnose("prod", CASE)


@pytest.mark.kafka
@pytest.mark.parametrize(
    ("listener", "security"),
    [
        ("TLS", TRUSTING),
        ("MTLS", TRUSTING | {"cert_file": "{folder}/client.crt", "key_file": "{folder}/client.key"}),
        ("SASL", SCRAM | {"mechanism": "PLAIN", "password": PASSWORD}),
        ("SASL", SCRAM | {"password_file": "{folder}/password"}),
        ("CLEAR", {"mechanism": "SCRAM-SHA-256", "username": USER, "password": PASSWORD}),
        ("OAUTH", OAUTH_CLIENT | {"password": PASSWORD}),
    ],
    ids=["tls", "mtls", "plain", "scram-512", "scram-256", "oauth-client"],
)
def test_collect_process_and_notify_log_in(secured, children, alertmanager, listener, security):
    stream = secured(listener, security)
    name = stream.topics.telemetry.partition(".")[0]
    worker = stream.start_worker()
    notifier = children.schedwatch("notify", "--alertmanager", alertmanager.url, env=stream.env)
    collected = stream.collect(name, CASE)
    notifier.wait_until(lambda: worker.running and alertmanager.alerts(cluster=name), "the alert")
    assert (worker.stop(), notifier.stop()) == (0, 0)
    logs = collected.stderr + worker.log + notifier.log
    assert PASSWORD not in logs
    assert token()[:20] not in logs


@pytest.mark.kafka
def test_serve_and_diagnose_log_in(secured, children):
    stream, port = secured("SASL", SCRAM | {"password": PASSWORD}), free_port()
    stream.start_worker()
    server = children.schedwatch("serve", "--listen", port, env=stream.env)
    stream.collect("secured", CASE)
    replay = stream.run("diagnose", "--kafka", stream.env["SCHEDWATCH_KAFKA"], "--cluster", "secured")
    assert (replay.returncode, "ingress-nginx" in replay.stdout) == (0, True), replay.stderr
    url = f"http://{LOOPBACK}:{port}/"
    server.wait_until(lambda: is_listening(port) and "secured" in requests.get(url).text, "the cluster on the page")


@pytest.mark.kafka
def test_the_relay_logs_in_to_another_kafka_than_its_own(broker, stream, children):
    foreign = Foreign(stream, children, home=Stream(broker.address, children))
    foreign.write(*map(shapes.vector, log_lines("missing-label-1.34")))
    login = {f"kafka_security_{key}": value.format(folder=broker.folder) for key, value in SCRAM.items()}
    relay = foreign.start_relay(kafka=broker.addresses["SASL"], kafka_security_password=PASSWORD, **login)
    relay.wait_until(foreign.committed, "the commit")
    assert {record.cluster for record in foreign.relayed()} == {shapes.CLUSTER}


@pytest.mark.kafka
def test_a_worker_goes_on_with_the_renewed_token_once_the_first_has_expired(secured, expected, tmp_path):
    path = tmp_path / "token"
    path.write_text(token() + "\n")
    stream = secured("OAUTH", OAUTH | {"token_file": str(path)})
    worker = stream.start_worker()
    worker.wait_for_log("owns partitions")
    # Every connection is made again with a token that will soon be no good.
    path.write_text(token(2 * SESSION_SECONDS))
    time.sleep(2 * SESSION_SECONDS + 2)
    path.write_text(token())
    stream.collect("prod", CASE)
    stream.wait_for_diagnoses(worker, expected)


@pytest.mark.kafka
@pytest.mark.parametrize(
    ("listener", "security", "status", "advice"),
    [
        ("TLS", {}, 3, "check that kafka_security has the TLS"),
        ("TLS", {"ca_file": "{folder}/other-ca.crt"}, 3, "its certificate is not trusted"),
        ("TLS", {"tls": "true"}, 3, "its certificate is not trusted"),
        ("MTLS", TRUSTING, 3, "certificate"),
        ("SASL", TRUSTING, 3, "kafka_security"),
        ("SASL", SCRAM | {"password": "wrong-" + PASSWORD}, 3, "refused the credentials"),
        ("SASL", SCRAM | {"mechanism": "SCRAM-SHA-256", "password": PASSWORD}, 3, "does not offer the mechanism"),
        ("OAUTH", OAUTH | {"token_file": "{folder}/expired"}, 3, "kafka_security"),
        ("OAUTH", OAUTH_CLIENT | {"password": "wrong-" + PASSWORD}, 3, "token_url gave no token: HTTP 401"),
        ("SASL", SCRAM | {"password_file": "{folder}/absent"}, 2, "absent: No such file"),
        ("TLS", {"ca_file": "{folder}/password"}, 2, "not a certificate in PEM form"),
        ("MTLS", {"cert_file": "{folder}/client.crt", "key_file": "{folder}/ca.key"}, 2, "with its unencrypted key"),
    ],
)
def test_a_refusal_is_one_line_that_names_the_cause_and_no_secret(secured, listener, security, status, advice):
    result = secured(listener, security).run("collect", "--cluster", "prod", *CASE)
    line, *others = result.stderr.splitlines()
    assert (result.returncode, advice in line, others) == (status, True, []), result.stderr
    assert PASSWORD not in line
    assert token()[:20] not in line


@pytest.mark.parametrize(
    ("security", "advice"),
    [
        ({"password": PASSWORD}, "needs a mechanism"),
        ({"mechanism": "PLAIN", "password": PASSWORD}, "PLAIN needs username"),
        ({"mechanism": "OAUTHBEARER"}, "token_file or token_url"),
        ({"key_file": "client.key"}, "needs cert_file"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(security, advice):
    with pytest.raises(UsageError, match=advice) as refusal:
        load_settings(None, kafka_security=security)
    assert PASSWORD not in str(refusal.value)


def test_printed_settings_hold_no_password():
    assert PASSWORD not in repr(KafkaSecurity(tls=True, mechanism="PLAIN", username=USER, password=PASSWORD))
