"""The cluster's events: Normal ones too, every update, and none dropped for its age."""

import time
from collections.abc import Iterable
from math import inf

from connectors.sources.kubernetes.informer import version_of
from connectors.sources.kubernetes.reader import ClusterAccess, Reader, key_of
from connectors.sources.kubernetes.resource import Resource, Use
from connectors.sources.live.positions import EventsPosition, Position
from pipeline.model.records import Event, Part
from pipeline.model.times import HOUR, describe_duration
from pipeline.parse.fields import Json
from pipeline.parse.objects import read_object

# The API server's default --event-ttl.
_EVENT_LIFE = HOUR
_KEY = "events"
# The API server tells its time in whole seconds.
_CLOCK_PRECISION = 1.0


class Events(Reader):
    stream = "events"
    relist_seconds = inf

    def __init__(self, cluster: ClusterAccess, resource: Resource) -> None:
        super().__init__(cluster, resource)
        self._sent: dict[str, str] = {}
        if isinstance(saved := cluster.feeds.saved.get(_KEY), EventsPosition):
            self.version, self.followed_at = saved.resource_version, saved.time

    def read(self, item: Json, *, deleted: bool, listed: bool) -> Iterable[Part]:
        key, version = key_of(item), version_of(item)
        if deleted:
            self._sent.pop(key, None)
        elif self._sent.get(key) != version and (parts := list(read_object(item, "events"))):
            self._sent[key] = version
            for part in parts:
                if isinstance(part, Event):
                    part.end_by(self.cluster.client.now() + _CLOCK_PRECISION)
            return parts
        return ()

    async def list_ended(self, keys: set[str]) -> Iterable[Part]:
        self._sent = {key: version for key, version in self._sent.items() if key in keys}
        if self.followed_at and (away := time.time() - self.followed_at) > _EVENT_LIFE:
            detail = f"events went unread for {describe_duration(away)}, and the API server keeps them for an hour"
            self.feed.lose(self.followed_at, detail)
        return ()

    def positions(self) -> dict[str, Position]:
        return {_KEY: EventsPosition(self.version, self.followed_at)} if self.version and self.followed_at else {}


RESOURCE = Resource("Event", "/api/v1/events", (Use("refusals and placements", Events, is_required=True),))
