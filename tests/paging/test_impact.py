"""An outage always pages, whatever explains it, and its alert does not flap."""

import pytest

from pipeline.model.records import StrandedPod
from tests.simulation import happenings as life
from tests.simulation import lines
from tests.simulation.routes import Route, route_of


def paged(fleet):
    return [(page.name, page.labels.get("impact")) for page in fleet.pages]


def test_a_cause_has_the_worst_impact_of_what_it_holds_back(cluster, fleet):
    for name, impact in (("api", "rollout"), ("web", "down"), ("cart", "degraded")):
        cluster.after(5, cluster.report, life.stuck(cluster, name, impact).pods[0], *life.AT_MAXIMUM)
    assert paged(fleet.run(60)) == [("scale_up_blocked/max_size", "down")]
    assert len(fleet.alerts) == 1


def test_a_lost_node_says_why_it_pages(cluster, fleet):
    life.status(cluster, "Deployment", "web", **life.IMPACTS["down"])
    life.displace(cluster, life.lose(cluster, 1), "web")
    (page,) = fleet.run(60).pages
    assert page.diagnosis.summary.endswith("One of the waiting workloads has no available replica.")


def test_a_dead_webhook_pages_once_for_all_its_workloads(cluster, fleet):
    for index in range(8):
        life.status(cluster, "Deployment", f"app{index}x", **life.IMPACTS["down" if index == 3 else "rollout"])
        life.tell(cluster, "ReplicaSet", f"app{index}x-7d9c8b6f54", "FailedCreate", life.WEBHOOK_DOWN)
    (alert,) = fleet.run(60).alerts
    assert (route_of(alert.labels), "workload" in alert.labels) == (Route.PAGERDUTY, False)
    assert alert.diagnosis.summary.endswith("No replica of shop/app3x is available.")


def unknown_scheduler(cluster):
    cluster.submit("web", 1, scheduler="volcano").judged = True


def missing_queue(cluster):
    (pods := cluster.submit("web", 1, scheduler="yunikorn")).judged = True
    cluster.report(pods.pods[0], "ApplicationFailed", "failed to find queue root.a for application b", "yunikorn")
    cluster.after(2, cluster.delete, pods)


def failing_volume(cluster):
    cluster.submit("web", 1, claims=["data"], may_wait_silently=True).judged = True
    life.claim(cluster, "data")
    life.tell(cluster, "PersistentVolumeClaim", "data", "ProvisioningFailed", "denied")


def rejected(cluster):
    cluster.after(4, cluster.report, cluster.submit("web").pods[0], *life.OUT_OF_CPU)


@pytest.mark.parametrize("inject", [unknown_scheduler, missing_queue, failing_volume, rejected])
def test_a_workload_that_is_down_pages_though_no_scheduler_refuses_its_pods(cluster, fleet, inject):
    life.status(cluster, "Deployment", "web", **life.IMPACTS["down"])
    inject(cluster)
    assert [impact for _, impact in paged(fleet.run(60))] == ["down"]


def test_a_stateful_set_that_is_down_behind_a_stranded_pod_pages(cluster, fleet):
    life.status(cluster, "StatefulSet", "db", desired=1, available=0)
    life.lose(cluster, 1, stranded_count=1, stranded=[StrandedPod("shop", "db-0", "b0", cluster.now)])
    assert paged(fleet.run(320)) == [("nodes_unavailable/not_ready", "down")]


@pytest.mark.parametrize(
    ("age", "fields", "impact"),
    [(0, {}, "new"), (3600, {}, "down"), (3600, {"has_run": False}, "new"), (0, {"has_run": True}, "down")],
)
def test_a_first_deploy_is_new_and_does_not_page(cluster, fleet, age, fields, impact):
    life.status(cluster, "Deployment", "web", desired=3, created=cluster.now - age, **fields)
    cluster.submit("web", 3, lines.NO_CPU)
    (alert,) = fleet.run(60).alerts
    assert (alert.labels["impact"], len(fleet.pages)) == (impact, impact == "down")


