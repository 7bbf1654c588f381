"""An episode of failing calls to the API server, and the proof that it is over. Silence alone proves little."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from msgspec import Struct

from pipeline.episodes.detector import Detector
from pipeline.episodes.episode import Episode
from pipeline.model.diagnosis import Severity, Subject
from pipeline.model.kinds import Finding
from pipeline.model.observations import Caller, Excerpt
from pipeline.model.times import HOUR, MINUTE, on_one_timeline
from pipeline.state.cluster import ClusterState
from pipeline.state.intervals import Intervals, earliest
from pipeline.state.replicas import DESCHEDULER, Replica

# A failing informer logs at least once a minute, so twice that without a line means that it stopped failing.
RETRY_SILENCE = 2 * MINUTE
# Other calls are made when they are needed; a descheduler's, once in each of its runs.
_OTHER_SILENCE = 15 * MINUTE
_DESCHEDULER_SILENCE = 3 * HOUR
_LONGEST_BACKOFF = 75.0
_LEASE_RETRY = 15.0
_ONE_BURST = 10.0


class Recovery(NamedTuple):
    time: float
    # False if it rests on silence alone.
    proven: bool


class LastFailure(Struct, array_like=True):
    time: float
    caller: Caller


class FailureEpisode(Episode, kw_only=True, omit_defaults=True):
    sources: dict[str, LastFailure] = {}
    # For a kind whose causes are symptoms of one fault: the seconds for which each has been seen.
    symptoms: dict[str, float] = {}
    # Some of its failures are further apart than any retry, so nothing shows that it went on in between.
    has_gap: bool = False

    @property
    def span(self) -> float:
        return self.updated - self.started

    @property
    def is_retried(self) -> bool:
        return any(failure.caller != "other" for failure in self.sources.values())

    def add(self, caller: Caller, excerpt: Excerpt) -> None:
        self.has_gap |= max(excerpt.time - self.updated, self.started - excerpt.time) > _OTHER_SILENCE
        self.started, self.updated = min(self.started, excerpt.time), max(self.updated, excerpt.time)
        before = self.sources.get(excerpt.source)
        if before is None or excerpt.time >= before.time:
            # A stray call among retried ones must not lengthen the silence that ends the episode.
            keeps_caller = before is not None and caller == "other" and excerpt.time - before.time < _ONE_BURST
            caller = before.caller if before and keeps_caller else caller
            self.sources[excerpt.source] = LastFailure(excerpt.time, caller)
        self.evidence.add(excerpt)

    def replica(self, cluster: ClusterState) -> Replica:
        """The one that best names whose episode it is."""
        replicas = [cluster.replica(source) for source in self.sources]
        return min(replicas, key=lambda replica: (replica.is_descheduler, replica.scheduler is None))

    def note_symptom(self, cause: str, time: float) -> None:
        """It is called before `add`. A symptom counts for the time since the failure before it."""
        seconds = min(max(time - self.updated, 0.0), _LONGEST_BACKOFF)
        self.symptoms[cause] = self.symptoms.get(cause, 0.0) + seconds

    def symptom(self, present: str | None = None) -> str:
        """The cause to file it under. An alert keeps its first, since a new symptom is no new problem."""
        if self.is_open and (last := self.publication) and last.finding.ended is None and last.peak_severity != "info":
            return last.finding.cause
        return present if present and self.is_open else max(self.symptoms, key=self.symptoms.__getitem__)

    def finding(self, cause: str, severity: Severity, cluster: ClusterState, *, can_explain: bool = False) -> Finding:
        replica = self.replica(cluster)
        subject = Subject("Scheduler", None, replica.scheduler)
        return Finding(cause, severity, subject, replica.scheduler, replica.actor, can_explain=can_explain)


FailuresT = TypeVar("FailuresT", bound=FailureEpisode)


class FailingCallsDetector(Detector[FailuresT]):
    def proof(self, replica: Replica, caller: Caller) -> Intervals:
        """The times at which the scheduler went on to the step that comes after the failing call."""
        return replica.elected if caller == "lease" else replica.synced

    def record(self, new: FailuresT, belongs: Callable[[FailuresT], bool] | None = None) -> FailuresT:
        """The episode that a failure goes on with, or else `new`. By default it must be the same actor's."""
        time, cluster = new.started, self.cluster
        belongs = belongs or (lambda episode: episode.replica(cluster).actor == new.group)
        episode = self.nearest(time, belongs)
        if episode is None or not self.continues(episode, time):
            return self.store.add(new) or new
        self.store.touch(episode)
        return episode

    def nearest(self, time: float, belongs: Callable[[FailuresT], bool]) -> FailuresT | None:
        """The latest episode that had begun by then, or else one that a late line only just precedes."""
        dated_alike = (episode for episode in self.store.episodes.values() if on_one_timeline(episode.started, time))
        begun = (episode for episode in dated_alike if episode.started <= time + _ONE_BURST and belongs(episode))
        return max(begun, key=lambda episode: episode.started, default=None)

    def continues(self, episode: FailuresT, time: float) -> bool:
        """Whether a failure at this time is more of the same. A problem that comes and goes is one episode."""
        gap, cluster = time - episode.updated, self.cluster
        if gap <= _ONE_BURST:
            return True
        if gap <= RETRY_SILENCE:
            proofs = (self.proof(cluster.replica(source), last.caller) for source, last in episode.sources.items())
            is_long = episode.span >= self.policy.error_hold
            return is_long or not all(proof.any_within(episode.updated, time) for proof in proofs)
        ended = self.recovery(episode)
        return ended is None or ended.time > time

    def settle(self, episode: FailuresT) -> Recovery | None:
        """Ends the episode if it has recovered, and opens it again if not."""
        found = self.recovery(episode)
        episode.end_at(found and found.time)
        return found

    def recovery(self, episode: FailuresT) -> Recovery | None:
        """When the last of the episode's replicas was past it, or None while one may still be failing."""
        found = [self._recovery_of(self.cluster.replica(log), last, episode) for log, last in episode.sources.items()]
        if len(ends := list(filter(None, found))) < len(found):
            return None
        return Recovery(max(end.time for end in ends), all(end.proven for end in ends))

    def _recovery_of(self, replica: Replica, failure: LastFailure, episode: FailuresT) -> Recovery | None:
        cluster, last, actor = self.cluster, failure.time, replica.actor
        successors = [run for run in cluster.replicas.values() if run.actor == actor and run.starts.first_after(last)]
        if own := earliest(*(self.proof(run, failure.caller).first_after(last) for run in [replica, *successors])):
            return Recovery(own, proven=True)

        # Work goes on between retries too, and may be another replica's: it counts once a retry is overdue.
        work, heard_until = cluster.activity(actor).work, cluster.heard_until(replica)
        resumed, is_short = work.first_after(last), episode.span < self.policy.error_hold
        if resumed and failure.caller != "other":
            was_blocked = not is_short and not work.any_within(episode.started + _ONE_BURST, last)
            overdue = _LEASE_RETRY if failure.caller == "lease" else min(_LONGEST_BACKOFF, 5 + 3 * episode.span)
            if was_blocked or cluster.outlasts((cluster.present or heard_until) - last, overdue, goes_on=is_short):
                return Recovery(last if is_short else resumed, proven=True)

        silence = RETRY_SILENCE
        if failure.caller == "other":
            silence = _DESCHEDULER_SILENCE if actor == DESCHEDULER else _OTHER_SILENCE
        has_exited = replica.exits.first_after(last - 1) is not None and not resumed
        is_over = heard_until - last >= silence and on_one_timeline(heard_until, last) and not has_exited
        return Recovery(last, proven=False) if is_over else None

    def stoppage_severity(self, episode: FailuresT, signs_of_life: Intervals | None = None) -> Severity:
        """Critical if the failing calls stop a scheduler; a warning if it still works, or is only a descheduler."""
        actor = episode.replica(self.cluster).actor
        signs = signs_of_life or self.cluster.activity(actor).work
        since = episode.started + min(self.policy.error_hold, max(episode.span / 2, _ONE_BURST))
        works = signs.any_within(max(since, episode.updated - 5 * MINUTE), episode.updated)
        return "warning" if works or actor == DESCHEDULER or not episode.is_retried else "critical"

    def has_lasted(self, episode: FailuresT) -> bool:
        """Whether the hold is over. Live, calls that are retried must really have gone on failing."""
        cluster, hold, is_open = self.cluster, self.policy.error_hold, episode.is_open
        is_repeated = is_open and episode.span >= min(_ONE_BURST, hold) and cluster.is_over(episode.started, hold)
        return is_repeated or cluster.outlasts(episode.span, hold, goes_on=is_open)

    def sources_in_use(self) -> Iterable[str]:
        return (source for episode in self.store.episodes.values() for source in episode.sources)
