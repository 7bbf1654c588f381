"""Fixes for whole workloads. test_rollouts.py applies the same kinds of fixes with the real controllers."""

import json

import pytest

from pipeline.placement.choice import Choice, NoSuchPod
from pipeline.placement.inventory import Inventory
from tests.commands.running import RECORDED, run
from tests.placement import objects as make
from tests.placement.objects import HOST, ZONE, answer, container, controller, node, patch_in, pod, pod_of, refused

OLD, NEW = "5c9f6b7d44", "7d68cdddd8"
ONE_BY_ONE = {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
APART = make.avoiding(make.term(HOST, "web"))


def waiting(owner, count, **changes):
    return [pod_of(owner, f"web-{number}", **changes) for number in range(count)]


def with_action(found, action):
    return [fix for fix in found["fixes"] if action in {step["action"] for step in fix["steps"]}]


def rollout(names, **options):
    web = controller("Deployment", replicas=len(names), spec=ONE_BY_ONE, **options)
    return [web, *(pod_of(web, f"web-{name}", on=name, revision=OLD) for name in names), pod_of(web, "web-new")]


def test_a_rollout_that_its_own_old_pods_block_gets_max_unavailable_and_loses_no_pod():
    found = answer("deploy/web", *map(node, "abcdef"), *rollout("abcdef", affinity=APART))
    assert found["summary"].startswith("The rollout is blocked by its own 6 old pods")
    first = found["fixes"][0]
    assert patch_in(first) == {"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}}
    assert (first["enough"], first["risk"]) == (True, "only 5 of 6 replicas serve during a rollout")
    assert not with_action(found, "delete_pod")


def test_the_recorded_deadlock_has_that_fix_in_its_diagnosis():
    diagnosis = run("diagnose", RECORDED / "rollout-deadlock-1.34", "--format=json").only("failed_scheduling")
    assert "blocked by its own 6 old pods" in diagnosis["summary"]
    assert ('"maxUnavailable":1' in diagnosis["fixes"][0]["command"], diagnosis["fixes"][0]["alternative"]) == (
        True,
        True,
    )


def test_a_fix_is_not_enough_if_any_order_of_the_rollout_gets_stuck():
    """The old pod on the cordoned node frees no room, and the controller may well delete it first."""
    nodes = [node("a", cpu="1"), node("b", cpu="2"), node("c", cpu="1", cordoned=True)]
    web, *pods = rollout("abc", requests={"cpu": "1"})
    filler = pod("filler", on="b", requests={"cpu": "1"})
    assert not any(
        fix["enough"]
        for fix in answer("deploy/web", *nodes, web, *pods, filler)["fixes"]
        if "maxUnavailable" in fix["summary"] and len(fix["steps"]) == 1
    )


def test_without_the_deployment_no_strategy_is_guessed():
    found = answer("deploy/web", *map(node, "ab"), *rollout("ab", affinity=APART)[1:])
    assert "blocked by its own 2 old pods" in found["summary"]
    assert not any(fix["enough"] or with_action(found, "edit_strategy") for fix in found["fixes"])


def test_a_request_is_lowered_until_all_replicas_fit():
    web = controller("Deployment", replicas=4, requests={"cpu": "3"})
    (fix,) = with_action(
        answer("deploy/web", node("a", cpu="2"), node("b", cpu="2"), web, *waiting(web, 4)), "edit_pod"
    )
    assert patch_in(fix)["spec"]["template"]["spec"]["containers"][0]["resources"] == {"requests": {"cpu": "1"}}
    done, _, risk = fix["summary"].partition(" Risk: ")
    assert done == "In the Deployment web, lower the CPU request from 3 to 1. That places all 4 waiting pods."
    assert risk.startswith("a pod that uses more than it requests")


def test_as_many_nodes_are_labelled_or_added_as_the_replicas_need():
    web = controller("Deployment", replicas=3, nodeSelector={"edge": "true"}, affinity=APART)
    found = answer("deploy/web", *map(node, "abcd"), web, *waiting(web, 3))
    assert (found["fixes"][0]["command"], found["fixes"][0]["enough"]) == ("kubectl label nodes a b c edge=true", True)
    assert with_action(found, "add_node")[0]["new_node"]["count"] == 3


def test_a_fix_that_cannot_place_all_says_how_many_it_places():
    web = controller("StatefulSet", replicas=5, containers=[container(ports=[{"containerPort": 80}])], hostNetwork=True)
    found = answer("sts/web", node("a", cordoned=True), node("b", cordoned=True), web, *waiting(web, 1))
    (fix,) = with_action(found, "uncordon")
    assert fix["summary"].startswith("Uncordon a and b. That is not enough: it places 2 of the 5 waiting pods.")
    assert (fix["enough"], fix["placed"], fix["wanted"]) == (False, 2, 5)


def test_harmful_fixes_come_last_each_with_its_risk():
    master = node("master", taints=[make.taint("node-role.kubernetes.io/control-plane")])
    busy = pod("busy", on="a", requests={"cpu": "2"}, owner="ReplicaSet/busy")
    found = answer("web", pod(requests={"cpu": "3"}), node("a"), busy, node("drained", cordoned=True), master)
    risks = [fix["risk"] for fix in found["fixes"]]
    assert [step["action"] for fix in found["fixes"][:2] for step in fix["steps"]] == ["add_node", "edit_pod"]
    assert risks[0] is None
    assert [word in risk for word, risk in zip(("drain", "shop/busy", "control plane"), risks[2:], strict=True)] == [
        True
    ] * 3
    assert all(fix["risk"] in fix["summary"] for fix in found["fixes"][2:])
    assert not with_action(found, "delete_pod")[0]["enough"]


def test_room_that_another_waiting_pod_could_take_is_not_said_to_be_enough():
    rival = refused(pod("rival", requests={"cpu": "3"}), "0/1 nodes are available: 1 node(s) were unschedulable.")
    objects = [pod(requests={"cpu": "3"}), node("a", cordoned=True)]
    assert [with_action(answer("web", *objects, *more), "uncordon")[0]["enough"] for more in ([], [rival])] == [
        True,
        False,
    ]


def test_spread_names_the_emptiest_domain_and_offers_to_honour_its_taint():
    web = controller("Deployment", replicas=3, topologySpreadConstraints=[make.spread(ZONE, "web")])
    nodes = [node("a", {ZONE: "a"}), node("b", {ZONE: "b"}), node("c", {ZONE: "c"}, taints=[make.taint("gpu")])]
    running = [pod_of(web, f"web-{name}", on=name) for name in "ab"]
    found = answer("deploy/web", *nodes, web, *running, pod_of(web, "web-x"))
    assert "the emptiest, c, has 0" in found["summary"]
    assert f"The spread counts {ZONE}=c, though the pod tolerates none of its nodes" in found["summary"]
    expected = [{"topologyKey": ZONE, "nodeTaintsPolicy": "Honor"}]
    assert patch_in(found["fixes"][0])["spec"]["template"]["spec"] == {"topologySpreadConstraints": expected}

    nodes[2] = node("c", {ZONE: "c"}, pods="0")
    assert "nodeTaintsPolicy" not in json.dumps(answer("deploy/web", *nodes, web, *running, pod_of(web, "web-x")))


@pytest.mark.parametrize("is_at_hand", [True, False])
def test_a_patch_leaves_out_the_tolerations_that_admission_added(is_at_hand):
    own = {"key": "spot", "operator": "Exists"}
    web = controller("Deployment", tolerations=[own])
    found = answer("deploy/web", node("a", taints=[make.taint("gpu")]), *[web] * is_at_hand, pod_of(web, "web-x"))
    expected = [own, {"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}]
    assert patch_in(found["fixes"][0])["spec"]["template"]["spec"] == {"tolerations": expected}


def test_what_a_webhook_added_is_not_patched():
    web = controller("Deployment", requests={"cpu": "2"})
    injected = {"containers": [container(cpu="2"), container("proxy", cpu="3")], "nodeSelector": {"team": "x"}}
    found = answer("deploy/web", node("a", {"team": "x"}), node("b", cpu="8"), web, pod_of(web, "web-x", **injected))
    (fix,) = with_action(found, "edit_pod")
    expected = [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]
    assert patch_in(fix)["spec"]["template"]["spec"] == {"containers": expected}


def test_a_paused_deployment_is_resumed_with_its_patch():
    web = controller("Deployment", spec={"paused": True}, nodeSelector={"disk": "SSD"})
    assert (
        patch_in(answer("deploy/web", node("a", {"disk": "ssd"}), web, pod_of(web, "web-x"))["fixes"][0])["spec"][
            "paused"
        ]
        is False
    )


def test_a_stateful_sets_pod_of_a_template_that_was_mended_only_has_to_be_deleted():
    web = controller("StatefulSet", replicas=2, status={"updateRevision": NEW})
    found = answer("sts/web", node("a"), web, pod_of(web, "web-0", revision=OLD, nodeSelector={"disk": "typo"}))
    assert "made from an older template" in found["summary"]
    first = found["fixes"][0]
    assert first["command"] == "kubectl delete pod web-0 --ignore-not-found --wait=false --namespace=shop"
    assert first["enough"]


def test_a_stateful_sets_later_pods_need_volumes_of_their_own():
    template = make.claim("data", storage_class="local")
    web = controller("StatefulSet", replicas=3, spec={"volumeClaimTemplates": [template]})
    volumes = [
        make.volume(name, near={HOST: "a"}, storage_class="local") | {"status": {"phase": "Available"}} for name in "xy"
    ]
    storage = [
        make.storage_class("local", "kubernetes.io/no-provisioner"),
        make.claim("data-web-0", storage_class="local"),
    ]
    first = pod_of(web, "web-0", volumes=make.mounting("data-web-0"))
    (fix,) = with_action(answer("sts/web", node("a", cordoned=True), web, first, *storage, *volumes), "uncordon")
    assert [step["target"] for step in fix["steps"]] == ["a", "data-web-2"]


def daemon_cluster(**options):
    agent = controller("DaemonSet", requests={"cpu": "2"}, **options)
    nodes = [node("ok"), node("small", cpu="1"), node("tiny", cpu="500m"), node("gpu", taints=[make.taint("gpu")])]
    pending = [pod_of(agent, f"web-{name}", affinity=make.only_on(name)) for name in ("small", "tiny")]
    message = "0/4 nodes are available: 1 Insufficient cpu, 3 node(s) didn't satisfy plugin(s) [NodeAffinity]."
    return [agent, *nodes, pod_of(agent, "web-ok", on="ok"), *(refused(each, message) for each in pending)]


def test_a_daemon_set_lists_each_node_that_lacks_its_pod_and_its_fix_serves_all():
    found = answer("ds/web", *daemon_cluster())
    assert found["headline"] == "DaemonSet shop/web lacks its pod on 3 of 4 nodes"
    assert {each["name"]: each["blockers"][0]["detail"] for each in found["workload"]["nodes_lacking_a_pod"]} == {
        "small": "needs 2 CPU, 1 free of 1",
        "tiny": "needs 2 CPU, 0.5 free of 0.5",
        "gpu": "gpu:NoSchedule is not tolerated",
    }
    assert ("from 2 to 0.5" in found["fixes"][0]["summary"], found["fixes"][0]["enough"]) == (True, True)


def test_a_daemon_sets_diagnosis_does_not_speak_of_all_nodes():
    document = json.dumps({"kind": "List", "items": daemon_cluster()}).encode()
    diagnosis = run("diagnose", "-", "--format=json", stdin=document).only("failed_scheduling")
    assert "any of 4 nodes" not in diagnosis["summary"]
    assert [(group["count"], group["nodes"]) for group in diagnosis["facts"]["node_groups"]] == [
        (2, ["tiny", "small"]),
        (1, ["gpu"]),
    ]


def test_a_daemon_set_with_no_pending_pod_answers_for_the_nodes_that_it_skips():
    agent = controller("DaemonSet")
    objects = [agent, node("a"), pod_of(agent, "web-a", on="a")]
    found = answer("ds/web", *objects, node("gpu", taints=[make.taint("gpu")]))
    assert (found["hold"], found["fixes"][0]["summary"].startswith("In the DaemonSet web, tolerate gpu")) == (
        None,
        True,
    )
    with pytest.raises(NoSuchPod, match="every node has one"):
        answer("ds/web", *objects)


def test_a_missing_storage_class_gets_the_classes_that_exist():
    standard = make.storage_class("standard", "disks.example.com")
    standard["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
    storage = [standard, make.storage_class("fast", "disks.example.com"), make.claim("data", storage_class="ssd")]
    (fix,) = answer("web", pod(volumes=make.mounting("data")), node("a"), *storage)["fixes"]
    assert fix["summary"].startswith(
        "Create the StorageClass ssd, or create the claim data anew with a class that exists: "
        "fast and standard (the default)"
    )


def test_a_stateful_set_is_patched_before_its_node_opens_and_an_unready_pod_leaves_a_doubt():
    web = controller("StatefulSet", replicas=2, nodeSelector={"disk": "SSD"})
    objects = [web, node("a", {"disk": "ssd"}, cordoned=True), pod_of(web, "web-1")]
    first = pod_of(web, "web-0", on="a")
    fix = with_action(answer("sts/web", *objects, first), "uncordon")[0]
    assert ([command.split()[1] for command in fix["command"].split(" && ")], fix["enough"]) == (
        ["patch", "delete", "uncordon"],
        True,
    )

    first["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    fix = with_action(answer("sts/web", *objects, first), "uncordon")[0]
    assert (fix["enough"], "may also wait for web-0 to be ready" in fix["summary"]) == (False, True)


@pytest.mark.parametrize(("running", "chosen"), [(0, "shop"), (1, "test")])
def test_the_usual_namespace_is_taken_only_if_its_workload_lacks_pods(running, chosen):
    web, inventory = controller("Deployment"), Inventory(is_whole=True)
    elsewhere = pod("web-x", namespace="test", owner=f"ReplicaSet/web-{NEW}")
    for item in (web, elsewhere, *[pod_of(web, "web-y", on="a")] * running):
        inventory.add(item)
    assert Choice("deploy/web", None).choose_namespace(inventory.snapshot(), "shop") == chosen
