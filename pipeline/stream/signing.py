"""Signatures that show who wrote a Kafka record, since a broker tells a reader nothing of a record's writer.

The hub has a secret. A cluster's key is derived from it, the cluster's name and the time of issue, so the hub keeps no
list of keys. A signature is the header `schedwatch-signature`: `NAME:ISSUED:MAC` from a cluster, `::MAC` from the hub.
The MAC is HMAC-SHA256 of the record's value. A key is written in the same way, with the key in place of the MAC.
"""

import hmac
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar
from urllib.parse import quote, unquote

from pipeline.model.records import Record
from pipeline.stream.ports import Stored

_Message = TypeVar("_Message")
_SIGNED = re.compile(r"([\w.%-]{0,759}):(\d{0,12}):([0-9a-f]{64})", re.ASCII)


class Key(NamedTuple):
    # The hub's own key has no cluster, and 0 for its time.
    cluster: str
    issued: int
    secret: bytes

    @classmethod
    def parse(cls, text: str) -> "Key | None":
        found = _SIGNED.fullmatch(text)
        return found and cls(unquote(found[1]), int(found[2] or 0), bytes.fromhex(found[3]))

    @classmethod
    def derive(cls, hub_secret: str, cluster: str = "", issued: int = 0) -> "Key":
        return cls(cluster, issued, hmac.digest(hub_secret.encode(), f"{issued}:{cluster}".encode(), "sha256"))

    def __str__(self) -> str:
        return f"{quote(self.cluster, safe='')}:{self.issued or ''}:{self.secret.hex()}"

    def __repr__(self) -> str:
        return f"Key({self.cluster!r}, {self.issued}, ...)"

    def mac(self, value: bytes) -> bytes:
        return hmac.digest(self.secret, value, "sha256")


class RefusedRecord(NamedTuple):
    # The cluster whose key signed it, or else the one that it claims to be of.
    cluster: str
    why: str


def overreach(cluster: str) -> RefusedRecord:
    return RefusedRecord(cluster, "its key has signed something other than its own telemetry")


@dataclass(frozen=True, repr=False)
class Keyring:
    """With no secret it checks nothing, and with no key either it signs nothing."""

    # The first signs, and any is accepted.
    secrets: tuple[str, ...] = ()
    keys: Mapping[str, Key] = field(default_factory=dict)
    # By cluster: the time before which its keys were issued that no longer count.
    revoked_before: Mapping[str, float] = field(default_factory=dict)
    unsigned_until: float = 0.0

    def signature(self, cluster: str, value: bytes) -> bytes | None:
        key = Key.derive(self.secrets[0]) if self.secrets else self.keys.get(cluster)
        return key and str(key._replace(secret=key.mac(value))).encode()

    def open(self, record: Stored, decode: Callable[[bytes | None], _Message]) -> _Message | RefusedRecord:
        """The hub may write anything, and a cluster only records of its own. Nothing else is even decoded."""
        signer = self.signer(record)
        if isinstance(signer, RefusedRecord):
            return signer
        message = decode(record.value)
        if signer and not (isinstance(message, Record) and message.cluster == signer):
            return overreach(signer)
        return message

    def signer(self, record: Stored) -> str | RefusedRecord:
        """The name of the cluster that signed it; empty for the hub, and for a record that needs no signature."""
        if not self.secrets or (record.signature is None and record.arrived < self.unsigned_until):
            return ""
        claimed = (record.key or b"")[:253].decode(errors="replace") or "unknown"
        if record.signature is None:
            return RefusedRecord(claimed, "they are not signed")
        signed = Key.parse(record.signature.decode(errors="replace"))
        keys = (Key.derive(secret, signed.cluster, signed.issued) for secret in self.secrets) if signed else ()
        if not signed or not any(hmac.compare_digest(key.mac(record.value or b""), signed.secret) for key in keys):
            return RefusedRecord(claimed, "their key does not come from any secret that this hub has")
        if signed.issued < self.revoked_before.get(signed.cluster, 0.0):
            return RefusedRecord(signed.cluster, "their key has been revoked")
        return signed.cluster
