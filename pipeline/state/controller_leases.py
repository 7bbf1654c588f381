"""Whether the controller manager and the autoscalers still lead, as their Leases show."""

from typing import NamedTuple

from msgspec import Struct

from pipeline.model.dictionaries import remember
from pipeline.model.observations import Excerpt
from pipeline.model.records import ControllerLease
from pipeline.parse.reporters.autoscalers import KARPENTER
from pipeline.state.clock import ClusterClock

CONTROLLER_MANAGER = "kube-controller-manager"
# A standby, or a restarted process, needs at least this long to take over.
_SHORTEST_FAILOVER = 30.0
_MOST_LEASES = 20


class LapsedLease(NamedTuple):
    program: str
    lease: ControllerLease
    excerpt: Excerpt


class ControllerLeases(Struct, omit_defaults=True):
    # Each with the cluster's time when it was last heard of, by its key.
    known: dict[str, tuple[ControllerLease, float]] = {}

    def observe(self, lease: ControllerLease, now: float) -> None:
        if lease.gone:
            self.known.pop(lease.ref.key, None)
        else:
            remember(self.known, lease.ref.key, (lease, now), _MOST_LEASES)

    def lapsed(self, clock: ClusterClock, scheduler_renewed: float, failover_leases: float) -> list[LapsedLease]:
        """The newest Lease of each program that has no leader. Saved input must show a later renewal of another."""
        leases = sorted((lease for lease, _ in self.known.values()), key=lambda lease: lease.renewed)
        latest = max((scheduler_renewed, *(lease.renewed for lease in leases)))
        found = []
        for program, lease in {_program(each): each for each in leases}.items():
            hold = _failover(lease, failover_leases)
            if lease.overdue_since is None:
                has_lapsed = clock.ends_while(latest - lease.renewed > hold)
            else:
                # After an outage of the API server, the time since the last renewal says nothing about the program.
                has_lapsed = clock.is_short_hold_over(lease.overdue_since, hold / 2) and clock.is_over(
                    lease.renewed, hold
                )
            if has_lapsed:
                text = f"Lease {lease.ref.key} was last renewed, for {lease.duration:g} s"
                found.append(LapsedLease(program, lease, Excerpt(lease.renewed, lease.source, lease.line, text)))
        return found

    def longest_autoscaler_failover(self, failover_leases: float) -> float:
        """How long it takes to tell that an autoscaler is down. 0 if none is known."""
        leases = (lease for lease, _ in self.known.values() if lease.name != CONTROLLER_MANAGER)
        return max((_failover(lease, failover_leases) for lease in leases), default=0.0)

    def programs(self) -> set[str]:
        return {_program(lease) for lease, _ in self.known.values()}

    @property
    def is_any_overdue(self) -> bool:
        return any(lease.overdue_since for lease, _ in self.known.values())

    def forget_before(self, time: float) -> None:
        """A collector repeats them every half hour. Saved input has them once."""
        self.known = {key: known for key, known in self.known.items() if not 0 < known[1] < time}


def _program(lease: ControllerLease) -> str:
    return KARPENTER if lease.name == "karpenter-leader-election" else lease.name or ""


def _failover(lease: ControllerLease, failover_leases: float) -> float:
    return max(failover_leases * lease.duration, _SHORTEST_FAILOVER)
