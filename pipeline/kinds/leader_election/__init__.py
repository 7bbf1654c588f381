"""The declaration of `leader_election`."""

from msgspec import UNSET, UnsetType

from pipeline.model.kinds import API_SERVER, CANNOT_START, REFUSED_CALLS, CauseSpec, Facts, KindSpec, Link


class LeaderFacts(Facts, kw_only=True):
    lock: str
    wait_seconds: float | UnsetType = UNSET
    leaderless_seconds: float | UnsetType | None = UNSET
    holder: str | UnsetType | None = UNSET
    changes: int | UnsetType = UNSET


SLOW_ACQUIRE = CauseSpec("slow_acquire", "A scheduler is slow to get its lease")
# It stays a warning: it is the lack of a leader that stops scheduling.
LEASE_LOST = CauseSpec("lease_lost", "The leading scheduler lost its lease", keeps_own_severity=True)
NO_LEADER = CauseSpec("no_leader", "No scheduler is leading")
FLAPPING = CauseSpec("flapping", "The leading scheduler keeps changing")

_WHY_NONE_LEADS = ("leader_election/lease_lost", *CANNOT_START, API_SERVER, "leader_election/flapping")
KIND = KindSpec(
    "leader_election",
    (SLOW_ACQUIRE, LEASE_LOST, NO_LEADER, FLAPPING),
    LeaderFacts,
    links=(
        Link("leader_election/lease_lost", REFUSED_CALLS, after=15),
        Link("leader_election/flapping", (API_SERVER, "scheduler_crash"), after=30, before=30),
        Link("leader_election/slow_acquire", (*CANNOT_START, API_SERVER), after=15, before=300),
        Link("leader_election/no_leader", _WHY_NONE_LEADS, after=5, before=30, sustains=True),
    ),
    muted_by_maintenance=True,
)
