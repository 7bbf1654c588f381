"""Which workloads an episode has kept waiting, and from when to when."""

from collections.abc import Container, Iterator, Mapping

from msgspec import Struct, structs

from pipeline.model.diagnosis import Wait
from pipeline.model.times import is_later, later_of, to_datetime
from pipeline.model.workloads import Workload

_MOST_WORKLOADS = 5_000
# A diagnosis must fit in one Kafka record, however long the names are.
_MOST_BYTES, _BYTES_BESIDE_A_NAME = 600_000, 90


class WaitSpan(Struct, frozen=True, array_like=True, gc=False):
    since: float
    until: float | None = None
    was_down: bool = False


# By the key of each workload.
WaitSpans = dict[str, WaitSpan]


def note_wait(
    spans: WaitSpans, workload: Workload, since: float, until: float | None, *, is_down: bool = False
) -> None:
    known = spans.get(workload.key)
    if known is None and (not workload.name or len(spans) >= _MOST_WORKLOADS):
        return
    if known:
        since = since if is_later(known.since, since) else known.since
        until = until and later_of(until, known.until or until)
    spans[workload.key] = WaitSpan(since, until, is_down or bool(known and known.was_down))


def note_all_waiting(
    spans: WaitSpans, waiting: Mapping[Workload, float], down: Container[Workload], now: float
) -> None:
    """Every other workload has stopped waiting by `now`."""
    keys = {workload.key for workload in waiting}
    spans |= {key: structs.replace(each, until=now) for key, each in spans.items() if not (each.until or key in keys)}
    for workload, since in waiting.items():
        note_wait(spans, workload, since, None, is_down=workload in down)


def as_waits(spans: WaitSpans, ended: float | None) -> Iterator[Wait]:
    size = 0
    for key, span in spans.items():
        if (size := size + len(key) + _BYTES_BESIDE_A_NAME) > _MOST_BYTES:
            return
        yield Wait(key.lstrip("/"), to_datetime(span.since), to_datetime(span.until or ended), span.was_down)
