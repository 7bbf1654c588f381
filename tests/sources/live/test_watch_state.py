"""What `watch` finds in its state folder when it starts."""

import json
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
from msgspec import structs

from connectors.errors import ServiceError
from connectors.journal import Journal, open_journal
from pipeline.model.records import Event, Heartbeat, Listing, WorkloadListing
from tests.simulation import lines
from tests.simulation.cluster import START, Cluster
from tests.sinks.support import StandIn
from tests.sources.live.watching import watch
from tests.waits.test_meter import refuse_creation


@pytest.fixture
def cluster():
    cluster = Cluster("prod")
    cluster.at(30, cluster.submit, "web", 3, lines.NO_CPU)
    return cluster


@pytest.fixture
def run(monkeypatch, tmp_path):
    return lambda records, **options: watch(monkeypatch, tmp_path / "state", records, **options)


def until(cluster, seconds):
    return [cluster.run_until(START + second) for second in range(int(cluster.now - START) + 2, seconds, 2)]


def relisted(cluster, seconds):
    """What a collector sends that starts then: the pods that wait, last first, and nothing of those that left."""
    record = until(cluster, seconds)[-1]
    pods = [
        structs.replace(pod, state="refused", message=each.refusal) for each in cluster.pending for pod in each.pods
    ]
    listing = Listing(source="pods", kind="Pod", time=cluster.now, keys=[pod.ref.key for pod in pods])
    early = Heartbeat(time=cluster.now, catching_up=True)
    rest = [*pods[::-1], listing, cluster.lease, record.parts[-1]]
    return [*(structs.replace(record, parts=parts) for parts in ([early], rest)), *until(cluster, seconds + 10)]


def test_what_ended_meanwhile_is_resolved_under_its_id_and_its_history_is_kept(run, cluster):
    (*_, alert), before = run(until(cluster, 100))
    cluster.delete(cluster.pending[0])
    # The count of the workload's pods says nothing, since another waits.
    cluster.submit("web", 1, lines.NO_MATCH)
    shown, board = run(relisted(cluster, 110))
    *_, end = (each for each in shown if each.id == alert.id)
    assert (alert.alerting, end.state, end.revision > alert.revision) == (True, "resolved", True)
    assert board.changes([end])[:-1] == before.changes([alert])
    assert run([])[1].incident_with(alert.id).root == end


def test_the_events_of_a_pod_that_went_in_an_earlier_stop_raise_nothing(run, cluster):
    run(until(cluster, 100))
    until(cluster, 130)
    (pods := cluster.pending[0]).judged = False
    events = [part for each in until(cluster, 140) for part in each.parts if isinstance(part, Event)]
    cluster.delete(pods)
    for seconds in (160, 220):
        first, second, *rest = relisted(cluster, seconds)
        second = structs.replace(second, parts=[*events, *second.parts])
        shown, _ = run([first, second, *rest, *until(cluster, seconds + 50)])
    assert (len(events), shown) == (3, [])


@pytest.mark.parametrize(("settled", "resolution"), [(["shop/api"], "recovered"), ([], "deleted")])
def test_a_refusal_that_ended_meanwhile_is_resolved(run, settled, resolution):
    cluster = Cluster("prod")
    cluster.at(10, refuse_creation, cluster, "api")
    (*_, alert), _ = run(until(cluster, 60))
    first, second, *rest = relisted(cluster, 100)
    second.parts.insert(0, WorkloadListing(source="deployments", kind="Deployment", settled=settled))
    (*_, end), _ = run([first, second, *rest])
    assert (alert.alerting, end.id, end.resolution) == (True, alert.id, resolution)


def test_a_state_that_has_silently_gone_back_repeats_no_revision(run, cluster, tmp_path):
    run(until(cluster, 40))
    shutil.copytree(tmp_path / "state", tmp_path / "older")
    (*_, alert), _ = run(until(cluster, 100))
    shutil.copytree(tmp_path / "older", tmp_path / "state", dirs_exist_ok=True)
    cluster.make_room(cluster.pending[0])
    time.sleep(2)
    (*_, end), _ = run(relisted(cluster, 110))
    assert (end.id, end.state, end.revision > alert.revision) == (alert.id, "resolved", True)


