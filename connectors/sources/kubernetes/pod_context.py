"""Lists what `explain` needs for one pod or workload, and no more."""

from collections.abc import Callable

from connectors.sources.kubernetes.client import KubeClient
from connectors.sources.kubernetes.listing import Lister
from connectors.sources.kubernetes.resource import DEVICES, VOLUMES
from connectors.sources.kubernetes.resources import BY_USE
from pipeline.placement.choice import Choice, Chosen
from pipeline.placement.inventory import Inventory
from pipeline.placement.objects.controllers import CONTROLLER_KINDS

_OF_THE_NAMESPACE = (*CONTROLLER_KINDS, "LimitRange", "ResourceQuota", "RuntimeClass", "PriorityClass")


async def read_for(
    choice: Choice, usual_namespace: str, inventory: Inventory, client: KubeClient, show: Callable[[str], None]
) -> Chosen:
    read = Lister(client, inventory, choice, show).read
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
