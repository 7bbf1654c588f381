"""The pods of a trial: those that would be created, and those that would replace pods that run."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import orjson
from msgspec import structs

from pipeline.placement.admission import quota_needs
from pipeline.placement.objects.pods import PodFootprint, Waiting, read_waiting
from pipeline.placement.objects.quantities import Amounts
from pipeline.placement.objects.selectors import equalities
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.workloads.replicas import owner_of

# No real pod's name can have this suffix.
_AGAIN = " (again)"


class Owner(NamedTuple):
    """A bare pod is its own, of the kind Pod."""

    namespace: str
    kind: str
    name: str

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(eq=False, slots=True)
class TrialPod:
    waiting: Waiting
    owner: Owner
    # What it counts against a quota, if that is more than its requests show.
    stated_needs: Amounts | None = None
    # A DaemonSet's pod can have only this node.
    only_on: str | None = None
    # Admission has let it be created; or else why it has not.
    is_created: bool = False
    refusal: str | None = None
    # No other pod's going would end that refusal.
    is_barred: bool = False
    placed: PodFootprint | None = None
    is_deleted: bool = False

    @property
    def needs(self) -> Amounts:
        return self.stated_needs or quota_needs(self.waiting.pod.requests, {})


class Replacements:
    """A replacement is like the pod that runs, which shows what webhooks have made of its template."""

    def __init__(self, cluster: Snapshot) -> None:
        self._owner = cache(lambda namespace, kind, name: Owner(namespace, *owner_of(cluster, namespace, kind, name)))
        self._models: dict[object, Waiting] = {}

    def owner(self, pod: PodFootprint) -> Owner:
        if pod.owner_kind in ("", "Node"):
            return Owner(pod.namespace, "Pod", pod.name)
        return self._owner(pod.namespace, pod.owner_kind, pod.owner_name)

    def of(self, pod: PodFootprint) -> TrialPod:
        sort = pod.namespace, pod.rules, pod.tolerations, *pod.node_selector.items(), pod.rules and id(pod.labels)
        model = self._models.get(sort) or self._models.setdefault(sort, _model(pod))
        name, mounts = pod.name if pod.owner_kind == "StatefulSet" else pod.name + _AGAIN, pod.mounts
        if mounts:
            mounts = tuple(
                structs.replace(each, claim=each.claim + _AGAIN) if each.ephemeral else each for each in mounts
            )
        again = structs.replace(pod, name=name, node="", mounts=mounts, terminating=False)
        return TrialPod(
            structs.replace(model, pod=again), self.owner(pod), None, pod.node if pod.belongs_to_node else None
        )


def _model(pod: PodFootprint) -> Waiting:
    metadata = {"namespace": pod.namespace, "name": pod.name, "labels": pod.labels}
    waiting = read_waiting({"kind": "Pod", "metadata": metadata} | orjson.loads(pod.rules or b"{}"))
    return waiting.with_wishes(tolerations=pod.tolerations, node_selector=equalities(pod.node_selector))
