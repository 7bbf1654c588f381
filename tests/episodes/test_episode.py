"""The table of phases, and the store."""

from math import inf

import pytest

from pipeline.episodes import store as store_module
from pipeline.episodes.episode import TRANSITIONS, Episode, Member
from pipeline.episodes.store import EpisodeStore
from pipeline.model.diagnosis import Subject
from pipeline.model.kinds import Description, Finding
from pipeline.model.publication import Decision, Publication
from pipeline.model.workloads import Workload


def episode(group="a", time=10.0, **fields):
    return Episode(group=group, started=time, updated=time, **fields)


@pytest.mark.parametrize(("phase", "step"), TRANSITIONS)
def test_an_episode_has_an_end_and_a_successor_exactly_in_the_phases_that_do(phase, step):
    each = episode(phase=phase, ended=5.0, superseded_by="old")
    each.take(step, 20.0, "new")
    has_ended = step not in ("open", "vacate")
    assert (each.ended, each.is_open) == (20.0 if has_ended else None, not has_ended)
    assert each.resolution == (each.phase if has_ended else None)
    assert each.superseded_by == ("new" if step == "supersede" else None)


@pytest.mark.parametrize(
    ("steps", "phase"),
    [
        (["recover", "delete", "expire"], "recovered"),
        (["delete", "expire"], "deleted"),
        (["expire", "delete"], "deleted"),
        (["delete", "recover"], "recovered"),
        (["recover", "open", "expire"], "expired"),
        (["vacate", "open"], "open"),
    ],
)
def test_later_news_improves_an_end_and_takes_no_recovery_back(steps, phase):
    each = episode()
    for step in steps:
        each.take(step)
    assert (each.phase, each.ended) == (phase, None if phase == "open" else each.updated)


def test_only_an_open_episode_can_be_vacated():
    with pytest.raises(KeyError):
        episode(phase="deleted").take("vacate")


@pytest.fixture
def full():
    return []


@pytest.fixture
def store(full):
    return EpisodeStore({}, 10, full.append)


def review(store, now, deadline=inf):
    due = store.take_due(now)
    for each in due:
        store.note_reviewed(each, deadline)
    return [each.group for each in due]


def test_an_episode_is_due_when_it_has_changed_or_its_deadline_has_come(store):
    first = store.add(episode("a"))
    assert review(store, 10, deadline=40) == ["a"]
    store.add(episode("b"))
    assert review(store, 11, deadline=50) == ["b"]
    assert [review(store, now) for now in (39, 40, 49, 50, 99)] == [[], ["a"], [], ["b"], []]
    store.touch(first)
    assert review(store, 100, deadline=110) == ["a"]
    store.forget(first)
    assert review(store, 120) == []


def test_each_urgency_has_room_of_its_own(store, full):
    for urgency, room in (("harmless", 10), ("fault", 10), ("critical", 1)):
        added = [store.add(episode(f"{urgency} {index}", urgency=urgency)) for index in range(12)]
        assert sum(each is not None for each in added) == room
    assert set(full) == {"episodes"}


def test_the_oldest_ended_episodes_make_room_and_open_ones_never_do(store, full):
    kept = store.add(episode("open", 1.0))
    for index in range(15):
        each = store.add(episode(f"g{index}", 100.0 - index))
        each.take("recover")
        store.note_ended(each)
    assert [each.group for each in store.evicted] == ["g9", "g10", "g11", "g12", "g13"]
    assert (len(store.episodes), store.latest("open"), store.latest("g9"), full) == (11, kept, None, [])


def test_members_are_bounded_by_urgency_and_an_episode_always_has_its_first(store, full, monkeypatch):
    monkeypatch.setattr(store_module, "MOST_MEMBERS", 3)
    queue, other, fault = (
        store.add(episode(name, urgency=urgency))
        for name, urgency in zip("abc", ("harmless", "harmless", "fault"), strict=True)
    )
    assert [store.join(queue, f"q{index}", Member(1, 1)) for index in range(4)] == [True, True, True, False]
    assert [store.join(other, f"o{index}", Member(1, 1)) for index in range(2)] == [True, False]
    assert all(store.join(fault, f"f{index}", Member(1, 1)) for index in range(3))
    assert (store.join(queue, "q0", Member(2, 2)), full) == (True, ["members", "members"])
    store.leave("q0")
    store.forget(other)
    assert [store.join(queue, f"n{index}", Member(1, 1)) for index in range(2)] == [True, False]


