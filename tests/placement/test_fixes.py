import json
import shlex

import pytest
import yaml

from pipeline.model.records import Explained
from pipeline.placement.failing import SavedCluster
from tests.placement import objects as make
from tests.placement.objects import ZONE, container, explained, node, pod, refused

CONTROL_PLANE = make.taint("node-role.kubernetes.io/control-plane")


def actions(fix):
    return [step.action for step in fix.steps]


def patch_in(fix):
    words = shlex.split(fix.command)
    return json.loads(next(word for word in words if word.startswith("--patch=")).removeprefix("--patch="))


def test_the_control_plane_is_the_last_resort_and_keeps_its_taint():
    found = explained(pod(requests={"cpu": "2"}), node("master", taints=[CONTROL_PLANE]), node("a", cpu="1"))
    assert [fix.node for fix in found.fixes] == [None, "a", "master"]
    assert not any("kubectl taint" in (fix.command or "") for fix in found.fixes)


def test_a_small_cut_comes_before_a_new_node_and_a_deep_one_after_it():
    assert actions(explained(pod(requests={"cpu": "4200m"}), node("a")).fixes[0]) == ["edit_pod"]
    assert actions(explained(pod(requests={"cpu": "16"}), node("a")).fixes[0]) == ["add_node"]


def test_only_the_large_container_is_cut():
    target = pod(containers=[container("app", memory="8Gi"), container("proxy", memory="128Mi")])
    (changed,) = patch_in(explained(target, node("a")).fixes[0])["spec"]["containers"]
    assert changed == {"name": "app", "resources": {"requests": {"memory": "8064Mi"}}}


def test_a_fix_clears_every_blocker_of_its_node():
    target = pod(nodeSelector={"pool": "web"})
    fix = explained(target, node("a", cordoned=True, taints=[make.taint("node.kubernetes.io/unschedulable")])).fixes[1]
    assert fix.command == "kubectl label nodes a pool=web && kubectl uncordon a"
    assert "undoes a drain" in fix.risk


@pytest.mark.parametrize("key", ["kubernetes.io/arch", ZONE, "karpenter.sh/nodepool", "nvidia.com/gpu.product"])
def test_a_label_that_states_a_fact_is_not_put_on_a_node(key):
    found = explained(pod(nodeSelector={key: "other"}), node("a"))
    assert found.fixes[0].new_node.labels == {key: "other"}
    assert not any("label_node" in actions(fix) for fix in found.fixes)


def test_a_new_node_is_put_where_the_volume_is():
    storage = [make.claim("data", volume="disk"), make.volume("disk", near={ZONE: "b"})]
    found = explained(pod(volumes=make.mounting("data"), requests={"memory": "1e9"}), node("a", {ZONE: "a"}), *storage)
    assert found.fixes[0].summary == f"Add a node with 953.68Mi memory to spare, and the label {ZONE}=b."
    assert not any("WITHOUT the data" in fix.summary for fix in found.fixes)


def test_only_a_pod_that_will_come_back_and_matters_no_more_is_moved_to_make_room():
    neighbours = [
        pod("bare", on="a", requests={"cpu": "1"}),
        pod("agent", on="a", requests={"cpu": "1"}, owner="DaemonSet/agent"),
        pod("vital", on="a", requests={"cpu": "1"}, owner="ReplicaSet/vital", priority=100),
        pod("worker", on="a", requests={"cpu": "1"}, owner="ReplicaSet/worker"),
    ]
    found = explained(pod(requests={"cpu": "1"}), node("a"), *neighbours)
    assert [fix.command for fix in found.fixes] == [None, "kubectl delete pod worker --namespace=shop"]


@pytest.mark.parametrize(
    ("owner", "start", "path"),
    [
        ("ReplicaSet/web-7d68cdddd8", "kubectl patch deployment web ", ["spec", "template", "spec"]),
        ("Job/report-29000000", "kubectl patch cronjob report ", ["spec", "jobTemplate", "spec", "template", "spec"]),
        (None, "kubectl patch pod web ", ["spec"]),
    ],
)
def test_a_change_of_the_pod_goes_to_its_owner(owner, start, path):
    fix = explained(pod(owner=owner, nodeSelector={"disk": "SSD"}), node("a", {"disk": "ssd"})).fixes[0]
    patch = patch_in(fix)
    for key in path:
        patch = patch[key]
    assert fix.command.startswith(start)
    assert patch == {"nodeSelector": {"disk": "ssd"}}


