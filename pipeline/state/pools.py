"""What the collector has found out about the pools, for each workload that is refused."""

from msgspec import Struct

from pipeline.model.dictionaries import remember
from pipeline.model.records import LACK_OF_ROOM, PoolBlocks, PoolCheck
from pipeline.model.times import MINUTE
from pipeline.model.workloads import Workload
from pipeline.parse.autoscaler_status import pool_of_group
from pipeline.parse.reporters.autoscalers import KARPENTER

_MOST_WORKLOADS = 10_000
# A collector repeats its report every five minutes.
_PROMISE = 11 * MINUTE


class PoolChecks(Struct, omit_defaults=True):
    # Until then, a workload that has no check will get one.
    promised_until: float = 0.0
    # The names of all pools.
    names: list[str] = []
    by_workload: dict[str, PoolCheck] = {}

    def observe_report(self, report: PoolBlocks) -> None:
        if report.is_partial and not report.checks_follow:
            return
        self.promised_until, self.names = report.time + _PROMISE if report.checks_follow else 0.0, report.pools
        self.by_workload = self.by_workload if report.checks_follow else {}

    def observe_check(self, check: PoolCheck) -> None:
        remember(self.by_workload, check.workload.key, check, _MOST_WORKLOADS)

    def of(self, workload: Workload) -> PoolCheck | None:
        check = self.by_workload.get(workload.key)
        return check if check and check.workload.may_be(workload) else None

    def pool_of_group(self, group: str) -> str | None:
        return pool_of_group(group, self.names)

    def may_take(self, autoscaler: str, group: str, workload: Workload) -> bool:
        """Whether a new machine of the autoscaler's group may take the workload's pods."""
        check, pool = self.of(workload), self.pool_of_group(group)
        if check is None or pool in check.pools:
            return True
        if check.block and check.block.partition(" ")[0] not in LACK_OF_ROOM:
            return False
        # The machines of a node group are alike, but Karpenter chooses each to suit its pods.
        return pool is None or (autoscaler == KARPENTER and not check.pools)

    def is_yet_to_check(self, workload: Workload, now: float) -> bool:
        return now < self.promised_until and workload.kind != "DaemonSet" and workload.key not in self.by_workload

    def forget_before(self, time: float) -> None:
        self.by_workload = {key: check for key, check in self.by_workload.items() if check.time >= time}
