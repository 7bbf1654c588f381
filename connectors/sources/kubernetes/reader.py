"""The way to read a resource: list it, then follow its informer, and list it again when that is needed."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import aclosing
from math import inf
from typing import ClassVar, NamedTuple

from msgspec import Raw

from connectors.retrying import attempts
from connectors.sources.kubernetes.client import KubeClient
from connectors.sources.kubernetes.errors import ApiError, DeniedError, ExpiredError, NotFoundError
from connectors.sources.kubernetes.informer import Informer, version_of
from connectors.sources.kubernetes.resource import Resource
from connectors.sources.live.feed import SETTLE_SECONDS, Feed, Feeds
from connectors.sources.live.positions import Position
from connectors.sources.settings import LiveSettings
from pipeline.model.records import Part, Stream
from pipeline.model.times import MINUTE
from pipeline.model.trust import WELL_KNOWN_NAMESPACES
from pipeline.parse.fields import Json, mapping, text_of

# After a longer absence etcd may have been restored, and a watch from a version in the future would stay silent.
_TRUSTED_ABSENCE_SECONDS = 60.0
# A starting API server refuses everyone for a moment, so the first refusal is soon followed by another attempt.
_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 5 * MINUTE


class ClusterAccess(NamedTuple):
    """What every source of one cluster works with."""

    client: KubeClient
    feeds: Feeds
    settings: LiveSettings
    pass_labels: list[str]
    # By path and label selector.
    informers: dict[tuple[str, str], Informer]
    trusted_namespaces: tuple[str, ...] = WELL_KNOWN_NAMESPACES
    # A single read ends once it is complete, so nothing is read for later.
    is_single_read: bool = False


def key_of(item: Json) -> str:
    metadata = mapping(item, "metadata")
    return f"{text_of(metadata.get('namespace'))}/{text_of(metadata.get('name'))}"


class Reader(ABC):
    """A subclass turns objects into parts, and keeps what it needs to tell what a new list has changed."""

    # A reader with a stream is vouched for in heartbeats, and its failure is a telemetry gap.
    stream: ClassVar[Stream | None] = None
    # Everything is sent again this often, for an engine that has lost its state or started after it was sent.
    relist_seconds: ClassVar[float] = 30 * MINUTE
    # Lists obey this selector. A shared watch can also bring objects that do not match it.
    field_selector = ""
    # An optional reader takes a missing right or kind as normal, and asks again only rarely.
    is_optional = False

    def __init__(self, cluster: ClusterAccess, resource: Resource, feed: Feed | None = None, labels: str = "") -> None:
        self.cluster = cluster
        self.resource = resource
        self.feed = feed or cluster.feeds.add(resource.plural, self.stream)
        self.path = resource.path
        # The resource version up to which it has read. It is empty while a list is needed.
        self.version = ""
        # The time up to which everything is known to have been read.
        self.followed_at: float | None = None
        self._labels = labels
        self._listed_at = time.monotonic()
        informer = Informer(cluster.client, cluster.settings.stall_seconds, labels)
        self._informer = cluster.informers.setdefault((resource.path, labels), informer)

    @abstractmethod
    def read(self, item: Json, *, deleted: bool, listed: bool) -> Iterable[Part]:
        """The parts to send for an object from a list or a watch."""

    @abstractmethod
    async def list_ended(self, keys: set[str]) -> Iterable[Part]:
        """The parts to send after a list with these keys, such as for the objects that are gone."""

    def read_listed(self, kind: str, text: Raw) -> tuple[str, Iterable[Part]]:
        """The key and the parts of an object from a list."""
        item = self.cluster.client.parse(kind, text)
        return key_of(item), self.read(item, deleted=False, listed=True)

    def note_refusal(self, error: ApiError, count: int) -> None:
        """An optional reader was refused, for the `count`th time. No heartbeat must wait for it."""
        self.version = ""
        self.feed.caught_up()

    def positions(self) -> dict[str, Position]:
        return {}

    async def run(self) -> None:
        await self.feed.keep_trying(self._follow_when_allowed if self.is_optional else self._follow)

    async def take(self, changes: list[tuple[str, Json]]) -> None:
        parts: list[Part] = []
        for change, item in changes:
            self.version = version_of(item) or self.version
            if change != "BOOKMARK":
                parts += self.read(item, deleted=change == "DELETED", listed=False)
        if self.feed.is_current:
            self.followed_at = time.time()
        self.feed.caught_up(after=SETTLE_SECONDS)
        await self.feed.put(parts, self.positions())

    async def _follow_when_allowed(self) -> None:
        async for attempt in attempts((DeniedError, NotFoundError), first=_FIRST_PAUSE, longest=_LONGEST_PAUSE):
            with attempt:
                try:
                    await self._follow()
                except (DeniedError, NotFoundError) as error:
                    self.note_refusal(error, attempt.num)
                    raise

    async def _follow(self) -> None:
        self.path = await self.resource.served_path(self.cluster.client)
        if time.time() - (self.followed_at or -inf) > _TRUSTED_ABSENCE_SECONDS:
            self.version = ""
        while True:
            needs_list = not self.version or time.monotonic() - self._listed_at > self.relist_seconds
            try:
                if needs_list:
                    await self._list()
                await self._informer.watch(self)
            except ExpiredError:
                self.version = ""
                self.feed.fell_behind()
                # A list that expires at once is a failure like any other, and is followed by a pause.
                if needs_list:
                    raise

    async def _list(self) -> None:
        self.version = ""
        self.feed.fell_behind()
        keys: set[str] = set()
        pages = self.cluster.client.pages(self.path, fieldSelector=self.field_selector, labelSelector=self._labels)
        async with aclosing(pages):
            async for page in pages:
                parts: list[Part] = []
                for text in page.texts:
                    key, found = self.read_listed(page.kind, text)
                    keys.add(key)
                    parts += found
                await self.feed.put(parts)
        await self.feed.put(list(await self.list_ended(keys)))
        self.version, self.followed_at, self._listed_at = page.version, time.time(), time.monotonic()
