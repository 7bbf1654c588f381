"""What the page is told of a cluster's waits, and when."""

from pipeline.model.wait_figures import COARSE_SLOT, FINE_SLOT, WaitReport
from pipeline.waits.meter import WaitMeter

_MOST_WORKLOADS = 500
# The pause between two reports while what waits has changed, and while only the sums have.
_SHORT_PAUSE, _LONG_PAUSE = 10.0, 60.0


class WaitReporter:
    """Nothing here is stored: an engine that starts again begins with a whole report."""

    def __init__(self, cluster: str, meter: WaitMeter) -> None:
        self._cluster, self._meter = cluster, meter
        self._sent_at: float | None = None
        self._outline: object = None

    def whole(self, *, is_current: bool) -> WaitReport:
        return self._report(0.0, self._meter.state.totals.owners(), is_current=is_current)

    def take_due(self, *, is_current: bool) -> WaitReport | None:
        meter, state, sent_at = self._meter, self._meter.state, self._sent_at
        age = abs(state.vouched - (sent_at or 0.0))
        if not state.since or (is_current and age < _SHORT_PAUSE and self._outline is not False):
            return None
        outline = is_current and (state.margin, [(each.workload, each.cause, sum(each.ages)) for each in state.waiting])
        is_busy = bool(state.waiting or meter.placed_for) and is_current
        if outline == self._outline and not (is_busy and age >= _LONG_PAUSE):
            return None
        owners, meter.placed_for = sorted(meter.placed_for), set()
        self._sent_at, self._outline = state.vouched, outline
        if sent_at is None or age > COARSE_SLOT:
            return self.whole(is_current=is_current)
        # Time can be charged a minute after it has passed.
        return self._report(sent_at - 2 * FINE_SLOT, owners, is_current=is_current)

    def _report(self, start: float, owners: list[str], *, is_current: bool) -> WaitReport:
        state, totals = self._meter.state, self._meter.state.totals
        usual = ((owner, totals.usual(owner)) for owner in owners)
        return WaitReport(
            cluster=self._cluster,
            time=state.vouched,
            since=state.since,
            gaps=[*state.gaps, *[(state.vouched, None)] * (not is_current)],
            waiting=sorted(state.waiting, key=lambda each: each.since)[:_MOST_WORKLOADS] if is_current else [],
            fine={slot: dict(each) for slot, each in totals.fine.items() if slot + FINE_SLOT > start},
            coarse={slot: dict(each) for slot, each in totals.coarse.items() if slot + COARSE_SLOT > start},
            usual={owner: each for owner, each in usual if each.week},
            is_partial=start > 0,
            margin=state.margin,
        )
