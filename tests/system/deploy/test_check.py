"""`schedwatch check`."""

import pytest

from tests.services.kubelet import Kubelet
from tests.services.processes import LOOPBACK, free_port
from tests.sources.support import as_collector, klog, write_kubeconfig
from tests.stream.harness import Stream, run_schedwatch


def check(*arguments, env=None):
    result = run_schedwatch("check", *arguments, env=env)
    return result.returncode, " ".join((result.stdout + result.stderr).split())


@pytest.mark.kubernetes
def test_it_names_each_right_that_is_missing(control_plane):
    kubeconfig = as_collector(control_plane)
    with Kubelet(control_plane) as kubelet:
        pod = kubelet.add_pod("other", "default", labels={"app": "other"})
        pod.restart()
        pod.write(klog("a line"))
        control_plane.revoke("storageclasses", "schedwatch")

        status, said = check("--kubeconfig", kubeconfig, "--scheduler-pods", "default:app=other")

    assert status == 3
    assert "ok may read events, pods and leases" in said
    assert "note may not list/watch storageclasses, so it goes without explanations of volumes" in said
    assert "FAILED cannot read the log of default/other" in said
    assert "Allow `get` on pods/log in default." in said

    status, said = check("--kubeconfig", control_plane.kubeconfig("stranger"))
    assert (status, "FAILED may not list/watch events, get/list/watch pods and list/watch leases" in said) == (
        3,
        True,
    )


@pytest.mark.kafka
def test_it_reaches_kafka_and_each_sink_and_creates_nothing(kafka, alertmanager, jaeger, children):
    stream = Stream(kafka.address, children)
    sinks = ("--alertmanager", alertmanager.url, "--otlp", jaeger.otlp_http)

    status, said = check("--no-api", *sinks, env=stream.env)

    assert (status, said.count("ok reached")) == (0, 3), said
    assert stream.describe(stream.topics.telemetry) == []

    stream.send()
    status, said = check("--no-api", env=stream.env | {"SCHEDWATCH_TOPICS_PARTITIONS": "4"})
    assert (status, f"FAILED {stream.topics.telemetry} has 1 partition, not 4" in said) == (3, True)


def test_everything_that_is_wrong_is_told_in_one_run(tmp_path):
    nobody = f"{LOOPBACK}:{free_port()}"
    kubeconfig = write_kubeconfig(tmp_path / "config", prod=f"https://{nobody}")
    sinks = ("--alertmanager", f"http://{nobody}", "--webhook", f"http://{nobody}/secret-path")

    status, said = check("--kubeconfig", kubeconfig, "--log-file", tmp_path / "*.log", "--kafka", nobody, *sinks)

    assert (status, said.count("FAILED")) == (3, 5), said
    assert "secret" not in said


def test_a_wrong_setting_is_wrong_usage(tmp_path):
    (tmp_path / "settings.yaml").write_text("clusters: {prod: {pending_hol: 5}}")
    status, said = check("--no-api", "--config", tmp_path / "settings.yaml")
    assert (status, "pending_hol" in said) == (2, True)
