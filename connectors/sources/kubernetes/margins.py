"""Works out now and then how much the cluster could lose, and ships only the result."""

import asyncio
import logging
import time
from dataclasses import replace

from connectors.sources.kubernetes.errors import ApiError
from connectors.sources.kubernetes.explanations import Explanations
from connectors.sources.kubernetes.listing import Lister
from connectors.sources.kubernetes.reader import ClusterAccess
from pipeline.model.records import LossTrial, Margin
from pipeline.model.times import MINUTE
from pipeline.placement.inventory import Inventory
from pipeline.placement.snapshot import Snapshot

# A collector's start has more pressing work.
_FIRST_AFTER = MINUTE
# The work takes at most this share of the time.
_SHARE = 0.01

logger = logging.getLogger(__name__)


class Margins:
    def __init__(self, cluster: ClusterAccess, explanations: Explanations) -> None:
        self._cluster, self._explanations = cluster, explanations

    async def run(self) -> None:
        interval = self._cluster.settings.margin_seconds
        pause = min(interval, _FIRST_AFTER)
        while interval and not self._cluster.is_single_read:
            await asyncio.sleep(pause)
            try:
                pause = await self._report(interval)
            except ApiError as error:
                logger.debug("%s: cannot read the cluster for its margin: %s", self._cluster.feeds.cluster, error)
                pause = interval
            except Exception:
                # A fault here must not stop the collector's other sources.
                logger.exception("%s: cannot work out its margin", self._cluster.feeds.cluster)
                pause = interval

    async def _report(self, interval: float) -> float:
        """Returns the time until the next."""
        from pipeline.placement.whatif.margin import loss_trials, pool_uses

        if (cluster := await self._snapshot()) is None:
            return min(interval, _FIRST_AFTER)
        now, began, trusted = self._cluster.client.now(), time.monotonic(), self._cluster.trusted_namespaces
        coming, trials = loss_trials(cluster, trusted), list[LossTrial]()
        while trial := await asyncio.to_thread(next, coming, None):
            trials.append(trial)
        pools = await asyncio.to_thread(pool_uses, cluster, trusted)
        pause = max(interval, (time.monotonic() - began) / _SHARE)
        margin = Margin(source="nodes", time=now, valid_until=now + 2 * pause + MINUTE, trials=trials, pools=pools)
        self._cluster.feeds.outbox.add(None, [margin])
        return pause

    async def _snapshot(self) -> Snapshot | None:
        """A small cluster that is healthy is not worth a watch of all its pods, and is listed once."""
        explanations = self._explanations
        lister = Lister(self._cluster.client, inventory := Inventory(is_whole=True))
        if not explanations.is_reading:
            await lister.read_all()
            return inventory.snapshot()
        if not explanations.has_inventory:
            return None
        # Quotas change with every pod, and so are not watched.
        await lister.read(["ResourceQuota"])
        return replace(explanations.inventory.snapshot(), quotas=inventory.snapshot().quotas)
