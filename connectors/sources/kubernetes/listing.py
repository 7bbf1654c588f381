"""Lists objects into an inventory once, for a question that needs no watch."""

from collections.abc import Callable, Iterable
from contextlib import aclosing
from functools import partial
from typing import Protocol

from msgspec import Raw

from connectors.sources.kubernetes.client import KubeClient
from connectors.sources.kubernetes.errors import DeniedError, NotFoundError
from connectors.sources.kubernetes.resource import EXPLANATIONS
from connectors.sources.kubernetes.resources import BY_KIND, RESOURCES
from pipeline.parse.fields import Json
from pipeline.parse.running_pods import decode_running_pod
from pipeline.placement.inventory import NAMESPACED, Inventory, key_of

_OBJECTS_BETWEEN_NEWS = 1000
# These only say what other programs think of a pod.
_REMARKS = ("Event", "Workload")


class Onlooker(Protocol):
    def may_mean(self, name: str) -> bool:
        """Whether it must see a running pod of this name."""

    def see(self, item: Json) -> None: ...


class Lister:
    def __init__(
        self,
        client: KubeClient,
        inventory: Inventory,
        onlooker: Onlooker | None = None,
        show: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._client, self._inventory, self._onlooker, self._show = client, inventory, onlooker, show
        self._count = 0

    async def read_all(self) -> None:
        await self.read(each.kind for each in RESOURCES if Inventory.reads(each.kind) and each.kind not in _REMARKS)

    async def read(self, kinds: Iterable[str], namespace: str | None = None, **query: str) -> None:
        for kind in kinds:
            resource, keys = BY_KIND[kind], set[str]()
            named = {"fieldSelector": f"metadata.name={resource.name}"} if resource.name else {}
            try:
                path = await resource.served_path(self._client, namespace if kind in NAMESPACED else None)
                async with aclosing(self._client.pages(path, **query, **named)) as pages:
                    async for page in pages:
                        keys.update(self._add(kind, text) for text in page.texts)
                self._inventory.keep_only(kind, keys)
            except (DeniedError, NotFoundError):
                # An answer needs nodes and pods. Without another kind, it says what it could not check.
                if EXPLANATIONS in resource.uses:
                    raise

    def _add(self, kind: str, text: Raw) -> str:
        self._count += 1
        if self._count % _OBJECTS_BETWEEN_NEWS == 0:
            self._show(f"Read {self._count:,} objects")
        onlooker, parse = self._onlooker, partial(self._client.parse, kind, text)
        pod = decode_running_pod(text, kind) if kind == "Pod" else None
        if pod and not (onlooker and onlooker.may_mean(pod.metadata.name)):
            return self._inventory.add_running(pod, parse)
        self._inventory.add(item := parse())
        if onlooker:
            onlooker.see(item)
        return key_of(kind, item)
