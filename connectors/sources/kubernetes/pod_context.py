"""Lists what `explain` needs for one pod or workload, and no more."""

from collections.abc import Callable, Iterable
from contextlib import aclosing
from functools import partial

from msgspec import Raw

from connectors.sources.kubernetes.client import KubeClient
from connectors.sources.kubernetes.errors import DeniedError, NotFoundError
from connectors.sources.kubernetes.resource import DEVICES, EXPLANATIONS, VOLUMES
from connectors.sources.kubernetes.resources import BY_KIND, BY_USE
from pipeline.parse.running_pods import decode_running_pod
from pipeline.placement.choice import Choice, Chosen
from pipeline.placement.inventory import NAMESPACED, Inventory, key_of
from pipeline.placement.objects.controllers import CONTROLLER_KINDS

_OF_THE_NAMESPACE = (*CONTROLLER_KINDS, "LimitRange", "ResourceQuota", "RuntimeClass", "PriorityClass")
_OBJECTS_BETWEEN_NEWS = 1000


async def read_for(
    choice: Choice, usual_namespace: str, inventory: Inventory, client: KubeClient, show: Callable[[str], None]
) -> Chosen:
    count = 0

    def add(kind: str, text: Raw) -> str:
        parse = partial(client.parse, kind, text)
        if kind == "Pod" and (pod := decode_running_pod(text, kind)) and not choice.may_mean(pod.metadata.name):
            return inventory.add_running(pod, parse)
        inventory.add(item := parse())
        choice.see(item)
        return key_of(kind, item)

    async def read(kinds: Iterable[str], namespace: str | None = None, **query: str) -> None:
        nonlocal count
        for kind in kinds:
            resource, keys = BY_KIND[kind], set()
            try:
                path = await resource.served_path(client, namespace if kind in NAMESPACED else None)
                async with aclosing(client.pages(path, **query)) as pages:
                    async for page in pages:
                        for text in page.texts:
                            keys.add(add(kind, text))
                            if (count := count + 1) % _OBJECTS_BETWEEN_NEWS == 0:
                                show(f"Read {count:,} objects")
                inventory.keep_only(kind, keys)
            except (DeniedError, NotFoundError):
                # An explanation needs nodes and pods. Without another kind, it says what it could not check.
                if EXPLANATIONS in resource.uses:
                    raise

    await read(["Node", "Pod", "Namespace"])
    await read(filter(None, [choice.controller_kind]), choice.namespace)
    namespace = choice.choose_namespace(inventory.snapshot(), usual_namespace)
    await read(_OF_THE_NAMESPACE, namespace)
    chosen = choice.choose(cluster := inventory.snapshot(), namespace)
    waiting, pod = chosen.waiting, chosen.waiting.pod
    if pod.mounts or pod.disks:
        await read(resource.kind for resource in BY_USE[VOLUMES])
    if waiting.resource_claims or any("/" in resource for resource in pod.requests):
        await read(resource.kind for resource in BY_USE[DEVICES])
    if pod.priority > (cluster.placement.lowest_priority or 0):
        await read(["PodDisruptionBudget"])
    if waiting.is_new or pod.mounts:
        await read(["Event"], namespace, fieldSelector="type=Warning")
    if waiting.is_new or waiting.wishes.gates:
        await read(["Workload"], namespace)
    return chosen
