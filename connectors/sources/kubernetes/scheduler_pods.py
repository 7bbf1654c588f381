"""Finds the pods of a scheduler or descheduler, and follows the log of each. A cluster may well have none."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import replace

from msgspec import structs

from connectors.sources.kubernetes.container_log import ContainerLog, LoggedContainer
from connectors.sources.kubernetes.reader import ClusterAccess, Reader, key_of
from connectors.sources.kubernetes.resources import pods
from pipeline.model.records import DEFAULT_SCHEDULER, Component, Condition, Part
from pipeline.parse.components import is_scheduler_container
from pipeline.parse.fields import Json, mapping, mappings, text_of
from pipeline.parse.statuses import scheduler_pod

_LAST_WORDS_SECONDS = 2.0


def scheduler_containers(pod: Json) -> list[str]:
    """A selector chose this pod, so if no container is named like a scheduler, the first is taken for it."""
    names = [text_of(container.get("name")) for container in mappings(mapping(pod, "spec").get("containers"))]
    return [name for name in names if is_scheduler_container("", name)] or names[:1]


class SchedulerPods(Reader):
    """Each selector has a watch of its own. Sharing that of pending pods would mean watching all pods all the time."""

    def __init__(self, cluster: ClusterAccess, selector: str, component: Component) -> None:
        namespace, _, labels = selector.partition(":")
        feed = cluster.feeds.add(f"{component} pods in {namespace}", "logs")
        super().__init__(cluster, replace(pods.RESOURCE, path=f"/api/v1/namespaces/{namespace}/pods"), feed, labels)
        self._component = component
        self._statuses: dict[str, Condition] = {}
        # The names of each pod's logs, even if the pod has no node yet. None until there has been a pod.
        self.log_sources: dict[str, list[str]] | None = None
        self._uids: dict[str, str] = {}
        self._logs: dict[str, dict[ContainerLog, asyncio.Task[None]]] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as self._tasks:
            await super().run()

    def read(self, item: Json, *, deleted: bool, listed: bool) -> Iterable[Part]:
        key, uid = key_of(item), text_of(mapping(item, "metadata").get("uid"))
        if deleted or self._uids.get(key) != uid:
            self._stop(key)
        if not deleted:
            self.log_sources = (self.log_sources or {}) | {key: [each.source for each in self._containers(item, uid)]}
        if not deleted and key not in self._logs and mapping(item, "spec").get("nodeName"):
            self._uids[key], self._logs[key] = uid, dict(map(self._start, self._containers(item, uid)))
        for log in self._logs.get(key, ()):
            log.is_over = mapping(item, "status").get("phase") in ("Succeeded", "Failed")
        return self._status(item, deleted=deleted, listed=listed) if self._component == "scheduler" else ()

    def _status(self, item: Json, *, deleted: bool, listed: bool) -> list[Part]:
        """The state of the pod's container. A scheduler that is killed for memory logs nothing about that."""
        key = key_of(item)
        if deleted:
            return self._gone(key)
        namespace, _, name = key.partition("/")
        where = {"source": "pods", "line": None, "namespace": namespace, "name": name}
        status = scheduler_pod(item, where, DEFAULT_SCHEDULER)
        if status is None or (status == self._statuses.get(key) and not listed):
            return []
        self._statuses[key] = status
        return [status]

    def _gone(self, key: str) -> list[Part]:
        status = self._statuses.pop(key, None)
        return [structs.replace(status, state="gone", time=self.cluster.client.now())] if status else []

    async def list_ended(self, keys: set[str]) -> Iterable[Part]:
        for key in {*self._logs, *(self.log_sources or ())} - keys:
            self._stop(key)
        return [part for key in self._statuses.keys() - keys for part in self._gone(key)]

    def _containers(self, pod: Json, uid: str) -> Iterator[LoggedContainer]:
        names, key = scheduler_containers(pod), key_of(pod)
        for name in names:
            source = key if len(names) == 1 else f"{key}/{name}"
            yield LoggedContainer(uid, name, f"{self.path}/{key.partition('/')[2]}/log", source, self._component)

    def _start(self, container: LoggedContainer) -> tuple[ContainerLog, asyncio.Task[None]]:
        log = ContainerLog(self.cluster, container)
        task = self._tasks.create_task(log.feed.keep_trying(log.follow))
        task.add_done_callback(lambda _: self.cluster.feeds.open.remove(log.feed))
        return log, task

    def _stop(self, key: str) -> None:
        self._uids.pop(key, None)
        (self.log_sources or {}).pop(key, None)
        for log, task in self._logs.pop(key, {}).items():
            # The delay lets the last lines arrive, such as those that tell of a clean stop.
            log.is_over = True
            asyncio.get_running_loop().call_later(_LAST_WORDS_SECONDS, self._forget, log, task)

    def _forget(self, log: ContainerLog, task: asyncio.Task[None]) -> None:
        task.cancel()
        self.cluster.feeds.outbox.unsent.positions[log.key] = None
