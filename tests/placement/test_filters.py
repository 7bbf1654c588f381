"""What the differential test cannot build on a real control plane, and the figures that it does not compare."""

import pytest

from pipeline.placement.objects.quantities import BadQuantity, parse_quantity
from tests.placement import objects as make
from tests.placement.objects import HOST, ZONE, container, explained, node, pod


def details(found, name="a"):
    return [blocker.detail for judged in found.nodes if judged.node.name == name for blocker in judged.blockers]


@pytest.mark.parametrize(
    ("text", "thousandths"),
    [
        *[(one, 1000) for one in ("1", "+1", "1.", "1000m", "1e0", "10E-1", "1000000u", "0.001k")],
        (".5", 500),
        ("1n", 1),
        ("1.5Gi", 3 * 2**29 * 1000),
        ("1E", 10**21),
        ("1E3", 10**6),
        ("2Ei", 2**61 * 1000),
    ],
)
def test_every_notation_of_a_quantity_is_read(text, thousandths):
    assert parse_quantity(text) == thousandths


@pytest.mark.parametrize("text", ["", "Gi", "1GB", "1K", "1e999999", "9" * 5000, "\u0661"])
def test_anything_else_is_no_quantity(text):
    with pytest.raises(BadQuantity):
        parse_quantity(text)


def test_a_node_reports_its_first_failing_filter_and_lists_every_blocker():
    found = explained(pod(requests={"cpu": "9"}, nodeSelector={"gpu": "yes"}), node("a", taints=[make.taint("x", "1")]))
    assert found.reasons == {"taint": 1}
    assert details(found) == [
        "x=1:NoSchedule is not tolerated",
        "needs gpu=yes, has no such label",
        "needs 9 CPU, 4 free of 4",
    ]


def test_an_init_container_runs_beside_only_the_sidecars_that_started_before_it():
    early, late = container("early", sidecar=True, cpu="1"), container("late", sidecar=True, cpu="500m")
    target = pod(
        requests={"cpu": "1"}, initContainers=[early, container("init", cpu="4"), late], overhead={"cpu": "250m"}
    )
    assert details(explained(target, node("a"))) == ["needs 5.25 CPU, 4 free of 4"]


def test_a_manifest_that_was_never_applied_gets_the_api_servers_defaults():
    main = {"name": "main", "resources": {"limits": {"cpu": 5}}, "ports": [{"containerPort": 53}]}
    resolver = pod("dns", on="a", containers=[container(ports=[{"containerPort": 5353, "hostPort": 53}])])
    found = explained(
        pod(containers=[main], hostNetwork=True, nodeSelector={"ready": True}), node("a", {"ready": "true"}), resolver
    )
    assert details(found) == ["host port 53/TCP is taken by shop/dns", "needs 5 CPU, 4 free of 4"]


@pytest.mark.parametrize(
    ("conditions", "free"), [([], "1"), ([{"type": "PodResizePending", "reason": "Infeasible"}], "2")]
)
def test_a_pod_that_is_being_resized_holds_the_larger_amount_unless_it_can_never_have_it(conditions, free):
    resized = pod("db", on="a", requests={"cpu": "3"})
    resized["status"] |= {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "2"}}}]}
    resized["status"]["conditions"] = conditions
    assert details(explained(pod(requests={"cpu": "4"}), node("a"), resized)) == [f"needs 4 CPU, {free} free of 4"]


@pytest.mark.parametrize(("priority", "fit"), [(10, "full"), (-10, "fits")])
def test_room_is_held_for_a_nominated_pod_that_is_at_least_as_important(priority, fit):
    nominated = pod("preemptor", requests={"cpu": "3"}, priority=priority)
    nominated["status"]["nominatedNodeName"] = "a"
    assert explained(pod(requests={"cpu": "2"}), node("a"), nominated).fit == fit


def test_a_pod_that_names_its_node_is_not_counted_against_itself():
    found = explained(pod(on="a", requests={"cpu": "3"}), node("a"), node("b"))
    assert (found.reasons, details(found), found.fixes) == ({"node_selector": 1}, [], [])
    assert found.summary.startswith("The pod is assigned to a already")


def test_nodes_that_a_daemonsets_pod_is_not_for_are_not_counted():
    target = pod(owner="DaemonSet/agent", requests={"cpu": "5"}, affinity=make.only_on("a"))
    found = explained(target, node("a"), node("b", cpu="64"))
    assert found.reasons == {"insufficient_resources": 1}
    assert [fix.node for fix in found.fixes] == ["a"]


