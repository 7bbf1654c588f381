"""A table of wordings that rules out most texts cheaply, with nothing to keep in step with its entries.

A clue is a piece of plain text that every match of a pattern contains. A search for it is many times faster than the
pattern, which is not even compiled until its clue is seen.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from re import _parser  # type: ignore[attr-defined]
from typing import Any, Generic, TypeVar

from pipeline.model.patterns import lazy_pattern

_Value = TypeVar("_Value")


class Wordings(Generic[_Value]):
    def __init__(self, *entries: tuple[str, _Value]) -> None:
        """Each entry is a pattern, and what a match of it stands for."""
        self._entries = [(pattern, lazy_pattern(pattern), value) for pattern, value in entries]

    def may_match(self, text: str) -> bool:
        """False only if no entry matches."""
        return any(map(text.__contains__, self._all_clues))

    def matches(self, text: str) -> Iterator[tuple[_Value, re.Match[str]]]:
        """The entries that match, in the table's order."""
        if not self.may_match(text):
            return
        for clues, (_, pattern, value) in zip(self._clues, self._entries, strict=True):
            if any(map(text.__contains__, clues)) and (found := pattern.search(text)):
                yield value, found

    @cached_property
    def _clues(self) -> list[list[str]]:
        parsed = (_parser.parse(pattern) for pattern, _, _ in self._entries)
        return [[""] if each.state.flags & re.IGNORECASE else _clues_of(each) for each in parsed]

    @cached_property
    def _all_clues(self) -> set[str]:
        return {clue for clues in self._clues for clue in clues}


def _clues_of(parsed: Any) -> list[str]:
    """Texts of which every match contains at least one. The empty text stands in where the pattern has no other."""
    choices = [[""]]
    for kind, items in groupby(parsed, key=lambda item: item[0]):
        arguments = [argument for _, argument in items]
        if kind is _parser.LITERAL:
            choices.append(["".join(map(chr, arguments))])
        elif kind is _parser.SUBPATTERN:
            choices += [_clues_of(group) for _, added_flags, _, group in arguments if not added_flags]
        elif kind is _parser.BRANCH:
            choices += [[clue for branch in branches for clue in _clues_of(branch)] for _, branches in arguments]
    return max(choices, key=lambda clues: min(map(len, clues)))