def test_a_new_workload_that_has_had_a_replica_is_down_without_it(cluster, fleet):
    for second, available in ((0, 0), (40, 1), (80, 0)):
        cluster.after(second, life.status, cluster, "Deployment", "web", desired=3, available=available, has_run=False)
    cluster.submit("web", 2, lines.NO_CPU)
    assert [alert.labels["impact"] for alert in fleet.run(120).alerts] == ["new", "degraded", "down"]


def test_the_impact_on_an_alert_only_rises_and_the_facts_say_what_it_is_now(cluster, fleet):
    life.stuck(cluster, "web", "rollout")
    for start in range(100, 600, 100):
        cluster.after(start, life.status, cluster, "Deployment", "web", **life.IMPACTS["degraded"])
        cluster.after(start + 30, life.status, cluster, "Deployment", "web", **life.IMPACTS["rollout"])
    assert [alert.labels["impact"] for alert in fleet.run(700).alerts] == ["rollout", "degraded"]
    facts = fleet.only("failed_scheduling").facts
    assert (facts["impact"], facts["peak_impact"], facts["available"]) == ("rollout", "degraded", 3)


def test_being_down_for_a_moment_within_the_hold_pages_nobody(cluster, fleet):
    life.stuck(cluster, "web", "down")
    cluster.after(10, life.status, cluster, "Deployment", "web", **life.IMPACTS["degraded"])
    assert [alert.labels["impact"] for alert in fleet.run(60).alerts] == ["degraded"]


def test_a_rollout_does_not_delay_the_alert_of_a_workload_whose_impact_is_unknown(cluster, fleet):
    outage = life.lose(cluster)
    life.status(cluster, "Deployment", "web", **life.IMPACTS["rollout"])
    life.displace(cluster, outage, "web")
    cluster.after(100, life.displace, cluster, outage, "bare")
    assert [route_of(alert.labels) for alert in fleet.run(200).alerts] == [Route.SLACK_LATER, Route.SLACK]


def test_a_cause_that_has_just_ended_is_still_raised_by_what_it_holds_back(cluster, fleet):
    life.displace(cluster, life.lose(cluster), "web")
    cluster.after(60, life.report, cluster)
    cluster.after(70, life.status, cluster, "Deployment", "web", **life.IMPACTS["down"])
    assert paged(fleet.run(76)) == [("nodes_unavailable/not_ready", "down")]
    assert paged(fleet.run(120))[1:] == [("failed_scheduling/insufficient_resources", "down")]


def test_a_young_workload_that_has_had_all_its_replicas_is_down_without_them(cluster, fleet):
    for second, available in ((0, 0), (4, 1), (16, 0)):
        cluster.after(
            second, life.status, cluster, "StatefulSet", "db", desired=1, available=available, created=cluster.now
        )
    cluster.after(16, cluster.submit, "db", 1, lines.NO_CPU, kind="StatefulSet")
    assert paged(fleet.run(60)) == [("failed_scheduling/insufficient_resources", "down")]


def test_a_first_deploy_stays_new_when_mending_one_mistake_shows_another(cluster, fleet):
    for second, has_all_pods in ((0, False), (60, True)):
        cluster.after(
            second, life.status, cluster, "StatefulSet", "db", desired=1, created=cluster.now, has_all_pods=has_all_pods
        )
    life.tell(cluster, "StatefulSet", "db", "FailedCreate", life.NO_ACCOUNT)
    cluster.after(60, cluster.submit, "db", 1, lines.NO_CPU, kind="StatefulSet")
    assert [alert.labels["impact"] for alert in fleet.run(120).alerts] == ["new", "new"]


def test_an_autoscaler_that_begins_to_act_takes_no_page_back(cluster, fleet):
    pods = life.stuck(cluster, "web", "down")
    cluster.after(60, cluster.report, pods.pods[0], *life.SCALING_UP)
    cluster.after(200, cluster.make_room, pods)
    assert [page.resolved_at for page in fleet.run(300).pages] == [222]
