"""Creates the topics that are absent, and checks those that exist. Each command asks only for those it uses."""

import asyncio
from typing import Literal

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.partitioner import DefaultPartitioner

from connectors.errors import KafkaUnavailableError, UsageError
from connectors.kafka.connection import open_admin
from connectors.kafka.retriable import retried
from connectors.kafka.settings import Brokers, TopicSettings

DEFAULT_PARTITIONS = 8
_DEFAULT_REPLICATION = 3
_READY_SECONDS = 30.0

# Kafka 4 refuses a record whose sender's clock is an hour ahead, and expires early those of one that is behind.
_BROKERS_CLOCK = {"message.timestamp.type": "LogAppendTime"}

# The advice for a telemetry topic that has more partitions than the state was made for.
REPARTITION_ADVICE = "a cluster's state is tied to its partition, so stop every worker and run `schedwatch repartition`"

_Role = Literal["telemetry", "snapshots", "diagnoses", "fleet", "dead_letters"]


async def ensure_topic(brokers: Brokers, topics: TopicSettings, role: _Role, partitions: int | None = None) -> int:
    """Returns its number of partitions. Any number works for diagnoses, since no state is tied to them."""
    name: str = getattr(topics, role)
    wanted = 1 if role in ("fleet", "dead_letters") else partitions or topics.partitions or DEFAULT_PARTITIONS

    async def provide() -> int:
        if not await _partition_count(admin, name):
            await _create(admin, name, wanted, topics.replication, _config(topics, role))
        # Brokers learn of a new topic a moment after the controller has accepted it.
        while not (found := await _partition_count(admin, name)):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        return found

    async with open_admin(brokers) as admin:
        try:
            async with asyncio.timeout(_READY_SECONDS):
                found = await retried(provide, f"topic {name}")
        except TimeoutError as error:
            raise KafkaUnavailableError(
                f"Kafka at {brokers} did not provide topic {name} in {_READY_SECONDS:g} s: "
                "check that the addresses it advertises can be reached from here"
            ) from error
    if role == "fleet":
        check_fleet_partitions(topics, found)
    if role == "telemetry" and topics.partitions not in (None, found):
        raise UsageError(
            f"topic {name} has {found} partitions, but topics.partitions is {topics.partitions}: "
            f"set it to {found}, or add partitions with `schedwatch repartition`"
        )
    return found


def check_fleet_partitions(topics: TopicSettings, found: int) -> None:
    if found != 1:
        raise UsageError(
            f"topic {topics.fleet} has {found} partitions, but the fleet topic must have one: "
            "stop the workers, delete it or give topics.fleet a new name, and start them again"
        )


async def existing_partitions(brokers: Brokers, name: str) -> int:
    """The number of partitions of a topic that must exist already."""
    async with open_admin(brokers) as admin:
        if not (found := await _partition_count(admin, name)):
            raise UsageError(f"Kafka at {brokers} has no topic {name}, or does not let this user see it")
        return found


def partition_of(cluster: str, partitions: int) -> int:
    """The partition that a producer chooses for the cluster's records."""
    numbers = list(range(partitions))
    return int(DefaultPartitioner()(cluster.encode(), numbers, numbers))


def _config(topics: TopicSettings, role: _Role) -> dict[str, str]:
    if role == "snapshots":
        config = {"cleanup.policy": "compact"} | topics.config | topics.snapshots_config
    else:
        is_input = role in ("telemetry", "dead_letters")
        hours = topics.telemetry_retention_hours if is_input else topics.diagnoses_retention_hours
        kept = {"cleanup.policy": "delete", "retention.ms": str(round(hours * 3600 * 1000))}
        config = _BROKERS_CLOCK | kept | topics.config
    given = {key: value for key, value in config.items() if value != ""}
    return {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in given.items()}


async def _partition_count(admin: AIOKafkaAdminClient, name: str) -> int:
    # Asking for the topic by name would let the broker create it, with the broker's own defaults.
    return sum(len(topic["partitions"]) for topic in await admin.describe_topics() if topic["topic"] == name)


async def _create(
    admin: AIOKafkaAdminClient, name: str, partitions: int, replication: int | None, config: dict[str, str]
) -> None:
    replicas = replication or await _default_replication(admin)
    response = await admin.create_topics([NewTopic(name, partitions, replicas, topic_configs=config)])
    _, code, *detail = response.topic_errors[0]
    error = errors.for_code(code)
    if error.retriable:
        raise error(name)
    # Another command may have created the topic meanwhile.
    if error not in (errors.NoError, errors.TopicAlreadyExistsError):
        reason = next(filter(None, detail), error.__name__)
        if error in (errors.PolicyViolationError, errors.InvalidConfigurationError):
            advice = "change what is asked for with topics.config, topics.replication or topics.partitions"
            raise UsageError(f"cannot create topic {name}: {reason.rstrip('.')}; {advice}")
        is_replication = error is errors.InvalidReplicationFactorError and replication
        is_setting = error is errors.InvalidTopicError or is_replication
        raise (UsageError if is_setting else KafkaUnavailableError)(f"cannot create topic {name}: {reason}")


async def _default_replication(admin: AIOKafkaAdminClient) -> int:
    # A broker that has just started answers before it knows of any broker, itself included.
    while not (brokers := (await admin.describe_cluster())["brokers"]):  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    return min(_DEFAULT_REPLICATION, len(brokers))
