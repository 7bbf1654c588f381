"""The Prometheus rules and the Grafana dashboard. test_compose.py finds their metrics in running commands."""

import json

import pytest
import yaml

from tests.system.deploy.support import RULES, dashboard_queries


def test_the_dashboards_queries_are_valid(tool, tmp_path):
    rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(dashboard_queries())]
    (tmp_path / "queries.json").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"SUCCESS: {len(rules)} rules" in tool("promtool", "check", "rules", tmp_path / "queries.json")


HEALTHY = {
    'up{job="schedwatch-process"}': "1x40",
    'schedwatch_source_up{cluster="prod",stream="pods"}': "1x40",
    'schedwatch_sink_failures_total{sink="Alertmanager"}': "0x10 1x30",
    'schedwatch_processed_records_total{job="schedwatch-watch"}': "0+60x40",
    'schedwatch_processed_records_total{job="schedwatch-process"}': "0+60x40",
    'schedwatch_sent_records_total{job="schedwatch-collector"}': "0+60x40",
    'schedwatch_sent_records_total{job="schedwatch-notify"}': "0x40",
    'schedwatch_lag_records{job="schedwatch-process",topic="t"}': "0x25 90000x3 0x12",
    'schedwatch_unreadable_records_total{topic="t"}': "0x40",
    'schedwatch_refused_records_total{topic="t"}': "stale",
    'schedwatch_skipped_parts_total{job="schedwatch-hub"}': "0x40",
    'schedwatch_set_aside_total{what="cluster"}': "0x40",
    'schedwatch_relayed_records_total{topic="t"}': "0+1000x40",
    'schedwatch_dead_letters_total{topic="t"}': "0+1x40",
}
# For each alert, the healthy series that goes wrong, and how.
FAULTS = {
    "SchedwatchComponentDown": ("up{", "0x40"),
    "SchedwatchSourceDown": ("source_up", "0x40"),
    "SchedwatchSinkFailing": ("sink_failures", "0+4x40"),
    "SchedwatchNotWatching": ("schedwatch-watch", "0+60x5 stale"),
    "SchedwatchNotProcessing": ('records_total{job="schedwatch-process', "7x40"),
    "SchedwatchNotShipping": ("schedwatch-collector", "7x40"),
    "SchedwatchLagging": ("lag_records", "0+1000x40"),
    "SchedwatchSkippingRecords": ("unreadable", "0+1x40"),
    "SchedwatchSkippingParts": ("skipped_parts", "0+1x40"),
    "SchedwatchRefusingRecords": ("refused_records", "_x20 1x20"),
    "SchedwatchSettingAside": ("set_aside", "0x25 1x15"),
    "SchedwatchDeadLetters": ("dead_letters", "0+100x40"),
}


@pytest.mark.parametrize("alert", [None, *FAULTS])
def test_each_rule_fires_for_its_fault_alone(tool, tmp_path, alert):
    series = dict(HEALTHY)
    if alert:
        part, values = FAULTS[alert]
        series[next(name for name in series if part in name)] = values
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "30m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
    }
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": [firing]}
    (tmp_path / "test.json").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))

    assert "SUCCESS" in tool("promtool", "test", "rules", tmp_path / "test.json")


def test_no_rule_goes_untested():
    groups = yaml.safe_load(RULES.read_text())["groups"]
    assert {rule["alert"] for group in groups for rule in group["rules"]} == FAULTS.keys()
