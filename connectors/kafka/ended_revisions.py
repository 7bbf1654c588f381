"""What is remembered of diagnoses that have ended, so that a worker's replay does not deliver them again.

A week has far more of them than are ever open, so each takes 33 bytes of an array and no Python object.
"""

import hashlib
import struct
from collections import defaultdict
from dataclasses import dataclass

_KEY_BYTES = 8
_ENTRY = struct.Struct(f"<{_KEY_BYTES}sqd?q")
_LARGEST = 2**63 - 1
_BUCKETS = 1024


@dataclass(slots=True)
class SeenRevisions:
    highest: int
    # The time of the diagnosis's latest record.
    seen_at: float
    has_lapsed: bool = False
    # The amount added to each stored revision, if the workers began again below a revision that was passed on.
    shift: int = 0


class EndedRevisions:
    def __init__(self, memory_seconds: float) -> None:
        """An id that is not seen for `memory_seconds` may be forgotten."""
        self._memory_seconds = memory_seconds
        # In each bucket, the id that was seen longest ago comes first.
        self._buckets: defaultdict[int, bytearray] = defaultdict(bytearray)

    def put(self, diagnosis_id: str, seen: SeenRevisions) -> None:
        key, bucket = self._place(diagnosis_id)
        while bucket and _entry_at(bucket, 0).seen_at < seen.seen_at - self._memory_seconds:
            del bucket[: _ENTRY.size]
        bucket += _ENTRY.pack(key, _fitted(seen.highest), seen.seen_at, seen.has_lapsed, _fitted(seen.shift))

    def pop(self, diagnosis_id: str) -> SeenRevisions | None:
        key, bucket = self._place(diagnosis_id)
        start = bucket.find(key)
        while start > 0 and start % _ENTRY.size:
            start = bucket.find(key, start + 1)
        if start < 0:
            return None
        seen = _entry_at(bucket, start)
        del bucket[start : start + _ENTRY.size]
        return seen

    def _place(self, diagnosis_id: str) -> tuple[bytes, bytearray]:
        digest = hashlib.sha256(diagnosis_id.encode()).digest()
        return digest[:_KEY_BYTES], self._buckets[int.from_bytes(digest[-2:]) % _BUCKETS]


def _entry_at(bucket: bytearray, start: int) -> SeenRevisions:
    return SeenRevisions(*_ENTRY.unpack_from(bucket, start)[1:])


def _fitted(number: int) -> int:
    return max(-_LARGEST, min(number, _LARGEST))
