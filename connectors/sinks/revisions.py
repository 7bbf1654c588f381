"""The base of the sinks that send each revision as it comes, and keep nothing afterwards."""

from abc import ABC, abstractmethod
from itertools import islice
from typing import ClassVar

from connectors.sinks.base import SinkRejectedError
from pipeline.model.diagnosis import Diagnosis


class RevisionSink(ABC):
    delay_seconds = 0.0
    batch_size: ClassVar[int]

    def __init__(self) -> None:
        # Oldest first. A sink chooses the keys, and so which revisions replace one another.
        self.unsent: dict[str, Diagnosis] = {}

    @abstractmethod
    def accept(self, diagnosis: Diagnosis, now: float) -> None: ...

    @abstractmethod
    async def send(self, batch: list[Diagnosis], now: float) -> None: ...

    @property
    def backlog(self) -> int:
        return len(self.unsent)

    def restore(self, diagnosis: Diagnosis, now: float) -> None:  # noqa: B027
        """What was delivered needs no keeping alive."""

    def finish(self) -> None:  # noqa: B027
        """Nothing is ever held back."""

    async def flush(self, now: float) -> None:
        rejection = None
        while keys := list(islice(self.unsent, self.batch_size)):
            try:
                await self.send([self.unsent[key] for key in keys], now)
            except SinkRejectedError as error:
                rejection = error
            for key in keys:
                del self.unsent[key]
        if rejection:
            raise rejection
