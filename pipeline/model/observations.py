"""Observations: what a line or an object means, whatever its wording. An `Excerpt` says where and when it was seen."""

from typing import Literal

from msgspec import Struct

from pipeline.model.records import ApiFailure, Heartbeat, KubernetesObject
from pipeline.model.workloads import PodRef, Workload, workload_of

# Who made a failed call decides how soon it is tried again, and so what silence afterwards is worth.
Caller = Literal["informer", "lease", "other"]

# Evidence quotes no more of a text than this.
LONGEST_EXCERPT = 1200


class Excerpt(Struct, frozen=True, array_like=True, gc=False):
    time: float
    source: str
    line: int | None
    text: str


class Meaning(Struct, frozen=True):
    """The base of observations. A kind may define more of them in a parser of its own."""


class Heard(Meaning, frozen=True):
    """The log went on."""


class Started(Meaning, frozen=True):
    version: str | None = None


class StoppedCleanly(Meaning, frozen=True):
    pass


class OtherComponent(Meaning, frozen=True):
    """The log also holds another component's lines, as that of k3s does."""


class CachePopulated(Meaning, frozen=True):
    # All the others are too.
    is_last: bool = False


class SeekingLease(Meaning, frozen=True):
    lock: str | None


class LeaseAcquired(Meaning, frozen=True):
    lock: str | None
    # Known from an event, not from a log.
    holder: str | None = None


class LeaseHeldByPeer(Meaning, frozen=True):
    pass


class LeaseLost(Meaning, frozen=True):
    lock: str | None
    # "Failed to renew" is also logged on the way to a clean stop; the exit that follows a real loss is not.
    exiting: bool


class LockError(Meaning, frozen=True):
    lock: str | None


class Right(Struct, frozen=True, order=True):
    verb: str
    group: str
    resource: str
    namespace: str = ""
    name: str = ""


class Denied(Meaning, frozen=True):
    caller: Caller
    user: str | None
    right: Right
    # The API server said that the built-in roles do not exist yet.
    roles_not_loaded: bool = False


class AuthFailed(Meaning, frozen=True):
    caller: Caller
    cause: Literal["unauthorized", "certificate"]
    detail: str


class Unreachable(Meaning, frozen=True):
    caller: Caller
    cause: ApiFailure
    endpoint: str | None


class ApiMissing(Meaning, frozen=True):
    caller: Caller
    type: str


class NotFound(Meaning, frozen=True):
    resource: str
    name: str


class CacheFault(Meaning, frozen=True):
    detail: str


class ConfigInvalid(Meaning, frozen=True):
    detail: str


class ConfigInUse(Meaning, frozen=True):
    """One of the ways in which a starting scheduler says what it runs with."""

    form: Literal["provider", "predicates", "priorities", "flag", "document"]
    value: str


class PolicySelected(Meaning, frozen=True):
    """OpenShift's Scheduler object names this ConfigMap in spec.policy.name."""

    name: str


class Crashed(Meaning, frozen=True):
    cause: Literal["panic", "fatal", "port_in_use"]
    detail: str


class Reason(Struct, frozen=True, array_like=True):
    cause: str
    nodes: int
    text: str


class Verdict(Struct, frozen=True):
    """A FailedScheduling message, parsed. `detail` is the wording behind `cause`."""

    cause: str
    detail: str
    nodes_total: int | None = None
    reasons: tuple[Reason, ...] = ()
    # The message was cut short, so reasons may be missing.
    partial: bool = False
    # A PreFilter left out all nodes but one.
    is_pinned: bool = False
    # As on a Report.
    event_in: str | None = None


class PodCreated(Meaning, frozen=True):
    pod: PodRef
    owner_kind: str
    owner_name: str

    @property
    def workload(self) -> Workload:
        return workload_of(self.pod.namespace, self.pod.name, self.owner_kind, self.owner_name)


class PodRefused(Meaning, frozen=True):
    pod: PodRef
    verdict: Verdict
    # None in a log, where it is the replica's own scheduler.
    scheduler: str | None = None
    since: float | None = None
    # An autoscaler's words, which stand only until the scheduler's are seen.
    second_hand: bool = False
    # The pod's own condition, which is the scheduler's latest message whatever its time.
    is_current: bool = False


class PodPlaced(Meaning, frozen=True):
    pod: PodRef
    scheduler: str | None = None


class PodGone(Meaning, frozen=True):
    pod: PodRef


class PodPreempted(Meaning, frozen=True):
    victim: PodRef
    # None if the input does not say; its name may be only a UID.
    preemptor: PodRef | None
    node: str | None
    # The preemptor is of another namespace, for which this event cannot speak.
    is_hearsay: bool = False


class RuleMatched(Meaning, frozen=True):
    """A line of the log matches the site rule for this cause."""

    cause: str


class Scaling(Meaning, frozen=True):
    pod: PodRef
    autoscaler: str
    acting: bool
    message: str
    # It has found a node group that suits the pod, whether or not it could add a node to it.
    has_pool: bool = False


Observation = Meaning | KubernetesObject | Heartbeat
Observed = tuple[Observation, Excerpt]
