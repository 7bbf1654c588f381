"""An episode is one occurrence of one problem. This file has every change of its phase, in one table.

Invariants:
- Its key never changes, and its id does not once it has been published.
- It has an end exactly while its phase is one of the four ends, and a successor exactly while it is superseded.
- A sign of the problem opens it again from any phase, since records come late and out of order.
- A later record may improve what is known of its end, and never takes a recovery back.
"""

from typing import Literal, cast

from msgspec import Struct, field

from pipeline.episodes.evidence import EvidenceSample
from pipeline.model.diagnosis import Resolution
from pipeline.model.publication import Publication
from pipeline.model.waits import WaitSpans
from pipeline.model.workloads import Workload

# A vacant episode has no member, but its problem stands: the workload's next pod is still to come.
Phase = Literal["open", "vacant", "recovered", "deleted", "expired", "superseded"]
Step = Literal["open", "vacate", "recover", "delete", "expire", "supersede"]
# The store bounds each of these by itself, so that a long queue takes no place from a fault.
Urgency = Literal["harmless", "fault", "critical"]

_STEPS: tuple[Step, ...] = ("open", "vacate", "recover", "delete", "expire", "supersede")
# fmt: off
_ROWS: dict[Phase, tuple[Phase | None, ...]] = {
    #              open    vacate    recover      delete       expire       supersede
    "open":       ("open", "vacant", "recovered", "deleted",   "expired",   "superseded"),
    "vacant":     ("open", None,     "recovered", "deleted",   "expired",   "superseded"),
    "recovered":  ("open", None,     "recovered", "recovered", "recovered", "superseded"),
    "deleted":    ("open", None,     "recovered", "deleted",   "deleted",   "superseded"),
    "expired":    ("open", None,     "recovered", "deleted",   "expired",   "superseded"),
    "superseded": ("open", None,     "recovered", "deleted",   "expired",   "superseded"),
}
# fmt: on
TRANSITIONS = {
    (phase, step): after for phase, row in _ROWS.items() for step, after in zip(_STEPS, row, strict=True) if after
}


class Member(Struct, array_like=True, omit_defaults=True, gc=False):
    """Something that an episode keeps waiting: a pod, a claim, a controller or a node group."""

    since: float
    # The time of the latest report about it.
    heard: float
    # Only another program has spoken of it, such as an autoscaler that quotes the scheduler.
    is_hearsay: bool = False
    workload: Workload | None = None
    name: str | None = None
    # The cluster's clock when the object itself last said so. Unlike an event, an object speaks of the present.
    object_seen: float | None = None


class Episode(Struct, kw_only=True, omit_defaults=True):
    # The store gives it its key.
    key: str = ""
    # Live, its id is made from this name. The key has the time of whichever sign happened to be read first.
    name: str | None = None
    # What its signs have in common. A new sign goes to the latest episode of its group.
    group: str = ""
    urgency: Urgency = "fault"
    # The namespace that opened it, if a tenant can open any number.
    namespace: str = ""
    started: float
    # The time of its latest sign.
    updated: float
    phase: Phase = "open"
    ended: float | None = None
    superseded_by: str | None = None
    members: dict[str, Member] = {}
    # Every workload that it has touched, by `label_of`.
    workloads: dict[str, Workload] = {}
    # Only for a kind whose workloads may have no diagnosis of their own.
    waits: WaitSpans = {}
    evidence: EvidenceSample = field(default_factory=EvidenceSample)
    publication: Publication | None = None

    @property
    def minted_as(self) -> str:
        return self.name or self.key

    @property
    def earliest_known(self) -> float:
        """When it began, as far as the cluster still shows that."""
        return min((member.since for member in self.members.values()), default=self.started)

    @property
    def is_open(self) -> bool:
        return self.ended is None

    @property
    def resolution(self) -> Resolution | None:
        return None if self.ended is None else cast(Resolution, self.phase)

    @property
    def is_overdue(self) -> bool:
        """Whether it was last published as firing, and past its own hold."""
        last = self.publication
        return last is not None and last.finding.ended is None and last.finding.severity != "info"

    def take(self, step: Step, time: float | None = None, successor: str | None = None) -> None:
        """`time` is that of an end. It defaults to the latest sign."""
        self.phase = TRANSITIONS[self.phase, step]
        self.ended = None if self.phase in ("open", "vacant") else time or self.updated
        self.superseded_by = successor if self.phase == "superseded" else None

    def end_at(self, time: float | None, step: Step = "recover") -> None:
        """For a kind that works out its end afresh at each review. None says that it has not ended."""
        self.take("open" if time is None else step, time)


def label_of(workload: Workload) -> str:
    return f"{workload.kind or ''} {workload.key}"
