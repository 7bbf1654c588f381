"""What the worker needs from Kafka beside Faust's stream, whose own sends and commits guarantee too little."""

from collections.abc import AsyncGenerator, Iterable
from typing import NamedTuple, Protocol

from pipeline.model.diagnosis import Diagnosis
from pipeline.model.wire import FleetItem, Tick


class Source(NamedTuple):
    """A partition of the telemetry topic, or the fleet topic's only one."""

    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}/{self.partition}"


class Stored(NamedTuple):
    offset: int
    # By the broker's clock.
    time: float
    value: bytes | None


class Topics(Protocol):
    """Each write returns only once Kafka has acknowledged it."""

    async def offsets(self, source: Source) -> range:
        """The offsets that the partition still holds."""

    def read(self, source: Source, offsets: range) -> AsyncGenerator[Stored]: ...

    async def publish_tick(self, sources: Iterable[Source], tick: Tick) -> None: ...

    async def publish_expected(self, sources: Iterable[Source], clusters: Iterable[str]) -> None:
        """For those of the clusters that belong to one of the sources."""

    async def publish(self, diagnoses: list[Diagnosis], for_fleet: list[FleetItem]) -> None: ...


class SnapshotStore(Protocol):
    async def load(self, partition: int) -> bytes | None:
        """The last snapshot that was saved whole."""

    async def save(self, partition: int, snapshot: bytes) -> None: ...
