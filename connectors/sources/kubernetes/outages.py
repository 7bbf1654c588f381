"""Reports the nodes that are away, and for each refused workload whether it waits for them."""

import asyncio
import time
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from connectors.sources.kubernetes.explanations import Explanations
from connectors.sources.kubernetes.reader import ClusterAccess
from connectors.sources.kubernetes.resources.nodes import Nodes
from connectors.sources.kubernetes.resumption import NodeMemory
from connectors.sources.kubernetes.rounds import REPEAT_SECONDS, WORK_SECONDS, run_rounds
from pipeline.model.records import NodeOutage, NodeOutages, OutageCheck, Part
from pipeline.model.times import MINUTE
from pipeline.model.workloads import Workload
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.outages.tracker import AbsentNodes
from pipeline.placement.outages.waits import OutageMatcher, refused_by_workload, with_its_pods
from pipeline.placement.snapshot import Snapshot

_STRANDED_SECONDS = 10.0
# A workload that waits for no outage is checked again, as its volumes or its neighbours may have changed.
_RECHECK_SECONDS = MINUTE


class _Checked(NamedTuple):
    revisions: frozenset[str]
    outage: str | None
    nodes_version: int
    at: float


class OutageReports:
    def __init__(self, cluster: ClusterAccess, nodes: Nodes, explanations: Explanations | None) -> None:
        """The pods come from `explanations`. Without it, a report only says which nodes are away."""
        self._cluster = cluster
        self._nodes = nodes
        self._memory = NodeMemory(cluster, nodes.tracker)
        self._explanations = explanations
        self._outages: list[AbsentNodes] = []
        self._version = -1
        self._described_at = -inf
        self._sent: tuple[list[NodeOutage], bool] | None = None
        self._sent_at = -inf
        self._checked: dict[Workload, _Checked] = {}
        self._has_caught_up = False

    @property
    def is_settled(self) -> bool:
        return self._has_caught_up or self._nodes.feed.error is not None

    def see(self, parts: Sequence[Part]) -> None:
        """The parts are of no use here: the nodes and the inventory say all that is needed."""

    async def run(self) -> None:
        await run_rounds(self._round, f"{self._cluster.feeds.cluster}: cannot tell what waits for missing nodes")

    async def _round(self) -> None:
        if not self._nodes.feed.is_current:
            return
        tracker, explanations = self._nodes.tracker, self._explanations
        # After a restart, only the first checks tell which of the deleted nodes are still awaited.
        if self._has_caught_up and not any(feed.is_catching_up for feed in self._cluster.feeds.open):
            awaited = {each.outage or "" for each in self._checked.values()}
            tracker.forget_removed(self._cluster.client.now(), awaited)
        if self._version != tracker.version:
            self._version, self._outages, self._described_at = tracker.version, tracker.outages(), -inf
        self._memory.save()
        if explanations and any(outage.down_nodes for outage in self._outages):
            explanations.start()
        has_pods = explanations is not None and explanations.has_inventory
        self._report(has_pods=has_pods)
        if not self._outages:
            self._checked = {}
        if self._outages and explanations and has_pods:
            self._has_caught_up = await self._check(explanations)
        else:
            self._has_caught_up = not self._outages or explanations is None or explanations.is_settled

    def _report(self, *, has_pods: bool) -> None:
        now, tracker = time.monotonic(), self._nodes.tracker
        if now - self._described_at < _STRANDED_SECONDS:
            return
        # Until the pods are there, each round must be ready to add the stranded ones.
        may_strand = any(outage.down_nodes for outage in self._outages) and self._explanations is not None
        self._described_at = -inf if may_strand and not has_pods else now
        described = [tracker.describe(outage) for outage in self._outages]
        if self._explanations and has_pods and (may_strand or any(each.cause == "drained" for each in self._outages)):
            cluster = self._explanations.inventory.snapshot()
            described = [with_its_pods(*pair, cluster) for pair in zip(described, self._outages, strict=True)]
        checks_follow = self._explanations is not None and not self._explanations.cannot_read
        is_repeat = now - self._sent_at > REPEAT_SECONDS and bool(described)
        if is_repeat or (described, checks_follow) != self._sent:
            self._sent, self._sent_at = (described, checks_follow), now
            report = NodeOutages(
                source="nodes",
                time=self._cluster.client.now(),
                nodes_total=len(tracker),
                outages=described,
                checks_follow=checks_follow,
            )
            self._cluster.feeds.outbox.add(None, [report])

    async def _check(self, explanations: Explanations) -> bool:
        """Says whether every workload that was due has been checked."""
        refused = await asyncio.to_thread(refused_by_workload, explanations.inventory.waiting())
        self._checked = {workload: known for workload, known in self._checked.items() if workload in refused}
        due = {workload: pods for workload, pods in refused.items() if self._is_due(workload, pods)}
        if not due:
            return True
        found = await asyncio.to_thread(self._match, explanations.inventory.snapshot(), due)
        now = self._cluster.client.now()
        for workload, outage in found.items():
            self._checked[workload] = _Checked(_revisions(due[workload]), outage, self._version, time.monotonic())
        checks = [OutageCheck(source="nodes", time=now, workload=each, outage=key) for each, key in found.items()]
        self._cluster.feeds.outbox.add(None, checks)
        return len(found) == len(due)

    def _is_due(self, workload: Workload, pods: list[Waiting]) -> bool:
        known = self._checked.get(workload)
        if known is None or known.revisions != _revisions(pods):
            return True
        age = time.monotonic() - known.at
        if known.outage is None:
            return known.nodes_version != self._version or age > _RECHECK_SECONDS
        # While nodes come back one by one, a workload stays with its outage until the scheduler has had its turn.
        return age > REPEAT_SECONDS

    def _match(self, cluster: Snapshot, due: dict[Workload, list[Waiting]]) -> dict[Workload, str | None]:
        """Workloads that were never checked go first, since their alerts wait for the check."""
        matcher, deadline = OutageMatcher(cluster, self._outages), time.monotonic() + WORK_SECONDS
        found = {}
        for workload in sorted(due, key=lambda each: known.at if (known := self._checked.get(each)) else -inf):
            found[workload] = matcher.outage_of(due[workload])
            if time.monotonic() > deadline:
                break
        return found


def _revisions(pods: list[Waiting]) -> frozenset[str]:
    return frozenset(each.pod.owner_name for each in pods)
