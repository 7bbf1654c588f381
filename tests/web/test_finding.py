"""The page finds what someone on call looks for, and says what is so, in Chromium."""

import re

import pytest
from msgspec import structs
from playwright.sync_api import expect

from pipeline.engine import LocalEngine
from pipeline.fleet.report import fleet_incident
from pipeline.model.diagnosis import Fix, Subject
from pipeline.model.digest import digest_of
from pipeline.model.policy import FleetPolicy
from pipeline.model.records import Expected, NodeOutage, NodeOutages, Record, WorkloadStatus
from schedwatch.web.runbooks import first_step, runbook_texts
from tests.schema import CAUSES
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.sinks.support import consequence, firing
from tests.web.busy_fleet import FleetOnBoard
from tests.web.support import PHONE, refresh
from tests.web.test_views import DEAD, incident_ids

pytestmark = pytest.mark.browser


@pytest.fixture
def stalled(site):
    """A dead scheduler keeps 120 workloads waiting. Another cluster has a `cart` with a problem of its own."""
    dead, other = Cluster("dead"), Cluster("other")
    dead.at(60, dead.kill, dead.replicas[0])
    for name in [*(f"tenant{number}x" for number in range(119)), "cart"]:
        dead.at(70, dead.submit, name, namespace="shop" if name == "cart" else "rest")
    status = {"source": "deployments", "kind": "Deployment", "namespace": "shop", "name": "cart"}
    dead.at(70, dead.send, WorkloadStatus(**status, desired=1, has_run=True))
    other.at(70, other.submit, "cart", 1, lines.NO_CPU, namespace="elsewhere")
    fleet = FleetOnBoard(site.board.add, dead, other).run(140)
    site.board.show_clusters(fleet.engine.profiles())
    return fleet


def test_every_waiting_workload_is_found_and_the_result_says_what_matched(tab, site, stalled):
    root, pod = stalled.only("leader_election"), stalled.clusters[0].pending[-1].pods[0].name
    for query in ("namespace=shop", f"shop/{pod}", f"pod=shop/{pod}", "namespace=shop workload=cart"):
        tab.goto(f"{site.url}?q={query}")
        assert incident_ids(tab) == [root.id]
        expect(tab.locator(".matched .name")).to_have_text(["shop/cart"])
    for query, count in ((pod, 2), ("workload=cart", 2), (f"id={root.id}", 1), (f"trace_id={root.trace_id}", 1)):
        tab.goto(f"{site.url}?q={query}")
        assert (incident_ids(tab)[0], len(incident_ids(tab))) == (root.id, count)


def test_an_incident_says_how_long_it_has_lasted_and_afterwards_who_was_down(tab, site, stalled):
    tab.goto(f"{site.url}?incident={stalled.only('leader_election').id}")
    expect(tab.locator(".opening").first).to_contain_text(re.compile(r"for 8\d s so far"))
    expect(tab.locator(".figures li")).to_have_text(["120 workloads waiting", "1 down"])
    dead = stalled.clusters[0]
    dead.start(dead.replicas[0])
    stalled.run(120)
    refresh(tab)
    expect(tab.locator(".opening").first).to_contain_text(re.compile(r"recovered · from .* to .* UTC, for \d+ s"))
    expect(tab.locator(".figures li")).to_have_text(["120 workloads waited", "1 was down"])
    expect(tab.locator(".workloads tbody tr").first).to_have_text(re.compile(r"shop/cart\s+[89]\d s\s+was down"))
    expect(tab.locator("#workloads nav")).to_contain_text("1 to 50 of 120 workloads")
    tab.get_by_text("As Markdown").click()
    text = tab.locator("body").inner_text()
    assert re.search(r"began\n.*\n?.*alerted\n(.*\n)*.*: recovered\n", text)
    assert re.search(r"`shop/cart`: from .*, for [89]\d s, was down", text)
    assert text.count("- `rest/") == 119


@pytest.mark.parametrize("is_collected", [True, False])
def test_a_cluster_that_was_never_reached_is_not_healthy(tab, site, is_collected):
    engine, cluster = LocalEngine(FleetPolicy()), Cluster("east", logs=False)
    engine.tick(START)
    engine.apply(Record(cluster="east", parts=[Expected()]))
    cluster.interrupt_api_server(8)
    for seconds, health in ((2, "unknown"), (20, "healthy")):
        if is_collected or health == "healthy":
            engine.apply(cluster.run_until(START + seconds))
        site.board.show_clusters(engine.profiles())
        tab.goto(site.url)
        expect(tab.locator("#health .badge")).to_have_text([f"1 {health}"])


def test_a_refused_login_is_told_from_a_server_that_is_away(tab, site):
    tab.goto(site.url)
    tab.route(site.url, lambda route: route.fulfill(status=401, body="Give the token."))
    refresh(tab)
    expect(tab.locator("#offline")).to_contain_text("refuses your login")


