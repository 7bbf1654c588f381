"""What every sink offers. A sink never reads the clock and never retries: `pump` does both for it."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Hashable
from itertools import islice
from typing import ClassVar, Generic, Protocol, TypeVar

from connectors.sinks.filtering import Selection
from pipeline.model.diagnosis import Diagnosis

Item = TypeVar("Item")


class SinkError(Exception):
    """The destination did not take what was sent. The sink still holds it, and the next `flush` tries again."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        # The seconds that the destination asked to be left alone for.
        self.retry_after = retry_after


class SinkRejectedError(SinkError):
    """The destination refused some of it for good. The rest has been sent, and trying again would not help."""


class Transport(Protocol):
    async def close(self) -> None: ...


class Sink(ABC):
    # After a `flush`, everything that was accepted at least this long ago has been sent.
    delay_seconds = 0.0
    _transport: Transport

    def __init__(self, name: str, selection: Selection) -> None:
        # The name is for people, and has no credentials in it. It also identifies the sink's position in a feed.
        self.name = name
        self._selection = selection

    @property
    def backlog(self) -> int:
        """How many unsent items it holds, of those that pile up while the destination is away."""
        return 0

    def offer(self, diagnosis: Diagnosis, now: float, *, was_delivered: bool = False) -> None:
        """Accepts or restores the diagnosis if the sink's filter selects it."""
        take = self.restore if was_delivered else self.accept
        self._selection.give(diagnosis, lambda selected: take(selected, now), self.name)

    def restore(self, diagnosis: Diagnosis, now: float) -> None:  # noqa: B027
        """Learn a revision that another run has delivered. Of one that has ended, keep no more than a bound allows."""

    def forget_unsent(self) -> None:  # noqa: B027
        """All that was accepted has been delivered, if not by this run then by another."""

    def take_over(self, now: float) -> None:  # noqa: B027
        """This run delivers from now on. Another may have sent some of what is accepted before the next `flush`."""

    async def keep_alive(self, now: float) -> None:  # noqa: B027
        """Keep what was delivered from lapsing, though it may be out of date and another run may be delivering."""

    @abstractmethod
    def accept(self, diagnosis: Diagnosis, now: float) -> None:
        """Take a new revision, without sending anything. One that could never be sent raises, and changes nothing."""

    def finish(self) -> None:  # noqa: B027
        """No revision will follow, in this run or another, so the next `flush` holds nothing back."""

    @abstractmethod
    async def flush(self, now: float) -> None:
        """Send what is due."""

    @abstractmethod
    async def probe(self) -> None:
        """Raise SinkError if the destination does not answer. Nothing is delivered."""

    async def close(self) -> None:
        await self._transport.close()


class QueueSink(Sink, Generic[Item]):
    """A sink that sends each item once, in batches."""

    batch_size: ClassVar[int]

    def __init__(self, name: str, selection: Selection) -> None:
        super().__init__(name, selection)
        # Oldest first. A sink chooses the keys, and so which items replace one another.
        self._unsent: OrderedDict[Hashable, Item] = OrderedDict()

    @abstractmethod
    async def _send(self, batch: list[Item]) -> None: ...

    @property
    def backlog(self) -> int:
        return len(self._unsent)

    def forget_unsent(self) -> None:
        self._unsent.clear()

    async def flush(self, now: float) -> None:
        rejection = None
        while batch := list(islice(self._unsent.values(), self.batch_size)):
            try:
                await self._send(batch)
            except SinkRejectedError as error:
                rejection = error
            for _ in batch:
                self._unsent.popitem(last=False)
        if rejection:
            raise rejection
