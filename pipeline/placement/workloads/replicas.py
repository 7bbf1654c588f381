"""The pods of one workload as they stand, and the template from which more would be made."""

from contextlib import suppress
from functools import cached_property

from msgspec import structs

from pipeline.model.workloads import workload_of
from pipeline.placement.admission import Admission
from pipeline.placement.objects.controllers import Strategy
from pipeline.placement.objects.pods import PodFootprint, Waiting, read_waiting
from pipeline.placement.objects.quantities import BadQuantity
from pipeline.placement.objects.storage import Mount
from pipeline.placement.snapshot import Snapshot

# The label by which each kind tells the pods of its present template from older ones.
_REVISION_LABELS = {"StatefulSet": "controller-revision-hash", "DaemonSet": "pod-template-generation"}
_ARGO_ROLLOUT_LABEL = "rollouts-pod-template-hash"
_LONGEST_ORDINAL = 9


class Replicas:
    def __init__(self, cluster: Snapshot, sample: Waiting) -> None:
        """`sample` is one of the workload's pods that wait."""
        pod, namespace = sample.pod, sample.pod.namespace
        owner = kind, name = owner_of(cluster, namespace, pod.owner_kind, pod.owner_name)

        def is_ours(owner_kind: str, owner_name: str) -> bool:
            return owner_of(cluster, namespace, owner_kind, owner_name) == owner

        self.cluster, self.sample, self.namespace = cluster, sample, namespace
        # What replaces the pods: a Deployment, not its ReplicaSet, but a Job, not its CronJob. Empty for a bare pod.
        self.kind = "Rollout" if kind == "Deployment" and _ARGO_ROLLOUT_LABEL in pod.labels else kind
        self.name = name if kind else pod.name
        self.key = f"{namespace}/{self.name}"
        self.controller = cluster.controller(self.kind, namespace, name)
        self.strategy = self.controller.strategy if self.controller else Strategy()
        placed = cluster.placement.owned(namespace, is_ours) if kind else []
        self.running = [each for each in placed if not each.terminating]
        self.terminating = [each for each in placed if each.terminating]
        nearby = [each for each in cluster.placement.waiting if each.pod.namespace == namespace] if kind else []
        pending = [each for each in nearby if is_ours(each.pod.owner_kind, each.pod.owner_name)]
        is_pending = not sample.is_new and not sample.wishes.node_name
        if not kind or (is_pending and all(each.pod.key != pod.key for each in pending)):
            pending.append(sample)
        self.pending = sorted(pending, key=lambda each: each.pod.name)
        # A Deployment's ReplicaSets, each with its revision. The newest has the highest.
        revisions = {
            each.name: int(each.revision[:18]) if each.revision.isdecimal() else 0
            for each in (cluster.controllers["ReplicaSet"].values() if kind == "Deployment" else ())
            if each.owner == owner and each.namespace == namespace
        }
        # Saved input may lack some ReplicaSets. The revisions are then left out, since the newest may be missing.
        self.revisions = revisions if sample.is_new or pod.owner_name in revisions else {}
        own_replica_set = pod.owner_name if pod.owner_kind == "ReplicaSet" else None
        self._newest_replica_set = max(self.revisions, key=self.revisions.__getitem__, default=own_replica_set)
        self.old_running = [each for each in self.running if not self.is_current(each)]

    @property
    def desired(self) -> int:
        """The number of pods that the workload wants. It does not apply to a DaemonSet, whose nodes decide that."""
        if self.controller and self.kind in ("Deployment", "StatefulSet"):
            return self.controller.replicas
        present = len(self.running) - len(self.old_running) + len(self.pending)
        return max(present, self.controller.replicas if self.controller else 0)

    def is_current(self, pod: PodFootprint) -> bool:
        """Whether the pod was made from the present template."""
        if self.kind == "Deployment" and pod.owner_kind == "ReplicaSet":
            return self._newest_replica_set in (None, pod.owner_name)
        label = _REVISION_LABELS.get(self.kind, "")
        newest = self.controller.revision if self.controller else self.sample.pod.labels.get(label)
        return not newest or pod.labels.get(label, newest) == newest

    @cached_property
    def written(self) -> Waiting | None:
        """The template as its author wrote it, without what admission adds."""
        if self.controller and self.controller.template:
            with suppress(BadQuantity):
                return read_waiting(self.controller.pod(self.name))
        return None

    @cached_property
    def current(self) -> Waiting:
        """A pod of the present template: one that waits, as it shows what webhooks have added, or else a new one."""
        if found := next((each for each in (self.sample, *self.pending) if self.is_current(each.pod)), None):
            return found
        if not (self.controller and self.written):
            return self.sample
        made = Admission(self.cluster, self.controller.pod(self.sample.pod.name)).waiting
        pinned = self.sample.wishes.node_affinity if self.kind == "DaemonSet" else made.wishes.node_affinity
        made = made.with_wishes(node_affinity=pinned)
        return self.another(made, self.sample.pod.name)

    def another(self, model: Waiting, name: str) -> Waiting:
        """A pod like the model that does not exist yet, with claims of its own where a controller makes them."""
        templates = self.controller.volume_claims if self.controller else ()
        own = {f"{each.name}-{model.pod.name}" for each in templates} | {each.name for each in templates}
        mounts = [
            structs.replace(mount, claim=name + mount.claim.removeprefix(model.pod.name)) if mount.ephemeral else mount
            for mount in model.pod.mounts
            if mount.claim not in own
        ]
        mounts += [Mount(f"{each.name}-{name}", template=each) for each in templates]
        claims = tuple(structs.replace(each, claim="") if each.template else each for each in model.resource_claims)
        pod = structs.replace(model.pod, name=name, node="", mounts=tuple(mounts))
        return structs.replace(model, pod=pod, resource_claims=claims, uid="", is_new=True)


def ordinal_of(pod: PodFootprint) -> int:
    """The ordinal of a StatefulSet's pod, or -1."""
    suffix = pod.name.rpartition("-")[2]
    return int(suffix) if suffix.isascii() and suffix.isdigit() and len(suffix) <= _LONGEST_ORDINAL else -1


def owner_of(cluster: Snapshot, namespace: str, kind: str, name: str) -> tuple[str, str]:
    """The kind and name of what replaces the pods that have this owner."""
    if kind != "ReplicaSet":
        return kind, name
    if replica_set := cluster.controller(kind, namespace, name):
        return replica_set.owner if replica_set.owner[0] else (kind, name)
    guess = workload_of(namespace, None, kind, name)
    return guess.kind or kind, guess.name or name
