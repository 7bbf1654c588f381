"""Looks up the pods that were placed while no watch saw them wait, as during a restart, so that every pod counts."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from urllib.parse import quote

from msgspec import structs

from connectors.sources.kubernetes.errors import ApiError
from connectors.sources.kubernetes.reader import ClusterAccess
from connectors.sources.live.feed import Feed
from connectors.sources.live.positions import EventsPosition, NodesPosition
from pipeline.model.dictionaries import remember
from pipeline.model.records import Event, Part, Pod
from pipeline.parse.objects import read_object

# A pod's own change comes within this time of its event, unless the watch is behind.
_LAG_SECONDS = 5.0
_MOST_PODS = 10_000
_AT_ONCE, _PAUSE_SECONDS = 10, 0.2


class MissedPods:
    def __init__(self, cluster: ClusterAccess, pods: Feed) -> None:
        self._cluster, self._pods = cluster, pods
        saved = (each.time for each in cluster.feeds.saved.values() if isinstance(each, EventsPosition | NodesPosition))
        # With no position, nothing says which of the pods an earlier run has reported.
        self._since = min(saved, default=None)
        self._reported: dict[str, None] = {}
        # By pod: the time of its event.
        self._unreported: dict[str, float] = {}

    def see(self, parts: Sequence[Part]) -> None:
        self._since = since = self._since or self._cluster.client.now() + _LAG_SECONDS
        for part in parts:
            if isinstance(part, Pod) and part.state == "bound":
                self._unreported.pop(part.ref.key, None)
                remember(self._reported, part.ref.key, None, _MOST_PODS)
            elif isinstance(part, Event) and part.reason == "Scheduled" and part.ref.key not in self._reported:
                time = part.created or 0.0
                if time >= since - _LAG_SECONDS and len(self._unreported) < _MOST_PODS:
                    self._unreported[part.ref.key] = time

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            before = self._cluster.client.now() - _LAG_SECONDS
            due = [key for key in islice(self._unreported, _AT_ONCE) if self._unreported[key] < before]
            if due and self._pods.is_current:
                await asyncio.gather(*(self._look_up(key, self._unreported.pop(key)) for key in due))

    async def _look_up(self, key: str, time: float) -> None:
        namespace, _, name = (quote(each, safe="") for each in key.partition("/"))
        with suppress(ApiError):
            item = await self._cluster.client.get(f"/api/v1/namespaces/{namespace}/pods/{name}")
            for pod in read_object(item, "pods", pass_labels=self._cluster.pass_labels):
                # Anybody can write an event about a pod that was counted long ago.
                if isinstance(pod, Pod) and pod.state == "bound" and abs(pod.time - time) <= 2 * _LAG_SECONDS:
                    self._cluster.feeds.outbox.add(None, [structs.replace(pod, placed=pod.time)])
