"""Episodes that follow from other facts."""

import pytest

from pipeline.episodes.detector import DetectorState, Inference, InferringDetector
from pipeline.model.diagnosis import Subject
from pipeline.model.kinds import Finding
from pipeline.model.policy import Policy
from pipeline.state.cluster import ClusterState


def after(*rounds):
    """The episode after each round has inferred it with these fields, or not at all."""
    detector = InferringDetector(DetectorState(), ClusterState(clock=50), Policy())
    for fields in rounds:
        found = (
            []
            if fields is None
            else [Inference("a", Finding("", "info", Subject(), started=10, **fields), None, [], 20)]
        )
        detector.inferences = found.copy
        detector.advance()
    episode = detector.store.episodes["a"]
    return episode.phase, episode.ended, episode.superseded_by


@pytest.mark.parametrize(
    ("rounds", "outcome"),
    [
        (({},), ("open", None, None)),
        (({}, {"ended": 30}), ("recovered", 30, None)),
        (({}, {"ended": 30, "superseded_by": "b"}), ("superseded", 30, "b")),
        (({}, None), ("recovered", 50, None)),
        (({}, None, {}), ("open", None, None)),
    ],
)
def test_it_ends_when_its_inference_does_or_no_longer_follows(rounds, outcome):
    assert after(*rounds) == outcome
