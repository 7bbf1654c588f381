"""The Leases of the schedulers, the controller manager and the autoscalers.

A Lease that stops changing pages someone. A stalled watch looks the same, and so does a scheduler whose clock is
behind. So an expired Lease is vouched for only after it has been fetched again and found unchanged.
"""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from msgspec import structs

from connectors.sources.kubernetes.errors import ApiError
from connectors.sources.kubernetes.reader import ClusterAccess, Reader, key_of
from connectors.sources.kubernetes.resource import Resource, Use
from connectors.tasks import run_until_one_ends
from pipeline.model.records import ControllerLease, Lease, Part
from pipeline.model.times import MINUTE
from pipeline.model.trust import is_trusted
from pipeline.parse.fields import Json
from pipeline.parse.objects import read_object

_CHECK_SECONDS = 0.25
_CONFIRM_SECONDS = 2.0
_CONFIRMATION_LIFE_SECONDS = 6.0
_WIDEST_SKEW = 10 * MINUTE


@dataclass
class _SeenLease:
    lease: Lease | ControllerLease
    # The time by which a running leader must have renewed the Lease, whatever its own clock says.
    overdue_at: float
    confirmed_at: float = 0.0
    # Of a controller's Lease: when it was first found to be overdue.
    overdue_since: float | None = None


class Leases(Reader):
    stream = "leases"
    field_selector = "metadata.namespace!=kube-node-lease"

    def __init__(self, cluster: ClusterAccess, resource: Resource) -> None:
        super().__init__(cluster, resource)
        self._known: dict[str, _SeenLease] = {}

    async def run(self) -> None:
        await run_until_one_ends(super().run(), self._confirm_expired())

    def can_vouch(self, now: float) -> bool:
        return all(
            now < known.lease.renewed + known.lease.duration
            or known.confirmed_at >= max(known.overdue_at, now - _CONFIRMATION_LIFE_SECONDS)
            for known in self._known.values()
        )

    def read(self, item: Json, *, deleted: bool, listed: bool) -> Iterator[Lease | ControllerLease]:
        key, now = key_of(item), self.cluster.client.now()
        if deleted:
            self._known.pop(key, None)
        for lease in read_object(item, "leases", deleted=deleted):
            assert isinstance(lease, Lease | ControllerLease)
            # Anyone could otherwise stop the collector from vouching, with an expired Lease of a scheduler's name.
            if not is_trusted(lease.namespace, self.cluster.trusted_namespaces):
                continue
            before = self._known.get(key)
            if deleted:
                yield lease
                continue
            if before is None:
                # Holders renew at least three times in a lease's duration.
                wait = lease.duration / 3 if now - lease.renewed < _WIDEST_SKEW else 0.0
                self._known[key] = _SeenLease(lease, now + wait)
            elif before.lease != lease:
                self._known[key] = _SeenLease(lease, now + lease.duration)
            elif not listed:
                continue
            if isinstance(lease, Lease):
                yield lease
            # A controller's renewals are of no use to the engine, and would keep an idle collector busy.
            elif listed or before is None or before.overdue_since:
                yield structs.replace(lease, overdue_since=self._known[key].overdue_since)

    async def list_ended(self, keys: set[str]) -> Iterable[Part]:
        gone = [self._known.pop(key).lease for key in self._known.keys() - keys]
        return [structs.replace(lease, gone=True) for lease in gone if isinstance(lease, ControllerLease)]

    async def _confirm_expired(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            for key, known in list(self._known.items()):
                now = self.cluster.client.now()
                expiry = max(known.lease.renewed + known.lease.duration, known.overdue_at)
                if self.feed.is_current and now >= max(expiry, known.confirmed_at + _CONFIRM_SECONDS):
                    with suppress(ApiError):
                        await self._confirm(key, known, now)
                        continue
                    await asyncio.sleep(_CONFIRM_SECONDS)

    async def _confirm(self, key: str, known: _SeenLease, now: float) -> None:
        item = await self.resource.find(self.cluster.client, known.lease.namespace, known.lease.name)
        # The watch may have brought something newer meanwhile.
        if self._known.get(key) is not known:
            return
        parts = list(self.read(item, deleted=False, listed=False)) if item else []
        if not item:
            del self._known[key]
        if (
            isinstance(known.lease, ControllerLease)
            and self._known.get(key, known) is known
            and not (item and known.overdue_since)
        ):
            known.overdue_since = now
            parts.append(structs.replace(known.lease, overdue_since=now, gone=not item))
        await self.feed.put(parts)
        known.confirmed_at = now


_USE = Use("leader election", Leases, is_required=True)
RESOURCE = Resource("Lease", "/apis/coordination.k8s.io/v1/leases", (_USE,))
