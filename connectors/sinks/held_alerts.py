"""What an Alertmanager says that it has. Each answer is None if it is refused, as by a proxy that allows only POST."""

from datetime import datetime

import msgspec

from connectors.sinks.posting import Poster

LabelSet = frozenset[tuple[str, str]]


class _Listed(msgspec.Struct, rename="camel"):
    labels: dict[str, str]
    ends_at: datetime


class _AlertmanagerStatus(msgspec.Struct):
    uptime: datetime


async def held_alerts(alerts: Poster) -> dict[LabelSet, float] | None:
    """When each of schedwatch's firing alerts will lapse. Silenced and inhibited ones are included."""
    body = await alerts.get("alerts", filter='alertname=~"Schedwatch.*"')
    try:
        listed = msgspec.json.decode(body or b"", type=list[_Listed])
    except msgspec.DecodeError:
        return None
    return {frozenset(each.labels.items()): each.ends_at.timestamp() for each in listed}


async def start_time(alerts: Poster) -> float | None:
    try:
        return msgspec.json.decode(await alerts.get("status") or b"", type=_AlertmanagerStatus).uptime.timestamp()
    except msgspec.DecodeError:
        return None
