"""What a worker does about data that it never saw, and about a cluster that it fails on."""

import asyncio
import zlib

import pytest
from msgspec import structs

from pipeline.engine import LocalEngine
from pipeline.engine.cluster import ClusterEngine
from pipeline.model.policy import FleetPolicy
from pipeline.model.records import Heartbeat, LogText, Record
from pipeline.model.times import MINUTE
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.stream.in_memory import NAMES, InMemoryStream


class Running(InMemoryStream):
    def __init__(self, runner, *clusters):
        super().__init__(runner)
        self.clusters, self.now = clusters, START

    def run(self, seconds, *, has_worker=True, step=5):
        for _ in range(int(seconds) // step):
            self.now += step
            self.send(self.now, *(cluster.run_until(self.now) for cluster in self.clusters))
            if has_worker:
                self.tick(self.now)
                self.process()

    def lose(self, seconds):
        self.restart()
        self.run(seconds, has_worker=False)
        self.expire_telemetry()

    def alerts(self, cluster="alpha"):
        return sorted(f"{each.kind}/{each.cause}" for each in self.latest(cluster=cluster, alerting=True))


@pytest.fixture
def runner():
    with asyncio.Runner() as runner:
        yield runner


LOST, STUCK = "telemetry_gap/data_lost", "failed_scheduling/node_selector"


def test_expired_telemetry_alerts_and_what_was_mended_meanwhile_ends(runner):
    stream = Running(runner, cluster := Cluster())
    stream.run(20)
    mended, _ = cluster.submit("web", 2, lines.NO_MATCH), cluster.submit("api", 1, lines.NO_CPU)
    stream.run(60)
    cluster.revoked.add("csinodes")
    cluster.restart_all()
    stream.run(120)
    assert "rbac_denied/missing_permission" in stream.alerts()
    cluster.revoked.clear()
    cluster.make_room(mended)
    stream.lose(600)

    stream.run(300)
    assert stream.alerts() == ["failed_scheduling/insufficient_resources", LOST]
    assert "expired in Kafka" in stream.latest(cause="data_lost")[0].summary
    stream.run(320)
    assert stream.alerts() == ["failed_scheduling/insufficient_resources"]


def test_the_loss_is_still_open_after_a_long_backlog(runner):
    stream = Running(runner, Cluster(calm_pace=5))
    stream.run(20)
    stream.lose(60)
    stream.run(90 * MINUTE, has_worker=False, step=10)
    stream.run(10)
    assert stream.alerts() == [LOST]


class LogsOnly:
    """A scheduler that refuses its `pods` every five minutes."""

    def __init__(self, *pods):
        self.pods, self._position = list(pods), 0

    def run_until(self, now):
        refusal = 'schedule_one.go:1] "Unable to schedule pod; no fit; waiting" pod="shop/{}" err="{}"'
        due = self.pods if (now - START) % 300 == 10 else []
        text = "".join(lines.klog(now, refusal.format(pod, lines.NO_MATCH)) for pod in due)
        log = LogText(source="log", text=text, origin="log", position=self._position, near=now)
        self._position += len(due)
        return Record(cluster="alpha", parts=[log, Heartbeat(time=now, covers=["logs"])], collector="node")


def test_with_logs_alone_a_pod_that_is_not_refused_again_after_a_loss_expires(runner):
    stream = Running(runner, scheduler := LogsOnly("bound", "stuck"))
    stream.run(60)
    scheduler.pods.remove("bound")
    stream.lose(60)
    stream.run(20 * MINUTE, step=10)
    ends = {each.subject.name: each.resolution for each in stream.latest(kind="failed_scheduling")}
    assert ends == {"bound": "expired", "stuck": None}


@pytest.fixture
def stream(runner):
    """Two clusters, each with an alert."""
    stream = Running(runner, Cluster("alpha"), Cluster("beta"))
    for cluster in stream.clusters:
        cluster.at(10, cluster.submit, "web", 1, lines.NO_MATCH)
    stream.run(60)
    assert stream.alerts("alpha") == stream.alerts("beta") == [STUCK]
    return stream


def break_alpha(monkeypatch, method, when=lambda cluster, *_: cluster.ledger.entries and cluster.stored.uid):
    def broken(cluster, *arguments):
        if cluster.name == "alpha" and when(cluster, *arguments):
            calls.append(method)
            raise ZeroDivisionError
        return sound(cluster, *arguments)

    calls, sound = [], getattr(ClusterEngine, method)
    monkeypatch.setattr(ClusterEngine, method, broken)
    return calls


def test_a_heartbeat_from_before_1970_is_dropped(stream):
    stream.send(stream.now, Record(cluster="alpha", parts=[Heartbeat(time=-1e12)], collector="glitch"))
    stream.run(120)
    assert stream.alerts() == [STUCK]


def test_a_cluster_that_fails_in_a_tick_starts_afresh_and_alerts_and_the_others_go_on(stream, monkeypatch):
    with monkeypatch.context() as patch:
        break_alpha(patch, "pass_time")
        stream.run(5)
    stream.restart()
    stream.run(10)
    assert (stream.alerts("alpha"), stream.alerts("beta")) == ([LOST], [STUCK])
    assert [each.resolution for each in stream.latest(cluster="alpha", kind="failed_scheduling")] == ["expired"]

    stream.clusters[0].submit("api", 1, lines.NO_MATCH)
    stream.run(60)
    assert stream.alerts() == [STUCK, LOST]


def test_one_record_that_fails_is_a_loss_and_costs_no_state(stream, monkeypatch):
    break_alpha(monkeypatch, "apply", lambda _, record, *__: record.labels)
    stream.send(stream.now, structs.replace(stream.clusters[0].run_until(stream.now), labels={"poison": "yes"}))
    stream.run(10)
    assert (stream.alerts("alpha"), stream.alerts("beta")) == ([STUCK, LOST], [STUCK])


def test_a_cluster_whose_every_record_fails_is_left_alone_for_a_while(stream, monkeypatch):
    failures = break_alpha(monkeypatch, "apply", lambda *_: True)
    stream.run(180, step=1)
    assert (LOST in stream.alerts("alpha"), stream.alerts("beta")) == (True, [STUCK])
    assert len(failures) < 180 / 4


def test_a_cluster_whose_part_of_the_snapshot_is_unreadable_costs_the_others_nothing(stream, caplog):
    stream.restart()
    stream.expire_telemetry()
    snapshots = stream.contexts[NAMES.telemetry].snapshots
    snapshots[0] = zlib.compress(zlib.decompress(snapshots[0]).replace(b'"uid":"uid-alpha"', b'"uid":[]'))
    stream.clusters[1].make_room(stream.clusters[1].pending[0])
    stream.run(20)
    assert (LOST in stream.alerts("alpha"), stream.alerts("beta")) == (True, [])
    assert "dropped the state of the cluster alpha" in caplog.text


def test_in_one_process_a_failed_record_sets_only_its_cluster_aside(monkeypatch):
    engine, clusters = LocalEngine(FleetPolicy()), [Cluster("alpha"), Cluster("beta")]
    break_alpha(monkeypatch, "apply", lambda _, record, *__: record.parts[-1].time == START + 60)
    for cluster in clusters:
        cluster.at(10, cluster.submit, "web", 1, lines.NO_MATCH)
    for now in range(int(START), int(START) + 70, 5):
        for cluster in clusters:
            engine.apply_or_set_aside(cluster.run_until(now))
        engine.tick(now)
    alerts = {(each.cluster, each.cause) for each in engine.open_diagnoses() if each.alerting}
    assert alerts == {("alpha", "data_lost"), ("beta", "node_selector")}
    assert [each.cluster for each in engine.set_aside_clusters] == ["alpha"]
