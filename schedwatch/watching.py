"""The whole pipeline in one process: live sources, the engine and the sinks."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import nullcontext

from msgspec import structs

from connectors.sources.live.collector import Collector
from connectors.tasks import run_until_one_ends
from pipeline import metrics
from pipeline.engine import LocalEngine
from pipeline.engine.clocks import record_without_impossible_times
from pipeline.fleet.report import watchdog
from pipeline.model.diagnosis import Diagnosis, Evidence
from pipeline.model.records import Expected, Record
from pipeline.model.times import to_datetime
from pipeline.stream.stages import report_set_aside
from schedwatch.delivery import deliver_live
from schedwatch.live_inputs import assignments, contexts_of
from schedwatch.service import Service
from schedwatch.settings import Settings
from schedwatch.web.board import Board
from schedwatch.web.server import serving

_TICK_SECONDS = 2.0
_WATCHDOG_SECONDS = 30.0

logger = logging.getLogger(__name__)


class Watching:
    def __init__(self, settings: Settings, show: Callable[[Diagnosis], None]) -> None:
        self._settings = settings
        self._show = show
        self._assignments = assignments(settings)
        self._engine = LocalEngine(settings.policy.reading(contexts_of(self._assignments)))
        self._board = Board(settings.web.history)
        self._clusters_ahead: set[str] = set()
        self._watchdog_revision = 0
        # None ends it.
        self._revisions: asyncio.Queue[Diagnosis | None] = asyncio.Queue()

    async def run(self, service: Service) -> None:
        service.health.before_scrape.append(lambda: metrics.show_open(self._engine.open_diagnoses()))
        async with serving(self._board, service, self._settings) if self._settings.listen else nullcontext():
            await run_until_one_ends(deliver_live(self._to_deliver(), self._settings), self._follow(service))

    async def _follow(self, service: Service) -> None:
        # The engine's state is not kept, so neither are positions: a restart reads everything again.
        collectors = [Collector(assignment).run(self._apply) for assignment in self._assignments]
        await service.until_stopped(run_until_one_ends(self._tick(service), *collectors))
        self._revisions.put_nowait(None)
        # The sinks end the run, once they have sent what they held back.
        await asyncio.Future()

    async def _tick(self, service: Service) -> None:
        self._engine.tick(time.time())
        for cluster in [*self._settings.expected_clusters, *(each.cluster for each in self._assignments)]:
            self._engine.apply(Record(cluster=cluster, parts=[Expected()]))
        service.health.ready = True
        while True:
            service.health.progressed("engine")
            self._renew_watchdog()
            await asyncio.sleep(_TICK_SECONDS)
            self._publish(self._engine.tick(time.time()))
            self._board.replace_profiles(self._engine.profiles())

    def _renew_watchdog(self) -> None:
        """For the sinks alone. Its label keeps another `watch`, or a worker, from standing in for this one."""
        now = time.time()
        if (revision := int(now // _WATCHDOG_SECONDS)) != self._watchdog_revision:
            self._watchdog_revision = revision
            clusters = ",".join(sorted(each.cluster for each in self._assignments))
            labels = self._settings.labels | {"watch": clusters}
            evidence = [Evidence(to_datetime(now), "watch", None, "The engine took a tick.")]
            self._revisions.put_nowait(structs.replace(watchdog(revision, now), labels=labels, evidence=evidence))

    async def _apply(self, sent: Record) -> None:
        record = record_without_impossible_times(sent, time.time())
        if record is not sent and sent.cluster not in self._clusters_ahead:
            self._clusters_ahead.add(sent.cluster)
            logger.warning(
                "%s: ignoring times that are over a day ahead of this machine's clock, or before 1970", sent.cluster
            )
        self._publish(self._engine.apply_or_set_aside(record))
        metrics.count_processed(record, self._engine.unknown_errors)

    def _publish(self, revised: list[Diagnosis]) -> None:
        report_set_aside(self._engine.set_aside_clusters)
        for diagnosis in revised:
            self._show(diagnosis)
            self._board.add(diagnosis)
            self._revisions.put_nowait(diagnosis)

    async def _to_deliver(self) -> AsyncIterator[Diagnosis]:
        while diagnosis := await self._revisions.get():
            yield diagnosis
