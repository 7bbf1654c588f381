"""Log files on the node, through rotation and truncation. They can be read while the API server is down."""

import asyncio
import glob
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import BinaryIO

from connectors.sources.kubernetes.errors import DeniedError
from connectors.sources.live.entries import as_log_text
from connectors.sources.live.feed import Feeds
from connectors.sources.live.file_lines import take_lines, with_times
from connectors.sources.live.positions import FilePosition, Numbering
from connectors.tasks import run_until_one_ends
from pipeline.model.records import LogText
from pipeline.model.times import HOUR
from pipeline.parse.components import component_of
from pipeline.parse.klog import Calendar

_POLL_SECONDS = 0.25
_CHUNK = 256 << 10
_HEAD = 1024
# Of a file that was there before the collector first ran, only this much of the end is read.
_LONGEST_HISTORY = 32 << 20
# A writer goes on using a renamed file until it is told to reopen it.
_LINGER_SECONDS = 10.0
_POD_LOG = re.compile(r"/([a-z0-9-]+)_([a-z0-9.-]+)_[0-9a-f-]+/[^/]+/\d+\.log[^/]*$")
_COMPRESSED = (".gz", ".zst", ".xz", ".bz2", ".tmp")
_OPENING_SECONDS = 1.0
# A deleted file takes up room on the node's disk for as long as it is open.
_MOST_UNLINKED_FILES = 10
_KEY = "file "


@dataclass
class _Log:
    source: str
    file: BinaryIO | None = None
    # The position is None until some of the file has been read.
    position: FilePosition | None = None
    start: int = 0
    # Two monotonic times: when the file was last found or grew, and when it was last read to its end.
    alive_at: float = 0.0
    finished_at: float | None = None
    is_given_up: bool = False

    def is_in(self, file: BinaryIO) -> bool:
        known = self.position
        if known is None:
            return self.file is not None and os.path.sameopenfile(self.file.fileno(), file.fileno())
        is_long_enough = os.fstat(file.fileno()).st_size >= known.offset
        return is_long_enough and _digest(file, known.head_size) == known.head_digest


