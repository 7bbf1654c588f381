"""A scheduler that exits: it crashed, or its configuration is invalid. A crash loop is one episode."""

from collections.abc import Iterable

from pipeline.episodes.detector import Detector, DetectorState
from pipeline.episodes.episode import Episode
from pipeline.model.diagnosis import Severity, Subject
from pipeline.model.kinds import Finding
from pipeline.model.observations import Excerpt
from pipeline.model.times import MINUTE
from pipeline.state.cluster import ClusterState
from pipeline.state.intervals import earliest
from pipeline.state.replicas import DESCHEDULER

# The kubelet waits up to five minutes before it restarts a container.
_CRASH_LOOP_PAUSE = 6 * MINUTE


class ExitLoop(Episode, kw_only=True, omit_defaults=True):
    cause: str
    detail: str
    source: str

    def recovered(self, cluster: ClusterState) -> float | None:
        """When a later run got as far as to seek the lease, or scheduling resumed after a standstill."""
        actor = cluster.replica(self.source).actor
        later_runs = [
            replica.synced.first_after(self.updated)
            for source, replica in cluster.replicas.items()
            if replica.actor == actor and (source == self.source or replica.starts.first_after(self.updated))
        ]
        quiet = cluster.heard_until(cluster.replica(self.source)) - self.updated
        is_over = cluster.outlasts(quiet, _CRASH_LOOP_PAUSE, goes_on=not self._others_worked(cluster))
        return earliest(*later_runs) or (cluster.activity(actor).work.first_after(self.updated) if is_over else None)

    def severity(self, cluster: ClusterState) -> Severity:
        """A warning where another replica leads, or one exit was over by itself."""
        replica = cluster.replica(self.source)
        activity = cluster.activity(replica.actor)
        resumed = activity.work.first_after(self.updated)
        failed_over = resumed is not None and resumed - self.updated <= 2 * activity.lease_duration
        was_one_exit = failed_over and self.started == self.updated
        if replica.actor == DESCHEDULER or was_one_exit or self._others_worked(cluster):
            return "warning"
        is_overdue = cluster.is_short_hold_over(self.started, 2 * activity.lease_duration) or not activity.work.latest
        return "critical" if is_overdue else "warning"

    def _others_worked(self, cluster: ClusterState) -> bool:
        activity = cluster.activity(cluster.replica(self.source).actor)
        return activity.work.any_within(self.updated + 0.5, self.updated + activity.renew_deadline / 2)


class ExitDetector(Detector[ExitLoop]):
    state: DetectorState[ExitLoop]

    def add_exit(self, cause: str, detail: str, excerpt: Excerpt) -> None:
        cluster, time = self.cluster, excerpt.time
        actor = cluster.replica(excerpt.source).actor
        for loop in reversed(self.store.episodes.values()):
            is_near = loop.started - 1 <= time <= loop.updated + _CRASH_LOOP_PAUSE or loop.recovered(cluster) is None
            if loop.cause == cause and cluster.replica(loop.source).actor == actor and is_near:
                break
        else:
            new = ExitLoop(started=time, updated=time, cause=cause, detail=detail, source=excerpt.source)
            new.group = f"{actor} {cause}"
            loop = self.store.add(new) or new
        # One exit can take several lines, of which the first says most.
        if time > loop.updated + 1:
            loop.updated, loop.detail, loop.source = time, detail, excerpt.source
        loop.evidence.add(excerpt)
        self.store.touch(loop)

    def judge(self, episode: ExitLoop) -> Finding:
        episode.end_at(episode.recovered(self.cluster))
        replica, severity = self.cluster.replica(episode.source), episode.severity(self.cluster)
        subject = Subject("Scheduler", None, replica.scheduler)
        return Finding(episode.cause, severity, subject, replica.scheduler, replica.actor, can_explain=True)

    def sources_in_use(self) -> Iterable[str]:
        return (loop.source for loop in self.store.episodes.values())
