"""A dictionary with a bound."""

from typing import TypeVar

ValueT = TypeVar("ValueT")


def remember(known: dict[str, ValueT], key: str, value: ValueT, bound: int) -> None:
    """Past the bound, the key that was set longest ago is dropped."""
    known.pop(key, None)
    known[key] = value
    if len(known) > bound:
        del known[next(iter(known))]
