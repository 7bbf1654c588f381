"""Logs through a real API server, from a stand-in for the kubelet."""

import time

import pytest

from connectors.sources.kubernetes import container_log
from connectors.sources.live import feed as feed_module
from pipeline.model.records import LogText
from tests.services.kubelet import Kubelet
from tests.services.processes import wait_until
from tests.sources.support import Following, klog

pytestmark = pytest.mark.kubernetes


@pytest.fixture(scope="module")
def shared_kubelet(shared_cluster):
    with Kubelet(shared_cluster) as kubelet:
        yield kubelet


@pytest.fixture
def kubelet(shared_kubelet, shared_cluster):
    yield shared_kubelet
    shared_kubelet.is_failing = False
    shared_cluster.delete("v1", "Pod", namespace="kube-system")


@pytest.fixture
def pod(kubelet):
    pod = kubelet.add_pod()
    pod.restart()
    return pod


@pytest.fixture
def _any_absence_counts(monkeypatch):
    monkeypatch.setattr(container_log, "_HARMLESS_ABSENCE_SECONDS", 0.0)


def numbered(following):
    logs = following.parts(LogText)
    return {(log.origin, log.position + i): entry for log in logs for i, entry in enumerate(log.text.splitlines())}


def make_unreadable(kubelet, following):
    kubelet.is_failing = True
    return following.wait_for_heartbeat(lambda beat: beat.faults)


def test_every_replica_and_the_descheduler_are_found_and_other_pods_are_not(kubelet, kubeconfig):
    with Following(kubeconfig) as following:
        assert not following.wait_until_current().faults
        for name, labels, containers in [
            ("kube-scheduler-a", None, ["kube-scheduler"]),
            ("kube-scheduler-b", None, ["kube-scheduler-cert-syncer", "kube-scheduler"]),
            ("descheduler-29", {"app.kubernetes.io/name": "descheduler"}, ["descheduler"]),
            ("etcd-a", {"component": "etcd"}, ["etcd"]),
        ]:
            pod = kubelet.add_pod(name, labels=labels, containers=containers)
            pod.restart()
            pod.write(klog(name))
        wait_until(lambda: len(following.messages()) >= 3)
        following.wait_until_current()

    assert sorted((log.source, log.component) for log in following.parts(LogText)) == [
        ("kube-system/descheduler-29", "descheduler"),
        ("kube-system/kube-scheduler-a", "scheduler"),
        ("kube-system/kube-scheduler-b", "scheduler"),
    ]


@pytest.mark.usefixtures("_any_absence_counts")
def test_lines_of_an_outage_are_backfilled_once_each_across_a_restart(kubelet, pod, kubeconfig):
    pod.write(klog("an earlier run"))
    pod.restart()
    pod.write(klog("same"), klog("same"))
    with Following(kubeconfig) as following:
        following.wait_for_messages(["an earlier run", "same", "same"])
        beat = make_unreadable(kubelet, following)
        assert ([fault.stream for fault in beat.faults], "logs" in beat.covers) == (["logs"], False)
        pod.runs[-1].lines.append((pod.runs[-1].lines[-1][0], klog("same")))
        pod.write(klog("last words"))
        pod.restart()
        pod.write(klog("started again"))
        kubelet.is_failing = False

        following.wait_for_messages(["an earlier run", "same", "same", "same", "last words", "started again"])
        following.wait_until_current()

    assert len(numbered(following)) == 6
    assert following.losses() == []


def test_a_follow_that_stalls_at_a_rotation_is_replaced_and_nothing_is_lost(pod, kubeconfig, monkeypatch):
    monkeypatch.setattr(container_log, "_SILENCE_MARGIN_SECONDS", 1.0)
    pod.write(klog("before"))
    with Following(kubeconfig, stall_seconds=1) as following:
        following.wait_until_current()
        pod.rotate()
        pod.write(klog("after"))
        following.wait_for_messages(["before", "after"])
        following.wait_until_current()

    assert following.losses() == []


