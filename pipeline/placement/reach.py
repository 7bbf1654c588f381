"""Things that only some nodes can reach, such as local volumes and devices."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

from pipeline.placement.objects.devices import Reach
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.selectors import Requirement, unmet_in_closest

_Item = TypeVar("_Item")

# No label has this key.
_NAME = ""


def unmet_to_reach(terms: Reach, node: CandidateNode, *, by_name: bool = False) -> list[Requirement] | None:
    """The node's unmet requirements, or None if no node can meet them. Only devices may go by the node's name."""
    return [] if terms is None else unmet_in_closest(terms, node.labels, node.name if by_name else None)


class ByReach(Generic[_Item]):
    """Items indexed by the node label that reaches them, because there can be as many items as nodes."""

    def __init__(self, items: Iterable[_Item], terms_of: Callable[[_Item], Reach], *, by_name: bool = False) -> None:
        self._terms_of, self._by_name = terms_of, by_name
        self._unindexed: list[_Item] = []
        self._by_label: defaultdict[str, defaultdict[str, list[_Item]]] = defaultdict(lambda: defaultdict(list))
        self._by_node: defaultdict[str, list[_Item]] = defaultdict(list)
        for item in items:
            match terms_of(item):
                case ((Requirement(of_name=True, operator="In", values=(name,)),),) if by_name:
                    self._by_node[name].append(item)
                    continue
            listed = [
                next((wanted for wanted in term if wanted.operator == "In" and (by_name or not wanted.of_name)), None)
                for term in terms_of(item) or ()
            ]
            if not listed or None in listed:
                self._unindexed.append(item)
                continue
            labels = {(_NAME if each.of_name else each.key, value) for each in listed if each for value in each.values}
            for key, value in labels:
                self._by_label[key][value].append(item)

    def reached_from(self, node: CandidateNode) -> Iterator[_Item]:
        yield from self._by_node.get(node.name, ())
        values = {key: node.name if key == _NAME else node.labels.get(key, "") for key in self._by_label}
        indexed = (self._by_label[key].get(value, []) for key, value in values.items())
        for items in (self._unindexed, *indexed):
            for item in items:
                if unmet_to_reach(self._terms_of(item), node, by_name=self._by_name) == []:
                    yield item
