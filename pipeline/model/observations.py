"""Observations: what a line or an object means, whatever its wording. A `Sighting` says where and when it was seen."""

from typing import Literal

from msgspec import Struct

from pipeline.model.records import Binding, Heartbeat, IntendedConfig, Lease, Node, Pod, Role

# Who made a failed call decides how soon it is tried again, and so what silence afterwards is worth.
Caller = Literal["informer", "lease", "other"]


class Sighting(Struct, frozen=True, array_like=True, gc=False):
    time: float
    source: str
    line: int | None
    text: str


class _Observation(Struct, frozen=True):
    pass


class Heard(_Observation):
    """The log went on."""


class Started(_Observation):
    version: str | None = None


class StoppedCleanly(_Observation):
    pass


class OtherComponent(_Observation):
    """The log also holds another component's lines, as that of k3s does."""


class CachePopulated(_Observation):
    pass


class SeekingLease(_Observation):
    lock: str | None


class LeaseAcquired(_Observation):
    lock: str | None
    # Known from an event, not from a log.
    holder: str | None = None


class LeaseHeldByPeer(_Observation):
    pass


class LeaseLost(_Observation):
    lock: str | None
    # "Failed to renew" is also logged on the way to a clean stop; the exit that follows a real loss is not.
    exiting: bool


class LockError(_Observation):
    lock: str | None


class Right(Struct, frozen=True, order=True):
    verb: str
    group: str
    resource: str
    namespace: str = ""
    name: str = ""


class Denied(_Observation):
    caller: Caller
    user: str | None
    right: Right
    # The API server said that the built-in roles do not exist yet.
    roles_not_loaded: bool = False


class AuthFailed(_Observation):
    caller: Caller
    cause: str
    detail: str


class Unreachable(_Observation):
    caller: Caller
    cause: str
    endpoint: str | None


class ApiMissing(_Observation):
    caller: Caller
    type: str


class NotFound(_Observation):
    resource: str
    name: str


class CacheFault(_Observation):
    detail: str


class ConfigInvalid(_Observation):
    detail: str


class ConfigInUse(_Observation):
    """One of the ways in which a starting scheduler says what it runs with."""

    form: Literal["provider", "predicates", "priorities", "flag", "document"]
    value: str


class Crashed(_Observation):
    cause: str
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


class PodRef(Struct, frozen=True, gc=False):
    namespace: str | None
    # None if the input does not say; `stand_in` then tells this pod from others.
    name: str | None
    stand_in: str = ""

    @property
    def key(self) -> str:
        return f"{self.namespace or ''}/{self.name or self.stand_in}"


class PodCreated(_Observation):
    pod: PodRef
    owner_kind: str
    owner_name: str


class PodRefused(_Observation):
    pod: PodRef
    verdict: Verdict
    # None in a log, where it is the replica's own scheduler.
    scheduler: str | None = None
    since: float | None = None
    # An autoscaler's words, which stand only until the scheduler's are seen.
    second_hand: bool = False


class PodPlaced(_Observation):
    pod: PodRef
    scheduler: str | None = None


class PodGone(_Observation):
    pod: PodRef


class Scaling(_Observation):
    pod: PodRef
    autoscaler: str
    acting: bool
    message: str


Observation = _Observation | Pod | Node | Lease | Role | Binding | IntendedConfig | Heartbeat
Sighted = tuple[Observation, Sighting]
