"""Waits that are ordinary, and waits that are not, on one real cluster. Each test has names of its own."""

import pytest
import yaml

from tests.commands.running import run
from tests.services.processes import Children, wait_until
from tests.system.on_call import faults
from tests.system.on_call.pager import Pager, name_of
from tests.system.on_call.site import NAMESPACE, running_site

pytestmark = pytest.mark.kubernetes

# As released, less what no test here needs.
FIRST_ROLE = [
    {"apiGroups": [""], "resources": ["events", "namespaces", "nodes", "pods"], "verbs": ["get", "list", "watch"]},
    {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["list", "watch"]},
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("site")) as site:
        site.add_pool("spare")
        yield site


@pytest.fixture(scope="module")
def pager(site, tmp_path_factory):
    children = Children(tmp_path_factory.mktemp("watch"))
    yield Pager(site, children, pending_hold=8, provisioning_hold=8)
    children.kill_all()


@pytest.fixture(scope="module", autouse=True)
def cron_job(site, pager):
    """It starts first and is looked at last, since it runs only once a minute."""
    name = site.deploy("report", "no-such-pool", kind="CronJob", wait=False)
    site.cluster.patch(
        "batch/v1", "CronJob", name, {"spec": {"jobTemplate": {"spec": {"activeDeadlineSeconds": 12}}}}, NAMESPACE
    )
    return name


def about(name):
    return lambda each: each["subject"]["name"] == name


def test_pods_that_wait_in_silence_name_what_they_wait_for_and_blame_no_scheduler(site, pager):
    with faults.absent_provisioner(site) as volume, faults.missing_claim_template(site) as device:
        for cause in ("no_provisioner", "missing_template"):
            pager.wait_for(lambda each, cause=cause: each["cause"] == cause and each["alerting"])
        pager.outlast_the_hold()
        alerts = {name_of(each): each for each in pager.alerts_about(*volume.workloads, *device.workloads)}
    assert "disk.csi.example.com" in alerts.pop("provisioning_failed/no_provisioner")["summary"]
    assert device.template in alerts.pop("provisioning_failed/missing_template")["summary"]
    assert alerts == {}
    assert [each for each in pager.latest() if each["kind"] == "scheduler_stalled"] == []


def test_a_drain_without_room_is_one_alert_whose_first_fix_is_not_to_undo_it(site, pager):
    with faults.drain_without_room(site) as drained:
        incident = pager.wait_for(lambda each: each["cause"] == "drained" and each["alerting"])
        own_problem = site.deploy("audit", drained.pool, cpu="64", wait=False)
        assert pager.wait_for(lambda each: about(own_problem)(each) and each["alerting"])["caused_by"] is None
        site.remove(own_problem)
    pager.wait_for_end(incident)
    (alert,) = pager.alerts_about(*drained.workloads)
    assert (alert["id"], alert["severity"], alert["facts"]["nodes"]) == (incident["id"], "warning", drained.nodes)
    assert ["uncordon" in (fix["command"] or "") for fix in alert["fixes"]] == [False, True]


def test_a_nominated_pod_is_quiet_and_victims_that_wait_name_their_preemptor(site, pager):
    with faults.victims_without_room(site) as involved:
        preemption = pager.wait_for(lambda each: each["kind"] == "preemption" and each["alerting"])
        site.cluster.wait_for_rollout("Deployment", involved.preemptor, NAMESPACE)
        victim = pager.wait_for(about(involved.victim))
    assert [name_of(each) for each in pager.alerts_about(involved.victim, involved.preemptor)] == ["preemption/evicted"]
    assert (victim["caused_by"], preemption["facts"]["preemptor"]) == (preemption["id"], f"shop/{involved.preemptor}")
    nominated = pager.wait_for(lambda each: about(involved.preemptor)(each) and each["kind"] == "failed_scheduling")
    assert (nominated["state"], nominated["peak_severity"]) == ("resolved", "info")


def test_a_stuck_surge_pod_says_that_all_replicas_are_available(site, pager):
    with faults.rollout_without_room(site) as rollout:
        (name,) = rollout.workloads
        alert = pager.wait_for(lambda each: about(name)(each) and each["alerting"])
    pager.wait_for_end(alert)
    assert alert["facts"].items() >= {"impact": "rollout", "desired": 6, "available": 6}.items()
    assert "All 6 replicas are available" in alert["summary"]
    assert len(pager.alerts_about(name)) == 1


def test_a_dump_has_no_problem_for_a_workload_that_was_deleted(site, pager, cron_job, tmp_path):
    deleted, waiting = (site.deploy(stem, "no-such-pool", wait=False) for stem in ("deleted", "waiting"))
    for name in (deleted, waiting):
        pager.wait_for(about(name))
    site.remove(deleted)
    wait_until(lambda: not site.pods(deleted))
    (tmp_path / "dump.json").write_text(site.dump())
    site.remove(waiting)

    found = run("diagnose", tmp_path / "dump.json", "--format=json").diagnoses
    assert {each["subject"]["name"] for each in found if each["alerting"]} - {cron_job} == {waiting}
    assert next(filter(about(deleted), found))["resolution"] == "deleted"


def test_a_collector_with_the_first_role_still_alerts_and_says_once_what_it_lacks(site, children):
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "first"}}
    site.cluster.apply(yaml.safe_dump(role | {"rules": FIRST_ROLE}))
    site.cluster.kubectl("create", "clusterrolebinding", "first", "--clusterrole=first", "--user=first")
    limited = Pager(site, children, kubeconfig=site.cluster.kubeconfig("first"), pending_hold=8, gap_hold=5)
    limited.watch.wait_for_log("cannot read deployments")
    limited.outlast_the_hold()
    assert limited.watch.log.count("cannot read deployments,") == 1
    assert "collector_denied" not in {each["cause"] for each in limited.latest()}


def test_a_throttled_scheduler_is_a_backlog_with_its_rate(site, pager):
    with faults.throttled_scheduler(site):
        backlog = pager.wait_for(lambda each: each["kind"] == "scheduler_stalled" and each["alerting"])
    pager.wait_for_end(backlog)
    assert (backlog["cause"], backlog["severity"]) == ("backlog", "warning")
    assert 0.3 < backlog["facts"]["rate"] < 2.5
    assert backlog["facts"]["wait_seconds"] >= 8
    assert [name_of(each) for each in pager.alerts() if each["kind"] == "scheduler_stalled"] == [name_of(backlog)]


def test_a_cron_job_that_never_fits_is_one_alert_until_it_is_suspended(site, pager, cron_job):
    standing = pager.wait_for(
        lambda each: about(cron_job)(each) and each["facts"].get("missed_runs", 0) >= 2, timeout=200
    )
    assert {each["state"] for each in pager.revisions() if about(cron_job)(each)} == {"firing"}
    site.cluster.patch("batch/v1", "CronJob", cron_job, {"spec": {"suspend": True}}, NAMESPACE)
    pager.wait_for_end(standing)
    assert len(pager.alerts_about(cron_job)) == 1
