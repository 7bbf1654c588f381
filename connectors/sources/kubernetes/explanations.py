"""Explains one refused pod of each workload, here where the nodes and pods are, and ships only the result."""

import asyncio
import logging
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf

from msgspec import Raw

from connectors.sources.kubernetes.errors import ApiError, DeniedError
from connectors.sources.kubernetes.reader import ClusterAccess, Reader
from connectors.sources.kubernetes.resource import EXPLANATIONS, Resource
from connectors.sources.kubernetes.resources import RESOURCES
from connectors.sources.live.feed import Feed
from connectors.tasks import wait_at_most
from pipeline.model.records import Part, Pod
from pipeline.model.times import MINUTE
from pipeline.parse.fields import Json
from pipeline.parse.running_pods import decode_running_pod
from pipeline.parse.verdicts import parse_verdict
from pipeline.placement.failing import explain_briefly, one_of_each_workload
from pipeline.placement.inventory import Inventory, key_of
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.pools.history import NodeHistory
from pipeline.placement.unsuited_claims import unsuited_claims

_ROUND_SECONDS = 1.0
# A round stops taking on workloads after this time, and is followed by a rest of several times its length.
_WORK_SECONDS = 1.0
_REST_FACTOR = 4
# The pause before a workload is explained again. It doubles while the cause stays the same.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 10.0, 5 * MINUTE
# An API server lists about 3,000 pods in a second. With more nodes than this, the list could end after the first alert.
_MOST_NODES_READ_ON_DEMAND = 500

logger = logging.getLogger(__name__)


@dataclass
class _LastExplanation:
    cause: str
    at: float
    pause: float

    def is_due(self, waiting: Waiting) -> bool:
        return time.monotonic() - self.at >= (self.pause if _cause(waiting) == self.cause else _SHORTEST_PAUSE)


class Explanations:
    """A small cluster is spared the watch of all its pods until one is refused. A large one is read ahead."""

    def __init__(self, cluster: ClusterAccess, history: NodeHistory | None = None) -> None:
        self._cluster = cluster
        self.inventory = Inventory(is_whole=True, history=history)
        self._readers = [InventoryReader(cluster, each, self.inventory) for each in RESOURCES if each.is_in_inventory]
        self._is_needed = asyncio.Event()
        self._last: dict[str, _LastExplanation] = {}
        self.is_reading = False
        self._has_caught_up = False
        self._said_to_lack: set[str] = set()

    @property
    def cannot_read(self) -> bool:
        return any(reader.feed.error for reader in self._readers if not reader.is_optional)

    @property
    def is_needed(self) -> bool:
        return self._is_needed.is_set()

    @property
    def has_inventory(self) -> bool:
        return all(reader.has_answered for reader in self._readers)

    @property
    def is_settled(self) -> bool:
        """Whether no more explanations are due soon. `diagnose --live` waits for this."""
        return self.cannot_read or self._has_caught_up or not self._is_needed.is_set()

    def start(self) -> None:
        self._is_needed.set()

    def see(self, parts: Sequence[Part]) -> None:
        if not self._is_needed.is_set() and any(isinstance(part, Pod) and part.state == "refused" for part in parts):
            self._is_needed.set()

    async def run(self) -> None:
        while not (self._is_needed.is_set() or self._is_worth_reading_ahead()):
            await wait_at_most(_ROUND_SECONDS, self._is_needed)
        self.is_reading = True
        async with asyncio.TaskGroup() as tasks:
            for reader in self._readers:
                tasks.create_task(reader.run())
            while True:
                began = time.monotonic()
                if self.has_inventory:
                    self._say_what_is_lacking()
                    await self._round()
                await asyncio.sleep(max(_ROUND_SECONDS, _REST_FACTOR * (time.monotonic() - began)))

    def _is_worth_reading_ahead(self) -> bool:
        return len(self.inventory.history.nodes) > _MOST_NODES_READ_ON_DEMAND and not self._cluster.is_single_read

    def _say_what_is_lacking(self) -> None:
        denied = [reader.resource.plural for reader in self._readers if isinstance(reader.refusal, DeniedError)]
        if not self._said_to_lack.issuperset(denied):
            self._said_to_lack.update(denied)
            lack = f"explanations go without {', '.join(denied)}, which this account may not read"
            logger.warning("%s: %s; deploy/collector-rbac.yaml has the rights", self._cluster.feeds.cluster, lack)

    async def _round(self) -> None:
        began = time.monotonic()
        refused = await asyncio.to_thread(one_of_each_workload, self.inventory.waiting())
        self._last = {key: self._last[key] for each in refused if (key := each.workload.key) in self._last}
        due = [each for each in refused if not (last := self._last.get(each.workload.key)) or last.is_due(each)]
        due.sort(key=lambda each: known.at if (known := self._last.get(each.workload.key)) else 0.0)
        if due:
            snapshot, now = self.inventory.snapshot(), self._cluster.client.now()
        for waiting in due:
            self._note(waiting)
            try:
                explained = await asyncio.to_thread(explain_briefly, snapshot, waiting, now)
            except Exception:
                # A fault in one explanation must not stop the collector's other sources.
                logger.exception("%s: cannot explain %s", self._cluster.feeds.cluster, waiting.pod.key)
            else:
                claims = snapshot.claims_of(waiting)
                self._cluster.feeds.outbox.add(None, [explained, *unsuited_claims(snapshot, claims, claims, now)])
            if time.monotonic() - began > _WORK_SECONDS:
                break
        self._has_caught_up = True

    def _note(self, waiting: Waiting) -> None:
        last, cause = self._last.get(waiting.workload.key), _cause(waiting)
        pause = min(2 * last.pause, _LONGEST_PAUSE) if last and last.cause == cause else _SHORTEST_PAUSE
        self._last[waiting.workload.key] = _LastExplanation(cause, time.monotonic(), pause)


