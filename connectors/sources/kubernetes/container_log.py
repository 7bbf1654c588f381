"""One container's log through the API, across its restarts.

A pod's status lags behind the kubelet, most of all after an outage, so it cannot say which run an answer is from.
Instead every read starts at the second of the last line seen. If that line comes again, the read continues the log.
If not, the container has restarted or its file was rotated, and the previous run is read first.
"""

import asyncio
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from math import inf
from typing import NamedTuple

from connectors.sources.kubernetes.client import lines_of
from connectors.sources.kubernetes.errors import ApiError, NotFoundError, UnreachableError
from connectors.sources.kubernetes.reader import ClusterAccess
from connectors.sources.live.entries import as_log_text
from connectors.sources.live.positions import ContainerPosition
from pipeline.model.records import Component
from pipeline.model.times import HOUR, MINUTE, parse_rfc3339
from pipeline.parse.envelopes import LONGEST_ENTRY, Line
from pipeline.parse.klog import Calendar
from pipeline.parse.log_batches import whole_entries

_STAMPED = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d)) (.*?)\r?", re.DOTALL)
_FRACTION = re.compile(r"\.(\d+)")
# A line cannot be both written and rotated away in less time than this.
_HARMLESS_ABSENCE_SECONDS = _HARMLESS_WAIT_SECONDS = 10.0
_SHORTEST_ROUND_SECONDS = 2.0
_SILENCE_MARGIN_SECONDS = 10.0


class LoggedContainer(NamedTuple):
    pod_uid: str
    name: str
    log_path: str
    source: str
    component: Component


