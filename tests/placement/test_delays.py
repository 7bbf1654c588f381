"""Pods that no filter stops, and pods that do not exist yet."""

import pytest

from pipeline.placement.choice import NoSuchPod
from tests.placement import objects as make
from tests.placement.objects import answer, container, controller, node, pod, pod_of, refused

POLICIES = ("RuntimeClass", "PriorityClass", "LimitRange", "ResourceQuota")
STORAGE = ("CSIDriver", "CSINode", "PersistentVolume")


def manifest(**spec):
    return {key: value for key, value in pod(**spec).items() if key != "status"}


def named(kind, name="rules", **body):
    return {"kind": kind, "metadata": {"name": name, "namespace": "shop"}} | body


def event(kind, name, reason, message):
    about = {"kind": kind, "name": name, "namespace": "shop"}
    return named("Event", involvedObject=about, reason=reason, message=message)


def test_a_manifest_gets_its_runtime_classs_selector_tolerations_and_overhead():
    scheduling = {"nodeSelector": {"sandbox": "true"}, "tolerations": [{"key": "sandbox", "operator": "Exists"}]}
    runtime = named("RuntimeClass", "kata", scheduling=scheduling, overhead={"podFixed": {"cpu": "1"}})
    nodes = [
        node("plain"),
        node("small", {"sandbox": "true"}, cpu="2"),
        node("right", {"sandbox": "true"}, taints=[make.taint("sandbox")]),
    ]
    target = manifest(runtimeClassName="kata", requests={"cpu": "2"})
    assert [each["name"] for each in answer("web", target, runtime, *nodes)["nodes"] if each["fits"]] == ["right"]
    without = answer("web", target, *nodes)
    assert (without["fit"], "may fit" in without["headline"], "RuntimeClass kata" in without["headline"]) == (
        "unknown",
        True,
        True,
    )


@pytest.mark.parametrize(("requests", "fit"), [({}, "never"), ({"cpu": "1"}, "fits")])
def test_a_pod_level_limit_is_the_request_unless_the_containers_have_one(requests, fit):
    assert answer("web", manifest(resources={"limits": {"cpu": "16"}}, requests=requests), node("a"))["fit"] == fit


def test_a_manifest_gets_a_limit_ranges_defaults_and_its_priority():
    defaults = named("LimitRange", spec={"limits": [{"type": "Container", "default": {"cpu": "3"}}]})
    busy = pod("busy", on="a", requests={"cpu": "2"})
    found = answer(
        "web",
        manifest(priorityClassName="urgent"),
        node("a"),
        busy,
        defaults,
        named("PriorityClass", "urgent", value=9),
    )
    assert (found["fit"], found["preemption"]["victims"]) == ("full", ["shop/busy"])


@pytest.mark.parametrize(
    ("spec", "policy", "why"),
    [
        ({"runtimeClassName": "kata"}, None, "the RuntimeClass kata does not exist"),
        ({"priorityClassName": "top"}, None, "the PriorityClass top does not exist"),
        (
            {"requests": {"cpu": "2"}},
            named("LimitRange", spec={"limits": [{"type": "Container", "min": {"cpu": "3"}}]}),
            "at least 3 cpu",
        ),
        ({}, named("ResourceQuota", spec={"hard": {"limits.memory": "9Gi"}}), "every container to state limits.memory"),
        (
            {"requests": {"cpu": "2"}},
            named("ResourceQuota", spec={"hard": {"requests.cpu": "4"}}, status={"used": {"requests.cpu": "3"}}),
            "has 1 requests.cpu left, and the pod needs 2",
        ),
    ],
)
def test_a_manifest_that_admission_would_refuse_says_so_in_the_headline(spec, policy, why):
    found = answer("web", manifest(**spec), node("a"), *filter(None, [policy]), known=POLICIES)
    assert (found["fit"], found["headline"].startswith("shop/web would be refused")) == ("blocked", True)
    assert why in found["summary"]


def test_a_workloads_manifest_is_checked_for_all_its_replicas_and_gets_no_command():
    web = controller("Deployment", replicas=2, requests={"cpu": "5"})
    del web["metadata"]["uid"]
    found = answer("deploy/web", web, node("a"))
    (fix,) = (fix for fix in found["fixes"] if fix["manifest"])
    assert (found["exists"], fix["command"], "cpu: '2'" in fix["manifest"]) == (False, None, True)


def test_pods_that_were_never_created_get_the_api_servers_refusal():
    message = (
        'pods "quota-x" is forbidden: error looking up service account shop/quota: serviceaccount "quota" not found'
    )
    failing = {
        "conditions": [{"type": "ReplicaFailure", "message": 'pods "web-x" is forbidden: exceeded quota: compute'}]
    }
    found = answer("deploy/web", controller("Deployment", status=failing), node("a"))
    assert found["headline"].startswith(
        "Deployment shop/web has pods that cannot be created, and would fit 1 of 1 node"
    )
    assert found["fixes"][0]["command"] == "kubectl describe resourcequotas --namespace=shop"
    found = answer(
        "sts/web", controller("StatefulSet"), node("a"), event("StatefulSet", "web", "FailedCreate", message)
    )
    assert (found["pod"], found["hold"]["cause"], message in found["summary"]) == ("shop/web-0", "not_created", True)
    assert found["fixes"][0]["command"] == "kubectl get serviceaccounts --namespace=shop"


