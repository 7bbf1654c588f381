"""Which workloads wait for the same pool. A few workloads are looked at in each round, and all are then compared."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from pipeline.model.dictionaries import grouped
from pipeline.model.records import LACK_OF_ROOM, PoolBlocks, PoolCheck
from pipeline.model.text import pool_name
from pipeline.model.workloads import Workload
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.pools.blocks import Blocked, describe_block
from pipeline.placement.pools.prospects import PoolObstacle, Pools
from pipeline.placement.snapshot import Snapshot

_MOST_BLOCKS = 50
_MOST_POOLS = 200
_MOST_OF_A_CHECK = 20
# The scheduler's longest back-off is 10 s.
_TO_BE_PLACED = 15.0


def refused_pods(pods: Iterable[Waiting]) -> dict[Workload, list[Waiting]]:
    """Without DaemonSets: such a pod is for one node, so no pool could help it."""
    return grouped((each.workload, each) for each in pods if each.refusal is not None and not each.pod.belongs_to_node)


class PoolSurvey:
    def __init__(self) -> None:
        self._blocked: dict[Workload, Blocked] = {}
        self._block_keys: set[str] = set()

    def look(
        self, cluster: Snapshot, now: float, due: Iterable[Workload], goes_on: Callable[[], bool] = lambda: True
    ) -> tuple[PoolBlocks, list[PoolCheck], list[Workload]]:
        """The blocked pools, a check for every workload that was ever looked at, and those looked at this time."""
        pools, refused, seen = Pools(cluster, now), refused_pods(cluster.placement.waiting), []
        self._blocked = {workload: known for workload, known in self._blocked.items() if workload in refused}
        for workload in filter(refused.__contains__, due):
            pods = refused[workload]
            last, since = max(pods, key=lambda each: each.since), min(each.since for each in pods)
            prospects = pools.prospects(last)
            # The scheduler is making room for a pod that has a nominated node.
            prospects = prospects._replace(obstacles={}) if all(each.pod.node for each in pods) else prospects
            before, fits_since = self._blocked.get(workload), None
            # A new node is full again in seconds, and the block must not end and begin anew meanwhile.
            if prospects.fits and before and now - (fits_since := before.fits_since or now) < _TO_BE_PLACED:
                prospects = prospects._replace(obstacles=before.prospects.obstacles, short=before.prospects.short)
            self._blocked[workload] = Blocked(last, len(pods), since, prospects, fits_since)
            seen.append(workload)
            if not goes_on():
                break
        shared = dict(islice(self._share_out(pools), _MOST_BLOCKS))
        self._block_keys = {obstacle.key for obstacle in shared}
        blocks = [describe_block(pools, key, [self._blocked[each] for each in found]) for key, found in shared.items()]
        block_of = {workload: obstacle.key for obstacle, found in shared.items() for workload in found}
        checks = [
            PoolCheck(
                source="nodes",
                time=now,
                workload=workload,
                block=block_of.get(workload),
                joining=known.prospects.joining,
                pools=list(map(pool_name, known.prospects.pools[:_MOST_OF_A_CHECK])),
            )
            for workload, known in self._blocked.items()
        ]
        names = list(map(pool_name, islice(pools.members, _MOST_POOLS)))
        return PoolBlocks(source="nodes", time=now, blocks=blocks, pools=names), checks, seen

    def _share_out(self, pools: Pools) -> Iterator[tuple[PoolObstacle, list[Workload]]]:
        """Each workload goes with one obstacle: a change before a lack of room, and else the one that most share."""
        left = {workload: known.prospects.obstacles for workload, known in self._blocked.items()}

        def rank(obstacle: PoolObstacle) -> tuple[bool, bool, int, str]:
            is_of_room = obstacle.cause in LACK_OF_ROOM
            return is_of_room, obstacle.key not in self._block_keys, -counts[obstacle], obstacle.key

        while True:
            counts = Counter(obstacle for obstacles in left.values() for obstacle in obstacles)
            # A block stands until its last workload is placed, or that one would alert on its way out.
            shared = [each for each, count in counts.items() if count > 1 or each.key in self._block_keys]
            if not shared:
                return
            chosen = min(shared, key=rank)
            workloads = [workload for workload, obstacles in left.items() if chosen in obstacles]
            left = {workload: obstacles for workload, obstacles in left.items() if chosen not in obstacles}
            # A workload that was looked at in an earlier round may have met what is gone by now.
            if pools.still_has(chosen, self._blocked[workloads[0]].waiting):
                yield chosen, workloads
