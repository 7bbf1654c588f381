import asyncio

import pytest
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.cluster import ClusterMetadata
from msgspec.structs import replace

from connectors.errors import KafkaUnavailableError
from connectors.kafka.topics import DEFAULT_PARTITIONS, ensure_topic
from tests.stream.harness import case_paths

pytestmark = pytest.mark.kafka

COLLECT = ("collect", "--cluster", "prod")


def config(stream, topic):
    resource = ConfigResource(ConfigResourceType.TOPIC, topic)
    [response] = stream.with_admin(lambda admin: admin.describe_configs([resource]))
    return {name: value for name, value, *_ in response.resources[0][-1]}


def test_a_worker_creates_its_topics_as_the_settings_say(stream):
    stream.env |= {"SCHEDWATCH_TOPICS_PARTITIONS": "3", "SCHEDWATCH_TOPICS_TELEMETRY_RETENTION_HOURS": "2"}
    stream.start_worker().wait_for_log("owns partitions")
    telemetry, diagnoses, snapshots = names = stream.topics.telemetry, stream.topics.diagnoses, stream.topics.snapshots
    assert [len(stream.describe(name)) for name in names] == [3, 3, 3]
    assert len(stream.describe(stream.topics.fleet)) == 1
    assert config(stream, telemetry)["retention.ms"] == "7200000"
    assert config(stream, diagnoses)["cleanup.policy"] == "delete"
    assert config(stream, snapshots)["cleanup.policy"] == "compact"


def test_commands_that_start_together_agree_on_a_new_topic(stream):
    async def race():
        topics = replace(stream.topics, partitions=None)
        return await asyncio.gather(*(ensure_topic(stream.brokers, topics, "telemetry") for _ in range(4)))

    assert asyncio.run(race()) == [DEFAULT_PARTITIONS] * 4


def test_an_existing_topic_is_taken_as_it_is_unless_a_count_is_set(stream):
    asyncio.run(ensure_topic(stream.brokers, stream.topics, "telemetry"))
    assert asyncio.run(ensure_topic(stream.brokers, replace(stream.topics, partitions=None), "telemetry")) == 1

    result = stream.run(*COLLECT, "--partitions", 5, *case_paths("burst-1.34"))
    assert result.returncode == 2
    [line] = result.stderr.splitlines()
    assert f"{stream.topics.telemetry} has 1 partitions, but topics.partitions is 5" in line


def test_a_worker_refuses_snapshots_made_for_another_partition_count(stream):
    asyncio.run(ensure_topic(stream.brokers, stream.topics, "snapshots", 2))
    result = stream.run("process")
    assert result.returncode == 2
    [line] = result.stderr.splitlines()
    assert f"{stream.topics.snapshots} has 2 partitions, but {stream.topics.telemetry} has 1" in line


def test_more_replicas_than_brokers_is_one_line(stream):
    result = stream.run("process", "--replication", 3)
    assert result.returncode == 2
    [line] = result.stderr.splitlines()
    assert f"cannot create topic {stream.topics.telemetry}" in line
    assert "replication factor" in line


def list_brokers(monkeypatch, *times):
    """The first answers list the real broker so many times each."""
    describe, left = AIOKafkaAdminClient.describe_cluster, list(times)

    async def describe_cluster(admin):
        found = await describe(admin)
        return found | {"brokers": found["brokers"] * (left.pop(0) if left else 1)}

    monkeypatch.setattr(AIOKafkaAdminClient, "describe_cluster", describe_cluster)


def test_a_starting_cluster_that_lists_no_broker_yet_is_waited_for(stream, monkeypatch):
    list_brokers(monkeypatch, 0, 0)
    assert asyncio.run(ensure_topic(stream.brokers, replace(stream.topics, replication=None), "telemetry")) == 1


def test_a_broker_that_leaves_while_a_topic_is_created_is_no_fault_of_the_settings(stream, monkeypatch):
    list_brokers(monkeypatch, 2)
    with pytest.raises(KafkaUnavailableError, match="replication factor"):
        asyncio.run(ensure_topic(stream.brokers, replace(stream.topics, replication=None), "telemetry"))


def test_no_login_is_blamed_for_an_empty_list_of_brokers_where_none_was_made(stream, monkeypatch):
    monkeypatch.setattr(ClusterMetadata, "brokers", lambda _: set())
    with pytest.raises(KafkaUnavailableError, match=r"lists no brokers, as when it is starting$"):
        asyncio.run(ensure_topic(stream.brokers, stream.topics, "telemetry"))
