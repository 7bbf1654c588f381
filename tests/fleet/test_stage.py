"""The same problem on several clusters."""

import random

import msgspec
import pytest

from pipeline.fleet.stage import FleetStage, FleetState
from pipeline.model.digest import digest_of
from pipeline.model.policy import FleetPolicy
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.simulation.fleet import Fleet


def fleet_of(count, **thresholds):
    clusters = [Cluster(f"c{index}", labels={"region": "eu" if index < 3 else "us"}) for index in range(count)]
    return clusters, Fleet(*clusters, **thresholds).run(20)


def roll_out_bad_role(cluster, resource="csinodes"):
    cluster.version = "v1.35.0"
    cluster.revoked.add(resource)
    cluster.restart_all()


@pytest.mark.slow
def test_a_slow_rollout_is_one_incident_that_names_its_version_and_ends_with_its_last_member():
    clusters, fleet = fleet_of(8)
    for cluster in clusters[2:7]:
        roll_out_bad_role(cluster)
        fleet.run(600)
    assert [alert.name for alert in fleet.alerts if not alert.is_inhibited] == [
        "rbac_denied/missing_permission",
        "rbac_denied/missing_permission",
        "fleet_incident/rbac_denied",
        "fleet_spread/rbac_denied",
        "fleet_spread/rbac_denied",
    ]
    incident = fleet.only("fleet_incident")
    assert incident.facts["clusters"] == ["c2", "c3", "c4", "c5", "c6"]
    assert incident.facts["common"] == {"scheduler_version": "v1.35.0", "recent_upgrade": True}
    assert set(incident.facts["members"]) == {member.id for member in fleet.found("rbac_denied")}
    assert (incident.cluster, incident.severity) == (None, "critical")

    for cluster in clusters[2:7]:
        assert fleet.only("fleet_incident").state == "firing"
        cluster.revoked.clear()
        cluster.version = "v1.34.3"
        fleet.run(180)
    assert fleet.firing == []
    assert "v1.35.0" in fleet.only("fleet_incident").summary


def test_members_count_if_each_begins_within_the_window_after_another_ended():
    for pause, incidents in ((800, 1), (1000, 0)):
        clusters, fleet = fleet_of(3)
        for cluster in clusters:
            cluster.after(60, cluster.make_room, cluster.submit("web", 1, lines.NO_MATCH))
            fleet.run(60 + pause)
        assert [found.state for found in fleet.found("fleet_incident")] == ["resolved"] * incidents


def test_a_label_can_be_what_sets_them_apart():
    clusters, fleet = fleet_of(6)
    for cluster in clusters[:3]:
        cluster.interrupt_api_server(90)
    incident = fleet.run(60).only("fleet_incident")
    assert (incident.cause, incident.facts["common"]) == ("apiserver_unreachable", {"region": "eu"})
    assert incident.labels == {"region": "eu"}
    assert fleet.run(600).firing == []


def test_it_says_so_when_nothing_sets_them_apart():
    clusters, fleet = fleet_of(6)
    for cluster in clusters[1:4]:
        cluster.submit("web", 1, lines.NO_MATCH)
    incident = fleet.run(60).only("fleet_incident")
    assert incident.facts["common"] == {}
    assert "No version, change or label sets them apart from the 3 other clusters" in incident.summary


def test_problems_that_are_merely_alike_or_harmless_are_no_incident():
    clusters, fleet = fleet_of(4)
    for cluster in clusters:
        cluster.submit(f"app-of-{cluster.name}", 1, lines.NO_CPU)
        cluster.interrupt_api_server(4)
    fleet.run(120)
    for cluster, resource in zip(clusters, ("csinodes", "csinodes", "statefulsets", "services"), strict=True):
        roll_out_bad_role(cluster, resource)
    fleet.run(300)
    assert len(fleet.firing) == 8
    assert fleet.found("fleet_incident") == []


def test_the_number_of_clusters_is_a_setting():
    clusters, fleet = fleet_of(2, fleet_clusters=2)
    for cluster in clusters:
        cluster.submit("web", 1, lines.NO_MATCH)
    assert "no healthy cluster" in fleet.run(60).only("fleet_incident").summary


def test_order_repeats_and_restarts_do_not_change_the_outcome():
    clusters, fleet = fleet_of(6)
    revisions = []
    fleet.take = revisions.extend
    for cluster in clusters[:4]:
        cluster.after(1200, cluster.make_room, cluster.submit("web", 1, lines.NO_MATCH))
        fleet.run(400)
    fleet.run(1500)
    wanted = [found for found in revisions if found.kind == "fleet_incident"][-1]
    for seed in range(20):
        digests = list(filter(None, map(digest_of, revisions))) * 2
        random.Random(seed).shuffle(digests)
        state, latest = FleetState(), {}
        for item in [*fleet.engine.profiles(), *digests]:
            stage = FleetStage(FleetPolicy(), msgspec.json.decode(msgspec.json.encode(state), type=FleetState))
            latest |= {found.id: found for found in stage.apply(item)}
            state = stage.state
        (found,) = (found for found in latest.values() if not found.superseded_by)
        assert (found.state, found.started_at, found.ended_at) == ("resolved", wanted.started_at, wanted.ended_at)
        assert found.facts == wanted.facts


def test_the_watchdog_is_revised_by_ticks_alone_and_only_in_the_stream():
    stream, local = FleetStage(FleetPolicy(), with_watchdog=True), FleetStage(FleetPolicy())
    revisions = [found.revision for second in range(0, 90, 5) for found in stream.tick(START + second)]
    assert revisions == [revisions[0], revisions[0] + 1, revisions[0] + 2]
    assert local.tick(START) == []
