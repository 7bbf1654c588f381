"""The stores skip what has not changed, and keep indexes that are not stored. Neither may change any revision."""

import random

import msgspec
import pytest

from pipeline.engine import Engine, EngineState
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