class ContainerLog:
    def __init__(self, cluster: ClusterAccess, container: LoggedContainer) -> None:
        self.feed = cluster.feeds.add(f"the log of {container.source}", "logs")
        self.key = f"container {container.pod_uid} {container.name}"
        # Whether the pod has ended. The next read is then the last.
        self.is_over = False
        self._cluster = cluster
        self._container = container
        saved = cluster.feeds.saved.get(self.key)
        self._position = saved if isinstance(saved, ContainerPosition) else None
        self._followed_at = -inf
        # Whether the last line is known to be in the file that the kubelet serves.
        self._expects_last_line = self._position is not None

    async def follow(self) -> None:
        while True:
            began, is_last = time.monotonic(), self.is_over
            await self._catch_up()
            self.feed.caught_up()
            if is_last:
                return
            try:
                await self._read(follow=True, only_to_continue=True)
            except UnreachableError as error:
                # A quiet log cannot be told from one that stalled at a rotation, so it is simply asked for again.
                if error.failure != "timeout":
                    raise
            finally:
                if self.feed.is_current:
                    self._followed_at = time.monotonic()
            await asyncio.sleep(began + _SHORTEST_ROUND_SECONDS - time.monotonic())

    async def _catch_up(self) -> None:
        before, expected = self._position, self._expects_last_line
        was_away = time.monotonic() - self._followed_at > _HARMLESS_ABSENCE_SECONDS
        if not (before and await self._read(only_to_continue=True)):
            is_unbroken = await self._read(previous=True)
            await self._read()
            self._expects_last_line = is_unbroken or self._position != before
            if before and expected and was_away and not is_unbroken:
                detail = f"the log of {self._container.source} was rotated or replaced while it could not be read"
                self.feed.lose(_instant(before.stamp)[0], detail)
        self._followed_at = time.monotonic()

    async def _read(self, *, previous: bool = False, follow: bool = False, only_to_continue: bool = False) -> bool:
        """Says whether the answer continued the log."""
        query: dict[str, str | int] = {"container": self._container.name, "timestamps": "true"}
        query |= {"previous": str(previous).lower(), "follow": str(follow).lower()}
        overlap = _Overlap(self._position)
        if self._position:
            # A line from a clock that was ahead must not hide those that came after it.
            now = self._cluster.client.now()
            since = overlap.last[0] if overlap.last[0] < now + MINUTE else now - HOUR
            query["sinceTime"] = _whole_second(since)
        unsent: list[tuple[str, str]] = []
        is_first = True
        client, read_seconds = self._cluster.client, self._cluster.settings.stall_seconds + _SILENCE_MARGIN_SECONDS
        with _absence_ignored():
            async with client.open("GET", self._container.log_path, query, read_seconds=read_seconds) as response:
                async for lines in lines_of(response, LONGEST_ENTRY):
                    # The kubelet writes its own errors into the answer, without a timestamp.
                    rows = (_STAMPED.fullmatch(row.decode(errors="replace")) for row in lines)
                    unsent += [(row[1], row[2]) for row in rows if row and not overlap.repeats(row[1])]
                    if unsent and only_to_continue and not overlap.was_found:
                        return False
                    if count := whole_entries([Line(0, text) for _, text in unsent]):
                        await self._ship(unsent[:count], is_new_log=is_first and not overlap.was_found)
                        unsent, is_first = unsent[count:], False
        if unsent and (previous or self.is_over):
            await self._ship(unsent, is_new_log=is_first and not overlap.was_found)
        return overlap.was_found

    async def _ship(self, rows: list[tuple[str, str]], *, is_new_log: bool) -> None:
        lines = [Line(0, text, parse_rfc3339(stamp), is_logged=True) for stamp, text in rows]
        before = None if is_new_log else self._position
        numbering = before.numbering if before else None
        calendar = Calendar(self._cluster.client.now())
        log, numbering = as_log_text(lines, self._container.source, self._container.component, numbering, calendar)
        last = rows[-1][0]
        repeats = sum(stamp == last for stamp, _ in rows) + (before.repeats if before and before.stamp == last else 0)
        self._position, self._expects_last_line = ContainerPosition(last, repeats, numbering), True
        began = time.monotonic()
        await self.feed.put([log], {self.key: self._position})
        # After a long wait, the open response goes on with the newest file and does not show that it skipped one.
        if time.monotonic() - began > _HARMLESS_WAIT_SECONDS and not await self._is_still_served(_instant(last)):
            detail = f"the log of {self._container.source} was rotated while its lines could not be sent"
            self.feed.lose(_instant(last)[0], detail)

    async def _is_still_served(self, instant: tuple[float, int]) -> bool:
        """Whether the kubelet's file, of this run or the one before, still reaches back to that line."""
        for previous in ("false", "true"):
            query: dict[str, str | int] = {"container": self._container.name, "timestamps": "true", "limitBytes": 256}
            query |= {"previous": previous, "sinceTime": _whole_second(instant[0])}
            with _absence_ignored():
                async with self._cluster.client.open("GET", self._container.log_path, query) as response:
                    first = _STAMPED.match((await response.read()).decode(errors="replace"))
                if first and _instant(first[1]) <= instant:
                    return True
        return False


class _Overlap:
    """The lines at the start of an answer that have been read before. `sinceTime` works in whole seconds."""

    def __init__(self, position: ContainerPosition | None) -> None:
        self.last = _instant(position.stamp) if position else (0.0, 0)
        self.was_found = False
        self._left = position.repeats if position else 0

    def repeats(self, stamp: str) -> bool:
        if not self._left:
            return False
        instant = _instant(stamp)
        if instant > self.last:
            self._left = 0
            return False
        self._left -= instant == self.last
        self.was_found = True
        return True


@contextmanager
def _absence_ignored() -> Iterator[None]:
    """Ignores a missing log: there is no previous run, the container has not started, or the pod is gone."""
    try:
        yield
    except ApiError as error:
        if error.status != 400 and not isinstance(error, NotFoundError):
            raise


def _whole_second(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _instant(stamp: str) -> tuple[float, int]:
    """Whole seconds and nanoseconds, which do not fit in one float."""
    fraction = _FRACTION.search(stamp)
    return parse_rfc3339(_FRACTION.sub("", stamp)) or 0.0, int(fraction[1].ljust(9, "0")) if fraction else 0
