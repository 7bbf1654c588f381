"""The pods of one workload that the scheduler refuses for one cause."""

from msgspec import Struct

from pipeline.episodes.blockage import Blockage
from pipeline.model.observations import Verdict
from pipeline.model.records import DEFAULT_SCHEDULER, Explained, PodRole
from pipeline.model.refusals.causes import CURED_BY_A_NODE
from pipeline.model.workloads import Workload


class AutoscalerReport(Struct, omit_defaults=True):
    time: float
    acting: bool
    message: str
    # Reports are kept by the workload's key, which a Job and a Deployment of one name share.
    workload_kind: str | None = None
    # The autoscaler has found a node group that suits the workload, in this report or an earlier one.
    has_pool: bool = False
    # It tried to add a node, and the cloud refused.
    has_failed: bool = False
    # It has said nothing of this workload, and has asked for machines that may take its pods.
    is_inferred: bool = False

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
    # Whether it was past its hold when it was last judged.
    is_due: bool = False
    role: PodRole = "service"
    # A new node that will take its pods, and when that was no longer so. The scheduler then needs a moment.
    joining: str | None = None
    joined_at: float | None = None
    system_critical: bool = False
    node_selector: dict[str, str] = {}
    labels: dict[str, str] = {}
    explained: Explained | None = None
    # What each autoscaler last said of the workload.
    scaling: dict[str, AutoscalerReport] = {}
    # A pod of it was placed after it had been nominated, so its wait was by design.
    was_nominated: bool = False
    # Its pods were deleted, and those of the workload's next revision were placed.
    was_replaced: bool = False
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
    def has_a_condition(self) -> bool:
        """Whether a pod itself says that it is refused, and not only an event."""
        return any(member.object_seen is not None for member in self.members.values())

    @property
    def needs_node(self) -> bool:
        return self.filed_as[0] in CURED_BY_A_NODE and self.workload.kind != "DaemonSet"

    @property
    def awaits_next_run(self) -> bool:
        """A CronJob whose run was deleted unplaced still has its problem, though no pod waits until the next."""
        return self.vacancy is not None and self.missed_runs > 0 and not self.any_recovered

    def is_for(self, workload: Workload, cause: str) -> bool:
        return self.cause == cause and self.workload.may_be(workload)
