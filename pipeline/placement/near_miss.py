"""A label that a pod asks for and no node has, where some node has one that is spelt almost the same."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.pods import Wishes
from pipeline.placement.objects.selectors import Requirement

_SEPARATORS = re.compile(r"[-_./]")
_RENAMED = {
    "beta.kubernetes.io/instance-type": "node.kubernetes.io/instance-type",
    "node-role.kubernetes.io/master": "node-role.kubernetes.io/control-plane",
}
# Shorter words that differ by one letter, like cpu and gpu, are more often two real words than a slip.
_SHORTEST_FOR_OTHER_LETTER = 5


def near_misses(wishes: Wishes, nodes: Iterable[CandidateNode]) -> dict[Requirement, Requirement]:
    """For each requirement that may be a slip, the one that was probably meant."""
    asked = [*wishes.node_selector, *(wanted for term in wishes.node_affinity or () for wanted in term)]
    asked = [wanted for wanted in asked if wanted.operator in ("In", "Exists") and not wanted.of_name]
    values: defaultdict[str, set[str]] = defaultdict(set)
    for node in nodes if asked else ():
        for key, value in node.labels.items():
            values[key].add(value)
    misses = {}
    for wanted in asked:
        if not any(map(wanted.allows, values.get(wanted.key, ()))):
            meant = set(_alternatives(wanted, values))
            # Several similar labels are a series, such as zones, and the pod may well want one that is missing.
            if len(meant) == 1:
                misses[wanted] = meant.pop()
    return misses


def _alternatives(wanted: Requirement, values: dict[str, set[str]]) -> Iterator[Requirement]:
    # Instance types are left out, because m5.large and m5.xlarge differ by one letter on purpose.
    if wanted.key in values and not wanted.key.endswith(("instance-type", "instance-size")):
        for value in values[wanted.key]:
            if any(_is_slip(asked, value) for asked in wanted.values):
                yield Requirement(wanted.key, "In", (value,))
    if wanted.key not in values:
        keys = [key for key in values if _is_same_key(wanted.key, key) and any(map(wanted.allows, values[key]))]
        current = [key for key in keys if "beta." not in key] or keys
        yield from (Requirement(key, wanted.operator, wanted.values) for key in current)


def _is_same_key(asked: str, key: str) -> bool:
    same_but_for_prefix = asked.rpartition("/")[2] == key.rpartition("/")[2]
    return same_but_for_prefix or _RENAMED.get(asked) == key or _is_slip(asked, key)


def _is_slip(asked: str, found: str) -> bool:
    """Whether the two differ only in case, in punctuation, or by one wrong letter in a word without digits."""
    ours, theirs = _SEPARATORS.split(asked.lower()), _SEPARATORS.split(found.lower())
    if "".join(ours) == "".join(theirs):
        return True
    if len(ours) != len(theirs):
        return False
    differing = [sorted(pair, key=len) for pair in zip(ours, theirs, strict=True) if pair[0] != pair[1]]
    if len(differing) != 1:
        return False
    short, long = differing[0]
    if not (short + long).isalpha() or len(long) < 3:
        return False
    at = next((index for index, letter in enumerate(short) if letter != long[index]), len(short))
    if len(short) != len(long):
        return short[at:] == long[at + 1 :]
    is_swap = short[at : at + 2] == long[at : at + 2][::-1] and short[at + 2 :] == long[at + 2 :]
    # A short word counts only if it has the same letters, as sdd has for ssd.
    may_differ = len(long) >= _SHORTEST_FOR_OTHER_LETTER or set(short) == set(long)
    return is_swap or (may_differ and short[at + 1 :] == long[at + 1 :])
