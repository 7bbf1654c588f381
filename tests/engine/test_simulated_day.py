"""A short form of benchmarks/simulation.py."""

import pytest

from tests.simulation.day import BAD_UPGRADE, Day


@pytest.mark.slow
def test_every_fault_alerts_once_and_nothing_else_does():
    day = Day(seed=1, clusters=20, hours=5, rollout=5, gpu_pods=300).run()
    assert (day.missed, day.false_alerts, day.fleet.firing) == ([], [], [])
    incident = day.fleet.only("fleet_incident")
    assert incident.facts["common"]["scheduler_version"] == BAD_UPGRADE
    assert incident.facts["clusters"] == sorted(cluster.name for cluster in day.rolled_out)
    assert sum(page.diagnosis.id in incident.facts["members"] for page in day.pages) == 2
