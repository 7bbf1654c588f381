"""What every kind with members has in common: successors, holds, groups, and what an ended episode keeps."""

import pytest

from pipeline.engine import Engine
from pipeline.episodes import store
from pipeline.kinds.scale_up_blocked.detector import ScaleUpDetector
from pipeline.model.policy import FleetPolicy, Policy
from pipeline.model.records import EndOfInput, Event, Namespace, Pod, Record
from tests.simulation import happenings as life
from tests.simulation import lines
from tests.simulation.cluster import START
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
    for start, wait in ((0, 920), (910, 200)):

        def submit(wait=wait):
            pods = refused(cluster)
            cluster.report(pods.pods[0], *life.SCALING_UP)
            cluster.after(wait, cluster.make_room, pods)

        cluster.after(start, submit)
    assert len(fleet.run(1200).alerts) == 1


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
    assert fleet.run(120).only("failed_scheduling").summary.endswith("Scheduled after 103 s.")


def test_an_ended_wait_for_a_volume_names_only_the_claims_that_were_slow(cluster, fleet):
    life.volume(cluster, "slowx", 360)
    for index in range(6):
        cluster.after(70 * index, life.volume, cluster, f"ci{index}x", 40)
    ended = fleet.run(420).only("provisioning_failed")
    assert ended.summary.endswith("has not answered for the claim shop/slowx, needed by shop/slowx. That is over.")


def change_cause(pods, refusal=lines.NO_CPU):
    pods.refusal, pods.judged = refusal, False


def test_a_pod_that_is_alone_keeps_its_id_under_a_new_cause(cluster, fleet):
    cluster.after(40, change_cause, cluster.submit("web", 1, life.TAINTED))
    found = fleet.run(60).only("failed_scheduling")
    assert (found.cause, found.facts["reasons"], len(found.facts["pods"])) == (
        "insufficient_resources",
        {"insufficient_resources": 40},
        1,
    )
    cluster.submit("web", 1, lines.NO_CPU)
    assert fleet.run(20).only("failed_scheduling").facts["pod_count"] == 2


@pytest.mark.parametrize("was_one_placed", [False, True])
def test_an_episode_whose_pods_all_get_a_new_cause_is_superseded_unless_one_was_placed(cluster, fleet, was_one_placed):
    cluster.after(40, change_cause, cluster.submit("web", 2, life.TAINTED))
    if was_one_placed:
        cluster.after(20, cluster.make_room, cluster.submit("web", 1, life.TAINTED))
    old, new = fleet.run(60).found("failed_scheduling")
    assert (old.resolution, old.superseded_by) == (("recovered", None) if was_one_placed else ("superseded", new.id))
    cluster.submit("web", 1, life.TAINTED)
    assert len(fleet.run(4).found("failed_scheduling/taint")) == 2 - was_one_placed


@pytest.mark.parametrize(("pause", "episodes"), [(120, 1), (124, 2)])
def test_a_problem_that_comes_back_within_two_minutes_is_the_same_episode(cluster, fleet, pause, episodes):
    cluster.after(39, cluster.make_room, refused(cluster))
    cluster.after(39 + pause, refused, cluster)
    assert len(fleet.run(200).found("failed_scheduling")) == episodes


def test_a_healthy_claim_does_not_open_the_episode_of_a_slow_one_again(cluster, fleet):
    life.volume(cluster, "slowx", 360)
    cluster.after(380, life.volume, cluster, "quickx", 20)
    assert [each.peak_severity for each in fleet.run(420).found("provisioning_failed")] == ["warning", "info"]


@pytest.mark.parametrize(("wait", "is_mentioned"), [(8, False), (12, True)])
def test_what_every_claim_passes_through_is_mentioned_after_a_third_of_the_hold(cluster, fleet, wait, is_mentioned):
    life.volume(cluster, "db", wait)
    assert bool(fleet.run(30).found("provisioning_failed")) == is_mentioned


