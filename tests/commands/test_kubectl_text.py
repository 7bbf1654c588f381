"""kubectl's text is read as objects, and no more is claimed than it shows."""

import json

import pytest

from tests.commands import described as text
from tests.commands.running import run
from tests.placement import objects as make

WEB, API = "web-7d9c8b6f54-x2x4q", "api-5c9f7d6b44-n7q9v"
NO_CPU = text.refusal("2 Insufficient cpu")
ELSEWHERE = text.refusal("1 node(s) had untolerated taint(s), 1 node(s) didn't match Pod's node affinity/selector")
FULL = text.node("n1", pods=[("a", "3500m")]) + text.node("n2", pods=[("b", "3")])
EVENTS = "LAST SEEN   TYPE   REASON   OBJECT   MESSAGE\n"


def pods(*rows):
    return "NAME   READY   STATUS   RESTARTS   AGE\n" + "".join(f"{row}\n" for row in rows)


@pytest.fixture
def diagnose(tmp_path):
    def diagnose(*texts, output="json"):
        for number, each in enumerate(texts):
            (tmp_path / f"{number}.txt").write_text(each)
        return run("diagnose", *(tmp_path / f"{number}.txt" for number in range(len(texts))), f"--format={output}")

    return diagnose


def alerts(outcome):
    return sorted(f"{each['kind']}/{each['cause']}" for each in outcome.diagnoses if each["alerting"])


def test_a_healthy_node_and_a_pod_that_has_one_are_quiet(diagnose):
    texts = FULL, text.pod(WEB, text.placement(WEB), on="n1", state=text.CRASHED)
    assert diagnose(*texts).diagnoses == []
    report = " ".join(diagnose(texts[1], output="text").out.split())
    assert f"shop/{WEB} has a node, so its scheduling is done" in report
    assert "Nothing is wrong" not in report


@pytest.mark.parametrize("join", [list, lambda texts: ["me@desk:~$ kubectl get pods\n".join(["", *texts])]])
def test_a_row_and_a_description_of_one_pod_are_one_alert_with_a_checked_fix(diagnose, join):
    found = diagnose(*join([pods(f"{WEB}   0/1   Pending   0   40s"), text.pod(WEB, NO_CPU), FULL])).only()
    assert found["subject"] == {"kind": "Deployment", "namespace": "shop", "name": "web"}
    assert "On the closest node, n2, the pod needs 1 CPU but 0.92 of 3.92 is free" in found["summary"]
    assert found["facts"]["explanation"]["not_checked"] == ["the pod's affinity, which this text does not show"]


def test_explain_reads_text(tmp_path):
    (tmp_path / "all.txt").write_text(FULL + text.pod(WEB, NO_CPU))
    found = json.loads(run("explain", f"shop/{WEB}", "--from", tmp_path / "all.txt", "--format=json").out)
    assert found["reasons"] == {"insufficient_resources": 2}


def test_a_refusal_that_the_text_cannot_account_for_gets_no_explanation(diagnose):
    refused = text.pod(WEB, text.refusal("1 Insufficient cpu, 1 node(s) didn't match Pod's node affinity/selector"))
    found = diagnose(FULL, refused).only()
    assert "closest" not in found["summary"]
    assert "Not checked: the pod's affinity" in found["summary"]


