"""Fleet incidents across clocks that disagree, and across workers that have lost their state."""

from itertools import permutations

import pytest

from pipeline.fleet.stage import FleetStage
from pipeline.model.digest import ClusterProfile, digest_of
from pipeline.model.policy import FleetPolicy
from pipeline.model.times import DAY, HOUR
from pipeline.state.timekeeping import ClockOffset
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.simulation.fleet import Fleet
from tests.sinks.support import at, firing, resolved


class Skewed(Cluster):
    def __init__(self, skew):
        super().__init__(f"skewed{skew:+.0f}")
        self.skew = skew
        self.now += skew
        self._queue = [(time + skew, *rest) for time, *rest in self._queue]

    def run_until(self, time):
        return super().run_until(time + self.skew)


def skewed_fleet():
    clusters = [Skewed(skew) for skew in (-HOUR, 0, HOUR)]
    return clusters, Fleet(*clusters).run(20)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_an_incident_across_skewed_clocks_ends_with_its_last_member(order):
    clusters, fleet = skewed_fleet()
    stuck = [cluster.submit("web", 1, lines.NO_MATCH) for cluster in clusters]
    fleet.run(60)
    for mended, index in enumerate(order):
        incident = fleet.only("fleet_incident")
        assert (incident.state, len(incident.facts["firing_clusters"])) == ("firing", 3 - mended)
        clusters[index].make_room(stuck[index])
        fleet.run(20)
    assert (fleet.only("fleet_incident").resolution, fleet.firing) == ("recovered", [])


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(("pause", "incidents"), [(300, 1), (1000, 0)])
def test_members_that_follow_one_another_are_judged_by_real_time(direction, pause, incidents):
    clusters, fleet = skewed_fleet()
    for cluster in clusters[::direction]:
        stuck = cluster.submit("web", 1, lines.NO_MATCH)
        fleet.run(60)
        cluster.make_room(stuck)
        fleet.run(pause if cluster is not clusters[::direction][-1] else 20)
    assert len(fleet.found("fleet_incident")) == incidents


def members():
    return [firing(started_at=at(skew), facts={"problem": "same"}) for skew in (-HOUR, 0, HOUR)]


def test_members_stay_together_where_no_worker_says_how_far_their_clocks_are_off():
    stage, (first, *_) = FleetStage(FleetPolicy()), (found := members())
    for diagnosis in (*found, resolved(first, at(60 - HOUR))):
        stage.apply(digest_of(diagnosis))
    assert [len(incident.facts["firing_clusters"]) for incident in stage.open_diagnoses()] == [2]


def test_one_late_tick_is_not_taken_for_a_clock_that_is_ahead():
    offset, seen = ClockOffset(), []
    for difference in (3, 600, -1, 3590, 3610, 3600, 3650):
        offset.measure(START + difference, START)
        seen.append(offset.seconds)
    assert seen == [0, 0, 0, 0, 0, HOUR, HOUR]


def test_members_that_working_workers_no_longer_repeat_lapse_and_can_return():
    def tick(start, seconds):
        return [each for time in range(0, seconds, 10) for each in stage.tick(START + start + time)]

    stage, digests = FleetStage(FleetPolicy(), repeat_seconds=300), list(map(digest_of, members()))
    tick(0, 10)
    for item in (ClusterProfile(cluster="gone", live=True), *digests):
        stage.apply(item)
    assert tick(10, 600) + tick(DAY / 2, 800) == []
    [incident] = tick(DAY / 2 + 800, 200)
    assert (incident.resolution, stage.state.profiles) == ("expired", {})
    [again] = stage.apply(digests[0])
    assert (again.id, again.state) == (incident.id, "firing")
