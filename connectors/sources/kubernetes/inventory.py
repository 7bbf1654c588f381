"""Keeps a collector's inventory current: the objects that an explanation reads."""

from collections.abc import Iterable
from math import inf

from connectors.sources.kubernetes.errors import ApiError
from connectors.sources.kubernetes.reader import ClusterAccess, Reader
from connectors.sources.kubernetes.resource import EXPLANATIONS, Resource
from connectors.sources.live.feed import Feed
from pipeline.model.records import Part
from pipeline.parse.fields import Json
from pipeline.placement.inventory import Inventory, key_of


class InventoryReader(Reader):
    # The inventory is never sent, so no engine needs it again.
    relist_seconds = inf

    def __init__(self, cluster: ClusterAccess, resource: Resource, inventory: Inventory) -> None:
        # The feed is not added to the cluster's feeds, so that no heartbeat waits for a list of all pods.
        super().__init__(cluster, resource, Feed(cluster.feeds, f"{resource.plural} for explanations", None))
        self.field_selector = resource.inventory_selector
        self.is_optional = EXPLANATIONS not in resource.uses
        # Why explanations go without this kind: the role lacks it, or the server is too old to have it.
        self.refusal: ApiError | None = None
        self._inventory = inventory

    @property
    def has_answered(self) -> bool:
        return self.feed.is_current or (self.is_optional and bool(self.refusal or self.feed.error))

    def note_refusal(self, error: ApiError, count: int) -> None:
        super().note_refusal(error, count)
        self.refusal = error
        self._inventory.forget(self.resource.kind)

    def read(self, item: Json, *, deleted: bool, listed: bool) -> Iterable[Part]:
        if deleted:
            self._inventory.remove(self.resource.kind, key_of(self.resource.kind, item))
        else:
            self._inventory.add(item)
        return ()

    async def list_ended(self, keys: set[str]) -> Iterable[Part]:
        self.refusal = None
        self._inventory.keep_only(self.resource.kind, {key.removeprefix("/") for key in keys})
        return ()
