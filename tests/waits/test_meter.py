"""Every pod's wait is counted once, and charged to its root cause."""

import pytest
from msgspec import structs
from prometheus_client import generate_latest
from prometheus_client.openmetrics.exposition import generate_latest as open_metrics
from prometheus_client.parser import text_string_to_metric_families

from connectors.sinks.wait_metrics import WaitCollector
from pipeline.engine import EngineState, LocalEngine
from pipeline.model.policy import FleetPolicy
from pipeline.model.records import Listing, Namespace, PoolCheck, Record
from pipeline.stream.snapshot import StateSnapshot, decode_snapshot, encode_snapshot
from pipeline.waits import meter
from tests.simulation import happenings, lines
from tests.simulation.cluster import START, Cluster

PLACED, DELETED = "schedwatch_pod_wait_seconds", "schedwatch_deleted_pod_wait_seconds"
CHARGED, WAITING = "schedwatch_pod_waiting_seconds_total", "schedwatch_waiting_pods"
WEBHOOK = (
    'Error creating: Internal error occurred: failed calling webhook "check.example.com": failed to call webhook: '
    'Post "https://check.policy.svc:443/validate": no endpoints available for service "check"'
)


def scrape(fleet, name, by="cause"):
    """The sums of a metric that are not 0, by one label."""
    sums = {}
    for sample in samples(fleet, name):
        sums[sample.labels.get(by)] = sums.get(sample.labels.get(by), 0) + sample.value
    return {key: value for key, value in sums.items() if value}


def samples(fleet, name):
    families = text_string_to_metric_families(generate_latest(WaitCollector(fleet.engine.wait_samples)).decode())
    return [sample for family in families for sample in family.samples if sample.name == name]


def about(seconds, pods=1):
    return pytest.approx(seconds * pods, abs=4 * pods)


def test_pods_count_whether_they_are_placed_at_once_or_late_or_deleted_or_still_wait(cluster, fleet):
    cluster.submit("quick", 7)
    cluster.after(100, cluster.make_room, cluster.submit("late", 3, lines.NO_CPU))
    cluster.after(60, cluster.delete, cluster.submit("given-up", 2, lines.NO_MATCH, namespace="ml"))
    cluster.submit("stuck", 4, lines.CORDONED, namespace="ml")
    fleet.run(200)
    assert scrape(fleet, f"{PLACED}_count") == {"none": 7, "insufficient_resources": 3}
    assert scrape(fleet, f"{PLACED}_sum")["insufficient_resources"] == about(100, 3)
    assert scrape(fleet, f"{DELETED}_sum") == {"node_selector": 120}
    assert scrape(fleet, WAITING) == {"cordoned": 4}
    assert scrape(fleet, CHARGED)["cordoned"] == about(200, 4)
    assert scrape(fleet, "schedwatch_longest_wait_seconds", "namespace") == {"ml": about(200)}
    assert scrape(fleet, "schedwatch_overdue_pods", "longer_than") == dict.fromkeys(
        ["1", "5", "15", "30", "60", "120"], 4
    )


def test_all_of_a_wait_behind_a_dead_scheduler_is_charged_to_it_and_links_to_its_trace(cluster, fleet):
    cluster.kill(cluster.replicas[0])
    cluster.submit("web", 5)
    fleet.run(100)
    assert scrape(fleet, CHARGED) == {"no_leader": about(100, 5)}
    assert [each.value for each in samples(fleet, f"{PLACED}_count")] == [0]
    cluster.start(cluster.replicas[0])
    fleet.run(60)
    assert scrape(fleet, f"{PLACED}_count") == {"no_leader": 5}
    assert scrape(fleet, CHARGED) == scrape(fleet, f"{PLACED}_sum")
    (linked,) = (each for each in open_metrics(WaitCollector(fleet.engine.wait_samples)).splitlines() if b" # " in each)
    assert b'le="120.0"' in linked
    assert f'{{trace_id="{fleet.only("leader_election/no_leader").trace_id}"}}'.encode() in linked


