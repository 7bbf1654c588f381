"""A controller manager that has no leader. No pod is created, and nothing but its Lease says so."""

from collections.abc import Iterator
from typing import ClassVar

from pipeline.episodes.detector import Inference, InferringDetector
from pipeline.kinds.pods_not_created.detector import CONTROLLER_DOWN, KIND, NotCreatedFacts
from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix, Subject
from pipeline.model.kinds import Advice, Finding
from pipeline.model.records import ControllerLease
from pipeline.model.times import DAY
from pipeline.state.controller_leases import CONTROLLER_MANAGER

# An older Lease was left behind when leader election was switched off.
_LEFT_BEHIND = 7 * DAY


class ControllerManagerDetector(InferringDetector):
    kind: ClassVar = KIND
    suffix: ClassVar = ".controller_manager"
    reads: ClassVar = (ControllerLease,)

    def is_idle(self) -> bool:
        return super().is_idle() and not self.cluster.controller_leases.is_any_overdue

    def inferences(self) -> Iterator[Inference]:
        for program, lease, excerpt in self.cluster.lapsed_leases(self.policy.failover_leases):
            if program == CONTROLLER_MANAGER and (
                self.store.is_any_open or self.cluster.age(lease.renewed) < _LEFT_BEHIND
            ):
                subject = Subject("Lease", lease.namespace, lease.name)
                finding = Finding(CONTROLLER_DOWN.name, "critical", subject, started=lease.renewed)
                yield Inference(self.key_for(program, lease.renewed), finding, _advice(lease), [excerpt], lease.renewed)


def _advice(lease: ControllerLease) -> Advice:
    summary = (
        f"No {CONTROLLER_MANAGER} has renewed its Lease, so none is leading. "
        "Deployments, Jobs and other controllers create no pods, and lost nodes go unnoticed."
    )
    pods = kubectl("get", "pods", selector=f"component={CONTROLLER_MANAGER}", namespace=lease.namespace)
    fixes = [
        Fix(f"Get {CONTROLLER_MANAGER} running: find its pod or service, and read the end of its log.", pods),
        Fix("On a managed cluster, check the provider's status page, and open a case."),
    ]
    return Advice(summary, fixes, NotCreatedFacts(refused_by=CONTROLLER_MANAGER, message="", quota=[], workloads=[]))
