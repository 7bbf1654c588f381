"""One Alertmanager sink after another, and beside another, on the real Alertmanager."""

import time
from datetime import datetime

import pytest

from connectors.sinks.alertmanager import AlertmanagerSink
from connectors.sinks.settings import SinkSettings
from tests.services.alertmanager import Alertmanager
from tests.sinks.support import firing, resolved, revised
from tests.system.chaos.gate import Gate


def sink_for(server, **settings):
    return lambda: AlertmanagerSink(server.url, SinkSettings(**settings))


def seconds_left(alertmanager, diagnosis):
    (alert,) = alertmanager.alerts(cluster=diagnosis.cluster)
    return datetime.fromisoformat(alert["endsAt"]).timestamp() - time.time()


def test_a_standby_keeps_nothing_of_what_has_ended_and_does_not_resolve_it_again(drive, stand_in):
    standby, lasting = drive(sink_for(stand_in)), firing()
    standby.restore(lasting)
    for _ in range(20):
        standby.restore(ended := firing(), escalated := revised(ended, severity="critical"), resolved(escalated))
    standby.take_over()
    assert [alert["annotations"]["id"] for alert in stand_in.alerts()] == [lasting.id]


def test_a_long_backlog_keeps_the_resolutions_that_an_earlier_run_can_have_left_undone(drive, stand_in):
    successor, known = drive(sink_for(stand_in, backlog=10)), firing()
    missed = [firing() for _ in range(100)]
    successor.restore(known)
    revisions = [each for diagnosis in missed for each in (diagnosis, resolved(diagnosis))]
    successor.take_over(*revisions[:100], resolved(known), *revisions[100:])
    told = {alert["annotations"]["id"] for alert in stand_in.alerts()}
    assert told == {each.id for each in (known, *missed[:5], *missed[-5:])}


@pytest.mark.kafka
def test_a_successor_resolves_only_what_alertmanager_still_has(drive, alertmanager):
    gate, left_firing, ended = Gate(alertmanager.url), firing(), firing()
    drive(sink_for(alertmanager), ago=2).deliver(left_firing)
    # The first run saved no position, so nothing is restored.
    drive(sink_for(gate), ago=1).take_over(left_firing, ended, resolved(ended), resolved(left_firing))
    assert not alertmanager.alerts(cluster=left_firing.cluster)
    assert [ended.id.encode() in body for _, body in gate.delivered] == [False]


@pytest.mark.kafka
def test_a_run_that_is_cut_off_renews_only_what_would_lapse_and_revives_nothing(drive, alertmanager):
    cut_off, other = drive(sink_for(alertmanager), ago=200), drive(sink_for(alertmanager), ago=1)
    lapsing, renewed, ended = firing(), firing(), firing()
    cut_off.deliver(lapsing, renewed, ended)
    other.deliver(revised(renewed, summary="Newer."), ended)
    other.deliver(resolved(ended))
    # Alertmanager started after the time at which the first run seems to have sent these.
    for alert in cut_off.sink._alerts.values():
        alert.seen_at = time.time()

    cut_off.keep_alive(after=200)
    assert seconds_left(alertmanager, lapsing) > 100
    assert alertmanager.alerts(cluster=renewed.cluster)[0]["annotations"]["summary"] == "Newer."
    assert not alertmanager.alerts(cluster=ended.cluster)


@pytest.mark.kafka
def test_only_the_run_that_sent_last_fills_an_alertmanager_that_has_restarted(drive, tmp_path):
    with Alertmanager(tmp_path) as alertmanager:
        sender, standby, lost = drive(sink_for(alertmanager)), drive(sink_for(alertmanager)), firing()
        sender.deliver(lost)
        standby.restore(lost)
        alertmanager.kill()
        alertmanager.start()
        standby.keep_alive(after=5)
        assert not alertmanager.alerts()
        sender.keep_alive(after=5)
        assert alertmanager.alerts(cluster=lost.cluster)


def test_where_alerts_cannot_be_listed_only_the_run_that_sent_last_renews_them(drive, stand_in):
    sender, standby, lasting = drive(sink_for(stand_in)), drive(sink_for(stand_in)), firing()
    sender.deliver(lasting)
    standby.restore(lasting)
    for run in (sender, standby):
        run.keep_alive(after=60)
    assert len(stand_in.alerts()) == 2
    sender.sink.forget_unsent()
    sender.keep_alive(after=60)
    assert len(stand_in.alerts()) == 2


def test_where_alerts_cannot_be_listed_a_run_that_gets_its_turn_back_resolves_its_own(drive, stand_in):
    run, ending = drive(sink_for(stand_in)), firing()
    run.deliver(ending)
    run.take_over(resolved(ending))
    assert [alert["annotations"]["id"] for alert in stand_in.alerts()] == [ending.id] * 2
