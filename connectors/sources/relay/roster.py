"""The clusters that a relay speaks for. A healthy one can be silent for months, so the list outlives the process."""

import logging
import math

from msgspec import Struct

from pipeline.model import wire
from pipeline.model.records import Heartbeat
from pipeline.stream.ports import SnapshotStore

_HEARTBEAT_SECONDS = 5.0
_MOST_CLUSTERS = 10_000

logger = logging.getLogger(__name__)


class StoredRoster(Struct):
    clusters: list[str]


class Roster:
    def __init__(self, store: SnapshotStore, delay_seconds: float, silence_seconds: float | None) -> None:
        self._store = store
        self._delay_seconds = delay_seconds
        self._silence_seconds = silence_seconds or math.inf
        self._heard_at: dict[str, float] = {}
        self._newest_line: dict[str, float] = {}
        self._stored: set[str] = set()
        self._beat_at = 0.0

    async def load(self, now: float) -> None:
        self._stored = await self._read()
        self._heard_at = dict.fromkeys(self._stored, now)

    async def note(self, heard: dict[str, float], now: float) -> None:
        """`heard` has the time of each cluster's newest log line."""
        for cluster, newest_line in heard.items():
            if cluster in self._heard_at or len(self._heard_at) < _MOST_CLUSTERS:
                self._heard_at[cluster] = now
                self._newest_line[cluster] = max(self._newest_line.get(cluster, 0.0), newest_line)
        for cluster in [name for name, time in self._heard_at.items() if now - time > self._silence_seconds]:
            del self._heard_at[cluster]
            self._newest_line.pop(cluster, None)
        if (known := set(self._heard_at)) != self._stored:
            # Another relay of the group may have added its own.
            merged = (await self._read() - self._stored) | known
            await self._store.save(0, wire.encode("roster", StoredRoster(sorted(merged))))
            self._stored = known

    def heartbeats(self, read_until: float, now: float, with_news: set[str]) -> dict[str, Heartbeat]:
        """A heartbeat for each cluster with news, and every few seconds for every cluster."""
        due = with_news
        if now - self._beat_at >= _HEARTBEAT_SECONDS:
            self._beat_at, due = now, with_news | set(self._heard_at)
        time = read_until - self._delay_seconds
        # Only a later line shows that the shipper was at work, and so that the scheduler really logged nothing.
        catching_up = now - read_until > 2 * _HEARTBEAT_SECONDS
        covered = {cluster: self._newest_line.get(cluster, 0.0) >= time for cluster in due}
        return {
            name: Heartbeat(time=time, covers=["logs"] if has_logs else [], catching_up=catching_up)
            for name, has_logs in covered.items()
        }

    async def _read(self) -> set[str]:
        data = await self._store.load(0)
        try:
            return set(wire.decode(data, "roster", StoredRoster).clusters if data else ())
        except wire.WireError as error:
            logger.warning("ignored the stored list of relayed clusters: %s", error)
            return set()
