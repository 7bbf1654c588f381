"""The feed for diagnoses that come from the topic."""

import asyncio
import hashlib
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from connectors.errors import KafkaUnavailableError
from connectors.kafka.connection import named_failures, open_consumer
from connectors.kafka.diagnoses import DiagnosisReader
from connectors.kafka.settings import Brokers, TopicSettings
from connectors.retrying import attempts
from pipeline.model.diagnosis import Diagnosis

_POSITION_SECONDS = 1.0
_COMMIT_RETRY_SECONDS = 10.0
_LAST_COMMIT_SECONDS = 3.0

Offsets = dict[TopicPartition, int]

logger = logging.getLogger(__name__)


class KafkaFeed(DiagnosisReader):
    """A reader that knows whether it is at the end, and can commit an earlier position than its own."""

    def __init__(self, brokers: Brokers, topics: TopicSettings, sink_name: str) -> None:
        kind = sink_name.split()[0].split("/")[0].lower()
        super().__init__(brokers, topics, f"{kind}-{hashlib.sha256(sink_name.encode()).hexdigest()[:12]}")
        self._saved: Offsets = {}
        self._to_save: Offsets = {}
        self._saving: asyncio.Task[None] | None = None
        self._committer: AIOKafkaConsumer | None = None
        self._close_committer = AsyncExitStack()

    async def is_caught_up(self) -> bool:
        try:
            # A position is unknown while the broker is asked for it, and the broker may be away.
            async with asyncio.timeout(_POSITION_SECONDS):
                for partition in self._consumer.assignment():
                    end = self._consumer.highwater(partition)
                    if end is None or await self._consumer.position(partition) < end:
                        return False
        except TimeoutError:
            return False
        return True

    async def up_to_the_end(self) -> AsyncIterator[Diagnosis]:
        """Raises KafkaUnavailableError if the broker goes away before that."""
        while not await self.is_caught_up():
            revisions = await self.read()
            for diagnosis in revisions:
                yield diagnosis
            if not revisions:
                with named_failures(self._brokers):
                    await self._consumer.end_offsets(list(self._consumer.assignment()))

    def position(self) -> Offsets:
        return dict(self._uncommitted)

    def save(self, position: Offsets) -> None:
        """In the background, so that alerts are still sent while the broker is away."""
        self._to_save = position
        if not self._saving or self._saving.done():
            self._saving = asyncio.create_task(self._commit_until_saved())

    async def __aexit__(self, *_: object) -> None:
        if self._saving:
            await asyncio.wait([self._saving], timeout=_LAST_COMMIT_SECONDS)
            self._saving.cancel()
        await self._close_committer.aclose()
        await super().__aexit__()

    async def _commit_until_saved(self) -> None:
        while self._to_save != self._saved:
            async for attempt in attempts((KafkaError, KafkaUnavailableError), first=_COMMIT_RETRY_SECONDS):
                with attempt:
                    await self._commit(self._to_save)

    async def _commit(self, position: Offsets) -> None:
        try:
            await (await self._committer_of(set(position))).commit(position)
        except (KafkaError, KafkaUnavailableError) as error:
            logger.warning("could not save the position of %s: %r", self._group, error)
            self._committer = None
            raise
        self._saved = position

    async def _committer_of(self, partitions: set[TopicPartition]) -> AIOKafkaConsumer:
        """A consumer commits only the partitions that it was given, so another is opened when there are more."""
        if self._committer is None or not partitions <= self._committer.assignment():
            self._committer = None
            await self._close_committer.aclose()
            committer = await self._close_committer.enter_async_context(open_consumer(self._brokers, self._group))
            committer.assign(partitions | self._consumer.assignment())
            committer.pause(*committer.assignment())
            self._committer = committer
        return self._committer
