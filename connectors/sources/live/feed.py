"""One thing that is followed, such as a watch or a container's log, and whether it can be vouched for."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from math import inf
from typing import NamedTuple

from connectors.retrying import LONGEST_WAIT_SECONDS, attempts
from connectors.sources.kubernetes.errors import ApiError, DeniedError
from connectors.sources.live.positions import Position
from connectors.tasks import wait_at_most
from pipeline.model.records import LogText, Part, SourceFault, Stream
from pipeline.model.secrets import mask

# The time that is allowed for a connection's backlog to arrive.
SETTLE_SECONDS = 1.0
_PAUSE_SECONDS = 0.5
# A shorter failure is not logged: connections get cut, and a starting API server briefly refuses everyone.
_WORTH_LOGGING_SECONDS = 3.0

logger = logging.getLogger(__name__)
# Each stream has this much room, so that a flood of log lines does not delay the leases.
_ROOM_BYTES = 1 << 20
_OBJECT_BYTES = 300


class Feeds:
    """All the feeds of one cluster."""

    def __init__(self, cluster: str, saved: Mapping[str, Position]) -> None:
        self.cluster = cluster
        self.saved = saved
        self.outbox = Outbox()
        self.open: list[Feed] = []
        # The cluster's clock.
        self.now: Callable[[], float] = time.time
        # While the API server is known to be away, that is logged once and not for each feed.
        self.is_server_away = False
        self.server_returned = asyncio.Event()

    def add(self, what: str, stream: Stream | None) -> "Feed":
        """A feed with no stream is optional: its failure is no telemetry gap."""
        self.open.append(feed := Feed(self, what, stream))
        return feed


class Feed:
    def __init__(self, feeds: Feeds, what: str, stream: Stream | None) -> None:
        self.what = what
        self.stream = stream
        self._feeds = feeds
        self._error: ApiError | None = None
        self._failing_since = 0.0
        # Whether anything has been put in the outbox since the last failure.
        self._has_delivered = False
        self._is_logged = False
        self._current_from = inf
        self._waiting_until = 0.0

    @property
    def is_current(self) -> bool:
        """Whether everything up to now is in the outbox."""
        return time.monotonic() >= max(self._current_from, self._waiting_until)

    @property
    def is_waiting(self) -> bool:
        """Whether it is waiting for room in the outbox."""
        return self._waiting_until == inf

    @property
    def error(self) -> ApiError | None:
        """The last failure, until the feed has caught up again."""
        if self._error and time.monotonic() >= self._current_from:
            if self._is_logged:
                logger.info("%s: reading %s again", self._feeds.cluster, self.what)
            self._error, self._is_logged = None, False
        return self._error

    @property
    def fault(self) -> SourceFault | None:
        if self.stream and (error := self.error) and self._current_from == inf:
            return fault_of(self.stream, error, self._failing_since)
        return None

    @property
    def is_catching_up(self) -> bool:
        return not self.is_current and (self._has_delivered or not self.error)

    def caught_up(self, after: float = 0.0) -> None:
        self._current_from = min(self._current_from, time.monotonic() + after)

    def fell_behind(self) -> None:
        self._current_from = inf

    async def put(self, parts: Sequence[Part], positions: Mapping[str, Position | None] | None = None) -> None:
        """Waits while the outbox is full, which leaves the backlog with the server or in the file."""
        self._has_delivered = True
        outbox = self._feeds.outbox
        outbox.add(self.stream, parts)
        outbox.unsent.positions.update(positions or {})
        # A reader with nothing to send must not wait, since it would stop a watch that it shares.
        if parts and outbox.is_full(self.stream):
            self._waiting_until = inf
            try:
                await outbox.emptied.wait()
            finally:
                self._waiting_until = time.monotonic() + SETTLE_SECONDS

    def lose(self, since: float, detail: str) -> None:
        assert self.stream
        logger.warning("%s: %s", self._feeds.cluster, detail)
        self._feeds.outbox.unsent.losses.append(SourceFault(self.stream, "lost", since, detail))

    def fail(self, error: ApiError) -> None:
        now = self._feeds.now()
        if not self.error:
            self._failing_since = now
        self._error, self._current_from, self._has_delivered = error, inf, False
        is_news = now - self._failing_since >= _WORTH_LOGGING_SECONDS and not self._feeds.is_server_away
        if is_news and not self._is_logged:
            self._is_logged = True
            logger.warning("%s: cannot read %s, retrying: %s", self._feeds.cluster, self.what, error)

    async def keep_trying(self, follow: Callable[[], Awaitable[None]]) -> None:
        """Calls `follow` until it returns, backing off after each failure, or waiting for the API server to return."""
        while True:
            async for attempt in attempts(on=_wait_after):
                with attempt:
                    try:
                        return await follow()
                    except ApiError as error:
                        had_recovered = attempt.num > 1 and not self.error
                        self.fail(error)
                        # Raising makes the next pause longer. Leaving the loop starts again with the shortest.
                        if not (had_recovered or self._feeds.is_server_away) or error.retry_after:
                            raise
                        break
            pause = LONGEST_WAIT_SECONDS if self._feeds.is_server_away else _PAUSE_SECONDS
            await wait_at_most(pause, self._feeds.server_returned)


def _wait_after(error: BaseException) -> bool | float:
    return isinstance(error, ApiError) and (error.retry_after or True)


def fault_of(stream: Stream, error: ApiError, since: float) -> SourceFault:
    if isinstance(error, DeniedError):
        return SourceFault(stream, "denied", since, mask(str(error)))
    return SourceFault(stream, "unreachable", since, mask(str(error)), error.failure)


class Unsent(NamedTuple):
    parts: list[Part]
    positions: dict[str, Position | None]
    losses: list[SourceFault]


class Outbox:
    def __init__(self) -> None:
        self.unsent = Unsent([], {}, [])
        self._sizes: Counter[Stream | None] = Counter()
        self.emptied = asyncio.Event()
        self.filled = asyncio.Event()

    def add(self, stream: Stream | None, parts: Sequence[Part]) -> None:
        self.unsent.parts.extend(parts)
        self._sizes[stream] += sum(len(part.text) if isinstance(part, LogText) else _OBJECT_BYTES for part in parts)
        if self.is_full(stream):
            self.filled.set()

    def is_full(self, stream: Stream | None) -> bool:
        return self._sizes[stream] >= _ROOM_BYTES

    def take(self) -> Unsent:
        taken, self.unsent = self.unsent, Unsent([], {}, [])
        self._sizes.clear()
        self.filled.clear()
        self.emptied.set()
        self.emptied.clear()
        return taken
