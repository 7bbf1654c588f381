"""Resource claims. The differential test holds the same rules against the real scheduler."""

import json

import pytest

from tests.commands.running import RECORDED, run
from tests.placement import devices as dra
from tests.placement.objects import answer, container, controller, node, pod, pod_of, refused

pytest.importorskip("cel_expr_python", reason="it has no release for this system")

GPU = f'device.attributes["{dra.DRIVER}"]'
KINDS = ("ResourceClaim", "ResourceClaimTemplate", "ResourceSlice", "DeviceClass")
WANTING = pod(resourceClaims=dra.claiming("wanted"))


def about(*objects, target=WANTING, known=KINDS):
    return answer("shop/web", target, node("a"), *objects, known=known)


def details(found):
    return [blocker["detail"] for each in found["nodes"] for blocker in each["blockers"]]


def test_an_absent_class_stops_the_pod_on_every_node_and_the_fix_names_those_that_exist():
    found = about(dra.device_class(), dra.gpus("a", 2), dra.resource_claim("wanted", dra.asking(of_class="gpus")))
    assert (found["headline"], found["reasons"]) == ("shop/web fits 0 of 1 node", {"resource_claim": 1})
    assert found["summary"] == "No node can take it while the DeviceClass gpus does not exist."
    assert found["fixes"][0]["summary"].startswith("Create the DeviceClass gpus, or name one that exists: gpu.")
    assert not found["fixes"][0]["enough"]


def test_devices_in_use_make_the_node_full_and_deleting_their_holder_comes_last():
    holder = pod("trainer", on="a", owner="Job/trainer")
    in_use = dra.allocated("theirs", "a", "gpu-0", holder="trainer")
    found = about(dra.device_class(), dra.gpus("a", 2), holder, in_use, dra.resource_claim("wanted", dra.asking(2)))
    assert (found["fit"], details(found)) == ("full", ["needs 2 devices of class gpu, 1 free of 2"])
    assert "does not preempt for devices" in found["preemption"]["summary"]
    assert [fix["command"] for fix in found["fixes"]] == [None, "kubectl delete pod trainer --namespace=shop"]
    assert found["fixes"][0]["summary"] == "Add a node with 2 devices of class gpu."


@pytest.mark.parametrize(
    ("selector", "fit"),
    [
        (f'{GPU}.model == "h100"', "fits"),
        (f'{GPU}.model == "a100"', "never"),
        (f'{GPU}.uuid == "second"', "fits"),
        (f'{GPU}["uu" + "id"] == "second"', "fits"),
        (f'{GPU}.exists(name, {GPU}[name] == "second")', "fits"),
        (f'cel.bind(gpu, {GPU}, gpu.uuid == "third")', "never"),
        (f'device.capacity["{dra.DRIVER}"].memory.compareTo(quantity("40960Mi")) == 0', "fits"),
        (f'device.capacity["{dra.DRIVER}"].memory.isGreaterThan(quantity("43G"))', "never"),
        (f'{GPU}.driverVersion.isGreaterThan(semver("1.2.0-rc.1"))', "fits"),
        (f'{GPU}.driverVersion.isGreaterThan(semver("1.10.0"))', "never"),
        ('has(device.attributes["other.example.com"].model)', "never"),
        (f'{GPU}.absent == "x"', "unknown"),
        (f'url({GPU}.model).getHost() == "x"', "unknown"),
        ("(" * 3000, "unknown"),
    ],
    ids=lambda value: value[-40:],
)
def test_selectors(selector, fit):
    devices = [dra.device(f"gpu-{uuid}", model="h100", uuid=uuid) for uuid in ("first", "second")]
    found = about(
        dra.device_class(), dra.resource_slice("a", devices), dra.resource_claim("wanted", dra.asking(1, selector))
    )
    assert found["fit"] == fit
    assert ("may fit 1 of 1 node; not checked: a device selector" in found["headline"]) == (fit == "unknown")


def test_an_alternative_is_tried_when_the_first_choice_would_starve_a_later_request():
    devices = [dra.device("large", model="h100"), dra.device("small", model="l4")]
    either = [dra.asking(1, f'{GPU}.model == "h100"'), dra.asking(1, f'{GPU}.model == "l4"')]
    common = (dra.device_class(), dra.resource_slice("a", devices))
    assert about(*common, dra.resource_claim("wanted", either, either[0]))["fit"] == "fits"
    assert about(*common, dra.resource_claim("wanted", either, *either))["fit"] == "never"


def test_a_search_that_would_take_too_long_is_not_checked():
    devices = [dra.device(f"gpu-{number}", numa=0) for number in range(30)] + [dra.device("odd", numa=1)]
    requests = dra.asking(12), dra.asking(1, f"{GPU}.numa == 1")
    claim = dra.resource_claim("wanted", *requests, constraints=[{"matchAttribute": f"{dra.DRIVER}/numa"}])
    found = about(dra.device_class(), dra.resource_slice("a", devices), claim)
    assert (found["fit"], found["not_checked"]) == (
        "unknown",
        ["the pod's devices: there are too many combinations to try"],
    )