@pytest.mark.parametrize(
    ("listing", "expected"),
    [
        ("$ kubectl get pods\n" + pods(f"{API}   1/1   Running   0   9m"), []),
        ("➜  ~ k get pods\n" + pods(f"{API}   1/1   Running   0   9m"), []),
        ("$ k get pods\n" + pods(f"{API}   1/1   Running   0   9m") + "$ k apply -f .\n", ["insufficient_resources"]),
        ("$ kubectl get pods -l app=api\n" + pods(f"{API}   1/1   Running   0   9m"), ["insufficient_resources"]),
        (pods(f"{API}   1/1   Running   0   9m", "...", "db-0   1/1   Running   0   9m"), ["insufficient_resources"]),
        (pods(f"{API}   1/1   Running   0   9m", f"{WEB}   0/1   Pending   0   9m"), ["insufficient_resources"]),
    ],
)
def test_old_events_of_a_pod_that_a_whole_listing_lacks_are_over(diagnose, listing, expected):
    refusal = f"{EVENTS}8m   Warning   FailedScheduling   pod/{WEB}   0/2 nodes are available: 2 Insufficient cpu.\n"
    assert alerts(diagnose(f"{listing}$ kubectl get events\n{refusal}")) == [
        f"failed_scheduling/{cause}" for cause in expected
    ]


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        (text.node("n1") + text.node("n2", taints="repair=true:NoSchedule"), "taint"),
        (
            text.node("n1") + text.node("n2", taints="node.kubernetes.io/unreachable:NoSchedule", ready="Unknown"),
            "node_not_ready",
        ),
        ("n1   Ready      <none>   9d   v1.33.4\nn2   NotReady   <none>   9d   v1.33.4\n", "node_not_ready"),
    ],
)
def test_a_pod_that_selects_a_node_is_told_what_keeps_it_off_that_node(diagnose, nodes, cause):
    outcome = diagnose(nodes, text.pod(WEB, ELSEWHERE, selector="kubernetes.io/hostname=n2"))
    assert outcome.only("failed_scheduling")["cause"] == cause
    assert "n2" in next(each for each in outcome.diagnoses if each["alerting"])["summary"]


def test_a_taint_is_not_called_new_for_pods_whose_tolerations_are_not_shown(diagnose):
    nodes = text.node("n1") + text.node("n2", taints="gpu:NoSchedule", pods=[("trainer", "1")])
    found = diagnose(nodes, text.pod(WEB, ELSEWHERE, selector="kubernetes.io/hostname=n2")).only()
    assert not any("kubectl taint" in (fix.get("command") or "") for fix in found["fixes"])


def test_one_described_node_that_is_down_is_not_the_whole_cluster(diagnose):
    down = text.node("n2", taints="node.kubernetes.io/unreachable:NoSchedule", ready="Unknown")
    refused = text.pod(WEB, text.refusal("1 node(s) had untolerated taint(s), 19 Insufficient cpu", 20))
    found = diagnose(down, refused).only("nodes_unavailable")
    assert (found["severity"], found["facts"]["nodes_total"]) == ("warning", 20)


@pytest.mark.parametrize(("placed", "cause"), [("20m", "not_scheduling"), ("1m", "unknown_scheduler")])
def test_a_pod_with_no_verdict_points_to_a_scheduler_that_the_text_does_not_name(diagnose, placed, cause):
    table = pods(f"{WEB}   0/1   Pending   0   5m")
    found = diagnose(table, text.pod(WEB, is_judged=False), text.pod(API, text.placement(API, placed), on="n1")).only()
    assert (found["kind"], found["cause"], found["confidence"]) == ("scheduler_stalled", cause, "likely")
    assert "does not show which scheduler" in found["summary"]


def test_a_pending_row_is_never_lost_behind_ordinary_events(diagnose):
    rows = pods(f"{WEB}   0/1   Pending   0   5m", f"{API}   1/1   Running   0   9m")
    placed = f"{EVENTS}9m   Normal   Scheduled   pod/{API}   Successfully assigned shop/{API} to n1\n"
    assert alerts(diagnose(rows, placed)) == ["scheduler_stalled/not_scheduling"]


@pytest.mark.parametrize(
    ("gpus", "words"),
    [((2, 0, 0), "offers none: get NVIDIA's device plugin"), ((2, 2, 2), "0 of 2"), (None, "has none")],
)
def test_a_device_is_lost_or_used_up_or_was_never_offered(diagnose, gpus, words):
    refused = text.pod(WEB, text.refusal("1 Insufficient nvidia.com/gpu", 1), requests="nvidia.com/gpu:  1")
    found = diagnose(text.node("n1", gpus=gpus, pods=[("trainer", "1")]), refused).only()
    assert words in found["summary"] + found["fixes"][0]["summary"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            {
                "taints": "node.kubernetes.io/not-ready:NoSchedule",
                "ready": "False",
                "message": "reason:NetworkPluginNotReady",
            },
            "network plugin",
        ),
        ({"taints": "node.cloudprovider.kubernetes.io/uninitialized=true:NoSchedule"}, "cloud controller"),
    ],
)
def test_the_nodes_own_words_choose_the_fix(diagnose, options, words):
    assert words in diagnose(text.node("n1", **options) + text.node("n2", **options)).only()["fixes"][0]["summary"]


