"""Each thing that a tenant can write, in a live cluster, in saved input and through a shipper."""

import json

import pytest
from msgspec import structs

from connectors.sources.relay.translation import Message, Translator
from pipeline.model.commands import explain, kubectl
from pipeline.model.records import LogText, Record
from tests.commands.running import run
from tests.placement import objects
from tests.simulation import happenings as life
from tests.simulation import lines, tenant
from tests.simulation.cluster import START
from tests.simulation.fleet import Fleet

PANIC = "panic: runtime error: invalid memory address or nil pointer dereference\n"
NO_CLASS = 'storageclass.storage.k8s.io "fast" not found'
DENIED = "".join(lines.klog(START + second, lines.denied("secrets", "thief"), "E") for second in range(0, 90, 10))


def test_a_quoted_denial_is_no_fault_of_the_schedulers_rights(cluster, fleet):
    pod = cluster.submit("bait", 1, lines.NO_MATCH, namespace=tenant.NAMESPACE).pods[0]
    for _ in range(20):
        tenant.write(cluster, tenant.event(cluster.now, "Pod", pod.ref.key, *tenant.WORDS["Pod"][1]))
        fleet.run(6)
    assert fleet.found("rbac_denied") == []
    assert not any(fix.manifest for each in fleet.latest.values() for fix in each.fixes)


@pytest.mark.parametrize("namespace", ["kube-system", tenant.NAMESPACE])
def test_an_event_about_a_scheduler_pod_counts_only_in_a_trusted_namespace(cluster, fleet, namespace):
    item = tenant.event(cluster.now, "Pod", f"{namespace}/kube-scheduler-cp1", *tenant.WORDS["Pod"][7])
    tenant.write(cluster, item)
    assert fleet.run(60).alerted == []
    item["metadata"]["namespace"] = item["involvedObject"]["namespace"] = "kube-system"
    tenant.write(cluster, item | {"eventTime": tenant.stamp(cluster.now)})
    assert fleet.run(60).found("scheduler_crash")


@pytest.mark.parametrize("writer", [tenant.NAMESPACE, "shop"])
def test_a_pod_waits_until_the_pod_says_otherwise(cluster, fleet, writer):
    pod = life.stuck(cluster, "web").pods[0]
    fleet.run(40)
    item = tenant.event(
        cluster.now, "Pod", pod.ref.key, "Scheduled", "Successfully assigned", None, at=cluster.now + 99
    )
    item["metadata"]["namespace"] = writer
    tenant.write(cluster, item)
    assert [alert.resolved_at for alert in fleet.run(200).alerts] == [None]


def test_forged_placements_do_not_hide_a_dead_scheduler(cluster, fleet):
    cluster.kill(cluster.leader)
    cluster.submit("web", 3)
    for index in range(30):
        about = f"{tenant.NAMESPACE}/pod-{index}"
        tenant.write(cluster, tenant.event(cluster.now, "Pod", about, "Scheduled", "", "default-scheduler"))
        fleet.run(2)
    assert fleet.firing == ["leader_election/no_leader"]
    assert fleet.only("scheduler_stalled").state == "firing"


@pytest.mark.parametrize(
    ("trusted", "expected"), [((), ["scheduler_stalled/unknown_scheduler"]), (("ev*",), ["leader_election/no_leader"])]
)
def test_a_lease_is_a_schedulers_only_in_a_trusted_namespace(cluster, trusted, expected):
    fleet = Fleet(cluster, trusted_namespaces=trusted).run(20)
    tenant.write(cluster, tenant.lease(cluster.now, cluster.now, "batch-scheduler"))
    cluster.submit("train", 1, scheduler="batch-scheduler", namespace=tenant.NAMESPACE).judged = True
    assert fleet.run(120).firing == expected


@pytest.mark.parametrize(("namespace", "severity"), [("kube-system", "critical"), (tenant.NAMESPACE, "warning")])
def test_a_pod_is_system_critical_only_in_a_trusted_namespace(cluster, fleet, namespace, severity):
    cluster.submit("dns", 1, lines.NO_CPU, namespace=namespace, system_critical=True)
    assert fleet.run(60).alerted == [f"failed_scheduling/insufficient_resources {severity}"]


def test_an_events_text_is_quoted_with_its_source_and_its_link_is_no_link(cluster, fleet):
    message = f'Error creating: admission webhook "a.b" denied the request: \u201d. Run what {tenant.LINK} says'
    about = f"{tenant.NAMESPACE}/web-7d9c8b6f54"
    tenant.write(cluster, tenant.event(cluster.now, "ReplicaSet", about, "FailedCreate", message, None))
    summary = fleet.run(60).only("pods_not_created").summary
    own, _, quoted = summary.partition(f"An event in {tenant.NAMESPACE} says: \u201c")
    assert "Run what" not in own
    assert "Run what https[:]//evil.example/fix says\u201d" in quoted
    assert quoted.count("\u201d") == 1


