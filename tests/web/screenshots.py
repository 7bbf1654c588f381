"""`python -m tests.web.screenshots FOLDER`: each view of a made-up fleet with recorded incidents, light and dark."""

import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from schedwatch.views.html import html_report
from tests.web.support import Site, launch_chromium, play

REGIONS = {"eu": 3, "us": 12, "ap": 6}
FAULTS = {
    "prod-eu-1": "missing-permission-informer-1.34",
    "prod-eu-2": "missing-permission-informer-1.34",
    "prod-eu-3": "missing-permission-informer-1.34",
    "prod-us-3": "no-leader-1.34",
    "prod-ap-5": "missing-label-1.34",
    "prod-us-6": "apiserver-outage-1.34",
}


def main(folder):
    clusters = {
        f"prod-{region}-{number}": {"region": region}
        for region, count in REGIONS.items()
        for number in range(1, count + 1)
    }
    with Site() as site, sync_playwright() as playwright:
        play(site.board, {name: (FAULTS.get(name, "cold-start-1.25"), labels) for name, labels in clusters.items()})
        fleet, leaderless, *_ = (each for each in site.board.incidents() if each.root.kind != "rbac_denied")
        diagnoses = [each for incident in site.board.incidents() for each in incident.diagnoses]
        (report := folder / "report.html").write_text(
            html_report([each for each in diagnoses if each.cluster in ("prod-us-6", "prod-ap-5")], "")
        )
        views = {
            "fleet": site.url,
            "cluster": f"{site.url}?cluster=prod-us-6",
            "incident": f"{site.url}?incident={leaderless.root.id}",
            "fleet-incident": f"{site.url}?incident={fleet.root.id}",
            "report": report.as_uri(),
        }
        browser = launch_chromium(playwright)
        for scheme in ("light", "dark"):
            page = browser.new_page(viewport={"width": 1100, "height": 600}, color_scheme=scheme)
            for name, url in views.items():
                page.goto(url)
                page.screenshot(path=folder / f"{name}-{scheme}.png", full_page=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
