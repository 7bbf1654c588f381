"""What every kind with members has in common: successors, holds, groups, and what an ended episode keeps."""

import pytest

from pipeline.model.policy import FleetPolicy, Policy
from pipeline.model.records import Pod
from tests.simulation import happenings as life
from tests.simulation import lines
from tests.simulation.fleet import Fleet

MISSING_TEMPLATE = ("FailedResourceClaimCreation", 'PodResourceClaim gpu: resource claim template "one": not found')


def refused(cluster):
    return cluster.submit("web", 1, lines.NO_CPU)


def unanswered(cluster, **fields):
    (pods := cluster.submit("web", 1, **fields)).judged = True
    return pods


def unknown_scheduler(cluster):
    return unanswered(cluster, scheduler="volcano")


def without_template(cluster):
    pods = unanswered(cluster, may_wait_silently=True)
    cluster.report(pods.pods[0], *MISSING_TEMPLATE, "resource_claim")
    return pods


@pytest.mark.parametrize("impact", ["down", None])
@pytest.mark.parametrize("submit", [refused, unknown_scheduler, without_template])
def test_deleting_a_stuck_pod_does_not_resolve_its_alert(cluster, fleet, submit, impact):
    if impact:
        life.status(cluster, "Deployment", "web", **life.IMPACTS[impact])
    cluster.after(59, cluster.delete, submit(cluster))
    cluster.after(61, submit, cluster)
    (alert,) = fleet.run(200).alerts
    assert alert.resolved_at is None


@pytest.mark.parametrize(("impact", "resolved_at"), [("down", 110), (None, 86)])
def test_a_successor_is_awaited_only_briefly(cluster, fleet, impact, resolved_at):
    cluster.after(60, cluster.delete, life.stuck(cluster, "web", impact))
    assert ([alert.resolved_at for alert in fleet.run(200).alerts], fleet.only("failed_scheduling").resolution) == (
        [resolved_at],
        "deleted",
    )


def test_no_successor_is_awaited_of_a_workload_that_is_gone_or_of_a_bare_pod(cluster, fleet):
    cluster.after(60, cluster.delete, life.stuck(cluster, "web", "down"))
    cluster.after(59, life.status, cluster, "Deployment", "web", gone=True)
    cluster.after(60, cluster.delete, cluster.submit("debug", 1, lines.NO_CPU, kind="Pod"))
    assert [alert.resolved_at for alert in fleet.run(100).alerts] == [80, 80]


def test_a_successor_that_is_placed_is_a_recovery(cluster, fleet):
    cluster.after(60, cluster.delete, life.stuck(cluster, "web", "down"))
    cluster.after(61, cluster.submit, "web")
    assert fleet.run(66).only("failed_scheduling").resolution == "recovered"


@pytest.mark.parametrize("interval", [10, 60])
def test_one_slow_volume_does_not_make_healthy_ones_alert(cluster, fleet, interval):
    life.volume(cluster, "slowx", 360)
    for index in range(12):
        cluster.after(350 + interval * index, life.volume, cluster, f"ci{index}x", 20)
    (alert,) = fleet.run(1200).alerts
    assert alert.resolved_at == 380


def test_a_pod_that_was_placed_after_a_long_scale_up_takes_no_hold_from_the_next(cluster, fleet):
    for start, wait in ((0, 620), (610, 200)):

        def submit(wait=wait):
            pods = refused(cluster)
            cluster.report(pods.pods[0], *life.SCALING_UP)
            cluster.after(wait, cluster.make_room, pods)

        cluster.after(start, submit)
    assert len(fleet.run(900).alerts) == 1


def test_workloads_of_one_name_in_two_namespaces_are_two_problems(cluster, fleet):
    for namespace in ("team-a", "team-b"):
        pods = cluster.submit("web", 1, lines.NO_MATCH, namespace=namespace)
        cluster.after(5, cluster.report, pods.pods[0], *life.NO_POOL)
    assert sorted(alert.labels["namespace"] for alert in fleet.run(60).alerts) == ["team-a", "team-b"]


@pytest.mark.parametrize("delay", [0, 2, 6, 20])
def test_a_rejection_that_arrives_after_its_successor_is_quiet(cluster, fleet, delay):
    life.replace_rejected(cluster, "web", delay)
    assert (fleet.run(120).alerted, fleet.only("node_rejected").resolution) == ([], "recovered")


