"""How events are weighed against objects, on a kind that has no rules of its own."""

import pytest

from pipeline.episodes import obstacles, store
from pipeline.episodes.episode import Member
from pipeline.episodes.members import EXPIRY
from pipeline.episodes.obstacles import ObstacleDetector, ObstacleState, named_workloads, subject_of
from pipeline.kinds.queue_blocked.detector import KIND
from pipeline.model.diagnosis import Subject
from pipeline.model.observations import Excerpt, PodGone, PodPlaced
from pipeline.model.policy import Policy
from pipeline.model.records import Heartbeat, Listing, Pod, WorkloadStatus
from pipeline.model.times import UNDATED_NOW
from pipeline.model.workloads import PodRef, Workload
from pipeline.parse.reporters import reports
from pipeline.state.cluster import ClusterState
from tests.simulation.cluster import START

POD, CLAIM = "shop/web-0", "PersistentVolumeClaim shop/data"
WEB, DB = Workload("shop", "web"), Workload("shop", "db", "StatefulSet")


class Report(reports.Report, frozen=True):
    cause: str = "quota"


def at(seconds, text=""):
    return Excerpt(START + seconds, "events", None, text)


class Plain(ObstacleDetector):
    kind = KIND

    def __init__(self, *, live=True, blocks_pending_pods=True, state=None):
        super().__init__(state or ObstacleState(), ClusterState(clock=START, live=live), Policy())
        self.blocks_pending_pods = blocks_pending_pods

    def cause_of(self, report):
        return report.cause

    def is_harmless(self, report):
        return report.cause == "gated"

    def finding(self, episode, severity):
        return self.usual_finding(episode, severity, Subject())

    def hear(self, key, seconds, cause="quota", *, since=None, **fields):
        member = Member(START + (seconds if since is None else since), START + seconds, **fields)
        return self.block(key, member, "group", Report(cause), at(seconds, cause))

    def see(self, observation, seconds=0):
        self.observe(observation, at(seconds))
        self.cluster.pods.observe(observation, at(seconds))
        self.cluster.observe_object(observation, at(seconds))

    def wait_until(self, seconds):
        self.cluster.see_heartbeat(Heartbeat(time=START + seconds, covers=["events"]), "c")
        self.advance()


def pending(**fields):
    return Pod(source="pods", namespace="shop", name="web-0", created=START, time=START, state="waiting", **fields)


@pytest.mark.parametrize(("cause", "urgency"), [("gated", "harmless"), ("no_queue", "fault")])
def test_an_episode_takes_its_urgency_and_its_names_from_its_first_report(cause, urgency):
    episode = Plain().hear(POD, 0, cause, name="web-0")
    assert (episode.urgency, episode.names) == (urgency, ["web-0"])


def test_an_older_event_is_only_evidence_but_an_older_object_is_the_present():
    detector = Plain()
    episode = detector.hear(POD, 10)
    detector.store.take_due(START)
    assert detector.hear(POD, 5, "no_queue") is None
    assert (episode.cause, len(episode.evidence.excerpts), detector.store.take_due(START)) == ("quota", 2, [episode])
    assert detector.hear(POD, 5, "no_queue", object_seen=START).cause == "no_queue"
    assert (episode.members[POD].since, episode.members[POD].heard) == (START + 5, START + 10)


def test_a_member_keeps_the_start_of_its_wait_and_what_its_object_said():
    detector = Plain()
    detector.hear(POD, 0, workload=DB, object_seen=START)
    episode = detector.hear(POD, 60, workload=WEB)
    assert detector.member(POD) == Member(START, START + 60, workload=DB, object_seen=START)
    assert (list(episode.workloads.values()), detector.member(CLAIM)) == ([DB], None)


def test_an_object_corrects_the_workload_that_was_guessed():
    by_report, by_pod = Plain(), Plain()
    for detector in (by_report, by_pod):
        detector.hear(POD, 0, workload=WEB)
    by_report.hear(POD, 1, workload=DB, object_seen=START)
    by_pod.see(pending(owner_kind="StatefulSet", owner_name="db"))
    assert [list(each.store.latest("group").workloads.values()) for each in (by_report, by_pod)] == [[DB], [DB]]


def test_of_several_members_the_latest_report_speaks_for_the_episode():
    detector = Plain()
    detector.hear(POD, 10)
    assert detector.hear(CLAIM, 5, "no_queue").cause == "quota"
    episode = detector.hear(CLAIM, 20, "no_queue")
    assert (episode.cause, episode.cause_since) == ("no_queue", START + 20)


@pytest.mark.parametrize(("heard", "is_news"), [(9, False), (10, False), (11, True)])
def test_an_event_from_before_the_end_of_a_wait_is_not_news(heard, is_news):
    detector = Plain()
    detector.free(CLAIM, at(10))
    detector.free(CLAIM, at(3))
    detector.forget_before(START + 10)
    assert (detector.hear(CLAIM, heard) is not None) == is_news


