"""What the worker needs from Kafka beside Faust's stream, whose own sends and commits guarantee too little."""

from collections.abc import AsyncGenerator
from typing import Protocol

from pipeline.model.diagnosis import Diagnosis
from pipeline.model.wire import Tick


class Topics(Protocol):
    """Each write returns only once Kafka has acknowledged it."""

    async def telemetry_offsets(self, partition: int) -> range:
        """The offsets that the partition still holds."""

    def read_telemetry(self, partition: int, offsets: range) -> AsyncGenerator[tuple[int, bytes | None]]: ...

    async def publish_tick(self, partitions: set[int], tick: Tick) -> None: ...

    async def publish_diagnoses(self, diagnoses: list[Diagnosis]) -> None: ...


class SnapshotStore(Protocol):
    async def load(self, partition: int) -> bytes | None:
        """The last snapshot that was saved whole."""

    async def save(self, partition: int, snapshot: bytes) -> None: ...
