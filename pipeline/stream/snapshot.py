"""A partition's state, together with the offset that it is true for."""

import zlib
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from pipeline.model import wire
from pipeline.stored import migrations
from pipeline.stored.format import VERSION, EngineState, StoredCluster

State = TypeVar("State", bound=Struct)
# A migration takes the shape of its input for granted.
_MALFORMED = (msgspec.ValidationError, LookupError, TypeError, AttributeError, ValueError)


class StateSnapshot(Struct, Generic[State], omit_defaults=True):
    next_offset: int
    state: State
    # Those of the topic, which decide which clusters belong here. The oldest snapshots do not say.
    partitions: int | None = None
    # Clusters that were here before the last repartition.
    moved_away: list[str] = []


def encode_snapshot(snapshot: StateSnapshot[State]) -> bytes:
    """As `wire.encode` would, but without a copy of the whole state as dictionaries on the way."""
    try:
        data = msgspec.json.encode({"version": VERSION, "type": "snapshot", "body": snapshot})
    except UnicodeEncodeError as error:
        raise TypeError(str(error)) from error
    return zlib.compress(data, level=1)


def decode_snapshot(data: bytes, state: type[State]) -> StateSnapshot[State]:
    snapshot, unreadable = salvage_snapshot(data, state)
    if unreadable:
        raise wire.CorruptMessageError(f"the state of the cluster {unreadable[0]} is not valid")
    return snapshot


def salvage_snapshot(data: bytes, state: type[State]) -> tuple[StateSnapshot[State], list[str]]:
    """The snapshot without the clusters whose state cannot be read, and their names."""
    try:
        envelope = wire.open_envelope(zlib.decompress(data), newest=VERSION)
    except zlib.error as error:
        raise wire.CorruptMessageError(f"not a snapshot: {error}") from error
    plain = wire.body_of(envelope, "snapshot", StateSnapshot[Any])
    clusters, unreadable, is_old = {}, [], envelope.version == 1
    try:
        for name, cluster in plain.state.pop("clusters", {}).items():
            try:
                current = migrations.cluster_from_version_1(cluster) if is_old else cluster
                clusters[name] = msgspec.convert(current, StoredCluster, str_keys=True)
            except _MALFORMED:
                unreadable.append(name)
        rest = migrations.fleet_from_version_1(plain.state) if is_old else plain.state
        plain.state = msgspec.convert(rest, state, str_keys=True)
    except _MALFORMED as error:
        raise wire.CorruptMessageError(f"not a valid snapshot: {error!r}") from error
    if isinstance(plain.state, EngineState):
        plain.state.clusters = clusters
    return plain, unreadable
