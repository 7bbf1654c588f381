"""The state of a pod's claims, before any node is looked at."""

from dataclasses import dataclass, field

from pipeline.explain.filters.blockers import Blocker
from pipeline.explain.objects.pods import Mount, Waiting
from pipeline.explain.objects.storage import Claim, StorageClass
from pipeline.explain.snapshot import Snapshot


@dataclass
class Claims:
    # Every claim of the pod that exists, whatever its state.
    existing: list[Claim] = field(default_factory=list)
    bound: list[Claim] = field(default_factory=list)
    # They get their volume once the pod has a node.
    delayed: list[tuple[Claim, StorageClass]] = field(default_factory=list)
    # Any of these makes the scheduler refuse the pod outright. The one that it reports comes first.
    refusals: list[Blocker] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)


def sort_claims(cluster: Snapshot, waiting: Waiting) -> Claims:
    claims, storage = Claims(), cluster.storage
    absent, unusable, unbound, dangling = [], [], [], []
    for mount in waiting.pod.mounts:
        name = mount.claim
        claim = storage.claims.get(f"{waiting.pod.namespace}/{name}")
        if claim:
            claims.existing.append(claim)
        if name in cluster.provided:
            continue
        if claim is None:
            if "PersistentVolumeClaim" not in cluster.kinds:
                claims.not_checked.append(f"the claim {name}: no PersistentVolumeClaim is at hand")
            elif mount.ephemeral:
                unusable.append(_refusal(mount, "volume_unbound", "has not been created by its controller yet"))
            else:
                absent.append(_refusal(mount, "volume_missing", "does not exist"))
        elif fault := _fault(claim, mount, waiting):
            unusable.append(_refusal(mount, "volume_missing", fault))
        elif claim.bound:
            if "PersistentVolume" not in cluster.kinds:
                claims.not_checked.append(f"the volume of the claim {name}: no PersistentVolume is at hand")
            elif claim.volume in storage.volumes or mount.ephemeral:
                claims.bound.append(claim)
            else:
                dangling.append(_refusal(mount, "volume_missing", f"is bound to {claim.volume}, which does not exist"))
        elif claim.storage_class and not claim.volume and "StorageClass" not in cluster.kinds:
            claims.not_checked.append(f"the unbound claim {name}: no StorageClass is at hand")
        elif (of_class := storage.classes.get(claim.storage_class)) and of_class.waits_for_pod and not claim.volume:
            claims.delayed.append((claim, of_class))
        else:
            unbound.append(_refusal(mount, "volume_unbound", _why_unbound(claim, of_class)))
    claims.refusals = absent + unusable + unbound + dangling
    return claims


def _fault(claim: Claim, mount: Mount, waiting: Waiting) -> str | None:
    if claim.lost:
        return f"has lost its volume {claim.volume}"
    if claim.terminating:
        return "is being deleted"
    return "was not created for this pod" if mount.ephemeral and claim.controller_uid != waiting.uid else None


def _why_unbound(claim: Claim, of_class: StorageClass | None) -> str:
    if claim.volume:
        return f"is not bound to its volume {claim.volume}"
    if not claim.storage_class:
        return "is unbound and has no storage class"
    if of_class is None:
        return f"is unbound, and its storage class {claim.storage_class} does not exist"
    return f"is unbound: {of_class.provisioner} has made no volume for it"


def _refusal(mount: Mount, cause: str, fault: str) -> Blocker:
    heading, detail = f"waiting for the claim {mount.claim}", f"the claim {mount.claim} {fault}"
    return Blocker(rule="claim", cause=cause, heading=heading, detail=detail, subject=mount.claim)