def test_a_stateful_set_that_waits_for_a_pod_to_be_ready_says_which():
    web = controller("StatefulSet", replicas=2)
    first = pod_of(web, "web-0", on="a")
    first["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    assert "waits for web-0 to be ready" in answer("sts/web", web, first, node("a"))["summary"]


def test_a_workload_that_has_all_its_pods_has_nothing_to_explain():
    web = controller("Deployment")
    with pytest.raises(NoSuchPod, match="its 1 pod has a node"):
        answer("deploy/web", web, pod_of(web, "web-x", on="a"), node("a"))


def test_a_queued_job_gets_kueues_reason_and_whether_it_would_fit():
    job = controller("Job", spec={"suspend": True}, requests={"cpu": "9"})
    assert "is suspended, and would fit 0 of 1" in answer("job/web", job, node("a"))["headline"]
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "team"}
    workload = named(
        "Workload", status={"conditions": [{"type": "QuotaReserved", "status": "False", "message": "no quota"}]}
    )
    workload["metadata"]["ownerReferences"] = [{"kind": "Job", "name": "web"}]
    found = answer("job/web", job, workload, node("a"))
    assert found["summary"].startswith("Kueue has not admitted it from the queue team: no quota. No node could ever")
    assert not any(fix["enough"] or "suspend" in (fix["command"] or "") for fix in found["fixes"])


def test_a_gated_pod_is_not_said_to_fit():
    found = answer("web", pod(schedulingGates=[{"name": "example.com/approval"}]), node("a"))
    assert (found["fit"], found["headline"]) == ("blocked", "shop/web is gated, and would fit 1 of 1 node")


def test_a_pod_that_waits_for_its_provisioner_is_neither_fitting_nor_preempting():
    claim = make.claim("data", storage_class="fast")
    objects = [node("a"), make.storage_class("fast", "absent.example.com"), claim]
    target = pod(volumes=make.mounting("data"))
    assert (
        "may fit 1 of 1 node; not checked: whether the provisioner"
        in answer("web", target, *objects, known=STORAGE)["headline"]
    )

    claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"] = target["status"]["nominatedNodeName"] = "a"
    found = answer("web", target, *objects, known=STORAGE)
    assert (found["fit"], found["headline"], found["preemption"]) == ("blocked", "shop/web waits for its volume", None)
    assert "waits for the provisioner absent.example.com" in found["summary"]
    assert "Nothing shows that this provisioner is installed" in found["summary"]


@pytest.mark.parametrize(
    ("target", "ending"),
    [
        (pod(schedulerName="volcano"), "may fit 1 of 1 node; not checked: the plugins of the scheduler volcano"),
        (
            refused(pod(), "0/1 nodes are available: 1 licence server is busy."),
            "not checked: a plugin or extender that says",
        ),
        (refused(pod(), "0/1 nodes are available: 1 Insufficient cpu."), "now, though the scheduler last refused it"),
        (
            refused(pod(requests={"cpu": "9"}), "0/7 nodes are available: 7 Insufficient cpu."),
            "the scheduler counted 7 nodes",
        ),
    ],
)
def test_the_headline_has_what_could_make_it_wrong(target, ending):
    assert answer("web", target, node("a"))["headline"].endswith(ending)


@pytest.mark.parametrize(("version", "fit"), [("v1.37.3", "never"), ("v1.35.1-eks-1", "fits")])
def test_a_feature_must_be_declared_where_the_scheduler_checks_it(version, fit):
    restarting = container() | {"restartPolicyRules": [{"action": "RestartAllContainers"}]}
    old = node("a")
    old["status"]["nodeInfo"] = {"kubeletVersion": version}
    assert answer("web", pod(containers=[restarting]), old)["fit"] == fit


@pytest.mark.parametrize(("version", "fit"), [("v1.37.0", "fits"), ("v1.36.0", "full")])
def test_containers_that_trade_cpu_count_once_from_1_37(version, fit):
    trading = pod("db", on="a", containers=[container("x", cpu="2"), container("y", cpu="1")])
    held = [{"name": name, "resources": {"requests": {"cpu": cpu}}} for name, cpu in (("x", "1"), ("y", "2"))]
    trading["status"]["containerStatuses"] = held
    host = node("a")
    host["status"]["nodeInfo"] = {"kubeletVersion": version}
    assert answer("web", pod(requests={"cpu": "1"}), trading, host)["fit"] == fit


def test_a_driver_that_insists_must_be_on_the_node():
    driver = named("CSIDriver", "strict", spec={"preventPodSchedulingIfMissing": True})
    storage = [
        driver,
        make.volume("disk", driver="strict"),
        make.claim("data", volume="disk"),
        make.csi_node("a", "strict", 9),
    ]
    found = answer("web", pod(volumes=make.mounting("data")), node("a"), node("b"), *storage)
    assert [(each["name"], each["fits"]) for each in found["nodes"]] == [("a", True), ("b", False)]
