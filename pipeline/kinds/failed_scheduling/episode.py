"""The pods of one workload that the scheduler refuses for one cause."""

from msgspec import Struct

from pipeline.episodes.blockage import Blockage
from pipeline.model.observations import Verdict
from pipeline.model.records import DEFAULT_SCHEDULER, Explained
from pipeline.model.workloads import Workload


class AutoscalerReport(Struct, omit_defaults=True):
    time: float
    acting: bool
    message: str
    # Reports are kept by the workload's key, which a Job and a Deployment of one name share.
    workload_kind: str | None = None
    # The autoscaler has found a node group that suits the workload, in this report or an earlier one.
    has_pool: bool = False

    def is_about(self, workload: Workload) -> bool:
        return self.workload_kind is None or workload.kind in (None, self.workload_kind)


class RefusedPods(Blockage[Verdict], kw_only=True, omit_defaults=True):
    scheduler: str = DEFAULT_SCHEDULER
    # The time of its report. None for as long as only an autoscaler has quoted the scheduler.
    verdict_time: float | None = None
    # How many pods the collector counts beyond the members.
    untracked: int = 0
    # When its oldest known pod was created.
    first_created: float | None = None
    # When it was seen to pass its hold. A hold that grows later takes nothing back from the pods that waited then.
    overdue_since: float | None = None
    system_critical: bool = False
    node_selector: dict[str, str] = {}
    labels: dict[str, str] = {}
    explained: Explained | None = None
    # What each autoscaler last said of the workload.
    scaling: dict[str, AutoscalerReport] = {}
    # A pod of it was placed after it had been nominated, so its wait was by design.
    was_nominated: bool = False
    # For a CronJob: its runs that were deleted unplaced, and whether the CronJob itself was deleted.
    missed_runs: int = 0
    is_controller_gone: bool = False

    @property
    def workload(self) -> Workload:
        return next(iter(self.workloads.values()))

    @property
    def acting_autoscaler(self) -> str | None:
        return next((name for name, report in self.scaling.items() if report.acting), None)

    @property
    def awaits_next_run(self) -> bool:
        """A CronJob whose run was deleted unplaced still has its problem, though no pod waits until the next."""
        return self.vacancy is not None and self.missed_runs > 0 and not self.any_recovered

    def is_for(self, workload: Workload, cause: str) -> bool:
        return self.cause == cause and self.workload.may_be(workload)
