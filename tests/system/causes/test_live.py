"""Obstacles before and beside the scheduler, on a real control plane. Each is set up in a namespace of its own."""

import json
import shlex

import pytest

from tests.services.processes import LOOPBACK, Children, free_port
from tests.services.real_cluster import RealCluster
from tests.sources.support import as_collector
from tests.system.causes.watching import Watch

pytestmark = pytest.mark.kubernetes

HOLDS = {"pending_hold": 6, "provisioning_hold": 12, "batch_hold": 12}
RELEASED_ROLE = """
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: released}
rules:
  - {apiGroups: [""], resources: [events, namespaces, nodes, pods], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: released}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: released}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: released}]
"""
OBSTACLES = """
{apiVersion: v1, kind: ResourceQuota, metadata: {name: budget, namespace: quota}, spec: {hard: {requests.cpu: 150m}}}
---
apiVersion: v1
kind: LimitRange
metadata: {name: floor, namespace: limits}
spec: {limits: [{type: Container, min: {cpu: 200m}}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gatekeeper}
webhooks:
  - name: check.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: "https://CLOSED_PORT/check"}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: webhook}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: needs-owner}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: policy}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations: [{expression: "'owner' in object.metadata.labels", message: "exceeded quota: none, requested: an owner"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: needs-owner}
spec: {policyName: needs-owner, validationActions: [Deny]}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast}
provisioner: disk.csi.example.com
volumeBindingMode: WaitForFirstConsumer
"""
NAMESPACES = "quota limits webhook policy account priority runtime job gates volumes classless template claim".split()  # noqa: SIM905


def with_claim(cluster, namespace, name, storage_class):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    metadata = {"name": name, "namespace": namespace}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata}
    cluster.create(claim | {"spec": spec | {"storageClassName": storage_class}})
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    cluster.create_workload("Deployment", name, namespace, volumes=volumes)


def refuses_pods(cluster, namespace):
    try:
        cluster.kubectl("run", "probe", "--image=pause", f"--namespace={namespace}", "--dry-run=server")
    except RuntimeError:
        return True
    return False


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with RealCluster(tmp_path_factory.mktemp("cluster"), node_grace_seconds=120) as cluster:
        scheduler = cluster.start_scheduler()
        cluster.create_node("worker")
        for namespace in NAMESPACES:
            cluster.create_namespace(namespace)
        cluster.create_namespace("security", {"pod-security.kubernetes.io/enforce": "restricted"})
        cluster.apply(OBSTACLES.replace("CLOSED_PORT", f"{LOOPBACK}:{free_port()}") + "---" + RELEASED_ROLE)
        scheduler.wait_until(lambda: refuses_pods(cluster, "policy") and refuses_pods(cluster, "webhook"))
        scheduler.wait_until(lambda: cluster.get("v1", "ResourceQuota", "budget", "quota")["status"].get("used"))
        scheduler.wait_until(cluster.lease_holder, "a leader", timeout=180)
        yield cluster


@pytest.fixture(scope="module")
def watches(cluster, tmp_path_factory):
    """One with the shipped role, and one with no more than the first release needed."""
    children = Children(tmp_path_factory.mktemp("watches"))
    try:
        both = Watch(children, as_collector(cluster), **HOLDS), Watch(children, cluster.kubeconfig("released"), **HOLDS)
        small = {"requests": {"cpu": "100m"}}
        cluster.create_workload("Deployment", "web", "quota", replicas=2, **small)
        for namespace in ("limits", "security", "policy", "webhook"):
            cluster.create_workload("Deployment", "web", namespace, **small)
        cluster.create_workload("StatefulSet", "db", "webhook")
        cluster.create_workload("DaemonSet", "agent", "account", serviceAccountName="runner")
        cluster.create_workload("Deployment", "web", "priority", priorityClassName="urgent")
        cluster.create_workload("Deployment", "web", "runtime", runtimeClassName="sandbox")
        cluster.create_workload("Job", "report", "job", serviceAccountName="reporter")
        cluster.create_pod("held", "gates", schedulingGates=[{"name": "example.com/approval"}])
        with_claim(cluster, "volumes", "orders", "fast")
        with_claim(cluster, "volumes", "stock", "fast")
        with_claim(cluster, "classless", "logs", "slow")
        cluster.create_pod("train", "template", resourceClaims=[{"name": "a", "resourceClaimTemplateName": "gpu"}])
        cluster.create_pod("infer", "claim", resourceClaims=[{"name": "a", "resourceClaimName": "shared-gpu"}])
        yield both
    finally:
        children.kill_all()


@pytest.fixture
def watch(watches):
    return watches[0]


@pytest.mark.parametrize(
    ("namespace", "cause", "refused_by"),
    [
        ("quota", "quota", "ResourceQuota budget"),
        ("limits", "limit_range", "LimitRange"),
        ("security", "admission", "PodSecurity restricted:latest"),
        ("policy", "admission", "admission policy needs-owner"),
        ("webhook", "admission", "webhook check.example.com"),
        ("account", "missing_reference", "ServiceAccount runner"),
        ("priority", "missing_reference", "PriorityClass urgent"),
        ("runtime", "missing_reference", "RuntimeClass sandbox"),
        ("job", "missing_reference", "ServiceAccount reporter"),
    ],
)
def test_refused_pods_give_one_alert_with_either_role(watches, namespace, cause, refused_by):
    for watch in watches:
        found = watch.wait_for(f"pods_not_created/{cause}", namespace, alerting=True)
        assert found["facts"]["refused_by"] == refused_by
        assert watch.ever_alerted(namespace) == [f"pods_not_created/{cause}"]


