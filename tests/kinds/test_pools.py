"""Pools, from the objects of a dump: one cause is one alert, with the fix that a careful colleague would choose."""

import json

import pytest

from tests.commands.running import run
from tests.placement import objects as make
from tests.simulation.cluster import START
from tests.simulation.tenant import stamp

POOL = "eks.amazonaws.com/nodegroup"
GPU = "nvidia.com/gpu"
TEAMS = ("ads", "maps", "pay")
LONG_AGO, NOW = START - 86_400, START + 100
NOT_READY = make.taint("node.kubernetes.io/not-ready")


def node(name, pool="general", *, created=LONG_AGO, ready=True, labels=None, **options):
    item = make.node(name, ({POOL: pool} if pool else {}) | (labels or {}), **options)
    item["metadata"]["creationTimestamp"] = stamp(created)
    item["status"]["conditions"] = [{"type": "Ready", "status": str(ready), "lastTransitionTime": stamp(created)}]
    return item


def pod(team, index=0, *, on=None, cpu="1", since=START, revision="7d68cdddd8", reason="Insufficient cpu", **spec):
    owner, spec = spec.pop("owner", f"ReplicaSet/app-{revision}"), {"requests": {"cpu": cpu}} | spec
    item = make.pod(f"app-{revision}-{'bcdfg'[index] * 5}", on=on, namespace=team, owner=owner, **spec)
    item["metadata"] |= {"creationTimestamp": stamp(LONG_AGO if on else since), "uid": f"{team}{index}"}
    if on:
        item["status"]["startTime"] = stamp(LONG_AGO)
    return item if on else make.refused(item, f"0/NODES nodes are available: 1 {reason}.", stamp(since))


def lease(name, renewed=NOW):
    spec = {"holderIdentity": "cp1", "leaseDurationSeconds": 15, "renewTime": stamp(renewed)}
    return {"kind": "Lease", "metadata": {"namespace": "kube-system", "name": name}, "spec": spec}


def event(about, reason, message, time=START + 5, namespace="kube-system"):
    kind, _, name = about.partition("/")
    metadata = {"namespace": namespace, "name": f"{name}.{reason}"}
    body = {"involvedObject": {"kind": kind, "name": name}, "reason": reason, "message": message}
    return {"kind": "Event", "metadata": metadata, "lastTimestamp": stamp(time)} | body


def full(pool="general", **options):
    return [
        *(node(f"{pool}-{index}", pool, **options) for index in range(2)),
        *(pod(f"base-{pool}", index, on=f"{pool}-{index}", cpu="4") for index in range(2)),
    ]


@pytest.fixture
def diagnose(tmp_path):
    def diagnose(*items, now=NOW, flags=()):
        count = str(sum(item["kind"] == "Node" for item in items))
        text = json.dumps({"kind": "List", "items": [*items, lease("kube-scheduler", now)]}).replace("NODES", count)
        (tmp_path / "dump.json").write_text(text)
        return run("diagnose", tmp_path / "dump.json", "--format=json", *flags)

    return diagnose


def alerts(outcome):
    return sorted(f"{each['kind']}/{each['cause']}" for each in outcome.diagnoses if each["alerting"])


def test_a_full_pool_is_one_alert_that_says_how_much_is_needed(diagnose):
    outcome = diagnose(*full(), *(pod(team, index) for team in TEAMS for index in range(2)))
    found = outcome.only("pool_blocked")
    assert alerts(outcome) == ["pool_blocked/full"]
    assert (found["facts"]["scope"], found["facts"]["needed"]) == (f"{POOL}=general", {"cpu": "6", "nodes": 2})
    assert found["fixes"][0]["summary"].startswith("Add 2 nodes to the pool general")


def test_the_text_report_has_a_row_for_each_workload(diagnose):
    lines = diagnose(*full(), *map(pod, TEAMS), flags=["--format=text"]).out.splitlines()
    assert [line.split()[1] for line in lines if "insufficient_resources" in line] == [f"{t}/app" for t in TEAMS]


