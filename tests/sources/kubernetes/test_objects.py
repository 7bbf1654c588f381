"""Events, pods, leases, nodes and namespaces from a real API server, read under the shipped role."""

import json
import sys
import time
from datetime import UTC, datetime
from itertools import pairwise

import msgspec
import pytest
from kubernetes_asyncio.config import incluster_config

from connectors.sources.kubernetes import client
from connectors.sources.kubernetes.kubeconfig import Target
from connectors.sources.live import heartbeat
from pipeline.model.records import ControllerLease, Event, Heartbeat, IntendedConfig, Lease, Namespace, Node, Pod
from tests.services.processes import CHECKOUT, LOOPBACK, wait_until
from tests.sources.live.relay import Relay
from tests.sources.support import Following

pytestmark = pytest.mark.kubernetes

LEASE = ("coordination.k8s.io/v1", "Lease")


def create_event(cluster, name, *, reason="FailedScheduling", message="no room", **fields):
    about = {"kind": "Pod", "namespace": "default", "name": name}
    event = {"metadata": {"name": name}, "involvedObject": about, "reason": reason, "message": message}
    cluster.create({"apiVersion": "v1", "kind": "Event"} | event | fields)


def bind(cluster, pod):
    binding = {"metadata": {"name": pod}, "target": {"kind": "Node", "name": "worker"}}
    cluster.apiserver.request("POST", f"/api/v1/namespaces/default/pods/{pod}/binding", binding)


def renewal(seconds_ago=0.0):
    return {"renewTime": f"{datetime.fromtimestamp(time.time() - seconds_ago, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"}


@pytest.fixture
def renew(shared_cluster):
    """Renews a scheduler's Lease of three seconds."""
    created = time.time()
    spec = {"holderIdentity": "one", "leaseDurationSeconds": 3} | renewal()
    metadata = {"name": "my-scheduler", "namespace": "kube-system"}
    shared_cluster.create({"apiVersion": LEASE[0], "kind": "Lease", "metadata": metadata, "spec": spec})

    def renew(seconds_ago=0.0):
        began = time.time()
        renewed = shared_cluster.patch(*LEASE, "my-scheduler", {"spec": renewal(seconds_ago)}, "kube-system")
        renew.spans.append((began, time.time()))
        return renewed

    renew.spans = [(created, time.time())]
    yield renew
    shared_cluster.delete(*LEASE, "my-scheduler", "kube-system")


def vouched_after_expiry(following):
    """The heartbeats on which the engine would conclude that nobody leads."""
    expiry = None
    for part in following.parts(Lease | Heartbeat):
        if isinstance(part, Lease):
            expiry = part.renewed + part.duration
        elif expiry and "leases" in part.covers and part.time > expiry:
            yield part


def vouched_while_renewed(following, renew, longest_pause):
    """Such heartbeats, except those that are right because this test renewed late on a busy machine."""
    spans = [*renew.spans, (None, time.time())]
    pauses = [(began, ended) for (began, _), (_, ended) in pairwise(spans) if ended - began > longest_pause]
    # A confirmed expiry is vouched for until the next renewal is read, and for 6 s at most.
    beats = vouched_after_expiry(following)
    return [beat for beat in beats if not any(began < beat.time < ended + 6 for began, ended in pauses)]


def test_events_of_every_page_type_and_age_arrive_and_so_do_their_updates(shared_cluster, kubeconfig, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 4)
    names = [f"paged-{number}" for number in range(10)]
    for name in names:
        create_event(shared_cluster, name, reason="Scheduled", type="Normal", lastTimestamp="2020-01-01T00:00:00Z")
    create_event(shared_cluster, "unrelated", reason="BackOff")

    with Following(kubeconfig) as following:
        following.wait_until_current()
        assert {event.name for event in following.parts(Event, reason="Scheduled")} == set(names)
        shared_cluster.patch("v1", "Event", names[0], {"message": "changed"})
        following.wait_for(Event, name=names[0], message="changed")

    assert not following.parts(Event, name="unrelated")
    assert {record.cluster_uid for record in following.records} == {
        shared_cluster.get("v1", "Namespace", "kube-system")["metadata"]["uid"]
    }
    shared_cluster.delete("v1", "Event")