def test_a_wait_is_charged_to_the_lost_zone_and_to_the_node_that_is_on_its_way(cluster, fleet):
    happenings.displace(cluster, happenings.lose(cluster), "web")
    scaling = cluster.submit("api", 1, lines.NO_CPU).pods[0]
    cluster.after(4, cluster.send, PoolCheck(source="nodes", time=START + 24, workload=scaling.workload, joining="n9"))
    fleet.run(100)
    assert scrape(fleet, WAITING) == {"not_ready": 2, "scale_up": 1}
    assert scrape(fleet, CHARGED)["not_ready"] == about(100, 2)


def test_a_pod_is_counted_under_the_cause_that_it_waited_for_longest(cluster, fleet):
    pods = cluster.submit("web", 1, lines.NO_MATCH)
    fleet.run(200)
    pods.refusal, pods.judged = lines.NO_CPU, False
    cluster.after(60, cluster.make_room, pods)
    fleet.run(80)
    assert scrape(fleet, CHARGED) == {"node_selector": about(200), "insufficient_resources": about(60)}
    assert scrape(fleet, f"{PLACED}_count") == {"node_selector": 1}


def refuse_creation(cluster, name="web", **fields):
    refusal = {"creation_error": WEBHOOK, "creation_error_since": cluster.now}
    happenings.status(cluster, "Deployment", name, desired=6, missing_pods=6, **refusal, **fields)
    happenings.tell(cluster, "ReplicaSet", f"{name}-7d9c8b6f54", "FailedCreate", WEBHOOK)


def test_the_time_for_which_pods_were_refused_creation_counts(cluster, fleet):
    refuse_creation(cluster)
    cluster.submit("web", 2, lines.NO_MATCH)
    assert scrape(fleet.run(100), WAITING) == {"admission": 6, "node_selector": 2}
    assert scrape(fleet, CHARGED)["admission"] == about(100, 6)


@pytest.mark.parametrize("event_is_first", [True, False])
def test_a_collector_that_is_behind_adds_nothing_to_a_wait(cluster, fleet, event_is_first):
    pods = cluster.submit("web")
    cluster.pending.remove(pods)
    told = [
        lambda: cluster.send(structs.replace(pods.pods[0], state="bound", time=cluster.now)),
        lambda: happenings.tell(cluster, "Pod", pods.pods[0].name, "Scheduled", "", age=cluster.now - START - 21.5),
    ]
    cluster.is_collected = False
    fleet.run(10)
    cluster.is_collected = True
    for tell in told[::-1] if event_is_first else told:
        tell()
        fleet.run(2)
    assert (scrape(fleet.run(10), f"{PLACED}_sum"), scrape(fleet, CHARGED)) == ({"none": 1}, {"none": 1})


def test_a_wait_has_its_namespaces_labels_whenever_those_are_heard_of_and_after_its_deletion(cluster, fleet):
    cluster.submit("web", 1, lines.NO_CPU)
    cluster.send(Namespace(source="namespaces", name="shop", labels={"team": "web"}))
    cluster.after(40, cluster.send, Namespace(source="namespaces", name="shop", gone=True))
    assert scrape(fleet.run(60), CHARGED, "team") == {"web": about(60)}
    assert [each.labels["team"] for each in fleet.alerts] == ["web"]


@pytest.mark.parametrize("on", ["namespace", "pods"])
def test_the_alerts_of_a_webhook_and_a_preemption_have_the_teams_label(cluster, fleet, on):
    team = {"team": "web"}
    cluster.send(Namespace(source="namespaces", name="shop", labels=team if on == "namespace" else {}))
    refuse_creation(cluster, labels=team if on == "pods" else {})
    happenings.status(cluster, "Deployment", "victim", desired=1, labels=team if on == "pods" else {})
    happenings.evict(cluster, "victim")
    fleet.run(60)
    assert [fleet.only(kind).labels for kind in ("pods_not_created", "preemption")] == [team, team]
    assert scrape(fleet, WAITING, "team") == {"web": 6}


def test_what_a_collector_repeats_and_a_restored_engine_count_no_pod_twice(cluster, fleet):
    cluster.submit("quick", 7)
    cluster.after(10, cluster.make_room, cluster.submit("late", 3, lines.NO_CPU))
    records = [cluster.run_until(START + second) for second in range(22, 40, 2)]
    for record in [*records, *records]:
        stored = decode_snapshot(encode_snapshot(StateSnapshot(0, fleet.engine.state)), EngineState)
        fleet.engine = LocalEngine(FleetPolicy(), stored.state)
        fleet.engine.apply(record)
    assert (sum(scrape(fleet, f"{PLACED}_count").values()), scrape(fleet, WAITING)) == (10, {})