def test_each_full_pool_has_its_own_alert_and_a_workload_that_is_too_large_keeps_one(diagnose):
    waiting = [pod(team + pool, nodeSelector={POOL: pool}) for team in TEAMS for pool in ("blue", "green")]
    outcome = diagnose(*full("blue"), *full("green"), *waiting, pod("huge", cpu="64"))
    assert alerts(outcome) == ["failed_scheduling/insufficient_resources", *["pool_blocked/full"] * 2]


def test_workloads_that_wait_for_different_nodes_with_no_pool_label_are_not_one_problem(diagnose):
    nodes = [node(name, None, labels={"disk": name}) for name in ("ssd", "hdd", "spare")]
    busy = [pod(name, on=name, cpu="4") for name in ("ssd", "hdd")]
    waiting = [pod("ads", nodeSelector={"disk": "ssd"}), pod("maps", nodeSelector={"disk": "hdd"})]
    assert alerts(diagnose(*nodes, *busy, *waiting)) == ["failed_scheduling/insufficient_resources"] * 2
    assert "pool_blocked/full" in alerts(diagnose(*nodes, *busy, *waiting, pod("pay", nodeSelector={"disk": "ssd"})))


def test_the_pod_limit_is_told_from_a_lack_of_cpu(diagnose):
    waiting = (pod(team, reason="Too many pods") for team in TEAMS)
    found = diagnose(node("a", pods="1"), pod("base", on="a"), *waiting).only("pool_blocked")
    assert (found["cause"], found["facts"]["needed"]) == ("pod_limit", {"pods": "3", "nodes": 3})


def tainted(taint, age=60, **running):
    nodes = [node(name, taints=[taint]) for name in "ab"]
    written = {"manager": "kubectl-taint", "time": stamp(START - age), "fieldsV1": {"f:spec": {"f:taints": {}}}}
    nodes[0]["metadata"]["managedFields"] = [written]
    return *nodes, pod("base", on="a", **running), *(pod(t, reason="node(s) had untolerated taint(s)") for t in TEAMS)


def test_a_taint_that_running_pods_do_not_tolerate_is_removed_from_the_whole_pool(diagnose):
    outcome = diagnose(*tainted(make.taint("repair", "soon")), flags=["--cluster=prod"])
    found = outcome.only("pool_blocked")
    assert alerts(outcome) == ["pool_blocked/tainted"]
    assert found["fixes"][0]["command"] == "kubectl taint nodes a b repair=soon:NoSchedule- --context=prod"
    assert [(each["time"], each["by"]) for each in found["facts"]["changes"]] == [
        ("2026-03-01T23:59:00Z", "kubectl-taint")
    ]
    own = [each["fixes"][0]["summary"] for each in outcome.diagnoses if each is not found]
    assert all(summary.startswith("Remove the taint") for summary in own)
    others = [fix["summary"] for each in outcome.diagnoses for fix in each["fixes"] if "tolerate" in fix["summary"]]
    assert all("Risk" in summary for summary in others)


@pytest.mark.parametrize(
    ("created", "expected"), [(LONG_AGO, {"pool_blocked/tainted"}), (START, {"failed_scheduling/taint"})]
)
def test_a_taint_that_evicted_every_pod_shows_in_the_age_of_their_owners(diagnose, created, expected):
    owners = [make.controller("ReplicaSet", "app-7d68cdddd8") for _ in TEAMS]
    for team, owner in zip(TEAMS, owners, strict=True):
        owner["metadata"] |= {"namespace": team, "creationTimestamp": stamp(created)}
    waiting = (pod(team, nodeSelector={POOL: "general"}, reason="node(s) had untolerated taint(s)") for team in TEAMS)
    outcome = diagnose(node("a", taints=[make.taint("oops", effect="NoExecute")]), *owners, *waiting)
    assert set(alerts(outcome)) == expected


