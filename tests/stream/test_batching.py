"""What Faust is handed in place of single records."""

from aiokafka import ConsumerRecord
from faust.types import TP

from pipeline.stream.batching import Batching
from pipeline.stream.ports import Stored

BUSY, QUIET = TP("telemetry", 0), TP("telemetry", 1)


def fetched(partition, values):
    return [
        ConsumerRecord(*partition, offset, 1000 * offset, 1, b"key", value, None, 3, len(value or b""), ())
        for offset, value in enumerate(values)
    ]


def test_every_record_comes_once_and_in_order_under_the_offset_of_its_batchs_last():
    values = [b"a"] * 250 + [None] + [b"b" * 200_000] * 5 + [b"c"]
    messages = [message for _, message in Batching().iterate({BUSY: fetched(BUSY, values)})]
    expected = [Stored(offset, offset, value, b"key") for offset, value in enumerate(values)]
    assert [record for each in messages for record in each.value.records] == expected
    assert [each.offset for each in messages] == [each.value.records[-1].offset for each in messages]
    assert [len(each.value.records) for each in messages] == [100, 100, 53, 2, 2]


def test_a_backlog_does_not_keep_another_partition_waiting():
    records = {BUSY: fetched(BUSY, [b"a"] * 1000), QUIET: fetched(QUIET, [b"a"])}
    assert [partition for partition, _ in Batching().iterate(records)].index(QUIET) == 1
