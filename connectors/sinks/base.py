"""What every sink offers. A sink never reads the clock and never retries: `pump` does both for it."""

from typing import Protocol

from pipeline.model.diagnosis import Diagnosis


class SinkError(Exception):
    """The destination did not take what was sent. The sink still holds it, and the next `flush` tries again."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        # The seconds that the destination asked to be left alone for.
        self.retry_after = retry_after


class SinkRejectedError(SinkError):
    """The destination refused some of it for good. The rest has been sent, and trying again would not help."""


class Sink(Protocol):
    @property
    def name(self) -> str:
        """For people, with no credentials in it. It also identifies the sink's position in a feed."""

    @property
    def backlog(self) -> int:
        """How many unsent items it holds, of those that pile up while the destination is away."""

    @property
    def delay_seconds(self) -> float:
        """After a `flush`, everything that was accepted at least this long ago has been sent."""

    def restore(self, diagnosis: Diagnosis, now: float) -> None:
        """Learn the last revision that an earlier run delivered."""

    def accept(self, diagnosis: Diagnosis, now: float) -> None:
        """Take a new revision, without sending anything. One that could never be sent raises, and changes nothing."""

    def finish(self) -> None:
        """No revision will follow, in this run or another, so the next `flush` holds nothing back."""

    async def flush(self, now: float) -> None:
        """Send what is due."""

    async def probe(self) -> None:
        """Raise SinkError if the destination does not answer. Nothing is delivered."""

    async def close(self) -> None: ...
