"""The stores skip what has not changed, and keep indexes that are not stored. Neither may change any revision."""

import random

import msgspec
import pytest

from pipeline.engine import Engine, EngineState
from pipeline.engine import cluster as cluster_module
from pipeline.engine.detectors import DetectorSet
from pipeline.model.policy import FleetPolicy, Policy
from tests.simulation.cluster import START, Cluster
from tests.simulation.happenings import eventful

POLICY = FleetPolicy(Policy(alert_limit=3, autoscaler_hold=120, batch_hold=400, preemption_hold=90))


def compare(seed, seconds=600):
    cluster = eventful(Cluster(replicas=2), random.Random(seed), 50, seconds)
    running, restored, kinds = Engine(POLICY), Engine(POLICY), set()
    for second in range(2, seconds + 200, 2):
        record = cluster.run_until(START + second)
        # An engine that has just been restored reviews every open episode, and decides on all anew.
        restored = Engine(POLICY, msgspec.json.decode(msgspec.json.encode(restored.state), type=EngineState))
        revised = running.apply(record)
        assert msgspec.to_builtins(restored.apply(record)) == msgspec.to_builtins(revised), second
        kinds |= {each.kind for each in revised}
    return kinds


@pytest.mark.parametrize("seed", range(3))
def test_a_restore_before_every_record_changes_no_revision(seed):
    assert len(compare(seed)) >= 6


@pytest.mark.parametrize("seed", range(3))
def test_dropping_the_detectors_that_have_nothing_to_do_changes_no_revision(seed, monkeypatch):
    monkeypatch.setattr(cluster_module, "_SWEEP_INTERVAL", 0)
    cluster = eventful(Cluster(replicas=2), random.Random(seed), 12, 600)
    # Nothing but the cluster's own state tells of this pod while its hold runs.
    cluster.submit("etl", 1, scheduler="volcano").judged = True
    records = [cluster.run_until(START + second) for second in range(2, 800, 2)]

    def revisions():
        engine = Engine(POLICY)
        return [msgspec.to_builtins(each) for record in records for each in engine.apply(record)]

    dropping = revisions()
    monkeypatch.setattr(DetectorSet, "drop_idle", lambda _: None)
    assert dropping == revisions()
    assert "unknown_scheduler" in {each["cause"] for each in dropping}
