"""Lists what `explain` needs for one pod or workload, and no more."""

from collections.abc import Callable, Iterable

from connectors.sources.kubernetes.client import KubeClient
from connectors.sources.kubernetes.inventory import PATHS_BY_PURPOSE, list_into
from pipeline.placement.choice import Choice, Chosen
from pipeline.placement.inventory import Inventory
from pipeline.placement.objects.controllers import CONTROLLER_KINDS

_OF_THE_NAMESPACE = (*CONTROLLER_KINDS, "LimitRange", "ResourceQuota", "RuntimeClass", "PriorityClass")
_OBJECTS_BETWEEN_NEWS = 1000


async def read_for(
    choice: Choice, usual_namespace: str, inventory: Inventory, client: KubeClient, show: Callable[[str], None]
) -> Chosen:
    count = 0

    async def read(kinds: Iterable[str], namespace: str | None = None) -> None:
        nonlocal count
        async for item in list_into(inventory, client, kinds, namespace):
            choice.see(item)
            if (count := count + 1) % _OBJECTS_BETWEEN_NEWS == 0:
                show(f"Read {count:,} objects")

    await read(PATHS_BY_PURPOSE["nodes and pods"])
    await read(filter(None, [choice.controller_kind]), choice.namespace)
    namespace = choice.choose_namespace(inventory.snapshot(), usual_namespace)
    await read(_OF_THE_NAMESPACE, namespace)
    chosen = choice.choose(cluster := inventory.snapshot(), namespace)
    waiting, pod = chosen.waiting, chosen.waiting.pod
    if pod.mounts or pod.disks:
        await read(PATHS_BY_PURPOSE["volumes"])
    if waiting.resource_claims or any("/" in resource for resource in pod.requests):
        await read(PATHS_BY_PURPOSE["devices"])
    if pod.priority > (cluster.placement.lowest_priority or 0):
        await read(["PodDisruptionBudget"])
    if waiting.is_new or pod.mounts:
        await read(["Event"], namespace)
    if waiting.is_new or waiting.wishes.gates:
        await read(["Workload"], namespace)
    return chosen
