"""The invariants at the top of pipeline/stream/partition.py, with a stage that only lists what it is given."""

import asyncio

import pytest
from msgspec import Struct

from pipeline.model.policy import FleetPolicy
from pipeline.stream.partition import Partition, PartitionContext
from pipeline.stream.ports import Source, Stored
from pipeline.stream.publisher import Publisher
from pipeline.stream.snapshot import decode_snapshot
from pipeline.stream.stages import Output

SOURCE, POISON, NEVER = Source("telemetry", 0), "!", 10**6


class Letters(Struct):
    applied: str = ""


class LetterStage:
    """Each record is a letter, which is added to the state and published. The poison raises after it has been added."""

    state_type = Letters

    def __init__(self, _policy, state, _repeat_seconds):
        self.state = state or Letters()

    def decode(self, value, on_skipped):
        return value.decode()

    def apply(self, letter):
        self.state.applied += letter
        if letter == POISON:
            raise ZeroDivisionError
        return Output([letter], [])

    def standing(self):
        return Output(self.open_diagnoses(), [])

    def open_diagnoses(self):
        return list(self.state.applied)

    def note_failed(self, _letter):
        self.state.applied += "?"
        return Output(["?"], [])

    def note_unreadable(self, clusters):
        assert not clusters


class Broker:
    """The topics and the snapshot store. A write is acknowledged only while `acknowledges` is set."""

    def __init__(self, letters, snapshot_seconds):
        self.records = [Stored(offset, 0.0, letter.encode()) for offset, letter in enumerate(letters)]
        self.published, self.snapshot, self.refuses = "", None, False
        self.acknowledges, self.has_request = asyncio.Event(), asyncio.Event()
        self.acknowledges.set()
        self._snapshot_seconds = snapshot_seconds

    async def start_worker(self):
        self.publisher = Publisher(self)
        context = PartitionContext(
            stage=LetterStage,
            topics=self,
            publisher=self.publisher,
            snapshots=self,
            policy=FleetPolicy(),
            partitions=1,
            snapshot_seconds=self._snapshot_seconds,
            repeat_seconds=NEVER,
        )
        self.partition = await Partition.restore(SOURCE, context)

    async def deliver(self, *offsets, go_on=lambda: True):
        for offset in offsets:
            await self.partition.accept(self.records[offset], go_on)

    @property
    def state(self):
        return "".join(self.partition.open_diagnoses()), self.partition.next_offset

    @property
    def saved(self):
        snapshot = self.snapshot and decode_snapshot(self.snapshot, Letters)
        return snapshot and (snapshot.state.applied, snapshot.next_offset)

    async def offsets(self, _source):
        return range(len(self.records))

    async def read(self, _source, offsets):
        for record in self.records[offsets.start : offsets.stop]:
            yield record

    async def publish(self, letters, _for_fleet):
        self.has_request.set()
        await self.acknowledges.wait()
        if self.refuses:
            raise OSError("refused")
        self.published += "".join(letters)

    async def load(self, _partition):
        return self.snapshot

    async def save(self, _partition, snapshot):
        self.snapshot = snapshot


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture
def start(run):
    def start(letters, snapshot_seconds=NEVER):
        run((broker := Broker(letters, snapshot_seconds)).start_worker())
        return broker

    return start


@pytest.mark.parametrize("delivered", [(0, 1, 2, 3), (0, 1, 1, 0, 2, 3, 3), (0, 3), (3,), (2, 0, 1, 3)])
def test_each_record_is_applied_once_and_in_order_whatever_faust_delivers(run, start, delivered):
    broker = start("abcd")
    run(broker.deliver(*delivered))
    run(broker.publisher.flush())
    assert (broker.state, broker.published) == (("abcd", 4), "abcd")


@pytest.mark.parametrize("delivered", [(0, 1, 2, 3), (3,)])
def test_a_new_owner_goes_on_from_the_snapshots_offset(run, start, delivered):
    broker = start("abcd")
    run(broker.deliver(0, 1))
    run(broker.partition.save_news())
    run(broker.deliver(2))
    run(broker.start_worker())
    assert broker.state == ("ab", 2)
    run(broker.deliver(*delivered))
    assert broker.state == ("abcd", 4)


def test_an_interrupted_replay_skips_no_record(run, start):
    broker = start("abcde")
    run(broker.deliver(3, go_on=iter([True, False]).__next__))
    assert broker.state == ("a", 1)
    run(broker.deliver(4))
    assert broker.state == ("abcde", 5)


@pytest.mark.parametrize("is_sent_in_the_background", [False, True])
def test_no_snapshot_is_written_before_its_output_is_acknowledged(run, start, is_sent_in_the_background):
    async def save_while_the_broker_is_slow():
        broker.acknowledges.clear()
        if is_sent_in_the_background:
            sending = asyncio.create_task(broker.publisher.run())
            await broker.has_request.wait()
        saving = asyncio.create_task(broker.partition.save_news())
        # Nothing here waits for a clock, so a few turns of the loop take each task as far as it can go.
        for _ in range(10):
            await asyncio.sleep(0)
        assert (broker.has_request.is_set(), broker.published, broker.saved) == (True, "", None)
        broker.acknowledges.set()
        await saving
        if is_sent_in_the_background:
            sending.cancel()

    broker = start("ab")
    run(broker.deliver(0, 1))
    run(save_while_the_broker_is_slow())
    assert (broker.published, broker.saved) == ("ab", ("ab", 2))


def test_output_that_the_broker_refuses_is_published_by_the_next_owner(run, start):
    broker = start("ab", snapshot_seconds=0)
    run(broker.deliver(0))
    assert (broker.published, broker.saved) == ("a", ("a", 1))
    broker.refuses = True
    with pytest.raises(OSError, match="refused"):
        run(broker.deliver(1))
    broker.refuses = False
    run(broker.start_worker())
    run(broker.deliver(1))
    assert (broker.published, broker.saved) == ("ab", ("ab", 2))


@pytest.mark.parametrize("delivered", [(1, 2, 3, 4), (4,)])
def test_a_record_that_raises_leaves_only_the_note_of_its_failure(run, start, delivered):
    broker = start(f"ab{POISON}cd")
    run(broker.deliver(0))
    run(broker.partition.save_news())
    run(broker.deliver(*delivered))
    assert broker.state == ("ab?cd", 5)
    # The snapshot follows at once, so that the next owner does not meet the record again.
    assert (broker.saved, broker.published[-1]) == (("ab?", 3), "?")
