"""What the worker needs from Kafka beside Faust's stream, whose own sends and commits guarantee too little."""

import time
from collections.abc import AsyncGenerator, Iterable
from typing import Any, NamedTuple, Protocol

from pipeline.model.diagnosis import Diagnosis
from pipeline.model.wire import FleetItem, Tick

SIGNATURE_HEADER = "schedwatch-signature"
_LOG_APPEND_TIME = 1


class OtherLayoutError(Exception):
    """The stored state was made for another number of partitions."""


def worker_group(telemetry_topic: str) -> str:
    return f"{telemetry_topic}.process"


class Source(NamedTuple):
    """A partition of the telemetry topic, or the fleet topic's only one."""

    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}/{self.partition}"


class Stored(NamedTuple):
    offset: int
    # The time by the broker's clock.
    time: float
    value: bytes | None
    key: bytes | None = None
    signature: bytes | None = None
    # A topic that keeps its senders' times lets them choose any.
    is_stamped_by_broker: bool = True

    @classmethod
    def of(cls, record: Any) -> "Stored":
        """From aiokafka's ConsumerRecord."""
        signature = next((value for name, value in record.headers or () if name == SIGNATURE_HEADER), None)
        is_stamped = record.timestamp_type == _LOG_APPEND_TIME
        return cls(record.offset, record.timestamp / 1000, record.value, record.key, signature, is_stamped)

    @property
    def arrived(self) -> float:
        """A time by which Kafka is sure to have had it."""
        return self.time if self.is_stamped_by_broker else time.time()


class WorkersProgress(Protocol):
    """The progress of all the workers together."""

    async def processed_until(self) -> float | None:
        """A time up to which every telemetry partition has been processed; None if there is no new one."""

    def forget(self) -> None:
        """Drops what is known, because another worker follows the progress from now on."""


class Topics(Protocol):
    """Each write returns only once Kafka has acknowledged it."""

    @property
    def partitions(self) -> int:
        """The number of partitions that the telemetry topic had when the worker started."""

    @property
    def progress(self) -> WorkersProgress: ...

    async def check_partitions(self) -> None:
        """Raises if a topic that state is tied to has grown."""

    async def offsets(self, source: Source) -> range:
        """The offsets that the partition still holds."""

    def read(self, source: Source, offsets: range) -> AsyncGenerator[Stored]: ...

    async def publish_tick(self, sources: Iterable[Source], tick: Tick) -> None: ...

    async def publish_expected(self, sources: Iterable[Source], clusters: Iterable[str]) -> None:
        """Announces each of the clusters whose partition is one of the sources."""

    async def publish(self, diagnoses: list[Diagnosis], for_fleet: list[FleetItem]) -> None: ...


class SnapshotStore(Protocol):
    async def load(self, partition: int) -> bytes | None:
        """The last snapshot that was saved whole."""

    async def save(self, partition: int, snapshot: bytes) -> None: ...