@pytest.mark.parametrize("rotations", [0, 2])
def test_rotations_while_kafka_is_away_are_reported_as_a_loss(pod, kubeconfig, monkeypatch, rotations):
    monkeypatch.setattr(container_log, "_HARMLESS_WAIT_SECONDS", 0.0)
    monkeypatch.setattr(container_log, "_SILENCE_MARGIN_SECONDS", 1.0)
    monkeypatch.setattr(feed_module, "_ROOM_BYTES", 1)
    pod.write(klog("before"))
    with Following(kubeconfig, stall_seconds=2) as following:
        following.wait_until_current()
        following.accepting.clear()
        wait_until(lambda: following.is_waiting)
        pod.write(klog("fills the outbox"))
        wait_until(lambda: any(feed.is_waiting for feed in following.collector.feeds.open if feed.stream == "logs"))
        for _ in range(rotations):
            pod.rotate()
            pod.write(klog("in a later file"))
        pod.write(klog("after"))
        following.accepting.set()
        wait_until(lambda: "after" in following.messages())
        following.wait_until_current()

    assert bool(following.losses()) == bool(rotations)


@pytest.mark.usefixtures("_any_absence_counts")
def test_a_rotation_during_an_outage_is_reported_as_a_loss_once(kubelet, pod, kubeconfig):
    pod.write(klog("before"))
    with Following(kubeconfig) as following:
        following.wait_until_current()
        make_unreadable(kubelet, following)
        pod.write(klog("rotated away"))
        pod.rotate()
        pod.write(klog("after"))
        kubelet.is_failing = False
        following.wait_for_messages(["before", "after"])
        following.wait_until_current()

    assert following.losses() == [
        "the log of kube-system/kube-scheduler-1 was rotated or replaced while it could not be read"
    ]


def test_a_line_from_a_clock_that_was_years_ahead_neither_dates_nor_hides_the_others(pod, kubeconfig):
    pod.write(klog("before"))
    pod.runs[-1].lines.append((time.time_ns() + 3 * 365 * 86400 * 10**9, klog("from the future")))
    with Following(kubeconfig) as following:
        following.wait_until_current()
        pod.write(klog("after"))
        following.wait_for_messages(["before", "from the future", "after"])

    assert all(abs(log.near - time.time()) < 600 for log in following.parts(LogText))


@pytest.mark.parametrize("keeps_positions", [True, False])
def test_a_restarted_collector_numbers_entries_as_before(pod, kubeconfig, tmp_path, keeps_positions):
    state_dir = tmp_path if keeps_positions else None
    pod.write(klog("one"), klog('"two" config=<'), "\tfirst half")
    with Following(kubeconfig, state_dir=state_dir) as first:
        first.wait_for_messages(["one"])
    pod.write("\tsecond half", " >", klog("three"))

    with Following(kubeconfig, state_dir=state_dir) as second:
        rest = [r'"two" config="first half\nsecond half"', "three"]
        second.wait_for_messages(rest if keeps_positions else ["one", *rest])

    (origin,) = {log.origin for log in first.parts(LogText)}
    assert list(numbered(first) | numbered(second)) == [(origin, 0), (origin, 1), (origin, 2)]


def test_while_nothing_is_delivered_the_backlog_stays_with_the_server(pod, kubeconfig):
    messages = [f"{number} {'x' * 500}" for number in range(20_000)]
    with Following(kubeconfig) as following:
        following.wait_until_current()
        following.accepting.clear()
        wait_until(lambda: following.is_waiting)
        for message in messages:
            pod.write(klog(message))
        wait_until(lambda: following.collector.feeds.outbox.is_full("logs"))
        following.accepting.set()
        following.wait_for_messages(messages)

    sizes = [sum(len(part.text) for part in record.parts if isinstance(part, LogText)) for record in following.records]
    assert max(sizes) < 2 << 20 < sum(sizes) / 4
    first_full = next(record for record, size in zip(following.records, sizes, strict=True) if size >= 1 << 20)
    later = following.records[following.records.index(first_full) :]
    beat = next(part for record in later for part in record.parts if hasattr(part, "covers"))
    assert ("logs" in beat.covers, "leases" in beat.covers, beat.catching_up) == (False, True, True)