@pytest.mark.parametrize(
    ("volume", "words"),
    [
        ({"capacity": {"storage": "1Gi"}}, "has 1Gi where the claim asks for 5Gi"),
        ({"accessModes": ["ReadOnlyMany"]}, "lacks the access mode ReadWriteOnce"),
        ({"storageClassName": "slow"}, "has the class slow where the claim has no class"),
        ({"claimRef": {"namespace": "maps", "name": "tiles"}}, "is reserved for the claim maps/tiles"),
        ({}, "lacks the labels of the claim's selector"),
    ],
)
def test_a_claim_is_told_why_no_volume_suits_it(diagnose, volume, words):
    modes = {"accessModes": ["ReadWriteOnce"]}
    asked = modes | {
        "resources": {"requests": {"storage": "5Gi"}},
        "selector": None if volume else {"matchLabels": {"a": "b"}},
    }
    items = [
        {"kind": "PersistentVolume", "metadata": {"name": "disk"}, "status": {"phase": "Available"}}
        | {"spec": modes | {"capacity": {"storage": "9Gi"}} | volume},
        {
            "kind": "PersistentVolumeClaim",
            "metadata": {"namespace": "shop", "name": "data"},
            "status": {"phase": "Pending"},
        }
        | {"spec": asked},
    ]
    found = diagnose(json.dumps({"kind": "List", "items": items})).only("provisioning_failed/no_matching_volume")
    assert f"The closest, disk, {words}." in found["summary"]


def test_tables_of_claims_and_volumes_do_not_show_what_the_claim_asks_for(diagnose):
    claims = (
        "NAME   STATUS    VOLUME   CAPACITY   ACCESS MODES   STORAGECLASS   AGE\ndata   Pending" + " " * 53 + "4m\n"
    )
    volumes = (
        "NAME   CAPACITY   ACCESS MODES   RECLAIM POLICY   STATUS      CLAIM   STORAGECLASS   AGE\n"
        "disk   1Gi        RWO            Retain           Available                          4m\n"
    )
    summary = diagnose(claims, volumes).only("provisioning_failed/no_matching_volume")["summary"]
    assert "disk, is free and has 1Gi and ReadWriteOnce" in summary
    assert "does not show" in summary


def test_a_described_event_is_about_its_involved_object(diagnose):
    event = (
        f"Name:  {WEB}.17a\nNamespace:  shop\nLabels:  <none>\nAPI Version:  v1\nInvolved Object:\n  API Version:  v1\n"
        f"  Kind:  Pod\n  Name:  {WEB}\n  Namespace:  shop\nKind:  Event\nLast Timestamp:  2026-03-02T12:00:00Z\n"
        "Message:  0/2 nodes are available: 2 Insufficient cpu.\nReason:  FailedScheduling\nType:  Warning\n"
        "Events:  <none>\n"
    )
    found = diagnose(event).only()
    assert (found["subject"]["name"], found["started_at"]) == ("web", "2026-03-02T12:00:00Z")


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        (
            'Reason: Forbidden\nbody: {"message":"pods \\"t-1\\" is forbidden: exceeded quota: q, requested: cpu=2, '
            'used: cpu=3, limited: cpu=4","reason":"Forbidden"}',
            "quota",
        ),
        (
            'Message: Pod "t-1" is invalid: spec.containers: Required value. Received status: Status()',
            "invalid",
        ),
    ],
)
def test_the_api_servers_refusal_in_a_clients_error_is_not_the_schedulers(diagnose, said, cause):
    assert diagnose(said).names == [f"pods_not_created/{cause}"]


