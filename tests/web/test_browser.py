"""The page and the report in headless Chromium."""

import re
import shutil
import subprocess

import msgspec
import pytest
from playwright.sync_api import expect

from pipeline.model.diagnosis import Diagnosis
from pipeline.model.digest import ClusterProfile
from tests.commands.running import RECORDED, run
from tests.services.cache import require
from tests.sinks.support import firing, resolved
from tests.web.support import MARKUP, Site, objects_with_markup, play

pytestmark = pytest.mark.browser

# Without its spaces: a heading, the time of an incident or of a piece of evidence, or the axis of a timeline.
HEADING = re.compile(r"Cluster\S+|FIX.*|EVIDENCE|WHATFOLLOWED|.*·(since)?[\d:-]+UTC.*|UTC[\d:]+|was.*|Anyoneof.*")


def open_report(tab, folder, *arguments, stdin=b""):
    (path := folder / "report.html").write_text(run("diagnose", *arguments, "--format=html", stdin=stdin).out)
    tab.goto(path.as_uri())
    assert tab.requests_made == [path.as_uri()]


def brightness(tab, style):
    colour = tab.evaluate(f"getComputedStyle(document.body).{style}")
    return sum(map(int, colour.removeprefix("rgb(").removesuffix(")").split(","))) / 3


def last_lines_printed(tab, folder, height):
    tab.pdf(path=folder / "report.pdf", height=height)
    program = require("pdftotext", "Poppler (Debian: poppler-utils)")
    sheets = subprocess.check_output([program, "-layout", folder / "report.pdf", "-"], text=True).split("\f")
    return [sheet.strip().splitlines()[-1] for sheet in sheets if sheet.strip()]


def assert_markup_is_text(tab):
    expect(tab.locator("body")).to_contain_text(MARKUP)
    assert tab.locator("body img, body script, #bold").count() == 0


def test_the_report_has_a_timeline_the_chain_the_evidence_and_the_fix(tab, tmp_path):
    open_report(tab, tmp_path, RECORDED / "no-leader-1.34")
    cause, effect = (tab.locator(".timeline rect").nth(index).bounding_box() for index in (-2, -1))
    assert cause["x"] <= effect["x"] < cause["x"] + cause["width"]
    incident = tab.locator("article.critical")
    expect(incident.locator("h3")).to_contain_text("leader_election/no_leader")
    expect(incident.locator(".chain")).to_contain_text("scheduler_stalled/not_scheduling")
    expect(incident.locator("pre.command").first).to_contain_text("kubectl")
    assert incident.locator("pre:not(.command):visible").count() > 0


def test_the_report_prints_all_its_evidence_in_dark_ink_and_parts_no_heading_from_its_text(tab, tmp_path):
    for case in ("apiserver-outage-1.34", "no-leader-1.34", "missing-label-1.34", "missing-permission-informer-1.34"):
        shutil.copytree(RECORDED / case, tmp_path / "fleet" / case)
    diagnoses = run("diagnose", "--fleet", tmp_path / "fleet", "--format=json").diagnoses
    tab.emulate_media(color_scheme="dark")
    open_report(tab, tmp_path, "--fleet", tmp_path / "fleet")
    tab.emulate_media(media="print")
    assert tab.locator(".evidence pre:visible").count() == sum(len(each["evidence"]) for each in diagnoses) > 20
    assert brightness(tab, "color") < 60

    # On several sizes of paper, so that some heading would fall at the foot of a sheet.
    last_lines = [line for inches in range(6, 12) for line in last_lines_printed(tab, tmp_path, f"{inches}in")]
    assert len(last_lines) > 30
    assert [line for line in last_lines if HEADING.fullmatch(line.replace(" ", ""))] == []


def test_markup_in_a_pods_message_is_text_in_the_report(tab, tmp_path):
    open_report(tab, tmp_path, "-", "--cluster", MARKUP, stdin=objects_with_markup())
    assert_markup_is_text(tab)


def test_markup_is_text_on_every_page_and_nothing_is_loaded_from_elsewhere(tab):
    outcome = run("diagnose", "-", "--cluster", f"{MARKUP}&?#/", "--format=json", stdin=objects_with_markup())
    with Site() as site:
        for diagnosis in outcome.diagnoses:
            site.board.add(msgspec.convert(diagnosis, Diagnosis))
        tab.goto(site.url)
        assert_markup_is_text(tab)
        tab.locator(".tiles a").click()
        expect(tab.locator("h2")).to_have_text(f"{MARKUP}&?#/")
        assert_markup_is_text(tab)
        tab.locator("article h4 a").first.click()
        expect(tab.locator("pre").last).to_contain_text(MARKUP)
        assert_markup_is_text(tab)
        tab.get_by_label("Filter").fill(MARKUP)
        tab.reload()
        expect(tab.get_by_label("Filter")).to_have_value(MARKUP)
    assert all(url.startswith(site.url) for url in tab.requests_made)


def test_the_page_updates_by_itself_behind_a_token_and_says_when_the_server_has_gone(tab):
    diagnosis, token = firing(cluster="east", severity="critical"), "0123456789abcdef"
    with Site(token=token) as site:
        site.board.add_profile(ClusterProfile(cluster="east"))
        tab.goto(site.url.replace("//", f"//me:{token}@"))
        expect(tab.locator(".tiles .healthy")).to_have_text("east")
        tab.locator(".tiles a").focus()

        site.add(diagnosis)
        expect(tab.locator(".tiles .critical")).to_have_text("east")
        expect(tab.locator("#open")).to_contain_text(diagnosis.summary)
        expect(tab.locator(".tiles a")).to_be_focused()
        site.add(resolved(diagnosis))
        expect(tab.locator("#recent")).to_contain_text("recovered")
        tab.get_by_label("Filter").fill("west")
        expect(tab.locator(".tiles a")).to_have_count(0)
        expect(tab.locator("#offline")).to_be_hidden()
    expect(tab.locator("#offline")).to_be_visible()


def test_among_a_thousand_clusters_the_broken_ones_come_first_and_a_filter_finds_any(tab):
    with Site() as site:
        play(site.board, {f"prod-{name}": ("missing-permission-informer-1.34", {}) for name in "xyz"})
        for number in range(1000):
            site.board.add_profile(ClusterProfile(cluster=f"edge-{number:04d}", labels={"region": f"r{number % 100}"}))
        for number in range(900, 1000):
            site.board.add(firing(cluster=f"edge-{number:04d}"))
        tab.goto(site.url)
        expect(tab.locator(".tiles a")).to_have_count(1003)
        assert tab.locator(".tiles a").all_inner_texts()[:4] == ["prod-x", "prod-y", "prod-z", "edge-0900"]
        expect(tab.locator("#open nav")).to_contain_text("1 to 30 of 101")
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")

        tab.get_by_label("Filter").fill("region=r4")
        expect(tab.locator(".tiles a")).to_have_count(10)
        expect(tab.locator("#open article")).to_have_count(1)
        tab.get_by_label("Filter").fill("")
        tab.locator("article", has_text="fleet_incident/rbac_denied").locator("h4 a").click()
        expect(tab.locator(".timeline rect")).to_have_count(4)


def test_it_follows_the_systems_light_or_dark(tab):
    with Site() as site:
        tab.goto(site.url)
        assert brightness(tab, "color") < 60 < 200 < brightness(tab, "backgroundColor")
        tab.emulate_media(color_scheme="dark")
        assert brightness(tab, "backgroundColor") < 60 < 200 < brightness(tab, "color")
