"""Deployments, StatefulSets, DaemonSets, Jobs and the like: how many pods they want, and how they replace them."""

import re
from typing import Literal

import orjson
from msgspec import Struct

from pipeline.model.secrets import mask
from pipeline.model.times import parse_rfc3339
from pipeline.parse.fields import Json, condition_of, controller_of, is_true, mapping, mappings, name_of
from pipeline.placement.objects.fields import is_unapplied, last_write, whole, word
from pipeline.placement.objects.quantities import Amounts
from pipeline.placement.objects.requests import read_demand, total_of
from pipeline.placement.objects.storage import VolumeClaim, read_claim

CONTROLLER_KINDS = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob", "ReplicationController")
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"

# Only the fields of a template that bear on admission or scheduling are kept.
_POD_FIELDS = (
    *("affinity", "hostNetwork", "hostUsers", "nodeName", "nodeSelector", "overhead", "preemptionPolicy", "priority"),
    *("priorityClassName", "resourceClaims", "resources", "runtimeClassName", "schedulerName", "schedulingGates"),
    *("schedulingGroup", "tolerations", "topologySpreadConstraints", "volumes"),
)
_CONTAINER_FIELDS = ("name", "ports", "resources", "restartPolicy", "restartPolicyRules", "volumeMounts")
_PERCENTAGE = re.compile(r"([0-9]{1,9})%")


class Strategy(Struct, frozen=True, gc=False):
    # OnDelete also stands for the kinds that never replace a pod by themselves.
    type: Literal["RollingUpdate", "Recreate", "OnDelete"] = "OnDelete"
    max_surge: int = 0
    max_unavailable: int = 1
    is_paused: bool = False
    # Only a StatefulSet sets these two.
    partition: int = 0
    is_ordered: bool = False


class Controller(Struct, frozen=True, gc=False, kw_only=True):
    kind: str
    namespace: str
    name: str
    # The KIND and name of what owns it in turn.
    owner: tuple[str, str]
    # How many pods it wants now. A DaemonSet wants one for each node that suits it.
    replicas: int
    strategy: Strategy
    # A ReplicaSet's number in its Deployment; or what marks the current pods of a StatefulSet or DaemonSet.
    revision: str
    # The pod template as JSON. It is empty for a Deployment's ReplicaSets.
    template: bytes
    volume_claims: tuple[VolumeClaim, ...]
    first_ordinal: int
    is_suspended: bool
    queue: str
    # Why its pods are refused creation, if its status says so.
    failure: str
    is_unapplied: bool
    created: float
    # The manager that last wrote its template.
    manager: str | None
    # What a pod of a ReplicaSet requests.
    requests: Amounts

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    def pod(self, name: str) -> Json:
        """A pod as it would be submitted."""
        template = orjson.loads(self.template or b"{}")
        owner = {"kind": self.kind, "name": self.name, "controller": True}
        metadata = {"namespace": self.namespace, "name": name, "ownerReferences": [owner]}
        return {"kind": "Pod", "metadata": metadata | mapping(template, "metadata"), "spec": mapping(template, "spec")}


def read_controller(item: Json) -> Controller:
    kind, metadata = word(item.get("kind")), mapping(item, "metadata")
    spec, status = mapping(item, "spec"), mapping(item, "status")
    namespace, owner = word(metadata.get("namespace")) or "default", controller_of(metadata)
    pods = mapping(spec, "jobTemplate", "spec") if kind == "CronJob" else spec
    replicas = _pods_of_job(pods, item) if kind in ("Job", "CronJob") else whole(spec.get("replicas"), 1)
    annotations = mapping(metadata, "annotations")
    revisions = {
        "ReplicaSet": annotations.get("deployment.kubernetes.io/revision"),
        "StatefulSet": status.get("updateRevision"),
        "DaemonSet": annotations.get("deprecated.daemonset.template.generation"),
    }
    return Controller(
        kind=kind,
        namespace=namespace,
        name=word(metadata.get("name")),
        owner=(word(name_of(owner.get("kind"))), word(name_of(owner.get("name")))),
        replicas=max(replicas, 0),
        strategy=_strategy(kind, spec, replicas),
        revision=word(revisions.get(kind)),
        template=b"" if owner.get("kind") == "Deployment" else _template(mapping(pods, "template")),
        volume_claims=tuple(map(read_claim, mappings(spec.get("volumeClaimTemplates")))),
        first_ordinal=whole(mapping(spec, "ordinals").get("start")),
        is_suspended=spec.get("suspend") is True,
        queue=word(mapping(metadata, "labels").get(QUEUE_LABEL)),
        failure=mask(word(condition_of(item, "ReplicaFailure").get("message"))),
        is_unapplied=is_unapplied(item),
        created=parse_rfc3339(metadata.get("creationTimestamp")) or 0.0,
        manager=last_write(item, "spec", "template")[1],
        requests=total_of(read_demand(mapping(pods, "template", "spec"))) if kind == "ReplicaSet" else {},
    )


def _pods_of_job(spec: Json, job: Json) -> int:
    status = mapping(job, "status")
    if is_true(condition_of(job, "Complete")) or is_true(condition_of(job, "Failed")):
        return 0
    parallelism, succeeded = whole(spec.get("parallelism"), 1), whole(status.get("succeeded"))
    if "completions" not in spec:
        # A Job without completions is a work queue: once one pod has succeeded, no other is started.
        return whole(status.get("active")) if succeeded else parallelism
    return min(parallelism, whole(spec["completions"]) - succeeded)


def _strategy(kind: str, spec: Json, replicas: int) -> Strategy:
    chosen = mapping(spec, "strategy" if kind == "Deployment" else "updateStrategy")
    rolling = mapping(chosen, "rollingUpdate")
    if kind == "Deployment":
        surge = scaled(rolling.get("maxSurge", "25%"), replicas, round_up=True)
        unavailable = scaled(rolling.get("maxUnavailable", "25%"), replicas, round_up=False)
        return Strategy(
            "Recreate" if chosen.get("type") == "Recreate" else "RollingUpdate",
            max_surge=surge,
            max_unavailable=min(unavailable if surge or unavailable else 1, replicas),
            is_paused=spec.get("paused") is True,
        )
    if kind not in ("StatefulSet", "DaemonSet"):
        return Strategy()
    return Strategy(
        "OnDelete" if chosen.get("type") == "OnDelete" else "RollingUpdate",
        # A DaemonSet's surge matters only as zero or not.
        max_surge=scaled(rolling.get("maxSurge"), 1, round_up=True),
        partition=whole(rolling.get("partition")),
        is_ordered=kind == "StatefulSet" and spec.get("podManagementPolicy") != "Parallel",
    )


def scaled(value: object, total: int, *, round_up: bool) -> int:
    if isinstance(value, str) and (percentage := _PERCENTAGE.fullmatch(value)):
        return (int(percentage[1]) * total + (99 if round_up else 0)) // 100
    return whole(value)


def _template(template: Json) -> bytes:
    spec = mapping(template, "spec")
    kept = {field: spec[field] for field in _POD_FIELDS if field in spec}
    for field in ("initContainers", "containers"):
        containers = mappings(spec.get(field))
        kept[field] = [{key: each[key] for key in _CONTAINER_FIELDS if key in each} for each in containers]
    labels = mapping(template, "metadata", "labels")
    try:
        return orjson.dumps({"metadata": {"labels": labels}, "spec": kept}, default=str, option=orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError:
        # Saved YAML can contain what no API server would accept, such as a number of 30 digits.
        return b""
