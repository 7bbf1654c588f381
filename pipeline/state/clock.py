"""A cluster's time, and the only code that knows saved input from a live cluster.

Live, time moves with the collectors' heartbeats, and more data will come. Saved input is all there is: its time is the
latest in it, it is judged at its end, and whoever asks about it has waited long enough.
"""

from math import inf

from msgspec import Struct

from pipeline.model.records import Heartbeat, Stream
from pipeline.model.times import UNDATED_NOW, is_dated
from pipeline.state.intervals import Intervals
from pipeline.state.timekeeping import Timekeeping

# Heartbeats this close together vouch for the time between them.
_HEARTBEAT_REACH = 20.0


class ClusterClock(Struct, omit_defaults=True, dict=True):
    clock: float = 0.0
    # The clock when the cluster was last judged.
    judged_at: float = 0.0
    # No other file reads these two.
    live: bool = False
    ended: bool = False
    timekeeping: Timekeeping | None = None
    # The time of the first heartbeat.
    followed_since: float = 0.0
    # When collectors vouched for each stream.
    coverage: dict[Stream, Intervals] = {}
    # The end of the last time in which some of its data is known to have been lost.
    missed_until: float = 0.0
    # A loss has no time until the next heartbeat gives it one.
    has_just_missed: bool = False

    def __post_init__(self) -> None:
        # The earliest end of a hold that was asked about and is not over. The store reviews the episode again then.
        self.next_deadline = inf
        # The latest sign of the episode that is being judged. An event's own word moves no other episode's time.
        self.own_time = 0.0

    def begin_record(self, *, is_from_collector: bool) -> None:
        self.live |= is_from_collector

    def begin_part(self, *, is_end_of_input: bool) -> None:
        self.ended = is_end_of_input and not self.live

    def see_time(self, time: float) -> None:
        """One wrong timestamp in the data must not move a live clock."""
        if time > self.clock and not self.live and is_dated(time):
            self.clock = time

    def see_heartbeat(self, heartbeat: Heartbeat, collector: str) -> None:
        if self.timekeeping is None:
            self.timekeeping, self.followed_since = Timekeeping(collector), heartbeat.time
        time = self.timekeeping.read(heartbeat, collector, self.clock)
        self.clock = time if self.live else max(self.clock, heartbeat.time)
        if self.has_just_missed or any(fault.cause == "lost" for fault in heartbeat.faults):
            self.missed_until, self.has_just_missed = self.clock, False
        for stream in heartbeat.covers:
            self.coverage.setdefault(stream, Intervals()).add(heartbeat.time, _HEARTBEAT_REACH)

    @property
    def is_ready_to_judge(self) -> bool:
        """While the clock may have been set back, every new wait would look as long as the step."""
        return (self.live and not (self.timekeeping and self.timekeeping.is_in_doubt)) or self.ended

    @property
    def present(self) -> float | None:
        """The time of what is seen as it happens. Saved input does not say when its objects were read."""
        return self.clock if self.live else None

    def late_before(self, horizon: float) -> float:
        """Log lines from before then change nothing."""
        return self.clock - horizon if self.live else 0.0

    def now(self, like: float) -> float:
        """The present, on the timeline that `like` is on."""
        if not is_dated(like):
            return UNDATED_NOW
        return self.own_time if self.own_time > self.clock and not self.live and is_dated(self.own_time) else self.clock

    def age(self, time: float) -> float:
        return self.now(time) - time

    def final_age(self, time: float) -> float | None:
        """None while it still grows: a figure that changes with every heartbeat is no use in a summary."""
        return None if self.live else self.age(time)

    def is_time_for(self, interval: float) -> bool:
        """Whether work that is done once in this interval is due at this judgement."""
        return not self.live or self.clock // interval != self.judged_at // interval

    def is_over(self, since: float, hold: float) -> bool:
        """Whether a hold is over that saved input must wait out too, such as an autoscaler's."""
        if self.age(since) >= hold:
            return True
        self.next_deadline = min(self.next_deadline, since + hold)
        return False

    def is_short_hold_over(self, since: float, hold: float) -> bool:
        """Whoever asks about saved input has waited out the short holds."""
        return self.ended or self.is_over(since, hold)

    def outlasts(self, span: float, hold: float, *, goes_on: bool) -> bool:
        """The same for a problem whose length is measured by its evidence, and not by the clock."""
        return span >= hold or self.ends_while(goes_on)

    def ends_while(self, is_so: bool) -> bool:
        """Whether it is so for good, since no later record can show otherwise."""
        return is_so and self.ended

    def hold_of_a_cause(self, hold: float) -> float:
        """Live, a cause is raised by the pods that wait for it. Saved input may not have those pods."""
        return inf if self.live else hold

    def has_lapsed(self, seen: float, seconds: float) -> bool:
        """Whether something that a collector repeats has not come again. Saved input repeats nothing."""
        return self.live and self.is_over(seen, seconds)

    def is_unbroken(self, gap: float, longest: float) -> bool:
        """Whether no change was missed between two versions of an object. A collector sends every one."""
        return self.live or gap <= longest

    def follows(self, stream: Stream) -> bool:
        """Whether a collector reports the stream, so that what it lacks does not exist."""
        return self.live and stream in self.coverage

    def is_relayed(self, stream: Stream) -> bool:
        """Whether the stream comes as it happens, but from a shipper that vouches for nothing."""
        return self.live and bool(self.timekeeping) and stream not in self.coverage

    def covered(self, stream: Stream) -> Intervals:
        return self.coverage.get(stream) or Intervals()

    def known_until(self, stream: Stream, like: float) -> float:
        """How far it is known that the stream holds nothing more."""
        return (self.covered(stream).latest or 0.0) if self.live else self.now(like)

    def longest_unwatched(self, stream: Stream, start: float, end: float) -> float:
        """The longest time in between in which something could have been missed. Saved input is taken as whole."""
        return self.covered(stream).longest_gap(start, end) if self.live else 0.0
