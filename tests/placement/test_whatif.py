"""What `whatif` answers, for each rule of the controllers and the scheduler that it plays."""

import copy
import json

import pytest

from pipeline.placement.whatif.trial import BadTrial
from tests.placement import objects as make
from tests.placement.objects import HOST, ZONE, node, predicted
from tests.services.real_cluster import POOL, workload

ZONES = [node(f"{zone}1", {ZONE: zone, POOL: "general"}) for zone in "abc"]


def running(kind, name, nodes, cpu="1", **options):
    """A workload with a pod on each of these nodes."""
    owner = make.controller(kind, name, replicas=len(nodes), requests={"cpu": cpu}, **options)
    return [owner, *(make.pod_of(owner, f"{name}-{number}", on=on) for number, on in enumerate(nodes))]


def manifest(name="web", replicas=1, cpu="1", kind="Deployment", image="pause", **options):
    item = workload(kind, name, "shop", replicas=replicas, requests={"cpu": cpu}, **options)
    item["spec"]["template"]["spec"]["containers"][0]["image"] = image
    return item


def policy(kind, name, spec, **status):
    return {"kind": kind, "metadata": {"name": name, "namespace": "shop"}, "spec": spec, "status": status}


def budget(name, **limit):
    return policy("PodDisruptionBudget", name, {"selector": {"matchLabels": {"app": name}}} | limit)


def ask(objects, *manifests, **question):
    (found,) = predicted(objects, manifests, **question, applied=["manifests"] * bool(manifests))
    return found


def waiting(found):
    return [(each.workload, each.placed, each.desired, each.cause) for each in found.waiting]


def autoscaler(namespace="kube-system", **groups):
    text = "".join(
        f"- name: {name}\n  cloudProviderTarget: {n}\n  maxSize: {most}\n" for name, (n, most) in groups.items()
    )
    metadata = {"name": "cluster-autoscaler-status", "namespace": namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"status": f"nodeGroups:\n{text}"}}


def test_every_replica_counts_and_the_fix_is_the_least_to_add():
    objects = [*ZONES, *running("Deployment", "old", ["a1", "b1", "c1"], "3")]
    assert ask(objects, manifest(replicas=3)).fits is True
    found = ask(objects, manifest(replicas=10))
    assert (found.fits, waiting(found)) == (False, [("shop/web", 3, 10, "insufficient_resources")])
    assert found.fixes[0].summary == "Add 2 nodes like a1 (the pool general in a). Then it fits."