def test_an_episode_in_which_one_pod_was_placed_has_recovered_though_the_last_was_deleted(cluster, fleet):
    for name, deleted_after in (("web", 20), ("api", 60)):
        cluster.after(10, cluster.make_room, life.stuck(cluster, name))
        cluster.after(deleted_after, cluster.delete, life.stuck(cluster, name))
    assert [each.resolution for each in fleet.run(80).found("failed_scheduling")] == ["recovered"] * 2


def test_a_pod_that_needed_nobody_leaves_no_vacancy(cluster, fleet):
    cluster.after(10, cluster.delete, life.stuck(cluster, "web", "down"))
    assert fleet.run(12).only("failed_scheduling").resolution == "deleted"


def test_a_workload_that_moves_to_another_obstacle_is_no_longer_explained_by_the_first(cluster, fleet):
    waiting = {
        name: [cluster.submit(name, 1, lines.NO_CPU).pods[0] for _ in range(size)]
        for name, size in (("web", 1), ("api", 2))
    }
    for pod in (*waiting["web"], *waiting["api"]):
        cluster.after(4, cluster.report, pod, *life.AT_MAXIMUM)
    for pod in (waiting["api"][0], waiting["web"][0]):
        cluster.after(20, cluster.report, pod, *life.NO_POOL)
    fleet.run(40)
    full = (
        fleet.engine._clusters.cluster("alpha")
        .detectors.get(ScaleUpDetector)
        .store.latest("max_size cluster-autoscaler")
    )
    assert [each.name for each in full.workloads.values()] == ["api"]


def test_a_namespaces_new_label_reaches_only_the_alerts_that_are_all_its_own(cluster, fleet):
    life.stuck(cluster, "web")
    for namespace in ("shop", "ml"):
        life.tell(cluster, "Job", "train", "FailedCreate", life.WEBHOOK_DOWN, namespace=namespace)
        cluster.after(60, cluster.send, Namespace(source="api", name=namespace, labels={"team": namespace}))
    fleet.run(80)
    assert [fleet.only(kind).labels for kind in ("failed_scheduling", "pods_not_created")] == [{"team": "shop"}, {}]


def test_the_last_figures_stay_when_the_controller_is_no_longer_known(cluster, fleet):
    life.stuck(cluster, "web", "down")
    cluster.after(10, life.status, cluster, "Deployment", "web", **life.IMPACTS["degraded"])
    cluster.after(20, life.status, cluster, "Deployment", "web", gone=True)
    (alert,) = fleet.run(60).alerts
    assert (alert.labels["impact"], alert.diagnosis.summary.endswith("2 of 3 replicas are available.")) == (
        "degraded",
        True,
    )


@pytest.mark.parametrize(("seconds", "severity"), [(29, "info"), (30, "warning")])
def test_saved_input_shows_whether_a_wait_that_has_ended_was_past_its_hold(seconds, severity):
    about = {"source": "events", "kind": "Job", "namespace": "shop", "name": "train", "reporter": None}
    words = (
        ("FailedCreate", life.NO_ACCOUNT, START),
        ("SuccessfulCreate", "Created pod: train-x2k9p", START + seconds),
    )
    events = [Event(**about, reason=reason, message=text, first_time=time, time=time) for reason, text, time in words]
    (found,) = Engine(FleetPolicy()).apply(Record(cluster="alpha", parts=[*events, EndOfInput()]))
    assert (found.resolution, found.peak_severity) == ("recovered", severity)


def test_pods_past_the_bound_make_the_count_a_lower_bound(cluster, fleet, monkeypatch):
    monkeypatch.setattr(store, "MOST_MEMBERS", 3)
    cluster.submit("web", 5, lines.NO_CPU)
    facts = fleet.run(20).only("failed_scheduling").facts
    assert (facts["pod_count"], facts["pod_count_is_lower_bound"]) == (5, True)
