from datetime import UTC, datetime, timedelta

import pytest

from connectors.sinks.alertmanager import AlertmanagerSink
from connectors.sinks.base import SinkError, SinkRejectedError
from connectors.sinks.endpoints import alertmanager_endpoint
from connectors.sinks.settings import SinkSettings
from pipeline.fleet.report import watchdog
from pipeline.model.diagnosis import Subject
from tests.sinks.support import START, firing, resolved, revised


def sink_for(server, **settings):
    return lambda: AlertmanagerSink(alertmanager_endpoint(server.url), SinkSettings(**settings))


@pytest.mark.kafka
class TestWithTheRealAlertmanager:
    @pytest.fixture
    def driver(self, drive, alertmanager):
        return drive(sink_for(alertmanager, runbook_url="https://wiki.example/runbook"), ago=100)

    def test_labels_identify_the_alert_and_annotations_hold_the_rest(self, driver, alertmanager):
        diagnosis = firing(labels={"team": "shop"})
        driver.deliver(diagnosis)
        (alert,) = alertmanager.alerts(cluster=diagnosis.cluster)
        assert alert["labels"] == {
            "alertname": "SchedwatchFailedScheduling",
            "cluster": diagnosis.cluster,
            "kind": "failed_scheduling",
            "cause": "node_selector",
            "severity": "warning",
            "scheduler": "default-scheduler",
            "namespace": "shop",
            "workload": "web",
            "team": "shop",
        }
        assert alert["annotations"] == {
            "summary": "2 pods of shop/web match no node.",
            "fix": "Label a node.\nkubectl label nodes worker-1 disk=ssd",
            "runbook_url": "https://wiki.example/runbook#failed_scheduling",
            "trace_id": diagnosis.trace_id,
            "id": diagnosis.id,
            "confidence": "confirmed",
            "pod_count": "2",
            "nodes_total": "3",
            "pods": "web-1, web-2",
            "started_at": "2024-03-01T12:00:00Z",
        }
        assert datetime.fromisoformat(alert["startsAt"]).timestamp() == pytest.approx(driver.now, abs=0.01)

    def test_passed_labels_get_valid_names_and_override_nothing(self, driver, alertmanager):
        labels = {"app.kubernetes.io/name": "a", "severity": "b", "namespace": "c", "9x": "d", "__name__": "e"}
        labels |= {"a-b": "f", "a.b": "g", "empty": "", "地域": "h\n\udcff"}
        diagnosis = firing(kind="rbac_denied", scheduler=None, subject=Subject("User", None, "bob"), labels=labels)
        driver.deliver(diagnosis)
        (alert,) = alertmanager.alerts(cluster=diagnosis.cluster)
        assert alert["labels"] == {
            "alertname": "SchedwatchRbacDenied",
            "cluster": diagnosis.cluster,
            "kind": "rbac_denied",
            "cause": "node_selector",
            "severity": "warning",
            "app_kubernetes_io_name": "a",
            "exported_severity": "b",
            "exported_namespace": "c",
            "_9x": "d",
            "name__": "e",
            "a_b": "f",
            "exported_a_b": "g",
            "_": "h\n\ufffd",
        }

    @pytest.mark.parametrize(
        "started_at", [START, None, datetime.now(UTC) + timedelta(days=1)], ids=["past", "none", "future"]
    )
    def test_an_alert_resolves_and_can_fire_again_whatever_its_start(self, driver, alertmanager, started_at):
        diagnosis = firing(started_at=started_at)
        counts = []
        for revision in (diagnosis, resolved(diagnosis), revised(diagnosis)):
            driver.deliver(revision, after=1)
            counts.append(len(alertmanager.alerts(cluster=diagnosis.cluster)))
        assert counts == [1, 0, 1]

    def test_escalation_leaves_no_stale_alert(self, driver, alertmanager):
        diagnosis = firing()
        driver.deliver(diagnosis)
        driver.deliver(revised(diagnosis, severity="critical"), after=1)
        assert [alert["labels"]["severity"] for alert in alertmanager.alerts(cluster=diagnosis.cluster)] == ["critical"]

    def test_an_alert_is_withdrawn_when_a_cause_comes_to_hold_it_back(self, driver, alertmanager):
        diagnosis = firing()
        driver.deliver(diagnosis)
        assert alertmanager.alerts(cluster=diagnosis.cluster)
        driver.deliver(revised(diagnosis, alerting=False), after=1)
        assert not alertmanager.alerts(cluster=diagnosis.cluster)

    def test_a_shared_label_set_fires_until_its_last_diagnosis_ends(self, driver, alertmanager):
        first = firing()
        second = firing(cluster=first.cluster)
        driver.deliver(first, second)
        assert alertmanager.alerts(cluster=first.cluster)[0]["annotations"]["other_ids"] == second.id
        driver.deliver(resolved(first), after=1)
        assert alertmanager.alerts(cluster=first.cluster)[0]["annotations"]["id"] == second.id
        driver.deliver(resolved(second), after=1)
        assert not alertmanager.alerts(cluster=first.cluster)

    def test_a_new_run_resolves_the_alert_of_the_one_before(self, drive, driver, alertmanager):
        diagnosis = firing()
        driver.deliver(diagnosis)
        successor = drive(sink_for(alertmanager), ago=1)
        successor.sink.restore(diagnosis, successor.now)
        successor.deliver(resolved(diagnosis))
        assert not alertmanager.alerts(cluster=diagnosis.cluster)

    def test_a_successor_resolves_what_was_sent_after_the_last_saved_position(self, driver, drive, alertmanager):
        earlier, diagnosis = firing(), firing()
        driver.deliver(earlier, diagnosis)
        successor = drive(sink_for(alertmanager), ago=1)
        successor.sink.restore(earlier, successor.now)
        successor.deliver(diagnosis, resolved(diagnosis))
        assert not alertmanager.alerts(cluster=diagnosis.cluster)

    def test_resending_keeps_an_alert_from_lapsing(self, drive, alertmanager):
        driver = drive(sink_for(alertmanager), ago=300)
        diagnosis = firing()
        driver.deliver(diagnosis)
        assert not alertmanager.alerts(cluster=diagnosis.cluster)
        driver.deliver(after=300)
        assert alertmanager.alerts(cluster=diagnosis.cluster)

    def test_more_alerts_than_one_request_holds_all_arrive(self, driver, alertmanager):
        cluster = firing().cluster
        driver.deliver(*(firing(cluster=cluster, subject=Subject("Job", "batch", f"job-{n}")) for n in range(450)))
        assert len(alertmanager.alerts(cluster=cluster)) == 450