def test_a_pod_is_counted_until_it_is_bound_or_deleted_and_its_environment_stays_behind(shared_cluster, kubeconfig):
    containers = [{"name": "main", "image": "pause", "env": [{"name": "KEY", "value": "very-private"}]}]
    with Following(kubeconfig, pass_labels=["team"]) as following:
        following.wait_until_current()
        metadata = {"labels": {"team": "shop", "other": "x"}}
        shared_cluster.create_pod("placed", metadata=metadata, containers=containers, schedulerName="nobody")
        shared_cluster.create_pod("dropped")
        following.wait_for_heartbeat(lambda beat: beat.pending == {"default/placed": 1, "default/dropped": 1})
        bind(shared_cluster, "placed")
        shared_cluster.delete("v1", "Pod", "dropped")
        following.wait_for_heartbeat(lambda beat: "pods" in beat.covers and not beat.pending)

    assert [pod.state for pod in following.parts(Pod, name="dropped")] == ["waiting", "gone"]
    assert [(pod.state, pod.scheduler, pod.labels) for pod in following.parts(Pod, name="placed")] == [
        ("waiting", "nobody", {"team": "shop"}),
        ("bound", "nobody", {"team": "shop"}),
    ]
    assert b"very-private" not in msgspec.json.encode(following.records)


def test_a_count_of_too_many_workloads_keeps_the_largest_and_says_so(shared_cluster, kubeconfig, monkeypatch):
    monkeypatch.setattr(heartbeat, "_MOST_WORKLOADS", 1)
    shared_cluster.create_pod("single")
    for name in ("pair-a", "pair-b"):
        shared_cluster.create_pod(name, metadata={"generateName": "pair-"})
    with Following(kubeconfig) as following:
        beat = following.wait_until_current()
        assert (beat.pending, beat.pending_is_partial) == ({"default/pair": 2}, True)
        shared_cluster.delete("v1", "Pod", "single")
        following.wait_for_heartbeat(lambda beat: beat.pending and not beat.pending_is_partial)
    shared_cluster.delete("v1", "Pod")


def test_what_changed_while_the_watches_expired_is_made_up_for_without_repeats(shared_cluster, kubeconfig):
    for name in ("bound-unseen", "deleted-unseen"):
        shared_cluster.create_pod(name)
    create_event(shared_cluster, "before-cut")
    with Relay(shared_cluster) as relay, Following(relay.kubeconfig(kubeconfig)) as following:
        following.wait_until_current()
        relay.cut()
        beat = following.wait_for_heartbeat(lambda beat: len(beat.faults) == 3)
        assert (beat.covers, beat.in_cluster, {fault.cause for fault in beat.faults}) == ([], False, {"unreachable"})
        bind(shared_cluster, "bound-unseen")
        shared_cluster.delete("v1", "Pod", "deleted-unseen")
        create_event(shared_cluster, "during-cut")
        # A new process has none of the history that the watches would go on from.
        shared_cluster.apiserver.kill()
        shared_cluster.apiserver.start()
        relay.mend()
        beat = following.wait_until_current()

    assert beat.pending == {}
    assert following.parts(Pod, name="bound-unseen")[-1].state == "bound"
    assert following.parts(Pod, name="deleted-unseen")[-1].state == "gone"
    assert [len(following.parts(Event, name=name)) for name in ("before-cut", "during-cut")] == [1, 1]