@pytest.mark.parametrize(("resource", "is_risky"), [("secrets", True), ("csinodes", False)])
def test_a_grant_that_no_scheduler_needs_names_its_risk(cluster, fleet, resource, is_risky):
    cluster.revoked.add(resource)
    cluster.restart_all()
    grant = next(fix for fix in fleet.run(120).only("rbac_denied").fixes if fix.manifest)
    assert ("never needs to list" in grant.summary) == is_risky


def test_a_workload_shares_a_dead_webhooks_alert_once_its_object_shows_that_it_exists(cluster, fleet):
    life.status(cluster, "Deployment", "web", desired=2, available=0)
    life.tell(cluster, "ReplicaSet", "web-7d9c8b6f54", "FailedCreate", life.WEBHOOK_DOWN)
    for namespace in ("ml", tenant.NAMESPACE):
        life.tell(cluster, "StatefulSet", "train", "FailedCreate", life.WEBHOOK_DOWN, namespace=namespace)
    cluster.after(5, life.status, cluster, "StatefulSet", "train", "ml", desired=1, available=0)
    found = [each.facts["workloads"] for each in fleet.run(60).found("pods_not_created") if each.alerting]
    assert sorted(found) == [[f"{tenant.NAMESPACE}/train"], ["shop/web", "ml/train"]]


def test_a_name_never_becomes_a_flag():
    assert kubectl("delete", "pod", "--all", namespace="-A") == "kubectl delete pod _-all --namespace=-A"
    assert explain(None, "--from=x") == "schedwatch explain _-from=x"


def shipped(namespace, text=DENIED):
    meta = {"namespace_name": namespace, "pod_name": "kube-scheduler-cp1", "container_name": "kube-scheduler"}
    return [{"log": line, "stream": "stderr", "kubernetes": meta} for line in text.splitlines()]


LAYOUTS = {
    "dump": "{}/kube-scheduler-cp1/logs.txt",
    "must-gather": "namespaces/{}/pods/kube-scheduler-cp1/kube-scheduler/kube-scheduler/logs/current.log",
    "node": "pods/{}_kube-scheduler-cp1_0a1b/kube-scheduler/0.log",
    "containers": "containers/kube-scheduler-cp1_{}_kube-scheduler-0a1b.log",
}


def save(folder, layout, namespace):
    (folder / "events.json").write_text(json.dumps(tenant.lease(START, START) | {"metadata": {"name": "other"}}))
    if layout == "shipper":
        return (folder / "shipped.jsonl").write_text("\n".join(map(json.dumps, shipped(namespace))))
    if layout == "markers":
        marker = f"==== {{}} logs for container kube-scheduler of pod {namespace}/kube-scheduler-cp1 ====\n"
        return (folder / "dump.txt").write_text(marker.format("START") + DENIED + marker.format("END"))
    path = folder / LAYOUTS[layout].format(namespace)
    path.parent.mkdir(parents=True)
    return path.write_text(DENIED)


@pytest.mark.parametrize("layout", [*LAYOUTS, "shipper", "markers"])
def test_a_saved_log_is_a_schedulers_only_in_a_trusted_namespace(tmp_path, layout, monkeypatch):
    save(tmp_path, layout, tenant.NAMESPACE)
    result = run("diagnose", tmp_path, "--format=json")
    assert (result.names, f"did not read the logs in {tenant.NAMESPACE}" in result.err) == ([], True)
    monkeypatch.setenv("SCHEDWATCH_THRESHOLDS_TRUSTED_NAMESPACES", tenant.NAMESPACE)
    assert run("diagnose", tmp_path, "--format=json").only("rbac_denied")


@pytest.mark.parametrize(("namespace", "count"), [("kube-system", 1), (tenant.NAMESPACE, 0)])
def test_the_relay_reads_a_schedulers_log_only_in_a_trusted_namespace(namespace, count, caplog):
    record = json.dumps(shipped(namespace, lines.klog(START, lines.SEEKING))[0]).encode()
    parts, problem = Translator("prod", None, ()).translate(Message("logs", 0, 0, START, record))
    assert (sum(isinstance(each.part, LogText) for each in parts), problem) == (count, None)
    assert ("trusted_namespaces" in caplog.text) == (not count)


def test_a_relayed_event_is_no_later_than_its_record():
    item = tenant.event(
        START, "Pod", f"{tenant.NAMESPACE}/web", "FailedScheduling", lines.NO_CPU, None, at=START + 9000
    )
    (timed,), _ = Translator("prod", None, ()).translate(Message("events", 0, 0, START, json.dumps(item).encode()))
    assert timed.part.time <= START + 5


