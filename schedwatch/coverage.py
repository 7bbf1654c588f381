"""Which sorts of input were read, and which warnings no detector knew. Both limit what an all-clear may claim."""

from collections import Counter, defaultdict
from typing import Literal

from pipeline.model.records import Claim, Event, Heartbeat, Lease, LogText, Part, Pod, PodListing, Record
from pipeline.model.secrets import mask
from pipeline.model.text import shorten
from pipeline.parse.events import is_unknown_warning

Sort = Literal["log", "events", "pods", "lease"]

_MOST_UNKNOWN_KINDS = 200
_LONGEST_WARNING = 200
FEW_PODS = 3


class Coverage:
    def __init__(self) -> None:
        self.unknown_warnings: Counter[str] = Counter()
        self.pending_claims = 0
        # The first few pods, and whether each has a node.
        self.pods: dict[str, bool] = {}
        self._is_listed = False
        self._by_cluster: defaultdict[str, set[Sort]] = defaultdict(set)

    @property
    def sorts(self) -> set[Sort]:
        """The sorts of input that every cluster had."""
        shared = set.intersection(*self._by_cluster.values()) if self._by_cluster else set()
        # One pod that somebody asked about says nothing of the others.
        return shared - {"pods"} if len(self.pods) == 1 and not self._is_listed else shared

    def see(self, record: Record) -> None:
        sorts = self._by_cluster[record.cluster]
        for part in record.parts:
            sorts.update(_sorts_of(part))
            # An object of a JSON list has no line.
            self._is_listed |= isinstance(part, Heartbeat | PodListing) or (isinstance(part, Pod) and part.line is None)
            if isinstance(part, Event) and is_unknown_warning(part):
                self._count_unknown(part)
            elif isinstance(part, Claim):
                self.pending_claims += part.state == "pending"
            elif isinstance(part, Pod) and len(self.pods) <= FEW_PODS:
                self.pods[part.ref.key.lstrip("/") if part.name else "(unnamed)"] = part.state == "bound"

    def _count_unknown(self, event: Event) -> None:
        text = shorten(" ".join(f"{event.reason}: {mask(event.message)}".split()), _LONGEST_WARNING)
        if text in self.unknown_warnings or len(self.unknown_warnings) < _MOST_UNKNOWN_KINDS:
            self.unknown_warnings[text] += 1


def _sorts_of(part: Part) -> list[Sort]:
    match part:
        case LogText(component="scheduler"):
            return ["log"]
        case Event():
            return ["events"]
        case Pod():
            return ["pods"]
        case Lease():
            return ["lease"]
        case Heartbeat():
            # A collector that covers a stream has read all of it, also where it was empty.
            watched: list[Sort] = ["events", "pods"]
            return [sort for sort in watched if sort in part.covers]
    return []