@pytest.mark.parametrize(("blocks_pending_pods", "is_news"), [(True, False), (False, True)])
def test_an_event_about_a_pod_that_was_placed_since_is_news_only_if_a_node_is_no_cure(blocks_pending_pods, is_news):
    detector = Plain(blocks_pending_pods=blocks_pending_pods)
    detector.see(PodPlaced(PodRef("shop", "web-0")), 10)
    assert (detector.hear(POD, 5) is not None) == is_news


@pytest.mark.parametrize(("heard", "is_news"), [(7, False), (8, True)])
def test_an_event_from_before_the_last_list_is_not_news_unless_its_watch_may_lag(heard, is_news):
    detector = Plain()
    detector.cluster.listed["PersistentVolumeClaim"] = START + 10
    assert (detector.hear(CLAIM, heard) is not None) == is_news


@pytest.mark.parametrize(("freed", "phase"), [(8, "open"), (9, "recovered")])
def test_the_end_of_an_earlier_object_of_the_same_name_frees_nothing(freed, phase):
    detector = Plain()
    episode = detector.hear(CLAIM, 10)
    detector.free(CLAIM, at(freed, "bound"))
    assert (episode.phase, episode.evidence.excerpts.count(at(freed, "bound"))) == (phase, phase == "recovered")


@pytest.mark.parametrize(
    ("blocks_pending_pods", "leaving", "phase"),
    [(True, PodPlaced, "recovered"), (True, PodGone, "deleted"), (False, PodPlaced, "open")],
)
def test_a_pending_pod_is_free_when_it_is_placed_or_deleted(blocks_pending_pods, leaving, phase):
    detector = Plain(blocks_pending_pods=blocks_pending_pods)
    episode = detector.hear(POD, 0)
    assert detector.awaited_pods() == ({POD} if blocks_pending_pods else set())
    assert detector.waiting_pods() == ({POD: 0.0} if blocks_pending_pods else {})
    detector.see(leaving(PodRef("shop", "web-0")), 10)
    assert episode.phase == phase


def test_in_saved_input_an_object_that_is_fine_outweighs_an_event_that_comes_after_it(monkeypatch):
    monkeypatch.setattr(obstacles, "MOST_MEMBERS", 2)
    detector = Plain(live=False)
    for key in (CLAIM, "Job shop/never-blocked", POD):
        detector.settle(key, at(0), "delete")
    episode = detector.hear(CLAIM, 60)
    assert list(detector.state.settled) == [CLAIM, "Job shop/never-blocked"]
    detector.finish()
    assert (episode.phase, detector.state.settled) == ("deleted", {})


@pytest.mark.parametrize("object_seen", [None, 600])
def test_what_is_not_heard_of_again_expires(object_seen):
    detector = Plain()
    episode = detector.hear(CLAIM, 0, object_seen=object_seen and START + object_seen)
    detector.wait_until((object_seen or 0) + EXPIRY)
    assert episode.phase == "open"
    detector.wait_until((object_seen or 0) + EXPIRY + 1)
    assert episode.phase == "expired"


@pytest.mark.parametrize(("blocks_pending_pods", "phase"), [(True, "open"), (False, "expired")])
def test_a_pod_that_is_known_to_be_pending_does_not_expire(blocks_pending_pods, phase):
    detector = Plain(blocks_pending_pods=blocks_pending_pods)
    episode = detector.hear(POD, 0)
    detector.see(pending())
    detector.wait_until(2 * EXPIRY)
    assert episode.phase == phase


@pytest.mark.parametrize(
    ("heard", "object_seen", "phase"),
    [(0, None, "expired"), (0, START, "open"), (UNDATED_NOW - START - 9000, None, "open")],
)
def test_in_saved_input_only_a_dated_event_expires(heard, object_seen, phase):
    detector = Plain(live=False)
    episode = detector.hear(CLAIM, heard, object_seen=object_seen)
    detector.wait_until(2 * EXPIRY)
    assert episode.phase == phase


@pytest.mark.parametrize(
    ("key", "seconds", "object_seen", "phase"),
    [(POD, 3, None, "deleted"), (POD, 2, None, "open"), (POD, 3, START, "open"), (CLAIM, 3, None, "open")],
)
def test_an_event_about_a_pod_that_the_collector_has_not_sent_is_an_old_one(key, seconds, object_seen, phase):
    detector = Plain()
    episode = detector.hear(key, 0, object_seen=object_seen)
    detector.observe(Heartbeat(time=START + seconds, covers=["pods"]), at(seconds))
    assert episode.phase == phase


