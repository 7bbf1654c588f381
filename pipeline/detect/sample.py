"""The evidence that an episode keeps: how it began, and the latest of it."""

from msgspec import Struct

from pipeline.model.observations import Sighting
from pipeline.model.text import shorten

_FIRST = 4
_LATEST = 3
_LONGEST_TEXT = 1200


def trimmed(sighting: Sighting) -> Sighting:
    if len(sighting.text) <= _LONGEST_TEXT:
        return sighting
    return Sighting(sighting.time, sighting.source, sighting.line, shorten(sighting.text, _LONGEST_TEXT))


class Sample(Struct, omit_defaults=True):
    first: list[Sighting] = []
    latest: list[Sighting] = []

    def add(self, sighting: Sighting) -> None:
        sighting = trimmed(sighting)
        if (latest := self.latest) and sighting.time > latest[-1].time:
            latest.append(sighting)
            del latest[:-_LATEST]
        elif not any((kept.time, kept.text) == (sighting.time, sighting.text) for kept in self.sightings):
            ordered = sorted([*self.sightings, sighting], key=lambda kept: kept.time)
            self.first, self.latest = ordered[:_FIRST], ordered[_FIRST:][-_LATEST:]

    @property
    def sightings(self) -> list[Sighting]:
        return self.first + self.latest
