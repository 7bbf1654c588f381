"""What is known about the pods that have no node, and which pods lately got one."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct, field

from pipeline.model import observations as seen
from pipeline.model.dictionaries import remember
from pipeline.model.observations import Excerpt, Observation
from pipeline.model.records import DEFAULT_SCHEDULER, Heartbeat, Listing, Pod, PodListing, PodRole
from pipeline.model.times import is_later
from pipeline.model.workloads import PodRef, Workload, workload_of
from pipeline.parse.placements import PlacementLines
from pipeline.parse.reporters.queues import Queued

MOST_PODS = 20_000
# So many more may come before the least important are dropped, so that the sorting is rare.
_SLACK = 2_000
_MOST_DEPARTED = 5_000
_MOST_DELETED = 500
_MOST_PLACEHOLDERS = 500
# So many pods can come within the time by which an event lags.
_MOST_RECENT = 1_000
_MOST_LISTINGS = 2_000
_BETWEEN_TWO_FETCHES = 30.0
# Object times are in whole seconds, so a pod's creation can seem to precede its namesake's departure.
CLOCK_GRAIN = 1.0
# About 6,000 lines.
_MOST_CHARACTERS = 1_000_000
_MOST_BATCHES = 500


class RecentPlacements(Struct, omit_defaults=True, dict=True):
    batches: list[PlacementLines] = []

    def __post_init__(self) -> None:
        self.latest = max((batch.latest for batch in self.batches), default=0.0)
        self.size = sum(len(batch.text) for batch in self.batches)

    def add(self, lines: PlacementLines) -> None:
        self.batches.append(lines)
        self.latest = max(self.latest, lines.latest)
        self.size += len(lines.text)
        while self.size - len(self.batches[0].text) >= _MOST_CHARACTERS or len(self.batches) > _MOST_BATCHES:
            self.size -= len(self.batches.pop(0).text)

    def placed_after(self, pod: str, time: float) -> bool:
        later = (batch for batch in self.batches if is_later(batch.latest, time))
        return any(is_later(batch.time_of(pod) or 0.0, time) for batch in later)

    def forget_before(self, time: float) -> None:
        self.batches = [batch for batch in self.batches if batch.latest >= time]
        self.__post_init__()


def may_queue(workload: Workload, role: PodRole) -> bool:
    """Whether its pods are meant to wait for room."""
    return workload.is_batch or role in ("batch", "placeholder")


class KnownPod(Struct, omit_defaults=True):
    workload: Workload
    created: float
    scheduler: str = DEFAULT_SCHEDULER
    system_critical: bool = False
    node_selector: dict[str, str] = {}
    labels: dict[str, str] = {}
    # The object itself was seen, not only its controller's event.
    from_object: bool = False
    may_wait_silently: bool = False
    # Its PersistentVolumeClaims.
    claims: list[str] = []
    # Set for as long as no scheduler has given a verdict.
    unjudged: Excerpt | None = None
    role: PodRole = "service"

    @property
    def may_queue(self) -> bool:
        return may_queue(self.workload, self.role)

    @property
    def importance(self) -> tuple[bool, ...]:
        """A pod with no verdict may show a fault of its scheduler. A batch pod that has one merely queues."""
        return self.from_object, self.system_critical, self.unjudged is not None, not self.may_queue


class TrackedPods(Struct, omit_defaults=True, dict=True):
    pending: dict[str, KnownPod] = {}
    # When pods lately got a node or were deleted, and when the latter.
    departed: dict[str, float] = {}
    deleted: dict[str, float] = {}
    # Those that a scheduler has said are in its queue, which can be heard before the pod itself is seen.
    queued: dict[str, None] = {}
    # Some pending pods are not tracked, so a pod that is missing here may still wait.
    overflowed: bool = False
    # Of saved input, until its end.
    listings: list[PodListing] = []
    # The pending pods that a collector found when it started, until it has sent the events of those that left.
    first_list: Listing | None = None
    # The last time at which its earlier run vouched for the pods. A pod that has left waited at least until then.
    vouched_before_list: float = 0.0
    logged_placements: RecentPlacements = field(default_factory=RecentPlacements)
    # The keys of the workloads whose pods are placeholders. An event about a preempted pod does not say so.
    placeholders: dict[str, None] = {}

    def __post_init__(self) -> None:
        # The keys of pending pods that no scheduler has looked at, in their order.
        self.unjudged = dict.fromkeys(key for key, pod in self.pending.items() if pod.unjudged)

    def observe(self, observation: Observation, excerpt: Excerpt) -> None:
        match observation:
            case seen.PodRefused():
                if self.unjudged and not observation.second_hand:
                    self._judge(observation.pod.key)
            case seen.PodPlaced() | seen.PodGone():
                self._depart(observation.pod.key, excerpt.time)
                if isinstance(observation, seen.PodGone):
                    remember(self.deleted, observation.pod.key, excerpt.time, _MOST_DELETED)
            case Pod():
                if observation.role == "placeholder":
                    remember(self.placeholders, observation.workload.key, None, _MOST_PLACEHOLDERS)
                elif self.placeholders:
                    self.placeholders.pop(observation.workload.key, None)
                if observation.state in ("waiting", "gated", "refused"):
                    self._enter_object(observation, excerpt)
            case Queued(kind="Pod" | None) if observation.obstacle != "gated":
                self._judge(observation.subject.key)
                remember(self.queued, observation.subject.key, None, MOST_PODS)
            case PlacementLines():
                self.logged_placements.add(observation)
            case seen.PodCreated(pod=pod) if pod.key not in self.pending:
                known = KnownPod(observation.workload, excerpt.time, unjudged=excerpt)
                self._enter(pod.key, known, excerpt.time - CLOCK_GRAIN)
            case PodListing():
                self.listings = [*self.listings[1 - _MOST_LISTINGS :], observation]
            case Heartbeat(pending_is_partial=False) if "pods" in observation.covers:
                self._drop_uncounted(observation)

    def left_after(self, key: str, time: float) -> bool:
        if key in self.departed and is_later(self.departed[key], time):
            return True
        return time < self.logged_placements.latest and self.logged_placements.placed_after(key, time)

    def workload(self, pod: PodRef) -> Workload:
        known = self.pending.get(pod.key)
        return known.workload if known else workload_of(pod.namespace, pod.name)

    def arrivals_since(self, time: float, workload: Workload) -> Iterator[tuple[str, float]]:
        """The latest pods of the workload that were created or placed since then, each with that time."""
        for key, pod in islice(reversed(self.pending.items()), _MOST_RECENT):
            if pod.created >= time and pod.workload.key == workload.key:
                yield key, pod.created
        for key, left in islice(reversed(self.departed.items()), _MOST_RECENT):
            is_sibling = left >= time and key not in self.deleted and key.startswith(workload.key)
            if is_sibling and workload_of(workload.namespace, key.partition("/")[2]).name == workload.name:
                yield key, left

    def is_missing_from_listing(self, pod: PodRef, first_seen: float, now: float) -> bool:
        """Whether saved input lists all pods such as this one, without it."""
        known = self.pending.get(pod.key)
        # The key of a pod that has no name is a file and a line.
        if self.overflowed or ":" in pod.key or (known and known.from_object):
            return False
        if any(pod.key in listing.also for listing in self.listings):
            return False
        workload = self.workload(pod).key
        return any(
            (
                (listing.is_of_all_namespaces and pod.namespace)
                or (pod.namespace or "") in listing.namespaces
                or workload in listing.workloads
            )
            # Events that were fetched a moment after the pods can tell of one that is newer than the list.
            and not (first_seen > listing.time and now - first_seen < _BETWEEN_TWO_FETCHES)
            for listing in self.listings
        )

    def waiting_for(self, scheduler: str) -> list[KnownPod]:
        return [pod for key in self.unjudged if (pod := self.pending[key]).scheduler == scheduler]

    def forget_before(self, time: float) -> None:
        self.departed = {key: left for key, left in self.departed.items() if left >= time}
        self.deleted = {key: left for key, left in self.deleted.items() if left >= time}
        self.logged_placements.forget_before(time)
        for key, known in list(self.pending.items()):
            if not known.from_object and known.created < time:
                self._drop(key)

    def _drop_uncounted(self, heartbeat: Heartbeat) -> None:
        count = sum(heartbeat.pending.values())
        for key, known in list(self.pending.items()) if count != len(self.pending) else ():
            if known.workload.key not in heartbeat.pending and known.created < heartbeat.time:
                self._drop(key)
        self.overflowed &= count > len(self.pending)

    def _enter_object(self, pod: Pod, excerpt: Excerpt) -> None:
        key = pod.ref.key
        before = self.pending.get(key)
        # Events can overtake the object: a verdict that was already seen still stands.
        judged = before is not None and before.from_object and before.created == pod.created and not before.unjudged
        known = KnownPod(
            pod.workload,
            pod.created,
            pod.scheduler,
            pod.system_critical,
            pod.node_selector,
            pod.labels,
            from_object=True,
            claims=pod.claims,
            role=pod.role,
            may_wait_silently=pod.may_wait_silently or pod.nominated_node is not None,
        )
        if pod.state == "waiting" and not judged and key not in self.queued:
            known.unjudged = before.unjudged if before and before.from_object and before.unjudged else excerpt
        if pod.state != "gated":
            self._enter(key, known, pod.time + CLOCK_GRAIN)
        elif before:
            self._drop(key)

    def _enter(self, key: str, known: KnownPod, as_of: float) -> None:
        if self.left_after(key, as_of):
            return
        self._drop(key)
        self.pending[key] = known
        if known.unjudged:
            self.unjudged[key] = None
        if len(self.pending) > MOST_PODS + _SLACK:
            self.overflowed = True
            ranked = sorted(self.pending, key=lambda each: self.pending[each].importance, reverse=True)
            for surplus in ranked[MOST_PODS:]:
                self._drop(surplus)

    def _drop(self, key: str) -> None:
        self.pending.pop(key, None)
        self.unjudged.pop(key, None)

    def _judge(self, key: str) -> None:
        if key in self.unjudged:
            del self.unjudged[key]
            self.pending[key].unjudged = None

    def _depart(self, key: str, time: float) -> None:
        self.queued.pop(key, None)
        known = self.pending.get(key)
        if known and not (known.from_object and is_later(known.created, time)):
            self._drop(key)
        self.departed[key] = max(time, self.departed.pop(key, time))
        if len(self.departed) > _MOST_DEPARTED:
            self.departed = dict(list(self.departed.items())[_MOST_DEPARTED // 5 :])
