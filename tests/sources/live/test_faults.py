"""Faults in a real control plane, as they arrive in Alertmanager. Leases and holds are shortened; nothing else is."""

import re

import pytest

from tests.services.processes import wait_until
from tests.sources.live.chain import SELECTOR, Chain
from tests.sources.support import printed

pytestmark = [pytest.mark.kafka, pytest.mark.kubernetes]

NO_LEADER = "leader_election/no_leader"
SHORT_HOLDS = {"SCHEDWATCH_THRESHOLDS_ERROR_HOLD": "6", "SCHEDWATCH_WORKER_TICK_SECONDS": "1"}


def lease_of(seconds):
    renewal = (f"--leader-elect-renew-deadline={seconds * 2 // 3}s", "--leader-elect-retry-period=1s")
    return (f"--leader-elect-lease-duration={seconds}s", *renewal)


@pytest.fixture
def start_chain(control_plane, kubelet, kafka, alertmanager, children):
    def start(*, lease, **holds):
        env = SHORT_HOLDS | {f"SCHEDWATCH_THRESHOLDS_{name.upper()}": str(value) for name, value in holds.items()}
        chain = Chain(control_plane, kubelet, kafka, alertmanager, children, env=env, scheduler_flags=lease_of(lease))
        chain.start_collector()
        return chain

    return start


def test_a_cold_start_a_short_restart_and_a_handover_alert_nobody(start_chain, control_plane, kubelet):
    # On a busy machine even a prompt restart of the API server takes longer than upstream's lease allows.
    chain = start_chain(lease=60, error_hold=30)
    # Until a lease has been seen, it is taken to be upstream's.
    earlier = chain.start_leader()
    chain.wait_for_the_pipeline()
    assert earlier.stop() == 0
    control_plane.apiserver.kill()
    first = chain.start_scheduler()
    control_plane.apiserver.start()
    first.wait_until_leading()
    second = chain.start_scheduler("kube-scheduler-2")
    second.wait_until_seeking_the_lease()
    chain.wait_for_the_pipeline()

    control_plane.apiserver.kill()
    control_plane.apiserver.start()
    chain.wait_for_the_pipeline()

    assert first.stop() == 0
    second.wait_until_leading()
    chain.wait_for_the_pipeline()

    wait_until(lambda: not chain.diagnoses(state="firing"), chain.describe, interval=0.5)
    assert chain.diagnoses(kind="apiserver_unreachable")
    assert chain.ever_alerting() == set(), chain.describe()
    assert chain.alerts() == []


def test_a_missing_permission_alerts_until_the_printed_manifest_is_applied(start_chain, control_plane):
    chain = start_chain(lease=12)
    scheduler = chain.start_leader()

    control_plane.revoke("csinodes")
    scheduler.stop()
    chain.start_scheduler()

    chain.wait_for_alerts("rbac_denied/missing_permission")
    (denied,) = chain.diagnoses(cause="missing_permission")
    assert denied["severity"] == "critical"

    control_plane.apply(next(fix["manifest"] for fix in denied["fixes"] if fix["manifest"]))

    wait_until(control_plane.lease_holder)
    chain.wait_for_alerts()
    assert chain.diagnoses(id=denied["id"], resolution="recovered")
    assert chain.ever_alerting() == {"rbac_denied/missing_permission"}, chain.describe()


@pytest.mark.parametrize("pod", ["kube-scheduler-1", None], ids=["with its log", "with no log source"])
def test_a_dead_scheduler_is_one_alert_with_the_waiting_pods_beneath_it(start_chain, pod):
    # As with the defaults, pods are held for twice the lease's duration.
    chain = start_chain(lease=6, pending_hold=12)
    scheduler = chain.start_leader(pod)
    chain.wait_for_the_pipeline()

    scheduler.kill()
    chain.create_workload("web", 5)

    chain.wait_for_alerts(NO_LEADER)
    stalled = chain.wait_for_diagnosis(lambda found: found["kind"] == "scheduler_stalled")
    assert stalled["facts"]["pod_count"] == 5
    assert stalled["caused_by"] == chain.diagnoses(cause="no_leader")[0]["id"]

    chain.start_scheduler(pod)

    chain.wait_for_alerts()
    chain.wait_for_diagnosis(lambda found: found["id"] == stalled["id"] and found["state"] == "resolved")
    assert chain.ever_alerting() == {NO_LEADER}, chain.describe()


def test_300_pods_that_fit_nowhere_are_one_alert_which_outlasts_a_dead_collector(start_chain, control_plane):
    chain = start_chain(lease=15, pending_hold=12, gap_hold=8)
    chain.start_leader()
    unplaced, gap = "failed_scheduling/node_selector", "telemetry_gap/collector_silent"

    chain.create_workload("web", 300, nodeSelector=SELECTOR)

    chain.wait_for_alerts(unplaced)
    refused = chain.wait_for_diagnosis(lambda found: found["facts"].get("pod_count") == 300)
    assert refused["subject"] == {"kind": "Deployment", "namespace": "default", "name": "web"}

    chain.collector.kill()

    chain.wait_for_alerts(unplaced, gap)
    assert chain.diagnoses(id=refused["id"], state="firing")

    chain.start_collector()
    chain.wait_for_alerts(unplaced)
    control_plane.patch("v1", "Node", "worker", {"metadata": {"labels": SELECTOR}})

    chain.wait_for_alerts()
    (resolved,) = chain.diagnoses(kind="failed_scheduling")
    assert (resolved["id"], resolved["resolution"], resolved["facts"]["pod_count"]) == (refused["id"], "recovered", 300)


def test_an_api_server_outage_is_one_root_cause_and_loses_no_log_line_and_watch_agrees(start_chain, control_plane):
    chain = start_chain(lease=9)
    first, watch = chain.start_leader(), chain.start_watch()
    chain.wait_for_the_pipeline()

    control_plane.apiserver.kill()
    assert first.wait() != 0
    second = chain.start_scheduler()

    wait_until(lambda: [alert for alert in chain.alerts() if alert.startswith("apiserver")], chain.describe)
    control_plane.apiserver.start()
    second.wait_until_leading()
    chain.wait_for_the_pipeline()
    chain.wait_for_alerts()

    (outage,) = chain.diagnoses(kind="apiserver_unreachable")
    (lost,) = chain.diagnoses(cause="lease_lost")
    assert (lost["caused_by"], outage["caused_by"], outage["confidence"]) == (outage["id"], None, "confirmed")
    assert {each["trace_id"] for each in chain.diagnoses(kind="leader_election")} == {outage["trace_id"]}
    assert {alert.partition("/")[0] for alert in chain.ever_alerting()} == {"apiserver_unreachable"}, chain.describe()
    logged = re.findall(r"^[IWEF]\d{4} [\d:.]+ +\d+ \S+", first.log + second.log, re.MULTILINE)
    shipped = "\n".join(chain.shipped_lines().values())
    assert len(logged) > 20
    assert [header for header in logged if header not in shipped] == []

    def story(diagnoses):
        # Each has a collector of its own, and one may be refused while the other times out.
        names = {each["id"]: each["kind" if each["kind"] == outage["kind"] else "cause"] for each in diagnoses}
        told = (each for each in diagnoses if names[each["id"]] in (outage["kind"], "lease_lost", "no_leader"))
        return {(names[each["id"]], each["state"], names.get(each["caused_by"])) for each in told}

    def agree():
        return story({each["id"]: each for each in printed(watch)}.values()) == story(chain.diagnoses())

    wait_until(agree, lambda: f"{watch.log[-3000:]}\n{chain.describe()}")
