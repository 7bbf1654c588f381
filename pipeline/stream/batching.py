"""Has Faust deliver records in batches, since passing one message along costs it more than applying a small record."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from faust.transport.utils import DefaultSchedulingStrategy
from faust.types import TP

from pipeline.stream.ports import Stored

# So that the other partitions get their turn, and the agent's queue stays small.
_MOST_RECORDS, _MOST_BYTES = 100, 256 * 1024


class Batching(DefaultSchedulingStrategy):
    """Each message is the last record of a batch, whose offset Faust commits. Its value is the list of them all."""

    def iterate(self, records: Mapping[TP, list[Any]]) -> Iterator[tuple[TP, Any]]:
        return super().iterate({partition: list(_batches(fetched)) for partition, fetched in records.items()})


def _batches(records: list[Any]) -> Iterator[Any]:
    batch: list[Stored] = []
    size = 0
    for record in records:
        batch.append(Stored(record.offset, record.timestamp / 1000, record.value))
        size += len(record.value or b"")
        if len(batch) >= _MOST_RECORDS or size >= _MOST_BYTES or record is records[-1]:
            yield replace(record, value=batch)
            batch, size = [], 0
