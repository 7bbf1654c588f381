"""What is stored on Kafka, as bytes: `{"version": 1, "type": ..., "body": ...}` in JSON.

Unknown fields are ignored and unknown parts of a record are skipped, so adding either needs no new version.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import msgspec
import orjson
from msgspec import Meta, Struct

from pipeline.model.diagnosis import Diagnosis
from pipeline.model.digest import ClusterProfile, Digest
from pipeline.model.json_text import parse_json
from pipeline.model.records import Part, Record, SourceFault, Stream
from pipeline.model.wait_figures import WaitReport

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
FleetItem = Digest | ClusterProfile | WaitReport
_OF_THE_FLEET: dict[str, type[FleetItem | Tick]] = {
    "tick": Tick,
    "digest": Digest,
    "profile": ClusterProfile,
    "waits": WaitReport,
}
# Called with the reason, for each piece of a record that is left out.
OnSkipped = Callable[[str], None]


class Envelope(Struct):
    version: int
    type: str = ""
    body: Any = None


def encode_telemetry(message: Telemetry) -> bytes:
    return encode("tick" if isinstance(message, Tick) else "record", message)


def decode_telemetry(data: bytes | None, on_skipped: OnSkipped = lambda _: None) -> Telemetry:
    """A part that this release cannot read is left out, and so is a heartbeat's word on an unknown stream."""
    envelope = open_envelope(data)
    if envelope.type == "tick":
        return body_of(envelope, "tick", Tick)
    try:
        return body_of(envelope, "record", Record)
    except CorruptMessageError:
        if not isinstance(envelope.body, dict) or not isinstance(parts := envelope.body.get("parts"), list):
            raise
    record = body_of(Envelope(VERSION, envelope.type, envelope.body | {"parts": []}), "record", Record)
    for part in parts:
        if isinstance(part, dict) and part.get("type") == "heartbeat":
            for field, shape in (("covers", Stream), ("faults", SourceFault)):
                if isinstance(part.get(field), list):
                    part[field] = _readable(part[field], shape, on_skipped)
    record.parts = _readable(parts, Part, on_skipped)
    return record


def _readable(items: list[Any], shape: Any, on_skipped: OnSkipped) -> list[Any]:
    readable = []
    for item in items:
        try:
            readable.append(msgspec.convert(item, shape, str_keys=True))
        except msgspec.ValidationError as error:
            on_skipped(str(error)[:200])
    return readable


def encode_fleet(item: FleetItem) -> bytes:
    return encode(next(name for name, shape in _OF_THE_FLEET.items() if isinstance(item, shape)), item)


def decode_fleet(data: bytes | None) -> FleetItem | Tick:
    envelope = open_envelope(data)
    name = envelope.type if envelope.type in _OF_THE_FLEET else "profile"
    return body_of(envelope, name, _OF_THE_FLEET[name])


def encode_diagnosis(diagnosis: Diagnosis) -> bytes:
    return encode("diagnosis", diagnosis)


def decode_diagnosis(data: bytes | None) -> Diagnosis:
    return decode(data, "diagnosis", Diagnosis)


def encode(name: str, body: Struct) -> bytes:
    return orjson.dumps({"version": VERSION, "type": name, "body": msgspec.to_builtins(body, str_keys=True)})


def decode(data: bytes | None, name: str, shape: type[_Body]) -> _Body:
    return body_of(open_envelope(data), name, shape)


def open_envelope(data: bytes | None, newest: int = VERSION) -> Envelope:
    try:
        envelope = msgspec.convert(parse_json(data or b""), Envelope)
    except (orjson.JSONDecodeError, msgspec.ValidationError) as error:
        raise CorruptMessageError(f"not a schedwatch message: {error}") from error
    if not 1 <= envelope.version <= newest:
        raise UnknownVersionError(f"it has version {envelope.version}, and this release reads up to version {newest}")
    return envelope


def body_of(envelope: Envelope, name: str, shape: type[_Body]) -> _Body:
    if envelope.type != name:
        raise CorruptMessageError(f"expected a {name}, got {envelope.type[:40]!r}")
    try:
        return msgspec.convert(envelope.body, shape, str_keys=True)
    except msgspec.ValidationError as error:
        raise CorruptMessageError(f"not a valid {name}: {error}") from error
