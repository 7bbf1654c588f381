"""Dictionaries of lists, and dictionaries with a bound."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TypeVar

_Key = TypeVar("_Key", bound=Hashable)
_Item = TypeVar("_Item")


def grouped(pairs: Iterable[tuple[_Key, _Item]]) -> dict[_Key, list[_Item]]:
    """The keys and each key's items keep their order."""
    groups = defaultdict(list)
    for key, item in pairs:
        groups[key].append(item)
    return dict(groups)


def remember(known: dict[_Key, _Item], key: _Key, value: _Item, bound: int) -> None:
    """Past the bound, the key that was set longest ago is dropped."""
    known.pop(key, None)
    known[key] = value
    if len(known) > bound:
        del known[next(iter(known))]