def test_an_episode_keeps_its_latest_workloads(store, monkeypatch):
    monkeypatch.setattr(store_module, "_MOST_WORKLOADS", 2)
    each = store.add(episode())
    for name in "aabc":
        store.add_workload(each, Workload("shop", name))
    assert (list(store.workload_keys()), store.with_workload("shop/c")) == (["shop/b", "shop/c"], [each])


def test_an_end_that_is_worked_out_afresh_can_move_and_be_taken_back():
    each, ends = episode(), []
    for time in (30.0, 20.0, None):
        each.end_at(time)
        ends.append((each.phase, each.ended))
    assert ends == [("recovered", 30.0), ("recovered", 20.0), ("open", None)]


def published(ended):
    return Publication(
        1, Finding("c", "info", Subject(), ended=ended), Description("", 0, []), Decision("info"), "info", 0
    )


def test_a_new_store_finds_its_members_and_reviews_all_but_what_was_published_as_ended(full, monkeypatch):
    monkeypatch.setattr(store_module, "MOST_MEMBERS", 3)
    episodes = [
        episode("open", members={"p": Member(1, 1)}, publication=published(9.0)),
        episode("out", ended=9.0, publication=published(9.0)),
        episode("unpublished", ended=9.0, members={"q": Member(1, 1)}),
        episode("yet to end", ended=9.0, publication=published(None)),
    ]
    for each in episodes:
        each.key = each.group
    store = EpisodeStore({each.key: each for each in episodes}, 10, full.append)
    assert (review(store, 0), store.by_member["p"].key) == (["open", "unpublished", "yet to end"], "open")
    assert [store.join(episodes[0], key, Member(1, 1)) for key in "rs"] == [True, False]


def test_an_episode_that_is_added_again_is_the_one_that_was_there(store):
    first = store.add(episode(), 12.0)
    review(store, 12)
    assert (store.add(episode(time=12.0)) is first, first.key, review(store, 13)) == (True, "a@12.000", ["a"])


def test_a_change_of_a_workload_touches_its_open_episodes_alone(store):
    for name, step in (("web", "open"), ("api", "open"), ("web", "recover")):
        store.add_workload(each := store.add(episode(f"{name} {step}")), Workload("shop", name))
        each.take(step)
    review(store, 10, deadline=20)
    store.drop_workload(each, Workload("shop", "absent"))
    store.touch_open("shop/web")
    assert review(store, 11, deadline=20) == ["web open"]
    assert review(store, 20) == ["api open", "web open"]
    store.touch_open()
    assert review(store, 21) == ["api open", "web open"]


def test_a_place_is_taken_while_its_episode_is_open_however_that_changes(full):
    store = EpisodeStore({}, 1, full.append)
    each, taken = store.add(episode()), []
    for step in ("recover", "open", "recover"):
        each.take(step)
        store.touch(each)
        store.note_reviewed(each, inf)
        taken.append(store.is_any_open)
    assert store.take_due(0) == []
    store.join(each, "p", Member(1, 1))
    assert (taken, each.phase, store.add(episode("b"))) == ([False, True, False], "open", None)
    store.note_ended(each)
    assert not store.is_any_open
    store.regroup(each, "c", "fault")
    store.forget(each)
    assert (store.is_any_open, store.episodes) == (False, {})


def test_system_critical_work_has_a_tenth_of_the_members(store, monkeypatch):
    monkeypatch.setattr(store_module, "MOST_MEMBERS", 20)
    each = store.add(episode(urgency="critical"))
    assert [store.join(each, key, Member(1, 1)) for key in "pqr"] == [True, True, False]
