"""What `watch` keeps on disk: the workers' snapshots and diagnoses, in their formats, in one SQLite file.

A revision is written in one transaction with the state that made it, and only then shown or sent. So whenever the
process is killed, the next run repeats a revision at most, and never gives its number to other words.
"""

import logging
import sqlite3
import time
from collections.abc import Collection, Container, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from connectors.sources.live.positions import Position, decode_positions, encode_positions
from pipeline.engine import EngineState
from pipeline.fleet.stage import FleetState
from pipeline.model import wire
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.ids import fingerprint
from pipeline.stream.snapshot import StateSnapshot, decode_snapshot, encode_snapshot

_TABLES = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS snapshots (stage TEXT PRIMARY KEY, data BLOB);
    CREATE TABLE IF NOT EXISTS sources (cluster TEXT PRIMARY KEY, positions BLOB);
    CREATE TABLE IF NOT EXISTS revisions (offset INTEGER PRIMARY KEY, id TEXT, revision INTEGER, data BLOB);
    CREATE TABLE IF NOT EXISTS sinks (name TEXT PRIMARY KEY, delivered INTEGER);
    COMMIT;
"""

logger = logging.getLogger(__name__)


class Revision(NamedTuple):
    offset: int
    diagnosis: Diagnosis


class Contents(msgspec.Struct):
    clusters: EngineState = msgspec.field(default_factory=EngineState)
    # A fleet incident of an earlier run, whose state was lost, must be outdone by its next revision.
    fleet: FleetState = msgspec.field(default_factory=lambda: FleetState(revision_floor=int(time.time())))
    positions: dict[str, dict[str, Position]] = {}
    revisions: list[Revision] = []
    # By sink: the offset of the last revision that it has taken.
    delivered: dict[str, int] = {}
    last_offset: int = 0


class Journal:
    def __init__(self, path: Path | None, patience_seconds: float = 0.0) -> None:
        """With no path, nothing outlives the process. The file stays locked until it is closed."""
        self.path = path
        self._database = sqlite3.connect(path or ":memory:", timeout=patience_seconds)
        try:
            self._database.executescript(_TABLES)
        except sqlite3.Error:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    def clusters(self) -> set[str]:
        return {name for (name,) in self._database.execute("SELECT cluster FROM sources")}

    def read(self) -> Contents:
        query, found = self._database.execute, Contents()
        if snapshots := dict(query("SELECT stage, data FROM snapshots")):
            clusters = decode_snapshot(snapshots.get("clusters", b""), EngineState)
            found.clusters, found.last_offset = clusters.state, clusters.next_offset - 1
            found.fleet = decode_snapshot(snapshots.get("fleet", b""), FleetState).state
        found.positions = {name: decode_positions(data) for name, data in query("SELECT * FROM sources")}
        rows = query("SELECT offset, data FROM revisions ORDER BY offset")
        found.revisions = [Revision(offset, wire.decode_diagnosis(data)) for offset, data in rows]
        found.delivered = dict(query("SELECT name, delivered FROM sinks"))
        return found

    def write(self, contents: Contents) -> None:
        """Its revisions are added to those in the file. All else replaces what is there."""
        if self.path is None:
            return
        stages = {"clusters": contents.clusters, "fleet": contents.fleet}.items()
        snapshots = [(name, encode_snapshot(StateSnapshot(contents.last_offset + 1, each))) for name, each in stages]
        rows = [(offset, each.id, each.revision, wire.encode_diagnosis(each)) for offset, each in contents.revisions]
        with self._database:
            self._replace("snapshots", snapshots)
            self._replace("sources", ((name, encode_positions(each)) for name, each in contents.positions.items()))
            self._replace("sinks", contents.delivered.items())
            self._database.executemany("INSERT INTO revisions VALUES (?, ?, ?, ?)", rows)

    def note_delivered(self, delivered: Mapping[str, int]) -> None:
        with self._database:
            self._replace("sinks", delivered.items())

    def compact(self, delivered: int, in_use: Container[tuple[str, int]]) -> None:
        """Drops the revisions that are not in use, of each diagnosis that every sink has had up to its last."""
        rows = self._database.execute("SELECT offset, id, revision FROM revisions").fetchall()
        undelivered = {id_ for offset, id_, _ in rows if offset > delivered}
        spent = [(offset,) for offset, id_, number in rows if id_ not in undelivered and (id_, number) not in in_use]
        with self._database:
            self._database.executemany("DELETE FROM revisions WHERE offset = ?", spent)

    def _replace(self, table: str, rows: Iterable[tuple[str, object]]) -> None:
        self._database.execute(f"DELETE FROM {table}")
        self._database.executemany(f"INSERT INTO {table} VALUES (?, ?)", rows)


def open_journal(folder: Path, clusters: Collection[str], patience_seconds: float = 0.0) -> tuple[Journal, Contents]:
    """Alerts matter more than their history, so a folder that cannot be used gives a journal that keeps nothing."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = _path_for(folder, clusters)
        try:
            return _open(path, patience_seconds)
        except (sqlite3.DatabaseError, wire.WireError, msgspec.DecodeError) as error:
            if isinstance(error, sqlite3.OperationalError):
                raise
            _set_aside(path, error)
        return _open(path)
    except (OSError, sqlite3.OperationalError) as error:
        is_taken = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
        why = "another watch of these clusters uses it" if is_taken else getattr(error, "strerror", error)
        logger.warning("cannot keep state in %s: %s. Give --state-dir, or a restart loses incidents", folder, why)
        return Journal(None), Contents()


def _open(path: Path, patience_seconds: float = 0.0) -> tuple[Journal, Contents]:
    journal = Journal(path, patience_seconds)
    try:
        return journal, journal.read()
    except BaseException:
        journal.close()
        raise


def _path_for(folder: Path, clusters: Collection[str]) -> Path:
    """A file is named for its first clusters, and is kept when some are added or taken away."""
    own = folder / f"watch-{fingerprint(' '.join(sorted(clusters)), 6)}.db"
    shared: dict[Path, tuple[int, float]] = {}
    for path in folder.glob("watch-*.db"):
        try:
            written = path.stat().st_mtime
            with closing(Journal(path)) as other:
                shared[path] = len(other.clusters().intersection(clusters)), written
        except sqlite3.Error:
            continue
    return max((path for path in shared if shared[path][0]), key=shared.__getitem__, default=own)


def _set_aside(path: Path, error: Exception) -> None:
    aside = path.with_suffix(f".damaged-{int(time.time())}")
    for file in path.parent.glob(f"{path.name}*"):
        file.rename(aside.with_name(aside.name + file.name.removeprefix(path.name)))
    message = "%s cannot be read, and is set aside as %s: %s. Open problems are found again, and the history is lost"
    logger.error(message, path, aside.name, error)
