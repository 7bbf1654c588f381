"""How far a cluster's clock is from the workers', so that its times can be compared with another cluster's."""

from msgspec import Struct

from pipeline.model.times import MINUTE

# Less than this changes nothing about a fleet incident, and may be only the time that a record took to arrive.
_NEGLIGIBLE = 2 * MINUTE
# One tick or heartbeat may have waited for Kafka, so a new offset must be seen this many times in a row.
_CONFIRMATIONS = 3


class ClockOffset(Struct, omit_defaults=True):
    # Positive for a clock that is ahead. None until it is first measured.
    seconds: float | None = None
    candidate: float = 0.0
    times_seen: int = 0

    def measure(self, cluster_time: float, tick_time: float) -> None:
        difference = cluster_time - tick_time
        measured = round(difference / MINUTE) * MINUTE if abs(difference) >= _NEGLIGIBLE else 0.0
        if self.seconds is not None and abs(measured - self.seconds) < _NEGLIGIBLE:
            self.candidate, self.times_seen = 0.0, 0
            return
        self.times_seen = self.times_seen + 1 if abs(measured - self.candidate) <= MINUTE else 1
        self.candidate = measured
        if self.seconds is None or self.times_seen >= _CONFIRMATIONS:
            self.seconds = measured