def test_a_full_quota_gives_its_figures_and_ends_when_the_pods_exist(cluster, watches):
    found = watches[0].wait_for("pods_not_created/quota", alerting=True)
    assert found["facts"]["quota"] == [
        {"resource": "requests.cpu", "requested": "100m", "used": "100m", "limit": "150m"}
    ]
    cluster.patch("v1", "ResourceQuota", "budget", {"spec": {"hard": {"requests.cpu": "1"}}}, "quota")
    cluster.patch("apps/v1", "Deployment", "web", {"spec": {"replicas": 3}}, "quota")
    for watch in watches:
        watch.wait_for("pods_not_created/quota", resolution="recovered")


def test_a_webhook_that_is_down_is_one_alert_for_all_that_it_blocks(watch):
    def blocked():
        return [sorted(found["facts"]["workloads"]) for found in watch.latest("pods_not_created", "webhook")]

    watch.child.wait_until(lambda: blocked() == [["webhook/db", "webhook/web"]])


def test_the_alert_ends_when_a_refused_workload_is_deleted(cluster, watch):
    for namespace, workload in (("job", "job/report"), ("priority", "deployment/web")):
        watch.wait_for("pods_not_created", namespace, alerting=True)
        cluster.kubectl("delete", workload, f"--namespace={namespace}")
    for namespace in ("job", "priority"):
        watch.wait_for("pods_not_created", namespace, resolution="deleted")


def test_a_gate_is_named_with_its_owner_and_ends_when_the_printed_fix_is_run(cluster, watch):
    found = watch.wait_for("queue_blocked/gated", alerting=True)
    assert found["facts"]["gates"] == ["example.com/approval"]
    assert "example.com" in found["facts"]["held_by"]
    cluster.kubectl(*shlex.split(found["fixes"][-1]["command"])[1:])
    watch.wait_for("queue_blocked/gated", resolution="recovered")


def test_one_absent_provisioner_is_one_alert_until_its_claims_are_gone(cluster, watches):
    for watch in watches:
        found = watch.wait_for("provisioning_failed/no_provisioner", alerting=True)
        assert found["facts"]["provisioner"] == "disk.csi.example.com"
        watch.child.wait_until(
            lambda watch=watch: watch.latest("provisioning_failed/no_p")[0]["facts"]["claim_count"] == 2
        )
        assert watch.ever_alerted("volumes") == ["provisioning_failed/no_provisioner"]
    cluster.kubectl("delete", "deployments,pvc", "--all", "--namespace=volumes", "--wait=false")
    watches[0].wait_for("provisioning_failed/no_provisioner", state="resolved")


def test_a_missing_class_has_the_alert_of_the_pod_that_waits(watch):
    found = watch.wait_for("provisioning_failed/no_storage_class", alerting=True)
    assert (found["facts"]["class"], found["facts"]["claims"]) == ("slow", ["classless/logs"])
    watch.wait_for("failed_scheduling/volume_unbound", caused_by=found["id"])
    assert watch.ever_alerted("classless") == ["provisioning_failed/no_storage_class"]


def test_a_missing_template_or_resource_claim_is_named(cluster, watches):
    shipped, released = watches
    assert (
        shipped.wait_for("provisioning_failed/missing_template", "template", alerting=True)["facts"]["template"]
        == "gpu"
    )
    found = shipped.wait_for("provisioning_failed/missing_template", "claim", alerting=True, confidence="confirmed")
    assert found["subject"]["name"] == "shared-gpu"
    released.wait_for("provisioning_failed/missing_template", "claim", alerting=True, confidence="likely")
    cluster.delete("v1", "Pod", "infer", "claim")
    shipped.wait_for("provisioning_failed", id=found["id"], state="resolved")


def test_a_scheduler_pod_that_is_killed_for_memory_is_reported_from_its_status(cluster, watch):
    name, labels = "kube-scheduler-spare", {"component": "kube-scheduler"}
    cluster.create_pod(name, "kube-system", metadata={"labels": labels}, nodeName="elsewhere")
    container = {
        "name": "kube-scheduler",
        "image": "a",
        "imageID": "a",
        "ready": False,
        "restartCount": 4,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137}},
    }
    status = json.dumps({"status": {"containerStatuses": [container]}})
    cluster.kubectl("patch", "pod", name, "--namespace=kube-system", "--subresource=status", f"--patch={status}")
    watch.wait_for("scheduler_crash/oom_killed", state="firing")
    cluster.kubectl("delete", "pod", name, "--namespace=kube-system", "--force")
    watch.wait_for("scheduler_crash/oom_killed", resolution="deleted")


def test_fewer_rights_are_said_once_and_are_no_gap_and_no_stall(watches):
    shipped, released = watches
    released.child.wait_for_log("may not read persistentvolumeclaims, so it goes without knowing")
    assert released.child.log.count("may not read persistentvolumeclaims, so it goes without knowing") == 1
    assert "so it goes without" not in shipped.child.log
    assert released.latest("telemetry_gap") == released.latest("scheduler_stalled") == []
