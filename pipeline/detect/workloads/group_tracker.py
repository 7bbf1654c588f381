"""Which group each refused pod is in, until it is bound or gone.

A pending pod's event is rewritten only every 30 minutes, so silence never ends an episode; a placement, a deletion or
a collector's count of pending pods does.
"""

from collections.abc import Iterator, Set

from pipeline.detect.detector import Detector
from pipeline.detect.workloads.holds import waits_as_in_a_queue
from pipeline.detect.workloads.pod_group import PodGroup
from pipeline.model.ids import episode_key
from pipeline.model.observations import Excerpt, PodRefused
from pipeline.model.policy import Policy
from pipeline.model.records import Heartbeat
from pipeline.model.times import MINUTE, on_one_timeline
from pipeline.model.workloads import PodRef, Workload
from pipeline.state.cluster import ClusterState
from pipeline.state.pods import CLOCK_GRAIN, MOST_PODS

# A workload whose pods fail again this soon is still in the same episode.
_REOPEN_WINDOW = 2 * MINUTE
# With events alone, a deleted pod leaves no trace; a pending one is heard of again within this time.
_EXPIRY = 45 * MINUTE
# A scheduler tries a refused pod again, and logs that, at least every five minutes.
_LOGGED_RETRY = 15 * MINUTE
# Pods and events come by different watches, so a count can lag a refusal.
_COUNT_LAG = 2.0
# How many groups there may be for one more to be opened: a long batch queue leaves room for what is more urgent.
_ROOM_FOR_QUEUED, _ROOM_FOR_ORDINARY, _ROOM_FOR_CRITICAL = 4_000, 5_000, 5_500
_DROPPED_AT_ONCE = 500


