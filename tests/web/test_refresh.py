"""The page stays true while it is read, and what is read stays in its place."""

import re

import pytest
from playwright.sync_api import expect

from pipeline.model.digest import ClusterProfile
from tests.sinks.support import at, consequence, firing, resolved, revised
from tests.web.support import Site, refresh

pytestmark = pytest.mark.browser

CRITICAL = {"severity": "critical", "peak_severity": "critical"}


def selection(tab):
    return tab.evaluate("getSelection().toString().trim()")


def test_a_selected_fix_stays_selected_while_the_page_goes_on_updating(tab, site):
    site.add(diagnosis := firing())
    tab.goto(f"{site.url}?incident={diagnosis.id}")
    tab.locator("pre.command").click()
    assert selection(tab) == diagnosis.fixes[0].command

    site.add(resolved(diagnosis), firing(**CRITICAL))
    site.warning = "No worker has been heard from."
    expect(tab.locator(".opening")).to_contain_text("recovered")
    expect(tab.locator("#health")).to_contain_text("1 critical")
    expect(tab.locator("#warning")).to_be_in_viewport()
    assert selection(tab) == diagnosis.fixes[0].command


def test_a_selection_survives_a_new_count_in_its_sentence_and_a_new_order_of_the_cards(tab, site):
    first, second = (
        firing(cluster="a", started_at=at(-5)),
        firing(cluster="b", summary="2 pods of shop/cart fit nowhere."),
    )
    site.add(first, second)
    tab.goto(site.url)
    tab.get_by_text(second.summary).evaluate("p => getSelection().setBaseAndExtent(p.firstChild, 10, p.firstChild, 19)")
    site.add(revised(second, summary="120 pods of shop/cart fit nowhere.", started_at=at(-9)))
    refresh(tab)
    expect(tab.locator("#open article").first).to_contain_text("120 pods")
    assert selection(tab) == "shop/cart"


@pytest.mark.parametrize("change", ["new incident above", "incident above ends", "warning appears"])
def test_what_is_being_read_does_not_move(tab, site, change):
    site.add(above := firing(cluster="above", **CRITICAL), *(firing() for _ in range(20)))
    tab.goto(site.url)
    card = tab.locator("#open article").nth(10)
    card = tab.locator(f"#{card.get_attribute('id')}")
    card.evaluate("card => card.scrollIntoView({block: 'center'})")
    before, height = card.bounding_box()["y"], tab.evaluate("document.body.scrollHeight")

    if change == "warning appears":
        site.warning = "No worker has been heard from."
    else:
        site.add(firing(**CRITICAL) if change == "new incident above" else resolved(above))
    refresh(tab)
    assert tab.evaluate("document.body.scrollHeight") != height
    assert card.bounding_box()["y"] == pytest.approx(before, abs=1)


def test_at_the_top_a_new_critical_incident_comes_into_view(tab, site):
    site.add(*(firing() for _ in range(20)))
    tab.goto(site.url)
    site.add(worst := firing(**CRITICAL))
    expect(tab.locator(f"#incident-{worst.id}")).to_be_in_viewport(ratio=1)
    assert tab.evaluate("scrollY") == 0


def test_the_focus_follows_an_incident_as_it_escalates_and_ends(tab, site):
    site.add(*(firing() for _ in range(3)), diagnosis := firing())
    tab.goto(site.url)
    link = tab.locator(f"#incident-{diagnosis.id} h4 a")
    link.focus()
    for revision, place in ((revised(diagnosis, **CRITICAL), "#open .critical"), (resolved(diagnosis), "#recent")):
        site.add(revision)
        refresh(tab)
        expect(tab.locator(f"{place} #incident-{diagnosis.id} h4 a")).to_be_focused()


def test_opened_evidence_and_its_focus_stay_with_their_consequence_when_an_earlier_one_appears(tab, site):
    root = firing(kind="leader_election", cause="no_leader")
    effect = consequence(root, kind="scheduler_stalled", cause="not_scheduling")
    site.add(root, effect)
    tab.goto(f"{site.url}?incident={root.id}")
    tab.locator("summary").press("Enter")
    site.add(consequence(root, kind="scheduler_cache", started_at=at(-9)))
    refresh(tab)
    assert tab.locator("details").evaluate_all("all => all.map(each => each.open)") == [False, True]
    expect(tab.locator("summary").last).to_be_focused()


def test_the_offline_warning_has_a_time_stays_in_view_and_goes_when_the_server_is_back(tab, site):
    site.add(*(firing() for _ in range(20)))
    tab.clock.set_fixed_time("2030-01-02T03:04:05Z")
    tab.goto(site.url)
    tab.evaluate("scrollTo(0, 1500)")
    tab.route("**/*", lambda route: route.fulfill(status=502, body="Bad gateway"))
    tab.clock.set_fixed_time("2030-01-02T03:09:00Z")
    expect(tab.locator("#offline")).to_contain_text("2030-01-02 03:04:05 UTC")
    expect(tab.locator("#offline")).to_be_in_viewport(ratio=1)
    expect(tab).to_have_title("(offline) (20) schedwatch")
    tab.unroute("**/*")
    expect(tab.locator("#offline")).to_be_hidden()
    expect(tab).to_have_title("(20) schedwatch")


def test_a_link_that_is_ahead_of_the_page_turns_into_its_incident(tab, site):
    diagnosis = firing()
    tab.goto(f"{site.url}?incident={diagnosis.id}")
    site.add(diagnosis)
    expect(tab.locator(".summary")).to_have_text(diagnosis.summary)


@pytest.mark.parametrize("token", [None, "0123456789abcdef"])
def test_back_returns_to_the_incident_on_which_a_search_began(tab, token):
    with Site(token=token) as site:
        site.add(diagnosis := firing(cluster="east"))
        site.board.add_profile(ClusterProfile(cluster="west"))
        tab.goto(site.url.replace("//", f"//me:{token}@") if token else site.url)
        tab.locator("article h4 a").click()
        tab.get_by_label("Filter").press_sequentially("west")
        expect(tab.locator(".tiles a")).to_have_text(["west"])
        tab.go_back()
        expect(tab).to_have_url(re.compile(f"incident={diagnosis.id}"))
        expect(tab.locator(".summary")).to_have_text(diagnosis.summary)
        expect(tab.get_by_label("Filter")).to_have_value("")
        tab.go_forward()
        expect(tab.locator(".tiles a")).to_have_text(["west"])