@pytest.mark.parametrize(
    ("said", "severity"),
    [
        ("scheduler   Unhealthy   Get http://127.0.0.1:10251/healthz: connection refused", "warning"),
        ("[FIRING:1] KubeSchedulerDown", "warning"),
        ("Configuring bootstrap node(s): waiting for probes: kube-controller-manager, kube-scheduler", "warning"),
        ("* kube-scheduler.service - Scheduler\n   Loaded: loaded\n   Active: failed (Result: exit-code)", "critical"),
    ],
)
def test_a_check_from_outside_says_what_it_shows_and_gives_the_lease_check(diagnose, said, severity):
    found = diagnose(said).only("scheduler_crash")
    assert (found["severity"], found["confidence"] == "likely") == (severity, severity == "warning")
    assert found["fixes"][0]["command"].startswith("kubectl get lease kube-scheduler")


@pytest.mark.parametrize(
    ("reasons", "words"),
    [
        ("1 node(s) had untolerated taint {team: ml}, 1 Insufficient nvidia.com/gpu", "tainted team"),
        ("1 node(s) had untolerated taint {node.kubernetes.io/not-ready: }, 1 Insufficient cpu", "gets ready"),
        ("2 Insufficient nvidia.com/gpu", "NVIDIA"),
        ("2 node unregistered", "HAMi"),
        ("2 Insufficient devices.kubevirt.io/kvm", "virt-handler"),
        ("2 Insufficient topolvm.io/capacity", "lvmd"),
    ],
)
def test_the_fixes_cover_each_reason_and_name_the_add_on(diagnose, reasons, words):
    assert any(words in fix["summary"] for fix in diagnose(text.events(text.refusal(reasons))).only()["fixes"])


@pytest.mark.parametrize(
    "line",
    ["I0302 12:00:00.000001 1 scheduler.go:9] gave up: FailedScheduling web", "web | FailedScheduling -> no luck"],
)
def test_a_refusal_that_is_not_understood_rules_out_an_all_clear(diagnose, line):
    report = diagnose(text.pod(API, text.placement(API), on="n1"), line, output="text").out
    assert "Found no known problem" in report


def test_what_is_over_prints_no_fix(diagnose):
    report = diagnose(
        text.pod(WEB, text.refusal("2 Insufficient cpu", age="20m"), text.placement(WEB), on="n1"), output="text"
    ).out
    assert ("could not be placed" in report, "Fix" in report) == (True, False)


def test_a_gated_pod_of_a_list_is_not_taken_for_gone(diagnose):
    gated = make.pod("web-0", schedulingGates=[{"name": "example.com/wait"}]) | {"status": {"phase": "Pending"}}
    items = [gated, make.pod("api-0", on="n1") | {"status": {"phase": "Running"}}]
    assert diagnose(json.dumps({"kind": "List", "items": items})).only("queue_blocked")["state"] == "firing"


def test_a_log_is_dated_by_the_nodes_beside_it(diagnose):
    line = 'I0301 10:00:00.000001 1 schedule_one.go:1] "Unable to schedule pod; no nodes" pod="shop/web-0"\n'
    assert diagnose(text.node("n1").replace("2026", "2019"), line).only()["started_at"].startswith("2019-03-01")


def test_a_configuration_that_is_nested_too_deeply_is_refused(diagnose):
    deep = '{"apiVersion": "v1", "kind": "KubeSchedulerConfiguration", "profiles": ' + "[" * 500 + "]" * 500 + "}"
    outcome = diagnose(deep)
    assert (outcome.status, "limit of 100 levels" in outcome.err) == (2, True)


def test_a_namespace_is_not_taken_from_another_file(diagnose):
    refusal = f"{EVENTS}8m   Warning   FailedScheduling   pod/{WEB}   0/2 nodes are available: 2 Insufficient cpu.\n"
    found = diagnose(refusal, text.pod(API, on="n1"), pods(f"{API}   1/1   Running   0   9m")).only()
    assert found["subject"]["namespace"] is None


