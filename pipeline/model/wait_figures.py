"""How long pods wait and why, for the engine and the page. It is stored, so new fields need defaults."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from itertools import accumulate, zip_longest

from msgspec import Struct

from pipeline.model.ids import trace_id
from pipeline.model.records import Margin

# In seconds. An objective can be any of them.
BOUNDS = (1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600)
# The causes that are no diagnosis's. Any other is written KIND/CAUSE.
NO_CAUSE, SCALE_UP, PLACEHOLDER, GATED = "none", "scale_up", "placeholder", "queue_blocked/gated"
# Past a bound on series, this stands for the namespace or the labels.
OTHER = "other"
FINE_SLOT, COARSE_SLOT = 60, 900

# By the start of each slot of time: the seconds that pods waited in it, by cause.
Slots = dict[int, dict[str, float]]
# The number of waits up to each of BOUNDS, and then of longer ones. Zeros at the end are left out.
Counts = list[int]


def owner_of(namespace: str, labels: Mapping[str, str]) -> str:
    """Whose pods they are, as one key. Kubernetes allows no comma or equals sign in a name or a label."""
    return (
        ",".join([namespace, *(f"{name}={value}" for name, value in sorted(labels.items()))]) if labels else namespace
    )


def split_owner(owner: str) -> tuple[str, dict[str, str]]:
    namespace, *pairs = owner.split(",")
    return namespace, dict(pair.partition("=")[::2] for pair in pairs)


def count_in(counts: Counts, seconds: float, number: int = 1) -> None:
    index = bisect_left(BOUNDS, seconds)
    counts += [0] * (index + 1 - len(counts))
    counts[index] += number


def added(many: Iterable[Counts]) -> Counts:
    return list(map(sum, zip_longest(*many, fillvalue=0)))


def cumulative(counts: Counts) -> list[int]:
    """One for each of BOUNDS, and then the total."""
    return list(accumulate([*counts, *[0] * (len(BOUNDS) + 1 - len(counts))]))


class SlowSample(Struct, frozen=True, array_like=True, gc=False):
    seconds: float
    time: float
    # The id of the root of its incident, which is also that of the root's span and gives that of the trace.
    span_id: str

    @property
    def trace_id(self) -> str:
        return trace_id(self.span_id)


class WaitHistogram(Struct, omit_defaults=True):
    counts: Counts = []
    seconds: float = 0.0
    # The latest wait that was part of an incident.
    sample: SlowSample | None = None


class WaitingPods(Struct, omit_defaults=True, gc=False):
    """The pods of one workload that wait now, for one cause."""

    workload: str
    owner: str
    cause: str
    since: float
    # How long each has waited so far.
    ages: Counts = []
    # The id of the diagnosis that has the cause.
    diagnosis: str | None = None


class UsualWait(Struct, frozen=True, array_like=True, gc=False):
    day: Counts
    week: Counts


class WaitReport(Struct, omit_defaults=True, kw_only=True):
    """One cluster's figures, for the page."""

    cluster: str
    time: float
    # Its pods have been followed from then on, but for the gaps. One that has not ended has no end.
    since: float
    gaps: list[tuple[float, float | None]] = []
    waiting: list[WaitingPods] = []
    fine: Slots = {}
    coarse: Slots = {}
    # By owner. A partial report has only the latest slots, and the owners of the pods that were placed lately.
    usual: dict[str, UsualWait] = {}
    is_partial: bool = False
    margin: Margin | None = None