@pytest.mark.parametrize(
    ("fields", "phase"),
    [
        ({}, "deleted"),
        ({"namespaces": ["shop"]}, "deleted"),
        ({"namespaces": ["ml"]}, "open"),
        ({"keys": ["shop/data"]}, "open"),
        ({"kind": "Job"}, "open"),
        ({"time": START + 9}, "open"),
    ],
)
def test_a_later_list_that_would_have_had_it_shows_that_it_is_gone(fields, phase):
    detector = Plain()
    episode = detector.hear(CLAIM, 10)
    detector.observe(Listing(source="claims", **{"kind": "PersistentVolumeClaim", "time": START + 10} | fields), at(10))
    assert episode.phase == phase


def test_saved_input_has_waited_out_the_short_holds_and_no_other():
    detector = Plain(live=False)
    detector.cluster.ended, detector.is_routine = True, lambda _: True
    episode = detector.hear(POD, 0)
    assert (detector.judge(episode).severity, detector.is_past(episode, 600)) == ("warning", False)


@pytest.mark.parametrize(("waited", "impact"), [(29, None), (30, "down")])
def test_a_wait_has_an_impact_only_once_it_needs_someone(waited, impact):
    detector = Plain()
    detector.see(WorkloadStatus(source="api", kind="StatefulSet", namespace="shop", name="db", desired=1))
    assert detector.judge(detector.hear(POD, -waited, workload=DB)).impact == impact


@pytest.mark.parametrize(("placed", "phase"), [(9, "vacant"), (10, "recovered")])
def test_a_vacancy_awaits_any_placement_but_not_one_from_before_it(placed, phase):
    detector = Plain()
    episode = detector.hear(POD, 0, workload=WEB)
    episode.vacancy = WEB, START + 10
    detector.release(POD, START + 10, "delete")
    assert detector.awaited_pods() is None
    detector.see(PodPlaced(PodRef("shop", "web-1")), placed)
    assert (episode.phase, detector.awaited_pods()) == (phase, None if phase == "vacant" else set())


def test_a_vacancy_is_still_awaited_after_a_restore():
    detector = Plain()
    detector.hear(POD, 0, workload=WEB).vacancy = WEB, START
    detector.release(POD, START, "delete")
    restored = Plain(state=detector.state)
    assert (restored.vacant, restored.store.take_due(START)) == (detector.vacant, [detector.store.latest("group")])


def test_a_pod_that_was_named_without_its_namespace_is_free_when_it_is_placed():
    detector = Plain()
    episode = detector.hear("/web-0", 0)
    detector.see(PodPlaced(PodRef("shop", "web-0")), 10)
    assert episode.phase == "recovered"


def test_a_heartbeat_that_does_not_cover_pods_says_nothing_of_them():
    detector = Plain()
    episode = detector.hear(POD, 0)
    detector.observe(Heartbeat(time=START + 60, covers=["events"]), at(60))
    assert episode.phase == "open"


def test_a_lone_member_that_changes_its_group_brings_its_urgency_and_its_report():
    detector = Plain()
    episode = detector.hear(POD, 0, "gated")
    assert detector.block(POD, Member(START, START + 5), "other", Report(), at(5)) is episode
    assert (episode.urgency, episode.earlier) == ("fault", {"gated": (5, Report("gated"))})


def test_an_episode_is_named_for_its_first_report_and_counts_a_member_that_returns_once():
    detector = Plain()
    episode = detector.hear(POD, 10, since=0)
    detector.hear(CLAIM, 10)
    detector.free(POD, at(20))
    detector.hear(POD, 30)
    assert (episode.key, episode.count) == (f"group@{START + 10:.3f}", 2)


def test_a_report_past_the_bound_changes_nothing_and_the_bound_is_named(monkeypatch):
    monkeypatch.setattr(store, "MOST_MEMBERS", 1)
    detector = Plain()
    episode = detector.hear(POD, 0)
    assert (detector.hear(CLAIM, 10, "no_queue"), episode.cause) == (None, "quota")
    assert detector.cluster.recent_bounds() == ["members of queue_blocked"]


def test_a_new_workload_changes_the_outline_so_that_it_is_published_at_once():
    detector = Plain()
    before = detector.judge(detector.hear(POD, 0, workload=WEB)).outline
    assert detector.judge(detector.hear(CLAIM, 0, workload=DB)).outline != before


def test_a_member_that_expires_leaves_no_vacancy():
    detector = Plain()
    episode = detector.hear(POD, 0, workload=WEB)
    episode.vacancy = WEB, START
    assert detector.release(POD, None, "expire").phase == "expired"


def test_workloads_are_named_once_and_one_alone_is_the_subject():
    bare, nameless, queue = Workload(None, "web"), Workload("shop", None), Subject("Queue", "shop", "a")
    assert named_workloads([WEB, bare, DB, nameless], "") == "2 workloads (shop/web and shop/db)"
    assert (named_workloads([bare], ""), named_workloads([nameless], "a workload")) == ("web", "a workload")
    assert [subject_of(each, queue) for each in ([WEB], [DB], [WEB, DB], [nameless])] == [
        Subject("Workload", "shop", "web"),
        Subject("StatefulSet", "shop", "db"),
        queue,
        queue,
    ]
