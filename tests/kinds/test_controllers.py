"""What a workload's controller adds: the impact, and the runs of a CronJob. Live, in virtual time."""

import pytest

from connectors.sinks.alerts import alert_labels
from pipeline.model.records import Event, Heartbeat, Record, SourceFault
from tests.simulation import lines
from tests.simulation.cluster import START
from tests.simulation.fleet import Fleet
from tests.simulation.happenings import status

STANDING = ["failed_scheduling/node_selector"]


@pytest.mark.parametrize(
    ("available", "impact", "words"),
    [
        (0, "down", "None of its 6 replicas is available."),
        (4, "degraded", "4 of 6 replicas are available."),
        (6, "rollout", "All 6 replicas are available; only a rollout waits."),
    ],
)
def test_the_impact_is_in_the_facts_the_summary_and_the_alert(cluster, fleet, available, impact, words):
    status(cluster, "Deployment", "web", desired=6, available=available, is_updating=True)
    status(cluster, "StatefulSet", "web", desired=3, available=1)
    pods = cluster.submit("web", 1, lines.NO_CPU)
    (alert,) = fleet.run(40).alerts
    assert alert.diagnosis.facts.items() >= {"desired": 6, "available": available, "impact": impact}.items()
    assert (alert_labels(alert.diagnosis)["impact"], alert.diagnosis.summary.endswith(words)) == (impact, True)

    status(cluster, "Deployment", "web", gone=True)
    cluster.after(20, cluster.delete, pods)
    assert fleet.run(16).only("failed_scheduling").facts["impact"] == impact


def test_a_change_of_impact_is_published_at_once(cluster, fleet):
    status(cluster, "Deployment", "web", desired=6, available=1)
    cluster.submit("web", 1, lines.NO_CPU)
    fleet.run(900)
    status(cluster, "Deployment", "web", desired=6, available=0)
    assert fleet.run(12).only("failed_scheduling").facts["impact"] == "down"


def start_run(cluster, refusal=lines.NO_MATCH, deadline=60):
    pods = cluster.submit(f"report-{int(cluster.now // 60)}", 1, refusal, kind="Job")
    if refusal:
        cluster.after(deadline, cluster.delete, pods)


@pytest.mark.parametrize(("deadline", "alerts_at"), [(60, 30), (10, 610)])
def test_a_cron_job_that_never_fits_is_one_alert_until_a_run_is_placed(cluster, fleet, deadline, alerts_at):
    status(cluster, "CronJob", "report")
    for second in range(0, 3000, 600):
        cluster.after(second, start_run, cluster, deadline=deadline)
    cluster.after(3000, start_run, cluster, None)
    assert fleet.run(alerts_at - 6).alerted == []
    assert fleet.run(2996 - alerts_at).firing == STANDING
    assert "It has missed 5 runs so far." in fleet.only("failed_scheduling").summary
    assert (fleet.run(20).firing, len(fleet.alerts)) == ([], 1)
    assert fleet.only("failed_scheduling").resolution == "recovered"


@pytest.mark.parametrize("change", [{"suspended": True}, {"gone": True}])
def test_it_ends_when_the_cron_job_is_suspended_or_deleted(cluster, fleet, change):
    for second in range(0, 9000, 1800):
        cluster.after(second, status, cluster, "CronJob", "report")
    start_run(cluster)
    assert fleet.run(9000).firing == STANDING
    status(cluster, "CronJob", "report", **change)
    assert (fleet.run(4).firing, fleet.only("failed_scheduling").resolution) == ([], "deleted")


def test_where_cron_jobs_cannot_be_read_it_expires_an_hour_after_the_last_run(cluster, fleet):
    start_run(cluster)
    assert fleet.run(3900).firing == STANDING
    assert (fleet.run(80).firing, fleet.only("failed_scheduling").resolution) == ([], "expired")


def test_a_run_that_fails_for_another_cause_takes_over(cluster, fleet):
    status(cluster, "CronJob", "report")
    for second, refusal in enumerate([lines.NO_MATCH, lines.NO_MATCH, lines.NO_VOLUME]):
        cluster.after(600 * second, start_run, cluster, refusal)
    assert fleet.run(1400).firing == ["failed_scheduling/volume_unbound"]


@pytest.mark.parametrize(
    ("beat", "resolution"),
    [
        ({}, "expired"),
        ({"covers": ["logs"]}, "expired"),
        ({"covers": ["events"]}, "expired"),
        ({"catching_up": True}, None),
        ({"faults": [SourceFault("events", "denied", START, "no")]}, None),
    ],
)
def test_without_a_view_of_pods_a_refusal_that_is_not_repeated_expires_but_does_not_recover(beat, resolution):
    fleet, about = Fleet(), {"source": "events", "kind": "Pod", "namespace": "shop", "name": "web"}
    event = Event(**about, reason="FailedScheduling", message=lines.NO_CPU, reporter=None, first_time=START, time=START)

    def after(minutes, *parts):
        heartbeat = Heartbeat(time=START + 60 * minutes, **beat)
        fleet.take(fleet.engine.apply(Record(cluster="alpha", parts=[*parts, heartbeat], collector="relay")))
        return fleet.only("failed_scheduling")

    after(0, event)
    assert after(44).alerting
    found = after(46)
    assert (found.resolution, "no sign of recovery" in found.summary) == (resolution, bool(resolution))