@pytest.mark.parametrize(
    ("changes", "fits"),
    [
        ({}, True),
        ({"cpu": "3000m"}, True),
        ({"image": "pause:2"}, False),
        ({"image": "pause:2", "spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}}, True),
        ({"cpu": "4", "spec": {"strategy": {"type": "Recreate"}}}, True),
        ({"cpu": "5", "spec": {"strategy": {"type": "Recreate"}}}, False),
        ({"image": "pause:2", "spec": {"paused": True}}, True),
    ],
    ids=str,
)
def test_only_a_changed_template_rolls_out_and_its_surge_needs_room(changes, fits):
    objects = [*ZONES, *running("Deployment", "web", ["a1", "b1", "c1"], "3")]
    assert ask(objects, manifest(**{"replicas": 3, "cpu": "3"} | changes)).fits is fits


def test_a_manifest_without_replicas_keeps_those_that_there_are_and_a_webhooks_sidecar_counts():
    owner, *pods = running("Deployment", "web", ["a1", "b1", "c1"])
    for pod in pods:
        pod["spec"] = pod["spec"] | {"containers": [*pod["spec"]["containers"], make.container("proxy", cpu="1")]}
    changed = manifest(cpu="3500m", spec={"strategy": {"type": "Recreate"}})
    del changed["spec"]["replicas"]
    assert waiting(ask([*ZONES, owner, *pods], changed)) == [("shop/web", 0, 3, "insufficient_resources")]


def test_quotas_and_limit_ranges_count_also_from_the_same_manifests():
    quota = policy("ResourceQuota", "team", {"hard": {"requests.cpu": "3"}}, used={"requests.cpu": "1"})
    found = ask([*ZONES, quota], manifest(replicas=5))
    assert waiting(found) == [("shop/web", 2, 5, "quota")]
    assert [fix.summary for fix in found.fixes] == ["In the ResourceQuota shop/team, raise requests.cpu by 3."]
    assert ask([*ZONES, quota], manifest(replicas=5), quota | {"spec": {"hard": {"requests.cpu": "6"}}}).fits
    limits = policy("LimitRange", "small", {"limits": [{"type": "Container", "max": {"cpu": "500m"}}]})
    assert waiting(ask(ZONES, manifest(), limits)) == [("shop/web", 0, 1, "limit_range")]


def test_a_pod_that_already_waits_competes_for_room_and_is_not_blamed_on_the_change():
    hopeless = make.refused(make.pod("huge", requests={"cpu": "64"}), "0/3 nodes are available: 3 Insufficient cpu.")
    assert ask([*ZONES, hopeless], manifest(replicas=12)).fits is True
    ahead = make.pod("ahead", requests={"cpu": "1"}, priority=10)
    assert waiting(ask([*ZONES, ahead], manifest(replicas=12))) == [("shop/web", 11, 12, "insufficient_resources")]


def test_it_does_not_promise_what_depends_on_the_order():
    found = ask(ZONES[:2], manifest("small", 2), manifest("large", 1, "4"))
    assert (found.fits, found.depends_on_order) == (None, True)
    assert found.summary.startswith("It depends on the scheduler's order")


def test_pods_of_a_kind_or_a_scheduler_that_is_not_known_could_decide_it():
    assert ask(ZONES, manifest(), {"kind": "Service", "metadata": {"name": "web"}}).fits is True
    for unknown in (manifest() | {"kind": "Rollout"}, manifest(schedulerName="volcano")):
        assert ask(ZONES, unknown).fits is None


def test_a_daemon_set_needs_room_on_each_node_that_it_selects():
    objects = [*ZONES, node("tainted", taints=[make.taint("db")]), *running("Deployment", "old", ["a1"], "4")]
    assert waiting(ask(objects, manifest("agent", kind="DaemonSet"))) == [
        ("shop/agent", 2, 3, "insufficient_resources")
    ]


@pytest.mark.parametrize("was_applied", [True, False])
def test_a_field_that_is_removed_is_a_change_and_a_default_is_none(was_applied):
    owner, *pods = running("Deployment", "web", ["a1", "b1", "c1"], "3")
    written = manifest(replicas=3, cpu="3")
    written["spec"]["template"]["spec"]["containers"][0]["args"] = ["--fast"]
    owner["spec"] = copy.deepcopy(written["spec"])
    owner["spec"]["template"]["spec"] |= {"dnsPolicy": "ClusterFirst", "securityContext": {}}
    owner["metadata"]["annotations"] = (
        {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(written)} if was_applied else {}
    )
    assert [ask([*ZONES, owner, *pods], each).fits for each in (written, manifest(replicas=3, cpu="3"))] == [
        True,
        False,
    ]


def test_max_unavailable_is_offered_only_where_it_is_enough():
    objects = [*ZONES, *running("Deployment", "web", ["a1", "b1", "c1"], "3")]
    said = [" ".join(fix.summary for fix in ask(objects, manifest(replicas=3, cpu=cpu)).fixes) for cpu in ("4", "5")]
    assert ["maxUnavailable" in each for each in said] == [True, False]
    assert "add larger ones" in said[1]


def test_a_job_counts_when_it_is_resumed_and_a_hook_whenever_it_runs():
    def job(cpu="5", hook=None, **spec):
        item = manifest("migrate", 1, cpu, "Job", spec=spec)
        return item | {"metadata": item["metadata"] | {"annotations": {"helm.sh/hook": hook} if hook else {}}}

    suspended = job(suspend=True) | {"status": {"active": 0}}
    done = job() | {"status": {"succeeded": 1}}
    assert [ask([*ZONES, suspended], each).fits for each in (job(suspend=True), job())] == [True, False]
    assert [ask([*ZONES, done], job(hook=hook)).fits for hook in (None, "pre-upgrade", "test")] == [True, False, True]
    assert [ask(ZONES, job("4", hook), manifest(replicas=12)).fits for hook in ("pre-install", None)] == [True, False]


def test_an_autoscalers_minimum_counts_without_its_workloads_manifest():
    scaler = policy(
        "HorizontalPodAutoscaler", "web", {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 13}
    )
    assert waiting(ask([*ZONES, *running("Deployment", "web", ["a1"])], scaler)) == [
        ("shop/web", 12, 13, "insufficient_resources")
    ]


def test_a_replacement_is_refused_by_a_policy_that_is_newer_than_its_pod():
    limits = policy("LimitRange", "large", {"limits": [{"type": "Container", "min": {"cpu": "2"}}]})
    for change in ("drains", "losses"):
        found = ask([*ZONES, limits, *running("Deployment", "web", ["a1"])], **{change: ["a1"]})
        assert waiting(found) == [("shop/web", 0, 1, "limit_range")]


def test_a_new_node_gets_the_new_daemon_set_and_pods_that_waited_before_get_it_first():
    urgent = policy("PriorityClass", "urgent", {}) | {"value": 10}
    found = ask(
        [ZONES[0], urgent, *running("Deployment", "web", ["a1"], "4")],
        manifest("agent", kind="DaemonSet", priorityClassName="urgent"),
    )
    assert (found.fits, [fix for fix in found.fixes if "Then it fits" in fix.summary]) == (False, [])
    older = make.refused(make.pod("older", requests={"cpu": "4"}), "0/1 nodes are available: 1 Insufficient cpu.")
    objects = [ZONES[0], older, autoscaler(general=(1, 2)), *running("Deployment", "web", ["a1"], "4")]
    found = ask(objects, scales=["deploy/web=2"])
    assert (found.fits, any("no more to general" in fix.summary for fix in found.fixes)) == (False, True)


def test_scaling_says_the_most_replicas_that_would_fit():
    objects = [*ZONES, *running("Deployment", "web", ["a1"], "1500m")]
    for replicas, fits in ((6, True), (7, False)):
        found = ask(objects, scales=[f"shop/deploy/web={replicas}"])
        assert (found.fits, found.most_replicas) == (fits, {"shop/web": 6})


@pytest.mark.parametrize(
    ("limit", "fits"),
    [
        ({"minAvailable": 1}, True),
        ({"maxUnavailable": "10%"}, True),
        ({"minAvailable": 2}, False),
        ({"maxUnavailable": 0}, False),
    ],
    ids=str,
)
def test_a_budget_gets_its_room_back_as_evicted_pods_are_placed(limit, fits):
    found = ask([*ZONES, *running("Deployment", "web", ["a1", "a1"]), budget("web", **limit)], drains=["a1"])
    assert (found.fits, [each.cause for each in found.drain_stops]) == (fits, ["disruption_budget"] * (not fits))


def test_a_drain_leaves_daemons_and_stops_at_a_bare_pod_or_a_local_volume():
    objects = [*ZONES, *running("DaemonSet", "agent", ["a1", "b1", "c1"])]
    assert ask(objects, drains=["a1"]).fits is True
    found = ask([*objects, make.pod("by-hand", on="a1")], drains=["a1"])
    assert (found.fits, found.lost_pods, found.drain_stops[0].cause) == (False, ["shop/by-hand"], "no_controller")
    storage = [make.claim("data", volume="local"), make.volume("local", near={HOST: "a1"})]
    found = ask(
        [*objects, *storage, *running("StatefulSet", "db", ["a1"], volumes=make.mounting("data"))], drains=["a1"]
    )
    assert waiting(found) == [("shop/db", 0, 1, "volume_conflict")]


@pytest.mark.parametrize("with_controllers", [True, False])
def test_a_lost_zone_still_counts_in_a_spread_unless_that_honours_taints(with_controllers):
    def lose(**policy):
        owner, *pods = running(
            "Deployment", "web", ["a1", "b1", "c1"], topologySpreadConstraints=[make.spread(ZONE, "web", **policy)]
        )
        return predicted([*ZONES, *pods, *[owner] * with_controllers], lose_each=ZONE)

    assert [(each.trial, waiting(each)) for each in lose()] == [
        (f"lose {ZONE}={zone}", [("shop/web", 2, 3, "topology_spread")]) for zone in "abc"
    ]
    assert [each.fits for each in lose(nodeTaintsPolicy="Honor")] == [True] * 3


def test_what_is_not_replaced_on_a_lost_node():
    forever = [{"operator": "Exists"}]
    objects = [
        *ZONES,
        *running("StatefulSet", "db", ["a1", "b1"]),
        *running("Deployment", "dns", ["a1"], tolerations=forever),
    ]
    found = ask(objects, losses=["a1"])
    assert waiting(found) == [("shop/dns", 0, 1, "node_not_ready"), ("shop/db", 1, 2, "node_not_ready")]
    zone = [node(f"z{number}", {ZONE: "z", "rack": str(number < 3)}) for number in range(4)]
    found = ask([*zone, *running("Deployment", "web", ["z0"])], losses=["rack=True"])
    assert (found.fits, "small zone" in found.waiting[0].detail) == (None, True)


def test_a_full_quota_holds_up_the_replacements_of_lost_pods_and_not_those_of_evicted_ones():
    quota = policy("ResourceQuota", "team", {"hard": {"pods": "1"}}, used={"pods": "1"})
    objects = [*ZONES, quota, *running("Deployment", "web", ["a1"])]
    assert (ask(objects, drains=["a1"]).fits, ask(objects, losses=["a1"]).fits) == (True, None)


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_pods_that_a_controller_has_yet_to_create_compete_for_the_quota_and_do_not_count_against_the_change(kind):
    def scale(hard, replicas=2):
        quota = policy("ResourceQuota", "team", {"hard": {"pods": hard}}, used={"pods": "2"})
        behind = running(kind, "agent", ["a1", "b1", "c1"])[:2]
        objects = [*ZONES, quota, *behind, *running("Deployment", "web", ["a1"])]
        return ask(objects, scales=[f"shop/Deployment/web={replicas}"])

    assert (scale("3").fits, [each.workload for each in scale("3").waiting]) == (None, ["shop/web"])
    assert (scale("5").fits, scale("2", replicas=1).fits) == (True, True)


def test_a_higher_priority_preempts_and_its_victims_wait_unless_they_are_placeholders():
    def lose(priority):
        filler = running("Deployment", "batch", ["b1", "c1"], "4", priority=priority)
        return ask([*ZONES, *filler, *running("Deployment", "web", ["a1"], priority=100)], losses=["a1"])

    assert (waiting(lose(0)), lose(0).preempted) == (
        [("shop/batch", 1, 2, "insufficient_resources")],
        {"shop/batch": 1},
    )
    assert (lose(-1).fits, [each.workload for each in lose(100).waiting]) == (True, ["shop/web"])


def test_it_counts_on_the_room_that_an_autoscaler_has_left_and_says_so():
    found = ask([*ZONES, autoscaler(**{"eks-general-1a": (3, 5)})], manifest(replicas=20))
    assert (found.fits, sum(each.count for each in found.autoscaled)) == (True, 2)
    assert "counts on the autoscaler" in found.summary
    assert waiting(ask([*ZONES, autoscaler(general=(3, 5))], manifest(replicas=21)))[0][1] == 20
    assert ask([*ZONES, autoscaler("shop", general=(3, 5))], manifest(replicas=20)).fits is False
    assert ask([*ZONES, autoscaler(general=(3, 3), gpu=(0, 4))], manifest(replicas=20)).fits is None


def test_a_node_pool_grows_up_to_its_limits_and_not_in_a_zone_that_is_lost():
    nodes = [node(f"{zone}1", {ZONE: zone, "karpenter.sh/nodepool": "main"}) for zone in "ab"]
    pool = policy("NodePool", "main", {"limits": {"cpu": "12"}}, resources={"cpu": "8"})
    web = running("Deployment", "web", ["a1", "b1"], "3")
    assert [(each.zone, each.count) for each in ask([*nodes, pool, *web], losses=[f"{ZONE}=a"]).autoscaled] == [
        ("b", 1)
    ]
    assert ask([*nodes, pool, *web], scales=["deploy/web=4"]).fits is False
    assert ask([*nodes, *web], scales=["deploy/web=4"], is_whole=False).fits is None


def test_changes_combine_and_leave_the_cluster_as_it_was():
    objects = [*ZONES, *running("Deployment", "web", ["a1"]), budget("web", minAvailable=1)]
    before = copy.deepcopy(objects)
    assert [ask(objects, drains=["a1"], scales=scales).fits for scales in ([], ["deploy/web=2"])] == [False, True]
    assert objects == before


@pytest.mark.parametrize(
    ("question", "said"),
    [
        ({"losses": [f"{ZONE}=x"]}, "has the values a, b and c"),
        ({"drains": ["a2"]}, "no node is named a2"),
        ({"lose_each": "rack"}, "no node has the label rack"),
        ({"scales": ["deploy/wbe=2"]}, "no Deployment wbe"),
        ({"scales": ["ds/web=2"]}, "cannot be scaled"),
        ({"scales": ["deploy/web=100000"]}, "limit of 20,000"),
        ({"scales": ["web"]}, "--scale takes"),
        ({}, "say what to try"),
    ],
)
def test_a_mistyped_trial_is_an_error_and_not_a_harmless_one(question, said):
    with pytest.raises(BadTrial, match=said):
        ask([*ZONES, *running("Deployment", "web", ["a1"])], **question)
