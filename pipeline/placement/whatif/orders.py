"""The choices that nobody can foresee: which pod comes first, which node scores best, which old pod is deleted.

A trial is played in several orders. The first is the least favourable that is likely: small pods that fit anywhere come
first, and are spread out as the scheduler's scoring does. The second packs well. The rest choose as chance would.
"""

from collections.abc import Sequence
from itertools import count
from typing import TypeVar
from zlib import crc32

from pipeline.placement.whatif.pods import Owner, TrialPod
from pipeline.placement.whatif.search import NodeSorts, SameNodes

_Item = TypeVar("_Item")


class Order:
    def __init__(self, number: int, last: Owner | None = None) -> None:
        """The pods of `last` come after all others, which take the nodes that those need where they can."""
        self._number, self._turns, self._last = number, count(), last
        self._is_steady = number < 2
        self.packs = number % 4 == 1
        # Deleted pods are still terminating when their replacements are tried.
        self.lingers = number == 0 or number % 3 == 2
        self._needed: set[str] = set()

    def again(self) -> "Order":
        return Order(self._number, self._last)

    def choose(self, among: int) -> int:
        """A checksum spreads the choices as chance would, and gives the same ones every time."""
        return crc32(b"%d" % crc32(b"%d %d" % (self._number, next(self._turns)))) // 7 % among

    def turn(self, nodes: int) -> int:
        return 0 if self.packs else 1 if self._is_steady else self.choose(nodes)

    def shuffled(self, items: Sequence[_Item]) -> list[_Item]:
        return list(items) if self._is_steady else sorted(items, key=lambda _: self.choose(1 << 24))

    def arranged(self, groups: list[SameNodes], pod: TrialPod) -> list[SameNodes]:
        if len(groups) < 2 or self._number == 1:
            return groups
        start = next(self._turns) % len(groups) if self._is_steady else self.choose(len(groups))
        turned = groups[start:] + groups[:start]
        if self._needed and pod.owner != self._last:
            turned.sort(key=lambda group: group.nodes[0].name not in self._needed)
        return turned

    def sorted(self, pods: list[TrialPod], sorts: NodeSorts) -> list[TrialPod]:
        sizes: dict[int, int] = {}

        def ease(pod: TrialPod) -> tuple[int, bool, int, int]:
            waiting, requests = pod.waiting, pod.waiting.pod.requests
            if (nodes := sizes.get(id(groups := sorts.open_to(waiting)))) is None:
                nodes = sizes[id(groups)] = sum(len(group.nodes) for group in groups)
            has_rules = waiting.wishes.spread or waiting.pod.anti_affinity or waiting.pod.ports
            return 1 if pod.only_on else nodes, not has_rules, -requests.get("cpu", 0), -requests.get("memory", 0)

        if last := next((pod for pod in pods if pod.owner == self._last and not self._is_steady), None):
            self._needed = {node.name for group in sorts.open_to(last.waiting) for node in group.nodes}
        pods = sorted(pods, key=ease, reverse=not self.packs) if self._is_steady else self.shuffled(pods)
        # Pods come one by one, so a more important one is not always the first to be tried.
        is_by_priority = self._number % 5 != 4
        return sorted(pods, key=lambda pod: (-pod.waiting.pod.priority * is_by_priority, pod.owner == self._last))