def _cause(waiting: Waiting) -> str:
    """With the number of nodes, since an explanation of the nodes that there were is no longer true."""
    verdict = parse_verdict(waiting.refusal or "")
    return f"{verdict.cause} {verdict.nodes_total} {len(verdict.reasons)} {waiting.pod.owner_name}"


class InventoryReader(Reader):
    # The inventory is never sent, so no engine needs it again.
    relist_seconds = inf

    def __init__(self, cluster: ClusterAccess, resource: Resource, inventory: Inventory) -> None:
        # The feed is not added to the cluster's feeds, so that no heartbeat waits for a list of all pods.
        super().__init__(cluster, resource, Feed(cluster.feeds, f"{resource.plural} for explanations", None))
        self.field_selector = resource.inventory_selector
        self.is_optional = EXPLANATIONS not in resource.uses
        # Why explanations go without this kind: the role lacks it, or the server is too old to have it.
        self.refusal: ApiError | None = None
        self._inventory = inventory

    @property
    def has_answered(self) -> bool:
        return self.feed.is_current or (self.is_optional and bool(self.refusal or self.feed.error))

    def note_refusal(self, error: ApiError, count: int) -> None:
        super().note_refusal(error, count)
        self.refusal = error
        self._inventory.forget(self.resource.kind)

    def read_listed(self, kind: str, text: Raw) -> tuple[str, Iterable[Part]]:
        if self.resource.kind == "Pod" and (pod := decode_running_pod(text, kind)):
            return self._inventory.add_running(pod, partial(self.cluster.client.parse, kind, text)), ()
        return super().read_listed(kind, text)

    def read(self, item: Json, *, deleted: bool, listed: bool) -> Iterable[Part]:
        if deleted:
            self._inventory.remove(self.resource.kind, key_of(self.resource.kind, item))
        else:
            self._inventory.add(item)
        return ()

    async def list_ended(self, keys: set[str]) -> Iterable[Part]:
        self.refusal = None
        self._inventory.keep_only(self.resource.kind, {key.removeprefix("/") for key in keys})
        return ()