class LogFiles:
    def __init__(self, feeds: Feeds, patterns: list[str], prefix: str, zone: str) -> None:
        """`prefix` tells this node's files from those of the same path on another."""
        self._feed = feeds.add("log files", "logs")
        self._patterns = patterns
        self._prefix = prefix
        self._zone = zone
        saved = [position for position in feeds.saved.values() if isinstance(position, FilePosition)]
        self._logs = [_Log(position.source, position=position) for position in saved]
        self._is_first_run = not saved

    async def run(self) -> None:
        try:
            await run_until_one_ends(self._keep_polling(), self._open_files_while_waiting())
        finally:
            for log in self._logs:
                if log.file:
                    log.file.close()

    async def _keep_polling(self) -> None:
        while True:
            await self._poll()
            await asyncio.sleep(_POLL_SECONDS)

    async def _open_files_while_waiting(self) -> None:
        """Opens new files while Kafka is away. An open file can still be read after it has been rotated away."""
        while True:
            await asyncio.sleep(_OPENING_SECONDS)
            if not self._feed.is_waiting:
                continue
            self._find_files()
            unlinked = [log for log in self._logs if log.file and not log.position and _is_unlinked(log.file)]
            for log in unlinked[:-_MOST_UNLINKED_FILES]:
                assert log.file
                # The next poll reports the loss.
                log.file.close()
                log.file, log.is_given_up = None, True

    async def _poll(self) -> None:
        # Reading can wait for as long as Kafka is away.
        began = time.monotonic()
        for log in self._logs:
            # The file was truncated. If it was copied first, the copy is found next.
            if log.file and not log.is_in(log.file):
                log.file.close()
                log.file = None
        problem = self._find_files()
        self._is_first_run = False
        for log in list(self._logs):
            try:
                while log.file and await self._read(log, log.file):
                    pass
            except OSError as error:
                problem = f"cannot read {log.source}: {error.strerror}"
            if not log.file or began - log.alive_at > _LINGER_SECONDS:
                await self._forget(log)
        if problem:
            self._feed.fail(DeniedError(problem))
        else:
            self._feed.caught_up()

    def _find_files(self) -> str | None:
        """Returns what is wrong, if anything is."""
        problem, found = None, []
        for path, named in self._candidates():
            try:
                if path.is_file():
                    found.append((path.stat().st_mtime, path != named, path, named))
            except OSError as error:
                problem = f"cannot read {path}: {error.strerror}"
        for modified, is_rotated, path, named in sorted(found):
            try:
                self._adopt(path, named, is_wanted=not is_rotated or time.time() - modified < HOUR)
            except FileNotFoundError:
                continue
            except OSError as error:
                problem = problem if is_rotated else f"cannot read {path}: {error.strerror}"
        return problem if found or problem else f"no readable file matches {', '.join(self._patterns)}"

    def _candidates(self) -> Iterator[tuple[Path, Path]]:
        """Pairs of a file and the matching name that it had. The file is that match or a rotated copy of it."""
        for pattern in self._patterns:
            for name in glob.iglob(pattern, recursive=True):  # noqa: PTH207 (Path.glob takes no absolute pattern)
                named = Path(name)
                for path in (named, *named.parent.glob(glob.escape(named.name) + "[.-][0-9]*")):
                    if path.suffix not in _COMPRESSED:
                        yield path, named

    def _adopt(self, path: Path, named: Path, *, is_wanted: bool) -> None:
        file = path.open("rb", buffering=0)
        size = os.fstat(file.fileno()).st_size
        log = next((log for log in self._logs if log.is_in(file)), None)
        # A copy that is still being made is shorter than what has been read of its original.
        is_partial_copy = path != named and any(
            other.position and _digest(file, other.position.head_size) == other.position.head_digest
            for other in self._logs
        )
        if log is None and is_wanted and size and not is_partial_copy:
            start = max(size - _LONGEST_HISTORY, 0) if self._is_first_run else 0
            self._logs.append(log := _Log(self._source_of(named), start=start))
        if log:
            log.alive_at = time.monotonic()
        if log and not log.file:
            log.file = file
        else:
            file.close()

    def _source_of(self, path: Path) -> str:
        pod = _POD_LOG.search(str(path)) or _POD_LOG.search(str(path.resolve()))
        return f"{pod[1]}/{pod[2]}" if pod else f"{self._prefix}{path}"

    async def _read(self, log: _Log, file: BinaryIO) -> bool:
        """Ships the next whole entries, and says whether there were any."""
        before = log.position
        offset = before.offset if before else log.start
        chunk = os.pread(file.fileno(), _CHUNK, offset)
        lines, size, plain = take_lines(chunk, is_full=len(chunk) == _CHUNK, may_skip=before is not None)
        if not log.is_in(file):
            return False
        if not size:
            log.finished_at = time.monotonic()
            return False
        calendar = Calendar(os.fstat(file.fileno()).st_mtime, self._zone)
        lines = with_times([line for line in lines if line.text or line.is_logged], calendar)
        if offset and not before:
            # The read began in the middle of a line.
            del lines[:1]
        texts: list[LogText] = []
        numbering: Numbering | None = before.numbering if before and before.numbering.origin else None
        if lines:
            component = component_of(log.source, chunk[:8192].decode(errors="replace"))
            text, numbering = as_log_text(lines, log.source, component, numbering, calendar, plain)
            texts.append(text)
        head = min(offset + size, _HEAD)
        log.position = FilePosition(log.source, head, _digest(file, head), offset + size, numbering or Numbering("", 0))
        log.alive_at, log.finished_at = time.monotonic(), None
        await self._feed.put(texts, {_KEY + numbering.origin: log.position} if numbering else {})
        # Other sources get their turn between chunks.
        await asyncio.sleep(0)
        return True

    async def _forget(self, log: _Log) -> None:
        was_followed = log.finished_at is not None and time.monotonic() - log.finished_at < _LINGER_SECONDS
        later = self._logs[self._logs.index(log) + 1 :]
        # A file that had a successor already when it was last read was complete.
        was_complete = any(other.source == log.source and other.alive_at <= log.alive_at for other in later)
        if log.file:
            log.file.close()
        elif log.is_given_up or not (was_followed or was_complete):
            self._feed.lose(time.time(), f"{log.source} was rotated away before its end had been read")
        self._logs.remove(log)
        if log.position:
            await self._feed.put([], {_KEY + log.position.numbering.origin: None})


def _is_unlinked(file: BinaryIO) -> bool:
    return os.fstat(file.fileno()).st_nlink == 0


def _digest(file: BinaryIO, size: int) -> str:
    return blake2b(os.pread(file.fileno(), size, 0), digest_size=12).hexdigest()