def test_no_command_removes_a_taint_of_kubernetes_own(diagnose):
    broken = node("a", ready=False, taints=[NOT_READY, make.taint("oops")])
    waiting = pod("ads", reason="node(s) had untolerated taint(s)")
    first, *_ = diagnose(broken, pod("base", on="a"), waiting).only("failed_scheduling")["fixes"]
    assert first["command"] == "kubectl taint nodes a oops:NoSchedule-"


def test_nodes_that_no_pod_waits_for_get_no_advice_about_room(diagnose):
    (fix,) = diagnose(node("a"), node("b", cordoned=True)).only()["fixes"]
    assert fix["command"] == "kubectl uncordon b"


@pytest.mark.parametrize(
    "running", [{"tolerations": [{"key": "gpu", "operator": "Exists"}]}, {"owner": None}, {"age": 9e5}]
)
def test_the_taint_of_a_dedicated_pool_is_never_offered_for_removal(diagnose, running):
    outcome = diagnose(*tainted(make.taint("gpu"), **running))
    assert alerts(outcome) == ["failed_scheduling/taint"] * 3
    assert "kubectl taint" not in outcome.out


@pytest.mark.parametrize("labels", [{"tier": "web-2"}, {}])
def test_a_label_that_running_pods_select_is_put_back(diagnose, labels):
    selector, reason = {"nodeSelector": {"tier": "web"}}, "node(s) didn't match Pod's node affinity/selector"
    waiting = (pod(team, reason=reason, **selector) for team in TEAMS)
    outcome = diagnose(node("a", labels=labels), node("other", "db"), pod("base", on="a", **selector), *waiting)
    assert alerts(outcome) == ["pool_blocked/relabelled"]
    assert outcome.only("pool_blocked")["fixes"][0]["command"] == "kubectl label nodes a tier=web --overwrite"


def test_a_dead_device_plugin_is_not_a_lack_of_nodes(diagnose):
    broken = node("a", "gpu", **{GPU: "0"})
    broken["status"]["capacity"] = broken["status"]["capacity"] | {GPU: "4"}
    waiting = (pod(team, requests={GPU: "1"}, reason=f"Insufficient {GPU}") for team in TEAMS)
    outcome = diagnose(broken, node("b"), *waiting)
    assert alerts(outcome) == ["pool_blocked/devices_lost"]
    assert all("device plugin" in each["fixes"][0]["summary"] for each in outcome.diagnoses)


@pytest.mark.parametrize(("age", "expected"), [(100, []), (400, ["pool_blocked/not_initialized"])])
@pytest.mark.parametrize("key", ["node.cilium.io/agent-not-ready", "example.com/startup"])
def test_a_start_up_taint_is_waited_for_and_never_tolerated(diagnose, key, age, expected):
    outcome = diagnose(*full(), node("new", created=NOW - age, taints=[make.taint(key)]), *map(pod, TEAMS))
    assert alerts(outcome) == expected
    assert "tolerations" not in outcome.out


def test_a_new_daemon_set_that_took_the_room_is_named(diagnose):
    agent = make.controller("DaemonSet", "agent")
    agent["metadata"]["creationTimestamp"] = stamp(START - 120)
    running = pod("base", on="a", cpu="3"), pod("shop", on="a", cpu="500m", owner="DaemonSet/agent")
    (change,) = diagnose(node("a"), agent, *running, *map(pod, TEAMS)).only("pool_blocked")["facts"]["changes"]
    assert change["what"] == "The DaemonSet shop/agent was created, and takes 0.5 CPU on each node"


