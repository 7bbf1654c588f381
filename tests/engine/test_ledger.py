"""What is published when, and what is forgotten."""

from itertools import pairwise

import pytest

from pipeline.engine import Engine
from pipeline.engine.ledger import Entry, Ledger
from pipeline.episodes.detector import Detector, DetectorState
from pipeline.episodes.episode import Episode
from pipeline.kinds.failed_scheduling.detector import FailedSchedulingDetector
from pipeline.model.diagnosis import Subject
from pipeline.model.finding import Finding
from pipeline.model.policy import FleetPolicy, Policy
from pipeline.state.cluster import ClusterState
from tests.simulation import happenings as life
from tests.simulation import lines
from tests.simulation.cluster import START


def revisions(engine, cluster, start, end):
    return [
        (second, each) for second in range(start, end, 2) for each in engine.apply(cluster.run_until(START + second))
    ]


def stored(engine):
    (cluster,) = engine.state.clusters.values()
    return sorted(name for name, detector in cluster.detectors.items() for _ in detector.episodes)


def test_a_growing_count_is_published_at_a_tenth_of_its_age(cluster):
    for second in range(0, 1000, 2):
        cluster.after(second, cluster.submit, "web", 1, lines.NO_CPU)
    times = [second for second, _ in revisions(Engine(FleetPolicy()), cluster, 2, 1000) if second > 40]
    pauses = {earlier: later - earlier for earlier, later in pairwise(times)}
    assert all(0 <= pause - min(max(since / 10, 10), 60) <= 2 for since, pause in pauses.items()), pauses
    assert len(pauses) > 20


@pytest.mark.parametrize("next_comes_at", [61.5, 90])
def test_an_episode_that_makes_room_is_resolved_once_whether_or_not_its_end_was_out(
    cluster, monkeypatch, next_comes_at
):
    monkeypatch.setattr(FailedSchedulingDetector, "bound", 10)
    for index in range(10):
        cluster.after(60.5, cluster.delete, cluster.submit(f"old{index}x", 1, lines.NO_CPU, kind="Pod"))
    cluster.after(next_comes_at - 1, life.stuck, cluster, "next")
    engine = Engine(FleetPolicy())
    found = [each for _, each in revisions(engine, cluster, 2, 200)]
    ends = [(each.subject.name, each.alerting) for each in found if each.state == "resolved"]
    assert sorted(name.partition("-")[0] for name, is_alerting in ends if not is_alerting) == [
        f"old{index}x" for index in range(10)
    ]
    assert stored(engine) == ["failed_scheduling"] * 10
    assert found[-1].alerting


@pytest.mark.parametrize(("effect_ended", "forgotten"), [(None, []), (100, []), (99, ["cause", "effect"])])
def test_an_ended_cause_is_kept_for_as_long_as_what_it_explains(effect_ended, forgotten):
    ledger, detector = Ledger("alpha", ClusterState(), 0), Detector(DetectorState(), ClusterState(), Policy())
    for key, ended in (("cause", 10), ("effect", effect_ended)):
        episode = detector.store.add(Episode(key=key, started=1, updated=1))
        episode.end_at(ended)
        ledger.entries[key] = Entry(detector, episode, Finding("", "warning", Subject(), ended=ended))
    ledger.entries["effect"].causes = [ledger.entries["cause"]]
    assert [episode.key for _, episode in ledger.settled([detector], 100)] == forgotten
