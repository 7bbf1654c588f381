"""Ids are derived from the input, so that a replay gives the same ones."""

from functools import lru_cache
from hashlib import blake2b


@lru_cache(maxsize=16_384)
def diagnosis_id(cluster: str, kind: str, key: str) -> str:
    return fingerprint(f"{cluster}\0{kind}\0{key}", 8)


def episode_key(subject: str, opened: float) -> str:
    return f"{subject}@{opened:.3f}"


def episode_name(key: str, began: float) -> str:
    """Objects give their times in whole seconds, and so any later look at the cluster finds the same name."""
    return f"{key.rpartition('@')[0]}@{int(began)}"


def trace_id(root_id: str) -> str:
    return fingerprint(f"trace\0{root_id}", 16)


def fingerprint(text: str, size: int) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=size).hexdigest()
