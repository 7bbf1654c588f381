"""The rows of an incident's table of changes."""

from pipeline.model.diagnosis import Diagnosis
from schedwatch.views.incidents import Incident
from schedwatch.views.story import Moment, changes_before, in_order
from schedwatch.web.board import Board, Change


def history_of(board: Board, diagnoses: list[Diagnosis], incident: Incident) -> list[Moment]:
    moments = list(changes_before(incident.diagnoses))
    for diagnosis in diagnoses:
        moments.append(Moment(diagnosis.started_at, diagnosis, "began"))
        before = None
        for change in board.changes([diagnosis]):
            # Saved input does not say when a problem reached the severity that it was found with.
            if before or change.resolution or change.time != diagnosis.started_at:
                moments.append(Moment(change.time, diagnosis, _in_words(change, before)))
            before = change
    return in_order(moments)


def _in_words(change: Change, before: Change | None) -> str:
    if change.resolution:
        return change.resolution
    if before and before.resolution:
        return f"came back, as {change.severity}"
    if before and before.cause != change.cause:
        return f"cause changed from {before.cause} to {change.cause}; {change.severity}"
    if change.alerting and not (before and before.alerting):
        return f"alerted, as {change.severity}"
    return (
        "left the alert to its cause" if before and before.severity == change.severity else f"became {change.severity}"
    )
