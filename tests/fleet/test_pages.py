"""A cluster that joins a fleet incident is heard, and many at once are one page."""

from pipeline.fleet.pages import next_page
from pipeline.fleet.stage import FleetStage
from pipeline.model.diagnosis import Subject
from pipeline.model.digest import Digest
from pipeline.model.policy import FleetPolicy
from tests.simulation import happenings as life
from tests.simulation.cluster import START, Cluster
from tests.simulation.fleet import Fleet
from tests.simulation.routes import settings_for


def fleet_with_production():
    development, production = [Cluster(f"dev{index}") for index in range(3)], Cluster("prod")
    return development, production, Fleet(*development, production).run(20)


def digest(index, revision=1, severity="critical", **fields):
    usual = {"scheduler": None, "kind": "apiserver_unreachable", "cause": "refused", "subject": Subject()}
    usual |= {"problem": "down", "firing": True, "started": START, "ended": None, "summary": "Away.", "trace_id": "0"}
    return Digest(id=f"m{index:04}", revision=revision, cluster=f"c{index}", severity=severity, **usual | fields)


def test_production_is_heard_when_it_joins_an_incident_of_development_clusters():
    development, production, fleet = fleet_with_production()
    for cluster in development:
        cluster.interrupt_api_server(3600)
    before = len(fleet.run(600).pages)
    production.labels = {"env": "prod"}
    production.interrupt_api_server(120)
    (page,) = fleet.run(20).pages[before:]
    assert (page.name, page.labels["env"]) == ("fleet_spread/apiserver_unreachable", "prod")
    assert page.diagnosis.summary.startswith("A fleet incident has spread to prod. prod: The API server")
    assert page.diagnosis.caused_by == fleet.only("fleet_incident").id
    # Alertmanager notifies a new group at once, and PagerDuty opens an incident for each group.
    group_by = settings_for(frozenset(page.labels.items()))["group_by"]
    groups = [[each.labels.get(name) for name in group_by] for each in fleet.pages]
    assert groups.count(groups[-1]) == 1
    assert fleet.run(400).only("fleet_spread").state == "resolved"
    assert (fleet.only("fleet_incident").alerting, len(fleet.pages)) == (True, before + 1)


def test_an_incident_that_begins_to_page_needs_no_second_page_and_its_impact_does_not_fall():
    development, production, fleet = fleet_with_production()
    for cluster in development:
        life.stuck(cluster, "web", "degraded")
    assert fleet.run(120).pages == []
    pods = life.stuck(production, "web", "down")
    assert [page.name for page in fleet.run(60).pages] == ["fleet_incident/failed_scheduling"]
    production.make_room(pods)
    alerts = len(fleet.alerts)
    facts = fleet.run(60).only("fleet_incident").facts
    assert (facts["impact"], facts["peak_impact"], len(fleet.alerts)) == ("degraded", "down", alerts)


def test_a_thousand_clusters_at_once_are_one_page():
    stage, revised = FleetStage(FleetPolicy()), []
    for index in range(1000):
        if index % 200 == 0:
            revised += stage.tick(START + index / 40)
        revised += stage.apply(digest(index))
    assert len({each.id for each in revised}) == 1


def test_a_steady_spread_pages_ever_more_rarely_and_leaves_no_cluster_out():
    pages = []
    for second in range(0, 3900, 5):
        next_page(pages, [f"m{index}" for index in range(min(second, 3600) // 20 + 1)], second)
    assert [page.opened for page in pages[:7]] == [0, 20, 80, 200, 380, 620, 920]
    assert (len(pages), sum(len(page.members) for page in pages)) == (16, 181)


def test_a_flood_that_goes_on_is_heard_again_after_two_minutes():
    pages = []
    for second in range(0, 200, 5):
        next_page(pages, [f"m{index}" for index in range(second + 1)], second)
    assert [page.opened for page in pages] == [0, 125]


def test_an_incident_that_was_withdrawn_and_forgotten_comes_back_with_a_higher_revision():
    stage = FleetStage(FleetPolicy())
    stage.tick(START)
    for index in range(3):
        stage.apply(digest(index))
    (withdrawn,) = stage.apply(digest(2, revision=2, is_consequence=True))
    stage.tick(START + 70)
    (again,) = stage.apply(digest(2, revision=3))
    assert (again.id, again.alerting, again.revision > withdrawn.revision) == (withdrawn.id, True, True)


def test_a_member_that_ends_under_an_earlier_cause_stays_in_its_incident():
    stage = FleetStage(FleetPolicy())
    for index in range(3):
        stage.apply(digest(index))
    (incident,) = stage.apply(digest(0, revision=2, firing=False, ended=START + 60, problem="another"))
    assert (incident.state, incident.facts["firing_clusters"]) == ("firing", ["c1", "c2"])


def test_a_cluster_is_heard_though_the_member_that_made_the_incident_page_has_recovered():
    development, production, fleet = fleet_with_production()
    for index, cluster in enumerate(development):
        pods = life.stuck(cluster, "web", "down" if index == 2 else "degraded")
    cluster.after(100, cluster.make_room, pods)
    before = len(fleet.run(600).pages)
    life.stuck(production, "web", "down")
    assert [page.name for page in fleet.run(40).pages[before:]] == ["fleet_spread/failed_scheduling"]
