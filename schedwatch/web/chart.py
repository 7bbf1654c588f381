"""The chart of waiting pods, as the shapes of an SVG. Every length is a percentage, so that it fits any screen."""

from collections import Counter
from collections.abc import Iterable
from math import ceil
from typing import NamedTuple

from pipeline.kinds.registry import CATALOG
from pipeline.model.wait_figures import NO_CAUSE, PLACEHOLDER, SCALE_UP
from schedwatch.views.incidents import Incident
from schedwatch.web.waits import Slot

_MOST_CAUSES, _MOST_MARKS = 5, 30
_REST = "Other causes"
_WORDS = {NO_CAUSE: "No cause is known", SCALE_UP: "A new node is on its way", PLACEHOLDER: "Placeholders"}


class Box(NamedTuple):
    left: float
    width: float
    top: float
    height: float
    # Its place in the legend.
    colour: int
    title: str


class Chart(NamedTuple):
    boxes: list[Box]
    unknown: list[Box]
    # Each incident, with where it begins.
    marks: list[tuple[float, Incident]]
    legend: list[str]
    highest: int
    ticks: list[str]


def cause_in_words(kind: str | None, cause: str) -> str:
    return CATALOG.headline(kind, cause) if kind else _WORDS.get(cause, cause)


def chart_of(slots: list[Slot], incidents: Iterable[Incident]) -> Chart | None:
    starts = [slot.start for slot in slots if slot.start]
    if len(starts) < 2:
        return None
    totals: Counter[str] = sum((Counter(slot.pods) for slot in slots), Counter())
    named = [cause for cause, _ in totals.most_common(_MOST_CAUSES)]
    legend = [*(cause_in_words(*cause.rpartition("/")[::2]) for cause in named), *[_REST] * (len(totals) > len(named))]
    highest, width = max(ceil(max(sum(slot.pods.values()) for slot in slots)), 1), 100 / len(slots)
    boxes, unknown = [], []
    for index, slot in enumerate(slots):
        rest, top = sum(pods for cause, pods in slot.pods.items() if cause not in named), 100.0
        for colour, pods in enumerate([*(slot.pods.get(cause, 0.0) for cause in named), rest]):
            if height := pods / highest * 100:
                title = f"{slot.start:%H:%M} UTC: {legend[colour]}, {pods:,.1f} pods"
                boxes.append(Box(index * width, width, top := top - height, height, colour, title))
        if slot.unknown:
            unknown.append(Box(index * width, width, 0, 100, 0, f"{slot.start:%H:%M} UTC: not known, or only in part"))
    span = (starts[1] - starts[0]) * len(starts)
    dated = ((each.root.started_at, each) for each in incidents if each.severity != "info")
    marks = [
        ((began - starts[0]) / span * 100, each)
        for began, each in dated
        if began and starts[0] <= began <= starts[0] + span
    ]
    ticks = [f"{starts[0] + span * share:%H:%M}" for share in (0, 0.5, 1)]
    return Chart(boxes, unknown, marks[:_MOST_MARKS], legend, highest, ticks)
