"""Nodes grouped by the first thing in each one's way."""

from collections.abc import Iterable

from pipeline.model.groups import grouped
from pipeline.model.text import listing
from pipeline.placement.attempt import Judged


def by_reason(nodes: Iterable[Judged]) -> dict[str, list[Judged]]:
    return grouped((_heading(judged), judged) for judged in nodes)


def _heading(judged: Judged) -> str:
    first = listing(blocker.heading for blocker in judged.reasons or judged.blockers[:1])
    return first or ("that may fit it" if judged.doubts else "with room for it")
