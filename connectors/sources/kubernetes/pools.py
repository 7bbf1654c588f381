"""Reports the pools that keep several workloads waiting, and for each refused workload what the pools hold out."""

import asyncio
import time
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from msgspec import structs

from connectors.sources.kubernetes.explanations import Explanations
from connectors.sources.kubernetes.reader import ClusterAccess
from connectors.sources.kubernetes.resources.nodes import Nodes
from connectors.sources.kubernetes.rounds import REPEAT_SECONDS, WORK_SECONDS, run_rounds
from pipeline.model.records import Part, PoolBlocks, PoolCheck
from pipeline.model.workloads import Workload
from pipeline.placement.inventory import Inventory
from pipeline.placement.pools.survey import PoolSurvey, refused_pods

# Room changes with every pod that comes or goes, so each workload is looked at again this often.
_RECHECK_SECONDS = 10.0


class _Look(NamedTuple):
    # The workload's refused pods, and the nodes, as they were then.
    pod_count: int
    nodes_version: int
    at: float


class PoolReports:
    def __init__(self, cluster: ClusterAccess, nodes: Nodes, explanations: Explanations) -> None:
        self._cluster, self._nodes, self._explanations = cluster, nodes, explanations
        self._survey = PoolSurvey()
        self._looks: dict[Workload, _Look] = {}
        # What the engine has, without its times.
        self._report = self._no_report = PoolBlocks(source="nodes", time=0.0)
        self._checks: dict[Workload, PoolCheck] = {}
        self._repeated_at = time.monotonic()
        self._has_caught_up = False

    @property
    def is_settled(self) -> bool:
        explanations = self._explanations
        return self._has_caught_up or explanations.cannot_read or not explanations.is_needed

    def see(self, parts: Sequence[Part]) -> None:
        """The parts are of no use here: the inventory says all that is needed."""

    async def run(self) -> None:
        await run_rounds(self._round, f"{self._cluster.feeds.cluster}: cannot tell which pods wait for the same pool")

    async def _round(self) -> None:
        explanations = self._explanations
        if not explanations.is_needed or explanations.cannot_read:
            self._send(self._no_report, [])
        elif not explanations.has_inventory:
            self._send(structs.replace(self._report, checks_follow=True), list(self._checks.values()))
        else:
            self._has_caught_up = await self._look(explanations.inventory)

    async def _look(self, inventory: Inventory) -> bool:
        """Says whether every workload has had a first look."""
        refused = await asyncio.to_thread(refused_pods, inventory.waiting())
        has_any_left = not self._looks.keys() <= refused.keys()
        self._looks = {workload: look for workload, look in self._looks.items() if workload in refused}
        now, version = time.monotonic(), self._nodes.tracker.version
        due = [
            workload
            for workload, pods in refused.items()
            if (look := self._looks.get(workload)) is None
            or (look.pod_count, look.nodes_version) != (len(pods), version)
            or now - look.at > _RECHECK_SECONDS
        ]
        # The alerts of those that were never looked at are waiting for it.
        due.sort(key=lambda workload: last.at if (last := self._looks.get(workload)) else -inf)
        if not refused:
            self._survey = PoolSurvey()
            self._send(self._no_report, [])
        elif due or has_any_left:
            snapshot, clock = inventory.snapshot(), self._cluster.client.now()
            report, checks, seen = await asyncio.to_thread(
                self._survey.look, snapshot, clock, due, lambda: time.monotonic() - now < WORK_SECONDS
            )
            self._looks |= {workload: _Look(len(refused[workload]), version, now) for workload in seen}
            self._send(structs.replace(report, checks_follow=True), checks)
        return self._looks.keys() == refused.keys()

    def _send(self, report: PoolBlocks, checks: list[PoolCheck]) -> None:
        """Only what has changed is sent, and now and then all of it."""
        if is_repeat := time.monotonic() - self._repeated_at > REPEAT_SECONDS and report.checks_follow:
            self._repeated_at = time.monotonic()
        report, timeless = structs.replace(report, time=0.0), [structs.replace(check, time=0.0) for check in checks]
        parts: list[PoolBlocks | PoolCheck] = [report] if is_repeat or report != self._report else []
        parts += [check for check in timeless if is_repeat or check != self._checks.get(check.workload)]
        self._report, self._checks = report, {check.workload: check for check in timeless}
        if parts:
            now = self._cluster.client.now()
            self._cluster.feeds.outbox.add(None, [structs.replace(part, time=now) for part in parts])
