"""A recorded incident, as lines and events for a shipper to carry."""

import json
from datetime import UTC, datetime
from pathlib import Path

from tests.sources.relay.shapes import Logged

RECORDED = Path(__file__).parents[2] / "recorded"
_RECORDED_IN = 2026
_LOST_LEASE = '{:E%m%d %H:%M:%S.%f}       1 server.go:338] "Leaderelection lost"'


def log_lines(case, *, ending_at=None):
    """Each file is one run of the scheduler. A controller manager loses its lease among them, which is no matter."""
    lines = [
        Logged(datetime.strptime(f"{_RECORDED_IN}{text[1:21]}Z", "%Y%m%d %H:%M:%S.%f%z").timestamp(), text, run=run)
        for run, path in enumerate(sorted((RECORDED / case).glob("*.log")))
        for text in path.read_text().splitlines()
    ]
    if ending_at:
        lines = [_moved(line, ending_at - lines[-1].time) for line in lines]
    middle = lines[len(lines) // 2].time
    other = Logged(middle, _LOST_LEASE.format(datetime.fromtimestamp(middle, UTC)), "kube-controller-manager")
    return [*lines[: len(lines) // 2], other, *lines[len(lines) // 2 :]]


def _moved(line, seconds):
    moment = datetime.fromtimestamp(line.time + seconds, UTC)
    return line._replace(time=moment.timestamp(), text=f"{line.text[0]}{moment:%m%d %H:%M:%S.%f}{line.text[21:]}")


def events(case):
    """Each with its time."""
    items = json.loads((RECORDED / case / "events.json").read_text())["items"]
    return [(item, datetime.fromisoformat(item["eventTime"] or item["lastTimestamp"]).timestamp()) for item in items]


def outcome(diagnoses):
    """What must not depend on how the input was wrapped. Some shippers keep only milliseconds."""
    last = {each.id: each for each in sorted(diagnoses, key=lambda each: each.revision)}.values()
    return sorted(
        (each.cluster, each.kind, each.cause, str(each.subject), each.state, *(str(time)[:23] for time in times))
        for each in last
        if not each.superseded_by
        for times in [(each.started_at, each.ended_at)]
    )
