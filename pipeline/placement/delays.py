"""What keeps a pod without a node before the filters are run, or after they have passed."""

import re
from typing import Literal

from msgspec import Struct

from pipeline.model.commands import kubectl
from pipeline.model.text import listing, printable
from pipeline.placement.admission import Admission
from pipeline.placement.attempt import Attempt
from pipeline.placement.fixes.writing import CheckedFix
from pipeline.placement.objects.controllers import QUEUE_LABEL
from pipeline.placement.objects.storage import StorageClass, VolumeClaim
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.workloads.replicas import Replicas

_KUEUE_GATE = "kueue.x-k8s.io/"
# Each entry has words of a refusal, the advice, and what to look at. No object's name can contain such words.
_REFUSALS = [
    (
        r"(?:exceeded|failed) quota:|the ResourceQuota ",
        "Raise the namespace's ResourceQuota, or ask for less.",
        ("describe", "resourcequotas"),
    ),
    (
        r"usage per |ratio per |the LimitRange ",
        "Keep the pod's requests and limits within the LimitRange.",
        ("describe", "limitranges"),
    ),
    (
        r" RuntimeClass ",
        "Name a RuntimeClass that exists and agrees with the pod's selector.",
        ("get", "runtimeclasses"),
    ),
    (r" PriorityClass ", "Name a PriorityClass that exists, or create it.", ("get", "priorityclasses")),
    (r" service account ", "Create the service account, or name one that exists.", ("get", "serviceaccounts")),
]


class Delay(Struct, frozen=True):
    cause: Literal["not_created", "queued", "gated", "provisioning", "preparing_devices"]
    # The headline follows the name of the pod or workload.
    headline: str
    summary: str
    advice: CheckedFix


def find_delay(replicas: Replicas, attempt: Attempt, admission: Admission | None) -> Delay | None:
    cluster, waiting = replicas.cluster, replicas.sample
    if waiting.is_new and (delay := _suspended(replicas) or _not_created(replicas, admission)):
        return delay
    if waiting.wishes.gates:
        return _gated(replicas)
    if waiting.wishes.node_name or waiting.is_new:
        return None
    for claim, of_class in attempt.claims.delayed:
        if (node := cluster.nodes.get(claim.selected_node)) and attempt.fits(node):
            return _provisioning(cluster, claim, of_class)
    for key, resource_claim in attempt.devices.allocated.items():
        if resource_claim.allocation and (conditions := resource_claim.allocation.awaited_conditions):
            name = key.partition("/")[2]
            summary = f"The ResourceClaim {name} has devices, whose driver has yet to report {listing(conditions)}."
            advice = _advice("See what the driver says of them.", replicas.namespace, "describe", "resourceclaim", name)
            return Delay("preparing_devices", "waits for its devices to be prepared", summary, advice)
    return None


def has_shown_itself(cluster: Snapshot, class_name: str, of_class: StorageClass) -> bool:
    """Whether anything says that the class's provisioner is installed. Not every one registers as a CSI driver."""
    storage, name = cluster.storage, of_class.provisioner
    is_registered = name in storage.drivers or name in storage.installed_drivers
    return name.startswith("kubernetes.io/") or is_registered or class_name in storage.volumes_by_class


def _suspended(replicas: Replicas) -> Delay | None:
    controller = replicas.controller
    if controller is None or not controller.is_suspended or controller.kind == "CronJob":
        return None
    if controller.queue or replicas.cluster.last_remark(controller.kind, controller.key):
        return _queued(replicas, controller.queue, (controller.kind, controller.key))
    text = "Resume the Job, unless a queue or another controller is meant to."
    advice = _advice(text, replicas.namespace, "patch", "job", controller.name, patch='{"spec":{"suspend":false}}')
    return Delay("queued", "is suspended", "The Job is suspended, so it creates no pods.", advice)


def _queued(replicas: Replicas, queue: str, about: tuple[str, str]) -> Delay:
    summary = "Kueue has not admitted it" + (f" from the queue {queue}" if queue else "")
    remark = replicas.cluster.last_remark(*about)
    summary += f": {remark.message.rstrip('.')}." if remark and remark.source == "Kueue" else "."
    advice = _advice("See what the queue waits for.", replicas.namespace, "describe", "workloads.kueue.x-k8s.io")
    return Delay("queued", "is queued", summary, advice)