def test_a_rollout_that_raised_its_request_is_offered_a_rollback_first(diagnose):
    def replica_set(suffix, revision, cpu):
        annotations = {"deployment.kubernetes.io/revision": revision}
        item = make.controller("ReplicaSet", f"app-{suffix}", annotations=annotations, requests={"cpu": cpu})
        item["metadata"]["ownerReferences"] = [{"kind": "Deployment", "name": "app", "controller": True}]
        return item

    app = make.controller("Deployment", "app", requests={"cpu": "40"})
    revisions = replica_set("5b7c9d8f6d", "3", "1"), replica_set("7d68cdddd8", "4", "40")
    found = diagnose(
        node("a"), app, *revisions, pod("shop", on="a", revision="5b7c9d8f6d"), pod("shop", cpu="40")
    ).only()
    assert found["fixes"][0]["command"] == "kubectl rollout undo deployment app --to-revision=3 --namespace=shop"
    assert found["facts"]["changes"][0]["what"] == "The CPU request of shop/app was raised from 1 to 40"


@pytest.mark.parametrize("cpu", ["1", "6"])
def test_a_node_is_added_before_a_pod_is_moved_onto_reserved_nodes(diagnose, cpu):
    reserved = node("gpu-0", "gpu", taints=[make.taint(GPU)], cpu="32")
    fixes = diagnose(*full(), reserved, pod("ads", cpu=cpu)).only()["fixes"]
    assert "tolerate" not in fixes[0]["summary"]
    assert [each for each in fixes if "tolerate" in each["summary"] and "Risk: the taint keeps" in each["summary"]]


def test_a_pod_that_asks_for_the_tainted_nodes_is_told_to_tolerate_them(diagnose):
    reserved = node("gpu-0", "gpu", taints=[make.taint(GPU)])
    waiting = pod("ads", nodeSelector={POOL: "gpu"}, reason="node(s) had untolerated taint(s)")
    summary = diagnose(node("a"), reserved, waiting).only()["fixes"][0]["summary"]
    assert ("tolerate" in summary, "Risk" in summary) == (True, True)


@pytest.mark.parametrize(("age", "expected"), [(60, []), (1000, ["nodes_unavailable/not_ready"])])
def test_pods_may_wait_for_a_new_node_with_no_word_from_an_autoscaler(diagnose, age, expected):
    new = node("new", created=START + 20, ready=False, taints=[NOT_READY])
    outcome = diagnose(*full(), new, *map(pod, TEAMS), now=START + 20 + age)
    assert alerts(outcome) == expected
    assert "Bring the nodes back" not in outcome.out


def test_a_new_node_of_another_pool_excuses_nothing(diagnose):
    new = node("new", "db", created=START + 20, ready=False, taints=[NOT_READY])
    grown = event("ConfigMap/status", "ScaledUpGroup", "Scale-up: group eks-db-1a size set to 1 instead of 0")
    waiting = pod("ads", nodeSelector={POOL: "general"})
    assert alerts(diagnose(*full(), new, grown, waiting)) == ["failed_scheduling/insufficient_resources"]


@pytest.mark.parametrize(("namespace", "count"), [("kube-system", 0), ("evil", 1)])
def test_machines_that_were_asked_for_excuse_pods_that_got_no_event(diagnose, namespace, count):
    words = "Scale-up: group eks-general-1a size set to 3 instead of 2"
    grown = event("ConfigMap/status", "ScaledUpGroup", words, namespace=namespace)
    assert len(alerts(diagnose(*full(), grown, pod("ads")))) == count


@pytest.mark.parametrize("group", ["eks-other-1a", "a-group-with-no-nodes"])
def test_machines_for_another_pool_excuse_no_taint(diagnose, group):
    grown = event("ConfigMap/status", "ScaledUpGroup", f"Scale-up: group {group} size set to 3 instead of 2")
    other = node("o", "other", taints=[make.taint("gpu")])
    assert alerts(diagnose(*tainted(make.taint("repair")), other, grown)) == ["pool_blocked/tainted"]


def test_more_machines_of_a_size_that_is_too_small_excuse_nothing(diagnose):
    grown = event("ConfigMap/status", "ScaledUpGroup", "Scale-up: group eks-general-1a size set to 3 instead of 2")
    assert alerts(diagnose(*full(), grown, pod("ads", cpu="64"))) == ["failed_scheduling/insufficient_resources"]


