"""A plan as words, and as the commands that carry it out."""

import shlex
from collections.abc import Iterator

import orjson
import yaml
from msgspec import Struct

from pipeline.explain.fixes.new_node import describe_new_node, labels_to_state, new_domains
from pipeline.explain.fixes.plan import Plan, Step
from pipeline.explain.fixes.pod_patch import spec_patch
from pipeline.explain.objects.fields import Labels
from pipeline.explain.objects.pods import Waiting
from pipeline.explain.objects.quantities import write_quantity
from pipeline.model.text import printable
from pipeline.parse.objects import Json

_TEMPLATE = ("spec", "template", "spec")
# Where the pod's spec is in each kind whose template can be changed.
_SPEC_PATHS = {
    "Deployment": _TEMPLATE,
    "StatefulSet": _TEMPLATE,
    "DaemonSet": _TEMPLATE,
    "ReplicaSet": _TEMPLATE,
    "ReplicationController": _TEMPLATE,
    "CronJob": ("spec", "jobTemplate", *_TEMPLATE),
}
# These leave a pending pod as it is when their template changes.
_KEEPS_ITS_PODS = ("StatefulSet", "ReplicaSet", "ReplicationController")
_ARGO_ROLLOUT = "rollouts-pod-template-hash"


class NewNode(Struct, frozen=True):
    labels: Labels
    # Labels for which it needs a value that no node has yet.
    new_domains: list[str]
    free: dict[str, str]


class CheckedFix(Struct, frozen=True, kw_only=True):
    summary: str
    command: str | None
    manifest: str | None
    # Where the pod then fits: a node that exists, or one to add.
    node: str | None
    new_node: NewNode | None
    steps: list[Step]


def write_fix(plan: Plan, original: Waiting) -> CheckedFix:
    steps = list(plan.steps)
    new_node = None
    if plan.is_new_node:
        steps.insert(0, Step("add_node", "", describe_new_node(plan)))
        free = {name: write_quantity(name, amount) for name, amount in plan.waiting.pod.requests.items()}
        new_node = NewNode(labels_to_state(plan), new_domains(plan), free)
    edit = _PodEdit(original, plan.waiting)
    phrases = [step.text for step in steps if step.action != "edit_pod"]
    if edits := [step.text for step in steps if step.action == "edit_pod"]:
        phrases.append(f"{edit.place}, {' and '.join(edits)}")
    summary = "; ".join(phrases)
    if not plan.is_new_node and plan.node.name not in summary:
        summary += f": it then fits on {plan.node.name}"
    # The pod comes last, so that its replacement meets the cluster as it is meant to be.
    commands = [*_node_commands(plan), *_deletions(steps), *edit.commands()]
    return CheckedFix(
        summary=printable(f"{summary[0].upper()}{summary[1:]}."),
        command=printable(" && ".join(commands)) or None,
        manifest=edit.manifest(),
        node=None if plan.is_new_node else plan.node.name,
        new_node=new_node,
        steps=steps,
    )


def _kubectl(*words: str) -> str:
    return shlex.join(["kubectl", *words])


def _node_commands(plan: Plan) -> Iterator[str]:
    if plan.is_new_node:
        return
    old, new = plan.cluster.nodes[plan.node.name], plan.node
    changed = [key for key, value in new.labels.items() if old.labels.get(key) != value]
    words = [f"{key}={new.labels[key]}" for key in changed] + [f"{key}-" for key in old.labels if key not in new.labels]
    if words:
        overwrite = ["--overwrite"] if any(key in old.labels for key in changed) else []
        yield _kubectl("label", "nodes", new.name, *words, *overwrite)
    if old.cordoned and not new.cordoned:
        yield _kubectl("uncordon", new.name)


def _deletions(steps: list[Step]) -> Iterator[str]:
    for step in steps:
        if step.action == "delete_pod":
            namespace, _, name = step.target.partition("/")
            yield _kubectl("delete", "pod", name, f"--namespace={namespace}")


class _PodEdit:
    """Of a pod's wishes only its tolerations can be changed in place, so the change goes to what makes the pod."""

    def __init__(self, before: Waiting, after: Waiting) -> None:
        self._pod = pod = before.pod
        self._kind, self._name = pod.owner_kind, pod.owner_name
        if pod.owner_kind:
            self._kind, self._name = before.workload.kind or "", before.workload.name or ""
        if _ARGO_ROLLOUT in pod.labels and self._kind == "Deployment":
            self._kind = "Rollout"
        self._patch = spec_patch(before, after, for_template=bool(pod.owner_kind))
        self._is_in_place = self._kind not in _SPEC_PATHS and list(self._patch) == ["tolerations"]
        if self._is_in_place:
            self._patch = spec_patch(before, after, for_template=False)
        self._can_be_copied = not self._kind and not before.wishes.has_label_keys

    @property
    def place(self) -> str:
        if self._is_in_place:
            return f"in the pod {self._pod.name}" + (f" and in the {self._kind} {self._name}" if self._kind else "")
        if not self._kind:
            return f"recreating the pod {self._pod.name}"
        if self._kind == "Job":
            return f"recreating the Job {self._name}"
        return f"in the {self._kind} {self._name}" + (", from its next run on" if self._kind == "CronJob" else "")

    def commands(self) -> Iterator[str]:
        if not self._patch:
            return
        namespace = f"--namespace={self._pod.namespace}"
        if path := _SPEC_PATHS.get(self._kind):
            yield _kubectl("patch", self._kind.lower(), self._name, namespace, "--patch", self._json(path))
            if self._kind in _KEEPS_ITS_PODS:
                yield _kubectl("delete", "pod", self._pod.name, namespace)
        elif self._is_in_place or self._can_be_copied:
            patch = ("patch", "pod", self._pod.name, namespace, "--patch", self._json(("spec",)))
            replace = _kubectl("replace", "--force", "--filename=-")
            yield (
                _kubectl(*patch)
                if self._is_in_place
                else f"{_kubectl(*patch, '--dry-run=client', '--output=json')} | {replace}"
            )

    def manifest(self) -> str | None:
        """Where no command can make the change: what to merge into the pod's manifest or template."""
        if self._patch and not (self._kind in _SPEC_PATHS or self._is_in_place or self._can_be_copied):
            return yaml.safe_dump({"spec": self._patch}, sort_keys=False)
        return None

    def _json(self, path: tuple[str, ...]) -> str:
        patch: Json = self._patch
        for key in reversed(path):
            patch = {key: patch}
        return orjson.dumps(patch).decode()
