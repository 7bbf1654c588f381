"""How often a collector reports. An idle one does so less often, since nothing can be about to alert."""

from collections.abc import Sequence

from pipeline.model.records import (
    AutoscalerStatus,
    ControllerLease,
    Event,
    Heartbeat,
    Lease,
    Namespace,
    Node,
    NodeOutages,
    Part,
    Pod,
    PoolBlocks,
    PoolCheck,
    WorkloadStatus,
)
from pipeline.model.times import MINUTE

# This time is longer than every default hold that can run with no pod pending.
_WATCHFUL_SECONDS = 11 * MINUTE


class Pacing:
    def __init__(self, idle_seconds: float) -> None:
        self._idle_seconds = idle_seconds
        self._watchful_until = 0.0
        self._last_beat: Heartbeat | None = None
        self._leases: dict[str, Lease] = {}
        self._renewals: list[Part] = []

    def to_send(self, parts: Sequence[Part], now: float) -> list[Part]:
        """`parts` may end in a heartbeat, and `now` is the cluster's time. Lease renewals may wait for the next."""
        can_wait = [self._can_wait(part, now) for part in parts]
        is_idle = all(can_wait) and now >= self._watchful_until and self._idle_seconds > 0
        beat = parts[-1] if parts and isinstance(parts[-1], Heartbeat) else None
        last = self._last_beat
        is_due = beat is not None and not (last and 0 <= beat.time - last.time < last.pause)
        if not parts or (is_idle and not is_due):
            self._renewals += [part for part in parts if isinstance(part, Lease)]
            return []
        if beat:
            beat.pause, self._last_beat = self._idle_seconds if is_idle else 0.0, beat
        due, self._renewals = [*self._renewals, *parts], []
        return due

    def _can_wait(self, part: Part, now: float) -> bool:
        if isinstance(part, Heartbeat):
            return self._says_nothing_new(part)
        if isinstance(part, Lease):
            before, self._leases[part.ref.key] = self._leases.get(part.ref.key), part
            if before and (before.holder, before.acquired) == (part.holder, part.acquired):
                return True
        if isinstance(part, Namespace):
            self._watchful_until = max(self._watchful_until, (part.maintenance_until or 0.0) + self._idle_seconds)
        elif _may_start_a_hold(part):
            self._watchful_until = max(self._watchful_until, now + _WATCHFUL_SECONDS)
        return False

    def _says_nothing_new(self, beat: Heartbeat) -> bool:
        last = self._last_beat
        if last is None or beat.covers != last.covers or beat.faults or beat.catching_up or beat.pending:
            return False
        # A lease that ran out long ago is a leftover, or has had its alert.
        ages = ((beat.time - lease.renewed, lease.duration) for lease in self._leases.values())
        return not (last.faults or last.pending) and not any(age / 4 < duration < age for age, duration in ages)


def _may_start_a_hold(part: Part) -> bool:
    """Whether the part may start a hold. Pods are left out, since every heartbeat counts those that wait."""
    match part:
        case Event():
            return part.is_warning
        case NodeOutages():
            return bool(part.outages)
        case Lease():
            return not part.holder
        case ControllerLease():
            return part.overdue_since is not None
    return not isinstance(part, Pod | Node | WorkloadStatus | AutoscalerStatus | PoolBlocks | PoolCheck)
