"""Pods. Those that have no node are sent on, whichever scheduler they ask for."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import structs

from connectors.sources.kubernetes.errors import ApiError
from connectors.sources.kubernetes.reader import ClusterAccess, Reader, key_of
from connectors.sources.kubernetes.resource import EXPLANATIONS, Resource, Use
from pipeline.model.records import Part, Pod
from pipeline.parse.fields import Json, mapping
from pipeline.parse.objects import read_object

# The most pods that are looked up when a new list no longer has them. Events tell where the others were placed.
_MOST_LOOKUPS = 50


class PendingPods(Reader):
    stream = "pods"
    field_selector = "spec.nodeName="

    def __init__(self, cluster: ClusterAccess, resource: Resource) -> None:
        super().__init__(cluster, resource)
        # The number of pending pods, by the key of their workload.
        self.counts: Counter[str] = Counter()
        self._pods: dict[str, Pod] = {}

    def read(self, item: Json, *, deleted: bool, listed: bool) -> Iterator[Pod]:
        # A watch that is shared with the inventory brings every running pod, and reading those would be costly.
        if mapping(item, "spec").get("nodeName") and key_of(item) not in self._pods:
            return
        pod = self._as_pod(item)
        if pod is None:
            return
        before = self._remove(key_of(item))
        if before and before.created != pod.created:
            yield structs.replace(before, state="gone", message="", time=max(before.time, pod.created - 1))
        if pod.state == "bound" or (deleted and pod.state != "gone"):
            # A watch of pending pods reports a binding as a deletion, with the pod's state before the binding.
            # A pod that really is deleted has a deletionTimestamp, so its state is "gone".
            when = self.cluster.client.now() if self.feed.is_current else pod.time
            placed = pod.time if pod.state == "bound" else None
            pod = structs.replace(pod, state="bound", message="", time=max(when, pod.time), placed=placed)
        is_pending = pod.state not in ("bound", "gone")
        if is_pending:
            self._pods[key_of(item)] = pod
            self.counts[pod.workload.key] += pod.state != "gated"
        if (listed or pod != before) if is_pending else before:
            yield pod

    async def list_ended(self, keys: set[str]) -> Iterable[Part]:
        departed = [key for key in self._pods if key not in keys]
        fates = {key: await self._look_up(self._pods[key]) for key in departed[:_MOST_LOOKUPS]}
        pods = [(key, pod) for key in departed if (pod := self._remove(key))]
        return [fates.get(key) or structs.replace(pod, state="gone", message="") for key, pod in pods]

    async def _look_up(self, pod: Pod) -> Pod | None:
        try:
            found = self._as_pod(await self.cluster.client.get(f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"))
        except ApiError:
            return None
        return found if found and found.state == "bound" else None

    def _as_pod(self, item: Json) -> Pod | None:
        parts = read_object(item, "pods", pass_labels=self.cluster.pass_labels)
        return next((part for part in parts if isinstance(part, Pod)), None)

    def _remove(self, key: str) -> Pod | None:
        if pod := self._pods.pop(key, None):
            self.counts[pod.workload.key] -= pod.state != "gated"
            if not self.counts[pod.workload.key]:
                del self.counts[pod.workload.key]
        return pod


_PENDING = Use("pending pods and the scheduler's own", PendingPods, ("get", "list", "watch"), is_required=True)
_NOT_FINISHED = "status.phase!=Succeeded,status.phase!=Failed"
RESOURCE = Resource("Pod", "/api/v1/pods", (_PENDING, EXPLANATIONS), inventory_selector=_NOT_FINISHED)
