"""A cluster at one moment. A fix is tried on a changed copy, which shares all the costly look-ups with the original."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from pipeline.model.dictionaries import grouped
from pipeline.placement.devices.catalogue import DeviceCatalogue
from pipeline.placement.objects.controllers import Controller
from pipeline.placement.objects.node_groups import GroupLimit
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.pods import PodFootprint, Waiting
from pipeline.placement.objects.policies import DisruptionBudget, Limits, PriorityClass, Quota, RuntimeClass
from pipeline.placement.objects.quantities import Amounts
from pipeline.placement.objects.remarks import Remark
from pipeline.placement.objects.resource_claims import ResourceClaim
from pipeline.placement.objects.selectors import PodTerm
from pipeline.placement.objects.storage import Storage, VolumeClaim
from pipeline.placement.placement import Placement, group_by_node, sum_requests
from pipeline.placement.pools.history import NodeHistory

_Item = TypeVar("_Item")


def in_namespace(table: dict[str, _Item], namespace: str) -> dict[str, _Item]:
    """The items of one namespace, by name."""
    prefix = f"{namespace}/"
    return {key.removeprefix(prefix): item for key, item in table.items() if key.startswith(prefix)}


@dataclass(frozen=True)
class Snapshot:
    nodes: dict[str, CandidateNode]
    placement: Placement
    storage: Storage
    devices: DeviceCatalogue
    runtime_classes: dict[str, RuntimeClass]
    priority_classes: dict[str, PriorityClass]
    limit_ranges: dict[str, list[Limits]]
    quotas: dict[str, Quota]
    disruption_budgets: dict[str, DisruptionBudget]
    # By kind, and then by NAMESPACE/NAME.
    controllers: dict[str, dict[str, Controller]]
    remarks: list[Remark]
    group_limits: list[GroupLimit]
    # The newest kubelet's minor version, which the control plane has at least. 0 if unknown.
    minor: int
    # The kinds of which anything is known. An object of another kind may exist without being here.
    kinds: frozenset[str]
    is_whole: bool
    unreadable: tuple[str, ...]
    history: NodeHistory

    # The fields below are what a fix supposes. These two have the pods that are gone, and those whose devices are free.
    removed: frozenset[str] = frozenset()
    released: frozenset[str] = frozenset()
    # The names of the claims that now have a usable volume, and KIND/NAME of other objects that the pod lacked.
    provided: frozenset[str] = frozenset()
    # Pods that have been given a node since, with what they took: devices, volumes, and nodes chosen for claims.
    added: tuple[PodFootprint, ...] = ()
    allocated: dict[str, ResourceClaim] = field(default_factory=dict)
    taken_volumes: frozenset[str] = frozenset()
    chosen_nodes: dict[str, str] = field(default_factory=dict)
    # The removed pods that were terminating already. Only a trial of preemption sets this.
    terminating_victims: tuple[PodFootprint, ...] = ()

    def without(self, pods: Iterable[PodFootprint]) -> "Snapshot":
        keys = {pod.key for pod in pods}
        return replace(self, removed=self.removed | keys, released=self.released | keys) if keys else self

    def remaining(self, pods: list[PodFootprint]) -> list[PodFootprint]:
        """The pods that were not removed. Names are compared first, because keys take longer to build."""
        if not self.removed or self._removed_names.isdisjoint([pod.name for pod in pods]):
            return pods
        return [pod for pod in pods if pod.key not in self.removed]

    def pods_on(self, node: str) -> list[PodFootprint]:
        present = self.remaining(self.placement.by_node.get(node, []))
        return present + added if self.added and (added := self._added_by_node.get(node)) else present

    def neighbours(self, node: CandidateNode, pod: PodFootprint) -> list[PodFootprint]:
        """The pods on the node, and the nominated pods for which the scheduler reserves room there against this pod."""
        present = self.pods_on(node.name)
        if not (nominated := self.placement.nominated.get(node.name)):
            return present
        ahead = [other for other in self.remaining(nominated) if other.priority >= pod.priority]
        return present + [other for other in ahead if other.key != pod.key]

    def free(self, node: CandidateNode, pod: PodFootprint, neighbours: list[PodFootprint] | None = None) -> Amounts:
        """The free amount of each resource that the pod asks for. It is negative on an overfull node."""
        neighbours = self.neighbours(node, pod) if neighbours is None else neighbours
        is_unchanged = neighbours is self.placement.by_node.get(node.name)
        used = self.placement.used(node.name) if is_unchanged else sum_requests(neighbours)
        return {name: node.allocatable.get(name, 0) - used.get(name, 0) for name in pod.requests}

    def matching(self, *terms: PodTerm) -> list[PodFootprint]:
        """The pods that all of the terms cover."""
        return self.remaining(self.placement.matching(*terms)) + self.added_matching(*terms)

    def added_matching(self, *terms: PodTerm) -> list[PodFootprint]:
        return self.remaining([pod for pod in self.added if all(self.placement.covers(term, pod) for term in terms)])

    def claim_users(self, claim: VolumeClaim) -> list[PodFootprint]:
        neighbours = (pod for pod in self.added if pod.namespace == claim.namespace)
        added = [pod for pod in neighbours if any(mount.claim == claim.name for mount in pod.mounts)]
        return self.remaining(self.placement.claim_users.get((claim.namespace, claim.name), []) + added)

    def claims_of(self, waiting: Waiting) -> list[VolumeClaim]:
        pod = waiting.pod
        claims = (self.storage.claim_of(pod.namespace, mount, is_new=waiting.is_new) for mount in pod.mounts)
        return list(filter(None, claims))

    def controller(self, kind: str, namespace: str, name: str) -> Controller | None:
        return self.controllers.get(kind, {}).get(f"{namespace}/{name}")

    @cached_property
    def replica_sets(self) -> dict[str, list[Controller]]:
        """Those of each Deployment, by its key, in the order of their revisions."""
        numbered = (each for each in self.controllers["ReplicaSet"].values() if each.revision.isdecimal())
        ordered = sorted(numbered, key=lambda each: int(each.revision[:18]))
        return grouped((f"{each.namespace}/{each.owner[1]}", each) for each in ordered)

    def last_remark(self, kind: str, key: str) -> Remark | None:
        remarks = (each for each in self.remarks if each.about == (kind, key))
        return max(remarks, key=lambda each: each.time, default=None)

    @cached_property
    def _added_by_node(self) -> dict[str, list[PodFootprint]]:
        return group_by_node(self.remaining(list(self.added)))

    @cached_property
    def _removed_names(self) -> set[str]:
        return {key.partition("/")[2] for key in self.removed}