def test_a_rejection_that_arrives_after_its_pod_was_deleted_is_quiet(cluster, fleet):
    pod = cluster.submit("web").pods[0]
    cluster.after(
        5,
        cluster.send,
        Pod(source="pods", namespace="shop", name=pod.name, created=pod.created, time=cluster.now + 5, state="gone"),
    )
    cluster.after(10, life.tell, cluster, "Pod", pod.name, *life.OUT_OF_CPU[:2], age=6)
    assert (fleet.run(120).alerted, fleet.only("node_rejected").resolution) == ([], "deleted")


@pytest.mark.parametrize("size", [1, 3])
def test_an_ended_episode_is_filed_under_the_cause_that_it_had_for_longest(cluster, fleet, size):
    pods = cluster.submit("web", size, life.TAINTED)
    fleet.run(120)
    pods.refusal, pods.judged = lines.NO_CPU, False
    cluster.after(4, cluster.make_room, pods)
    (ended,) = (each for each in fleet.run(20).found("failed_scheduling") if each.resolution == "recovered")
    assert (ended.cause, ended.facts["reasons"], "taint" in ended.summary) == ("taint", {"taint": 40}, True)


def test_an_ended_episode_keeps_its_worst_figures(cluster, fleet):
    pods = life.stuck(cluster, "web", "degraded")
    cluster.after(40, life.status, cluster, "Deployment", "web", **life.IMPACTS["down"])
    cluster.after(80, life.status, cluster, "Deployment", "web", **life.IMPACTS["degraded"])
    cluster.after(120, cluster.make_room, pods)
    ended = fleet.run(140).only("failed_scheduling")
    assert (ended.state, ended.facts["impact"], ended.facts["available"]) == ("resolved", "down", 0)


def queued(cluster):
    life.tell(cluster, "Workload", "job-train-4a8c1", "Pending", "ClusterQueue a is inactive")


@pytest.mark.parametrize("ignored", [("shop",), ()])
@pytest.mark.parametrize(
    ("kind", "inject"),
    [
        ("failed_scheduling", refused),
        ("scheduler_stalled", unknown_scheduler),
        ("provisioning_failed", without_template),
        ("provisioning_failed", lambda cluster: life.volume(cluster, "db", 900)),
        ("queue_blocked", queued),
        ("pods_not_created", lambda cluster: life.tell(cluster, "Job", "train", "FailedCreate", life.NO_ACCOUNT)),
        ("node_rejected", lambda cluster: life.tell(cluster, "Pod", "agent", *life.OUT_OF_CPU[:2])),
        ("scale_up_blocked", lambda cluster: cluster.report(refused(cluster).pods[0], *life.AT_MAXIMUM)),
        ("preemption", lambda cluster: life.evict(cluster, "web")),
    ],
)
def test_an_ignored_namespace_has_no_diagnosis_of_any_kind(cluster, kind, inject, ignored):
    fleet = Fleet(cluster, policy=FleetPolicy(Policy(ignore_namespaces=ignored))).run(20)
    inject(cluster)
    kinds = {each.kind for each in fleet.run(60).latest.values()}
    assert not kinds if ignored else kind in kinds


def refused_creation(cluster, **fields):
    refusal = {"creation_error": life.NO_ACCOUNT, "creation_error_since": cluster.now}
    life.status(cluster, "Deployment", "web", **{"desired": 2} | (fields or refusal))


@pytest.mark.parametrize(
    ("fields", "resolution"), [({"has_all_pods": True}, "recovered"), ({"desired": 0, "has_all_pods": True}, "deleted")]
)
def test_restarting_a_refused_rollout_does_not_resolve_its_alert(cluster, fleet, fields, resolution):
    refused_creation(cluster)
    for start in (60, 120):
        cluster.after(start, refused_creation, cluster, is_updating=True)
    cluster.after(63, refused_creation, cluster)
    cluster.after(123, refused_creation, cluster, **fields)
    assert [alert.resolved_at for alert in fleet.run(200).alerts] == [144]
    assert fleet.only("pods_not_created").resolution == resolution


def test_a_successor_goes_on_with_the_wait_of_the_pod_that_it_replaces(cluster, fleet):
    cluster.after(60, cluster.delete, life.stuck(cluster, "web", "down"))
    cluster.after(61, lambda: cluster.after(40, cluster.make_room, refused(cluster)))
    assert fleet.run(120).only("failed_scheduling").summary.endswith("Scheduled after 102 s.")


def test_an_ended_wait_for_a_volume_names_only_the_claims_that_were_slow(cluster, fleet):
    life.volume(cluster, "slowx", 360)
    for index in range(6):
        cluster.after(70 * index, life.volume, cluster, f"ci{index}x", 40)
    ended = fleet.run(420).only("provisioning_failed")
    assert ended.summary.endswith("has not answered for the claim shop/slowx, needed by shop/slowx. That is over.")