def test_a_cordon_in_an_empty_cluster_claims_no_lack_of_room(tab, site):
    cluster, outage = Cluster(), NodeOutage(key="drained@1", cause="drained", node_count=1, nodes=["a"], since=START)
    cluster.at(5, cluster.send, NodeOutages(source="nodes", time=START + 5, nodes_total=3, outages=[outage]))
    found = FleetOnBoard(site.add, cluster).run(60).only("nodes_unavailable")
    tab.goto(f"{site.url}?incident={found.id}")
    expect(tab.locator("article")).to_contain_text("No pod waits because of it")
    expect(tab.locator("article")).not_to_contain_text("no room")


def test_a_service_that_is_down_leads_the_fleet(tab, site):
    impacts = ("rollout", "new", "degraded", "down")
    site.add(*(diagnoses := [firing(facts={"impact": impact}) for impact in impacts]))
    tab.goto(site.url)
    assert incident_ids(tab) == [each.id for each in reversed(diagnoses)]


def test_what_is_folded_away_opens_and_the_counts_agree(tab, site):
    names = [f"node-{number}" for number in range(50)]
    cause = firing(cluster="east", kind="nodes_unavailable", cause="drained", facts={"nodes": names, "node_count": 50})
    # One workload has waited twice, and some incidents of the cluster are in other groups.
    others = [firing(cluster="east", severity=severity) for severity in ["warning"] * 40 + ["critical", "info"]]
    site.add(cause, consequence(cause), consequence(cause), *others)
    tab.goto(f"{site.url}?incident={cause.id}")
    expect(tab.locator(".figures li")).to_have_text(["1 workload waiting"])
    expect(tab.get_by_text("node-49")).to_be_hidden()
    tab.get_by_text("and 38 more").click()
    expect(tab.get_by_text("node-49")).to_be_visible()
    tab.goto(site.url)
    tab.get_by_text("And 38 more here").click()
    expect(tab.locator("#incidents article")).to_have_count(41)
    expect(tab.locator(f"#incident-{cause.id}")).to_contain_text("(1 workload)")


def test_a_fleet_incident_names_its_zone_in_words_and_has_the_fix_of_its_worst_member(tab, site):
    facts = {"problem": "nodes_unavailable/not_ready topology.kubernetes.io/zone=eu-1a"}
    members = [
        firing(kind="nodes_unavailable", cause="not_ready", subject=Subject("Node", None, name), facts=facts)
        for name in "abc"
    ]
    members[1] = structs.replace(members[1], severity="critical", fixes=[Fix("Bring the zone back.")])
    site.add(*members, fleet := fleet_incident("f" * 16, list(map(digest_of, members)), [], 0))
    tab.goto(f"{site.url}?incident={fleet.id}")
    expect(tab.locator("h3")).to_contain_text("Nodes are down eu-1a")
    expect(tab.locator(".summary")).to_contain_text("the same problem. Nodes are down, in zone eu-1a.")
    expect(tab.locator(".fix").last).to_contain_text("Bring the zone back.")


def test_a_runbook_opens_on_the_first_step_of_the_incidents_cause_on_a_phone(tab, site):
    tab.set_viewport_size(PHONE)
    site.add(diagnosis := firing(**DEAD | {"cause": "flapping"}))
    tab.goto(f"{site.url}?incident={diagnosis.id}")
    tab.get_by_text("Open the runbook").click()
    expect(tab.locator("#first-step").get_by_text("raise leaseDuration")).to_be_in_viewport(ratio=1)
    assert [kind for kind, text in runbook_texts().items() if "facts." in text] == []
    lacking = {kind for kind, causes in CAUSES.items() for cause in causes or () if not first_step(kind, cause)}
    assert lacking == {"watchdog"}


def test_the_first_stop_of_the_keyboard_skips_the_header(tab, site):
    site.add(firing(cluster="east"))
    tab.goto(site.url)
    tab.keyboard.press("Tab")
    expect(tab.get_by_text("Skip to the content")).to_be_in_viewport()
    tab.keyboard.press("Enter")
    tab.keyboard.press("Tab")
    expect(tab.locator("main a").first).to_be_focused()


def test_a_proxys_prefix_works_without_its_closing_slash(tab, site):
    def proxy(route):
        before, prefix, query = route.request.url.partition("/tools/schedwatch")
        return route.fulfill(response=route.fetch(url=f"{before}/{query}")) if prefix else route.abort()

    site.add(diagnosis := firing())
    tab.route("**/*", proxy)
    tab.goto(site.url + "tools/schedwatch")
    tab.locator("article h4 a").click()
    expect(tab.locator("article")).to_have_attribute("id", diagnosis.id)
    expect(tab.locator("header")).to_have_css("position", "sticky")
    tab.get_by_role("link", name="schedwatch", exact=True).click()
    tab.get_by_label("Filter").fill("no such thing")
    expect(tab.locator("#no-match")).to_be_visible()
    tab.get_by_label("Filter").fill("")
    expect(tab.locator("#open")).to_be_visible()
