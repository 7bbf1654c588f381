"""Patches for what aiokafka gets wrong or has no setting for. They use its internals, so its version is pinned."""

import asyncio
import time
from typing import Any

from aiokafka import AIOKafkaClient, errors
from aiokafka.conn import AIOKafkaProtocol
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.errors import GroupCoordinatorNotAvailableError, NotCoordinatorForGroupError, for_code
from aiokafka.producer.message_accumulator import MessageAccumulator
from aiokafka.protocol.commit import OffsetFetchRequest

# Kafka calls these retriable, and aiokafka does not. The first three have a class there, and the others have none.
_ALSO_RETRIABLE = {
    9: "ReplicaNotAvailable",
    13: "NetworkException",
    72: "ListenerNotFound",
    74: "FencedLeaderEpoch",
    75: "UnknownLeaderEpoch",
    78: "OffsetNotAvailable",
    88: "UnstableOffsetCommit",
    89: "ThrottlingQuotaExceeded",
}
_METADATA_PAUSE_SECONDS = 0.1

_drain_by_nodes = MessageAccumulator.drain_by_nodes
_metadata_update = AIOKafkaClient._metadata_update
_send_to_coordinator = GroupCoordinator._send_req
_connection_lost = AIOKafkaProtocol.connection_lost


def patch_aiokafka() -> None:
    for code, name in _ALSO_RETRIABLE.items():
        unknown = type(f"{name}Error", (errors.BrokerResponseError,), {"errno": code, "message": name})
        error = errors.kafka_errors.setdefault(code, unknown)
        error.retriable = error.invalid_metadata = True
    MessageAccumulator.drain_by_nodes = _drain_without_expiry
    AIOKafkaClient._metadata_update = _metadata_update_and_pause
    GroupCoordinator._send_req = _send_and_check
    AIOKafkaProtocol.connection_lost = _connection_lost_and_read
    # aiokafka waits this long for fetched records to be taken, and then fetches only the broker's other partitions.
    # If those are idle, the busy partition waits until that fetch times out. A burst outlasts the default of 0.1 s.
    Fetcher.__init__.__kwdefaults__["prefetch_backoff"] = 2.0


def _drain_without_expiry(accumulator: MessageAccumulator, *arguments: Any, **options: Any) -> Any:
    """aiokafka drops a batch that is 40 s old if its partition has no leader, as while a broker restarts.

    The batch cannot be sent again, since it has used up its sequence numbers. So only the time in which Kafka does not
    know the partition at all counts towards its age.
    """
    for partition, batches in accumulator._batches.items():
        if accumulator._cluster.leader_for_partition(partition) is not None:
            for batch in batches:
                batch._ttl = time.monotonic() - batch._ctime + accumulator._batch_ttl
    return _drain_by_nodes(accumulator, *arguments, **options)


async def _metadata_update_and_pause(client: AIOKafkaClient, cluster: Any, topics: Any) -> Any:
    """While a partition has no leader, aiokafka asks for one again and again with no pause."""
    has_succeeded = await _metadata_update(client, cluster, topics)
    is_leaderless = any(
        cluster.available_partitions_for_topic(topic) != cluster.partitions_for_topic(topic) for topic in topics or ()
    )
    if is_leaderless:
        await asyncio.sleep(_METADATA_PAUSE_SECONDS)
    return has_succeeded


async def _send_and_check(coordinator: GroupCoordinator, request: Any) -> Any:
    """aiokafka reads only the partitions' errors when it asks for committed offsets, and not the whole group's.

    It would take a coordinator that has moved, or is still loading, for one that has no offsets, and never ask another.
    """
    response = await _send_to_coordinator(coordinator, request)
    if isinstance(request, OffsetFetchRequest) and (code := getattr(response, "error_code", 0)):
        error = for_code(code)
        if error in (NotCoordinatorForGroupError, GroupCoordinatorNotAvailableError):
            coordinator.coordinator_dead()
        raise error()
    return response


def _connection_lost_and_read(protocol: AIOKafkaProtocol, error: Exception | None) -> None:
    """aiokafka passes the error to each open request, but never reads the copy that asyncio keeps for `wait_closed`.

    asyncio may log that copy with a traceback when it is freed, depending on the garbage collector's order.
    """
    _connection_lost(protocol, error)
    if not protocol._closed.cancelled():
        protocol._closed.exception()
