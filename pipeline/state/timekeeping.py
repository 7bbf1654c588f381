"""Which collector's heartbeats are the cluster's clock, and when a clock has been set back.

Each collector has the clock of its own node, or of the API server. One of them keeps the time, since a second clock
that is ahead would end every hold at once.
"""

from msgspec import Struct

from pipeline.model.records import Heartbeat
from pipeline.model.times import MINUTE

# Another collector takes over once the timekeeper has been silent for this long.
_TAKEOVER = 30.0
# A smaller step back only stops the clock for a moment.
_STEP_BACK = 10.0
# Records that are sent twice come in one burst. A clock that was set back stays behind for this many seconds of ticks.
_CONFIRMATION = 8.0
_MOST_COLLECTORS = 256
# Less than this changes nothing about a fleet incident, and may be only the time that a record took to arrive.
_NEGLIGIBLE = 2 * MINUTE
# One tick or heartbeat may have waited for Kafka, so a new offset must be seen this many times in a row.
_CONFIRMATIONS = 3


class SetBack(Struct, omit_defaults=True):
    """A collector's heartbeats are older than one that it sent before."""

    first: float
    lasted: float = 0.0


class CollectorTime(Struct, omit_defaults=True):
    latest: float
    set_back: SetBack | None = None
    # Its time and the cluster's, at its first heartbeat since the timekeeper's last.
    anchor: tuple[float, float] | None = None


class Timekeeping(Struct, omit_defaults=True):
    timekeeper: str
    reads_api: bool = False
    collectors: dict[str, CollectorTime] = {}

    def pass_time(self, seconds: float) -> None:
        for known in self.collectors.values():
            if known.set_back:
                known.set_back.lasted += seconds

    @property
    def is_in_doubt(self) -> bool:
        """Whether the timekeeper's own clock may have been set back."""
        known = self.collectors.get(self.timekeeper)
        return known is not None and known.set_back is not None

    def is_repeating(self) -> bool:
        """Whether a collector's old heartbeats may be repeats."""
        return any(known.set_back for known in self.collectors.values())

    def confirmed_step(self, heartbeat: Heartbeat, collector: str) -> tuple[float, float] | None:
        """The timekeeper's last time before its clock was set back, and its first after, once that is certain."""
        known = self.collectors.get(collector)
        if known is None or heartbeat.time >= known.latest - _STEP_BACK:
            return None
        known.set_back = known.set_back or SetBack(heartbeat.time)
        if known.set_back.lasted < _CONFIRMATION:
            return None
        del self.collectors[collector]
        return (known.latest, known.set_back.first) if collector == self.timekeeper else None

    def read(self, heartbeat: Heartbeat, collector: str, clock: float) -> float:
        """The cluster's time after this heartbeat."""
        time = heartbeat.time
        known = self.collectors.setdefault(collector, CollectorTime(time))
        if len(self.collectors) > _MOST_COLLECTORS:
            del self.collectors[min(self.collectors, key=lambda name: self.collectors[name].latest)]
        if time >= known.latest - _STEP_BACK:
            known.latest, known.set_back = max(known.latest, time), None
        # Objects and events are dated by the API server's clock, so a collector that reads them is preferred.
        reads_api = heartbeat.endpoint is not None or any(stream != "logs" for stream in heartbeat.covers)
        if collector != self.timekeeper:
            since, clock_then = known.anchor = known.anchor or (time, clock)
            if time - since < _TAKEOVER and (self.reads_api or not reads_api):
                return max(clock, min(time, clock_then + time - since))
            self.timekeeper, clock = collector, time
        self.reads_api = reads_api
        for other in self.collectors.values():
            other.anchor = None
        return max(clock, time)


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
