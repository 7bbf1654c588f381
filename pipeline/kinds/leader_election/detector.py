"""Leader election. Lag is time without a leader: a healthy standby waits for ever, and that is never reported."""

from collections.abc import Iterator
from typing import ClassVar

from msgspec import Struct, field

from pipeline.episodes.detector import DetectorState, Inference, InferringDetector
from pipeline.episodes.episode import Episode
from pipeline.episodes.evidence import EvidenceSample, trimmed
from pipeline.kinds.failing_calls import RETRY_SILENCE
from pipeline.kinds.leader_election import KIND, SLOW_ACQUIRE, LeaderFacts, advice
from pipeline.kinds.leader_election.history import HistoryReader, lock_finding, term_key
from pipeline.kinds.leader_election.terms import Leadership, Term
from pipeline.model import observations as seen
from pipeline.model.diagnosis import Severity
from pipeline.model.ids import episode_key
from pipeline.model.kinds import Advice
from pipeline.model.observations import Excerpt, Observation
from pipeline.model.policy import Policy
from pipeline.model.records import Lease
from pipeline.model.times import MINUTE
from pipeline.parse.components import scheduler_of
from pipeline.state.cluster import MOST_SCHEDULERS, ClusterState

_DEFAULT_LOCK = "kube-system/kube-scheduler"
# Beyond the lease's duration: time for the kubelet to start the container again, and for its first lines to be read.
_RESTART = 8.0


class LeaseWait(Struct, omit_defaults=True):
    """A replica's wait for the lease, from when it began to meet errors."""

    lock: str
    source: str
    since: float
    first_error: float
    last_error: float
    acquired: float | None = None
    evidence: EvidenceSample = field(default_factory=EvidenceSample)


class LeaderState(DetectorState[Episode], omit_defaults=True):
    locks: dict[str, Leadership] = {}
    seeking: dict[str, Excerpt] = {}
    # By the key of the episode that each may become.
    waits: dict[str, LeaseWait] = {}
    last_lock_error: dict[str, float] = {}


