"""When `watch` writes to its journal, and what it does while it cannot."""

import logging
import os
import sqlite3
import time
from collections.abc import Callable, Collection, Container
from math import inf
from pathlib import Path

from connectors.journal import Contents, Journal, Revision, open_journal
from pipeline.model.diagnosis import Diagnosis
from schedwatch.settings import Settings

_QUIET_SECONDS = 5.0
_COMPACT_SECONDS = 60.0
# Kubernetes gives a pod 30 s to stop.
_HANDOVER_SECONDS = 35.0
# Writing takes at most this share of the time, however large the state.
_SHARE = 0.1

logger = logging.getLogger(__name__)


def open_state(settings: Settings, clusters: Collection[str]) -> tuple[Journal, Contents]:
    """A folder that was named is meant for one `watch`, so the one that has it is about to stop."""
    if folder := settings.live.state_dir:
        return open_journal(Path(folder), clusters, _HANDOVER_SECONDS)
    usual = os.environ.get("XDG_STATE_HOME") or f"{os.environ.get('HOME', '')}/.local/state"
    return open_journal(Path(usual) / "schedwatch", clusters)


class Keeper:
    def __init__(self, journal: Journal, contents: Contents, backlog: int) -> None:
        """`contents` stays up to date, as the engine changes it in place. Its revisions are the unwritten ones."""
        self._journal, self._contents, self._backlog = journal, contents, backlog
        contents.revisions = []
        self._unpublished: list[Revision] = []
        self._written_at = self._compacted_at = self._rests_until = -inf
        self._is_failing = False

    def add(self, revised: list[Diagnosis]) -> None:
        for diagnosis in revised:
            self._contents.last_offset += 1
            self._unpublished.append(Revision(self._contents.last_offset, diagnosis))

    def write(self, delivered: dict[str, int], *, at_once: bool = False) -> list[Revision] | None:
        """Writes if that is due, and then returns the revisions that may be published."""
        contents, began = self._contents, time.monotonic()
        has_delivered, contents.delivered = delivered != contents.delivered, delivered
        is_due = began >= max(self._rests_until, self._written_at + _QUIET_SECONDS * (not self._unpublished))
        if not (is_due or at_once):
            # A position must not be ahead of the revisions in the file.
            if has_delivered and not self._is_failing:
                self._try(lambda: self._journal.note_delivered(delivered))
            return None
        written, self._unpublished = self._unpublished, []
        contents.revisions = [*contents.revisions[-self._backlog :], *written]
        if self._try(lambda: self._journal.write(contents)):
            contents.revisions = []
        self._written_at = time.monotonic()
        self._rests_until = began + (self._written_at - began) / _SHARE
        return written

    def compact(self, in_use: Callable[[], Container[tuple[str, int]]]) -> None:
        contents = self._contents
        if time.monotonic() - self._compacted_at >= _COMPACT_SECONDS and not self._is_failing:
            self._compacted_at, end = time.monotonic(), contents.last_offset - len(self._unpublished)
            # A sink that stays away is owed no more than it would be in memory.
            delivered = max(min(contents.delivered.values(), default=end), end - 2 * self._backlog)
            self._try(lambda: self._journal.compact(delivered, in_use()))

    def _try(self, write: Callable[[], None]) -> bool:
        """Alerts still go out while the disk is full."""
        try:
            write()
        except (sqlite3.Error, TypeError) as error:
            if not self._is_failing:
                logger.error("cannot write %s, so a restart now would lose incidents: %s", self._journal.path, error)
            self._is_failing = True
        else:
            self._is_failing = False
        return not self._is_failing
