"""Keys on a real broker, whose users are a hub and two collectors. It has no ACLs, so each can write anywhere."""

import asyncio
import re
import time
from datetime import UTC, datetime

import pytest
from msgspec import structs

from connectors.kafka.connection import open_producer
from connectors.kafka.sending import Outgoing, send_acknowledged
from connectors.kafka.settings import Brokers, KafkaSecurity
from connectors.kafka.snapshots import manifest_of
from pipeline.model.wire import Tick, encode_diagnosis, encode_telemetry
from pipeline.stream.ports import SIGNATURE_HEADER
from pipeline.stream.signing import Key, Keyring
from tests.services.kafka import Kafka
from tests.services.processes import free_port
from tests.stream.harness import Stream, case_paths, records_of, run_schedwatch

pytestmark = pytest.mark.kafka

CASE = "missing-label-1.34"
SECRET, NEXT_SECRET = "first-" * 8, "second-" * 8
USERS = ("hub", "prod", "dev")


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    jaas = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    properties = {"sasl.enabled.mechanisms": "SCRAM-SHA-256", "listener.name.sasl.scram-sha-256.sasl.jaas.config": jaas}
    users = [f"--add-scram=SCRAM-SHA-256=[name={user},password={user}-password]" for user in USERS]
    listeners = {"SASL": "SASL_PLAINTEXT"}
    with Kafka(
        tmp_path_factory.mktemp("signing"), listeners=listeners, properties=properties, format_arguments=users
    ) as it:
        yield it


class Hub(Stream):
    def __init__(self, broker, children):
        super().__init__(broker.address, children)
        self.address, self.children = broker.addresses["SASL"], children

    def env_of(self, user, **signing):
        login = {"MECHANISM": "SCRAM-SHA-256", "USERNAME": user, "PASSWORD": f"{user}-password"}
        login = {f"SCHEDWATCH_KAFKA_SECURITY_{name}": value for name, value in login.items()}
        own = {f"SCHEDWATCH_SIGNING_{name.upper()}": value for name, value in signing.items()}
        return self.env | {"SCHEDWATCH_KAFKA": self.address} | login | own

    def start(self, *command, **signing):
        return self.children.schedwatch(*command, env=self.env_of("hub", **signing))

    def refuses_to_work(self, **signing):
        worker = self.start("process", **signing)
        assert worker.wait() == 2
        return worker.log

    def collect_as(self, user, **signing):
        result = run_schedwatch("collect", "--cluster", user, *case_paths(CASE), env=self.env_of(user, **signing))
        assert result.returncode == 0, result.stderr

    def forge(self, topic, *records):
        """With dev's login and dev's key."""
        key, login = (
            Key.parse(issue("dev")[0]),
            KafkaSecurity(mechanism="SCRAM-SHA-256", username="dev", password="dev-password"),
        )

        def with_header(record):
            return record._replace(
                headers=[(SIGNATURE_HEADER, Keyring(keys={"dev": key}).signature("dev", record.value))]
            )

        async def write():
            async with open_producer(Brokers([self.address], login)) as producer:
                await send_acknowledged(producer, topic, map(with_header, records))

        asyncio.run(write())

    def firing(self):
        latest = {each.id: each for each in sorted(self.diagnoses(), key=lambda each: each.revision)}
        return {(each.cluster, each.cause): each for each in latest.values() if each.alerting}

    def wait_for(self, worker, cluster, cause):
        return worker.wait_until(lambda: self.firing().get((cluster, cause)), f"{cause} on {cluster}")


@pytest.fixture
def hub(broker, children):
    return Hub(broker, children)


def issue(cluster, secrets=SECRET):
    """The key, and the time that revokes those before it."""
    result = run_schedwatch("key", cluster, env={"SCHEDWATCH_SIGNING_SECRETS": secrets})
    return result.stdout.strip(), re.search(r"\d{4}-\S+Z", result.stderr)[0]


