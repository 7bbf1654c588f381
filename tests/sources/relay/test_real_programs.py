"""The snippets of docs/shippers.md, run by the real programs."""

import re
import shutil
import time

import pytest
import yaml

from pipeline.model.records import Event, LogText
from tests.services.processes import CHECKOUT
from tests.services.shippers import install_collector
from tests.sources.relay.incident import log_lines
from tests.sources.relay.shapes import CLUSTER

pytestmark = pytest.mark.kafka


def snippet(heading, foreign, folder):
    page = (CHECKOUT / "docs" / "shippers.md").read_text()
    text = re.search(rf"^## {heading}$.*?^```yaml$(.*?)^```", page, re.S | re.M)[1]
    text = text.replace("kafka:9092", str(foreign.home.brokers)).replace("/var/log", str(folder))
    return yaml.safe_load(re.sub("otlp_logs|scheduler_logs", foreign.topic, text))


def start(children, folder, config, *command, env=None):
    (path := folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return children.start(*command, "--config", path, name="shipper", env=env)


def start_collector(children, folder, config, pipeline, env=None):
    pipelines = {pipeline: config["service"]["pipelines"][pipeline]}
    config["service"] = {"pipelines": pipelines, "telemetry": {"metrics": {"level": "none"}}}
    config["receivers"] = {name: config["receivers"][name] for name in pipelines[pipeline]["receivers"]}
    return start(children, folder, config, install_collector(), env=env)


def write_pod_logs(folder):
    """Returns the scheduler's lines. The runtime has split each in two."""
    lines = log_lines("missing-permission-informer-1.34", ending_at=time.time() - 15)
    for line in lines:
        path = folder / line.path.removeprefix("/var/log/")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as log:
            log.write(f"{line.stamp} stderr P {line.text[:35]}\n{line.stamp} stderr F {line.text[35:]}\n")
    return [line.text for line in lines if line.container == "kube-scheduler"]


def assert_the_log_is_relayed(foreign, shipper, lines):
    relay = foreign.start_relay()

    def relayed():
        return [line for log in foreign.parts(LogText) for line in log.text.splitlines()]

    shipper.wait_until(lambda: relay.running and len(relayed()) >= len(lines), "every line")
    assert relayed() == lines
    relay.wait_until(lambda: any(each.alerting for each in foreign.diagnoses()), "an alert")
    alerts = {(each.cluster, each.cause) for each in foreign.diagnoses() if each.alerting}
    assert alerts == {(CLUSTER, "missing_permission")}
    assert {log.source for log in foreign.parts(LogText)} == {f"{foreign.topic} (kube-scheduler-cp1#0)"}
    assert not foreign.stream.read(foreign.stream.topics.dead_letters)


@pytest.mark.parametrize("encoding", ["otlp_proto", "otlp_json"])
def test_the_collector_ships_a_log(foreign, children, tmp_path, encoding):
    install_collector()
    lines, config = write_pod_logs(tmp_path), snippet("OpenTelemetry Collector", foreign, tmp_path)
    config["exporters"]["kafka"]["logs"]["encoding"] = encoding
    assert_the_log_is_relayed(foreign, start_collector(children, tmp_path, config, "logs"), lines)


@pytest.mark.skipif(not shutil.which("fluent-bit"), reason="fluent-bit is not on the path, and CI does not build it")
def test_fluent_bit_ships_a_log(foreign, children, tmp_path):
    lines, config = write_pod_logs(tmp_path), snippet("Fluent Bit", foreign, tmp_path)
    assert_the_log_is_relayed(foreign, start(children, tmp_path, config, "fluent-bit"), lines)


@pytest.mark.kubernetes
@pytest.mark.parametrize("receiver", ["k8sobjects", "k8s_events"])
def test_the_collector_ships_a_real_schedulers_events(foreign, children, control_plane, tmp_path, receiver):
    config = snippet("OpenTelemetry Collector", foreign, tmp_path)
    config["receivers"][receiver] = config["receivers"].get(receiver, {}) | {"auth_type": "kubeConfig"}
    config["service"]["pipelines"]["logs/events"]["receivers"] = [receiver]
    env = {"KUBECONFIG": str(control_plane.admin_kubeconfig)}
    collector = start_collector(children, tmp_path, config, "logs/events", env)
    collector.wait_for_log("Everything is ready")
    relay = foreign.start_relay(delay_seconds=0)
    control_plane.start_scheduler()
    control_plane.create_node("worker")
    control_plane.create_pod("web", nodeSelector={"disk": "ssd"})

    def states():
        return [(each.cluster, each.cause, each.subject.name, each.state) for each in foreign.diagnoses()]

    relay.wait_until(lambda: (CLUSTER, "node_selector", "web", "firing") in states(), "the diagnosis")
    control_plane.patch("v1", "Node", "worker", {"metadata": {"labels": {"disk": "ssd"}}})
    relay.wait_until(lambda: states()[-1] == (CLUSTER, "node_selector", "web", "resolved"), "its end")
    assert {(each.namespace, each.name) for each in foreign.parts(Event) if each.kind == "Pod"} == {("default", "web")}
    assert not foreign.stream.read(foreign.stream.topics.dead_letters)
