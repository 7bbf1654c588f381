"""What controllers say of their workloads. One that has all its replicas is not kept, unless it is a CronJob."""

from msgspec import Struct, structs

from pipeline.model.dictionaries import remember
from pipeline.model.impact import FIRST_PODS, Availability, availability_of
from pipeline.model.records import WorkloadListing, WorkloadStatus
from pipeline.model.workloads import Workload

_MOST_WORKLOADS = 10_000
_MOST_YOUNG = 200


class Controllers(Struct, omit_defaults=True):
    # Each with the cluster's time when it was last heard of.
    statuses: dict[str, tuple[WorkloadStatus, float]] = {}
    # When those were created that had all their replicas while they could still be taken for new.
    young: dict[str, float] = {}

    def get(self, workload: Workload) -> WorkloadStatus | None:
        kinds = [workload.kind] if workload.kind else ["StatefulSet", "DaemonSet", "ReplicaSet"]
        found = (self.statuses.get(f"{kind} {workload.key}") for kind in kinds)
        return next((known[0] for known in found if known), None)

    def observe(self, status: WorkloadStatus, now: float) -> None:
        key = f"{status.kind} {status.workload.key}"
        before, _ = self.statuses.pop(key, (status, now))
        has_run = before.has_run if before.created == status.created else None
        if status.available or has_run or (status.created and self.young.get(key) == status.created):
            status = structs.replace(status, has_run=True)
        elif status.has_run is None:
            status = structs.replace(status, has_run=has_run)
        if status.is_worth_keeping:
            remember(self.statuses, key, (status, now), _MOST_WORKLOADS)
        elif status.has_run and status.created and now - status.created < FIRST_PODS:
            remember(self.young, key, status.created, _MOST_YOUNG)

    def outdated_by(self, listing: WorkloadListing) -> list[WorkloadStatus]:
        """What the workloads that changed while no collector ran would have said."""
        unsettled, settled = set(listing.unsettled), listing.settled and set(listing.settled)
        known = (status for status, _ in self.statuses.values() if status.kind == listing.kind)
        return [
            structs.replace(each, available=each.desired or 0, is_updating=False, has_all_pods=True, creation_error="")
            if settled is None or each.ref.key in settled
            else WorkloadStatus(source=each.source, namespace=each.namespace, name=each.name, kind=each.kind, gone=True)
            for each in known
            if each.ref.key not in unsettled
        ]

    def availability(self, workload: Workload, waits_since: float) -> Availability | None:
        """A workload that is found to be new stays so until it has a replica, whatever keeps its later pods waiting."""
        found = availability_of(status := self.get(workload), waits_since)
        if status and found and found.impact == "new":
            status.has_run = False
        return found

    def forget_before(self, time: float) -> None:
        """A collector repeats them every half hour. Saved input has them first, before its clock has a time."""
        self.statuses = {key: known for key, known in self.statuses.items() if not 0 < known[1] < time}
        self.young = {key: created for key, created in self.young.items() if created >= time}
