"""How a resource is declared. The collector's watches, its role, the chart's rules and `check` all follow from this."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol
from urllib.parse import quote

from connectors.sources.kubernetes.client import KubeClient
from pipeline.parse.fields import Json, mapping, text_of

if TYPE_CHECKING:
    from connectors.sources.kubernetes.reader import ClusterAccess


class Runnable(Protocol):
    async def run(self) -> None: ...


class Use(NamedTuple):
    """One reason for a collector to read a resource, with the rights that it needs for that."""

    # These words complete the message "may not list nodes, so it goes without ...".
    purpose: str
    reader: "Callable[[ClusterAccess, Resource], Runnable] | None" = None
    verbs: tuple[str, ...] = ("list", "watch")
    is_required: bool = False
    # The key of the section `live` that switches this use off.
    setting: Literal["explain", "access_reviews"] | None = None


# A resource with one of these uses is kept in the inventory. No explanation is possible without the first.
EXPLANATIONS = Use("explanations", setting="explain")
AFFINITY = Use("explanations of affinity across namespaces", setting="explain")
VOLUMES = Use("explanations of volumes", setting="explain")
DEVICES = Use("explanations of devices", setting="explain")
ROLLOUTS = Use("explanations of rollouts", setting="explain")
ADMISSION = Use("explanations of admission and preemption", setting="explain")
GROWTH = Use("the room that an autoscaler can still add", setting="explain")
TRIALS = Use("quotas in `whatif` and in the margin", verbs=("list",))
# A resource with this use is asked for by name, with no watch.
LOOKUPS = Use("knowing that a refused workload was deleted, or that a ResourceClaim is missing", verbs=("list",))


@dataclass(frozen=True)
class Resource:
    kind: str
    # An add-on's path has `*` for its version, since the cluster decides which one it serves.
    path: str
    uses: tuple[Use, ...]
    # The name of the only object that is read, if there is just one.
    name: str = ""
    # The field selector of the objects that the inventory keeps.
    inventory_selector: str = ""

    @property
    def group(self) -> str:
        return self.path.split("/")[2] if self.path.startswith("/apis/") else ""

    @property
    def plural(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_openshifts(self) -> bool:
        """Whether its rights belong in the role that only OpenShift clusters are given."""
        return self.group.endswith(".openshift.io")

    @property
    def is_in_inventory(self) -> bool:
        return any(use.setting == "explain" for use in self.uses)

    async def served_path(self, client: KubeClient, namespace: str | None = None) -> str:
        """Raises NotFoundError if the cluster does not have the add-on. Finding that out needs no right."""
        root = self.path.rpartition("/")[0]
        if root.endswith("*"):
            preferred = mapping(await client.get(f"/apis/{self.group}"), "preferredVersion")
            root = root.replace("*", text_of(preferred.get("version")))
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        return f"{root}{scope}/{self.plural}"

    async def find(self, client: KubeClient, namespace: str | None, name: str | None) -> Json | None:
        """One object. It is listed by name, since the role of a watch need not allow `get`."""
        path = await self.served_path(client, namespace)
        items = [item async for item in client.items(path, fieldSelector=f"metadata.name={name}")]
        return items[0] if items else None

    def __post_init__(self) -> None:
        if unread := [use.purpose for use in self.uses if "watch" in use.verbs and not (use.reader or use.setting)]:
            raise TypeError(f"{self.plural} has no reader for {unread[0]}")
