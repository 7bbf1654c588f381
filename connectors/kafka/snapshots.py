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

from connectors.kafka.ranges import read_range, stored_offsets
from connectors.kafka.sending import Outgoing, send_acknowledged
from pipeline.model import wire

CHUNK_BYTES = 512 * 1024
_FIRST_SEARCH_RECORDS = 16
_OTHER_SLOT = {"a": "b", "b": "a"}

logger = logging.getLogger(__name__)


class _Manifest(Struct):
    chunks: int
    sha256: str


@dataclass
class KafkaSnapshotStore:
    """Load a partition before saving to it: that is how the store learns which slot is free."""

    _producer: AIOKafkaProducer
    _consumer: AIOKafkaConsumer
    _topic: str
    prefix: str = ""
    _free_slot: dict[int, str] = field(default_factory=dict)

    async def load(self, partition: int) -> bytes | None:
        """Searches from the end, so that the time it takes does not depend on how soon the broker compacts."""
        offsets = await stored_offsets(self._consumer, TopicPartition(self._topic, partition))
        count = _FIRST_SEARCH_RECORDS
        while (snapshot := await self._last_in(partition, offsets, count)) is None and count < len(offsets):
            count *= 8
        return snapshot

    async def _last_in(self, partition: int, offsets: range, last_records: int) -> bytes | None:
        source = TopicPartition(self._topic, partition)
        self._free_slot[partition] = "a"
        snapshot = None
        chunks: dict[str, bytes] = {}
        async for record in read_range(self._consumer, source, offsets[-last_records:]):
            key = (record.key or b"").decode(errors="replace")
            if not key.startswith((f"{self.prefix}a", f"{self.prefix}b")):
                continue
            if (key := key.removeprefix(self.prefix)) not in _OTHER_SLOT:
                chunks[key] = record.value or b""
            elif whole := assemble(key, record.value, chunks):
                snapshot, self._free_slot[partition] = whole, _OTHER_SLOT[key]
        if chunks and snapshot is None and last_records >= len(offsets):
            logger.warning("partition %d of %s has no whole snapshot", partition, self._topic)
        return snapshot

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
