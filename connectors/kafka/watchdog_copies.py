"""The watchdog is written to every partition of the diagnoses topic, and counts only once each copy has been read.

So it stops when any partition that can carry an alert is not written to, or not read.
"""

from contextlib import suppress
from typing import NamedTuple

from aiokafka import ConsumerRecord

from connectors.kafka.sending import Outgoing

# The bound is three days of watchdogs, since a reader that starts reads the partitions one after another.
_MOST_INCOMPLETE = 10_000


class WatchdogHeaders(NamedTuple):
    copies: int
    # The longest time between two repeats of an open diagnosis by a healthy worker.
    repeat_seconds: float


def copies_of(value: bytes, headers: WatchdogHeaders) -> list[Outgoing]:
    encoded = [(name, str(number).encode()) for name, number in headers._asdict().items()]
    return [Outgoing(value, "", partition, encoded) for partition in range(headers.copies)]


def headers_of(record: ConsumerRecord) -> WatchdogHeaders | None:
    """None if the record has no usable headers."""
    found = dict(record.headers)
    with suppress(KeyError, TypeError, ValueError):
        headers = WatchdogHeaders(int(found["copies"]), float(found["repeat_seconds"]))
        return headers if headers.repeat_seconds > 0 else None
    return None


class WatchdogCopies:
    def __init__(self) -> None:
        # The partitions in which each revision has been read so far.
        self._incomplete: dict[int, set[int]] = {}

    def completes(self, revision: int, partition: int, copies: int) -> bool:
        read_in = self._incomplete.setdefault(revision, set())
        read_in.add(partition)
        if len(read_in) >= copies:
            del self._incomplete[revision]
            return True
        if len(self._incomplete) > _MOST_INCOMPLETE:
            del self._incomplete[min(self._incomplete)]
        return False
