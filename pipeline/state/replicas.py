"""What the logs and leases show of each scheduler, and of each of its replicas."""

from msgspec import Struct, field

from pipeline.model.records import DEFAULT_SCHEDULER
from pipeline.parse.components import scheduler_of
from pipeline.state.intervals import Intervals

DESCHEDULER = "descheduler"
SERVICE_ACCOUNT = "system:serviceaccount:"
_UPSTREAM_LEASE_DURATION = 15.0


class Replica(Struct, omit_defaults=True):
    """One log: one replica, or one run of it."""

    collector: str | None = None
    is_descheduler: bool = False
    shares_log: bool = False
    lock: str | None = None
    user: str | None = None
    version: str | None = None
    heard: float = 0.0
    starts: Intervals = field(default_factory=Intervals)
    exits: Intervals = field(default_factory=Intervals)
    # The API server answered, if only to refuse.
    reached: Intervals = field(default_factory=Intervals)
    # Its informers had synced: it asks for the lease only then.
    synced: Intervals = field(default_factory=Intervals)
    # It read or took the lock.
    elected: Intervals = field(default_factory=Intervals)
    role: str = "unknown"

    @property
    def has_log(self) -> bool:
        """A collector that cannot reach the API server is tracked like a replica, but has none."""
        return self.heard > 0

    @property
    def scheduler(self) -> str | None:
        if self.is_descheduler:
            return DESCHEDULER
        if self.lock:
            return scheduler_of(self.lock)
        return DEFAULT_SCHEDULER if self.user == "system:kube-scheduler" else None

    @property
    def actor(self) -> str:
        """A scheduler that has not named itself is taken for the default one, unless it is a service account."""
        account = self.user if self.user and self.user.startswith(SERVICE_ACCOUNT) else None
        return self.scheduler or account or DEFAULT_SCHEDULER


class SchedulerActivity(Struct, omit_defaults=True):
    """One scheduler's signs of life, from all its replicas."""

    verdicts: Intervals = field(default_factory=Intervals)
    # Verdicts, and holding the lease.
    work: Intervals = field(default_factory=Intervals)
    lease_duration: float = _UPSTREAM_LEASE_DURATION
    # When its Lease expires, if that was seen.
    leased_until: float = 0.0

    @property
    def renew_deadline(self) -> float:
        """The Lease does not state it: 10 of 15 s upstream, 107 of 137 s on OpenShift."""
        return max(self.lease_duration * 2 / 3, self.lease_duration - 30)


class LatestValue(Struct, omit_defaults=True):
    value: str | None = None
    seen_at: float = 0.0
    changed_at: float | None = None

    def see(self, value: str, time: float) -> None:
        if time < self.seen_at:
            return
        if self.value not in (None, value):
            self.changed_at = time
        self.value, self.seen_at = value, time