@pytest.mark.parametrize("absent", ["ResourceClaim", "DeviceClass", "ResourceSlice"])
def test_the_headline_says_when_a_kind_is_not_at_hand(absent):
    objects = [dra.device_class(), dra.gpus("a", 1), dra.resource_claim("wanted")]
    found = about(*(item for item in objects if item["kind"] != absent), known=())
    assert (found["fit"], found["headline"].startswith("shop/web may fit 1 of 1 node; not checked")) == (
        "unknown",
        True,
    )
    assert f"no {absent} is at hand" in found["summary"]


def test_a_missing_template_is_named():
    found = about(dra.claim_template("one-gpu"), target=pod(resourceClaims=dra.claiming(templates=["gpu"])))
    assert "while the ResourceClaimTemplate gpu does not exist" in found["summary"]
    assert "one that exists: one-gpu" in found["fixes"][0]["summary"]


def test_an_extended_resource_is_served_by_its_class_where_the_node_lists_none():
    target = pod(containers=[container(**{"example.com/gpu": "1"})])
    common = (dra.device_class(extendedResourceName="example.com/gpu"), dra.gpus("a", 1))
    assert about(*common, target=target)["fit"] == "fits"
    found = about(*common, dra.allocated("twin", "a", "gpu-0"), target=target)
    assert (found["fit"], found["reasons"]) == ("full", {"resource_claim": 1})


def test_without_the_classes_a_running_twin_shows_that_one_may_serve_the_resource():
    asking = {"containers": [container(**{"example.com/gpu": "1"})]}
    twin = pod("twin", on="a", **asking)
    assert about(twin, target=pod(**asking), known=())["fit"] == "unknown"
    assert about(target=pod(**asking), known=())["fit"] == "never"
    said = refused(pod(**asking), "0/1 nodes are available: 1 Insufficient example.com/gpu.")
    assert about(twin, target=said, known=())["fit"] == "never"


def test_each_replica_takes_devices_of_its_own():
    web = controller("Deployment", replicas=3, resourceClaims=dra.claiming(templates=["gpu"]))
    objects = [web, node("a", cordoned=True), dra.device_class(), dra.gpus("a", 2), dra.claim_template("gpu")]
    found = answer("deploy/web", *objects, *(pod_of(web, f"web-{name}") for name in "xyz"), known=KINDS)
    (uncordon,) = (fix for fix in found["fixes"] if fix["command"] == "kubectl uncordon a")
    assert (uncordon["enough"], uncordon["placed"], uncordon["wanted"]) == (False, 2, 3)


def test_the_forms_of_kubernetes_1_32_are_read():
    old_slice = dra.resource_slice("a", [{"name": "gpu-0", "basic": {"attributes": {"model": {"string": "l4"}}}}])
    old_claim = dra.resource_claim("wanted")
    for model, fit in (("l4", "fits"), ("h100", "never")):
        old_claim["spec"]["devices"]["requests"] = [{"name": "gpu"} | dra.asking(1, f'{GPU}.model == "{model}"')]
        assert about(dra.device_class(), old_slice, old_claim)["fit"] == fit


def test_an_event_shows_that_a_template_is_missing_where_none_is_at_hand():
    found = json.loads(
        run("explain", "shop/deploy/gateway", "--format=json", "--from", RECORDED / "silent-waits-1.34").out
    )
    assert (found["fit"], "ResourceClaimTemplate" in found["summary"]) == ("blocked", True)


def test_a_count_in_quotes_is_that_count():
    assert about(dra.device_class(), dra.gpus("a", 1), dra.resource_claim("wanted", dra.asking("2")))["fit"] == "never"


@pytest.mark.parametrize(("version", "fit"), [("v1.34.3", "fits"), ("v1.35.0", "full")])
def test_an_incomplete_pool_is_skipped_from_1_35(version, fit):
    host = node("a")
    host["status"]["nodeInfo"] = {"kubeletVersion": version}
    half = dra.resource_slice("a", [dra.device("gpu-0")], slices=2)
    assert about(host, dra.device_class(), half, dra.resource_claim("wanted"))["fit"] == fit


@pytest.mark.parametrize(
    ("holder_is_admin", "is_admin", "fit"), [(False, False, "full"), (False, True, "fits"), (True, False, "fits")]
)
def test_admin_access_neither_takes_a_device_nor_needs_it_free(holder_is_admin, is_admin, fit):
    held = dra.allocated("theirs", "a", "gpu-0", adminAccess=holder_is_admin)
    wanted = dra.resource_claim("wanted", dra.asking(adminAccess=is_admin))
    assert about(dra.device_class(), dra.gpus("a", 1), held, wanted)["fit"] == fit


@pytest.mark.parametrize(("status", "hold"), [("False", "preparing_devices"), ("True", None)])
def test_allocated_devices_hold_the_pod_until_their_driver_reports_their_binding_conditions(status, hold):
    claim = dra.allocated("wanted", "a", "gpu-0", holder="web", bindingConditions=["Attached"])
    claim["status"]["devices"] = [{"device": "gpu-0", "conditions": [{"type": "Attached", "status": status}]}]
    found = about(dra.device_class(), dra.gpus("a", 1), claim)
    assert (found["hold"] and found["hold"]["cause"], found["fit"] == "fits") == (hold, not hold)
