"""Follows each pod from its creation to its binding or deletion, and charges that time to a cause.

The meter is part of a cluster's state, so a replay or a rebalance counts no pod twice. It reads only what a collector
says of the pods themselves: an event, a log or another shipper could miss a pod, or invent one.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec import Struct, field

from pipeline.model.dictionaries import remember
from pipeline.model.ids import fingerprint
from pipeline.model.records import Heartbeat, Listing, Margin, Pod
from pipeline.model.times import DAY, MINUTE
from pipeline.model.wait_figures import GATED, NO_CAUSE, PLACEHOLDER, WaitingPods, count_in, owner_of, split_owner
from pipeline.waits.totals import WaitTotals

MOST_PODS, _MOST_LEFT, _MOST_GAPS = 20_000, 15_000, 50
# Heartbeats that are further apart than this leave a gap.
REACH = 20.0
# A cause can take this long to be found, as a dead scheduler does. Until then a pod's time is charged to none.
_FINDING = 45.0
# A collector that starts again repeats no more than this much.
_REPEATED = 2 * MINUTE
# A collector sends every pending pod again within half an hour.
_RELISTED = 45 * MINUTE
# While pods wait, a collector sends a heartbeat each second.
_PAUSE = 6.0
_EVENT_LAG, _MOST_EVENTS = 3.0, 5_000
# The more pods wait, the less often they are charged, so that this takes about a hundredth of a core.
_CHARGE_SECONDS, _PODS_A_SECOND = 2.0, 1_000
# Among those that left, this marks a pod that has been counted as placed.
_COUNTED = -1.0


class WaitReason(NamedTuple):
    """Why a workload waits: the root of its diagnoses."""

    cause: str
    diagnosis: str | None = None
    incident: str | None = None


class Uncreated(NamedTuple):
    """Pods that a workload may not create yet."""

    owner: str
    since: float
    pods: int
    # Other pods of the workload may wait for something else.
    reason: WaitReason | None = None


class WaitReasons(NamedTuple):
    """Both are by the key of the workload."""

    known: Mapping[str, WaitReason]
    uncreated: Mapping[str, Uncreated]


class MeteredPod(Struct, array_like=True, gc=False):
    workload: str
    # With the pod's own labels alone, since those of its namespace can come later, or change.
    owner: str
    created: float
    charged_until: float
    heard: float
    # What it waits for by its nature, whatever is diagnosed.
    own_cause: str | None = None
    # The seconds for each cause, the latest last.
    causes: dict[str, float] = {}
    incident: str | None = None


class MeterState(Struct, omit_defaults=True):
    # The first and the last time at which a collector vouched for the pods, and the gaps in between.
    since: float = 0.0
    vouched: float = 0.0
    gaps: list[tuple[float, float]] = []
    pods: dict[str, MeteredPod] = {}
    # Pods whose binding was heard of, with that time. Their event may yet say that it was earlier.
    placing: dict[str, tuple[MeteredPod, float]] = {}
    # The times of the events that came before that news.
    scheduled: dict[str, float] = {}
    # A margin is no wait, but goes to the same readers.
    margin: Margin | None = None
    # For pods that lately left, by a digest: the time of the last heartbeat then, and how far each was charged.
    left: dict[str, tuple[float, float]] = {}
    # For the workloads that have pods past the bound: how far those have been charged.
    unfollowed: dict[str, float] = {}
    charged_at: float = 0.0
    was_behind: bool = False
    waiting: list[WaitingPods] = []
    totals: WaitTotals = field(default_factory=WaitTotals)


class WaitMeter:
    def __init__(
        self, state: MeterState, reasons: Callable[[], WaitReasons], labels: Mapping[str, dict[str, str]]
    ) -> None:
        """`reasons` is asked only when it is needed. `labels` are those of the namespaces."""
        self.state, self._reasons, self._labels = state, reasons, labels
        # The owners whose pods have been placed since the last report.
        self.placed_for: set[str] = set()

    def see_pod(self, pod: Pod) -> None:
        state, key = self.state, pod.ref.key
        known = state.pods.get(key)
        if known and known.created != pod.created:
            if known.created > pod.created:
                return
            self._leave(key, known, pod.created, is_placed=False)
            known = None
        if known is None:
            _, charged = state.left.get(_digest(key, pod.created), (0.0, 0.0))
            is_pending = pod.state not in ("bound", "gone")
            if charged == _COUNTED or pod.state == "gone" or (is_pending and charged and pod.time <= charged):
                return
            start = max(pod.created, charged, state.since or pod.time, state.unfollowed.get(pod.workload.key, 0.0))
            known = MeteredPod(pod.workload.key, "", pod.created, start, 0.0)
            if is_pending and len(state.pods) < MOST_PODS:
                state.pods[key] = known
        known.owner, known.heard = owner_of(pod.namespace or "", pod.labels), max(state.vouched, pod.time)
        if pod.state == "bound" and pod.placed is None and int(pod.time) > pod.created:
            self._place(key, known, pod.time)
        elif pod.state in ("bound", "gone"):
            # Kubernetes dates a creation in whole seconds, so the end is taken in the same way.
            self._leave(key, known, pod.placed or int(pod.time), is_placed=pod.state == "bound")
        else:
            known.own_cause = GATED if pod.state == "gated" else PLACEHOLDER if pod.role == "placeholder" else None

    def see_scheduled(self, key: str, time: float) -> None:
        """The scheduler's event. A collector that is behind hears of a binding late, and the watch does not date it."""
        if key in self.state.placing:
            pod, heard = self.state.placing.pop(key)
            self._leave(key, pod, int(min(time, heard) if time >= pod.created else heard), is_placed=True)
        else:
            remember(self.state.scheduled, key, time, _MOST_EVENTS)

    def _place(self, key: str, pod: MeteredPod, heard: float) -> None:
        state = self.state
        if earlier := state.placing.pop(key, None):
            self._leave(key, earlier[0], int(earlier[1]), is_placed=True)
        state.pods.pop(key, None)
        self._remember(key, pod, _COUNTED)
        state.placing[key] = pod, heard
        if (time := state.scheduled.pop(key, 0.0)) >= pod.created or len(state.placing) > MOST_PODS:
            self.see_scheduled(key, time)

    def _whose(self, pod: MeteredPod) -> str:
        namespace, own = split_owner(pod.owner)
        return owner_of(namespace, self._labels[namespace] | own) if namespace in self._labels else pod.owner

    def see_first_list(self, listing: Listing) -> None:
        """A pod that it lacks is not known to have waited past the last heartbeat."""
        listed = set(listing.keys)
        self._lose(
            [key for key, pod in self.state.pods.items() if key not in listed and pod.created < listing.time - 1]
        )

    def see_heartbeat(self, heartbeat: Heartbeat) -> None:
        state, now = self.state, heartbeat.time
        if "pods" not in heartbeat.covers or now <= state.vouched:
            return
        # The news of what happened in a pause may come just after this heartbeat.
        is_behind = heartbeat.catching_up or (0 < state.vouched < now - _PAUSE and not state.was_behind)
        state.was_behind = is_behind
        for key, (_, heard) in list(state.placing.items()):
            if now - heard > _EVENT_LAG:
                self.see_scheduled(key, heard)
        if state.scheduled:
            state.scheduled = {key: time for key, time in state.scheduled.items() if state.vouched - time < REACH}
        if state.vouched and now - state.vouched > REACH:
            state.gaps = [*state.gaps[1 - _MOST_GAPS :], (state.vouched, now)]
            state.left = {digest: (at + now - state.vouched, charged) for digest, (at, charged) in state.left.items()}
        if now // MINUTE != state.vouched // MINUTE:
            state.left = {digest: each for digest, each in state.left.items() if now - each[0] < _REPEATED}
            state.gaps = [gap for gap in state.gaps if now - gap[1] < DAY]
            state.totals.forget_old(now)
        state.since, state.vouched = state.since or now, now
        if self._is_due(now) and not is_behind:
            self._lose([key for key, pod in state.pods.items() if _has_left(pod, heartbeat)])
            # A binding is dated by its whole second, which must not be before what has been charged.
            self._charge_all(heartbeat, int(now) - 1)

    def _is_due(self, now: float) -> bool:
        return now - self.state.charged_at >= max(_CHARGE_SECONDS, len(self.state.pods) / _PODS_A_SECOND)

    def _charge_all(self, heartbeat: Heartbeat, until: float) -> None:
        state, reasons, now = self.state, self._reasons(), heartbeat.time
        last, state.charged_at = int(state.charged_at or now) - 1, now
        before = {each.workload for each in state.waiting}
        groups: dict[tuple[str, str], WaitingPods] = {}
        whose: dict[str, str] = {}
        due: Counter[tuple[str, str, float]] = Counter()

        def count(workload: str, owner: str, reason: WaitReason, since: float, pods: int = 1) -> None:
            if (group := groups.get(key := (workload, reason.cause))) is None:
                group = groups[key] = WaitingPods(workload, owner, reason.cause, since)
            group.since, group.diagnosis = min(group.since, since), reason.diagnosis
            count_in(group.ages, now - since, pods)

        for pod in state.pods.values():
            count(
                pod.workload,
                owner := whose.get(pod.owner) or whose.setdefault(pod.owner, self._whose(pod)),
                reason := _reason(pod, reasons),
                pod.created,
            )
            if pod.charged_until < until and (reason.cause != NO_CAUSE or now - pod.created >= _FINDING):
                due[reason.cause, owner, pod.charged_until] += 1
                _note(pod, reason, until)
        unfollowed = self._past_the_bound(heartbeat)
        state.unfollowed = dict.fromkeys(unfollowed, until)
        for workload, pods in (self._uncreated(reasons) | unfollowed).items():
            reason = pods.reason or reasons.known.get(workload, WaitReason(NO_CAUSE))
            count(workload, pods.owner, reason, pods.since, pods.pods)
            # Nothing shows that these waited through a gap.
            start = max(last if workload in before else until - _FINDING, pods.since, state.since, until - _FINDING)
            due[reason.cause, pods.owner, start] += pods.pods
        for (cause, owner, start), number in due.items():
            state.totals.charge(cause, owner, start, until, number)
        state.waiting = list(groups.values())

    def _uncreated(self, reasons: WaitReasons) -> dict[str, Uncreated]:
        """A queue that gates pods has let them be created."""
        gated = {pod.workload for pod in self.state.pods.values() if pod.own_cause == GATED}
        return {key: each for key, each in reasons.uncreated.items() if key not in gated}

    def _past_the_bound(self, heartbeat: Heartbeat) -> dict[str, Uncreated]:
        """Only the collector's counts show these pods."""
        state, found = self.state, {}
        if not (workloads := heartbeat.pending if len(state.pods) >= MOST_PODS else state.unfollowed):
            return {}
        followed = Counter(pod.workload for pod in state.pods.values() if pod.own_cause != GATED)
        began = {each.workload: each.since for each in state.waiting}
        for workload in workloads:
            if (number := heartbeat.pending.get(workload, 0) - followed[workload]) > 0:
                owner = owner_of(namespace := workload.partition("/")[0], self._labels.get(namespace, {}))
                found[workload] = Uncreated(owner, began.get(workload, heartbeat.time), number)
        return found

    def _leave(self, key: str, pod: MeteredPod, time: float, *, is_placed: bool) -> None:
        state, waited, owner = self.state, max(time - pod.created, 0.0), self._whose(pod)
        if state.pods.get(key) is pod:
            del state.pods[key]
        # Most pods are placed at once, and are not worth asking about.
        if time > pod.charged_until:
            reason = _reason(pod, self._reasons()) if waited > 1 or pod.own_cause else WaitReason(NO_CAUSE)
            state.totals.charge(reason.cause, owner, pod.charged_until, time)
            _note(pod, reason, time)
        cause = max(pod.causes, key=pod.causes.__getitem__, default=NO_CAUSE)
        state.totals.count(cause, owner, waited, time, pod.incident, is_placed=is_placed)
        self._remember(key, pod, _COUNTED)
        self.placed_for.add(owner)

    def _lose(self, keys: list[str]) -> None:
        """Nothing says when or how these left. The collector may still find that one was placed."""
        for key in keys:
            self._remember(key, pod := self.state.pods.pop(key), pod.charged_until)

    def _remember(self, key: str, pod: MeteredPod, charged: float) -> None:
        remember(self.state.left, _digest(key, pod.created), (self.state.vouched, charged), _MOST_LEFT)


def _reason(pod: MeteredPod, reasons: WaitReasons) -> WaitReason:
    """A diagnosis can end a moment before its pods are placed, so a pod keeps its last cause."""
    known = reasons.known.get(pod.workload)
    if pod.own_cause and not (known and pod.own_cause == GATED):
        return WaitReason(pod.own_cause)
    return known or WaitReason(next(reversed(pod.causes), NO_CAUSE))


def _note(pod: MeteredPod, reason: WaitReason, until: float) -> None:
    pod.causes[reason.cause] = pod.causes.pop(reason.cause, 0.0) + until - pod.charged_until
    pod.charged_until, pod.incident = until, reason.incident or pod.incident


def _has_left(pod: MeteredPod, heartbeat: Heartbeat) -> bool:
    is_counted = pod.workload in heartbeat.pending or heartbeat.pending_is_partial or pod.own_cause == GATED
    return not is_counted or heartbeat.time - pod.heard > _RELISTED


def _digest(key: str, created: float) -> str:
    return fingerprint(f"{key} {created:.0f}", 6)
