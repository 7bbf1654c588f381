"""What has been read from a piece of saved input, and the count of it."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, fields
from typing import NamedTuple

from pipeline.model.records import KubernetesObject
from pipeline.model.text import counted, listing
from pipeline.model.trust import WELL_KNOWN_NAMESPACES, not_read
from pipeline.parse.fields import Json
from pipeline.parse.klog import Calendar
from pipeline.parse.packed import WholeObject
from pipeline.parse.saved.kubectl.printed import Printed

_MOST_NOTICES = 20


class ReadOptions(NamedTuple):
    """What the operator has said about reading."""

    pass_labels: Collection[str] = ()
    # Where a shipper's record names its cluster.
    cluster_field: str | None = None
    # A pod of this name is kept whole, even in a large list.
    pod_in_question: str | None = None
    trusted_namespaces: Collection[str] = WELL_KNOWN_NAMESPACES


@dataclass(frozen=True)
class Prose:
    """The text of a file that is neither log nor JSON nor YAML, and the line of the file at each offset."""

    text: str
    source: str
    line_at: Callable[[int], int]

    def where(self, offset: int, namespace: str | None = None, name: str | None = None) -> Json:
        """The fields that every object has."""
        return {"source": self.source, "line": self.line_at(offset), "namespace": namespace, "name": name}


@dataclass
class Run:
    """Log entries of one replica, in the form of LogText."""

    source: str
    text: str
    # Each entry's line in its file, or the first's if the rest follow one by one.
    lines: list[int] | int
    calendar: Calendar | None = None
    cluster: str | None = None


@dataclass
class Tally:
    files: int = 0
    lines: int = 0
    log_entries: int = 0
    events: int = 0
    objects: Counter[str] = field(default_factory=Counter)
    # Records that are well-formed, but empty or about something else.
    other_records: int = 0
    unreadable: int = 0
    notices: list[str] = field(default_factory=list)

    @property
    def understood(self) -> int:
        return self.log_entries + self.events + self.objects.total() + self.other_records

    def add(self, other: "Tally") -> None:
        for counter in fields(self):
            setattr(self, counter.name, getattr(self, counter.name) + getattr(other, counter.name))

    def refuse(self, source: str, line: int, why: str) -> None:
        self.unreadable += 1
        if self.unreadable <= _MOST_NOTICES:
            self.notices.append(f"{source}:{line}: skipped: {why}")

    def leave_out(self, namespace: str) -> None:
        if (notice := not_read(namespace)) not in self.notices and len(self.notices) < _MOST_NOTICES:
            self.notices.append(notice)

    def describe(self) -> str:
        found = [counted(self.log_entries, "log line"), counted(self.events, "event")]
        found += [counted(count, kind) for kind, count in sorted(self.objects.items())]
        skipped = f"; skipped {counted(self.unreadable, 'unreadable record')}" if self.unreadable else ""
        return f"Read {counted(self.lines, 'line')} in {counted(self.files, 'file')}: {listing(found, 12)}{skipped}."


@dataclass
class Reading:
    runs: list[Run] = field(default_factory=list)
    # Each object comes with the cluster that its record named, if any.
    objects: list[tuple[str | None, KubernetesObject]] = field(default_factory=list)
    # Every object in full, for explanations, which need more fields than a record keeps.
    whole_objects: list[tuple[str | None, WholeObject]] = field(default_factory=list)
    # kubectl's text, until it has been put together with that of the other inputs.
    printed: list[Printed] = field(default_factory=list)
    # The input was saved no earlier than this, as its nodes and Leases show.
    newest: float = 0.0
