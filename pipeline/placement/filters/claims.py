"""The state of a pod's claims, before any node is looked at."""

from pipeline.placement.filters.blockers import Blocker, Gap
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.objects.storage import Mount, StorageClass, VolumeClaim
from pipeline.placement.snapshot import Snapshot

_SHARED_MODES = {"ReadWriteMany", "ReadOnlyMany"}


class Claims:
    def __init__(self, cluster: Snapshot, waiting: Waiting) -> None:
        self.bound: list[VolumeClaim] = []
        # These claims get their volume once the pod has a node.
        self.delayed: list[tuple[VolumeClaim, StorageClass]] = []
        # These claims got their volume through a replica that a fix has placed. Each comes with that replica's node.
        self.settled: list[tuple[VolumeClaim, str]] = []
        self.gaps: list[Gap] = []
        absent, unusable, unbound, dangling = [], [], [], []
        for mount in waiting.pod.mounts:
            name = mount.claim
            claim = cluster.storage.claim_of(waiting.pod.namespace, mount, is_new=waiting.is_new)
            if name in cluster.provided or (claim and f"StorageClass/{claim.storage_class}" in cluster.provided):
                continue
            if claim is None:
                if "PersistentVolumeClaim" not in cluster.kinds:
                    self.gaps.append(Gap(f"the claim {name}: no PersistentVolumeClaim is at hand"))
                elif mount.ephemeral:
                    unusable.append(_refusal(name, "has not been created by its controller yet", "volume_unbound"))
                else:
                    absent.append(_refusal(name, "does not exist"))
            elif fault := _fault(claim, mount, waiting):
                unusable.append(_refusal(name, fault))
            elif claim.bound:
                if "PersistentVolume" not in cluster.kinds:
                    self.gaps.append(Gap(f"the volume of the claim {name}: no PersistentVolume is at hand"))
                elif claim.volume in cluster.storage.volumes or mount.ephemeral:
                    self.bound.append(claim)
                else:
                    dangling.append(_refusal(name, f"is bound to {claim.volume}, which does not exist"))
            elif why := self._sort_unbound(claim, cluster, is_new=waiting.is_new and not claim.uid):
                unbound.append(_refusal(name, why, "volume_unbound"))
        # Any one of these blockers makes the scheduler refuse the pod outright. The one that it reports comes first.
        self.refusals = absent + unusable + unbound + dangling

    def _sort_unbound(self, claim: VolumeClaim, cluster: Snapshot, *, is_new: bool) -> str | None:
        """Returns why the claim stops the pod, if it does."""
        of_class = cluster.storage.classes.get(claim.storage_class)
        may_have_class = claim.storage_class or (is_new and not claim.names_class)
        if may_have_class and not claim.volume and "StorageClass" not in cluster.kinds:
            self.gaps.append(Gap(f"the unbound claim {claim.name}: no StorageClass is at hand"))
        elif chosen := cluster.chosen_nodes.get(f"{claim.namespace}/{claim.name}"):
            self.settled += [] if _SHARED_MODES.intersection(claim.access_modes) else [(claim, chosen)]
        elif of_class and of_class.waits_for_pod and not claim.volume:
            self.delayed.append((claim, of_class))
        elif is_new and (claim.volume or (of_class and of_class.provisions)):
            self.gaps.append(Gap(f"which nodes will reach the volume of the new claim {claim.name}", is_decisive=False))
        else:
            return _why_unbound(claim, of_class)
        return None


def _fault(claim: VolumeClaim, mount: Mount, waiting: Waiting) -> str | None:
    if claim.lost:
        return f"has lost its volume {claim.volume}"
    if claim.terminating:
        return "is being deleted"
    is_foreign = mount.ephemeral and not waiting.is_new and claim.controller_uid != waiting.uid
    return "was not created for this pod" if is_foreign else None


def _why_unbound(claim: VolumeClaim, of_class: StorageClass | None) -> str:
    if claim.volume:
        return f"is not bound to its volume {claim.volume}"
    if not claim.storage_class:
        return "is unbound and has no storage class"
    if of_class is None:
        return f"is unbound, and its storage class {claim.storage_class} does not exist"
    return f"is unbound: {of_class.provisioner} has made no volume for it"


def _refusal(name: str, fault: str, cause: str | None = None) -> Blocker:
    return Blocker("claim", f"waiting for the claim {name}", f"the claim {name} {fault}", subject=name, own_cause=cause)
