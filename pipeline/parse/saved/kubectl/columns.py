"""Tables whose cells are known only by the column that they are in, since some may be empty."""

import re
from collections.abc import Iterator

from pipeline.model.patterns import lazy_pattern
from pipeline.parse.fields import count_of
from pipeline.parse.saved.event_rows import AGE, seconds_of
from pipeline.parse.saved.kubectl import storage
from pipeline.parse.saved.kubectl.fields import Fields
from pipeline.parse.saved.kubectl.printed import Printed
from pipeline.parse.saved.reading import Prose

_TABLE = lazy_pattern(
    r"^( {0,40}(?:NAMESPACE {2,80})?NAME {2,300}[A-Z].{0,600})((?:\n {0,40}[a-z0-9].*)+)", re.MULTILINE
)
_HEADING = lazy_pattern(r"\S+(?: \S+)*")
_NAME = lazy_pattern(r"(?:[a-z.0-9]+/)?([a-z0-9][a-z0-9.-]{0,252})( \(default\))?")
# Each kind's table begins with these headings.
_KINDS = {
    "STATUS,VOLUME,CAPACITY": "PersistentVolumeClaim",
    "CAPACITY,ACCESS MODES,RECLAIM POLICY": "PersistentVolume",
    "PROVISIONER,RECLAIMPOLICY,VOLUMEBINDINGMODE": "StorageClass",
    "READY,UP-TO-DATE,AVAILABLE": "Deployment",
    "DESIRED,CURRENT,READY,UP-TO-DATE,AVAILABLE": "DaemonSet",
    "READY,AGE": "StatefulSet",
}
# The key of each field in a description, where the heading has other capitals.
_KEYS = {key.upper(): key for key in ("StorageClass", "VolumeMode", "VolumeBindingMode")}
_READERS = {
    "PersistentVolumeClaim": storage.read_claim,
    "PersistentVolume": storage.read_volume,
    "StorageClass": storage.read_storage_class,
}


def read_columns(prose: Prose) -> Iterator[tuple[int, Printed]]:
    """Each row, with its offset."""
    for table in _TABLE.finditer(prose.text):
        headings = list(_HEADING.finditer(table[1]))
        after_name = ",".join(heading[0] for heading in headings).partition("NAME,")[2]
        if not (kind := next((kind for start, kind in _KINDS.items() if after_name.startswith(start)), None)):
            continue
        offset, ends = table.start(2) + 1, [*(heading.start() for heading in headings[1:]), None]
        for line in table[2][1:].split("\n"):
            cells = {each[0]: line[each.start() : end].strip() for each, end in zip(headings, ends, strict=True)}
            # A row that is out of line with its header has no age in that column.
            if (name := _NAME.fullmatch(cells["NAME"])) and re.fullmatch(AGE, cells.get("AGE", "")):
                where = prose.source, prose.line_at(offset), cells.get("NAMESPACE") or None, name[1]
                row = Printed(kind, *where, age=seconds_of(cells["AGE"]), is_inferred=kind in _READERS)
                _read_row(row, cells, is_default=bool(name[2]))
                yield offset, row
            offset += len(line) + 1


def _read_row(row: Printed, cells: dict[str, str], *, is_default: bool) -> None:
    if read := _READERS.get(row.kind):
        fields = Fields({_KEYS.get(heading, heading.title()): cell for heading, cell in cells.items()})
        read(row, Fields(fields, IsDefaultClass="Yes" if is_default else "No"))
    elif row.kind == "DaemonSet":
        names = {"desiredNumberScheduled": "DESIRED", "currentNumberScheduled": "CURRENT"}
        names |= {"updatedNumberScheduled": "UP-TO-DATE", "numberAvailable": "AVAILABLE"}
        row.item = {"status": {name: count_of(cells[heading]) for name, heading in names.items()}}
    elif "/" in cells["READY"]:
        ready, _, desired = cells["READY"].partition("/")
        row.item = {"spec": {"replicas": count_of(desired)}}
        row.item["status"] = {"availableReplicas": count_of(cells.get("AVAILABLE", ready))}
