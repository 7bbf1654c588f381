"""What is stored on Kafka, as bytes: `{"version": 1, "type": ..., "body": ...}` in JSON.

Unknown fields are ignored, so adding one needs no new version.
"""

from typing import Annotated, Any, TypeVar

import msgspec
import orjson
from msgspec import Meta, Struct

from pipeline.model.diagnosis import Diagnosis
from pipeline.model.digest import Digest
from pipeline.model.profile import ClusterProfile
from pipeline.model.records import Record

VERSION = 1
_YEAR_2100 = 4_102_444_800

_Body = TypeVar("_Body", bound=Struct)


class WireError(ValueError):
    """The bytes are not a message that this release can read."""


class CorruptMessageError(WireError):
    pass


class UnknownVersionError(WireError):
    pass


class Tick(Struct, frozen=True):
    """A worker's wall clock. It travels with the telemetry, so that a replay sees the same times in the same places."""

    time: Annotated[float, Meta(gt=0, lt=_YEAR_2100)]


Telemetry = Record | Tick
FleetItem = Digest | ClusterProfile


class _Envelope(Struct):
    version: int
    type: str = ""
    body: Any = None


def encode_telemetry(message: Telemetry) -> bytes:
    return encode("tick" if isinstance(message, Tick) else "record", message)


def decode_telemetry(data: bytes | None) -> Telemetry:
    envelope = _open(data)
    return _body(envelope, "tick", Tick) if envelope.type == "tick" else _body(envelope, "record", Record)


def encode_fleet(item: FleetItem) -> bytes:
    return encode("digest" if isinstance(item, Digest) else "profile", item)


def decode_fleet(data: bytes | None) -> FleetItem | Tick:
    envelope = _open(data)
    if envelope.type == "tick":
        return _body(envelope, "tick", Tick)
    return (
        _body(envelope, "digest", Digest) if envelope.type == "digest" else _body(envelope, "profile", ClusterProfile)
    )


def encode_diagnosis(diagnosis: Diagnosis) -> bytes:
    return encode("diagnosis", diagnosis)


def decode_diagnosis(data: bytes | None) -> Diagnosis:
    return decode(data, "diagnosis", Diagnosis)


def encode(name: str, body: Struct) -> bytes:
    return orjson.dumps({"version": VERSION, "type": name, "body": msgspec.to_builtins(body, str_keys=True)})


def decode(data: bytes | None, name: str, shape: type[_Body]) -> _Body:
    return _body(_open(data), name, shape)


def _open(data: bytes | None) -> _Envelope:
    try:
        envelope = msgspec.convert(orjson.loads(data or b""), _Envelope)
    except (orjson.JSONDecodeError, msgspec.ValidationError) as error:
        raise CorruptMessageError(f"not a schedwatch message: {error}") from error
    if envelope.version != VERSION:
        raise UnknownVersionError(f"it has version {envelope.version}, and this release reads version {VERSION}")
    return envelope


def _body(envelope: _Envelope, name: str, shape: type[_Body]) -> _Body:
    if envelope.type != name:
        raise CorruptMessageError(f"expected a {name}, got {envelope.type[:40]!r}")
    try:
        return msgspec.convert(envelope.body, shape, str_keys=True)
    except msgspec.ValidationError as error:
        raise CorruptMessageError(f"not a valid {name}: {error}") from error
