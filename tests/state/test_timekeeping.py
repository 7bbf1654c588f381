"""Clocks that differ, or are set back, end no hold and stop none."""

import pytest
from msgspec import structs

from pipeline.model.records import Heartbeat, Record
from tests.simulation import happenings as life
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.simulation.fleet import Fleet

STUCK = "failed_scheduling/insufficient_resources warning"


def with_second_collector(fleet, cluster, skew, seconds):
    for _ in range(seconds // 2):
        beat = Heartbeat(time=START + fleet.elapsed + skew, covers=["logs"])
        fleet.take(fleet.engine.apply(Record(cluster=cluster.name, collector="cp-1", parts=[beat])))
        fleet.run(2)
    return fleet


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize("skew", [60, -60, 3600])
def test_a_second_collectors_clock_changes_no_hold(cluster, skew, is_first):
    fleet = with_second_collector(Fleet(cluster).run(0 if is_first else 10), cluster, skew, 10)
    cluster.after(8, cluster.make_room, cluster.submit("api", 1, lines.NO_CPU))
    cluster.submit("web", 1, lines.NO_CPU)
    assert with_second_collector(fleet, cluster, skew, 26).alerted == []
    assert with_second_collector(fleet, cluster, skew, 10).alerted == [STUCK]


def test_another_collector_keeps_the_time_when_the_first_is_silent(cluster, fleet):
    cluster.submit("web", 1, lines.NO_CPU)
    with_second_collector(fleet, cluster, 0, 10)
    cluster.is_collected = False
    assert with_second_collector(fleet, cluster, 0, 30).alerted == [STUCK]


class SetBack(Cluster):
    """Its clock is ahead at first."""

    ahead = 1200

    def run_until(self, time):
        return super().run_until(time + self.ahead)

    def correct(self):
        self._queue = [(time - self.ahead, *rest) for time, *rest in self._queue]
        self.now, self.ahead = self.now - self.ahead, 0


def test_a_clock_that_is_set_back_is_no_silence_and_holds_and_alerts_go_on():
    cluster = SetBack(logs=False)
    fleet = Fleet(cluster).run(20)
    first = cluster.submit("first", 1, lines.NO_CPU)
    assert fleet.run(60).alerted == [STUCK]
    cluster.correct()
    cluster.after(20, cluster.make_room, cluster.submit("brief", 1, lines.NO_CPU))
    cluster.after(30, life.stuck, cluster, "second")
    assert fleet.run(54).alerted == [STUCK]
    assert fleet.run(12).alerted == [STUCK, STUCK]
    cluster.make_room(first)
    assert (len(fleet.run(200).firing), len(fleet.alerts)) == (1, 2)
    cluster.kill(cluster.leader)
    assert fleet.run(40).alerted[2:] == ["leader_election/no_leader critical"]


def test_old_heartbeats_that_come_again_do_not_set_the_clock_back(cluster, fleet):
    cluster.submit("web", 1, lines.NO_CPU)
    fleet.run(200)
    cluster.submit("api", 1, lines.NO_CPU)
    old = fleet.run(4).clusters[0].run_until(cluster.now)
    for second in range(100, 150, 2):
        fleet.take(
            fleet.engine.apply(structs.replace(old, parts=[structs.replace(old.parts[-1], time=START + second)]))
        )
    assert (fleet.run(20).alerted, fleet.firing) == ([STUCK], ["failed_scheduling/insufficient_resources"])
