"""Has Faust deliver records in batches, since passing one message along costs it more than applying a small record."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from faust.transport.utils import DefaultSchedulingStrategy
from faust.types import TP

from pipeline.stream.ports import Stored

# A batch is bounded, so that the other partitions get their turn and the agent's queue stays small.
_MOST_RECORDS, _MOST_BYTES = 100, 256 * 1024


@dataclass(eq=False, repr=False)
class FetchedRecords:
    records: list[Stored]


class Batching(DefaultSchedulingStrategy):
    """Each message is the last record of a batch, whose offset Faust commits. Its value is the Batch."""

    def iterate(self, records: Mapping[TP, list[Any]]) -> Iterator[tuple[TP, Any]]:
        return super().iterate({each: list(self._messages(fetched)) for each, fetched in records.items()})

    def _messages(self, records: list[Any]) -> Iterator[Any]:
        batch, size = FetchedRecords([]), 0
        for record in records:
            batch.records.append(Stored.of(record))
            size += len(record.value or b"")
            if len(batch.records) >= _MOST_RECORDS or size >= _MOST_BYTES or record is records[-1]:
                yield replace(record, value=batch)
                batch, size = FetchedRecords([]), 0
