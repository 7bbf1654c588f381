"""Whether a long-running command is getting anywhere."""

import time
from collections.abc import Callable


class Health:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        # Set once the command has started and can do its work.
        self.ready = False
        # Each is called before the metrics are read, for gauges that are not worth keeping current.
        self.before_scrape: list[Callable[[], None]] = []
        self._clock = clock
        self._deadlines: dict[str, float] = {}

    def progressed(self, job: str, *, again_within: float = 120.0) -> None:
        """The job has done a round of its work. From now on it is stalled whenever the next one is late."""
        self._deadlines[job] = self._clock() + again_within

    def stalled(self) -> list[str]:
        return sorted(job for job, deadline in self._deadlines.items() if self._clock() > deadline)