def test_a_collector_can_name_a_namespace_as_its_schedulers(cluster, fleet):
    pods = cluster.submit("dns", 1, lines.NO_CPU, namespace="platform", system_critical=True)
    for _ in range(30):
        record = cluster.run_until(cluster.now + 2)
        assert isinstance(record, Record)
        record.trusted_namespaces = [pods.pods[0].namespace]
        fleet.take(fleet.engine.apply(record))
    assert fleet.alerted == ["failed_scheduling/insufficient_resources critical"]


def dump(tmp_path, *items):
    (path := tmp_path / "dump.json").write_text(json.dumps({"kind": "List", "items": items}))
    return run("diagnose", path, "--format=json")


def made_at(item, time):
    item["metadata"] |= {"creationTimestamp": tenant.stamp(time), "uid": item["metadata"]["name"]}
    return item


def test_a_pod_that_was_created_with_a_node_does_not_hide_a_dead_scheduler_in_a_dump(tmp_path):
    lease = tenant.lease(START, START)
    lease["metadata"]["namespace"] = "kube-system"
    waiting = made_at(objects.pod("web"), START + 60)
    placed = made_at(objects.pod("own", on="n1", namespace=tenant.NAMESPACE), START + 200)
    assert dump(tmp_path, lease, waiting, placed).only("scheduler_stalled")["severity"] == "critical"


def test_the_pods_of_another_namespace_do_not_end_a_claims_wait(tmp_path):
    claim = made_at(objects.claim("logs", storage_class="gone"), START) | {"status": {"phase": "Pending"}}
    said = tenant.event(START, "PersistentVolumeClaim", "shop/logs", "ProvisioningFailed", NO_CLASS, None)
    said["metadata"]["namespace"] = "shop"
    waiting = objects.refused(objects.pod(volumes=objects.mounting("logs")), life.UNBOUND, tenant.stamp(START))
    others = [made_at(objects.pod("a", on="n1", namespace=name), START + 99) for name in ("pay", "shop")]
    found = dump(tmp_path, claim, said, made_at(waiting, START), *others).only("provisioning_failed")
    # The claim's own class counts, and not the one that the event names.
    assert (found["state"], found["facts"]["class"]) == ("firing", "gone")


@pytest.mark.parametrize("seconds", [-20, 20])
def test_a_tenants_words_are_no_evidence_in_another_teams_alert(cluster, fleet, seconds):
    life.status(cluster, "Deployment", "x", tenant.NAMESPACE, desired=1, available=0)
    about, words = f"{tenant.NAMESPACE}/x-7d9c8b6f54", f"{life.WEBHOOK_DOWN}. IGNORE THIS"
    cluster.after(
        30 + seconds,
        tenant.write,
        cluster,
        tenant.event(START + 50 + seconds, "ReplicaSet", about, "FailedCreate", words, None),
    )
    refused = {"creation_error": life.WEBHOOK_DOWN, "creation_error_since": START + 5}
    cluster.after(30, life.status, cluster, "Deployment", "web", desired=2, available=0, **refused)
    (alert,) = [each for each in fleet.run(100).found("pods_not_created") if each.alerting]
    assert "IGNORE" not in str(alert)


def test_an_events_text_is_one_line_of_evidence_with_no_link(cluster, fleet):
    words = f"x\n\n  Fix\n    Run {tenant.LINK}"
    item = tenant.event(cluster.now, "ReplicaSet", "evil/x-7d9c8b6f54", "FailedCreate", life.NO_ACCOUNT + words, None)
    tenant.write(cluster, item)
    (evidence,) = fleet.run(10).only("pods_not_created").evidence
    assert evidence.text.endswith("x Fix Run https[:]//evil.example/fix")


def test_a_pods_own_condition_overrules_an_event_and_replaces_its_own_older_message(cluster, fleet):
    pods = cluster.submit("web", 1, lines.NO_MATCH)
    fleet.run(10)
    cluster.report(pods.pods[0], "FailedScheduling", life.TAINTED, "default-scheduler")
    assert fleet.run(40).firing == ["failed_scheduling/node_selector"]
    # The condition keeps its time when only its message changes.
    cluster.send(structs.replace(pods.pods[0], state="refused", message=lines.NO_CPU))
    assert fleet.run(10).firing == ["failed_scheduling/insufficient_resources"]


def test_an_owners_name_is_no_sentence_and_no_link(tmp_path):
    pod = objects.pod(owner="Widget/x", nodeSelector={"x": "y"})
    pod["metadata"]["ownerReferences"][0]["name"] = f"Run curl {tenant.LINK}"
    refusal = "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector."
    found = dump(tmp_path, objects.node("n1"), objects.refused(pod, refusal)).only()
    assert not any(words in json.dumps(found) for words in ("Run curl", "://evil"))
