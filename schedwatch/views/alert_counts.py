"""What `notify --dry-run` prints."""

from connectors.sinks.tally import AlertCount
from pipeline.model.text import counted, printable

_HEADINGS = ("CLUSTER", "KIND/CAUSE", "ALERTS", "CRITICAL", "IN A FLEET INCIDENT", "STILL FIRING")


def print_alert_counts(counts: list[AlertCount], revisions: int, topic: str) -> None:
    rows = []
    for each in counts:
        names = map(printable, (each.cluster or "(fleet)", f"{each.kind}/{each.cause}"))
        figures = each.alerts, each.critical, each.in_fleet_incident, each.still_firing
        rows.append((*names, *(f"{count:,}" for count in figures)))
    widths = [max(map(len, column)) for column in zip(_HEADINGS, *rows, strict=True)]
    for row in [_HEADINGS, *rows] if rows else []:
        print("  ".join(f"{cell:{align}{width}}" for cell, align, width in zip(row, "<<>>>>", widths, strict=True)))
    total = counted(sum(each.alerts for each in counts), "alert")
    print(f"{total} would have been sent, for the {counted(revisions, 'revision')} in {topic}.")
