"""The whole pipeline in one process: live sources, the engine and the sinks."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import AsyncExitStack

from msgspec import structs

from connectors.journal import Journal
from connectors.sources.live.catching_up import CatchingUp
from connectors.sources.live.collector import Collector
from connectors.sources.live.positions import EventsPosition
from connectors.tasks import run_until_one_ends
from pipeline import metrics
from pipeline.engine import LocalEngine
from pipeline.engine.clocks import record_without_impossible_times
from pipeline.fleet.report import watchdog
from pipeline.model.diagnosis import Diagnosis, Evidence
from pipeline.model.records import Expected, Record
from pipeline.model.times import to_datetime
from pipeline.stream.stages import report_set_aside
from pipeline.waits.samples import WaitSamples
from schedwatch.delivery import live_delivery
from schedwatch.keeping import Keeper, open_state
from schedwatch.live_inputs import assignments, contexts_of
from schedwatch.metering import publish_waits
from schedwatch.service import Service
from schedwatch.settings import Settings
from schedwatch.web.board import Board
from schedwatch.web.server import serving

_TICK_SECONDS = 2.0
_WATCHDOG_SECONDS = 30.0
_WRITE_SECONDS = 0.1

logger = logging.getLogger(__name__)


class Watching:
    def __init__(self, settings: Settings, show: Callable[[Diagnosis], None]) -> None:
        self._settings = settings
        self._show = show
        self._assignments = assignments(settings)
        self.board = Board(settings.web.history)
        self._clusters_ahead: set[str] = set()
        self._identified: set[str] = set()
        self._samples: list[WaitSamples] = []
        self._watchdog_revision = 0
        self._starts: dict[str, CatchingUp] = {}
        self._collectors = {each.cluster: Collector(each) for each in self._assignments}
        # The clusters that had something firing when the last run ended, and have not been read again yet.
        self._unconfirmed: set[str] = set()

    async def run(self, service: Service) -> None:
        settings = self._settings
        journal, self._kept = open_state(settings, self._collectors)
        # SQLite drops a damaged end of its log without a word, and with it revisions that have been sent.
        for stored in self._kept.clusters.clusters.values():
            stored.revision_floor = max(stored.revision_floor, int(time.time()))
        policy = settings.policy.reading(contexts_of(self._assignments))
        self._engine = LocalEngine(policy, self._kept.clusters, self._kept.fleet)
        service.health.before_scrape.append(lambda: metrics.show_open(self._engine.open_diagnoses()))
        async with AsyncExitStack() as stack:
            stack.callback(journal.close)
            stack.callback(lambda: self._write(at_once=True) if self._starts else None)
            self._delivery = await stack.enter_async_context(live_delivery(settings, will_resume=bool(journal.path)))
            self._resume(journal)
            if settings.listen:
                await stack.enter_async_context(serving(self.board, service, settings))
            self._starts = {name: CatchingUp(each, self._apply) for name, each in self._collectors.items()}
            await run_until_one_ends(self._delivery.run(), self._follow(service))

    def _resume(self, journal: Journal) -> None:
        kept, engine = self._kept, self._engine
        for _, diagnosis in kept.revisions:
            self.board.add(diagnosis)
        self.board.show_clusters(engine.profiles(), engine.wait_reports())
        self._delivery.resume(kept.revisions, kept.delivered, kept.last_offset)
        self._keeper, self._published = Keeper(journal, kept, self._settings.sinks.backlog), kept.last_offset
        kept.positions = {name: kept.positions.get(name, {}) for name in self._collectors}
        for name, collector in self._collectors.items():
            # The events are read again, since they say which controllers must be looked up.
            positions = kept.positions[name].items()
            collector.positions.delivered |= {key: at for key, at in positions if not isinstance(at, EventsPosition)}
        for name in kept.clusters.clusters.keys() - self._collectors.keys() - set(self._settings.expected_clusters):
            self._keeper.add(engine.retire(name))
        self._unconfirmed = self._collectors.keys() & {each.cluster or "" for each in engine.open_diagnoses()}
        self._delivery.hold(is_behind=bool(self._unconfirmed))
        if journal.path:
            logger.info("keeping state in %s, which has %d open diagnoses", journal.path, len(engine.open_diagnoses()))

    async def _follow(self, service: Service) -> None:
        collectors = [each.run(self._starts[name].take) for name, each in self._collectors.items()]
        metering = publish_waits(lambda: self._samples, self._settings)
        await service.until_stopped(run_until_one_ends(self._tick(service), self._keep(), metering, *collectors))
        self._write(at_once=True)

    async def _keep(self) -> None:
        while True:
            self._write()
            self._keeper.compact(self.board.revisions_in_use)
            await asyncio.sleep(_WRITE_SECONDS)

    def _write(self, *, at_once: bool = False) -> None:
        report_set_aside(self._engine.set_aside_clusters)
        is_read = {name for name, start in self._starts.items() if start.is_done}
        self._kept.positions |= {name: self._collectors[name].positions.delivered for name in is_read}
        at_once |= not self._unconfirmed.isdisjoint(is_read)
        if (written := self._keeper.write(self._delivery.delivered(), at_once=at_once)) is not None:
            # A sum that was shown must not be lower after a kill, so only what has been written is.
            self._samples = self._engine.wait_samples()
        for offset, diagnosis in written or ():
            self._show(diagnosis)
            self.board.add(diagnosis)
            self._delivery.put(diagnosis, offset)
            self._published = offset
        self._unconfirmed -= is_read
        self._delivery.hold(is_behind=bool(self._unconfirmed))

    async def _tick(self, service: Service) -> None:
        # The time since the last run is no collector's silence.
        self._engine.state.last_tick = time.time()
        self._keeper.add(self._engine.tick(time.time()))
        for cluster in [*self._settings.expected_clusters, *self._collectors]:
            self._engine.apply(Record(cluster=cluster, parts=[Expected()]))
        service.health.ready = True
        while True:
            service.health.progressed("engine")
            self._renew_watchdog()
            await asyncio.sleep(_TICK_SECONDS)
            if any(start.is_holding for start in self._starts.values()):
                # A collector whose records are held back here is not silent.
                self._engine.state.last_tick = time.time()
            else:
                self._keeper.add(self._engine.tick(time.time()))
            self.board.show_clusters(
                self._engine.profiles(), self._engine.wait_reports() if self._settings.listen else ()
            )

    def _renew_watchdog(self) -> None:
        """For the sinks alone. Its label keeps another `watch`, or a worker, from standing in for this one."""
        now = time.time()
        if (revision := int(now // _WATCHDOG_SECONDS)) != self._watchdog_revision:
            self._watchdog_revision = revision
            clusters = ",".join(sorted(each.cluster for each in self._assignments))
            labels = self._settings.labels | {"watch": clusters}
            evidence = [Evidence(to_datetime(now), "watch", None, "The engine took a tick.")]
            own = structs.replace(watchdog(revision, now), labels=labels, evidence=evidence)
            self._delivery.put(own, self._published)

    async def _apply(self, sent: Record) -> None:
        record = record_without_impossible_times(sent, time.time())
        if record is not sent and sent.cluster not in self._clusters_ahead:
            self._clusters_ahead.add(sent.cluster)
            logger.warning(
                "%s: ignoring times that are over a day ahead of this machine's clock, or before 1970", sent.cluster
            )
        known = self._engine.state.clusters.get(record.cluster)
        if record.cluster not in self._identified and record.cluster_uid:
            self._identified.add(record.cluster)
            # The name now stands for another cluster, as when one was made again on a laptop.
            if known and known.uid not in (None, record.cluster_uid):
                self._keeper.add(self._engine.retire(record.cluster))
        self._keeper.add(self._engine.apply_or_set_aside(record))
        metrics.count_processed(record, self._engine.unknown_errors)
