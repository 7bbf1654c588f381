"""What the real Karpenter, Kueue and cluster-autoscaler left behind, from a file and through the relay."""

import json

import msgspec
import pytest

from pipeline.engine import Engine
from pipeline.model.policy import FleetPolicy
from pipeline.model.records import Heartbeat, Record
from pipeline.model.wire import decode_telemetry, encode_telemetry
from pipeline.stored.format import StoredCluster
from tests.commands.running import run
from tests.commands.test_causes import ALERTS, as_event
from tests.sources.relay import shapes
from tests.sources.relay.test_shapes import NOW, translate
from tests.system.causes.recording import RECORDED
from tests.system.causes.test_autoscaler import AUTOSCALER_HOLD


def alerts(outcome):
    return sorted(f"{found['kind']}/{found['cause']}" for found in outcome.diagnoses if found["alerting"])


def relayed(*records):
    """The alerts a minute or six after the records were relayed."""
    parts, problems = translate(*records, cluster="prod")
    assert problems == []
    engine, latest = Engine(FleetPolicy()), {}
    batches = [[part for _, part in parts], *([Heartbeat(time=NOW + age, covers=["events"])] for age in (0, 360))]
    for batch in batches:
        record = decode_telemetry(encode_telemetry(Record(cluster="prod", parts=batch, collector="relay")))
        latest |= {found.id: found for found in engine.apply(record)}
    return latest.values()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("autoscaler-dead.json", ["scale_up_blocked/autoscaler_down"]),
        ("autoscaler-down-then-up.json", []),
        ("autoscaler-max-size.json", ["scale_up_blocked/max_size"]),
        ("autoscaler-placeholders.json", []),
        ("autoscaler-scale-up.json", []),
        ("karpenter-burst.json", []),
        ("karpenter-consolidation.json", []),
        ("karpenter-limit.json", ["scale_up_blocked/max_size"]),
        ("karpenter-no-pool.json", ["scale_up_blocked/no_matching_pool"]),
        ("karpenter-scale-up.json", []),
        ("karpenter.log", ["scale_up_blocked/no_matching_pool"]),
        ("kueue.json", ["queue_blocked/no_queue", "queue_blocked/quota"]),
    ],
)
def test_each_recording_gives_exactly_its_alerts(name, expected):
    assert alerts(run("diagnose", RECORDED / name, "--format=json")) == expected


def test_only_the_full_group_that_could_take_the_pods_is_named():
    outcome = run("diagnose", RECORDED / "autoscaler-max-size.json", "--format=json")
    summary = outcome.only("scale_up_blocked/max_size")["summary"]
    assert [group for group in ("frontline", "warehouse", "bedrock") if group in summary] == ["frontline"], summary


def test_a_misspelt_pool_is_not_blamed_on_a_full_group():
    outcome = run("diagnose", RECORDED / "autoscaler-misspelt-pool.json", "--format=json")
    assert "scale_up_blocked/max_size" not in outcome.names
    assert len(alerts(outcome)) == 1


@pytest.mark.parametrize(("hold", "count"), [(AUTOSCALER_HOLD, 1), (600, 0)])
def test_a_node_that_is_not_ready_yet_is_one_alert_only_after_the_hold(monkeypatch, hold, count):
    monkeypatch.setenv("SCHEDWATCH_THRESHOLDS_AUTOSCALER_HOLD", str(hold))
    assert len(alerts(run("diagnose", RECORDED / "autoscaler-never-ready.json", "--format=json"))) == count


@pytest.mark.parametrize("shape", [shapes.event_exporter, shapes.k8sobjects, shapes.k8s_events])
def test_each_wording_has_the_same_cause_through_the_relay(shape):
    for reason, message, about, name, _ in ALERTS:
        event = as_event(reason, message, about) | {"metadata": {}, "lastTimestamp": None, "eventTime": NOW}
        event["involvedObject"]["namespace"] = "kube-system"
        assert name in [f"{found.kind}/{found.cause}" for found in relayed(shape(event, NOW))], message


def test_karpenters_log_is_relayed_only_where_it_bears_on_scheduling():
    def shipped(**fields):
        line = json.dumps({"level": "ERROR", "time": "2027-01-15T08:00:00Z", "logger": "controller"} | fields)
        return {
            "log": line,
            "@timestamp": NOW,
            "kubernetes": {"pod_name": "karpenter-a", "container_name": "controller"},
        }

    failure = shipped(message="failed launching nodeclaim", error="creating instance, VcpuLimitExceeded")
    assert [found.cause for found in relayed(failure)] == ["cloud_quota"]
    assert translate(shipped(message="Failed to watch: connection refused"), cluster="prod") == ([], [])


def test_open_episodes_survive_a_snapshot():
    events = [as_event(*wording[:3]) | {"lastTimestamp": NOW} for wording in ALERTS]
    parts = [part for _, part in translate(*events, cluster="prod")[0]]
    engine = Engine(FleetPolicy())
    engine.apply(Record(cluster="prod", parts=[*parts, Heartbeat(time=NOW, covers=["events"])], collector="relay"))
    state = engine.state.clusters["prod"]
    assert state.detectors["scale_up_blocked"].episodes
    assert msgspec.json.decode(msgspec.json.encode(state), type=StoredCluster) == state
