"""The objects that an explanation reads: listed once for `explain`, or followed by a collector."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from math import inf
from urllib.parse import quote

from connectors.sources.kubernetes.client import KubeClient
from connectors.sources.kubernetes.errors import DeniedError, NotFoundError
from connectors.sources.kubernetes.watcher import ClusterAccess, Watcher
from connectors.sources.live.feed import Feed
from pipeline.model.records import Part
from pipeline.model.times import MINUTE
from pipeline.parse.objects import Json
from pipeline.placement.inventory import NAMESPACED, Inventory, key_of

_STORAGE, _DEVICES, _APPS = "/apis/storage.k8s.io/v1", "/apis/resource.k8s.io/v1", "/apis/apps/v1"
# By what an explanation needs them for.
PATHS_BY_PURPOSE = {
    "nodes and pods": {"Node": "/api/v1/nodes", "Pod": "/api/v1/pods", "Namespace": "/api/v1/namespaces"},
    "volumes": {
        "PersistentVolumeClaim": "/api/v1/persistentvolumeclaims",
        "PersistentVolume": "/api/v1/persistentvolumes",
        "StorageClass": f"{_STORAGE}/storageclasses",
        "CSINode": f"{_STORAGE}/csinodes",
        "CSIDriver": f"{_STORAGE}/csidrivers",
        "CSIStorageCapacity": f"{_STORAGE}/csistoragecapacities",
        "VolumeAttachment": f"{_STORAGE}/volumeattachments",
    },
    "devices": {
        "DeviceClass": f"{_DEVICES}/deviceclasses",
        "ResourceClaim": f"{_DEVICES}/resourceclaims",
        "ResourceClaimTemplate": f"{_DEVICES}/resourceclaimtemplates",
        "ResourceSlice": f"{_DEVICES}/resourceslices",
        "DeviceTaintRule": f"{_DEVICES}/devicetaintrules",
    },
    "rollouts": {
        "Deployment": f"{_APPS}/deployments",
        "ReplicaSet": f"{_APPS}/replicasets",
        "StatefulSet": f"{_APPS}/statefulsets",
        "DaemonSet": f"{_APPS}/daemonsets",
    },
    "admission and preemption": {
        "RuntimeClass": "/apis/node.k8s.io/v1/runtimeclasses",
        "PriorityClass": "/apis/scheduling.k8s.io/v1/priorityclasses",
        "LimitRange": "/api/v1/limitranges",
        "PodDisruptionBudget": "/apis/policy/v1/poddisruptionbudgets",
    },
}
# What a collector follows.
PATHS = {kind: path for paths in PATHS_BY_PURPOSE.values() for kind, path in paths.items()}
# These only say why a pod was not created, which a collector learns from events.
_PATHS_OF_THE_COMMAND = {
    "Job": "/apis/batch/v1/jobs",
    "CronJob": "/apis/batch/v1/cronjobs",
    "ReplicationController": "/api/v1/replicationcontrollers",
    "ResourceQuota": "/api/v1/resourcequotas",
    "Event": "/api/v1/events",
    "Workload": "/apis/kueue.x-k8s.io/v1beta2/workloads",
}
_OLDER_PATHS = {"Workload": "/apis/kueue.x-k8s.io/v1beta1/workloads"}
_QUERIES = {"Event": {"fieldSelector": "type=Warning"}}
# Without any other kind, an explanation only says what it could not check.
ESSENTIAL = ("Node", "Pod")
# A starting API server refuses everyone for a moment, so the first refusals are not taken as final.
_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 5 * MINUTE


async def list_into(
    inventory: Inventory, client: KubeClient, kinds: Iterable[str], namespace: str | None = None
) -> AsyncIterator[Json]:
    """Yields each object as it is added."""
    for kind in kinds:
        for path in filter(None, [(PATHS | _PATHS_OF_THE_COMMAND)[kind], _OLDER_PATHS.get(kind)]):
            root, _, plural = path.rpartition("/")
            scope = f"/namespaces/{quote(namespace, safe='')}" if namespace and kind in NAMESPACED else ""
            keys = set()
            try:
                async for item in client.items(f"{root}{scope}/{plural}", **_QUERIES.get(kind, {})):
                    inventory.add(item)
                    keys.add(key_of(kind, item))
                    yield item
            except (DeniedError, NotFoundError):
                if kind in ESSENTIAL:
                    raise
            else:
                inventory.keep_only(kind, keys)
                break


class InventoryWatcher(Watcher):
    """Its feed is not among the cluster's, so that no heartbeat waits for a list of all pods."""

    # Nothing of it is sent, so there is nobody to remind.
    relist_seconds = inf

    def __init__(self, cluster: ClusterAccess, inventory: Inventory, kind: str) -> None:
        self.resource = PATHS[kind].rpartition("/")[2]
        feed = Feed(cluster.feeds, f"{self.resource} for explanations", None)
        query = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"} if kind == "Pod" else {}
        super().__init__(cluster, feed, PATHS[kind], **query)
        self.kind = kind
        # Set while explanations go without this kind, as the role lacks it or the server is too old to have it.
        self.refusal: DeniedError | NotFoundError | None = None
        self._inventory = inventory

    @property
    def has_answered(self) -> bool:
        return self.feed.is_current or (self.kind not in ESSENTIAL and bool(self.refusal or self.feed.error))

    async def run(self) -> None:
        await (super().run() if self.kind in ESSENTIAL else self.feed.keep_trying(self._follow_if_allowed))

    async def _follow_if_allowed(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            try:
                await self._follow()
            except (DeniedError, NotFoundError) as error:
                pause = min(2 * pause, _LONGEST_PAUSE) if self.refusal else _FIRST_PAUSE
                self.refusal, self.version = error, None
                self.feed.fell_behind()
                self._inventory.forget(self.kind)
                await asyncio.sleep(pause)

    def read(self, item: Json, *, deleted: bool, listed: bool) -> Iterable[Part]:
        if deleted:
            self._inventory.remove(self.kind, key_of(self.kind, item))
        else:
            self._inventory.add(item)
        return ()

    async def list_ended(self, keys: set[str]) -> Iterable[Part]:
        self.refusal = None
        self._inventory.keep_only(self.kind, {key.removeprefix("/") for key in keys})
        return ()
