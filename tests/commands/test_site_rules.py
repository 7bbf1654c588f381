"""A site teaches schedwatch the words of its own plugins, in the settings file."""

import json

import pytest
import yaml
from msgspec import convert

from connectors.sinks.alerts import alert_annotations, alert_labels
from connectors.sinks.settings import SinkSettings
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.policy import FleetPolicy, Policy
from pipeline.model.site_rules import SiteRule
from tests.commands.running import run
from tests.schema import validate
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.simulation.fleet import Fleet

LICENCE = {
    "cause": "no_licence",
    "reason": r"no licen[cs]e for \S+",
    "summary": "The licence server has no seat left.",
    "fix": "Ask the tools team for seats.",
    "command": "kubectl get licences",
    "severity": "critical",
    "runbook_url": "https://wiki.example/licences",
}
BROKER = {
    "cause": "broker_down",
    "log": r"seat broker \S+ is gone",
    "summary": "The broker is gone.",
    "fix": "Start it.",
}
REFUSAL = "0/9 nodes are available: 2 no licence for solver, 7 Insufficient cpu."


def diagnose(folder, rules, *entries):
    (folder / "settings.yaml").write_text(yaml.safe_dump({"rules": rules}))
    log = "".join(lines.klog(START + index, entry, "E") for index, entry in enumerate(entries))
    return run("diagnose", "-", "--format=json", "--year=2026", f"--config={folder}/settings.yaml", stdin=log.encode())


def only(outcome):
    (found,) = map(json.loads, outcome.out.splitlines())
    validate(found, site_causes=["no_licence", "broker_down"])
    return convert(found, Diagnosis)


def refusal(message):
    return f'schedule_one.go:1055] "Unable to schedule pod; no fit; waiting" pod="cad/mesh-0" err="{message}"'


@pytest.mark.parametrize("message", [REFUSAL, "running PreFilter plugin Seats: no licence for solver"])
def test_a_plugins_reason_becomes_a_cause_with_the_sites_words_in_the_alert(tmp_path, message):
    found = only(diagnose(tmp_path, [LICENCE, BROKER], refusal(message)))
    labels, annotations = alert_labels(found), alert_annotations(found, SinkSettings())
    assert (labels["kind"], labels["cause"], labels["severity"]) == ("failed_scheduling", "no_licence", "critical")
    assert annotations["summary"] == "Pod cad/mesh-0 cannot be placed. The licence server has no seat left."
    assert annotations["fix"] == "Ask the tools team for seats.\nkubectl get licences"
    assert annotations["runbook_url"] == "https://wiki.example/licences"


def test_a_rule_changes_only_the_reasons_that_it_matches(tmp_path):
    assert only(diagnose(tmp_path, [LICENCE], refusal(REFUSAL))).facts["reasons"] == {
        "no_licence": 2,
        "insufficient_resources": 7,
    }
    assert only(diagnose(tmp_path, [LICENCE], refusal(lines.NO_CPU))).cause == "insufficient_resources"


def test_matching_log_lines_are_one_diagnosis_and_are_not_unknown(tmp_path):
    entries = ["seats.go:7] seat broker a is gone", lines.ACQUIRED, "seats.go:7] né seat broker b is gone"]
    found = only(diagnose(tmp_path, [BROKER], *entries))
    assert (found.kind, found.cause, found.alerting, found.facts["line_count"]) == ("site_rule", "broker_down", True, 2)
    assert [(each.line, each.text[-16:]) for each in found.evidence] == [
        (1, "broker a is gone"),
        (3, "broker b is gone"),
    ]


def test_live_the_same_rule_on_three_clusters_is_a_fleet_incident_that_ends_with_the_lines(monkeypatch):
    monkeypatch.setattr("tests.simulation.fleet.validate", lambda found: validate(found, ["broker_down"]))
    clusters = [Cluster(name) for name in "abc"]
    fleet = Fleet(*clusters, policy=FleetPolicy(Policy(rules=(SiteRule(**BROKER),)))).run(10)
    for cluster in clusters:
        cluster.log(cluster.replicas[0], "seats.go:7] seat broker a is gone")
    assert fleet.run(890).firing == ["fleet_incident/site_rule", *["site_rule/broker_down"] * 3]
    assert fleet.run(20).firing == []


@pytest.mark.parametrize(
    ("rules", "complaint"),
    [
        ([BROKER | {"log": "(unclosed"}], "is not an RE2 pattern: missing )"),
        ([BROKER | {"log": r"(a)\1"}], "is not an RE2 pattern"),
        ([BROKER | {"log": "((a{900}){900}){900}"}], "is not an RE2 pattern"),
        ([BROKER | {"log": "x|"}], "matches every text"),
        ([BROKER | {"reason": "x"}], "needs either `reason` or `log`"),
        ([BROKER | {"log": None}], "needs either `reason` or `log`"),
        ([BROKER | {"severity": "fatal"}], "rules[0].severity"),
        ([BROKER | {"cause": "Broker Down"}], "rules[0].cause"),
        ([BROKER | {"runbook_url": "javascript:alert(1)"}], "rules[0].runbook_url"),
        ([BROKER | {"sumary": "x"}], "unknown field `sumary`"),
        ([LICENCE | {"cause": "taint"}], "taint is a built-in cause"),
        ([BROKER, BROKER], "two rules have the cause broker_down"),
    ],
)
def test_a_bad_rule_is_a_clear_error_at_start(tmp_path, rules, complaint):
    outcome = diagnose(tmp_path, rules, lines.ACQUIRED)
    assert (outcome.status, outcome.out) == (2, "")
    assert complaint in " ".join(outcome.err.split())


def test_a_pattern_that_would_backtrack_for_years_is_harmless(tmp_path):
    rules = [BROKER | {"log": "(a+)+z"}, LICENCE | {"reason": "(a|aa)+z"}]
    found = only(diagnose(tmp_path, rules, f"seats.go:7] {'a' * 5000}", refusal("a" * 900)))
    assert found.cause == "other"