@pytest.mark.parametrize(("listed", "count"), [("web-7d9c8b6f54-bbbbb", 0), ("coredns-5c9f7d6b44-n7q9v", 1)])
def test_two_files_with_no_namespace_are_of_one_only_if_they_share_a_workload(diagnose, listed, count):
    refusal = f"{EVENTS}8m   Warning   FailedScheduling   pod/{WEB}   0/2 nodes are available: 2 Insufficient cpu.\n"
    assert (
        len(alerts(diagnose(refusal, pods(f"{listed}   1/1   Running   0   9m", "db-0   1/1   Running   0   9m"))))
        == count
    )


def test_a_pod_that_is_made_again_in_a_session_is_as_it_was_last_shown(diagnose):
    session = pods("db-0   1/1   Running   0   9m") + "$ kubectl describe pod db-0\n" + text.pod("db-0", NO_CPU)
    assert alerts(diagnose(session)) == ["failed_scheduling/insufficient_resources"]


@pytest.mark.parametrize(("age", "expected"), [("3h", ["failed_scheduling/other"]), ("0s", [])])
def test_a_pending_row_of_another_workload_counts_unless_it_is_new(diagnose, age, expected):
    outcome = diagnose(pods(f"{API}   0/1   Pending   0   {age}"), text.pod(WEB, NO_CPU))
    assert alerts(outcome) == ["failed_scheduling/insufficient_resources", *expected]


LOST_LEASE = (
    "E0302 12:00:00.000001 1 leaderelection.go:332] error retrieving resource lock tools/ebs-csi: "
    'Get "https://api/apis/coordination.k8s.io/v1/namespaces/tools/leases/ebs-csi": connect: connection refused\n'
)


@pytest.mark.parametrize(
    "other",
    [
        LOST_LEASE,
        "➜  infra git:(main) ✗ kubectl logs tool-0\n"
        + LOST_LEASE.replace("lock tools/ebs-csi", "lock")
        + "➜  ~ k get pods\n"
        + pods(),
        "- alert: KubeSchedulerDown\n  expr: absent(up)\n",
        text.pod(WEB, on="n1").replace(
            "Annotations:      <none>", "Annotations:  why: mends 0/3 nodes are available: 3 Insufficient cpu."
        ),
    ],
)
def test_words_that_are_not_about_this_scheduler_raise_nothing(diagnose, other):
    assert diagnose(text.pod(API, on="n1"), other).diagnoses == []


def test_a_message_ends_at_the_next_prompt(diagnose):
    row = (
        f'{EVENTS}8m   Warning   FailedCreate   replicaset/web-7d9c8b6f54   Error creating: pods "web-" is forbidden: '
    )
    found = diagnose(row + "no " * 30 + "way\nme@desk:~/work$ kubectl get pods\nNo resources found\n").only()
    assert "kubectl get pods" not in found["summary"]


def test_a_released_volume_is_not_called_free(diagnose):
    claims = "NAME   STATUS    VOLUME   CAPACITY   AGE\ndata   Pending" + " " * 23 + "4m\n"
    volumes = (
        "NAME   CAPACITY   ACCESS MODES   RECLAIM POLICY   STATUS     CLAIM          STORAGECLASS   AGE\n"
        "disk   1Gi        RWO            Retain           Released   default/data                  4m\n"
    )
    assert "released" in diagnose(claims, volumes).only()["summary"]


def test_the_only_node_with_the_device_is_the_one_that_the_pod_selects(diagnose):
    nodes = text.node("n1") + text.node("n2", taints="gpu:NoSchedule", gpus=(2, 2, 0))
    refusal = text.refusal("1 Insufficient nvidia.com/gpu, 1 node(s) had untolerated taint(s)")
    found = diagnose(nodes, text.pod(WEB, refusal, requests="nvidia.com/gpu:  1")).only()
    assert (found["cause"], "closest node, n2" in found["summary"]) == ("taint", True)


def test_a_start_up_taint_is_not_a_node_that_is_down(diagnose):
    node = text.node("n1", taints="node.cloudprovider.kubernetes.io/uninitialized=true:NoSchedule")
    found = diagnose(node, text.pod(WEB, text.refusal("1 node(s) had untolerated taint(s)", 1))).only()
    assert "cloud controller manager" in found["fixes"][0]["summary"]
