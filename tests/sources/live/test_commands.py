"""`watch`, `diagnose --live` and `collect`, as a person runs them."""

import json
import os
import re
import secrets
import signal
import socket
from urllib.request import urlopen

import pytest

from pipeline.model.records import LogText, Record
from pipeline.model.wire import decode_telemetry
from tests.services.kafka import Kafka
from tests.services.processes import LOOPBACK, free_port
from tests.sources.support import as_collector, klog, printed, write_kubeconfig
from tests.stream.harness import Stream, run_schedwatch

SHORT_HOLDS = {"SCHEDWATCH_THRESHOLDS_PENDING_HOLD": "3", "SCHEDWATCH_THRESHOLDS_GAP_HOLD": "8"}


@pytest.fixture(scope="module")
def scheduler(shared_cluster):
    """It has refused one pod."""
    shared_cluster.create_node("worker")
    shared_cluster.create_pod("stuck", nodeSelector={"disk": "nvme"})
    lease = ("--leader-elect-lease-duration=9s", "--leader-elect-renew-deadline=8s")
    scheduler = shared_cluster.start_scheduler(*lease)
    scheduler.wait_until(lambda: shared_cluster.get("v1", "Pod", "stuck")["status"].get("conditions"))
    return scheduler


def look(kubeconfig, *flags):
    result = run_schedwatch("diagnose", "--live", "--kubeconfig", kubeconfig, "--format", "json", *flags)
    return result, [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.kubernetes
@pytest.mark.kafka
@pytest.mark.usefixtures("scheduler")
def test_watch_prints_alerts_and_resolves_and_stops_on_ctrl_c(shared_cluster, kubeconfig, alertmanager, children):
    name, port = f"watched-{secrets.token_hex(4)}", free_port()
    flags = ("--kubeconfig", kubeconfig, "--cluster", name, "--alertmanager", alertmanager.url, "--listen", port)
    watch = children.schedwatch("watch", *flags, env=SHORT_HOLDS)
    shared_cluster.create_pod("large", containers=[{"name": "a", "image": "a", "resources": {"limits": {"cpu": "64"}}}])

    watch.wait_until(lambda: alertmanager.alerts(cluster=name, workload="large"))
    assert re.search(rf"WARNING +{name} +failed_scheduling/insufficient_resources +default/large +\(firing", watch.log)
    with urlopen(f"http://{LOOPBACK}:{port}/metrics") as response:
        assert f'schedwatch_source_up{{cluster="{name}",stream="pods"}} 1.0' in response.read().decode()
    with urlopen(f"http://{LOOPBACK}:{port}/") as response:
        assert "default/large" in response.read().decode()
    shared_cluster.delete("v1", "Pod", "large")
    watch.wait_for_log("default/large  (deleted)")
    watch.wait_until(lambda: not alertmanager.alerts(cluster=name, workload="large"))

    assert watch.stop(signal.SIGINT) == 0
    assert "Traceback" not in watch.log
    assert "level=warn" not in watch.log


@pytest.mark.kubernetes
@pytest.mark.usefixtures("scheduler")
def test_a_cluster_that_hangs_or_never_reports_is_a_gap_and_holds_up_no_other(kubeconfig, children, tmp_path):
    with socket.create_server((LOOPBACK, free_port())) as silent:
        other = write_kubeconfig(tmp_path / "other", hung=f"https://{LOOPBACK}:{silent.getsockname()[1]}")
        env = SHORT_HOLDS | {
            "KUBECONFIG": f"{kubeconfig}{os.pathsep}{other}",
            "SCHEDWATCH_EXPECTED_CLUSTERS": "absent,retired",
            "SCHEDWATCH_RETIRED_CLUSTERS": "retired",
            "SCHEDWATCH_LIVE_CONTEXT_NAMES": "test=working",
        }
        watch = children.schedwatch("watch", "--context", "hung", "--context", "test", "--format", "json", env=env)
        expected = {("working", "node_selector"), ("hung", "collector_silent"), ("absent", "collector_silent")}

        watch.wait_until(lambda: {(d["cluster"], d["cause"]) for d in printed(watch) if d["alerting"]} >= expected)
        watch.wait_for_log("no answer in time")

    latest = {each["id"]: each for each in printed(watch)}.values()
    assert {(each["cluster"], each["cause"]) for each in latest if each["cluster"] and each["alerting"]} == expected
    assert watch.stop() == 0


@pytest.mark.kubernetes
@pytest.mark.kafka
def test_two_clusters_under_one_name_are_reported_and_kept_apart(kubeconfig, control_plane, kafka, children):
    stream = Stream(kafka.address, children)
    worker = stream.start_worker()
    for each in (kubeconfig, as_collector(control_plane)):
        children.schedwatch("collect", "--cluster", "prod", "--kubeconfig", each, env=stream.env)

    found = worker.wait_until(lambda: [each for each in stream.diagnoses() if each.kind == "telemetry_gap"])

    assert "Two clusters report under the name prod" in found[0].summary
    assert found[0].cluster.startswith("prod~")


@pytest.mark.kubernetes
@pytest.mark.usefixtures("scheduler")
def test_one_look_names_a_missing_right(shared_cluster):
    result, _ = look(shared_cluster.kubeconfig("stranger"))
    assert result.returncode == 3
    assert 'test: pods is forbidden: User "stranger" cannot list resource "pods"' in result.stderr

    shared_cluster.kubectl("create", "clusterrole", "pods", "--verb=get,list,watch", "--resource=pods")
    shared_cluster.kubectl("create", "clusterrolebinding", "pods", "--clusterrole=pods", "--user=developer")
    result, diagnoses = look(shared_cluster.kubeconfig("developer"))
    assert (result.returncode, [each["cause"] for each in diagnoses]) == (0, ["node_selector"])
    assert "test: cannot read leases: leases.coordination.k8s.io is forbidden" in result.stderr


@pytest.mark.kubernetes
def test_one_look_finds_a_stuck_pod_with_its_fix_and_later_a_dead_scheduler(scheduler, kubeconfig, children):
    result, diagnoses = look(kubeconfig, "--fail-on", "critical")
    assert result.returncode == 0, result.stderr
    assert "1 pending pod and 1 scheduler lease" in result.stderr
    (stuck,) = [each for each in diagnoses if each["state"] == "firing"]
    assert (stuck["cluster"], stuck["cause"], stuck["severity"]) == ("test", "node_selector", "warning")
    assert any("worker disk=nvme" in (fix["command"] or "") for fix in stuck["fixes"])

    scheduler.kill()
    children.schedwatch("watch", "--kubeconfig", kubeconfig).wait_for_log("leader_election/no_leader")
    result, diagnoses = look(kubeconfig, "--fail-on", "critical")
    assert (result.returncode, diagnoses[0]["cause"]) == (1, "no_leader")


@pytest.mark.kafka
def test_shipping_resumes_by_itself_after_kafka_was_away_and_after_a_kill(children, tmp_path):
    log = tmp_path / "scheduler.log"
    log.touch()

    def append(messages):
        with log.open("a") as file:
            file.writelines(f"{klog(message)}\n" for message in messages)

    def start():
        flags = ("--cluster", "prod", "--no-api", "--log-file", log, "--state-dir", tmp_path / "state")
        return children.schedwatch("collect", *flags, env=stream.env)

    def shipped():
        records = (decode_telemetry(each.value) for each in stream.read(stream.topics.telemetry))
        logs = (
            part for each in records if isinstance(each, Record) for part in each.parts if isinstance(part, LogText)
        )
        return [entry.rpartition("] ")[2] for part in logs for entry in part.text.splitlines()]

    during = [f"during {number}" for number in range(60_000)]
    with Kafka(tmp_path / "kafka") as broker:
        stream = Stream(broker.address, children)
        collector = start()
        append(["before"])
        collector.wait_until(lambda: shipped() == ["before"] and list((tmp_path / "state").iterdir()))
        broker.kill()
        append(during)
        broker.start()
        collector.wait_until(lambda: shipped()[-1] == during[-1])
        collector.kill()
        append(["after"])
        collector = start()
        collector.wait_until(lambda: shipped()[-1] == "after")

        assert list(dict.fromkeys(shipped())) == ["before", *during, "after"]
        assert shipped().count("before") == 1
        broker.kill()
        assert collector.stop() == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("watch --context prod", 2, "has no context named prod: choose with --context from a and b"),
        ("watch --context a --context b --cluster one", 2, "--cluster names one cluster"),
        ("watch --no-api", 2, "--no-api needs --log-file"),
        ("watch --scheduler-pods kube-system", 2, "live.scheduler_pods"),
        ("watch --scheduler-config {kubeconfig}", 2, "holds no KubeSchedulerConfiguration"),
        ("collect --kafka {address}", 2, "name the cluster with --cluster"),
        ("collect --cluster a --log-file x saved.log", 2, "either paths of saved input or the options of live sources"),
        ("diagnose --live", 3, "a: cannot reach https://{address}: connection refused"),
    ],
)
def test_a_mistake_is_one_line_that_names_it(tmp_path, arguments, status, message):
    address = f"{LOOPBACK}:{free_port()}"
    kubeconfig = write_kubeconfig(tmp_path / "config", a=f"https://{address}", b=f"https://{address}")

    words = [word.format(address=address, kubeconfig=kubeconfig) for word in arguments.split()]
    result = run_schedwatch(*words, env={"KUBECONFIG": str(kubeconfig)})

    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (status, "", 1), result.stderr
    assert message.format(address=address) in result.stderr