def test_a_stalled_watch_is_replaced_and_never_passes_for_a_dead_scheduler(shared_cluster, kubeconfig, renew):
    with Relay(shared_cluster) as relay, Following(relay.kubeconfig(kubeconfig), stall_seconds=3) as following:
        wait_until(lambda: renew() and any(len(beat.covers) == 4 for beat in following.parts(Heartbeat)))
        relay.stall()
        create_event(shared_cluster, "during-stall")
        wait_until(lambda: renew() and following.parts(Event, name="during-stall"))
        assert not vouched_while_renewed(following, renew, longest_pause=3)


def test_a_lease_counts_as_expired_only_once_it_stops_changing_whatever_its_holders_clock(kubeconfig, renew):
    with Following(kubeconfig) as following:
        wait_until(lambda: renew(seconds_ago=40) and len(following.parts(Heartbeat, catching_up=False)) >= 3)
        # A Lease that is expired when it is first seen is given a third of its duration.
        assert not vouched_while_renewed(following, renew, longest_pause=1)

        wait_until(lambda: list(vouched_after_expiry(following)))


def test_a_controllers_lease_is_sent_only_when_it_lapses_is_renewed_again_or_goes(shared_cluster, kubeconfig):
    name, spec = "cluster-autoscaler", {"holderIdentity": "one", "leaseDurationSeconds": 3} | renewal()
    metadata = {"name": name, "namespace": "kube-system"}
    shared_cluster.create({"apiVersion": LEASE[0], "kind": "Lease", "metadata": metadata, "spec": spec})
    with Following(kubeconfig) as following:
        wait_until(lambda: any(each.overdue_since for each in following.parts(ControllerLease)))
        for _ in range(5):
            shared_cluster.patch(*LEASE, name, {"spec": renewal() | {"leaseDurationSeconds": 600}}, "kube-system")
        shared_cluster.delete(*LEASE, name, "kube-system")
        following.wait_for(ControllerLease, gone=True)
    sent = [(bool(each.overdue_since), each.gone) for each in following.parts(ControllerLease)]
    assert sent == [(False, False), (True, False), (False, False), (False, True)]


def test_nodes_and_namespaces_are_sent_when_what_matters_of_them_changes(shared_cluster, kubeconfig):
    shared_cluster.create_node("worker")
    with Following(kubeconfig, pass_labels=["team"]) as following:
        following.wait_until_current()
        shared_cluster.patch("v1", "Node", "worker", {"metadata": {"annotations": {"of": "no interest"}}})
        shared_cluster.patch("v1", "Node", "worker", {"spec": {"unschedulable": True}})
        shared_cluster.patch("v1", "Namespace", "default", {"metadata": {"labels": {"team": "shop"}}})
        marker = {"schedwatch/maintenance-until": "2040-01-01T00:00:00Z"}
        shared_cluster.patch("v1", "Namespace", "kube-system", {"metadata": {"annotations": marker}})
        following.wait_for(Node, cordoned=True)
        following.wait_for(Namespace, name="default", labels={"team": "shop"})
        following.wait_for(Namespace, name="kube-system", maintenance_until=2208988800.0)
    assert len(following.parts(Node)) == 2

    for number in range(100):
        shared_cluster.create_node(f"many-{number}")
    with Following(kubeconfig) as following:
        following.wait_until_current()
    assert not following.parts(Node)
    shared_cluster.delete("v1", "Node")


@pytest.mark.parametrize("kind", ["token file", "exec plugin"])
def test_credentials_that_stop_working_are_reported_and_loaded_again(shared_cluster, kubeconfig, tmp_path, kind):
    token = tmp_path / "token"
    token.write_text("expired\n")
    answer = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "%s"}}
    program = f"print({json.dumps(answer)!r} % open({str(token)!r}).read().strip())"
    plugin = {"apiVersion": answer["apiVersion"], "command": sys.executable, "args": ["-S", "-c", program]}
    user = {"tokenFile": str(token)} if kind == "token file" else {"exec": plugin}

    with Following(shared_cluster.kubeconfig_with(user)) as following:
        beat = following.wait_for_heartbeat(lambda beat: beat.faults)
        assert {(fault.cause, "does not accept the credentials" in fault.detail) for fault in beat.faults} == {
            ("denied", True)
        }
        token.write_text(shared_cluster.service_account_token("schedwatch", "schedwatch") + "\n")
        following.wait_until_current()


