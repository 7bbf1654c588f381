"""Requests to the broker that coordinates a consumer group."""

import asyncio
from contextlib import AsyncExitStack
from typing import Any

from aiokafka import AIOKafkaClient, errors
from aiokafka.client import CoordinationType

from connectors.errors import KafkaUnavailableError
from connectors.kafka.connection import open_admin
from connectors.kafka.settings import Brokers

# These errors are about the member, and say nothing against the connection.
_OUT_OF_STEP = (
    errors.RebalanceInProgressError,
    errors.IllegalGenerationError,
    errors.UnknownMemberIdError,
    errors.MemberIdRequired,
)


class Coordinator:
    def __init__(self, brokers: Brokers, group: str) -> None:
        self._brokers = brokers
        self._group = group
        self._opened = AsyncExitStack()
        self._found: tuple[AIOKafkaClient, int] | None = None
        self._asking = asyncio.Lock()

    async def ask(self, request: Any, seconds: float) -> Any:
        """The response. Any failure is a KafkaError, and the next request then looks for the coordinator anew."""
        # An aiokafka client that is closing can swallow a cancellation.
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError
        async with self._asking:
            found, self._found = self._found, None
            try:
                async with asyncio.timeout(seconds):
                    client, node = found or await self._find()
                    response = await client.send(node, request)
            except TimeoutError as error:
                raise errors.KafkaTimeoutError(f"no answer in {seconds:g} s") from error
            except KafkaUnavailableError as error:
                raise errors.KafkaConnectionError(str(error)) from error
            refusal = _error_in(response)
            if refusal is errors.NoError or refusal in _OUT_OF_STEP:
                self._found = client, node
            if refusal is errors.MemberIdRequired or refusal is errors.NoError:
                return response
            raise refusal(self._group)

    async def close(self) -> None:
        await self._opened.aclose()

    async def _find(self) -> tuple[AIOKafkaClient, int]:
        await self.close()
        client = (await self._opened.enter_async_context(open_admin(self._brokers)))._client
        return client, await client.coordinator_lookup(CoordinationType.GROUP, self._group)


def _error_in(response: Any) -> Any:
    """The error of the whole request, or else that of its first partition that has one."""
    of_partitions = (partition[-1] for _, partitions in getattr(response, "topics", ()) for partition in partitions)
    return errors.for_code(getattr(response, "error_code", 0) or next(filter(None, of_partitions), 0))