def test_nothing_is_sent_for_what_is_not_alerting_or_has_already_ended(drive, stand_in):
    held, ended = firing(alerting=False), firing()
    drive(sink_for(stand_in)).deliver(held, resolved(held), ended, resolved(ended))
    assert stand_in.requests == []


def test_an_unchanged_alert_is_sent_once_a_minute_and_a_resolved_one_once(drive, stand_in):
    driver, diagnosis = drive(sink_for(stand_in)), firing()
    sent = []
    for revisions, seconds in [([diagnosis], 0), ([], 59), ([], 2), ([resolved(diagnosis)], 1), ([], 120)]:
        driver.deliver(*revisions, after=seconds)
        sent.append(len(stand_in.alerts()))
    assert sent == [1, 1, 2, 3, 3]


@pytest.mark.parametrize("status", [302, 401, 404, 500])
def test_after_a_failure_the_end_and_every_open_alert_are_sent(drive, stand_in, status):
    driver, lasting, ending = drive(sink_for(stand_in)), firing(), firing()
    driver.deliver(lasting, ending)
    stand_in.status = status
    with pytest.raises(SinkError, match=f"answered {status}"):
        driver.deliver(resolved(ending), after=1)
    stand_in.status, stand_in.accepted = 200, []
    driver.deliver(after=1)
    ends = {alert["annotations"]["id"]: datetime.fromisoformat(alert["endsAt"]) for alert in stand_in.alerts()}
    assert ends[ending.id].timestamp() <= driver.now < ends[lasting.id].timestamp()


def test_an_alert_that_lapsed_during_an_outage_is_forgotten(drive, stand_in):
    driver, diagnosis = drive(sink_for(stand_in)), firing()
    driver.deliver(diagnosis)
    stand_in.status = 503
    with pytest.raises(SinkError):
        driver.deliver(resolved(diagnosis), after=1)
    driver.deliver(after=300)
    assert len(stand_in.requests) == 2


def test_invalid_alerts_are_reported_and_not_retried(drive, stand_in):
    driver = drive(sink_for(stand_in))
    stand_in.status, stand_in.answer = 400, b"bad\nlabel"
    with pytest.raises(SinkRejectedError, match="answered 400 'bad label'"):
        driver.deliver(firing())
    driver.deliver(after=1)
    assert len(stand_in.requests) == 1


def test_a_server_that_hangs_is_given_up_on(drive, stand_in):
    stand_in.is_awake.clear()
    with pytest.raises(SinkError, match=r"no answer in 0\.1 s"):
        drive(sink_for(stand_in, alertmanager_timeout_seconds=0.1)).deliver(firing())


def test_the_watchdog_lapses_when_its_revisions_stop_although_it_is_still_being_sent(drive, stand_in):
    driver = drive(sink_for(stand_in))
    born = driver.now
    driver.deliver(watchdog(1, born))
    driver.deliver(watchdog(2, born + 30), after=30)
    for _ in range(6):
        driver.deliver(after=61)
    ends = [datetime.fromisoformat(alert["endsAt"]).timestamp() - born for alert in stand_in.alerts()]
    assert ends == pytest.approx([240, 270, 270, 270, 270], abs=0.01)

    driver.deliver(watchdog(3, driver.now))
    assert datetime.fromisoformat(stand_in.alerts()[-1]["endsAt"]).timestamp() - driver.now == pytest.approx(
        240, abs=0.01
    )
    assert stand_in.alerts()[-1]["labels"]["alertname"] == "SchedwatchWatchdog"


def test_an_old_watchdog_in_a_backlog_does_not_fire(drive, stand_in):
    driver = drive(sink_for(stand_in))
    driver.deliver(watchdog(1, driver.now - 3600))
    assert stand_in.alerts() == []
