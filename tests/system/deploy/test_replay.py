"""The replay of the examples, in virtual time."""

import pytest

from pipeline.engine import LocalEngine
from schedwatch.replay import Replay
from schedwatch.settings import Settings
from tests.services.processes import CHECKOUT

NOW = 2_000_000_000.0


@pytest.mark.parametrize(
    ("example", "cause", "ends"),
    [
        ("apiserver-outage", "refused", True),
        ("missing-label", "node_selector", False),
        ("no-leader", "no_leader", False),
        ("zone-lost", "not_ready", False),
    ],
)
def test_each_example_alerts_once_in_the_present_and_stays_as_it_was_left(example, cause, ends):
    replay, engine = Replay(CHECKOUT / "examples" / example, Settings(), NOW), LocalEngine(Settings().policy)

    revisions = [each for second in range(600) for each in engine.apply(replay.record_at(NOW + second))]

    (alerted,) = {each.id: each for each in revisions if each.alerting}.values()
    assert alerted.cause == cause
    assert NOW - 1 <= alerted.started_at.timestamp() < NOW + 60
    assert [each.state for each in revisions if each.id == alerted.id][-1] == ("resolved" if ends else "firing")
