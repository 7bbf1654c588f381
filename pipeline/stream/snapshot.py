"""A partition's state, together with the offset that it is true for."""

import zlib

from msgspec import Struct

from pipeline.engine import EngineState
from pipeline.model import wire


class Snapshot(Struct):
    next_offset: int
    state: EngineState


def encode_snapshot(snapshot: Snapshot) -> bytes:
    return zlib.compress(wire.encode("snapshot", snapshot), level=1)


def decode_snapshot(data: bytes) -> Snapshot:
    try:
        return wire.decode(zlib.decompress(data), "snapshot", Snapshot)
    except zlib.error as error:
        raise wire.CorruptMessageError(f"not a snapshot: {error}") from error
