"""While nodes are away: for which workloads it is not yet known whether they wait for them."""

from msgspec import Struct

from pipeline.model.records import NodeOutages, OutageCheck
from pipeline.model.workloads import Workload
from pipeline.state.bounded import remember

_MOST_WORKLOADS = 10_000


class Outages(Struct, omit_defaults=True):
    checks_follow: bool = False
    # The workloads that have been compared with the nodes that are away.
    checked: dict[str, None] = {}

    def observe_report(self, report: NodeOutages) -> None:
        self.checks_follow = report.checks_follow and bool(report.outages)
        self.checked = self.checked if self.checks_follow else {}

    def observe_check(self, check: OutageCheck) -> None:
        remember(self.checked, check.workload.key, None, _MOST_WORKLOADS)

    def is_yet_to_check(self, workload: Workload) -> bool:
        return self.checks_follow and workload.key not in self.checked
