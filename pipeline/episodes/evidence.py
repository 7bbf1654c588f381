"""The evidence that an episode keeps: how it began, and the latest of it."""

from msgspec import Struct

from pipeline.model.observations import LONGEST_EXCERPT, Excerpt
from pipeline.model.secrets import mask
from pipeline.model.text import shorten

_FIRST = 4
_LATEST = 3


def trimmed(excerpt: Excerpt) -> Excerpt:
    if len(excerpt.text) <= LONGEST_EXCERPT:
        return excerpt
    # A secret that is cut in two may no longer be known as one.
    return Excerpt(excerpt.time, excerpt.source, excerpt.line, shorten(mask(excerpt.text), LONGEST_EXCERPT))


class EvidenceSample(Struct, omit_defaults=True):
    first: list[Excerpt] = []
    latest: list[Excerpt] = []

    def add(self, excerpt: Excerpt) -> None:
        if len(excerpt.text) > LONGEST_EXCERPT:
            excerpt = trimmed(excerpt)
        if (latest := self.latest) and excerpt.time > latest[-1].time:
            latest.append(excerpt)
            del latest[:-_LATEST]
        elif not any((kept.time, kept.text) == (excerpt.time, excerpt.text) for kept in self.excerpts):
            ordered = sorted([*self.excerpts, excerpt], key=lambda kept: kept.time)
            self.first, self.latest = ordered[:_FIRST], ordered[_FIRST:][-_LATEST:]

    @property
    def excerpts(self) -> list[Excerpt]:
        return self.first + self.latest
