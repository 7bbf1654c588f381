"""An idle collector sends fewer records, and nobody hears of anything later for it."""

import pytest
from msgspec import structs

from connectors.sources.live.pacing import Pacing
from pipeline.model.records import Lease
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.simulation.fleet import Fleet

IDLE_BY = 700


class PacedCluster(Cluster):
    def __init__(self, idle_seconds, **options):
        super().__init__(**options)
        self.pacing, self.sent = Pacing(idle_seconds), []

    def run_until(self, time):
        record = super().run_until(time)
        if record and (parts := self.pacing.to_send(record.parts, time)):
            self.sent.append(structs.replace(record, parts=parts))
            return self.sent[-1]
        return None


def test_an_idle_collector_sends_a_fifth_of_the_records_and_every_renewal():
    paced, plain = PacedCluster(5), PacedCluster(0)
    for second in range(1, IDLE_BY + 101):
        for cluster in (paced, plain):
            cluster.run_until(START + second)
    for cluster in (paced, plain):
        cluster.submit("web")
        cluster.run_until(START + IDLE_BY + 101)

    def count(cluster):
        return sum(START + IDLE_BY < record.parts[-1].time <= START + IDLE_BY + 100 for record in cluster.sent)

    def renewals(cluster):
        return [part for record in cluster.sent for part in record.parts if isinstance(part, Lease)]

    assert (count(paced), count(plain)) == (20, 100)
    assert renewals(paced) == renewals(plain)


def revoke_and_restart(cluster):
    cluster.revoked.add("csinodes")
    cluster.restart_all()


FAULTS = {
    "killed": lambda cluster: cluster.kill(cluster.leader),
    "stopped": lambda cluster: cluster.stop(cluster.leader),
    "refused": lambda cluster: cluster.submit("web", 3, lines.NO_CPU),
    "denied": revoke_and_restart,
    "away": lambda cluster: cluster.interrupt_api_server(100),
}


@pytest.mark.parametrize("logs", [True, False], ids=["with logs", "managed"])
@pytest.mark.parametrize("fault", FAULTS)
def test_no_alert_comes_later(fault, logs):
    def first_alerts(idle_seconds):
        cluster = PacedCluster(idle_seconds, logs=logs)
        cluster.at(IDLE_BY + 3, FAULTS[fault], cluster)
        return [(alert.name, alert.at) for alert in Fleet(cluster).run(IDLE_BY + 90).alerts]

    assert first_alerts(15) == first_alerts(0) != []


def test_a_short_gap_hold_does_not_mistake_a_pause_for_silence():
    cluster = PacedCluster(15)
    fleet = Fleet(cluster, gap_hold=5).run(IDLE_BY + 100)
    assert fleet.alerted == []

    cluster.is_collected = False

    assert fleet.run(50).firing == ["telemetry_gap/collector_silent"]
