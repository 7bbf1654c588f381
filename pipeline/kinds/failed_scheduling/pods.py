"""Which episode each refused pod is in, until it is bound or gone.

A pending pod's event is rewritten only every 30 minutes, so silence never ends an episode; a placement, a deletion or
a collector's count of pending pods does.
"""

from collections.abc import Set
from typing import ClassVar

from msgspec import structs

from pipeline.episodes.episode import Member, Step, Urgency
from pipeline.episodes.members import EXPIRY, WATCH_LAG, MemberDetector, Sign
from pipeline.kinds.failed_scheduling.episode import RefusedPods
from pipeline.kinds.failed_scheduling.severity import waits_as_in_a_queue
from pipeline.model.observations import Excerpt, PodRefused, Verdict
from pipeline.model.records import Heartbeat, Pod
from pipeline.model.times import MINUTE, later_of, on_one_timeline
from pipeline.model.workloads import PodRef, Workload, workload_of
from pipeline.state.pods import CLOCK_GRAIN, KnownPod

# A scheduler tries a refused pod again, and logs that, at least every five minutes.
_LOGGED_RETRY = 15 * MINUTE
_LONGEST_LAG = 10.0


class RefusedPodTracker(MemberDetector[RefusedPods, Verdict]):
    bound: ClassVar = 5_000
    episode_type: ClassVar = RefusedPods

    def prepare(self) -> None:
        super().prepare()
        self._partial = {key for key, episode in self.store.episodes.items() if episode.is_partial}
        self._lacks_namespaces = any(key.startswith("/") for key in self.store.workload_keys())

    def begin(self, episode: RefusedPods) -> None:
        """For a subclass to add what it knows of a new episode's workload."""

    def awaited_pods(self) -> Set[str] | None:
        # A refusal that gave no namespace is ended by a placement in any.
        return None if self._lacks_namespaces else super().awaited_pods()

    def waiting_pods(self) -> dict[str, float]:
        return {pod: member.since for each in self.store.episodes.values() for pod, member in each.members.items()}

    def refuse(self, refusal: PodRefused, excerpt: Excerpt) -> RefusedPods | None:
        key, time, verdict = refusal.pod.key, excerpt.time, refusal.verdict
        if self.cluster.pods.left_after(key, time):
            return None
        episode = self.store.by_member.get(key)
        if episode is None and not refusal.is_current and self._was_gone_since(key, time):
            return None
        if episode and key not in self.cluster.pods.pending and _is_retry(refusal, time, episode):
            member = episode.members[key]
            member.heard = episode.verdict_time = episode.updated = time
            member.is_hearsay, episode.report = False, verdict
            episode.evidence.add(excerpt)
            self.store.touch(episode)
            return episode
        if episode and refusal.is_current:
            # A condition keeps its time when its message changes.
            refusal, is_news = structs.replace(refusal, since=time), verdict.cause != episode.cause
            time = later_of(later_of(time, episode.members[key].heard), (is_news and self.cluster.present) or time)
            excerpt = structs.replace(excerpt, time=time) if is_news else excerpt
        is_overruled = episode is not None and self._is_overruled(refusal, time, episode.members[key], episode.report)
        episode = episode if is_overruled else self._admit(key, refusal, excerpt, episode)
        if episode is None:
            return None
        if key in episode.members:
            member = episode.members[key]
            member.since = min(member.since, refusal.since or time, time)
            episode.started = min(episode.started, member.since)
            member.object_seen = self.cluster.clock if refusal.is_current else member.object_seen
            if not refusal.second_hand:
                member.heard, member.is_hearsay = time if member.is_hearsay else max(member.heard, time), False
        if not is_overruled and (episode.verdict_time is None or time >= episode.verdict_time):
            episode.report, episode.verdict_time = verdict, None if refusal.second_hand else time
        episode.updated = max(episode.updated, time)
        episode.evidence.add(excerpt)
        self.store.touch(episode)
        return episode

    def _was_gone_since(self, key: str, time: float) -> bool:
        """A restart reads old events again. A collector that has since vouched for the pods did not have this one."""
        pods, vouched = self.cluster.pods, self.cluster.covered("pods").latest
        return vouched is not None and vouched - time > _LONGEST_LAG and not (key in pods.pending or pods.overflowed)

    def _is_overruled(self, refusal: PodRefused, time: float, member: Member, verdict: Verdict) -> bool:
        """What the scheduler last said of a pod stands against an autoscaler's words, and an older or cut message."""
        if member.is_hearsay or refusal.is_current:
            return False
        # Another shipper sends pods only now and then, so there an event may be newer.
        has_condition = member.object_seen is not None and not self.cluster.is_relayed("pods")
        is_denied = has_condition and refusal.verdict.event_in is not None
        is_cut = refusal.verdict.partial and not verdict.partial
        return is_denied or is_cut or refusal.second_hand or time < member.heard

    def learn_from(self, episode: RefusedPods, pod: Pod | KnownPod) -> None:
        episode.system_critical |= pod.system_critical
        episode.role = pod.role
        episode.node_selector = pod.node_selector or episode.node_selector
        episode.labels = pod.labels or episode.labels
        episode.first_created = min(pod.created, episode.first_created or pod.created)
        if (workload := pod.workload).kind and workload.may_be(episode.workload):
            self._set_workload(episode, workload)
        if (urgency := _urgency(episode.workload, episode.cause, episode)) != episode.urgency:
            self.store.regroup(episode, episode.group, urgency)
        self.store.touch(episode)

    def depart(self, pod: PodRef, excerpt: Excerpt, step: Step) -> None:
        members = self.store.by_member
        for key in (pod.key, PodRef(None, pod.name, pod.stand_in).key) if members else ():
            episode = members.get(key)
            # An earlier time is that of an earlier pod of the same name, as in a StatefulSet.
            if episode is None or excerpt.time < (since := episode.members[key].since) - CLOCK_GRAIN:
                continue
            time = excerpt.time if on_one_timeline(excerpt.time, since) else episode.updated
            if not self.release(key, time, step, may_be_replaced=step == "delete").members:
                episode.evidence.add(excerpt)

    def check_against_count(self, heartbeat: Heartbeat) -> None:
        cluster = self.cluster
        if "pods" in heartbeat.covers:
            # A collector that has just started has yet to send the events that tell a placement from a deletion.
            if cluster.pods.first_list is None:
                self._count(heartbeat)
        elif "pods" not in cluster.coverage:
            if cluster.missed_until and "logs" in heartbeat.covers:
                self._expire_pods_not_refused_since_loss(heartbeat)
            # A relay vouches for no events, yet a refusal that is not repeated must end there too.
            if "events" in heartbeat.covers or not (heartbeat.faults or heartbeat.catching_up):
                for episode in self.store.open_episodes():
                    if heartbeat.time - episode.updated > EXPIRY:
                        self._release_all(episode, "expire")

    def _count(self, heartbeat: Heartbeat) -> None:
        """A count changes only the episodes that it has no pod of, and those whose pods are not all members."""
        counts, store, time = heartbeat.pending, self.store, heartbeat.time
        for episode in [store.episodes[key] for key in sorted(self._partial) if key in store.episodes]:
            if episode.is_open and (episode.workload.key in counts or not heartbeat.pending_is_partial):
                self._note_count(episode, counts.get(episode.workload.key, 0), time)
        empty = set() if all(counts.values()) else {key for key, count in counts.items() if not count}
        if not heartbeat.pending_is_partial:
            empty |= store.workload_keys() - counts.keys()
        for episode in [episode for key in sorted(empty) for episode in store.with_workload(key) if episode.members]:
            if time - episode.updated >= WATCH_LAG or time - episode.started >= MINUTE:
                self._release_all(episode, "delete")

    def _note_count(self, episode: RefusedPods, count: int, time: float) -> None:
        before, episode.untracked = episode.untracked, max(count - len(episode.members), 0)
        episode.most_members = max(episode.most_members, count)
        if before != episode.untracked:
            self.store.touch(episode)
            episode.updated = episode.updated if episode.untracked else max(episode.updated, time)

    def _release_all(self, episode: RefusedPods, step: Step) -> None:
        for key in list(episode.members):
            self.release(key, None, step)

    def _expire_pods_not_refused_since_loss(self, heartbeat: Heartbeat) -> None:
        """The line that said they were bound may be among what was lost, and no count of pods will make up for it."""
        loss = self.cluster.missed_until
        for episode in self.store.open_episodes() if heartbeat.time - loss >= _LOGGED_RETRY else ():
            # A scheduler that is down refuses nobody.
            if self.cluster.activity(episode.scheduler).work.first_after(loss):
                for key in [key for key, member in episode.members.items() if member.heard < loss]:
                    self.release(key, None, "expire")

    def _admit(self, key: str, refusal: PodRefused, excerpt: Excerpt, before: RefusedPods | None) -> RefusedPods | None:
        """Put a pod into the episode of its workload and cause."""
        time, cause, known = excerpt.time, refusal.verdict.cause, self.cluster.pods.pending.get(key)
        workload = known.workload if known else workload_of(refusal.pod.namespace, refusal.pod.name)
        if before and before.is_for(workload, cause):
            return before
        if before is None and (self.policy.ignores(workload) or self._is_said_first_hand(refusal, workload)):
            return None
        since = min(time, refusal.since or time, before.members[key].since if before else time)
        member, former_cause = Member(since, time, refusal.second_hand), before and before.cause
        group = self._group(workload, cause)
        urgency = _urgency(workload, cause, known)
        episode = self.admit(Sign(key, member, group, cause, refusal.verdict, urgency, workload, refusal.pod.name))
        if episode is None:
            return None
        if episode is before:
            self._set_workload(episode, workload)
            episode.explained = episode.explained if cause == former_cause else None
        elif episode.count == 1 and episode.publication is None:
            episode.scheduler = refusal.scheduler or self.cluster.replica(excerpt.source).actor
            self.begin(episode)
        if known:
            self.learn_from(episode, known)
        if episode.is_partial:
            self._partial.add(episode.key)
        if self.vacant:
            self.store.touch_open(workload.key)
        self._lacks_namespaces |= workload.namespace is None
        return episode

    def _group(self, workload: Workload, cause: str) -> str:
        """The workload and the cause, and the workload's kind too if a namesake of another kind has that group."""
        for episode in reversed(self.store.with_workload(workload.key)):
            if episode.is_for(workload, cause) and episode is self.store.latest(episode.group):
                return episode.group
        group = f"{workload.key} {cause}"
        return f"{group} {workload.kind}" if self.store.latest(group) else group

    def _set_workload(self, episode: RefusedPods, workload: Workload) -> None:
        if workload != episode.workload:
            self.store.drop_workload(episode, episode.workload)
            self.store.add_workload(episode, workload)

    def _is_said_first_hand(self, refusal: PodRefused, workload: Workload) -> bool:
        """An autoscaler's words add no pod to a workload that the scheduler itself has spoken of."""
        episodes = self.store.with_workload(workload.key) if refusal.second_hand else ()
        return any(each.members and each.verdict_time and each.workload.may_be(workload) for each in episodes)


def _is_retry(refusal: PodRefused, time: float, episode: RefusedPods) -> bool:
    """The commonest refusal by far is the scheduler's newest in a log, for the same cause as before."""
    verdict = refusal.verdict
    is_plain = not (verdict.partial or refusal.since or refusal.second_hand)
    return is_plain and time >= episode.updated and verdict.cause == episode.cause and episode.verdict_time is not None


def _urgency(workload: Workload, cause: str, known: KnownPod | RefusedPods | None) -> Urgency:
    if known and known.system_critical:
        return "critical"
    return "harmless" if waits_as_in_a_queue(workload, known.role if known else "service", cause) else "fault"
