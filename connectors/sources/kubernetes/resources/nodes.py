"""All nodes, to know which are away. Only those of a small cluster are sent on."""

from collections.abc import Iterable, Iterator

from connectors.sources.kubernetes.changes import ChangeReader
from connectors.sources.kubernetes.reader import ClusterAccess, key_of
from connectors.sources.kubernetes.resource import EXPLANATIONS, Resource, Use
from pipeline.model.records import KubernetesObject, Part
from pipeline.parse.fields import Json
from pipeline.placement.outages.tracker import NodeTracker
from pipeline.state.nodes import MOST_NODES


class Nodes(ChangeReader):
    def __init__(self, cluster: ClusterAccess, resource: Resource) -> None:
        super().__init__(cluster, resource)
        self.tracker = NodeTracker()
        # The records of a list wait here until its end shows whether the cluster is small.
        self._listed: list[Part] = []

    def is_wanted(self, part: KubernetesObject) -> bool:
        """One node more than the engine keeps is sent, which tells it that the cluster has become large."""
        return len(self.tracker) <= MOST_NODES + 1

    def read(self, item: Json, *, deleted: bool, listed: bool) -> Iterator[Part]:
        now = self.cluster.client.now()
        if deleted:
            self.tracker.remove(key_of(item).removeprefix("/"), now)
        else:
            self.tracker.add(item, None if listed else now)
        parts = super().read(item, deleted=deleted, listed=listed)
        if listed:
            self._listed += parts
        else:
            yield from parts

    async def list_ended(self, keys: set[str]) -> Iterable[Part]:
        self.tracker.keep_only({key.removeprefix("/") for key in keys}, self.cluster.client.now())
        listed, self._listed = self._listed, []
        return [*listed, *await super().list_ended(keys)] if len(keys) <= MOST_NODES else []


RESOURCE = Resource("Node", "/api/v1/nodes", (Use("lost nodes and the names of taints", Nodes), EXPLANATIONS))
