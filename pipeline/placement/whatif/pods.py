"""The pods of a trial: those that would be created, and those that would replace pods that run."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import orjson
from msgspec import structs

from pipeline.placement.admission import Admission, quota_needs
from pipeline.placement.objects.pods import PodFootprint, Waiting, read_waiting
from pipeline.placement.objects.quantities import Amounts, BadQuantity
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

    def again(self, *, takes_its_quota: bool = False) -> "TrialPod":
        """The pod that replaces it. One that was created all the same is refused only by a policy."""
        is_barred = self.refusal is not None
        is_created = takes_its_quota and not is_barred
        return TrialPod(self.waiting, self.owner, self.stated_needs, self.only_on, is_created, self.refusal, is_barred)

    @property
    def needs(self) -> Amounts:
        return self.stated_needs or quota_needs(self.waiting.pod.requests, {})


class Replacements:
    """A replacement is like the pod that runs, which shows what webhooks have made of its template."""

    def __init__(self, cluster: Snapshot) -> None:
        self._owner = cache(lambda namespace, kind, name: Owner(namespace, *owner_of(cluster, namespace, kind, name)))
        self._models: dict[object, Waiting] = {}
        self._cluster = with_empty_quotas(cluster)
        self._with_policies = {key.partition("/")[0] for key in (*cluster.quotas, *cluster.limit_ranges)}
        self._admission = cache(self._admit)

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
        owner, only_on = self.owner(pod), pod.node if pod.belongs_to_node else None
        played = TrialPod(structs.replace(model, pod=again), owner, None, only_on)
        if pod.namespace in self._with_policies and (admission := self._admission(owner)):
            # A policy may be newer than the pod. A pod that asks for more sorts than its template had a webhook's help.
            admitted = admission.waiting.pod.requests
            if admission.refusals and pod.requests.keys() <= admitted.keys():
                played.refusal = "; ".join(admission.refusals[:3])
            elif admitted.keys() - pod.requests.keys():
                played.waiting = played.waiting.with_pod(requests=admitted | pod.requests)
        return played

    def _admit(self, owner: Owner) -> Admission | None:
        controller = self._cluster.controller(owner.kind, owner.namespace, owner.name)
        with suppress(BadQuantity):
            return Admission(self._cluster, controller.pod(owner.name)) if controller and controller.template else None
        return None


def with_empty_quotas(cluster: Snapshot) -> Snapshot:
    """A quota's room is for each play to work out. An empty one still refuses a pod that states no request."""
    return replace(cluster, quotas={key: structs.replace(quota, used={}) for key, quota in cluster.quotas.items()})


def _model(pod: PodFootprint) -> Waiting:
    metadata = {"namespace": pod.namespace, "name": pod.name, "labels": pod.labels}
    waiting = read_waiting({"kind": "Pod", "metadata": metadata} | orjson.loads(pod.rules or b"{}"))
    return waiting.with_wishes(tolerations=pod.tolerations, node_selector=equalities(pod.node_selector))
