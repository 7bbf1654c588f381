"""Which members of a fleet incident each of its pages covers.

Members that come at once are one page. One that comes later must be heard too, since it may be the cluster that
matters. Later pages wait longer and longer, and gather all that join meanwhile, so a slow rollout is no flood.
"""

from msgspec import Struct

from pipeline.model.diagnosis import Severity
from pipeline.model.impact import Impact
from pipeline.model.times import MINUTE

# A page takes in members for as long as they keep coming this close together, up to the longest burst.
_AT_ONCE, _LONGEST_BURST = 10.0, 2 * MINUTE
_PAUSE_STEP, _LONGEST_PAUSE = MINUTE, 5 * MINUTE


class Notification(Struct):
    members: list[str]
    # On the workers' clock: when it was opened, and when its last member joined.
    opened: float
    last_join: float


def is_pageable(severity: Severity, impact: Impact | None) -> bool:
    """As in the shipped routes."""
    return severity == "critical" or (severity == "warning" and impact == "down")


def next_page(pages: list[Notification], pageable: list[str], now: float) -> None:
    """Adds the members that no page has yet to the last page or to a new one, unless they must wait for that."""
    covered = {member for page in pages for member in page.members}
    if not (new := [member for member in pageable if member not in covered]):
        return
    last = pages[-1] if pages else None
    if last and now - last.last_join <= _AT_ONCE and now - last.opened <= _LONGEST_BURST:
        last.members, last.last_join = last.members + new, now
    elif last is None or now - last.opened >= min((len(pages) - 1) * _PAUSE_STEP, _LONGEST_PAUSE):
        pages.append(Notification(new, now, now))
