"""Readers of objects that only refine a diagnosis. It is no telemetry gap if these cannot be read."""

import logging
from collections.abc import Iterable, Iterator

from msgspec import structs

from connectors.sources.kubernetes.errors import ApiError
from connectors.sources.kubernetes.reader import ClusterAccess, Reader, key_of
from connectors.sources.kubernetes.resource import Resource, Use
from pipeline.model.records import Claim, Condition, KubernetesObject, Listing, Part, WorkloadListing, WorkloadStatus
from pipeline.parse.fields import Json
from pipeline.parse.objects import read_object

_MOST_LISTED = 2_000

logger = logging.getLogger(__name__)


class ChangeReader(Reader):
    """Sends a wanted object whenever its record changes, and once more when it is gone or no longer wanted."""

    def __init__(self, cluster: ClusterAccess, resource: Resource) -> None:
        super().__init__(cluster, resource)
        self.field_selector = f"metadata.name={resource.name}" if resource.name else ""
        self.sent: dict[str, KubernetesObject] = {}

    def is_wanted(self, part: KubernetesObject) -> bool:
        return True

    def last_part(self, before: KubernetesObject, part: KubernetesObject | None) -> KubernetesObject | None:
        """The part that tells the engine to forget an object. `part` is the object's record now, if it has one."""
        return part if part != before else None

    def read(self, item: Json, *, deleted: bool, listed: bool) -> Iterator[Part]:
        key = key_of(item)
        before = self.sent.pop(key, None)
        parts = read_object(item, self.resource.plural, deleted=deleted, pass_labels=self.cluster.pass_labels)
        part = next(parts, None)
        if part and not deleted and self.is_wanted(part):
            self.sent[key] = part
            if listed or part != before:
                yield part
        elif before and (last := self.last_part(before, part)):
            yield last

    async def list_ended(self, keys: set[str]) -> Iterable[Part]:
        names = [{"namespace": part.namespace, "name": part.name} for key, part in self.sent.items() if key not in keys]
        gone = [{"kind": self.resource.kind, "metadata": metadata} for metadata in names]
        return [part for item in gone for part in self.read(item, deleted=True, listed=False)]


class WorkloadStatuses(ChangeReader):
    """Sends CronJobs, and the workloads that lack a replica or are being updated."""

    def is_wanted(self, part: KubernetesObject) -> bool:
        return isinstance(part, WorkloadStatus) and part.is_worth_keeping

    async def list_ended(self, keys: set[str]) -> Iterable[Part]:
        """An earlier run may have sent a workload that has since got its pods, or been deleted."""
        parts = list(await super().list_ended(keys))
        if self.followed_at is None and len(self.sent) <= _MOST_LISTED:
            settled = sorted(keys - self.sent.keys()) if len(keys) <= 2 * _MOST_LISTED else None
            kind, source = self.resource.kind, self.resource.plural
            parts.append(WorkloadListing(source=source, kind=kind, unsettled=list(self.sent), settled=settled))
        return parts


IMPACT = Use("the impact on a workload, and whether a CronJob is suspended", WorkloadStatuses)


class Obstacles(ChangeReader):
    """Sends the objects that wait or fail. Without the right to read them, the collector goes by events alone."""

    is_optional = True
    _has_warned = False

    def is_wanted(self, part: KubernetesObject) -> bool:
        return isinstance(part, Claim | Condition) and part.state in ("pending", "failing")

    def last_part(self, before: KubernetesObject, part: KubernetesObject | None) -> KubernetesObject:
        return structs.replace(part or structs.replace(before, state="gone"), time=self.cluster.client.now())

    async def list_ended(self, keys: set[str]) -> Iterable[Part]:
        parts = list(await super().list_ended(keys))
        if len(self.sent) <= _MOST_LISTED:
            now = self.cluster.client.now()
            parts.append(Listing(source=self.resource.plural, kind=self.resource.kind, time=now, keys=list(self.sent)))
        return parts

    def note_refusal(self, error: ApiError, count: int) -> None:
        super().note_refusal(error, count)
        if error.status == 403 and count > 1 and not self._has_warned:
            self._has_warned = True
            purpose = next(use.purpose for use in self.resource.uses if use.reader)
            cluster = self.cluster.feeds.cluster
            logger.warning("%s: may not read %s, so it goes without %s", cluster, self.resource.plural, purpose)
