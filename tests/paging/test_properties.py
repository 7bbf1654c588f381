"""What must hold of who is paged, on seeded mixes of faults, with the real labels and the shipped routes."""

import random
from collections import defaultdict

import pytest
from msgspec import structs

from connectors.sinks.alerts import alert_labels
from pipeline.kinds.registry import CATALOG
from pipeline.model.impact import IMPACT_RANK
from tests.simulation import happenings as life
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.simulation.fleet import Fleet
from tests.simulation.routes import Route, route_of

SEEDS = range(6)
LIMIT = 3


def alone(diagnosis):
    """The route that it would have with no cause, no fleet and no limit."""
    return route_of(alert_labels(structs.replace(diagnosis, alerting=True)))


def check_a_mix(seed, count):
    """The same things happen to each cluster."""
    clusters = [life.eventful(Cluster(f"c{index}"), random.Random(seed), 40, 400) for index in range(count)]
    fleet, peaks, most = Fleet(*clusters, alert_limit=LIMIT, autoscaler_hold=120), {}, 0
    for _ in range(300):
        firing = [each for each in fleet.run(2).latest.values() if each.state == "firing" and each.severity != "info"]
        for each in firing:
            # A lost lease leaves its alert to the lack of a leader, which is its consequence.
            assert each.cause == "lease_lost" or fleet.route_for(each) >= alone(each), (fleet.elapsed, each)
            assert IMPACT_RANK[each.impact_label] >= peaks.get(each.id, 0), (fleet.elapsed, each)
            peaks[each.id] = IMPACT_RANK[each.impact_label]
        limited = [each for each in firing if each.alerting and CATALOG.kind_of(each).is_limited]
        for name in {each.cluster for each in limited if each.kind != "fleet_spread"} - {None}:
            most = max(most, sum(each.cluster == name for each in limited))
        assert sum(each.kind == "fleet_incident" for each in limited) <= LIMIT, fleet.elapsed
    return most


@pytest.mark.parametrize(("seed", "clusters"), [*((seed, 1) for seed in SEEDS), (6, 3), (9, 3)])
def test_what_needs_someone_keeps_its_route_and_workload_alerts_keep_the_limit(seed, clusters):
    assert check_a_mix(seed, clusters) == LIMIT


def lost_nodes(cluster, waiting):
    outage = life.lose(cluster)
    for pods in waiting:
        cluster.after(2, life.check, cluster, pods, outage)


def declined(word):
    return lambda cluster, waiting: [cluster.after(5, cluster.report, pods.pods[0], *word) for pods in waiting]


def preempted(cluster, waiting):
    for pods in waiting:
        life.evict(cluster, pods.pods[0].workload.name)


def routes(seed, explain, count):
    rng = random.Random(seed)
    impacts = rng.choices([None, *life.IMPACTS], k=rng.randint(1, 6))
    clusters = [Cluster(f"c{index}") for index in range(count)]
    fleet = Fleet(*clusters, alert_limit=LIMIT).run(20)
    for cluster in clusters:
        waiting = [life.stuck(cluster, f"app{index}x", impact) for index, impact in enumerate(impacts)]
        if explain:
            explain(cluster, waiting)
    own = [each for each in fleet.run(50).found("failed_scheduling") if each.cluster == "c0"]
    assert all(bool(each.caused_by) == bool(explain) for each in own)
    expected = {"down": Route.PAGERDUTY, "rollout": Route.SLACK_LATER}
    return [(fleet.route_for(each), expected.get(impacts[int(each.subject.name[3])], Route.SLACK)) for each in own]


@pytest.mark.parametrize("clusters", [1, 3])
@pytest.mark.parametrize("explain", [None, lost_nodes, declined(life.AT_MAXIMUM), declined(life.NO_POOL), preempted])
def test_explaining_a_problem_or_its_spreading_never_lowers_its_route(explain, clusters):
    for seed in SEEDS:
        found = routes(seed, explain, clusters)
        assert found
        assert all(route >= least for route, least in found), (seed, found)
        assert max(route for route, _ in found) == max(least for _, least in found), (seed, found)


def with_lagging_watches(records, rng):
    """Each watch delivers in order, and at times one record late. The count of pending pods lags with their watch."""
    late, counted = defaultdict(list), None
    for record in records:
        lagging = {source for source in ("pods", "events", "api", "claims", "nodes") if rng.random() < 0.4}
        *parts, heartbeat = record.parts
        due, late = late, defaultdict(list)
        for part in parts:
            (late if part.source in lagging else due)[part.source].append(part)
        beat = heartbeat
        if "pods" in lagging:
            # A watch that is still catching up after an outage vouches for nothing.
            covers = [stream for stream in heartbeat.covers if stream != "pods" or counted is not None]
            beat = structs.replace(heartbeat, pending=counted or {}, covers=covers)
        counted = heartbeat.pending if "pods" in heartbeat.covers else None
        watches = rng.sample(list(due.values()), len(due))
        yield structs.replace(record, parts=[*(part for watch in watches for part in watch), beat])


def final_diagnoses(records):
    fleet = Fleet(alert_limit=100)
    for record in records:
        fleet.take(fleet.engine.apply(record))
    kinds = {each.id: each.kind for each in fleet.latest.values()}
    outcomes = (
        (each.kind, each.cause, each.subject.name, each.resolution, each.alerting, kinds.get(each.caused_by))
        for each in fleet.latest.values()
    )
    return sorted(map(repr, outcomes))


def reordered(seed):
    cluster = life.eventful(Cluster(), random.Random(seed), 25, 400)
    cluster.at(10, life.stuck, cluster, "steady", "down", lines.NO_VOLUME)
    records = [cluster.run_until(START + second) for second in range(2, 700, 2)]
    return final_diagnoses(records), final_diagnoses(with_lagging_watches(records, random.Random(seed)))


@pytest.mark.parametrize("seed", SEEDS)
def test_reordering_within_the_watches_lag_changes_no_final_diagnosis(seed):
    in_order, lagging = reordered(seed)
    assert in_order
    assert lagging == in_order
