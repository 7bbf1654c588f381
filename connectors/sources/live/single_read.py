"""A single read of a cluster: what its sources have now, in the form of saved input."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from msgspec import structs

from connectors.sources.live.collector import Assignment, Collector
from connectors.sources.live.heartbeat import OBJECT_STREAMS
from pipeline.model.records import EndOfInput, Heartbeat, LogText, Record
from pipeline.model.text import listing

_LONGEST_READ_SECONDS = 120.0


class SingleRead(NamedTuple):
    # The list is empty if nothing could be read.
    records: list[Record]
    # What could not be read, and why.
    problems: list[str]


async def read_once(assignment: Assignment) -> SingleRead:
    collector = Collector(assignment._replace(is_single_read=True))
    records: list[Record] = []
    results: asyncio.Queue[SingleRead] = asyncio.Queue()

    async def keep(record: Record) -> None:
        *parts, last = record.parts
        beat = last if isinstance(last, Heartbeat) else None
        is_last = beat is not None and collector.has_read_everything(beat) and _has_judged_leases(beat)
        records.append(structs.replace(record, collector=None, parts=parts if beat and not is_last else record.parts))
        if is_last:
            results.put_nowait(_conclude(collector, records))

    async with asyncio.TaskGroup() as tasks:
        running = tasks.create_task(collector.run(keep))
        result = None
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_READ_SECONDS):
                result = await results.get()
        result = result or _conclude(collector, records)
        running.cancel()
    return result


def _has_judged_leases(beat: Heartbeat) -> bool:
    """A Lease that looks expired is first given time to be renewed."""
    leases_settled = "leases" in beat.covers or any(fault.stream == "leases" for fault in beat.faults)
    return leases_settled or not {"events", "pods"} & set(beat.covers)


def _conclude(collector: Collector, records: list[Record]) -> SingleRead:
    feeds = collector.feeds.open
    essential = [feed for feed in feeds if feed.stream in (OBJECT_STREAMS if collector.api else ("logs",))]
    failure = collector.api.probe.error if collector.api else None
    if failure or all(feed.error for feed in essential):
        failure = failure or essential[0].error
        if not any(isinstance(part, LogText) for each in records for part in each.parts):
            return SingleRead([], [str(failure)])
    unread: dict[str, list[str]] = {}
    for feed in feeds:
        if not feed.is_current:
            unread.setdefault(str(feed.error or failure or "it took too long"), []).append(feed.what)
    problems = [f"cannot read {listing(whats)}: {reason}" for reason, whats in unread.items()]
    end = Record(cluster=collector.feeds.cluster, parts=[EndOfInput()])
    return SingleRead([*(record for record in records if record.parts), end], problems)
