"""What is published when, and what is forgotten."""

from itertools import pairwise
from math import inf

import pytest
from msgspec import structs

from pipeline.engine import Engine
from pipeline.engine.ledger import Entry, Ledger
from pipeline.episodes.detector import Detector, DetectorState
from pipeline.episodes.episode import Episode
from pipeline.kinds.queue_blocked.detector import KIND
from pipeline.kinds.registry import CATALOG
from pipeline.model.diagnosis import Subject
from pipeline.model.kinds import Description, Finding
from pipeline.model.policy import FleetPolicy, Policy
from pipeline.paging.decide import Circumstances
from pipeline.paging.maintenance import Maintenance
from pipeline.state.cluster import ClusterState
from tests.simulation import happenings as life
from tests.simulation import lines
from tests.simulation.cluster import START


def revisions(engine, cluster, start, end):
    return [
        (second, each) for second in range(start, end, 2) for each in engine.apply(cluster.run_until(START + second))
    ]


def test_a_growing_count_is_published_at_a_tenth_of_its_age(cluster):
    for second in range(0, 1000, 2):
        cluster.after(second, cluster.submit, "web", 1, lines.NO_CPU)
    times = [second for second, _ in revisions(Engine(FleetPolicy()), cluster, 2, 1000) if second > 40]
    pauses = {earlier: later - earlier for earlier, later in pairwise(times)}
    assert all(0 <= pause - min(max(since / 10, 10), 60) <= 2 for since, pause in pauses.items()), pauses
    assert len(pauses) > 20


@pytest.mark.parametrize(("effect_ended", "forgotten"), [(None, []), (100, []), (99, ["cause", "effect"])])
def test_an_ended_cause_is_kept_for_as_long_as_what_it_explains(effect_ended, forgotten):
    ledger, detector = Ledger("alpha", ClusterState(), 0, 3600.0), Detector(DetectorState(), ClusterState(), Policy())
    for key, ended in (("cause", 10), ("effect", effect_ended)):
        episode = detector.store.add(Episode(key=key, started=1, updated=1))
        episode.end_at(ended)
        ledger.entries[key] = Entry(detector, episode, Finding("", "warning", Subject(), ended=ended))
    ledger.entries["effect"].causes = [ledger.entries["cause"]]
    assert [episode.key for _, episode in ledger.settled([detector], 100)] == forgotten


class Told(Detector):
    """It finds what a test tells it to."""

    kind = KIND

    def __init__(self):
        super().__init__(DetectorState(), ClusterState(clock=START, live=True), Policy())
        self.ledger, self.maintenance, self.findings, self.summary = (
            Ledger("alpha", self.cluster, 0, 3600.0),
            Maintenance(),
            {},
            "",
        )

    def judge(self, episode):
        return (found := self.findings[episode.key]) and structs.replace(found)

    def describe(self, episode, finding):
        return Description(self.summary, episode.updated, [], [], {}, {})

    def tell(self, key, severity, started=START):
        self.store.add(Episode(key=key, started=started, updated=started))
        self.findings[key] = severity and Finding("quota", severity, Subject("Queue", "shop", key))

    def given(self):
        return Circumstances(CATALOG, self.cluster.clock, self.maintenance, 20, lambda _: False)

    def publish(self, second):
        self.cluster.clock = START + second
        self.ledger.review(self)
        self.ledger.decide(self.given())
        return self.ledger.publish(lambda _: True)


def test_a_new_severity_is_published_at_once_and_a_new_summary_is_no_change():
    detector, found = Told(), []
    for second, severity in ((0, "info"), (1, "critical"), (2, "warning"), (3, "warning"), (20, "warning"), (40, None)):
        detector.tell("a", severity)
        detector.summary = str(second)
        found += detector.publish(second)
    assert [(each.revision, each.peak_severity, each.changed_at.timestamp() - START) for each in found] == [
        (1, "info", 0),
        (2, "critical", 1),
        (3, "critical", 2),
        (4, "critical", 2),
        (5, "critical", 2),
    ]
    assert (found[-1].resolution, found[-1].ended_at.timestamp(), found[-1].summary) == ("expired", START + 40, "20")


def test_diagnoses_are_published_in_the_order_of_their_starts_under_the_ids_of_their_entries():
    detector = Told()
    for key, started in (("a", START), ("b", START - 1), ("never found", START)):
        detector.tell(key, "warning" if len(key) == 1 else None, started)
    found = detector.publish(0)
    assert ([each.subject.name for each in found], {each.id for each in found}) == (
        ["b", "a"],
        detector.ledger.entries.keys(),
    )


def test_the_decision_stands_until_a_finding_changes_or_a_maintenance_window_closes():
    detector = Told()
    detector.tell("a", "warning")
    detector.publish(0)
    detector.ledger.review(detector)
    assert (detector.ledger.has_changed, detector.ledger.decided_until) == (False, inf)
    detector.maintenance.mark(START + 60, START)
    for second, until in ((1, START + 60), (60, inf)):
        detector.publish(second)
        assert detector.ledger.decided_until == until


@pytest.mark.parametrize(("state", "last_revisions"), [("never out", 1), ("firing", 1), ("resolved", 0)])
def test_an_episode_that_makes_room_is_resolved_once_and_then_forgotten(state, last_revisions):
    detector = Told()
    detector.tell("a", "warning")
    episode, ledger = detector.store.episodes["a"], detector.ledger
    if state != "never out":
        detector.publish(0)
    detector.end(episode, "delete")
    if state == "resolved":
        detector.publish(1)
    detector.forget(episode)
    detector.store.evicted.append(episode)
    found = ledger.forget_evicted([detector], detector.given())
    assert [(each.resolution, each.alerting) for each in found] == [("deleted", False)] * last_revisions
    assert (ledger.entries, ledger.has_changed, detector.store.episodes, detector.publish(2)) == ({}, True, {}, [])


def test_a_finding_that_goes_before_it_was_published_is_never_published():
    detector = Told()
    detector.tell("a", "warning")
    detector.ledger.review(detector)
    detector.tell("a", None)
    assert (detector.publish(0), detector.ledger.entries) == ([], {})


def test_a_cause_is_published_before_its_consequence_though_it_began_later(cluster):
    pods = life.stuck(cluster, "web")
    cluster.after(5, cluster.report, pods.pods[0], *life.AT_MAXIMUM)
    kinds = [each.kind for each in Engine(FleetPolicy()).apply(cluster.run_until(START + 60))]
    assert kinds == ["scale_up_blocked", "failed_scheduling"]


def test_the_time_for_which_a_cause_may_linger_starts_when_its_end_is_first_known():
    detector = Told()
    detector.tell("a", "warning")
    detector.publish(0)
    episode, known = detector.store.episodes["a"], []
    for second, ended in ((10, None), (20, START + 15), (30, START + 16), (40, None)):
        detector.cluster.clock = START + second
        episode.end_at(ended)
        detector.store.touch(episode)
        detector.ledger.review(detector)
        known.append(episode.publication.ending_since)
    assert known == [None, START + 20, START + 20, None]
