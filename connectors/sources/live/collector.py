"""Runs one cluster's live sources, and hands on what they read together with heartbeats."""

import logging
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote

from connectors.sources.kubernetes.kubeconfig import Target
from connectors.sources.live.feed import Feeds
from connectors.sources.live.heartbeat import heartbeat
from connectors.sources.live.log_files import LogFiles
from connectors.sources.live.pacing import Pacing
from connectors.sources.live.positions import Positions
from connectors.sources.settings import LiveSettings
from connectors.tasks import run_until_one_ends, wait_at_most
from pipeline import metrics
from pipeline.model.records import Heartbeat, IntendedConfig, Part, Record
from pipeline.model.text import listing
from pipeline.model.trust import WELL_KNOWN_NAMESPACES, beyond_the_usual

if TYPE_CHECKING:
    from connectors.sources.kubernetes.sources import ApiSources

_FLUSH_SECONDS = 0.2
_HEARTBEAT_SECONDS = 1.0

Deliver = Callable[[Record], Awaitable[object]]

logger = logging.getLogger(__name__)


class Assignment(NamedTuple):
    """One cluster to follow. With no target, only log files are read."""

    cluster: str
    target: Target | None
    settings: LiveSettings
    labels: dict[str, str]
    pass_labels: list[str]
    zone: str
    intended: list[IntendedConfig]
    trusted_namespaces: tuple[str, ...] = WELL_KNOWN_NAMESPACES
    is_single_read: bool = False


class Collector:
    def __init__(self, assignment: Assignment, state_dir: Path | None = None, *, idle_seconds: float = 0.0) -> None:
        """Positions are saved in `state_dir`. Give one only if the delivered records outlive this process too."""
        self._assignment = assignment
        target, settings = assignment.target, assignment.settings
        self._name = settings.name or ("api" if target else socket.gethostname())
        is_inside = target is None or target.in_cluster
        self._in_cluster = is_inside if settings.in_cluster is None else settings.in_cluster
        file_name = "+".join(quote(name, safe="") for name in (assignment.cluster, self._name)) + ".json"
        self.positions = Positions(state_dir and state_dir / file_name)
        self.feeds = Feeds(assignment.cluster, self.positions.delivered)
        self.api: ApiSources | None = None
        self._has_started = False
        self._pacing = Pacing(idle_seconds)

    def has_read_everything(self, beat: Heartbeat) -> bool:
        """Whether all that can be read has been, and every question about it has been answered."""
        is_reporting = self.api is not None and "pods" in beat.covers and not self.api.first_reports.are_whole
        inquiries = self.api.inquiries if self.api else []
        return not (beat.catching_up or is_reporting) and all(inquiry.is_settled for inquiry in inquiries)

    async def run(self, deliver: Deliver) -> None:
        """Runs until it is cancelled. A record counts as safe once `deliver` returns, and the sources wait for that."""
        assignment = self._assignment
        async with AsyncExitStack() as stack:
            stack.callback(self.positions.save)
            sources = []
            if assignment.target:
                self.api = await self._open_api(assignment.target, stack)
                sources.append(self.api.run)
            if patterns := assignment.settings.log_files:
                prefix = "" if self._name == "api" else f"{self._name}:"
                sources.append(LogFiles(self.feeds, patterns, prefix, assignment.zone).run)
            self.feeds.outbox.add(None, assignment.intended)
            if self.api:
                # No record leaves before the server has been asked which cluster it is.
                await self.api.probe.ask()
            await run_until_one_ends(self._ship(deliver), *(source() for source in sources))

    async def _open_api(self, target: Target, stack: AsyncExitStack) -> "ApiSources":
        # The client library would double the memory of a collector that reads only files.
        from connectors.sources.kubernetes.client import KubeClient
        from connectors.sources.kubernetes.reader import ClusterAccess
        from connectors.sources.kubernetes.sources import ApiSources

        client = await stack.enter_async_context(KubeClient(target))
        self.feeds.now = client.now
        own = self._assignment
        cluster = ClusterAccess(
            client, self.feeds, own.settings, own.pass_labels, {}, own.trusted_namespaces, own.is_single_read
        )
        return ApiSources(cluster)

    async def _ship(self, deliver: Deliver) -> None:
        beat_due = 0.0
        while True:
            await wait_at_most(_FLUSH_SECONDS, self.feeds.outbox.filled)
            parts, positions, losses = self.feeds.outbox.take()
            if self.api:
                self.api.see(parts)
            if losses or time.monotonic() >= beat_due:
                beat_due = time.monotonic() + _HEARTBEAT_SECONDS - _FLUSH_SECONDS / 2
                beat = heartbeat(self.feeds, self.api, in_cluster=self._in_cluster)
                self._show(beat)
                beat.faults += losses
                parts.append(beat)
            if parts := self._pacing.to_send(parts, self.feeds.now()):
                await deliver(self._record(parts))
            self.positions.advance(positions)

    def _record(self, parts: list[Part]) -> Record:
        own = self._assignment
        record = Record(cluster=own.cluster, parts=parts, labels=own.labels, collector=self._name)
        record.trusted_namespaces = beyond_the_usual(own.trusted_namespaces)
        if self.api:
            record.cluster_uid, record.cluster_created = self.api.probe.cluster_uid, self.api.probe.cluster_created
        return record

    def _show(self, beat: Heartbeat) -> None:
        if beat.covers and not beat.catching_up and not self._has_started:
            self._has_started = True
            logs = [feed.what for feed in self.feeds.open if feed.what.startswith(("the log ", "log "))]
            followed = [stream for stream in beat.covers if stream != "logs"] + (logs or ["no scheduler log"])
            logger.info("%s: following %s", self._assignment.cluster, listing(followed, 8))
        failing = {fault.stream for fault in beat.faults}
        for stream in {feed.stream for feed in self.feeds.open if feed.stream}:
            is_up = stream in beat.covers or not (stream in failing or self.feeds.is_server_away)
            metrics.SOURCE_UP.labels(self._assignment.cluster, stream).set(is_up)
