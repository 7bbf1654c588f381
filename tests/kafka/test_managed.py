"""What managed services ask of a client, on a real broker that is given their rules."""

import os
import sys
from pathlib import Path

import pytest

from tests.kafka.test_topics import config
from tests.services import kafka
from tests.services.cache import require, run
from tests.services.processes import CHECKOUT
from tests.sources.kubernetes.network import make_chain
from tests.stream.harness import Stream, case_paths, diagnose

pytestmark = pytest.mark.kafka

CASE = case_paths("missing-label-1.34")
EXTENSIONS = "logicalCluster=lkc-test,identityPoolId=pool-test"
_LOGIN = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """Its certificate is from an intermediate authority, which is all that the clients are given."""
    folder = make_chain(tmp_path_factory.mktemp("managed"))
    javac = require("javac", "a Java compiler (Debian: default-jdk-headless)")
    run(javac, "-proc:none", "-cp", kafka.install(), "-d", folder, Path(__file__).with_name("ManagedRules.java"))
    (folder / "server.pem").write_text((folder / "server.key").read_text() + (folder / "server.crt").read_text())
    properties = {
        "create.topic.policy.class.name": "ManagedRules$Topics",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "server.pem",
        "sasl.enabled.mechanisms": "OAUTHBEARER",
    }
    for name in ("Confluent", "Msk"):
        prefix = f"listener.name.{name.lower()}.oauthbearer.sasl"
        properties[f"{prefix}.server.callback.handler.class"] = f"ManagedRules${name}"
        properties[f"{prefix}.jaas.config"] = f'{_LOGIN} required unsecuredLoginStringClaim_sub="broker";'
    listeners, class_path = {"CONFLUENT": "SASL_SSL", "MSK": "SASL_SSL"}, f"{kafka.install()}:{folder}"
    with kafka.Kafka(folder, listeners=listeners, properties=properties, java_options=("-cp", class_path)) as broker:
        (folder / "token").write_text("any-token")
        yield broker


def logged_in(broker, children, listener, **security):
    stream = Stream(broker.address, children)
    stream.env["SCHEDWATCH_KAFKA"] = broker.addresses[listener]
    stream.env["SCHEDWATCH_SIGNING_SECRETS"] = "a-secret-of-the-hub-of-this-test"
    for key, value in (security | {"ca_file": broker.folder / "intermediate.crt"}).items():
        stream.env[f"SCHEDWATCH_KAFKA_SECURITY_{key.upper()}"] = str(value)
    return stream


def on_confluent(broker, children, **security):
    token = broker.folder / "token"
    return logged_in(broker, children, "CONFLUENT", mechanism="OAUTHBEARER", token_file=token, **security)


def on_msk(broker, children, monkeypatch, key):
    """AWS's SDK finds this key or nothing: it has no files to read, and may not ask an instance for its role."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "BOTO_"))]:
        monkeypatch.delenv(name)
    stream = logged_in(broker, children, "MSK", mechanism="AWS_MSK_IAM", aws_region="eu-west-1")
    absent = str(broker.folder / "absent")
    stream.env |= dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), absent)
    stream.env |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": "dummy"}
    return stream


def runs_the_stream(stream):
    worker = stream.start_worker()
    stream.collect("prod", CASE)
    stream.wait_for_diagnoses(worker, diagnose("prod", CASE))
    assert worker.stop() == 0


def refusal(stream):
    result = stream.run("collect", "--cluster", "prod", *CASE)
    [line] = result.stderr.splitlines()
    return result.returncode, line


def test_the_stream_runs_under_confluents_topic_policy_with_its_oauth_extensions(broker, children):
    runs_the_stream(on_confluent(broker, children, token_extensions=EXTENSIONS))
    assert refusal(on_confluent(broker, children))[0] == 3


def test_tuning_is_a_setting_and_its_refusal_is_one_line(broker, children):
    stream = Stream(broker.address, children)
    stream.env["SCHEDWATCH_TOPICS_SNAPSHOTS_CONFIG"] = "segment.bytes=16777216"
    result = stream.run("process")
    [line] = result.stderr.splitlines()
    assert (result.returncode, "segment.bytes is too small" in line, "topics.config" in line) == (2, True, True)

    stream.env["SCHEDWATCH_TOPICS_SNAPSHOTS_CONFIG"] = "segment.bytes=52428800"
    stream.env["SCHEDWATCH_TOPICS_CONFIG"] = "message.timestamp.type="
    stream.start_worker().wait_for_log("owns partitions")
    expected = {"segment.bytes": "52428800", "cleanup.policy": "compact", "message.timestamp.type": "CreateTime"}
    assert expected.items() <= config(stream, stream.topics.snapshots).items()


def test_the_stream_logs_in_with_awss_own_signer(broker, children, monkeypatch):
    runs_the_stream(on_msk(broker, children, monkeypatch, "DUMMYKEY"))
    status, line = refusal(on_msk(broker, children, monkeypatch, "OTHERDUMMYKEY"))
    assert (status, "kafka_security" in line) == (3, True)


def test_without_the_extra_the_message_says_what_to_install(broker, children, monkeypatch):
    script = "import sys; sys.modules['aws_msk_iam_sasl_signer'] = None; from schedwatch.cli import main; main()"
    env = on_msk(broker, children, monkeypatch, "DUMMYKEY").env | {"PYTHONPATH": str(CHECKOUT)}
    worker = children.start(sys.executable, "-c", script, "process", env=env)
    assert (worker.wait(), "the extra `msk`" in worker.log) == (2, True)


@pytest.mark.parametrize(("codec", "number"), [("none", 0), ("gzip", 1), ("snappy", 2), ("lz4", 3), (None, 4)])
def test_batches_reach_the_broker_in_the_codec_that_is_set(broker, children, codec, number):
    stream = Stream(broker.address, children)
    stream.env |= {"SCHEDWATCH_TOPICS_COMPRESSION": codec} if codec else {}
    stream.collect("prod", CASE)
    [segment] = (broker.folder / "data" / f"{stream.topics.telemetry}-0").glob("*.log")
    # The lowest three bits of the first batch's attributes.
    assert segment.read_bytes()[22] & 7 == number
    assert stream.read(stream.topics.telemetry)
