"""Which excerpts an episode keeps."""

import random

import pytest

from pipeline.episodes.evidence import EvidenceSample
from pipeline.model.observations import Excerpt


@pytest.mark.parametrize("seed", range(5))
def test_the_first_four_and_the_latest_three_are_kept_once_in_whatever_order_they_come(seed):
    sample, times = EvidenceSample(), 2 * list(range(12))
    random.Random(seed).shuffle(times)
    for time in times if seed else sorted(times):
        sample.add(Excerpt(time, "log", None, "refused"))
    assert [each.time for each in sample.excerpts] == [0, 1, 2, 3, 9, 10, 11]


@pytest.mark.parametrize("length", [1200, 1201])
def test_a_long_line_is_cut_and_keeps_its_place(length):
    sample = EvidenceSample()
    sample.add(Excerpt(5, "log", 7, "x" * length))
    (kept,) = sample.excerpts
    assert (kept.time, kept.source, kept.line, len(kept.text), kept.text.endswith("x")) == (
        5,
        "log",
        7,
        1200,
        length == 1200,
    )
