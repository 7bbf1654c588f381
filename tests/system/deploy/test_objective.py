"""The budget alerts, on the series that the engine gives for simulated clusters."""

import json
import re

import pytest
import yaml
from prometheus_client import generate_latest

from connectors.sinks.wait_metrics import WaitCollector
from tests.simulation import lines
from tests.simulation.cluster import Cluster
from tests.simulation.fleet import Fleet
from tests.system.deploy.support import OBJECTIVE

MINUTES = 30
OF_THE_CLUSTER = {"alertname": "SchedwatchWaitBudgetBurning", "cluster": "prod"}
OF_THE_TEAM = {"alertname": "SchedwatchTeamWaitBudgetBurning", "team": "shop"}


def submit(cluster, name, size, refusal=None, **fields):
    return cluster.submit(name, size, refusal, labels={"team": "shop"}, **fields)


def waiting(seconds, size=30, end="make_room", **fields):
    def happen(cluster):
        pods = submit(cluster, "web", size, lines.NO_CPU, **fields)
        cluster.after(seconds, getattr(cluster, end), pods)

    return happen


def dead_scheduler(cluster):
    cluster.kill(cluster.replicas[0])


def scrapes(happening, instance=lambda minute: "a"):
    """A pod comes every 20 s. Something happens after 10 minutes."""
    fleet, series = Fleet(cluster := Cluster("prod", calm_pace=10)), {}
    for second in range(10, MINUTES * 60, 20):
        cluster.at(second, submit, cluster, "steady", 1)
    cluster.at(600, happening, cluster)
    for minute in range(MINUTES + 1):
        text = generate_latest(WaitCollector(fleet.run(60).engine.wait_samples)).decode()
        for name, value in re.findall(r"^(schedwatch.*)} (\S+)$", text, re.M):
            series.setdefault(f'{name},instance="{instance(minute)}"}}', {})[minute] = value
    return [{"series": name, "values": " ".join(as_scraped(values))} for name, values in series.items()]


def as_scraped(values):
    return (values.get(minute, "stale" if minute - 1 in values else "_") for minute in range(MINUTES + 1))


@pytest.fixture
def check(tool, tmp_path):
    def check(series, expected, rules=OBJECTIVE):
        """`expected` has every alert that fired at any time."""
        names = ", ".join(sorted({"alertname", *(name for each in expected for name in each)}))
        samples = [
            {"labels": "{" + ",".join(f'{name}="{value}"' for name, value in each.items()) + "}", "value": 1}
            for each in expected
        ]
        query = f'group by ({names}) (max_over_time(ALERTS{{alertstate="firing"}}[1h]))'
        firing = {"expr": query, "eval_time": f"{MINUTES}m", "exp_samples": samples}
        test = {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}
        (tmp_path / "test.json").write_text(json.dumps({"rule_files": [str(rules)], "tests": [test]}))
        assert "SUCCESS" in tool("promtool", "test", "rules", tmp_path / "test.json")

    return check


@pytest.mark.parametrize(
    "happening",
    [dead_scheduler, waiting(330), waiting(330, end="delete")],
    ids=["no pod is placed at all", "placed late", "deleted late"],
)
def test_the_budget_burns(check, happening):
    check(scrapes(happening), [OF_THE_CLUSTER, OF_THE_TEAM])


@pytest.mark.parametrize(
    "happening",
    [waiting(200, 300), waiting(200, end="delete"), waiting(3600, role="placeholder"), waiting(3600, 4)],
    ids=["a scale-up", "a scale-up that is taken back", "placeholders", "too few pods"],
)
def test_the_budget_holds(check, happening):
    check(scrapes(happening), [])


def test_late_pods_are_not_counted_again_when_their_cluster_moves_to_another_worker(check):
    check(scrapes(waiting(330, 3), instance=lambda minute: f"worker-{minute // 4}"), [])


def test_the_chart_takes_objectives(check, helm, tool, tmp_path):
    def rules(**objectives):
        rendered = yaml.safe_load_all(helm("template", monitoring={"prometheusRule": True, "objectives": objectives}))
        groups = next(each for each in rendered if each and each["kind"] == "PrometheusRule")["spec"]["groups"]
        (tmp_path / "rules.json").write_text(json.dumps({"groups": groups[2:]}))
        return tmp_path / "rules.json"

    assert json.loads(rules().read_text()) == yaml.safe_load(OBJECTIVE.read_text())
    series = [each | {"series": each["series"].replace("team=", "squad=")} for each in scrapes(waiting(200, 3))]
    strict = {"seconds": 60, "percent": 99.9, "teamLabel": "squad", "leastLatePods": 2, "severity": "critical"}
    own = {"objective": "strict", "severity": "critical"}
    expected = [OF_THE_CLUSTER | own, {"alertname": OF_THE_TEAM["alertname"], "squad": "shop"} | own]
    check(series, expected, rules(default={"enabled": False}, strict=strict | {"ignoredCauses": []}))
    assert "FAILED" not in tool("promtool", "check", "rules", "--lint-fatal", rules(strict=strict))
    for change in ({"clusters": r"batch\.\d+"}, {"ignoredCauses": ["insufficient_resources"]}, {"enabled": False}):
        check(series, [], rules(strict=strict | change))
    check(series, [], rules(strict=strict | {"percent": 90}))
