"""All nodes, to know which are away. Only those of a small cluster are sent on."""

from collections.abc import Iterable, Iterator

from connectors.sources.kubernetes.changes import ChangeWatcher
from connectors.sources.kubernetes.watcher import ClusterAccess, key_of
from pipeline.model.records import KubernetesObject, Part
from pipeline.parse.fields import Json
from pipeline.placement.outages.tracker import NodeTracker
from pipeline.state.nodes import MOST_NODES


class Nodes(ChangeWatcher):
    def __init__(self, cluster: ClusterAccess) -> None:
        super().__init__(cluster, "/api/v1/nodes")
        self.tracker = NodeTracker()
        # The records of a list, until it is known to be short.
        self._held: list[Part] = []

    def is_wanted(self, part: KubernetesObject) -> bool:
        """One too many tells the engine that the cluster has outgrown what it keeps."""
        return len(self.tracker) <= MOST_NODES + 1

    def read(self, item: Json, *, deleted: bool, listed: bool) -> Iterator[Part]:
        now = self.cluster.client.now()
        if deleted:
            self.tracker.remove(key_of(item).removeprefix("/"), now)
        else:
            self.tracker.add(item, None if listed else now)
        parts = super().read(item, deleted=deleted, listed=listed)
        if listed:
            self._held += parts
        else:
            yield from parts

    async def list_ended(self, keys: set[str]) -> Iterable[Part]:
        self.tracker.keep_only({key.removeprefix("/") for key in keys}, self.cluster.client.now())
        held, self._held = self._held, []
        return [*held, *await super().list_ended(keys)] if len(keys) <= MOST_NODES else []
