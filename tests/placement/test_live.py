"""Explanations and access reviews from a real cluster, with no more rights than the shipped role gives."""

import json
import secrets

import pytest

from pipeline.engine import Engine
from pipeline.model.policy import FleetPolicy, Policy
from pipeline.model.records import AccessReview, Explained
from tests.commands.running import run
from tests.placement import objects as make
from tests.placement.stage import run_printed
from tests.services.control_plane import ControlPlane
from tests.sources.support import Following, as_collector

pytestmark = pytest.mark.kubernetes


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as control_plane:
        control_plane.create_node("only-node", labels={"disk": "ssd"})
        control_plane.start_scheduler("--leader-elect=false")
        yield control_plane


@pytest.fixture(scope="module")
def kubeconfig(cluster):
    return as_collector(cluster)


def paste(command, cluster):
    shell = run_printed(command, cluster)
    output, _ = shell.communicate(timeout=90)
    assert shell.returncode == 0, output


@pytest.mark.kafka
def test_the_alert_itself_holds_the_command_that_labels_the_node(cluster, kubeconfig, alertmanager, children):
    name = f"explain-{secrets.token_hex(4)}"
    flags = ("--cluster", name, "--kubeconfig", kubeconfig, "--alertmanager", alertmanager.url)
    watch = children.schedwatch("watch", *flags, env={"SCHEDWATCH_THRESHOLDS_PENDING_HOLD": "3"})
    cluster.create_pod("ingress", nodeSelector={"ingress-ready": "true"})

    def explained_alerts():
        return [each for each in alertmanager.alerts(cluster=name) if "could ever" in each["annotations"]["summary"]]

    (alert,) = watch.wait_until(explained_alerts, "an alert with its explanation")
    command = alert["annotations"]["fix"].splitlines()[1]
    assert command == "kubectl label nodes only-node ingress-ready=true --context=test"
    paste(command, cluster)
    watch.wait_until(lambda: not alertmanager.alerts(cluster=name, kind="failed_scheduling"), "the alert to resolve")
    assert cluster.get("v1", "Pod", "ingress")["spec"]["nodeName"] == "only-node"


def test_a_burst_is_explained_once_and_the_inventory_follows_the_cluster(cluster, kubeconfig):
    with Following(kubeconfig) as following:
        for number in range(20):
            metadata = {"generateName": "burst-"}
            cluster.create_pod(f"burst-{number}", metadata=metadata, containers=[make.container(cpu="6")])
        following.wait_for(Explained, workload="default/burst", fit="never")
        assert len(following.parts(Explained, workload="default/burst")) <= 2

        cluster.create(make.node("large", cpu="8", cordoned=True))
        cluster.create_pod("late", containers=[make.container(cpu="6")])
        assert following.wait_for(Explained, name="late", fit="blocked").fixes[-1].command == "kubectl uncordon large"
    cluster.delete("v1", "Node", "large")


def test_a_missing_claim_is_known_to_be_missing(cluster, kubeconfig):
    cluster.create_pod("stateful", volumes=make.mounting("data"))
    answer = json.loads(run("explain", "stateful", "--kubeconfig", kubeconfig, "--format=json").out)
    assert (answer["reasons"], answer["not_checked"]) == ({"volume_missing": 1}, [])


def test_someone_who_may_not_list_nodes_is_told_so(cluster):
    outcome = run("explain", "default/any", "--kubeconfig", cluster.kubeconfig("visitor"))
    assert (outcome.status, outcome.out) == (3, "")
    assert 'cannot list resource "nodes"' in outcome.err


def test_a_denial_in_the_log_is_put_to_the_api_server(cluster, kubeconfig, tmp_path):
    log = tmp_path / "scheduler.log"
    second = cluster.service_account_kubeconfig("kube-system", "second-scheduler")
    cluster.kubectl(
        "create",
        "clusterrolebinding",
        "second",
        "--clusterrole=system:kube-scheduler",
        "--group=system:serviceaccounts:kube-system",
    )
    scheduler = cluster.start_scheduler("--leader-elect=false", kubeconfig=second, log_path=log)
    with Following(kubeconfig, log_files=[str(log)]) as following:
        user = "system:serviceaccount:kube-system:second-scheduler"
        scheduler.wait_for_log("storageclasses.storage.k8s.io is forbidden")
        following.wait_for(AccessReview, user=user, resource="storageclasses", verb="list", allowed=False)
    reviews = following.parts(AccessReview)
    assert len(reviews) == len({(review.verb, review.resource, review.name) for review in reviews})

    engine = Engine(FleetPolicy(Policy(error_hold=600)))
    *_, diagnosis = (
        each for record in following.records for each in engine.apply(record) if each.kind == "rbac_denied"
    )
    scheduler.kill()
    assert (diagnosis.cause, diagnosis.confidence) == ("missing_permission", "confirmed")
