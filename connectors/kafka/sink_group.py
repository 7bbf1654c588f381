"""The consumer group of one sink. It stores the sink's position, and its leader has the turn to deliver.

Kafka keeps a leader for as long as it stays a member, so a newcomer takes nothing away. No partition is assigned,
because one alert can depend on several. aiokafka's consumer is not used: it does not tell when Kafka last confirmed
its membership, and a turn must end before Kafka can give it to another.
"""

import asyncio
import hashlib
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import TopicPartition
from aiokafka.coordinator.protocol import ConsumerProtocol
from aiokafka.errors import IllegalGenerationError, KafkaError, RebalanceInProgressError, UnknownMemberIdError
from aiokafka.protocol.commit import OffsetCommitRequest, OffsetFetchRequest
from aiokafka.protocol.group import HeartbeatRequest, JoinGroupRequest, LeaveGroupRequest, SyncGroupRequest

from connectors.kafka.connection import named_failures
from connectors.kafka.coordinator import Coordinator
from connectors.kafka.retriable import retried
from connectors.kafka.settings import Brokers
from connectors.tasks import wait_at_most

_HEARTBEATS_PER_SESSION = 15
# The rest of the session is the margin between the end of one member's turn and the start of another's.
_TURN_SHARE_OF_SESSION = 0.8
_PARTING_SECONDS = 3.0

Offsets = dict[TopicPartition, int]


class SinkGroup:
    def __init__(self, brokers: Brokers, topic: str, sink_name: str, session_seconds: float) -> None:
        kind = sink_name.split()[0].split("/")[0].lower()
        self.name = f"{topic}.{kind}-{hashlib.sha256(sink_name.encode()).hexdigest()[:12]}"
        self.heartbeat_seconds = session_seconds / _HEARTBEATS_PER_SESSION
        self._brokers = brokers
        self._topic = topic
        self._session_seconds = session_seconds
        self._coordinator = Coordinator(brokers, self.name)
        self._clock = asyncio.get_running_loop().time
        self._member = ""
        self._generation = -1
        self._must_join = True
        self._leads = False
        # Until this time, Kafka is sure to count this member in its generation.
        self._confirmed_until = -math.inf
        self._turn: asyncio.Timeout | None = None
        self._saved: Offsets = {}
        self._to_save: Offsets = {}
        self._has_news = asyncio.Event()
        self._is_confirmed_leader = asyncio.Event()

    @property
    def led_generation(self) -> int | None:
        """The group's generation, while this member has the turn. Nobody else delivers within one generation."""
        return self._generation if self._leads and self._clock() < self._confirmed_until else None

    @property
    def is_led_by_another(self) -> bool:
        """False too if that is not known, as when Kafka is away."""
        return not self._leads and self._clock() < self._confirmed_until

    async def wait_for_the_lead(self, seconds: float) -> None:
        self._is_confirmed_leader.clear()
        if self.led_generation is None:
            await wait_at_most(seconds, self._is_confirmed_leader)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """The body is cancelled when the turn ends. After a freeze, that happens before the body runs again."""
        turn = asyncio.timeout_at(self._confirmed_until if self._leads else 0)
        try:
            async with turn:
                self._turn = turn
                yield
        except TimeoutError:
            if not turn.expired():
                raise
        finally:
            self._turn = None

    async def saved_position(self) -> Offsets:
        request = OffsetFetchRequest(self.name, None)
        response = await retried(lambda: self._ask(request), f"the position of {self.name}", longest=1.0)
        own = (each for topic, partitions in response.topics if topic == self._topic for each in partitions)
        return {TopicPartition(self._topic, index): offset for index, offset, *_ in own if offset > 0}

    def save(self, position: Offsets) -> None:
        """In the background, so that no delivery waits for it."""
        if position != self._to_save:
            self._to_save = position
            self._has_news.set()

    async def take_part(self) -> None:
        """Until it is cancelled. It raises KafkaUnavailableError for a refusal that will not pass."""
        with named_failures(self._brokers):
            while True:
                self._has_news.clear()
                await retried(self._round, f"the group {self.name}", longest=self.heartbeat_seconds)
                if not self._must_join:
                    await wait_at_most(self.heartbeat_seconds, self._has_news)

    async def leave(self) -> None:
        """Saves the last position and hands the turn on. If Kafka is away, the session runs out instead."""
        with suppress(KafkaError, TimeoutError):
            async with asyncio.timeout(_PARTING_SECONDS):
                with suppress(KafkaError):
                    await self._commit()
                if self._member:
                    await self._ask(LeaveGroupRequest(self.name, self._member))
        await self._coordinator.close()

    async def _round(self) -> None:
        try:
            if self._must_join:
                await self._join()
            asked_at = self._clock()
            await self._ask(HeartbeatRequest(self.name, self._generation, self._member))
            self._confirm(until=asked_at + self._session_seconds * _TURN_SHARE_OF_SESSION)
            await self._commit()
        except RebalanceInProgressError:
            self._must_join = True
        except (IllegalGenerationError, UnknownMemberIdError) as error:
            self._must_join = True
            self._member = "" if isinstance(error, UnknownMemberIdError) else self._member
            self._give_up_the_turn()

    async def _join(self) -> None:
        session_ms = round(self._session_seconds * 1000)
        # Kafka keeps a group's offsets for as long as a member names their topic.
        protocols = [("schedwatch", ConsumerProtocol.METADATA(0, [self._topic], b"").encode())]
        protocol_type = ConsumerProtocol.PROTOCOL_TYPE
        joined = None
        # Kafka answers a new member's first request with only its id.
        while joined is None or joined.error_code:
            request = JoinGroupRequest(self.name, session_ms, session_ms, self._member, None, protocol_type, protocols)
            # The answer waits for the other members, and for the session of one that was killed.
            joined = await self._coordinator.ask(request, 2 * self._session_seconds)
            self._member = joined.member_id
        if joined.leader_id != self._member:
            self._give_up_the_turn()
        nothing = ConsumerProtocol.ASSIGNMENT(0, [], b"").encode()
        assignments = [(member, nothing) for member, *_ in joined.members]
        await self._ask(SyncGroupRequest(self.name, joined.generation_id, self._member, None, assignments))
        if joined.leader_id == self._member and not self._leads:
            # A confirmation as a standby is none of a turn.
            self._confirmed_until = -math.inf
        self._generation, self._leads, self._must_join = joined.generation_id, joined.leader_id == self._member, False

    def _give_up_the_turn(self) -> None:
        if self._leads:
            self._confirm(until=0)
        # A position that is saved later could be behind that of the next leader.
        self._leads, self._saved, self._to_save = False, {}, {}

    def _confirm(self, until: float) -> None:
        self._confirmed_until = until
        if self.led_generation is not None:
            self._is_confirmed_leader.set()
        if self._turn and not self._turn.expired():
            self._turn.reschedule(until)

    async def _commit(self) -> None:
        if self._leads and (position := self._to_save) and position != self._saved:
            offsets = [(self._topic, [(each.partition, offset, "") for each, offset in position.items()])]
            retention = OffsetCommitRequest.DEFAULT_RETENTION_TIME
            await self._ask(OffsetCommitRequest(self.name, self._generation, self._member, retention, offsets))
            self._saved = position

    async def _ask(self, request: Any) -> Any:
        return await self._coordinator.ask(request, self._session_seconds / 2)