class LeaderDetector(InferringDetector):
    kind: ClassVar = KIND
    reads: ClassVar = (seen.SeekingLease, seen.LeaseAcquired, seen.LeaseLost, seen.LockError, Lease)
    follows: ClassVar = (seen.StoppedCleanly,)
    state: LeaderState

    def observe(self, observation: Observation, excerpt: Excerpt) -> None:
        if isinstance(observation, Lease):
            self._leadership(observation.ref.key).renew(observation, excerpt, self.cluster)
            return
        replica = self.cluster.replicas.get(excerpt.source)
        if replica and replica.is_descheduler:
            return
        usual = next(iter(self.state.locks)) if len(self.state.locks) == 1 else _DEFAULT_LOCK
        lock = getattr(observation, "lock", None) or (replica and replica.lock) or usual
        match observation:
            case seen.SeekingLease():
                self.state.seeking[excerpt.source] = trimmed(excerpt)
            case seen.LeaseAcquired(holder=holder):
                self._leadership(lock).acquire(excerpt, holder)
                self.state.seeking.pop(excerpt.source, None)
                if wait := self._wait_of(excerpt):
                    wait.acquired = excerpt.time
                    wait.evidence.add(excerpt)
            # Older standbys also said "leaderelection lost" when they were stopped.
            case seen.LeaseLost(exiting=exiting) if not exiting or excerpt.source not in self.state.seeking:
                self.state.seeking.pop(excerpt.source, None)
                self._leadership(lock).lose(excerpt, exiting=exiting)
            case seen.StoppedCleanly() if lock in self.state.locks:
                self.state.locks[lock].stop(excerpt)
            case seen.LockError():
                self._add_lock_error(lock, excerpt)

    def _leadership(self, lock: str) -> Leadership:
        """Past the limit, what is told of a new lock is dropped."""
        has_room = lock in self.state.locks or len(self.state.locks) < MOST_SCHEDULERS
        return self.state.locks.setdefault(lock, Leadership()) if has_room else Leadership()

    def _wait_of(self, excerpt: Excerpt) -> LeaseWait | None:
        for wait in self.state.waits.values():
            is_recent = wait.since <= excerpt.time <= wait.last_error + RETRY_SILENCE
            if wait.source == excerpt.source and wait.acquired is None and is_recent:
                return wait
        return None

    def _add_lock_error(self, lock: str, excerpt: Excerpt) -> None:
        time = excerpt.time
        if lock in self.state.last_lock_error or len(self.state.last_lock_error) < MOST_SCHEDULERS:
            self.state.last_lock_error[lock] = max(time, self.state.last_lock_error.get(lock, time))
        seeking = self.state.seeking.get(excerpt.source)
        if seeking is None or seeking.time > time:
            return
        wait = self._wait_of(excerpt)
        if wait is None:
            # A standby of long standing was not kept waiting by errors that came days later.
            since = seeking.time if time - seeking.time <= 5 * MINUTE else time
            new = LeaseWait(lock, excerpt.source, since, time, time)
            wait = self.state.waits.setdefault(episode_key(f"wait {lock}", time), new)
            wait.evidence.add(seeking)
        wait.last_error = max(wait.last_error, time)
        wait.evidence.add(excerpt)

    def inferences(self) -> Iterator[Inference]:
        cluster, gaps = self.cluster, dict[str, list[Inference]]()
        for lock, leadership in self.state.locks.items():
            duration = cluster.activity(scheduler_of(lock)).lease_duration
            if not leadership.terms or leadership.is_uneventful(cluster.clock - duration):
                continue
            term = leadership.terms[-1]
            term.had_no_standby = term.had_no_standby or _has_no_standby(term, duration, cluster)
            reader = HistoryReader(lock, leadership, self.state.last_lock_error.get(lock), cluster, self.policy)
            gaps[lock] = list(reader.gaps())
            yield from reader.losses()
            yield from gaps[lock]
        for key, wait in self.state.waits.items():
            is_covered = any(
                gap.finding.started <= wait.last_error and wait.since <= (gap.finding.ended or wait.since)
                for gap in gaps.get(wait.lock, ())
            )
            if not is_covered and (slow := _slow_acquire(key, wait, cluster, self.policy)):
                yield slow

    def forget(self, episode: Episode) -> None:
        super().forget(episode)
        self.state.waits.pop(episode.key, None)
        for lock, leadership in self.state.locks.items():
            for term in leadership.terms:
                term.forgotten += [what for what in ("loss", "gap") if episode.key == term_key(what, lock, term)]

    def forget_before(self, time: float) -> None:
        episodes, replicas, waits = self.store.episodes, self.cluster.replicas, self.state.waits
        self.state.waits = {key: wait for key, wait in waits.items() if key in episodes or wait.last_error >= time}
        self.state.seeking = {source: began for source, began in self.state.seeking.items() if source in replicas}
        for leadership in self.state.locks.values():
            leadership.forget_before(time)


def _has_no_standby(term: Term, lease_duration: float, cluster: ClusterState) -> bool:
    """The leader's pod is the only one, and its log, which is being read, shows no new start."""
    if term.renewal is None or term.source is None or cluster.age(term.renewal.time) < lease_duration + _RESTART:
        return False
    replica = cluster.replica(term.source)
    logs = cluster.scheduler_logs.get(replica.collector or "")
    return logs is not None and set(logs) <= {term.source} and replica.role not in ("starting", "standby")


def _slow_acquire(key: str, wait: LeaseWait, cluster: ClusterState, policy: Policy) -> Inference | None:
    activity = cluster.activity(scheduler_of(wait.lock))
    ended = wait.acquired
    waited = (ended or wait.last_error) - wait.since
    errors_lasted = wait.last_error - wait.first_error > activity.lease_duration
    # Another replica's work shows that this one was only a standby.
    someone_led = activity.work.any_within(wait.first_error + 1, (ended or wait.last_error + RETRY_SILENCE) - 1)
    if someone_led or waited <= activity.lease_duration or (ended is None and not errors_lasted):
        return None
    if ended is None and cluster.heard_until(cluster.replica(wait.source)) > wait.last_error + RETRY_SILENCE:
        ended = wait.last_error
    severity: Severity = "warning" if waited > policy.failover_leases * activity.lease_duration else "info"
    finding = lock_finding(wait.lock, SLOW_ACQUIRE, severity, wait.since, ended, confidence="likely")
    summary = advice.slow_acquire(wait.lock, waited, acquired=wait.acquired is not None)
    facts = LeaderFacts(lock=wait.lock, wait_seconds=round(waited, 1))
    words = Advice(summary, advice.fixes(finding, wait.lock), facts)
    return Inference(key, finding, words, wait.evidence.excerpts, wait.acquired or wait.last_error)
