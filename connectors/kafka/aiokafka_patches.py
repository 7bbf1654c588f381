"""Patches for what aiokafka gets wrong or has no setting for. They use its internals, so its version is pinned."""

from typing import Any

from aiokafka.conn import AIOKafkaProtocol
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.errors import GroupCoordinatorNotAvailableError, NotCoordinatorForGroupError, for_code
from aiokafka.protocol.commit import OffsetFetchRequest

_send_to_coordinator = GroupCoordinator._send_req
_connection_lost = AIOKafkaProtocol.connection_lost


def patch_aiokafka() -> None:
    GroupCoordinator._send_req = _send_and_check
    AIOKafkaProtocol.connection_lost = _connection_lost_and_read
    # aiokafka waits this long for fetched records to be taken, and then fetches only the broker's other partitions.
    # If those are idle, the busy partition waits until that fetch times out. A burst outlasts the default of 0.1 s.
    Fetcher.__init__.__kwdefaults__["prefetch_backoff"] = 2.0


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
