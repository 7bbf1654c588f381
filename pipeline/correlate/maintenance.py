"""A maintenance window: what planned work on a cluster is expected to disturb does not alert until it is over."""

from msgspec import Struct

from pipeline.model.finding import Finding

_EXPECTED = frozenset(
    {
        "apiserver_unreachable",
        "leader_election",
        "telemetry_gap",
        "scheduler_config/drift",
        "failed_scheduling/cordoned",
    }
)


class Maintenance(Struct, omit_defaults=True):
    since: float = 0.0
    until: float = 0.0

    def mark(self, until: float | None, now: float) -> None:
        """A marker that is removed ends the window at once."""
        if until and self.until < now:
            self.since = now
        self.until = until or min(self.until, now)

    def holds(self, finding: Finding, now: float) -> bool:
        if not self.since <= (finding.ended or now) < self.until:
            return False
        return finding.kind in _EXPECTED or f"{finding.kind}/{finding.cause}" in _EXPECTED
