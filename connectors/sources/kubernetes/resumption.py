"""Lets a collector that has started again go on where its earlier run ended, for an engine that still has its state."""

import logging
import time
import zlib
from collections.abc import Sequence
from math import inf

import msgspec
from msgspec import structs

from connectors.sources.kubernetes.reader import ClusterAccess
from connectors.sources.live.feed import Feed
from connectors.sources.live.positions import NodesPosition
from pipeline.model.records import Listing, NodeOutages, Part, Pod, PoolBlocks
from pipeline.model.times import MINUTE
from pipeline.placement.outages.memory import RememberedNode
from pipeline.placement.outages.tracker import NodeTracker

_KEY = "nodes"
# The keys of so many pods fit in one record.
_MOST_LISTED = 5_000
_LONGEST_START = 5 * MINUTE
# Remembering the nodes takes at most this share of the time.
_SHARE = 0.002
_SHORTEST_PAUSE = 1.0

logger = logging.getLogger(__name__)


class FirstReports:
    """The first reports are made from a part of the cluster, so they must not end what an earlier run reported."""

    def __init__(self, cluster: ClusterAccess, pods: Feed) -> None:
        self._cluster, self._pods = cluster, pods
        self._deadline = time.monotonic() + _LONGEST_START
        self._latest: dict[type, NodeOutages | PoolBlocks] = {PoolBlocks: PoolBlocks(source="nodes", time=0.0)}
        # Every pod that has been sent, until the first list is whole.
        self._listed: dict[str, None] | None = {}
        self._began: float | None = None
        self.are_whole = False

    def amend(self, parts: list[Part], *, is_settled: bool) -> None:
        """`is_settled` says whether every report has been worked out from all that the cluster has."""
        if self.are_whole:
            return
        now = self._cluster.client.now()
        self._began = self._began or now
        for index, part in enumerate(parts):
            if isinstance(part, NodeOutages | PoolBlocks):
                self._latest[type(part)], parts[index] = part, structs.replace(part, is_partial=True)
        parts += self._first_list(parts, self._began)
        if (is_settled and self._listed is None) or time.monotonic() > self._deadline:
            self.are_whole = True
            parts += [structs.replace(report, time=now) for report in self._latest.values() if self._listed is None]

    def _first_list(self, parts: Sequence[Part], began: float) -> list[Listing]:
        if self._listed is None:
            return []
        self._listed |= {part.ref.key: None for part in parts if isinstance(part, Pod)}
        if not self._pods.is_current:
            return []
        keys, self._listed = list(self._listed), None
        return [Listing(source="pods", kind="Pod", time=began, keys=keys)] if len(keys) <= _MOST_LISTED else []


class NodeMemory:
    """Keeps the tracker's nodes among the collector's positions."""

    def __init__(self, cluster: ClusterAccess, tracker: NodeTracker) -> None:
        self._cluster, self._tracker = cluster, tracker
        self._due, self._version = -inf, tracker.version
        self._packed = b""
        if isinstance(saved := cluster.feeds.saved.get(_KEY), NodesPosition):
            try:
                nodes = msgspec.json.decode(zlib.decompress(saved.packed), type=list[RememberedNode])
            except (zlib.error, msgspec.DecodeError) as error:
                logger.warning("%s: ignoring the saved nodes: %s", cluster.feeds.cluster, error)
            else:
                tracker.recall(nodes, saved.time)

    def save(self) -> None:
        """Call it before a report is sent, so that no report names an outage that the next run would not know."""
        began = time.monotonic()
        if began >= self._due or self._version != self._tracker.version:
            self._packed = zlib.compress(msgspec.json.encode(list(self._tracker.remembered())), level=1)
            self._version, ended = self._tracker.version, time.monotonic()
            self._due = ended + max((ended - began) / _SHARE, _SHORTEST_PAUSE)
        self._cluster.feeds.outbox.unsent.positions[_KEY] = NodesPosition(self._cluster.client.now(), self._packed)