def test_a_fargate_node_goes_with_its_pod_and_is_not_lost(diagnose):
    gone = node("f", None, ready=False, labels={"eks.amazonaws.com/compute-type": "fargate"}, taints=[NOT_READY])
    assert [each["kind"] for each in diagnose(*full(), gone, pod("ads")).diagnoses] == ["failed_scheduling"]


def test_a_client_with_no_name_is_not_named_as_a_manager(diagnose):
    first, *rest = tainted(make.taint("repair"))
    first["metadata"]["managedFields"][0]["manager"] = "unknown"
    assert [each.get("by") for each in diagnose(first, *rest).only("pool_blocked")["facts"]["changes"]] == [None]


def status(**sizes):
    groups = [
        f"- name: eks-{name}-1a\n  health:\n    cloudProviderTarget: {size}\n    maxSize: {most}\n"
        for name, (size, most) in sizes.items()
    ]
    metadata = {"namespace": "kube-system", "name": "cluster-autoscaler-status"}
    return {"kind": "ConfigMap", "metadata": metadata, "data": {"status": "nodeGroups:\n" + "".join(groups)}}


@pytest.mark.parametrize(
    ("selected", "general", "pools"),
    [("general", (2, 2), [["eks-general-1a"]]), ("generl", (2, 2), []), ("general", (2, 9), [])],
)
def test_only_a_full_group_that_could_take_the_pod_is_blamed(diagnose, selected, general, pools):
    waiting = pod("ads", nodeSelector={POOL: selected})
    words = "pod didn't trigger scale-up: 1 max node group size reached"
    declined = event(f"Pod/{waiting['metadata']['name']}", "NotTriggerScaleUp", words, namespace="ads")
    outcome = diagnose(*full(), node("db-0", "db"), status(general=general, db=(1, 1)), waiting, declined)
    assert [each["facts"]["pools"] for each in outcome.diagnoses if each["kind"] == "scale_up_blocked"] == pools
    assert len(alerts(outcome)) == 1


@pytest.mark.parametrize(
    ("leases", "expected"),
    [
        ([lease("cluster-autoscaler", START - 60)], "scale_up_blocked/autoscaler_down"),
        ([lease("cluster-autoscaler", NOW - 20)], "pool_blocked/full"),
        ([lease("cluster-autoscaler", START - 60), lease("karpenter-leader-election")], "pool_blocked/full"),
        ([lease("cluster-autoscaler", LONG_AGO - 999)], "pool_blocked/full"),
    ],
)
def test_an_autoscaler_is_down_unless_it_is_failing_over_or_was_replaced(diagnose, leases, expected):
    assert alerts(diagnose(*full(), *leases, *map(pod, TEAMS))) == [expected]


@pytest.mark.parametrize(("age", "count"), [(20, 0), (60, 1), (30 * 86_400, 0)])
def test_a_controller_manager_that_does_not_renew_its_lease_is_critical(diagnose, age, count):
    found = diagnose(node("a"), lease("kube-controller-manager", NOW - age)).diagnoses
    assert [(each["cause"], each["severity"]) for each in found] == [("controller_down", "critical")] * count


@pytest.mark.parametrize(
    ("is_scale_down", "expected"), [(False, "nodes_unavailable/removed"), (True, "pool_blocked/full")]
)
def test_a_deleted_node_is_known_from_its_event_unless_an_autoscaler_removed_it(diagnose, is_scale_down, expected):
    events = [event("Node/general-7", "RemovingNode", "Removing Node general-7", START - 50, "default")]
    events += [event("Node/general-8", "ScaleDown", "marked the node", START - 55, "default")] * is_scale_down
    assert alerts(diagnose(*full(), *events, *map(pod, TEAMS))) == [expected]


