"""The engine skips what cannot have changed. Every revision must be that of an engine which skips nothing."""

import random

import msgspec
import pytest

from pipeline.correlate.ledger import Ledger
from pipeline.correlate.overflow import Overflow
from pipeline.detect.registry import Detectors
from pipeline.detect.workloads import failed_scheduling
from pipeline.detect.workloads.group_tracker import GroupTracker
from pipeline.engine import Engine
from pipeline.model.policy import FleetPolicy, Policy
from pipeline.model.records import Namespace
from tests.engine import test_controllers as controllers
from tests.engine import test_outages as outages
from tests.engine.test_pending_pods import AT_MAXIMUM, NOMINATED, SCALING_UP
from tests.engine.test_preemption import evict
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster

POLICY = FleetPolicy(Policy(alert_limit=3, autoscaler_hold=120, batch_hold=400, preemption_hold=90))
SECONDS = 900


def happen(cluster, rng):
    """One of many things, whose holds and ends then overlap."""
    name, waiting = f"app{rng.randrange(12)}x", rng.choice(cluster.pending or [None])
    match rng.randrange(16):
        case 0 | 1 | 2:
            cluster.submit(name, rng.randint(1, 3), rng.choice([lines.NO_CPU, lines.NO_MATCH, lines.CORDONED]))
        case 3:
            cluster.submit(name, 2, lines.NO_GPU, kind="Job")
        case 4 | 5 if waiting:
            cluster.make_room(waiting)
        case 6 | 7 if waiting:
            cluster.report(waiting.pods[0], *rng.choice([SCALING_UP, AT_MAXIMUM, NOMINATED]))
        case 8 if waiting:
            evict(cluster, name, waiting.pods[0].ref.key)
        case 9:
            outages.displace(cluster, outages.lose(cluster, cause=rng.choice(["drained", "not_ready"])), name)
            cluster.after(rng.uniform(20, 200), outages.report, cluster)
        case 10:
            cluster.send(Namespace(source="api", name="kube-system", maintenance_until=cluster.now + 60))
        case 11:
            cluster.submit(name, 1, lines.NO_CPU, nominated_node="n1")
        case 12:
            controllers.status(cluster, "Deployment", name, desired=3, available=rng.randrange(3))
        case 13 if cluster.now > START + SECONDS / 2 and not cluster.away_since:
            cluster.interrupt_api_server(rng.choice([4, 40]))


def revisions(records):
    engine = Engine(POLICY)
    return [msgspec.to_builtins(engine.apply(record)) for record in records]


@pytest.mark.parametrize("seed", range(3))
def test_skipping_what_is_unchanged_or_at_rest_changes_no_revision(monkeypatch, seed):
    cluster, rng = Cluster(replicas=2), random.Random(seed)
    for _ in range(50):
        cluster.at(rng.uniform(10, SECONDS), happen, cluster, rng)
    records = [cluster.run_until(START + second) for second in range(2, SECONDS + 300, 2)]
    quick = revisions(records)

    for detector in Detectors().all():
        monkeypatch.setattr(type(detector), "is_at_rest", lambda *_: False)
    monkeypatch.setattr(Detectors, "wake_all", lambda detectors: detectors.awake.update(Detectors.__struct_fields__))
    monkeypatch.setattr(failed_scheduling, "time_to_recheck", lambda *_: 0.0)
    monkeypatch.setattr(failed_scheduling, "time_to_report", lambda *_: 0.0)
    monkeypatch.setattr(failed_scheduling.FailedSchedulingDetector, "_is_unchanged", lambda *_: False)
    monkeypatch.setattr(GroupTracker, "_groups_to_count", lambda tracker, _: list(tracker.groups.values()))
    monkeypatch.setattr(Ledger, "_stands_alone_unchanged", lambda *_: False)
    monkeypatch.setattr(Ledger, "_took_the_same", lambda *_: False)
    monkeypatch.setattr(Ledger, "_is_any_unpublished", lambda *_: True)
    monkeypatch.setattr(Overflow, "was_limited_by", lambda *_, **__: False)
    assert quick == revisions(records)
    assert len({each["kind"] for batch in quick for each in batch}) >= 4
