"""The commands that change a workload. Of a pod only the tolerations can be changed, so the rest goes to its maker."""

from collections.abc import Iterator
from functools import partial

import orjson
import yaml

from pipeline.model.commands import kubectl
from pipeline.parse.fields import Json
from pipeline.placement.fixes.change import WorkloadChange
from pipeline.placement.fixes.pod_patch import spec_patch, written_tolerations
from pipeline.placement.fixes.template import Template
from pipeline.placement.workloads.replicas import ordinal_of
from pipeline.placement.workloads.rollout import MOST_RECREATED

# The kinds whose template can be changed.
_CAN_BE_PATCHED = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "CronJob")
# These kinds leave a pending pod as it is when their template changes.
_KEEPS_ITS_PODS = ("StatefulSet", "ReplicaSet", "ReplicationController")


class WorkloadEdit:
    def __init__(self, template: Template, change: WorkloadChange) -> None:
        replicas, made = change.replicas, template.made
        self._replicas, self._change, self.kind, self._name = replicas, change, replicas.kind, replicas.name
        owner = replicas.controller.owner if replicas.controller else (made.workload.kind, made.workload.name or "")
        if self.kind == "Job" and owner[0] == "CronJob":
            self.kind, self._name = "CronJob", owner[1]
        own = written_tolerations(template) if self.kind else made.wishes.tolerations
        self._patch = spec_patch(made, change.template, own)
        self._is_unapplied = replicas.controller.is_unapplied if replicas.controller else made.is_new
        is_lone = not self._is_unapplied and self.kind not in _CAN_BE_PATCHED
        # A pod that is yet to be made would lack what was patched into the others.
        are_all_there = 0 < replicas.desired - len(replicas.running) <= len(replicas.pending)
        self._is_in_place = is_lone and are_all_there and list(self._patch) == ["tolerations"]
        if self._is_in_place:
            self._patch = spec_patch(made, change.template, made.wishes.tolerations)
        self._can_be_copied = is_lone and not self.kind and not made.wishes.has_label_keys and not made.resource_claims
        self._can_be_patched = not self._is_unapplied and self.kind in _CAN_BE_PATCHED
        self.waits_for_next_run = self._can_be_patched and self.kind == "CronJob" and bool(self._patch)

    @property
    def place(self) -> str:
        pod = self._replicas.current.pod.name
        if self._is_unapplied:
            return "in the manifest"
        if self._is_in_place:
            pods = f"the pod {pod}" if len(self._replicas.pending) == 1 else "the pending pods"
            return f"in {pods}" + (f" and in the {self.kind} {self._name}" if self.kind else "")
        if not self.kind:
            return f"recreating the pod {pod}"
        if self.kind == "Job":
            return f"recreating the Job {self._name}"
        return f"in the {self.kind} {self._name}" + (", from its next run on" if self.kind == "CronJob" else "")

    @property
    def recreated(self) -> list[str]:
        """The pending pods that have to be deleted, as they are of an older template."""
        replicas = self._replicas
        is_on_delete = self.kind == "DaemonSet" and replicas.controller and replicas.strategy.type == "OnDelete"
        if self._is_unapplied or not (self.kind in _KEEPS_ITS_PODS or is_on_delete):
            return []
        pending = [each.pod for each in replicas.pending[:MOST_RECREATED]]
        pods = [pod for pod in pending if self._patch or not replicas.is_current(pod)]
        if self.kind == "StatefulSet" and replicas.controller:
            first = replicas.controller.first_ordinal + replicas.strategy.partition
            pods = [pod for pod in pods if ordinal_of(pod) >= first]
        return [pod.name for pod in pods]

    def commands(self) -> Iterator[str]:
        command = partial(kubectl, namespace=self._replicas.namespace)
        if self._can_be_patched and (patch := self._of_workload()):
            yield command("patch", self.kind.lower(), self._name, patch=_json(patch))
        elif self._patch and (self._is_in_place or self._can_be_copied):
            names = [each.pod.name for each in self._replicas.pending[:MOST_RECREATED]]
            edit = partial(command, "patch", "pod", *names, patch=_json({"spec": self._patch}))
            recreate = f"{edit(dry_run='client', output='json')} | {kubectl('replace', force=True, filename='-')}"
            yield edit() if self._is_in_place else recreate
        if names := self.recreated:
            # From 1.37 a StatefulSet may have deleted one already. kubectl would then wait for its successor to go.
            yield command("delete", "pod", *names, ignore_not_found=True, wait="false")

    def manifest(self) -> str | None:
        """The text to merge into the pod's manifest or template, if no command can make the change."""
        if self._patch and not (self._can_be_patched or self._is_in_place or self._can_be_copied):
            return yaml.safe_dump({"spec": self._patch}, sort_keys=False)
        return None

    def _of_workload(self) -> Json:
        spec: Json = {"template": {"spec": self._patch}} if self._patch else {}
        if spec and self.kind == "CronJob":
            spec = {"jobTemplate": {"spec": spec}}
        before, after = self._replicas.strategy, self._change.strategy
        if before.is_paused and not after.is_paused:
            spec["paused"] = False
        if before.max_unavailable != after.max_unavailable:
            spec["strategy"] = {"rollingUpdate": {"maxUnavailable": after.max_unavailable}}
        if before.max_surge != after.max_surge:
            spec["updateStrategy"] = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
        return {"spec": spec} if spec else {}


def _json(patch: Json) -> str:
    return orjson.dumps(patch).decode()
