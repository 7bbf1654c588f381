"""A diagnosis that no worker repeats any more. Times are in seconds, and the workers repeat every 300."""

from connectors.kafka.latest_revisions import LatestRevisions
from tests.stream.samples import diagnosis


class Topic:
    def __init__(self):
        self._revisions = LatestRevisions(memory_seconds=86_400)
        self.now, self.passed_on = 1_800_000_000, []

    def store(self, *stored):
        self.passed_on += filter(None, (self._revisions.take(each, self.now) for each in stored))

    def work(self, seconds, *repeated, watchdog_every=30):
        for elapsed in range(watchdog_every, seconds + 1, watchdog_every):
            self.now += watchdog_every
            if elapsed % 300 == 0:
                self.store(*repeated)
            self.passed_on += self._revisions.lapse(self.now, 300)

    def history(self, id):
        return [(each.revision, each.resolution or each.state) for each in self.passed_on if each.id == id]


def test_what_is_not_repeated_expires_after_three_repeats_and_what_is_stays():
    topic = Topic()
    topic.store(diagnosis("forgotten", 4), diagnosis("kept"), diagnosis("over", 2, "resolved"))
    topic.work(900, diagnosis("kept"))
    assert topic.history("forgotten") == [(4, "firing")]
    topic.work(6000, diagnosis("kept"))
    assert topic.history("forgotten") == [(4, "firing"), (5, "expired")]
    assert not topic.passed_on[-1].alerting
    assert (topic.history("kept"), topic.history("over")) == ([(1, "firing")], [(2, "recovered")])


def test_time_without_a_watchdog_does_not_count():
    topic = Topic()
    topic.store(diagnosis())
    topic.work(600)
    topic.work(3 * 86_400, watchdog_every=3600)
    topic.store(diagnosis("another"))
    topic.work(270)
    assert topic.history("one") == [(1, "firing")]
    topic.work(90)
    assert topic.history("one") == [(1, "firing"), (2, "expired")]


def test_a_backlog_of_watchdogs_that_is_published_at_once_does_not_count():
    topic = Topic()
    topic.store(diagnosis())
    topic.work(100, watchdog_every=1)
    assert topic.history("one") == [(1, "firing")]


def test_one_that_is_repeated_after_all_fires_again_and_can_end():
    topic = Topic()
    topic.store(diagnosis(revision=4))
    topic.work(1200)
    topic.store(diagnosis(revision=4), diagnosis(revision=4), diagnosis(revision=5, state="resolved"))
    assert topic.history("one") == [(4, "firing"), (5, "expired"), (6, "firing"), (7, "recovered")]


def test_one_that_new_workers_find_again_under_a_lower_revision_never_stops_firing():
    topic = Topic()
    topic.store(diagnosis(revision=9))
    topic.work(3000, diagnosis(revision=1))
    topic.store(diagnosis(revision=2, state="resolved"))
    assert topic.history("one") == [(9, "firing"), (10, "firing"), (11, "recovered")]


def test_a_replayed_old_revision_keeps_nothing_alive():
    topic = Topic()
    topic.store(diagnosis(revision=9), diagnosis(revision=1))
    topic.work(1200)
    assert topic.history("one") == [(9, "firing"), (10, "expired")]


def test_a_replay_of_what_has_ended_is_left_out_until_the_telemetry_has_expired():
    topic, ids = Topic(), [str(number) for number in range(20_000)]
    history = [each for id in ids for each in (diagnosis(id), diagnosis(id, 2, "resolved"))]
    topic.store(*history)
    topic.now += 86_000
    topic.store(*history, diagnosis("7", 3), diagnosis("huge", 2**64 - 1, "resolved"), diagnosis("huge"))
    assert [each.id for each in topic.passed_on[len(history) :]] == ["7", "huge"]

    topic.now += 87_000
    topic.store(*(diagnosis(f"later {id}", 2, "resolved") for id in ids), diagnosis("8"))
    assert topic.passed_on[-1] == diagnosis("8")
