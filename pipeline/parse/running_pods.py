"""Pods that have a node, decoded only as far as is needed to tell which of them are alike.

They are nearly all of a cluster's pods, and replicas differ in a few fields only. So one pod of each sort is read in
full, by the readers that read every other object, and the rest are copies of it with their own names and times.

Every field that a reader looks at in such a pod must be declared here. tests/parse/test_large_lists.py checks that.
"""

from typing import Literal

import msgspec
from msgspec import Raw, Struct

from pipeline.parse.reporters.scheduler_pods import may_name_a_scheduler

_ABSENT = Raw(b"null")


class _Fields(Struct, rename="camel", gc=False):
    pass


class _Metadata(_Fields):
    name: str
    namespace: str
    owner_references: Raw
    uid: str = ""
    creation_timestamp: str | None = None
    # A pod that is being deleted is read in full.
    deletion_timestamp: None = None
    labels: Raw = _ABSENT


class _Container(_Fields):
    name: Raw = _ABSENT
    resources: Raw = _ABSENT
    restart_policy: Raw = _ABSENT
    ports: Raw = _ABSENT


class _Volume(_Fields, forbid_unknown_fields=True):
    """A pod with a volume of any other type is read in full."""

    persistent_volume_claim: Raw = _ABSENT
    # These volume types say nothing about scheduling.
    name: Raw = _ABSENT
    projected: Raw = _ABSENT
    config_map: Raw = _ABSENT
    secret: Raw = _ABSENT
    empty_dir: Raw = _ABSENT
    host_path: Raw = _ABSENT
    downward_api: Raw = msgspec.field(default=_ABSENT, name="downwardAPI")


class _Affinity(_Fields):
    node_affinity: Raw = _ABSENT
    pod_affinity: Raw = _ABSENT
    pod_anti_affinity: Raw = _ABSENT


class _Spec(_Fields):
    node_name: str
    containers: list[_Container] = []
    init_containers: list[_Container] = []
    resources: Raw = _ABSENT
    overhead: Raw = _ABSENT
    host_network: Raw = _ABSENT
    volumes: list[_Volume] = []
    affinity: _Affinity | None = None
    topology_spread_constraints: Raw = _ABSENT
    preemption_policy: Raw = _ABSENT
    scheduler_name: Raw = _ABSENT
    priority: Raw = _ABSENT
    priority_class_name: Raw = _ABSENT
    node_selector: Raw = _ABSENT
    tolerations: Raw = _ABSENT
    restart_policy: Raw = _ABSENT
    resource_claims: Raw = _ABSENT
    scheduling_group: Raw = _ABSENT
    workload_ref: Raw = _ABSENT


class _Condition(_Fields):
    type: str
    status: str
    reason: str = ""
    last_transition_time: str | None = None


class _ContainerStatus(_Fields):
    name: Raw = _ABSENT
    allocated_resources: Raw = _ABSENT
    resources: Raw = _ABSENT


class _Status(_Fields):
    # A pod that has failed may have been rejected by its node, and is read in full.
    phase: Literal["Pending", "Running", "Succeeded"]
    start_time: str | None = None
    conditions: list[_Condition] = []
    container_statuses: list[_ContainerStatus] = []
    init_container_statuses: list[_ContainerStatus] = []
    allocated_resources: Raw = _ABSENT
    resources: Raw = _ABSENT
    nominated_node_name: Raw = _ABSENT


class RunningPod(_Fields, forbid_unknown_fields=True):
    metadata: _Metadata
    spec: _Spec
    status: _Status
    # The items of the API server's own lists have no kind.
    kind: Literal["Pod"] | None = None
    api_version: str = ""

    def likeness(self) -> tuple[bytes, bytes]:
        """Two keys: one for everything but the pod's resources and ports, and one for those."""
        metadata, spec, status = self.metadata, self.spec, self.status
        conditions = [(each.type, each.status, each.reason) for each in status.conditions]
        affinity = spec.affinity or _Affinity()
        # A DaemonSet ties each pod to its node by an affinity, which no reader looks at.
        has_node_affinity = affinity.node_affinity is not _ABSENT and b'"DaemonSet"' not in bytes(
            metadata.owner_references
        )
        general = (
            (metadata.namespace, metadata.owner_references, metadata.labels),
            (spec.scheduler_name, spec.priority, spec.priority_class_name, spec.node_selector, spec.preemption_policy),
            (affinity.pod_affinity, affinity.pod_anti_affinity, has_node_affinity and affinity.node_affinity),
            spec.topology_spread_constraints,
            (spec.resource_claims, spec.scheduling_group, spec.workload_ref, spec.tolerations, spec.restart_policy),
            [volume.persistent_volume_claim for volume in spec.volumes],
            (status.phase, status.nominated_node_name, conditions),
        )
        size = (
            (spec.containers, spec.init_containers, spec.resources, spec.overhead, spec.host_network),
            (status.container_statuses, status.init_container_statuses, status.allocated_resources, status.resources),
            conditions,
        )
        return _encode(general), _encode(size)

    @property
    def scheduled_time(self) -> str | None:
        for condition in self.status.conditions:
            if condition.type == "PodScheduled":
                return condition.last_transition_time
        return None


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(RunningPod).decode


def decode_running_pod(item: Raw, kind_of_items: str) -> RunningPod | None:
    """None for any other object, and for a pod that must be read in full."""
    try:
        pod = _decode(item)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    # The state of a scheduler's own containers matters.
    is_ordinary = pod.metadata.name and pod.spec.node_name and not may_name_a_scheduler(pod.metadata.name)
    return pod if is_ordinary and (pod.kind or kind_of_items) == "Pod" else None
