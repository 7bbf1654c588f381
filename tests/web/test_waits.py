"""The chart of waiting pods, and the pages of a namespace and a team, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from pipeline.model.records import LossTrial, Margin, Namespace, PoolUse
from tests.simulation import lines
from tests.simulation.cluster import Cluster
from tests.waits.test_meter import scrape
from tests.web.busy_fleet import FleetOnBoard, show_clusters
from tests.web.support import MARKUP, PHONE, refresh

pytestmark = pytest.mark.browser


@pytest.fixture
def fleet(site):
    """In `east` the scheduler is dead since minute 5. In `west`, ten of a hundred pods waited for 100 s."""
    east, west = Cluster("east"), Cluster("west")
    for cluster in (east, west):
        cluster.send(Namespace(source="namespaces", name="shop", labels={"team": "web"}))
    east.at(300, east.kill, east.replicas[0])
    east.at(302, east.submit, "cart", 6)
    west.at(20, west.submit, "quick", 90)
    west.at(60, lambda: west.after(100, west.make_room, west.submit("slow", 10, lines.NO_CPU)))
    west.at(400, west.submit, "train", 2, lines.NO_MATCH, namespace="ml", labels={"team": MARKUP.replace(",", "")})
    fleet = FleetOnBoard(site.board.add, east, west).run(500)
    show_clusters(site.board, fleet.engine)
    return fleet


def test_the_chart_has_each_cause_and_leads_to_the_incident(tab, site, fleet):
    tab.goto(site.url)
    expect(tab.locator("#waits .heading")).to_contain_text("8 pods wait now")
    expect(tab.locator("#waits .legend [class^=cause-]")).to_have_count(3)
    expect(tab.locator("#waits .mark circle")).to_have_count(3)

    tab.goto(f"{site.url}?cluster=east")
    expect(tab.locator("#waits .legend [class^=cause-]")).to_have_text(re.compile("lead"))
    plot, bar = tab.locator(".plot").bounding_box(), tab.locator(".plot .cause-0").last.bounding_box()
    assert bar["height"] == pytest.approx(plot["height"], rel=0.1)
    assert bar["x"] + bar["width"] == pytest.approx(plot["x"] + plot["width"], abs=2)
    tab.locator("#waits .mark circle").click()
    expect(tab).to_have_url(re.compile(fleet.only("leader_election").id))


def test_a_teams_page_says_what_waits_and_what_is_usual_as_the_api_does(tab, site, fleet):
    tab.goto(site.url)
    tab.get_by_role("link", name="by namespace").click()
    expect(tab.locator("#teams")).to_contain_text("<script>alert(2)</script>")
    tab.get_by_role("link", name="team=web").click()
    expect(tab.locator("#now tbody tr")).to_have_text(
        re.compile(r"shop/cart in east\s*6 pods.*00:05:02.*for 3 min", re.S)
    )
    expect(tab.locator("#usual tbody tr").first.locator("td")).to_have_text(["Day", "100", "1 s", "1 s", "2 min"])
    answer = site.get("api/v1/waits?label=team=web").json()
    assert answer["day"] == answer["week"] == {"pods": 100, "p50": 1, "p90": 1, "p99": 120}
    assert [(each["workload"], each["pods"], each["cause"]) for each in answer["waiting"]] == [
        ("shop/cart", 6, "no_leader")
    ]
    tab.locator("#now td:last-child a").click()
    expect(tab).to_have_url(re.compile(fleet.only("leader_election").id))


def test_a_cluster_that_nobody_follows_is_not_said_to_have_no_waiting_pods(tab, site, fleet):
    tab.goto(f"{site.url}?waits&cluster=east")
    fleet.clusters[0].is_collected = False
    show_clusters(site.board, fleet.run(240).engine)
    refresh(tab)
    expect(tab.locator("#unknown")).to_have_text("What waits now is not known for east.")
    expect(tab.locator("#now")).to_contain_text("No pod is known to wait.")
    slots = site.get("api/v1/waits?cluster=east").json()["slots"]
    assert [(each["unknown"], each["pods"]) for each in (slots[-6], slots[-1])] == [
        (0, {"leader_election/no_leader": 6}),
        (1, {}),
    ]
    assert site.get("api/v1/waits?label=team").status_code == 400
    tab.goto(f"{site.url}?waits&cluster=absent")
    expect(tab.locator("main")).to_contain_text("No collector has followed these pods")


def test_the_margin_is_on_the_page_and_in_the_metrics_until_it_is_out_of_date(tab, site, fleet):
    west, trials = (
        fleet.clusters[1],
        [LossTrial("zone", "a", False, 3, 1, ["shop/web"]), LossTrial("node", "n1", True, new_nodes=2)],
    )
    west.send(
        Margin(
            source="nodes",
            time=west.now,
            valid_until=west.now + 60,
            trials=trials,
            pools=[PoolUse("main", 4, 0.8, 0.5)],
        )
    )
    alerts = len(fleet.alerts)
    show_clusters(site.board, fleet.run(10).engine)
    tab.set_viewport_size(PHONE)
    tab.goto(site.url)
    expect(tab.locator("#margins")).to_contain_text("1 of 1 cluster might lack room")
    tab.locator("#margins a").click()
    expect(tab.locator("#margin .stacked tbody tr")).to_contain_text(
        ["3 pods would wait", "if the autoscaler adds 2 nodes"]
    )
    expect(tab.locator("#pools td")).to_have_text(["main", "4", "80%", "50%"])
    assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert site.get("api/v1/margins").json()["margins"][0]["trials"][0]["pods"] == 3
    assert (scrape(fleet, "schedwatch_margin_waiting_pods", "name"), len(fleet.alerts)) == ({"a": 3}, alerts)
    assert scrape(fleet, "schedwatch_pool_limit_ratio", "pool") == {"main": 0.5}

    show_clusters(site.board, fleet.run(60).engine)
    refresh(tab)
    expect(tab.locator("#margin")).to_have_count(0)
    assert scrape(fleet, "schedwatch_margin_fits", "name") == {}


@pytest.mark.parametrize("address", ["", "?range=day", "?cluster=east", "?waits", "?waits&namespace=shop"])
def test_they_fit_a_phone(tab, site, fleet, address):
    tab.set_viewport_size(PHONE)
    tab.goto(site.url + address)
    expect(tab.locator("#waits, #usual")).to_be_visible()
    assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