def test_a_taint_of_kubernetes_own_is_reported_as_a_taint_and_explained_as_what_it_means():
    (judged,) = explained(pod(), node("a", taints=[make.taint("node.kubernetes.io/unreachable")])).nodes
    assert ([each.cause for each in judged.reasons], [each.cause for each in judged.blockers]) == (
        ["taint"],
        ["node_not_ready"],
    )


@pytest.mark.parametrize(("migrated", "reasons"), [("kubernetes.io/aws-ebs", {"volume_limit": 1}), ("", {})])
def test_a_built_in_disk_counts_against_its_driver_once_the_node_has_migrated(migrated, reasons):
    def with_disk(name, **where):
        return pod(name, volumes=[{"name": "disk", "awsElasticBlockStore": {"volumeID": name}}], **where)

    drivers = make.csi_node("a", "ebs.csi.aws.com", 1)
    drivers["metadata"]["annotations"] = {"storage.alpha.kubernetes.io/migrated-plugins": migrated}
    assert explained(with_disk("new"), node("a"), drivers, with_disk("old", on="a")).reasons == reasons


@pytest.mark.parametrize(
    ("cpu", "daemon_cpu", "fit", "words"),
    [
        ("5", "0", "never", "No node could ever take this pod"),
        ("4", "100m", "never", "No node could ever take this pod"),
        ("4", "0", "full", "The 3 suitable nodes are full"),
        ("2", "0", "fragmented", "3 suitable nodes have 3 CPU free in all, and the pod needs 2 on one"),
        ("1", "0", "fits", "passes every filter"),
    ],
)
def test_too_large_full_and_fragmented_are_told_apart(cpu, daemon_cpu, fit, words):
    objects = []
    for name in "abc":
        objects += [node(name), pod(f"busy-{name}", on=name, requests={"cpu": "3"})]
        objects += [pod(f"agent-{name}", on=name, owner="DaemonSet/agent", requests={"cpu": daemon_cpu})]
    found = explained(pod(requests={"cpu": cpu}), *objects)
    assert found.fit == fit
    assert words in found.summary


def test_the_right_nodes_being_full_is_not_blamed_on_the_selector():
    busy = pod("busy", on="gpu", requests={"cpu": "2800m"})
    found = explained(
        pod(requests={"cpu": "4"}, nodeSelector={"pool": "gpu"}), node("gpu", {"pool": "gpu"}), node("b"), busy
    )
    assert found.summary == (
        "The one suitable node is full. On the closest node, gpu, the pod needs 4 CPU but 1.2 of 4 is free."
    )


@pytest.mark.parametrize(
    ("asked", "present", "meant"),
    [
        ("disktype=sdd", ["disktype=ssd"], "disktype=ssd"),
        ("pool=Batch", ["pool=batch"], "pool=batch"),
        ("env=prodution", ["env=production", "env=staging"], "env=production"),
        ("ingress_ready=true", ["ingress-ready=true"], "ingress-ready=true"),
        ("zone=a", [f"{ZONE}=a"], f"{ZONE}=a"),
        ("beta.kubernetes.io/os=linux", ["kubernetes.io/os=linux"], "kubernetes.io/os=linux"),
        ("pool=gpu", ["pool=cpu"], None),
        ("arch=arm64", ["arch=amd64"], None),
        ("gpu=nvidia-h100", ["gpu=nvidia-a100"], None),
        (f"{ZONE}=us-east-1d", [f"{ZONE}=us-east-1a"], None),
        ("node.kubernetes.io/instance-type=m5.large", ["node.kubernetes.io/instance-type=m5.xlarge"], None),
    ],
)
def test_a_slip_of_the_pen_is_spotted_but_a_sibling_is_not_taken_for_one(asked, present, meant):
    nodes = [node(f"node-{number}", dict([label.split("=")])) for number, label in enumerate(present)]
    found = explained(pod(nodeSelector=dict([asked.split("=")])), *nodes)
    if meant:
        assert f"No node has {asked}, but {meant} exists." in found.summary
        assert f"ask for {meant}" in found.fixes[0].summary
    else:
        assert "exists" not in found.summary


def test_what_saved_input_lacks_is_listed_and_not_taken_for_absent():
    by_team = make.term(HOST, "db", namespaceSelector={"matchLabels": {"team": "data"}})
    target = pod(
        volumes=make.mounting("data"),
        affinity=make.avoiding(by_team),
        resourceClaims=[{"name": "gpu"}],
        schedulerName="volcano",
    )
    found = explained(target, node("a"), node("b", cpu="lots"), is_whole=False)
    assert found.fit == "unknown"
    expected = ["PersistentVolumeClaim", "resource claim", "volcano", "running pods", "Namespace", "CSINode", "'lots'"]
    assert [word in text for word, text in zip(expected, found.not_checked, strict=True)] == [True] * len(expected)
