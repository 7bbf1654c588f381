"""How far each source has been delivered, kept in a file so that a restart can go on from there."""

import logging
import time
from pathlib import Path

import msgspec
from msgspec import Struct

VERSION = 1
_SAVE_SECONDS = 2.0
# A pod that is deleted while no collector runs leaves its position behind.
_MOST_POSITIONS = 1_000

logger = logging.getLogger(__name__)


class Numbering(Struct, frozen=True):
    """The `origin` and `position` of a log's next LogText."""

    origin: str
    entries: int


class EventsPosition(Struct, frozen=True, tag="events"):
    resource_version: str
    time: float


class ContainerPosition(Struct, frozen=True, tag="container"):
    # The runtime's timestamp of the last line, and how many lines in a row had it.
    stamp: str
    repeats: int
    numbering: Numbering


class FilePosition(Struct, frozen=True, tag="file"):
    """A file is recognised by its first bytes, which stay the same when it is renamed or copied."""

    source: str
    head_size: int
    head_digest: str
    offset: int
    numbering: Numbering


class NodesPosition(Struct, frozen=True, tag="nodes"):
    """The nodes as they were at this time. A deleted node is known from nowhere else."""

    time: float
    # A list of RememberedNode, as compressed JSON. The file is written often, and the nodes change rarely.
    packed: bytes


Position = EventsPosition | ContainerPosition | FilePosition | NodesPosition


class _Version(Struct):
    version: int


class _Saved(_Version):
    positions: dict[str, Position]


class Positions:
    """With no path, nothing is kept. Losing the file only makes the sources repeat themselves."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self.delivered = _load(path) if path else {}
        self._is_saved = True
        self._is_failing = False
        self._saved_at = 0.0

    def advance(self, changes: dict[str, Position | None]) -> None:
        """Call it only once everything before these positions has been delivered. None forgets one."""
        for key, position in changes.items():
            self.delivered.pop(key, None)
            if position:
                self.delivered[key] = position
            self._is_saved = False
        while len(self.delivered) > _MOST_POSITIONS:
            del self.delivered[next(iter(self.delivered))]
        if time.monotonic() - self._saved_at >= _SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        if self._is_saved or not self._path:
            return
        self._saved_at = time.monotonic()
        partial = self._path.with_suffix(".partial")
        try:
            partial.write_bytes(encode_positions(self.delivered))
            partial.replace(self._path)
        except OSError as error:
            if not self._is_failing:
                logger.warning("cannot save %s, so a restart will repeat more: %s", self._path, error.strerror)
            self._is_failing = True
        else:
            self._is_saved, self._is_failing = True, False


def encode_positions(positions: dict[str, Position]) -> bytes:
    return msgspec.json.encode(_Saved(VERSION, positions))


def decode_positions(data: bytes) -> dict[str, Position]:
    if (version := msgspec.json.decode(data, type=_Version).version) != VERSION:
        raise msgspec.DecodeError(f"it has version {version}, and this release reads version {VERSION}")
    return msgspec.json.decode(data, type=_Saved).positions


def _load(path: Path) -> dict[str, Position]:
    try:
        return decode_positions(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, msgspec.DecodeError) as error:
        logger.warning("ignoring %s, so sources start from their beginning: %s", path, error)
        return {}
