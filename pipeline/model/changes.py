"""What changed shortly before a problem began, as a fact and in words."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from pipeline.model.records import RecentChange
from pipeline.model.times import to_datetime


class ChangeFact(Struct):
    what: str
    time: datetime | None
    by: str | None


def change_facts(changes: Iterable[RecentChange]) -> list[ChangeFact]:
    return [ChangeFact(change.what, to_datetime(change.time), change.by) for change in changes]


def describe_change(change: RecentChange) -> str:
    moment = to_datetime(change.time)
    known = ", ".join(filter(None, (f"at {moment:%H:%M:%S} UTC" if moment else None, change.by and f"by {change.by}")))
    return f"{change.what} ({known})." if known else f"{change.what}."