class GroupTracker(Detector):
    groups: dict[str, PodGroup] = {}
    # By the key of a workload, its latest group for each cause.
    latest: dict[str, dict[str, str]] = {}
    group_of_pod: dict[str, str] = {}
    # The groups of CronJobs that await their next run.
    between_runs: dict[str, None] = {}
    # Every group was open when room was last sought, and none has ended since.
    all_are_open: bool = False
    has_left_out_a_group: bool = False
    # These three spare a look at every group. Each default only costs that look.
    # No group has changed, and none has a timer that ends before then.
    unchanged_until: float = 0.0
    may_have_overflowed: bool = True
    may_lack_namespaces: bool = True

    def on_new_group(self, group: PodGroup, cluster: ClusterState) -> None:
        """For a subclass to add what it knows of the workload."""

    def group_with(self, pod: str) -> PodGroup | None:
        return self.groups.get(self.group_of_pod.get(pod, ""))

    def groups_of(self, workload_key: str) -> Iterator[tuple[str, PodGroup]]:
        return ((key, self.groups[key]) for key in self.latest.get(workload_key, {}).values())

    def awaited_pods(self) -> Set[str] | None:
        # A refusal that gave no namespace is ended by a placement in any.
        self.may_lack_namespaces = self.may_lack_namespaces and any(key.startswith("/") for key in self.latest)
        return None if self.may_lack_namespaces else self.group_of_pod.keys()

    def waiting_pods(self) -> dict[str, float]:
        return {pod: self.groups[key].waiting[pod] for pod, key in self.group_of_pod.items()}

    def is_full(self) -> bool:
        return self.has_left_out_a_group and len(self.groups) >= _ROOM_FOR_QUEUED

    def refuse(self, refusal: PodRefused, excerpt: Excerpt, cluster: ClusterState, policy: Policy) -> None:
        pod, time = refusal.pod, excerpt.time
        key = pod.key
        if cluster.pods.left_after(key, time):
            return
        before = self.group_with(key)
        if before and key not in cluster.pods.pending and before.takes_retry(key, refusal, excerpt):
            return
        workload = cluster.pods.workload(pod)
        if before is None and (policy.ignores(workload) or self._is_said_first_hand(refusal, workload)):
            return
        is_overruled = before is not None and before.overrules(key, refusal, time)
        if before and (is_overruled or before.is_for(workload, refusal.verdict.cause)):
            group: PodGroup | None = before
            before.admit(key, pod.name, min(time, refusal.since or time))
        else:
            group = self._move(refusal, workload, excerpt, cluster)
        if group:
            group.note_refusal(key, refusal, excerpt, is_overruled=is_overruled)

    def depart(self, pod: PodRef, excerpt: Excerpt, *, placed: bool) -> None:
        for key in (pod.key, PodRef(None, pod.name, pod.stand_in).key) if self.group_of_pod else ():
            group = self.group_with(key)
            # Otherwise it was an earlier pod of the same name, as in a StatefulSet.
            if group is None or excerpt.time < group.waiting[key] - CLOCK_GRAIN:
                continue
            since = group.waiting[key]
            time = excerpt.time if on_one_timeline(excerpt.time, since) else group.updated
            group.longest_wait = max(group.longest_wait, time - since)
            group.any_placed |= placed
            self._let_go(key, time)
            if not group.waiting:
                group.evidence.add(excerpt)

    def check_against_count(self, heartbeat: Heartbeat, cluster: ClusterState) -> None:
        counts_pods = "pods" in heartbeat.covers
        if cluster.missed_until and "logs" in heartbeat.covers and "pods" not in cluster.coverage:
            self._drop_pods_not_refused_since_loss(heartbeat, cluster)
        # A relay vouches for no events, yet a refusal that is not repeated must end there too.
        is_reading = "events" in heartbeat.covers or not (heartbeat.faults or heartbeat.catching_up)
        if not counts_pods and (not is_reading or "pods" in cluster.coverage):
            return
        for group in self._groups_to_count(heartbeat):
            if not (group.waiting or group.untracked):
                continue
            if heartbeat.pending_is_partial and group.workload.key not in heartbeat.pending:
                continue
            count = heartbeat.pending.get(group.workload.key, 0)
            if counts_pods and group.overflowed:
                group.note_count(count, heartbeat.time)
                self.all_are_open &= group.is_open
                self.unchanged_until = 0.0 if group.changed else self.unchanged_until
            group.expired = not counts_pods and heartbeat.time - group.updated > _EXPIRY
            is_recent = heartbeat.time - group.updated < _COUNT_LAG and heartbeat.time - group.started < MINUTE
            if group.expired or (counts_pods and count == 0 and not is_recent):
                for key in list(group.waiting):
                    self._let_go(key, group.updated)

    def forget(self, key: str) -> None:
        if key in self.groups:
            self._unlist(key)
            for pod in self.groups.pop(key).waiting:
                del self.group_of_pod[pod]

    def forget_before(self, time: float, cluster: ClusterState) -> None:
        self.has_left_out_a_group = self.is_full()

    def _groups_to_count(self, heartbeat: Heartbeat) -> list[PodGroup]:
        """A count changes only the groups that it has no pod of, and those whose pods are not all tracked."""
        if "pods" not in heartbeat.covers or not self.groups:
            return [group for group in self.groups.values() if heartbeat.time - group.updated > _EXPIRY]
        counts = heartbeat.pending
        empty = set() if all(counts.values()) else {key for key, count in counts.items() if not count}
        if not heartbeat.pending_is_partial:
            empty |= self.latest.keys() - counts.keys()
        emptied = [group for key in sorted(empty) for _, group in self.groups_of(key) if not group.overflowed]
        overflowed = [group for group in self.groups.values() if group.overflowed] if self.may_have_overflowed else []
        self.may_have_overflowed = bool(overflowed)
        return emptied + overflowed

    def _drop_pods_not_refused_since_loss(self, heartbeat: Heartbeat, cluster: ClusterState) -> None:
        """The line that said they were bound may be among what was lost, and no count of pods will make up for it."""
        if heartbeat.time - cluster.missed_until < _LOGGED_RETRY:
            return
        # A scheduler that is down refuses nobody.
        for group in self.groups.values():
            if not group.waiting or not cluster.activity(group.scheduler).work.first_after(cluster.missed_until):
                continue
            for key in [key for key in group.waiting if group.refused_at.get(key, 0.0) < cluster.missed_until]:
                self._release(group, key, group.updated)
                group.expired = not group.waiting

    def _is_said_first_hand(self, refusal: PodRefused, workload: Workload) -> bool:
        """An autoscaler's words add no pod to a workload that the scheduler itself has spoken of."""
        groups = (group for _, group in self.groups_of(workload.key) if group.workload.may_be(workload))
        return refusal.second_hand and any(group.waiting and not group.second_hand for group in groups)

    def _let_go(self, pod: str, time: float) -> None:
        """The pod was placed, or is gone."""
        key = self.group_of_pod[pod]
        group = self.groups[key]
        self._release(group, pod, time)
        if not group.is_open and group.workload.kind == "CronJob" and not group.any_placed and not group.expired:
            group.missed_runs += 1
            group.awaits_next_run, self.between_runs[key] = True, None

    def _release(self, group: PodGroup, pod: str, time: float) -> float:
        del self.group_of_pod[pod]
        self.all_are_open, self.unchanged_until = False, 0.0
        return group.release(pod, time)

    def _move(
        self, refusal: PodRefused, workload: Workload, excerpt: Excerpt, cluster: ClusterState
    ) -> PodGroup | None:
        """Put a pod into the group of its workload and cause. None if there is no room for that."""
        key, time = refusal.pod.key, excerpt.time
        since = min(time, refusal.since or time)
        before = self.group_with(key)
        group_key = (
            self._current_group(workload, refusal.verdict.cause, time)
            or self._reuse_own_group(refusal, workload)
            or self._open_group(refusal, workload, excerpt, cluster)
        )
        if group_key is None:
            return None
        group = self.groups[group_key]
        if before and before is not group:
            since = min(since, self._release(before, key, time))
            before.superseded_by = None if before.waiting or before.any_placed else group_key
        if before is None and len(self.group_of_pod) >= MOST_PODS and group.waiting:
            group.overflowed = group.changed = self.may_have_overflowed = True
            return group
        group.admit(key, refusal.pod.name, since)
        self.group_of_pod[key] = group_key
        if known := cluster.pods.pending.get(key):
            group.learn_from(known)
        return group

    def _current_group(self, workload: Workload, cause: str, time: float) -> str | None:
        for key, group in self.groups_of(workload.key):
            can_reopen = not group.superseded_by and abs(time - group.updated) <= _REOPEN_WINDOW
            if group.is_for(workload, cause) and (group.is_open or can_reopen):
                return key
        return None

    def _reuse_own_group(self, refusal: PodRefused, workload: Workload) -> str | None:
        """A pod that is alone in its group stays in that episode, under a new cause or its real owner."""
        group = self.group_with(refusal.pod.key)
        if group is None or group.pod_count != 1:
            return None
        key = self.group_of_pod[refusal.pod.key]
        self._unlist(key)
        group.explained = group.explained if group.verdict.cause == refusal.verdict.cause else None
        group.workload, group.verdict = workload, refusal.verdict
        self._list(key, workload, self._slot(workload, refusal.verdict.cause))
        return key

    def _open_group(
        self, refusal: PodRefused, workload: Workload, excerpt: Excerpt, cluster: ClusterState
    ) -> str | None:
        time, cause = excerpt.time, refusal.verdict.cause
        known = cluster.pods.pending.get(refusal.pod.key)
        room = _ROOM_FOR_QUEUED if waits_as_in_a_queue(workload, cause) else _ROOM_FOR_ORDINARY
        if not self._make_room(_ROOM_FOR_CRITICAL if known and known.system_critical else room):
            self.has_left_out_a_group = True
            return None
        slot = self._slot(workload, cause)
        key = episode_key(f"{workload.key} {slot}", time)
        if key not in self.groups:
            scheduler = refusal.scheduler or cluster.replica(excerpt.source).actor
            since = min(time, refusal.since or time)
            self.groups[key] = PodGroup(
                workload, scheduler, refusal.verdict, time, since, time, second_hand=refusal.second_hand
            )
        self.on_new_group(self.groups[key], cluster)
        self._list(key, workload, slot)
        return key

    def _slot(self, workload: Workload, cause: str) -> str:
        """The place of a group in `latest`: its cause, unless a namesake of another kind has that."""
        holder = self.groups.get(self.latest.get(workload.key, {}).get(cause, ""))
        return cause if holder is None or holder.workload.may_be(workload) else f"{cause} {workload.kind}"

    def _make_room(self, room: int) -> bool:
        """What is over makes room for what is not, and can no longer be revised then. Reported ones go first."""
        while len(self.groups) >= room and not self.all_are_open:
            ended = sorted(
                (group.changed, group.updated, key) for key, group in self.groups.items() if not group.is_open
            )
            for *_, key in ended[:_DROPPED_AT_ONCE]:
                self.forget(key)
            self.all_are_open = len(ended) <= _DROPPED_AT_ONCE
        return len(self.groups) < room

    def _list(self, key: str, workload: Workload, slot: str) -> None:
        self.latest.setdefault(workload.key, {})[slot] = key
        self.may_lack_namespaces |= workload.key.startswith("/")

    def _unlist(self, key: str) -> None:
        workload = self.groups[key].workload.key
        self.latest[workload] = {slot: other for slot, other in self.latest.get(workload, {}).items() if other != key}
        if not self.latest[workload]:
            del self.latest[workload]
