import random

import pytest

from connectors.kafka.sending import Outgoing
from tests.stream.harness import Stream

pytestmark = pytest.mark.kafka


def test_a_snapshot_larger_than_a_record_comes_back_whole(stream):
    large = random.Random(1).randbytes(3_000_000)
    stream.save_snapshots(b"older", large)
    assert stream.stored_snapshot() == large


def test_a_small_snapshot_is_not_mixed_with_the_chunks_of_a_larger_one(stream):
    stream.save_snapshots(bytes(2_000_000), bytes(2_000_000), b"small")
    assert stream.stored_snapshot() == b"small"


def test_a_write_cut_short_leaves_the_snapshot_before_it_even_after_compaction(stream, kafka, children):
    stream.save_snapshots(b"first", b"second", b"third")
    stream.save_snapshots(b"cut short")
    *written, _manifest = stream.read(stream.topics.snapshots)
    last_of_each_key = sorted({record.key: record for record in written}.values(), key=lambda record: record.offset)

    compacted = Stream(kafka.address, children)
    compacted.save_snapshots()
    compacted.write(compacted.topics.snapshots, [Outgoing(each.value, each.key.decode()) for each in last_of_each_key])
    assert compacted.stored_snapshot() == b"third"


def test_keys_are_reused_so_that_compaction_bounds_the_topic(stream):
    stream.save_snapshots(*(b"snapshot %d" % number for number in range(20)))
    assert {record.key for record in stream.read(stream.topics.snapshots)} == {b"a", b"a/0", b"b", b"b/0"}