@pytest.mark.parametrize(
    ("owner", "labels", "named"),
    [("Job/once", {}, "Job once"), ("ReplicaSet/web-7d68cdddd8", {"rollouts-pod-template-hash": "7"}, "Rollout web")],
)
def test_an_owner_that_cannot_be_patched_gets_a_manifest(owner, labels, named):
    fix = explained(pod(owner=owner, labels=labels, nodeSelector={"disk": "SSD"}), node("a", {"disk": "ssd"})).fixes[0]
    assert (fix.command, yaml.safe_load(fix.manifest)) == (None, {"spec": {"nodeSelector": {"disk": "ssd"}}})
    assert named in fix.summary


def test_text_from_the_input_stays_one_word_of_a_command():
    value, name = "it's $(date); `id`", "a b"
    fix = explained(pod(nodeSelector={"key": value}), node(name)).fixes[0]
    assert shlex.split(fix.command) == ["kubectl", "label", "nodes", name, f"key={value}"]


def records_of(*objects):
    saved = SavedCluster()
    for item in objects:
        saved.add(item)
    return [record for record in saved.explained() if isinstance(record, Explained)]


def test_saved_input_gives_one_record_for_each_refused_workload():
    message = "0/1 nodes are available: 1 Insufficient cpu."
    replicas = [
        refused(
            pod(f"web-{second}", owner="StatefulSet/web", requests={"cpu": "8"}),
            message,
            f"2026-03-01T10:00:0{second}Z",
        )
        for second in (1, 3, 2)
    ]
    (record,) = records_of(node("a"), *replicas, pod("not-tried-yet"))
    assert (record.workload, record.name, record.fit) == ("shop/web", "web-3", "never")
    assert record.fixes


@pytest.mark.parametrize(
    "message",
    ["0/9 nodes are available: 9 Insufficient cpu.", "0/1 nodes are available: 1 node(s) exceed max volume count."],
)
def test_a_record_offers_nothing_if_the_input_does_not_account_for_the_message(message):
    (record,) = records_of(node("a"), refused(pod(requests={"cpu": "8"}), message))
    assert (record.fit, record.fixes) == ("unknown", [])


def test_no_command_deletes_a_pod_that_the_api_server_would_not_take_back():
    constraint = make.spread(ZONE, "web", matchLabelKeys=["version"])
    fix = explained(
        pod(nodeSelector={"disk": "SSD"}, topologySpreadConstraints=[constraint]), node("a", {"disk": "ssd", ZONE: "a"})
    ).fixes[0]
    assert (fix.command, yaml.safe_load(fix.manifest)) == (None, {"spec": {"nodeSelector": {"disk": "ssd"}}})


def test_room_that_a_terminating_pod_is_about_to_free_only_needs_waiting_for():
    leaving = pod("old", on="a", requests={"cpu": "3"})
    leaving["metadata"]["deletionTimestamp"] = "2026-03-01T10:00:00Z"
    fix = explained(pod(requests={"cpu": "2"}), node("a"), leaving).fixes[0]
    assert (fix.summary, fix.command) == ("Wait until shop/old has finished terminating on a.", None)


def test_a_record_counts_every_node_in_a_bounded_number_of_groups():
    nodes = [node(f"node-{number}", taints=[make.taint(f"team-{number % 40}")]) for number in range(400)]
    (record,) = records_of(*nodes, refused(pod(), "0/400 nodes are available: 400 node(s) had untolerated taint(s)."))
    assert [group.count for group in record.node_groups] == [10] * 11 + [290]
    assert {len(group.nodes) for group in record.node_groups} == {5}


def test_a_record_offers_no_deletion_that_may_not_help_and_its_unsure_fixes_read_as_choices():
    message = "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) were unschedulable."
    waiting = [refused(pod(name, requests={"cpu": "4"}), message) for name in ("web", "rival")]
    busy = pod("busy", on="a", requests={"cpu": "4"}, owner="ReplicaSet/busy")
    record = next(
        each for each in records_of(node("a"), node("b", cordoned=True), busy, *waiting) if hasattr(each, "fixes")
    )
    assert [(fix.summary.split()[:2], fix.alternative) for fix in record.fixes] == [
        (["Add", "a"], False),
        (["Or", "uncordon"], False),
    ]
