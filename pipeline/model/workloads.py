"""Which workload a pod belongs to. Events and logs do not name the owner, so it is often read from the pod's name."""

import re
from functools import lru_cache

from msgspec import Struct

# Generated suffixes have no vowels and no 0, 1 or 3 (apimachinery, pkg/util/rand).
_GENERATED = "[bcdfghjklmnpqrstvwxz2456789]"
_TEMPLATE_HASH = rf"(?:{_GENERATED}{{6,10}}|\d{{9,10}})"
# A CronJob names each Job for its minute since the epoch.
_MINUTE = r"[23]\d{7}"

_POD_NAMES = [
    ("CronJob", re.compile(rf"(.+)-{_MINUTE}-{_GENERATED}{{5}}")),
    ("Deployment", re.compile(rf"(.+)-{_TEMPLATE_HASH}-[a-z0-9]{{5}}")),
    (None, re.compile(r"(.+)-\d{1,4}")),
    (None, re.compile(rf"(.+?)(?:-\d{{1,4}})?-{_GENERATED}{{5}}")),
    # The API server cuts a long prefix to 58 characters before it adds the suffix.
    (None, re.compile(rf"(.{{58}}){_GENERATED}{{5}}")),
]
_KINDS_SHOWN_BY_POD_NAMES = ("CronJob", "Deployment")
_OWNER_NAMES = {
    "ReplicaSet": ("Deployment", re.compile(rf"(.+)-{_TEMPLATE_HASH}")),
    "Job": ("CronJob", re.compile(rf"(.+)-{_MINUTE}")),
}
# So is every kind whose name ends in Job.
_BATCH_KINDS = {"JobSet", "Workflow", "SparkApplication", "TaskRun", "PipelineRun", "PodGroup"}


class PodRef(Struct, frozen=True, gc=False):
    namespace: str | None
    # None if the input does not say; `stand_in` then tells this pod from others.
    name: str | None
    stand_in: str = ""

    @property
    def key(self) -> str:
        return f"{self.namespace or ''}/{self.name or self.stand_in}"


class Workload(Struct, frozen=True):
    namespace: str | None
    name: str | None
    kind: str | None = None

    @property
    def key(self) -> str:
        """Without the kind, so that a guess from a pod's name and the real owner agree."""
        return f"{self.namespace or ''}/{self.name or ''}"

    def may_be(self, other: "Workload") -> bool:
        """A Job and a Deployment of one name are two workloads. A kind that a pod's name does not show may be any."""
        if self.name != other.name or self.namespace != other.namespace:
            return False
        if self.kind == other.kind:
            return True
        kinds = {self.kind, other.kind}
        return None in kinds and kinds.isdisjoint(_KINDS_SHOWN_BY_POD_NAMES)

    @property
    def is_batch(self) -> bool:
        return self.kind is not None and (self.kind in _BATCH_KINDS or self.kind.endswith("Job"))


@lru_cache(maxsize=8192)
def workload_of(
    namespace: str | None, pod: str | None, owner_kind: str | None = None, owner_name: str | None = None
) -> Workload:
    if owner_kind and owner_name:
        if (above := _OWNER_NAMES.get(owner_kind)) and (match := above[1].fullmatch(owner_name)):
            return Workload(namespace, match[1], above[0])
        return Workload(namespace, owner_name, owner_kind)
    for kind, pattern in _POD_NAMES:
        if pod and (match := pattern.fullmatch(pod)):
            return Workload(namespace, match[1], kind)
    return Workload(namespace, pod, "Pod")