def test_a_collector_speaks_only_for_its_own_cluster(hub, alertmanager):
    worker = hub.start("process", secrets=SECRET)
    worker.wait_for_log("owns partitions")
    hub.collect_as("prod", keys=issue("prod")[0])
    real = hub.wait_for(worker, "prod", "node_selector")
    worker.wait_until(hub.stored_snapshot, "a snapshot")
    assert worker.stop() == 0

    name = hub.topics.telemetry.partition(".")[0]
    records = [Outgoing(encode_telemetry(record), name) for record in records_of(CASE, name)]
    hub.forge(hub.topics.telemetry, *records, Outgoing(encode_telemetry(Tick(time.time() + 7200)), partition=0))
    empty = b'{"version": 2, "type": "snapshot", "body": {"next_offset": 0, "state": {}}}'
    hub.forge(hub.topics.snapshots, Outgoing(empty, "a/0", 0), Outgoing(manifest_of(empty), "a", 0))
    page = structs.replace(real, id="f" * 16, cluster=name, severity="critical")
    hub.forge(hub.topics.diagnoses, Outgoing(encode_diagnosis(page), name))

    worker = hub.start("process", secrets=SECRET)
    notifier = hub.start("notify", "--alertmanager", alertmanager.url, secrets=SECRET)
    refusal = hub.wait_for(worker, "dev~refused", "record_refused")
    assert "signed something other than its own" in refusal.summary
    assert hub.firing()["prod", "node_selector"].revision == real.revision
    assert [each.id for each in hub.diagnoses() if each.cluster == name] == [page.id]
    assert f"{hub.topics.snapshots}: refused" in worker.log
    notifier.wait_until(lambda: alertmanager.alerts(cluster="dev~refused"), "the alert about the refusal")
    assert alertmanager.alerts(cluster=name) == []


def test_keys_and_the_secret_change_with_no_gap_and_a_revoked_key_is_refused(hub):
    old, _ = issue("dev")
    both = f"{NEXT_SECRET},{SECRET}"
    worker = hub.start("process", secrets=SECRET)
    worker.wait_for_log("owns partitions")
    hub.collect_as("dev", keys=old)
    before = hub.wait_for(worker, "dev", "node_selector")
    worker.wait_until(hub.stored_snapshot, "a snapshot")
    assert worker.stop() == 0
    assert "Add that secret" in hub.refuses_to_work(secrets=NEXT_SECRET)

    new, since = issue("dev", both)
    worker = hub.start("process", secrets=both, revoked_before=f"dev={since}")
    hub.collect_as("dev", keys=new)
    hub.collect_as("prod", keys=issue("prod")[0])
    hub.wait_for(worker, "prod", "node_selector")
    assert hub.firing().keys() == {("dev", "node_selector"), ("prod", "node_selector")}
    assert hub.firing()["dev", "node_selector"].id == before.id
    hub.collect_as("dev", keys=old)
    assert "revoked" in hub.wait_for(worker, "dev~refused", "record_refused").summary


def test_what_was_stored_unsigned_opens_and_unsigned_records_end_at_the_set_time(hub):
    worker = hub.start("process", required="false")
    worker.wait_for_log("owns partitions")
    hub.collect_as("prod")
    before = hub.wait_for(worker, "prod", "node_selector")
    worker.wait_until(hub.stored_snapshot, "a snapshot")
    assert worker.stop() == 0
    hub.collect_as("dev")
    assert "set signing.unsigned_until" in hub.refuses_to_work(secrets=SECRET)

    worker = hub.start("process", secrets=SECRET, unsigned_until=datetime.now(UTC).isoformat())
    hub.wait_for(worker, "dev", "node_selector")
    assert "with its snapshot" in worker.log
    assert hub.firing()["prod", "node_selector"].id == before.id
    hub.collect_as("dev")
    refusal = hub.wait_for(worker, "dev~refused", "record_refused")
    assert refusal.fixes[0].command == "schedwatch key dev"


@pytest.mark.parametrize(
    "command",
    [["process"], ["notify", "--dry-run"], ["serve", f"--listen={free_port()}"], ["repartition"]],
    ids=lambda command: command[0],
)
def test_with_logins_a_hub_does_not_start_without_a_secret(hub, command):
    result = run_schedwatch(*command, env=hub.env_of("hub"))
    assert (result.returncode, "signing.secret_file" in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize(
    ("command", "signing", "advice"),
    [
        (
            ["collect", "--cluster=prod", *case_paths(CASE)],
            {"keys": str(Key.derive(SECRET, "dev", 1))},
            "none for prod",
        ),
        (["collect", "--cluster=prod", *case_paths(CASE)], {"keys": SECRET}, "the whole line"),
        (["key", "prod"], {}, "openssl rand"),
        (["key", "prod"], {"secrets": "first-"}, "32 characters"),
        (["key", "prod"], {"secrets": str(Key.derive(SECRET, "dev", 1))}, "in place of"),
        (["key", "prod~1"], {"secrets": SECRET}, "no ~"),
    ],
)
def test_a_wrong_key_or_secret_is_one_line_that_does_not_show_it(hub, command, signing, advice):
    result = run_schedwatch(*command, env=hub.env_of("prod", **signing))
    assert (result.returncode, advice in result.stderr, result.stderr.count("\n")) == (2, True, 1), result.stderr
    assert "first-" not in result.stderr