def test_a_blocked_drain_names_its_budget(diagnose):
    def budget(name, allowed):
        spec = {"selector": {"matchLabels": {"app": "db"}}}
        metadata = {"namespace": "base", "name": name}
        return {
            "kind": "PodDisruptionBudget",
            "metadata": metadata,
            "spec": spec,
            "status": {"disruptionsAllowed": allowed},
        }

    staying = pod("base", on="old", labels={"app": "db"})
    found = diagnose(*full(), node("old", cordoned=True), staying, budget("strict", 0), budget("lax", 1), pod("ads"))
    assert found.only("nodes_unavailable")["facts"]["budgets"] == ["base/strict"]


@pytest.mark.parametrize("spec", [{"priority": -1}, {"restartPolicy": "Never", "owner": None}])
def test_placeholders_and_pods_that_run_once_may_queue_unless_they_can_never_fit(diagnose, spec):
    assert alerts(diagnose(*full(), *(pod(team, **spec) for team in TEAMS), now=START + 3000)) == []
    assert len(alerts(diagnose(*full(), pod("ads", cpu="64", **spec)))) == 1


def test_a_workload_that_waited_before_a_node_was_lost_belongs_to_that_outage(diagnose):
    lost = node("lost", ready="Unknown", taints=[NOT_READY | {"timeAdded": stamp(START)}])
    outcome = diagnose(*full(), lost, pod("ads", since=START - 900), pod("ads", 1, since=START + 40))
    assert alerts(outcome) == ["nodes_unavailable/not_ready"]


def selecting(pool="general"):
    return [
        pod(team, nodeSelector={POOL: pool}, reason="node(s) didn't match Pod's node affinity/selector")
        for team in TEAMS
    ]


def test_two_changes_to_a_pool_are_one_alert_and_one_command(diagnose):
    nodes = [node(name, taints=[make.taint("repair")]) for name in "ab"]
    running = [pod("base", index, on=name, nodeSelector={"disk": "ssd"}) for index, name in enumerate("ab")]
    waiting = [pod(team, nodeSelector={"disk": "ssd"}, reason="node(s) had untolerated taint(s)") for team in TEAMS]
    outcome = diagnose(*nodes, node("other", "other"), *running, *waiting)
    assert len(alerts(outcome)) == 1
    assert set(outcome.only("pool_blocked")["fixes"][0]["command"].split(" && ")) == {
        "kubectl taint nodes a b repair:NoSchedule-",
        "kubectl label nodes a b disk=ssd --overwrite",
    }


def test_a_new_taint_on_a_pool_that_is_also_full_is_one_alert(diagnose):
    assert alerts(diagnose(*full(taints=[make.taint("repair")]), node("o", "other"), *selecting())) == [
        "pool_blocked/tainted"
    ]


@pytest.mark.parametrize("effects", [["NoExecute"], ["NoExecute", "NoSchedule"]])
def test_a_taint_that_evicted_pods_with_nowhere_else_to_run_is_one_alert(diagnose, effects):
    nodes = [node(name, taints=[{"key": "patching", "effect": effect} for effect in effects]) for name in "ab"]
    owners = [
        {
            "kind": "ReplicaSet",
            "metadata": {"namespace": team, "name": "app-7d68cdddd8", "creationTimestamp": stamp(LONG_AGO)},
        }
        for team in TEAMS
    ]
    outcome = diagnose(*nodes, *owners, *(pod(team, reason="node(s) had untolerated taint(s)") for team in TEAMS))
    assert alerts(outcome) == ["pool_blocked/tainted"]
    assert outcome.only("pool_blocked")["fixes"][0]["command"].count("patching") == len(effects)


def test_a_full_pool_does_not_count_an_idle_node_that_its_pods_may_not_use(diagnose):
    idle = node("gpu", taints=[make.taint("gpu")])
    assert diagnose(*full(), idle, *map(pod, TEAMS)).only("pool_blocked")["facts"]["nodes"] == [
        "general-0",
        "general-1",
    ]