@pytest.mark.usefixtures("kubeconfig")
def test_inside_a_pod_its_own_account_is_used(shared_cluster, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(shared_cluster.service_account_token("schedwatch", "schedwatch"))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(shared_cluster.authority.certificate))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", LOOPBACK)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", shared_cluster.apiserver.url.rpartition(":")[2])

    with Following(target=Target()) as following:
        assert following.wait_until_current().in_cluster


def test_a_missing_right_is_named_and_costs_only_its_own_stream(shared_cluster, kubeconfig):
    shared_cluster.revoke("leases", "schedwatch")
    try:
        with Following(kubeconfig) as following:
            beat = following.wait_for_heartbeat(lambda beat: not beat.catching_up)
    finally:
        shared_cluster.apply((CHECKOUT / "deploy" / "collector-rbac.yaml").read_text())

    assert set(beat.covers) == {"events", "pods", "logs"}
    ((stream, cause, detail),) = [(fault.stream, fault.cause, fault.detail) for fault in beat.faults]
    assert (stream, cause) == ("leases", "denied")
    assert 'cannot list resource "leases"' in detail


def test_a_restart_goes_on_with_the_events_that_were_not_delivered(shared_cluster, kubeconfig, tmp_path):
    with Following(kubeconfig, state_dir=tmp_path) as first:
        first.wait_until_current()
        create_event(shared_cluster, "delivered")
        first.wait_for(Event, name="delivered")
        first.accepting.clear()
        create_event(shared_cluster, "undelivered")
        wait_until(lambda: first.is_waiting)

    with Following(kubeconfig, state_dir=tmp_path) as second:
        second.wait_until_current()

    assert [event.name for event in second.parts(Event)] == ["undelivered"]


@pytest.mark.parametrize(
    ("policy", "source", "kind"),
    [
        ("scheduler-policy", "openshift-config/scheduler-policy", "Policy"),
        ("", "openshift-kube-scheduler/config", "KubeSchedulerConfiguration"),
    ],
)
def test_openshifts_intended_configuration_is_read(shared_cluster, kubeconfig, policy, source, kind):
    shared_cluster.apply(_OPENSHIFT)
    shared_cluster.apply((CHECKOUT / "deploy" / "collector-rbac-openshift.yaml").read_text())
    shared_cluster.kubectl("wait", "--for=condition=Established", "crd/schedulers.config.openshift.io")
    scheduler = {"apiVersion": "config.openshift.io/v1", "kind": "Scheduler", "metadata": {"name": "cluster"}}
    shared_cluster.apply(json.dumps(scheduler | {"spec": {"policy": {"name": policy}}}))

    with Following(kubeconfig) as following:
        assert following.wait_for(IntendedConfig, source=f"ConfigMap {source}").document["kind"] == kind
    assert b"very-private" not in msgspec.json.encode(following.records)


_OPENSHIFT = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: schedulers.config.openshift.io}
spec:
  group: config.openshift.io
  scope: Cluster
  names: {kind: Scheduler, plural: schedulers}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: openshift-config}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: openshift-kube-scheduler}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: scheduler-policy, namespace: openshift-config}
data: {policy.cfg: '{"kind": "Policy", "apiVersion": "v1", "predicates": [{"name": "NoDiskConflict"}]}'}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: config, namespace: openshift-kube-scheduler}
data: {config.yaml: '{"kind": "KubeSchedulerConfiguration", "extenders": [{"tlsConfig": {"keyData": "very-private"}}]}'}
"""
