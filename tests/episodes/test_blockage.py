"""An episode's counts, causes and last words."""

import pytest

from pipeline.episodes import blockage as blockage_module
from pipeline.episodes.blockage import Blockage, is_pod_key, member_key
from pipeline.episodes.episode import Member, label_of
from pipeline.model.times import UNDATED_NOW
from pipeline.model.workloads import PodRef, Workload

T = 1_800_000_000.0


def blockage(**fields):
    return Blockage(**{"started": T, "updated": T, "report": "first", "cause": "a"} | fields)


def test_a_cause_that_comes_back_adds_up_and_a_time_that_cannot_be_compared_adds_nothing():
    episode = blockage()
    for cause, time in (("b", T + 40), ("a", T + 90), ("a", T + 95)):
        episode.take_report(cause, f"{cause} at {time - T:.0f}", time)
    assert episode.causes_until(T + 110) == {"b": (50, "b at 40"), "a": (60, "a at 95")}
    assert [episode.causes_until(time)["a"][0] for time in (T + 80, UNDATED_NOW)] == [40, 40]


@pytest.mark.parametrize(("end", "cause"), [(79, "a"), (80, "b")])
def test_it_is_filed_under_its_latest_cause_until_it_ends_and_on_a_tie(end, cause):
    episode = blockage(updated=T + end)
    episode.take_report("b", "second", T + 40)
    assert episode.filed_as == ("b", "second")
    episode.take("recover")
    assert episode.filed_as[0] == cause


def test_each_member_is_counted_once_and_some_are_named(monkeypatch):
    monkeypatch.setattr(blockage_module, "_MOST_NAMES", 2)
    monkeypatch.setattr(blockage_module, "_MOST_FORMER_MEMBERS", 1)
    episode = blockage()
    for key, since in (("x", T + 5), ("y", T - 5), ("z", T)):
        episode.count_in(key, Member(since, since), key, is_new=True)
    episode.count_in("x", Member(T, T), "x", is_new=False)
    episode.count_out("x", T + 9)
    episode.count_out("y", T + 8)
    assert (list(episode.former_members), episode.updated) == (["x"], T + 9)
    episode.count_in("x", Member(T, T), "x", is_new=True)
    assert (episode.count, episode.names, episode.started, episode.former_members) == (3, ["x", "y"], T - 5, {})


def test_its_workloads_are_those_that_wait_and_at_last_all_that_did():
    web, api = Workload("shop", "web", "Job"), Workload("shop", "api")
    episode = blockage(workloads={label_of(each): each for each in (web, api)})
    assert (list(episode.workloads), episode.waiting_workloads()) == (["Job shop/web", " shop/api"], [web, api])
    episode.members = {"p": Member(T, T, workload=api), "q": Member(T, T)}
    assert episode.waiting_workloads() == [api]


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("open", ""),
        ("recover", " Mended."),
        ("expire", " It was not heard of again."),
        ("delete", " Nothing waits for it any more."),
    ],
)
def test_its_last_sentence_says_how_it_ended(step, words):
    (episode := blockage()).take(step)
    assert episode.ending("Mended.") == words


def test_a_pods_key_is_told_from_any_other_whatever_stands_in_for_its_name():
    pod = PodRef("shop", None, "line 3 of a/b")
    assert [is_pod_key(member_key(kind, pod)) for kind in ("Pod", "Workload")] == [True, False]
