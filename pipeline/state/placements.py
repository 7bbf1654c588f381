"""The latest placements of a log, as its lines. Nearly none is ever asked about, so none is parsed before it is."""

from msgspec import Struct

from pipeline.model.times import is_later
from pipeline.parse.placements import PlacementLines

# About 6,000 lines.
_MOST_CHARACTERS = 1_000_000
_MOST_BATCHES = 500


class RecentPlacements(Struct, omit_defaults=True, dict=True):
    batches: list[PlacementLines] = []

    def __post_init__(self) -> None:
        self.latest = max((batch.latest for batch in self.batches), default=0.0)
        self.size = sum(len(batch.text) for batch in self.batches)

    def add(self, lines: PlacementLines) -> None:
        self.batches.append(lines)
        self.latest = max(self.latest, lines.latest)
        self.size += len(lines.text)
        while self.size - len(self.batches[0].text) >= _MOST_CHARACTERS or len(self.batches) > _MOST_BATCHES:
            self.size -= len(self.batches.pop(0).text)

    def placed_after(self, pod: str, time: float) -> bool:
        later = (batch for batch in self.batches if is_later(batch.latest, time))
        return any(is_later(batch.time_of(pod) or 0.0, time) for batch in later)

    def forget_before(self, time: float) -> None:
        self.batches = [batch for batch in self.batches if batch.latest >= time]
        self.__post_init__()