def test_while_no_collector_reports_the_gauges_are_absent_and_no_time_is_charged(cluster, fleet):
    vanishing = cluster.submit("vanishing", 2, lines.NO_MATCH)
    staying = cluster.submit("staying", 1, lines.NO_CPU)
    fleet.run(60)
    before, cluster.is_collected = scrape(fleet, CHARGED), False
    fleet.run(300)
    assert (samples(fleet, WAITING), scrape(fleet, CHARGED)) == ([], before)
    assert fleet.engine.wait_reports()[0].gaps == [(START + 80, None)]

    cluster.pending.remove(vanishing)
    cluster.send(Listing(source="pods", kind="Pod", time=cluster.now, keys=[staying.pods[0].ref.key]))
    cluster.is_collected = True
    fleet.run(10)
    # The pod that is still there has waited all along.
    assert scrape(fleet, CHARGED) == before | {"insufficient_resources": about(370)}
    assert (scrape(fleet, WAITING), scrape(fleet, f"{PLACED}_count")) == ({"insufficient_resources": 1}, {})
    assert fleet.engine.wait_reports()[0].gaps == [(START + 80, START + 382)]


def test_saved_input_and_another_shippers_pods_are_not_counted(cluster, fleet):
    pod = structs.replace(Cluster().submit("web").pods[0], state="bound")
    fleet.engine.apply(Record(cluster="alpha", parts=[pod]))
    fleet.engine.apply(Record(cluster="alpha", parts=[structs.replace(pod, source="topic")], collector="relay"))
    assert scrape(fleet, f"{PLACED}_count") == {}


def test_series_are_bounded_and_the_rest_is_other(cluster, fleet, monkeypatch):
    for module in ("totals", "samples"):
        monkeypatch.setattr(f"pipeline.waits.{module}.MOST_SERIES", 20)
        monkeypatch.setattr(f"pipeline.waits.{module}.MOST_HISTOGRAMS", 10)
    cluster.submit("quick", labels={"team": "t24"})
    fleet.run(10)
    for number in range(25):
        pods = cluster.submit("web", 1, lines.NO_CPU, namespace=f"n{number}", labels={"team": f"t{number}"})
        cluster.after(60, cluster.make_room, pods)
    fleet.run(50)
    assert (len(samples(fleet, WAITING)), scrape(fleet, WAITING, "namespace")["other"]) == (21, 5)
    by_team = scrape(fleet.run(30), f"{PLACED}_count", "team")
    assert (len(by_team), by_team["other"], by_team["t24"]) == (11, 15, 2)


def test_pods_past_the_bound_are_counted_from_the_collectors_sums(cluster, fleet, monkeypatch):
    monkeypatch.setattr(meter, "MOST_PODS", 10)
    cluster.after(100, cluster.make_room, cluster.submit("web", 25, lines.NO_CPU))
    fleet.run(90)
    assert scrape(fleet, WAITING) == {"insufficient_resources": 25}
    fleet.run(30)
    assert scrape(fleet, f"{PLACED}_count") == {"insufficient_resources": 25}
    assert scrape(fleet, CHARGED) == {"insufficient_resources": about(100, 25)}


def test_a_retired_cluster_takes_its_series_with_it(cluster, fleet):
    cluster.submit("web", 2)
    assert scrape(fleet.run(10), f"{PLACED}_count", "cluster") == {"alpha": 2}
    fleet.engine = LocalEngine(FleetPolicy(retired=frozenset({"alpha"})), fleet.engine.state)
    assert fleet.run(10).engine.wait_samples() == []


def test_a_passed_label_cannot_stand_in_for_one_of_the_metrics_own(cluster, fleet):
    cluster.submit("web", 1, labels={"le": "1", "cause": "mine", "example.com/team": "a"})
    (sample,) = samples(fleet.run(10), f"{PLACED}_count")
    passed = {"exported_le": "1", "exported_cause": "mine", "example_com_team": "a"}
    assert sample.labels == {"cluster": "alpha", "cause": "none"} | passed
