"""`python -m tests.web.screenshots FOLDER`: each view of a simulated fleet, light, dark, on a phone and printed."""

import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from schedwatch.views.html import html_report
from tests.web.busy_fleet import API_OUTAGE, CROWDED, DEAD, LOST_ZONE, NO_LABEL, play_busy_fleet
from tests.web.support import Site, launch_chromium

LOOKS = {
    "light": {"viewport": {"width": 1100, "height": 600}},
    "dark": {"viewport": {"width": 1100, "height": 600}, "color_scheme": "dark"},
    "phone": {"viewport": {"width": 375, "height": 700}},
    "phone-dark": {"viewport": {"width": 375, "height": 700}, "color_scheme": "dark"},
}


def views_of(site, folder):
    def first(cluster, place=0):
        incident = next(each for each in site.board.incidents() if each.root.cluster == cluster)
        return f"?incident={incident.diagnoses[place].id}"

    in_report = [each for each in site.board.incidents() if each.root.cluster in (LOST_ZONE, API_OUTAGE, NO_LABEL)]
    (report := folder / "report.html").write_text(html_report([d for each in in_report for d in each.diagnoses], ""))
    addresses = {
        "fleet": "",
        "filtered": "?q=region%3Deu",
        "crowded-cluster": f"?cluster={CROWDED}",
        "member-cluster": "?cluster=prod-eu-1",
        "dead-scheduler": first(DEAD),
        "lost-zone": first(LOST_ZONE),
        "lost-zone-cluster": f"?cluster={LOST_ZONE}",
        "lost-zone-workload": first(LOST_ZONE, 1),
        "no-node-fits": first(NO_LABEL),
        "fleet-incident": first(None),
        "fleet-incidents": "?fleet_incidents",
        "waits": "?waits",
        "waits-of-a-namespace": f"?waits&cluster={DEAD}&namespace=shop",
        "runbook": "?runbook=leader_election&cause=no_leader",
    }
    return {name: site.url + address for name, address in addresses.items()} | {"report": report.as_uri()}


def draw_for_the_manual(browser, views, folder):
    """The pictures in docs/images."""
    page = browser.new_page(viewport={"width": 1100, "height": 800})
    for name in ("fleet", "lost-zone"):
        page.goto(views[name])
        page.screenshot(path=folder / f"{name}.png")


def main(folder):
    with Site() as site, sync_playwright() as playwright:
        play_busy_fleet(site.board)
        views, browser = views_of(site, folder), launch_chromium(playwright)
        for look, options in LOOKS.items():
            page = browser.new_page(**options)
            for name, url in views.items():
                page.goto(url)
                page.screenshot(path=folder / f"{name}-{look}.png", full_page=True)
            if look == "dark":
                page.pdf(path=folder / "report.pdf")
        draw_for_the_manual(browser, views, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
