"""What each view says, in Chromium."""

import pytest
from playwright.sync_api import expect

from pipeline.model.diagnosis import Fix, Subject
from pipeline.model.digest import ClusterProfile
from pipeline.model.times import to_datetime
from schedwatch.web.runbooks import runbook_texts
from tests.simulation.cluster import START, Cluster
from tests.sinks.support import at, consequence, firing, resolved
from tests.web.busy_fleet import LONG_NAMES, FleetOnBoard
from tests.web.support import PHONE, Site, fleet_incident_of, play, refresh

pytestmark = pytest.mark.browser

CRITICAL = {"severity": "critical", "peak_severity": "critical"}
DEAD = {"kind": "leader_election", "cause": "no_leader", "subject": Subject("Lease", "kube-system", "kube-scheduler")}
# The words of an element that are spread over two lines, though they have no separator to break at.
BROKEN_WORDS = """elements => elements.flatMap(element => {
  const broken = [], walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), range = new Range();
  while (walker.nextNode()) {
    for (const word of walker.currentNode.data.matchAll(/[\\d:]{5,}|[a-z]+/gi)) {
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) broken.push(word[0]);
    }
  }
  return broken;
})"""


def incident_ids(tab):
    return tab.locator("article").evaluate_all("all => all.map(each => each.id.replace('incident-', ''))")


def ids_on_all_pages(tab, section):
    ids = incident_ids(tab)
    while (following := tab.locator(f"{section} [rel=next]")).count():
        tab.goto(following.evaluate("link => link.href"))
        ids += incident_ids(tab)
    return ids


def test_one_crowded_cluster_hides_no_other_and_all_of_it_can_be_reached(tab, site):
    crowd = [firing(cluster="crowded", started_at=at(-100)) for _ in range(60)]
    down = firing(cluster="crowded", facts={"impact": "down"})
    site.add(*crowd, down, other := firing(cluster="other"))
    tab.goto(site.url)
    assert (incident_ids(tab)[0], incident_ids(tab)[3:]) == (down.id, [other.id])
    tab.get_by_text("And 58 more here").click()
    expect(tab.locator("#cluster")).to_be_visible()
    assert sorted(ids_on_all_pages(tab, "#incidents")) == sorted(each.id for each in [*crowd, down])


@pytest.mark.parametrize(("section", "change"), [("#open", lambda each: each), ("#recent", resolved)])
def test_every_cluster_with_an_incident_is_on_one_of_the_pages(tab, site, section, change):
    site.add(*(diagnoses := [change(firing()) for _ in range(35)]))
    tab.goto(site.url + "?q=shop")
    assert sorted(ids_on_all_pages(tab, section)) == sorted(each.id for each in diagnoses)
    assert [site.get(f"?page={page}&recent_page={page}").status_code for page in ("0", "999", "x", "²")] == [200] * 4


def test_a_critical_incident_is_above_a_warning_across_the_fleet(tab, site):
    members = [firing() for _ in range(3)]
    site.add(*members, fleet := fleet_incident_of(members), dead := firing(**DEAD, **CRITICAL))
    tab.goto(site.url)
    assert incident_ids(tab) == [dead.id, fleet.id]


def test_with_a_filter_a_fleet_incident_counts_once_and_names_the_members_that_match(tab, site):
    members = [firing(cluster=name) for name in ("east", "west", "north")]
    site.add(*members, fleet_incident_of(members))
    tab.goto(site.url + "?q=shop")
    expect(tab).to_have_title("(1) schedwatch")
    tab.get_by_label("Filter").fill(members[1].id)
    expect(tab.locator(".members a")).to_have_text(["west"])
    tab.get_by_label("Filter").fill("no such thing")
    expect(tab.locator("main")).to_have_text("Nothing matches “no such thing”. See the whole fleet.")


def test_a_fix_can_be_followed_across_a_fleet_incident(tab, site):
    members = [firing(cluster=name, **DEAD) for name in ("east", "north", "west")]
    stalled = consequence(members[0], kind="scheduler_stalled", cause="not_scheduling")
    site.add(*members, stalled, fleet := fleet_incident_of(members))
    tab.goto(f"{site.url}?incident={fleet.id}")
    expect(tab.locator(".still-affected a")).to_have_text(["east", "north", "west"])
    expect(tab.locator(".still-affected .chain").first).to_contain_text("Led to")

    members[1] = resolved(members[1])
    site.add(members[1], fleet_incident_of(members))
    refresh(tab)
    expect(tab.locator(".still-affected a")).to_have_text(["east", "west"])
    expect(tab.locator(".no-longer-affected a")).to_have_text(["north"])
    expect(tab.locator(".figures")).to_contain_text("2 clusters still affected")
    labels = [text.strip() for text in tab.locator(".timeline a").all_inner_texts()]
    assert (labels[1], "shop/web" in labels[2], labels[3:]) == ("east", True, ["west", "north"])

    tab.goto(f"{site.url}?cluster=east")
    expect(tab.locator(".timeline .subject")).to_have_text(["kube-system/kube-scheduler", "shop/web"])
    tab.get_by_text("Part of a fleet incident").click()
    expect(tab.locator("#place h2")).to_have_text("Across the fleet")