def test_a_short_wait_that_ended_meanwhile_never_alerts(run, cluster):
    run(until(cluster, 40))
    cluster.make_room(cluster.pending[0])
    shown, _ = run(relisted(cluster, 4000))
    assert [(each.state, each.peak_severity) for each in shown] == [("resolved", "info")]


@pytest.mark.parametrize("damage", ["delete", "overwrite", "truncate", "newer", "revision"])
def test_without_its_state_it_finds_the_same_id_and_a_higher_revision(run, cluster, tmp_path, caplog, damage):
    cluster.at(50, cluster.submit, "web", 1, lines.NO_CPU)
    (*_, alert), _ = run(until(cluster, 100))
    (path,) = (tmp_path / "state").glob("*.db")
    if damage == "delete":
        path.unlink()
    elif damage in ("overwrite", "truncate"):
        path.write_bytes(b"not a database" * 100 if damage == "overwrite" else path.read_bytes()[:6000])
    else:
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("UPDATE revisions SET data = ?", [b'{"version": 99}' if damage == "newer" else b"{"])
    first = cluster.pending[0]
    first.pods = [structs.replace(pod, time=int(alert.started_at.timestamp())) for pod in first.pods]
    (again,), _ = run(relisted(cluster, 120))
    assert (again.id, again.alerting) == (alert.id, True)
    assert again.revision > alert.revision
    assert ("set aside" in caplog.text) == any((tmp_path / "state").glob("*.damaged-*")) == (damage != "delete")


def test_a_sink_gets_what_it_missed_and_nothing_that_an_earlier_run_delivered(run, cluster):
    def run(records, once=run, **options):
        # A request that a stop cuts off is sent again by the same run, with the same key.
        earlier = list(hook.accepted)
        result = once(records, **options)
        assert set(earlier).isdisjoint(hook.accepted[len(earlier) :])
        return result

    with closing(StandIn()) as hook, closing(StandIn()) as new:
        (*_, alert), _ = run(until(cluster, 100), webhook=[hook.url])
        run(relisted(cluster, 104), webhook=[hook.url, new.url])
        cluster.delete(cluster.pending[0])
        hook.status = 503
        with pytest.raises(ServiceError):
            run(relisted(cluster, 130), webhook=[hook.url])
        hook.status = 200
        run([], webhook=[hook.url])
        run([], webhook=[hook.url])
        taken = [(each["id"], each["state"]) for each in map(json.loads, hook.accepted)]
        assert taken[-1] == (alert.id, "resolved")
        assert [json.loads(body)["alerting"] for body in set(new.accepted)] == [True]


def test_a_cluster_that_was_made_again_under_its_name_retires_the_old_one(run, cluster):
    run(until(cluster, 100))
    other = Cluster("prod")
    other.uid = "another"
    shown, board = run(until(other, 10))
    assert [each.resolution for each in shown] == ["retired"]
    assert [each.name for each in board.clusters()] == ["prod"]


def test_the_state_is_found_again_when_a_cluster_is_added_and_is_left_to_the_watch_that_has_it(run, tmp_path, caplog):
    run([])
    (path,) = (folder := tmp_path / "state").glob("*.db")
    journal, _ = open_journal(folder, ["added", "prod"])
    assert journal.path == path
    assert open_journal(folder, ["prod"])[0].path is None
    assert "another watch" in caplog.text
    assert open_journal(folder, ["other"])[0].path not in (None, path)


def test_alerts_go_out_while_nothing_can_be_written(run, cluster, monkeypatch, caplog):
    def refuse(*_):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(Journal, "write", refuse)
    assert run(until(cluster, 100))[0][-1].alerting
    assert caplog.text.count("disk is full") == 1


def test_compaction_keeps_what_the_page_and_a_sink_still_need(run, cluster, tmp_path):
    for second in range(70, 400, 20):
        cluster.at(second, cluster.submit, "web", 1, lines.NO_CPU)
    shown, board = run(until(cluster, 420))
    journal, _ = open_journal(tmp_path / "state", ["prod"])
    journal.compact(len(shown) - 1, board.revisions_in_use())
    assert len(journal.read().revisions) == len(shown) > 5
    journal.compact(len(shown), board.revisions_in_use())
    assert [each.diagnosis for each in journal.read().revisions] == [*shown[:2], shown[-1]]
