"""The metrics of schedwatch itself. The names are public: docs/operations.md lists them, and none is ever renamed."""

import collections
from collections.abc import Iterable

from prometheus_client import Counter, Gauge, disable_created_metrics

from pipeline.model.diagnosis import Diagnosis
from pipeline.model.records import LogText, Record
from pipeline.model.text import count_lines

disable_created_metrics()  # type: ignore[no-untyped-call]

# collect
SENT_RECORDS = Counter("schedwatch_sent_records", "Telemetry records that Kafka has acknowledged")
SENT_LINES = Counter("schedwatch_sent_lines", "Log lines in those records")
RELAYED_RECORDS = Counter("schedwatch_relayed_records", "Records read from another shipper's topic", ["topic"])
DEAD_LETTERS = Counter("schedwatch_dead_letters", "Those of them that could not be decoded", ["topic"])

# collect and watch
SOURCE_UP = Gauge("schedwatch_source_up", "Whether a live stream can be read", ["cluster", "stream"])

# process and watch
PROCESSED_RECORDS = Counter("schedwatch_processed_records", "Telemetry records given to the engine")
PROCESSED_LINES = Counter("schedwatch_processed_lines", "Log lines in those records")
UNKNOWN_LINES = Counter("schedwatch_unknown_lines", "Error lines among them that no detector knows")
OPEN_DIAGNOSES = Gauge("schedwatch_open_diagnoses", "Diagnoses that are firing", ["cluster", "kind", "severity"])

# process
LATE_LINES = Counter("schedwatch_late_lines", "Log lines that came after thresholds.late_horizon, and changed nothing")
SKIPPED_PARTS = Counter("schedwatch_skipped_parts", "Parts of records that this release cannot read")
SNAPSHOT_BYTES = Gauge("schedwatch_snapshot_bytes", "The size of the last snapshot", ["topic", "partition"])

# Whatever reads a topic
LAG = Gauge("schedwatch_lag_records", "Records in a partition that are not read yet", ["topic", "partition"])
UNREADABLE_RECORDS = Counter(
    "schedwatch_unreadable_records", "Records skipped: corrupt, too new, or fatal to the engine", ["topic"]
)

REFUSED_RECORDS = Counter("schedwatch_refused_records", "Records skipped for want of a valid signature", ["topic"])

# process, notify and watch
SET_ASIDE = Counter("schedwatch_set_aside", "Things that raised an error and were set aside", ["what"])
# increase() does not see the first count of a series that did not exist before.
for _what in ("record", "cluster", "fleet", "diagnosis"):
    SET_ASIDE.labels(_what)

# notify and watch. `sink` never holds a secret.
SINK_FAILURES = Counter("schedwatch_sink_failures", "Attempts to deliver that failed", ["sink"])
SINK_BACKLOG = Gauge("schedwatch_sink_backlog", "Revisions that wait to be delivered", ["sink"])


def lines_in(record: Record) -> int:
    return sum(count_lines(part.text) for part in record.parts if isinstance(part, LogText))


def count_processed(record: Record, unknown_errors: collections.Counter[str]) -> None:
    """Call it after the engine has applied the record. It empties the engine's tally of unknown errors."""
    PROCESSED_RECORDS.inc()
    PROCESSED_LINES.inc(lines_in(record))
    if unknown_errors:
        UNKNOWN_LINES.inc(unknown_errors.total())
        unknown_errors.clear()


def show_open(diagnoses: Iterable[Diagnosis]) -> None:
    OPEN_DIAGNOSES.clear()
    for diagnosis in diagnoses:
        OPEN_DIAGNOSES.labels(diagnosis.cluster or "", diagnosis.kind, diagnosis.severity).inc()
