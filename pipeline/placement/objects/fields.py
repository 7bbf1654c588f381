"""Reading fields that may be absent or of the wrong type, into values that thousands of objects can share."""

from collections.abc import Hashable
from functools import lru_cache
from typing import TypeVar

from pipeline.model.times import parse_rfc3339
from pipeline.parse.fields import Json, are_all_text, mapping, mappings, name_of

_Value = TypeVar("_Value", bound=Hashable)

Labels = dict[str, str]

_MOST_DIGITS = 20


def word(value: object) -> str:
    """YAML reads an unquoted `true` or `5` as something other than the text that was meant."""
    if isinstance(value, str):
        return _shared_text(value)
    return str(value).lower() if isinstance(value, int | float) else ""


@lru_cache(maxsize=32_768)
def _shared_text(text: str) -> str:
    """A bounded cache replaces sys.intern, which on Python 3.12 keeps every pod's name for ever."""
    return text


def words(value: object) -> tuple[str, ...]:
    return tuple(map(word, value)) if isinstance(value, list) else ()


def whole(value: object, default: int = 0) -> int:
    if isinstance(value, str) and value.removeprefix("-").isdecimal() and len(value) < _MOST_DIGITS:
        # A number that a template has put in quotes.
        return int(value)
    return value if isinstance(value, int) else default


def is_unapplied(item: Json) -> bool:
    """Whether the object is a manifest that no API server has seen."""
    metadata = mapping(item, "metadata")
    return not (metadata.get("uid") or metadata.get("creationTimestamp") or any(mapping(item, "status").values()))


def labels_of(value: object) -> Labels:
    """Equal label sets are one object, so the result must not be changed."""
    labels = value if isinstance(value, dict) else {}
    read = _shared_text if are_all_text(labels) else word
    return shared_dict(tuple(zip(map(read, labels), map(read, labels.values()), strict=True)))


@lru_cache(maxsize=8192)
def shared_dict(pairs: tuple[tuple[str, _Value], ...]) -> dict[str, _Value]:
    return dict(pairs)


def shared(value: _Value) -> _Value:
    """An equal value that was seen lately, if any: the replicas of a workload then cost little more than one."""
    return _first_seen(value)  # type: ignore[return-value]


@lru_cache(maxsize=8192, typed=True)
def _first_seen(value: Hashable) -> Hashable:
    return value


def last_write(item: Json, *path: str) -> tuple[float | None, str | None]:
    """When the field was last written, and by which manager. kubectl leaves this out unless --show-managed-fields."""
    writes = [
        (parse_rfc3339(entry.get("time")) or 0.0, name_of(entry.get("manager")) or "")
        for entry in mappings(mapping(item, "metadata").get("managedFields"))
        if f"f:{path[-1]}" in mapping(entry, "fieldsV1", *(f"f:{field}" for field in path[:-1]))
    ]
    time, manager = max(writes, default=(0.0, ""))
    # The API server calls a client that sends no User-Agent "unknown".
    return time or None, None if manager in ("", "unknown") else manager
