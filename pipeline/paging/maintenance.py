"""A maintenance window: what planned work on a cluster is expected to disturb does not alert until it is over."""

from msgspec import Struct

from pipeline.model.catalog import Catalog
from pipeline.model.kinds import Finding


class Maintenance(Struct, omit_defaults=True):
    since: float = 0.0
    until: float = 0.0

    def mark(self, until: float | None, now: float) -> None:
        """A marker that is removed ends the window at once."""
        if until and self.until < now:
            self.since = now
        self.until = until or min(self.until, now)

    def covers(self, catalog: Catalog, finding: Finding, now: float) -> bool:
        is_mutable = catalog.kinds[finding.kind].muted_by_maintenance or catalog.cause_of(finding).muted_by_maintenance
        return is_mutable and self.since <= (finding.ended or now) < self.until
