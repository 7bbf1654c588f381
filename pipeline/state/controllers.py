"""What controllers say of their workloads. One that has all its replicas is not kept, unless it is a CronJob."""

from msgspec import Struct, structs

from pipeline.model.records import WorkloadStatus
from pipeline.model.workloads import Workload
from pipeline.state.bounded import remember

_MOST_WORKLOADS = 10_000


class Controllers(Struct, omit_defaults=True):
    # Each with the cluster's time when it was last heard of.
    statuses: dict[str, tuple[WorkloadStatus, float]] = {}

    def get(self, workload: Workload) -> WorkloadStatus | None:
        kinds = [workload.kind] if workload.kind else ["StatefulSet", "DaemonSet", "ReplicaSet"]
        found = (self.statuses.get(f"{kind} {workload.key}") for kind in kinds)
        return next((known[0] for known in found if known), None)

    def observe(self, status: WorkloadStatus, now: float) -> None:
        key = f"{status.kind} {status.workload.key}"
        before, _ = self.statuses.pop(key, (status, now))
        if not status.has_run and before.created == status.created and (before.available or before.has_run):
            status = structs.replace(status, has_run=True)
        if status.is_worth_keeping:
            remember(self.statuses, key, (status, now), _MOST_WORKLOADS)

    def forget_before(self, time: float) -> None:
        """A collector repeats them every half hour. Saved input has them first, before its clock has a time."""
        self.statuses = {key: known for key, known in self.statuses.items() if not 0 < known[1] < time}
