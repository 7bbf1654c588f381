"""docker-compose.yml, as far as it can be tried with no container engine."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from tests.simulation import routes
from tests.stream.harness import Stream
from tests.system.deploy.support import RULES, Container, dashboard_queries


@pytest.fixture(scope="module")
def services(tool):
    return json.loads(tool("docker-compose", "config", "--format", "json"))["services"]


def mounts(service):
    return {volume["target"]: Path(volume["source"]) for volume in service.get("volumes", ())}


def test_images_are_pinned_and_ports_stay_on_loopback(services):
    for name, service in services.items():
        assert "build" in service or re.fullmatch(r"[\w/]+:v?\d+\.\d+\.\d+", service["image"]), name
        assert service["healthcheck"]["test"], name
        assert {port["host_ip"] for port in service.get("ports", ())} <= {"127.0.0.1"}, name
        assert all(source.exists() for source in mounts(service).values()), name


def test_prometheus_and_alertmanager_accept_their_files(services, tool, tmp_path):
    for target, source in mounts(services["prometheus"]).items():
        shutil.copy(source, tmp_path / Path(target).name)
    assert "rules found" in tool("promtool", "check", "config", tmp_path / "prometheus.yml")
    jobs = yaml.safe_load((tmp_path / "prometheus.yml").read_text())["scrape_configs"]
    scraped = {job["static_configs"][0]["targets"][0] for job in jobs}
    assert scraped == {f"{name}:8080" for name, service in services.items() if "build" in service}

    config = mounts(services["alertmanager"])["/etc/alertmanager"] / "alertmanager.yml"
    assert "SUCCESS" in tool("amtool", "check-config", config)
    labels = ("alertname=SchedwatchNotProcessing", "severity=critical")
    assert tool("amtool", "config", "routes", "test", f"--config.file={config}", *labels).strip() == "pagerduty"


@pytest.mark.kafka
def test_its_commands_replay_the_examples_into_alerts_and_expose_every_metric_that_is_queried(
    services, kafka, alertmanager, jaeger, children
):
    stream = Stream(kafka.address, children)
    env = stream.env | {"SCHEDWATCH_THRESHOLDS_PENDING_HOLD": "2"}
    addresses = {
        "kafka:19092": kafka.address,
        "http://alertmanager:9093": alertmanager.url,
        "http://jaeger:4318": jaeger.otlp_http,
    }

    def start(name):
        service = services[name]
        command = [*(service.get("entrypoint") or ["schedwatch"]), *service["command"]]
        return Container(children, name, command, env | service["environment"], addresses | mounts(service))

    containers = {name: start(name) for name, service in services.items() if "build" in service}
    for container in containers.values():
        container.wait_until_ready()

    (alert,) = containers["notify"].child.wait_until(lambda: alertmanager.alerts(cluster="missing-label"))
    assert alert["labels"]["cause"] == "node_selector"
    assert alert["generatorURL"] == f"http://localhost:8080/?incident={alert['annotations']['id']}"
    containers["notify"].child.wait_until(lambda: jaeger.spans(alert["annotations"]["trace_id"]))
    containers["serve"].child.wait_until(lambda: "missing-label" in containers["serve"].get("/"))
    exposed = re.findall(r"^# TYPE (\w+)", "".join(each.get("/metrics") for each in containers.values()), re.MULTILINE)
    queried = set(re.findall(r"\b(?:schedwatch|process)_\w+", RULES.read_text() + " ".join(dashboard_queries())))
    assert len(queried) > 10
    assert queried - set(exposed) == set()


@pytest.mark.parametrize("problem", ["", "web"])
@pytest.mark.parametrize(
    "labels",
    [{"severity": "critical"}, {"impact": "down"}, {"impact": "new"}, {"impact": "down", "root_cause": "preemption"}],
    ids=str,
)
def test_the_simulator_routes_an_alert_as_alertmanager_does(tool, labels, problem):
    labels = {"severity": "warning"} | labels | ({"problem": problem} if problem else {})
    pairs = (f"{name}={value}" for name, value in labels.items())
    receiver = tool("amtool", "config", "routes", "test", f"--config.file={routes.SHIPPED}", *pairs)
    assert receiver.strip() == routes.settings_for(frozenset(labels.items()))["receiver"]