def test_the_cause_is_what_stops_the_nodes_that_the_pod_selects(diagnose):
    found = diagnose(node("a", "other"), node("z", taints=[make.taint("ml")]), selecting()[0]).only("failed_scheduling")
    assert found["cause"] == "taint"
    assert "On the closest node, z, ml:NoSchedule is not tolerated" in found["summary"]
    assert "Risk" in found["fixes"][0]["summary"]


def test_a_dump_is_explained_although_a_node_has_gone_since_the_refusal(diagnose):
    waiting = make.refused(pod("ads", cpu="64"), "0/11 nodes are available: 11 Insufficient cpu.", stamp(START))
    found = diagnose(*(node(f"n{index}") for index in range(10)), waiting).only("failed_scheduling")
    assert found["facts"]["explanation"]["fit"] == "never"


def test_a_label_is_not_first_put_on_a_node_of_some_pool(diagnose):
    waiting = pod(
        "ads", nodeSelector={"acme.io/chip": "tpu"}, reason="node(s) didn't match Pod's node affinity/selector"
    )
    fixes = diagnose(node("a"), waiting).only("failed_scheduling")["fixes"]
    assert fixes[0]["summary"].startswith("Add a node")
    assert all("Risk" in fix["summary"] for fix in fixes if "kubectl label" in (fix.get("command") or ""))


def test_a_label_is_put_back_where_the_workloads_own_pods_run(diagnose):
    spec = {"nodeSelector": {"disk": "ssd"}, "reason": "node(s) didn't match Pod's node affinity/selector"}
    found = diagnose(node("a", "other"), node("z"), pod("ads", 1, on="z", **spec), pod("ads", **spec))
    assert found.only("failed_scheduling")["fixes"][0]["command"] == "kubectl label nodes z disk=ssd"


def test_drains_of_two_pools_are_two_diagnoses(diagnose):
    drained = [node(pool, pool) for pool in ("elm", "oak")]
    for each, time in zip(drained, (START - 60, START), strict=True):
        taint = make.taint("node.kubernetes.io/unschedulable") | {"timeAdded": stamp(time)}
        each["spec"] |= {"unschedulable": True, "taints": [taint]}
    assert [each["facts"]["nodes"] for each in diagnose(node("a"), *drained).diagnoses] in (
        [["elm"], ["oak"]],
        [["oak"], ["elm"]],
    )


def test_a_new_daemon_set_that_takes_next_to_nothing_is_not_blamed(diagnose):
    daemon = pod("sec", on="general-0", cpu="10m", owner="DaemonSet/logs")
    owner = {
        "kind": "DaemonSet",
        "metadata": {"namespace": "sec", "name": "logs", "creationTimestamp": stamp(START - 9)},
    }
    assert diagnose(*full(), daemon, owner, *map(pod, TEAMS)).only("pool_blocked")["facts"]["changes"] == []


def test_the_nodes_to_add_are_like_the_one_that_they_were_counted_by(diagnose):
    large = [node("z-large", cpu="16"), pod("large", on="z-large", cpu="16")]
    assert "z-large" in diagnose(*full(), *large, *map(pod, TEAMS)).only("pool_blocked")["fixes"][0]["summary"]


def test_an_autoscaler_that_is_down_is_not_blamed_for_a_pool_that_it_does_not_grow(diagnose):
    waiting = [pod(team, nodeSelector={POOL: "static"}) for team in TEAMS]
    items = [*full("static"), node("g"), status(general=(1, 5)), lease("cluster-autoscaler", START - 600), *waiting]
    assert alerts(diagnose(*items)) == ["pool_blocked/full"]


def test_a_request_is_not_first_cut_to_a_fraction(diagnose):
    nearly_full = [node("a"), pod("base", on="a", cpu="3")]
    outcome = diagnose(*nearly_full, pod("ads", cpu="9"), pod("maps", cpu="2"))
    assert not any("from 9 to" in each["fixes"][0]["summary"] for each in outcome.diagnoses)