def _gated(replicas: Replicas) -> Delay:
    pod, gates = replicas.sample.pod, replicas.sample.wishes.gates
    summary = f"The scheduler will not try the pod while it has the gate {listing(gates)}."
    if any(gate.startswith(_KUEUE_GATE) for gate in gates):
        queued = _queued(replicas, pod.labels.get(QUEUE_LABEL, ""), ("Pod", pod.key))
        return Delay("queued", queued.headline, f"{summary} {queued.summary}", queued.advice)
    text = f"Find out why the controller behind {listing(gates)} keeps it. Removing it by hand skips that check."
    return Delay("gated", "is gated", summary, CheckedFix(summary=printable(text)))


def _not_created(replicas: Replicas, admission: Admission | None) -> Delay | None:
    controller = replicas.controller
    foreseen = "; ".join(admission.refusals[:3]) if admission else ""
    if controller is None or controller.is_unapplied:
        if not foreseen:
            return None
        summary = f"The API server would not create the pod: {foreseen}."
        return Delay("not_created", "would be refused", summary, _advice_for(foreseen, replicas))
    if admission is None:
        return None
    if said := _refusal_reported(replicas) or foreseen:
        summary = f"The API server refuses to create its pods: {said.rstrip('.')}."
        return Delay("not_created", "has pods that cannot be created", summary, _advice_for(said, replicas))
    unready = [pod.name for pod in replicas.running if not pod.is_ready]
    leaving = [pod.name for pod in replicas.terminating]
    strategy = replicas.strategy
    advice = _advice("Read its events.", replicas.namespace, "describe", controller.kind.lower(), controller.name)
    if strategy.is_paused:
        why = "its rollout is paused"
        resume = ("rollout", "resume", f"deployment/{controller.name}")
        advice = _advice("Resume the rollout.", replicas.namespace, *resume)
    elif leaving and (controller.kind != "Deployment" or strategy.type == "Recreate"):
        why = f"it waits for {listing(leaving, 3)} to finish terminating"
    elif unready and (strategy.is_ordered or replicas.old_running):
        why = f"it waits for {listing(unready, 3)} to be ready"
    else:
        why = "nothing at hand says why. If that lasts, check that kube-controller-manager runs"
    summary = f"The {controller.kind} has not created all its pods: {why}."
    return Delay("not_created", "has pods that were not created", summary, advice)


def _refusal_reported(replicas: Replicas) -> str:
    cluster, namespace = replicas.cluster, replicas.namespace
    newest = sorted(replicas.revisions, key=replicas.revisions.__getitem__)[-1:]
    for kind, name in [(replicas.kind, replicas.name), *(("ReplicaSet", name) for name in newest)]:
        if (controller := cluster.controller(kind, namespace, name)) and controller.failure:
            return controller.failure
        # A Deployment's and a ReplicaSet's condition goes when the refusals end, while an event stays for an hour.
        is_event_needed = kind not in ("Deployment", "ReplicaSet")
        if is_event_needed and (remark := cluster.last_remark(kind, f"{namespace}/{name}")):
            return remark.message.removeprefix("Error creating: ")
    return ""


def _advice_for(refusal: str, replicas: Replicas) -> CheckedFix:
    matches = [
        (found.start(), text, words) for wording, text, words in _REFUSALS if (found := re.search(wording, refusal))
    ]
    if not matches:
        return CheckedFix(summary="Change the pod's template so that it passes, or mend what refuses it.")
    _, text, words = min(matches)
    return _advice(text, replicas.namespace, *words)


def _provisioning(cluster: Snapshot, claim: VolumeClaim, of_class: StorageClass) -> Delay:
    name = of_class.provisioner
    summary = f"The scheduler has chosen {claim.selected_node}, and waits for the provisioner {name} "
    summary += f"to make the volume for the claim {claim.name}."
    if remark := cluster.last_remark("PersistentVolumeClaim", f"{claim.namespace}/{claim.name}"):
        summary += f" It last failed with: {remark.message.rstrip('.')}."
    elif "CSIDriver" in cluster.kinds and not has_shown_itself(cluster, claim.storage_class, of_class):
        summary += " Nothing shows that this provisioner is installed: it has no CSIDriver, and has made no volume."
    text = f"Check that the provisioner {name} runs, and read the claim's events."
    advice = _advice(text, claim.namespace, "describe", "pvc", claim.name)
    return Delay("provisioning", "waits for its volume", summary, advice)


def _advice(text: str, namespace: str, *words: str, **flags: str) -> CheckedFix:
    return CheckedFix(summary=printable(text), command=printable(kubectl(*words, namespace=namespace, **flags)))