def test_a_member_that_is_worse_than_its_fleet_incident_is_listed_by_itself(tab, site):
    members = [firing() for _ in range(3)]
    site.add(*members, fleet := fleet_incident_of(members), consequence(members[0], **CRITICAL))
    tab.goto(site.url)
    assert incident_ids(tab) == [members[0].id, fleet.id]


def test_the_link_of_a_consequence_that_outlived_its_cause_opens_on_its_own_fix(tab, site):
    cause = resolved(firing(**DEAD, fixes=[]))
    site.add(cause, effect := firing(cluster=cause.cluster, caused_by=cause.id))
    tab.goto(f"{site.url}?incident={effect.id}")
    expect(tab.locator("#cause")).to_contain_text("which has ended")
    expect(tab.locator("pre.command")).to_be_in_viewport()
    expect(tab.locator("article")).to_have_count(2)


def test_a_lost_zone_shows_its_nodes_and_workloads_at_a_glance(tab, site):
    play(site.board, {"east": ("zone-lost-1.34", {})})
    tab.goto(site.url)
    tab.locator("article h4 a").click()
    expect(tab.locator(".figures li")).to_have_text(["2 of 6 nodes unavailable", "8 workloads waiting", "8 degraded"])
    change = "node-885c and node-e409 became not ready, 18:37:51 UTC"
    names = ["topology.kubernetes.io/zone=delta-b", "node-885c", "node-e409", change]
    expect(tab.locator(".facts .name")).to_have_text(names)
    expect(tab.locator(".facts")).to_be_in_viewport(ratio=1)
    expect(tab.locator(".workloads tbody tr")).to_have_count(8)
    expect(tab.locator(".workloads tr", has_text="shop/billing")).to_contain_text("1 of 2")
    tab.locator(".workloads").get_by_text("shop/billing").click()
    expect(tab.locator("#cause")).to_contain_text("Mend that first")
    expect(tab.locator(".node-groups tr", has_text="not ready")).to_contain_text("node-885c")


def test_workloads_that_are_down_lead_the_table_and_all_of_a_large_zone_can_be_reached(tab, site):
    root = firing(kind="nodes_unavailable", cause="not_ready", facts={"stranded": ["db/pg-0"], "stranded_count": 3})
    impacts = ["degraded"] * 60 + ["down"]
    effects = [
        consequence(root, subject=Subject("Deployment", "shop", f"w{n}"), facts={"impact": impact}, started_at=at(n))
        for n, impact in enumerate(impacts)
    ]
    site.add(root, *effects)
    tab.goto(f"{site.url}?incident={root.id}")
    expect(tab.locator(".figures li")).to_have_text(
        ["61 workloads waiting", "1 down", "60 degraded", "3 pods stranded"]
    )
    expect(tab.locator(".facts dd")).to_have_text("db/pg-0 (1 of 3 are named)")
    expect(tab.locator(".workloads tbody tr").first).to_contain_text("shop/w60")
    tab.locator("#workloads").get_by_text("Next").click()
    expect(tab.locator(".workloads tbody tr")).to_have_count(11)


@pytest.mark.parametrize(
    ("case", "kind", "shown"),
    [
        ("silent-waits-1.34", "provisioning_failed", "disk.csi.example.com"),
        ("preempting-1.34", "preemption", "Victims"),
        ("drain-1.34", "nodes_unavailable", "node-e409"),
    ],
)
def test_other_causes_show_their_own_facts(site, case, kind, shown):
    play(site.board, {"east": (case, {})})
    found = [each for incident in site.board.incidents() for each in incident.diagnoses if each.kind == kind]
    facts = [site.get(f"?incident={each.id}").text.partition("<dl")[2].partition("</dl>")[0] for each in found]
    assert any(shown in each for each in facts)


