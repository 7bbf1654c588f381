"""Nodes grouped by the first thing in each one's way."""

from collections import defaultdict
from collections.abc import Iterable

from pipeline.model.text import listing
from pipeline.placement.attempt import Judged


def by_reason(nodes: Iterable[Judged]) -> dict[str, list[Judged]]:
    groups = defaultdict(list)
    for judged in nodes:
        first = judged.reasons or judged.blockers[:1]
        groups[
            listing(blocker.heading for blocker in first)
            or ("that may fit it" if judged.doubts else "with room for it")
        ].append(judged)
    return dict(groups)
