"""A post-mortem can be written from a report that was made afterwards."""

import json
import re
import shutil

import pytest

from schedwatch.views import story
from schedwatch.views.incidents import group_incidents
from tests.commands.running import RECORDED, run
from tests.kinds.test_pools import event, lease, node, pod
from tests.simulation import happenings, lines
from tests.simulation.cluster import START, Cluster
from tests.simulation.fleet import Fleet
from tests.simulation.tenant import stamp

ZONE = "topology.kubernetes.io/zone"
LOST, BACK = START + 100, START + 206


def waited(team, since, until, on):
    name = pod(team)["metadata"]["name"]
    said = [
        ("FailedScheduling", "0/4 nodes are available: 2 Insufficient cpu, 2 node(s) had untolerated taint(s).", since),
        ("Scheduled", f"Successfully assigned {team}/{name} to {on}", until),
    ]
    return [event(f"Pod/{name}", *each, namespace=team) for each in said]


def after_a_lost_zone(*waits, with_nodes=True):
    nodes = [node(name, labels={ZONE: f"eu-{name[0]}"}) for name in ("a1", "a2", "b1", "b2")]
    items = [lease("kube-scheduler", START + 600), *waits, *nodes * with_nodes]
    for each in nodes[2:]:
        name, each["status"]["conditions"][0]["lastTransitionTime"] = each["metadata"]["name"], stamp(BACK)
        for reason, time in (("NodeNotReady", LOST), ("NodeReady", BACK)):
            items.append(event(f"Node/{name}", reason, f"Node {name} status is now: {reason}", time, "default"))
    return json.dumps({"kind": "List", "items": items}).encode()


@pytest.mark.parametrize("with_nodes", [True, False])
def test_a_zone_that_came_back_explains_those_that_waited_for_it_and_no_other(with_nodes):
    waits = [*waited("shop", LOST + 5, BACK + 1, "b1"), *waited("early", LOST - 90, BACK + 1, "b2")]
    saved = after_a_lost_zone(*waits, *waited("elsewhere", LOST + 5, LOST + 50, "a1"), with_nodes=with_nodes)
    outcome = run("diagnose", "-", "--format=json", stdin=saved)
    zone = outcome.only("nodes_unavailable")
    assert (zone["resolution"], zone["peak_severity"], zone["ended_at"]) == (
        "recovered",
        "critical",
        stamp(BACK)[:19] + "Z",
    )
    assert ("All 2 nodes of zone eu-b" if with_nodes else "2 of 4 nodes (b1 and b2)") in zone["summary"]
    assert [each["subject"]["namespace"] for each in outcome.diagnoses if each["caused_by"]] == ["shop"]
    report = run("diagnose", "-", "--format=markdown", stdin=saved).out
    assert re.search(r"b1 and b2 became not ready\n.*began\n.*recovered\n", report)
    assert re.search(r"`shop/app`: from .*, for 10[23] s, recovered", report)
    assert "The input ends at 2026-03-02 00:10:00 UTC." in report


@pytest.mark.parametrize("waits", [[], waited("shop", BACK - 3, BACK + 1, "b1")], ids=["nobody", "briefly"])
def test_nodes_that_came_back_before_anybody_was_needed_stay_quiet(waits):
    outcome = run("diagnose", "-", "--format=json", stdin=after_a_lost_zone(*waits))
    assert {each["peak_severity"] for each in outcome.diagnoses} <= {"info"}


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_a_firing_incident_has_lasted_until_the_input_ends(form):
    report = re.sub("<[^>]*>", "", run("diagnose", RECORDED / "zone-lost-1.34", f"--format={form}").out)
    assert re.search(r"since [-\d :]+ UTC, for \d+ s so far", report)
    assert re.search(r"The\s+input\s+ends\s+at\s+2026", report)


@pytest.mark.parametrize(("form", "heading"), [("markdown", "## Contents"), ("html", "<h2>Contents")])
def test_only_a_fleets_report_has_contents(tmp_path, form, heading):
    for case in ("no-leader-1.34", "zone-lost-1.34"):
        shutil.copytree(RECORDED / case, tmp_path / case)
    assert heading in run("diagnose", "--fleet", tmp_path, f"--format={form}").out
    assert heading not in run("diagnose", tmp_path / case, f"--format={form}").out


@pytest.mark.parametrize(("revision", "ending"), [("5f6b7c8d9f", "Replaced"), (None, "Gone")])
def test_a_workload_whose_fix_replaced_its_pods_has_recovered(revision, ending):
    cluster = Cluster()
    fleet, stuck = Fleet(cluster).run(20), cluster.submit("web", 1, lines.NO_CPU)
    fleet.run(60)
    if revision:
        cluster.submit(f"web-{revision}", kind="Job").pods[0].owner_kind = "ReplicaSet"
    fleet.run(4)
    cluster.delete(stuck)
    found = fleet.run(60).only("failed_scheduling")
    assert (found.resolution, ending in found.summary) == ("recovered" if revision else "deleted", True)
    assert found.alerted_at.timestamp() == pytest.approx(START + fleet.alerts[0].at)


def test_an_outage_of_the_api_server_lasts_beyond_the_exit_of_the_scheduler(tmp_path):
    first = [(0, lines.starting("v1.34.3")), (1, lines.SEEKING), (2, lines.ACQUIRED)]
    first += [
        *((second, lines.LOCK_ERROR) for second in range(100, 111, 2)),
        (110, lines.NOT_RENEWED),
        (110, lines.LOST),
    ]
    second = [(205, lines.starting("v1.34.3")), (206, lines.SEEKING), (207, lines.ACQUIRED)]
    (tmp_path / "scheduler.log").write_text("".join(lines.klog(START + at, text, "E") for at, text in first + second))
    assert re.search(r"to [\d:]+ UTC, for 106 s", run("diagnose", tmp_path).out)


def test_a_rollout_that_is_taken_back_has_recovered_and_says_who_waited():
    cluster = Cluster()
    fleet, pods = Fleet(cluster).run(20), happenings.stuck(cluster, "web", "rollout")
    fleet.run(60)
    cluster.delete(pods)
    happenings.status(cluster, "Deployment", "web", desired=3, available=3, has_all_pods=True)
    ended = fleet.run(60).only("failed_scheduling")
    assert (ended.resolution, "Replaced after" in ended.summary) == ("recovered", True)
    (incident,) = group_incidents([ended])
    assert [each.name for each in story.who_waited(incident, {})] == ["shop/web"]
