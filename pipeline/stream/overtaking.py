"""Which records may be applied before their turn, so that one cluster's burst does not delay its partition's others.

Between two ticks, what a known cluster's records bring about depends on no other cluster. So the results are the same
as those of a replay, which takes every record in its turn.
"""

from collections.abc import Callable, Iterable, Iterator

from pipeline.model.wire import Sender, sender_of
from pipeline.stream.ports import Stored

# A larger record is likely to be part of a burst itself.
_MOST_BYTES = 64 * 1024


class Overtaking:
    def __init__(self) -> None:
        # The offsets, from the partition's next one on, that have been applied.
        self.applied: set[int] = set()
        self._senders: dict[int, Sender | None] = {}

    def choose(self, slow: Stored, waiting: Iterable[Stored], is_known: Callable[[Sender], bool]) -> Iterator[Stored]:
        """Of the records after one that was slow, those to apply now. Each cluster's stay in their order."""
        self._senders = {offset: sender for offset, sender in self._senders.items() if offset >= slow.offset}
        held = {sender.cluster} if (sender := self._sender_of(slow)) else set()
        for offset, record in enumerate(waiting, slow.offset + 1):
            # A tick concerns every cluster, and so may a record that is missing or unreadable.
            if record.offset != offset or not (sender := self._sender_of(record)):
                return
            if offset in self.applied or sender.cluster in held:
                continue
            if len(record.value or b"") <= _MOST_BYTES and is_known(sender):
                yield record
            else:
                held.add(sender.cluster)

    def _sender_of(self, record: Stored) -> Sender | None:
        if record.offset not in self._senders:
            self._senders[record.offset] = sender_of(record.value)
        return self._senders[record.offset]