def test_nodes_are_grouped_by_reason_with_the_command_for_the_rest(tab, site):
    groups = [{"reason": f"reason {n}", "count": 400, "nodes": [f"node-{n}-{m}" for m in range(9)]} for n in range(30)]
    site.add(diagnosis := firing(facts={"node_groups": groups, "explain_command": "schedwatch explain shop/web-1"}))
    tab.goto(f"{site.url}?incident={diagnosis.id}")
    expect(tab.locator(".node-groups tr")).to_have_count(12)
    expect(tab.locator(".node-groups tr").first).to_contain_text("node-0-4 (5 of 400 are named)")
    tab.get_by_label("Copy the command that lists every node").click()
    expect(tab.get_by_role("status")).to_have_text("Copied.")
    assert tab.evaluate("navigator.clipboard.readText()") == "schedwatch explain shop/web-1"


def test_the_headline_is_in_words_and_alternatives_are_marked(tab, site):
    fixes = [Fix("Look first."), Fix("Do this.", alternative=True), Fix("Do that.", alternative=True)]
    site.add(diagnosis := firing(**DEAD, fixes=fixes))
    tab.goto(f"{site.url}?incident={diagnosis.id}")
    expect(tab.locator("h3")).to_have_text(
        "No scheduler is leading kube-system/kube-scheduler leader_election/no_leader"
    )
    expect(tab.locator(".fix")).to_have_text(
        ["Look first.", "Alternative 1 of 2: Do this.", "Alternative 2 of 2: Do that."]
    )


def test_the_table_of_changes_dates_an_escalation_when_it_happened(tab, site):
    cluster = Cluster()
    fleet = FleetOnBoard(site.add, cluster).run(60)
    cluster.kill(cluster.leader)
    (alert,) = fleet.run(100).alerts
    tab.goto(f"{site.url}?incident={alert.diagnosis.id}")
    expect(tab.locator(".changes td:last-child")).to_have_text(["began", "alerted, as critical"])
    times = [alert.diagnosis.started_at, to_datetime(START + alert.at)]
    assert (times[1] - times[0]).total_seconds() >= 30
    expect(tab.locator(".changes td:first-child")).to_have_text([f"{time:%F %T} UTC" for time in times])


def test_copy_works_where_the_browser_offers_no_clipboard_as_over_plain_http(tab, site):
    site.add(diagnosis := firing())
    tab.goto(f"{site.url}?incident={diagnosis.id}")
    tab.evaluate("window.held = navigator.clipboard; Object.defineProperty(navigator, 'clipboard', {value: undefined})")
    tab.get_by_label("Copy the command").press("Enter")
    expect(tab.get_by_role("status")).to_have_text("Copied.")
    assert tab.evaluate("held.readText()") == diagnosis.fixes[0].command


@pytest.mark.parametrize("size", [PHONE, {"width": 1100, "height": 640}], ids=["phone", "desktop"])
def test_long_names_are_shown_whole_and_no_word_or_time_is_broken(tab, site, size):
    tab.set_viewport_size(size)
    dead = firing(cluster=LONG_NAMES[0], **DEAD, started_at=at(-200_000))
    site.add(
        dead, consequence(dead, cause="insufficient_resources", subject=Subject("Job", "observability", "collector"))
    )
    for name in LONG_NAMES:
        site.board.add_profile(ClusterProfile(cluster=name))
    for address in ("", f"?cluster={dead.cluster}", f"?incident={dead.id}", "?runbook=failed_scheduling"):
        tab.goto(site.url + address)
        assert tab.locator("main").evaluate_all(BROKEN_WORDS) == []
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert tab.locator(".tiles a").evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")


def test_the_runbook_is_one_click_away_and_every_one_is_served(tab, site):
    site.add(diagnosis := firing(**DEAD))
    tab.goto(f"{site.url}?incident={diagnosis.id}")
    assert tab.get_by_text("Open the trace").count() == 0
    tab.get_by_text("Open the runbook").click()
    expect(tab.locator("#runbook tr", has_text="no_leader").first).to_be_visible()
    assert {site.get(f"?runbook={kind}").status_code for kind in runbook_texts()} == {200}
    assert [site.get(f"?runbook={kind}").status_code for kind in ("", "../settings", "x")] == [200, 404, 404]


@pytest.mark.parametrize(
    ("own", "expected"),
    [("https://own.example/a", "https://own.example/a"), ("javascript:1", "https://wiki.example#failed_scheduling")],
)
def test_a_sites_own_runbooks_and_traces_are_linked_to(tab, own, expected):
    with Site({"runbook_url": "https://wiki.example", "trace_url": "https://jaeger.example/{trace_id}"}) as site:
        site.add(diagnosis := firing(facts={"runbook_url": own}))
        tab.goto(f"{site.url}?incident={diagnosis.id}")
        expect(tab.get_by_text("Open the runbook")).to_have_attribute("href", expected)
        trace = f"https://jaeger.example/{diagnosis.trace_id}"
        expect(tab.get_by_text("Open the trace")).to_have_attribute("href", trace)
