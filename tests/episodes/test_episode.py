"""The table of phases, and the store."""

from math import inf

import pytest

from pipeline.episodes import store as store_module
from pipeline.episodes.episode import TRANSITIONS, Episode, Member
from pipeline.episodes.store import EpisodeStore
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
