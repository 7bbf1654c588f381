"""Snapshots of any size, on a compacted topic whose partitions match the telemetry's.

A snapshot is written as chunks (keys `a/0`, `a/1`, ...) and then a manifest (key `a`) with their checksum. Writers
alternate between the slots `a` and `b`. So a write that is cut short never damages the last whole snapshot, and since
keys are reused, compaction keeps the topic near twice the size of the state. The fleet stage and the
relays keep theirs in the first partition, under keys with a prefix.
"""

import hashlib
import logging
import math
from dataclasses import dataclass, field

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from msgspec import Struct

from connectors.errors import UsageError
from connectors.kafka.ranges import awaited_offsets, read_range
from connectors.kafka.sending import Outgoing, send_acknowledged
from pipeline.model import wire
from pipeline.stream.ports import Stored
from pipeline.stream.refused import report_refused
from pipeline.stream.signing import Keyring, RefusedRecord, overreach

CHUNK_BYTES = 512 * 1024
_FIRST_SEARCH_RECORDS = 16
_OTHER_SLOT = {"a": "b", "b": "a"}

logger = logging.getLogger(__name__)


class _Manifest(Struct):
    chunks: int
    sha256: str


class _Found(Struct):
    """The last whole snapshots. Without a secret, any counts as signed."""

    signed: bytes | None = None
    unsigned: bytes | None = None
    # Something claims to be a hub's, and is not this one's.
    foreign: bool = False


@dataclass
class KafkaSnapshotStore:
    """Load a partition before saving to it: that is how the store learns which slot is free."""

    _producer: AIOKafkaProducer
    _consumer: AIOKafkaConsumer
    _topic: str
    _keyring: Keyring = field(default_factory=Keyring)
    prefix: str = ""
    _free_slot: dict[int, str] = field(default_factory=dict)

    async def load(self, partition: int) -> bytes | None:
        """Searches from the end, so that the time it takes does not depend on how soon the broker compacts."""
        offsets = await awaited_offsets(self._consumer, TopicPartition(self._topic, partition))
        count = _FIRST_SEARCH_RECORDS
        while not (found := await self._last_in(partition, offsets, count)).signed and count < len(offsets):
            count *= 8
        # The topic keeps its senders' times, so an unsigned snapshot counts only where there is no other.
        if found.unsigned and not found.signed and not self._keyring.unsigned_until:
            raise UsageError(
                f"the snapshot in {self._topic}/{partition} is not signed. If it was stored before the hub had a "
                "secret, set signing.unsigned_until to a time by which every collector will have its key"
            )
        if found.foreign and not (found.signed or found.unsigned):
            raise UsageError(
                f"the snapshot in {self._topic}/{partition} is signed with a secret that this hub does not have. "
                "Add that secret after the new one in signing.secret_file. If it is lost, delete the topic"
            )
        return found.signed or found.unsigned

    async def _last_in(self, partition: int, offsets: range, last_records: int) -> _Found:
        source = TopicPartition(self._topic, partition)
        self._free_slot[partition] = "a"
        found = _Found()
        # Unsigned chunks are kept apart, so that a forged one cannot spoil a signed snapshot.
        chunks: dict[bool, dict[str, bytes]] = {True: {}, False: {}}
        async for record in read_range(self._consumer, source, offsets[-last_records:]):
            key = (record.key or b"").decode(errors="replace")
            if not key.startswith((f"{self.prefix}a", f"{self.prefix}b")):
                continue
            stored = Stored.of(record)
            is_signed = stored.signature is not None or not self._keyring.secrets
            if is_signed and (signer := self._keyring.signer(stored)):
                found.foreign |= (stored.signature or b"").startswith(b"::")
                report_refused(self._topic, signer if isinstance(signer, RefusedRecord) else overreach(signer))
            elif (key := key.removeprefix(self.prefix)) not in _OTHER_SLOT:
                chunks[is_signed][key] = record.value or b""
            elif (whole := assemble(key, record.value, chunks[is_signed])) and (is_signed or not found.signed):
                setattr(found, "signed" if is_signed else "unsigned", whole)
                self._free_slot[partition] = _OTHER_SLOT[key]
        if chunks[True] and not found.signed and last_records >= len(offsets):
            logger.warning("partition %d of %s has no whole snapshot", partition, self._topic)
        return found

    async def save(self, partition: int, snapshot: bytes) -> None:
        slot = self._free_slot[partition]
        key = self.prefix + slot
        pieces = (snapshot[start : start + CHUNK_BYTES] for start in range(0, len(snapshot), CHUNK_BYTES))
        chunks = [Outgoing(piece, f"{key}/{index}", partition) for index, piece in enumerate(pieces)]
        await send_acknowledged(self._producer, self._topic, [*chunks, Outgoing(manifest_of(snapshot), key, partition)])
        self._free_slot[partition] = _OTHER_SLOT[slot]


def manifest_of(snapshot: bytes) -> bytes:
    manifest = _Manifest(math.ceil(len(snapshot) / CHUNK_BYTES), hashlib.sha256(snapshot).hexdigest())
    return wire.encode("manifest", manifest)


def assemble(slot: str, encoded_manifest: bytes | None, chunks: dict[str, bytes]) -> bytes | None:
    """None if the chunks were compacted away, or mixed with those of a worker that had lost the partition."""
    try:
        manifest = wire.decode(encoded_manifest, "manifest", _Manifest)
    except wire.WireError:
        return None
    whole = b"".join(chunks.get(f"{slot}/{index}", b"") for index in range(min(manifest.chunks, len(chunks))))
    return whole if hashlib.sha256(whole).hexdigest() == manifest.sha256 else None
