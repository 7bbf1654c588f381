"""Turns the records of the diagnoses topic into each diagnosis's revisions, in order and once each.

Workers repeat what is open. A diagnosis that they have stopped repeating, because their state was lost, would never be
resolved, so it is ended here. Only time in which the watchdog arrived counts: dead workers repeat nothing either.
All times are those of the records, so every reader comes to the same result.
"""

import logging
from collections import deque
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise

from msgspec import structs

from connectors.kafka.ended_revisions import EndedRevisions, SeenRevisions
from pipeline.model.diagnosis import Diagnosis

_MISSED_REPEATS = 3
# The watchdog comes every 30 s. After a longer pause, the workers may have been away.
_LONGEST_WATCHDOG_PAUSE = 90.0
_MOST_WATCHDOGS = 10_000

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class _Open:
    diagnosis: Diagnosis
    seen: SeenRevisions
    repeated_at: float
    # The last lower revision since the repeat. It comes from a replay, or from workers that lost their state.
    lower: Diagnosis | None = None


class LatestRevisions:
    def __init__(self, memory_seconds: float) -> None:
        """An id that has ended, and is not seen for `memory_seconds`, may be forgotten."""
        self._ended = EndedRevisions(memory_seconds)
        self._open: dict[str, _Open] = {}
        self._watchdog_times: deque[float] = deque(maxlen=_MOST_WATCHDOGS)

    def take(self, stored: Diagnosis, time: float) -> Diagnosis | None:
        """None for a repeat or a stale revision."""
        opened = self._open.get(stored.id)
        known = opened.seen if opened else self._ended.pop(stored.id) or SeenRevisions(-1, time)
        known.seen_at = max(known.seen_at, time)
        diagnosis = self._revised(stored, known, time)
        if stored.id not in self._open:
            self._ended.put(stored.id, known)
        return diagnosis

    def _revised(self, stored: Diagnosis, known: SeenRevisions, time: float) -> Diagnosis | None:
        if known.has_lapsed:
            known.has_lapsed, known.shift = False, known.highest + 1 - stored.revision
        diagnosis = structs.replace(stored, revision=stored.revision + known.shift) if known.shift else stored
        if diagnosis.revision > known.highest:
            known.highest = diagnosis.revision
            self._open.pop(diagnosis.id, None)
            if diagnosis.state == "firing" and not diagnosis.is_watchdog:
                self._open[diagnosis.id] = _Open(diagnosis, known, time)
            return diagnosis
        if opened := self._open.get(diagnosis.id):
            if diagnosis.revision == known.highest:
                opened.repeated_at, opened.lower = max(opened.repeated_at, time), None
            else:
                opened.lower = stored
        return None

    def lapse(self, watchdog_time: float, repeat_seconds: float) -> list[Diagnosis]:
        """Call it for each new watchdog, once every partition has been read up to it."""
        self._watchdog_times.append(watchdog_time)
        horizon = self._time_before_working_for(_MISSED_REPEATS * repeat_seconds)
        if horizon is None:
            return []
        overdue = [opened for opened in self._open.values() if opened.repeated_at < horizon]
        return [revised for opened in overdue if (revised := self._lapse(opened, horizon, watchdog_time))]

    def _lapse(self, opened: _Open, horizon: float, now: float) -> Diagnosis | None:
        diagnosis, known = opened.diagnosis, opened.seen
        known.has_lapsed = True
        if opened.lower and known.seen_at >= horizon:
            return self.take(opened.lower, known.seen_at)
        logger.info("no worker repeats the diagnosis %s of %s any more, so it expires", diagnosis.id, diagnosis.cluster)
        del self._open[diagnosis.id]
        known.highest += 1
        self._ended.put(diagnosis.id, known)
        ended_at = datetime.fromtimestamp(now, UTC)
        ended = structs.replace(diagnosis, state="resolved", resolution="expired", alerting=False, ended_at=ended_at)
        return structs.replace(ended, revision=known.highest, updated_at=ended_at)

    def _time_before_working_for(self, seconds: float) -> float | None:
        for later, earlier in pairwise(reversed(self._watchdog_times)):
            if 0 < later - earlier <= _LONGEST_WATCHDOG_PAUSE:
                seconds -= later - earlier
            if seconds <= 0:
                return earlier
        return None
