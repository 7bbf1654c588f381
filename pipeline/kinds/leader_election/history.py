"""The lost leases, leaderless gaps and flapping in one lock's history."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from pipeline.episodes.detector import Inference
from pipeline.kinds.leader_election import FLAPPING, LEASE_LOST, NO_LEADER, LeaderFacts, advice
from pipeline.kinds.leader_election.terms import Leadership, Term
from pipeline.model.diagnosis import Confidence, Severity, Subject
from pipeline.model.ids import episode_key
from pipeline.model.kinds import Advice, CauseSpec, Finding
from pipeline.model.observations import Excerpt
from pipeline.model.policy import Policy
from pipeline.model.records import DEFAULT_SCHEDULER
from pipeline.model.times import MINUTE, on_one_timeline
from pipeline.parse.components import scheduler_of
from pipeline.state.cluster import ClusterState
from pipeline.state.intervals import earliest
from pipeline.state.replicas import SchedulerActivity

# An operator who allows a failover more than this has reasons of their own.
_USUAL_FAILOVER_LEASES = 2.0
_FLAPPING_WINDOW = 10 * MINUTE
_FLAPPING_FAILURES = 3
# Events do not say whether a change was clean, and a rolling upgrade makes up to one for each replica.
_FLAPPING_CHANGES = 6
# Past this, a gap between two logs more likely belongs to a replica whose log is missing.
_LONGEST_GAP_FROM_LOGS = 10 * MINUTE


class _Gap(NamedTuple):
    start: float
    end: float | None
    confidence: Confidence


def term_key(what: str, lock: str, term: Term) -> str:
    return episode_key(f"{what} {lock}", term.named_for)


def lock_finding(
    lock: str, cause: CauseSpec, severity: Severity, started: float, ended: float | None, **more: Any
) -> Finding:
    (namespace, _, name), scheduler = lock.partition("/"), scheduler_of(lock)
    finding = Finding(cause.name, severity, Subject("Lease", namespace or None, name), scheduler, scheduler, **more)
    finding.started, finding.ended, finding.can_explain = started, ended, True
    return finding


class HistoryReader:
    """Finds the lost leases and the leaderless gaps in one lock's terms."""

    def __init__(
        self, lock: str, leadership: Leadership, last_lock_error: float | None, cluster: ClusterState, policy: Policy
    ) -> None:
        self._lock = lock
        # Each term comes with its successor.
        self._terms: list[tuple[Term, Term | None]] = list(zip_longest(leadership.terms, leadership.terms[1:]))
        self._last_lock_error = last_lock_error
        self._cluster = cluster
        self._policy = policy
        self._scheduler = scheduler_of(lock)
        self._activity: SchedulerActivity = cluster.activity(self._scheduler)

    def gaps(self) -> Iterator[Inference]:
        for term, successor in self._terms:
            if "gap" in term.forgotten or not (gap := self._gap_after(term, successor)):
                continue
            seconds = gap.end - gap.start if gap.end else self._cluster.age(gap.start)
            is_failover = seconds <= self._policy.failover_leases * self._activity.lease_duration
            is_failover &= not (term.had_no_standby and self._policy.failover_leases <= _USUAL_FAILOVER_LEASES)
            severity: Severity = "info" if is_failover and not self._cluster.ends_while(not gap.end) else "critical"
            final = seconds if gap.end else self._cluster.final_age(gap.start)
            evidence = [term.renewal, term.loss, term.released, successor.opening if successor else None]
            finding = lock_finding(self._lock, NO_LEADER, severity, gap.start, gap.end, confidence=gap.confidence)
            summary = advice.no_leader(self._lock, term, final, gap.end, gap.confidence)
            words = self._advice(finding, summary, leaderless_seconds=final and round(final, 1), holder=term.holder)
            in_order = sorted(filter(None, evidence), key=lambda excerpt: excerpt.time)
            yield Inference(term_key("gap", self._lock, term), finding, words, in_order, gap.end or gap.start)

    def _advice(self, finding: Finding, summary: str, **facts: Any) -> Advice:
        return Advice(summary, advice.fixes(finding, self._lock), LeaderFacts(lock=self._lock, **facts))

    def _gap_after(self, term: Term, successor: Term | None) -> _Gap | None:
        duration = self._activity.lease_duration
        from_lease = term.renewal is not None and (term.watched or successor is None)
        if term.released and term.watched:
            start = term.released.time
        elif term.renewal and from_lease and (not term.loss or term.loss.time - term.renewal.time < 2 * duration):
            start = term.renewal.time
        elif term.loss:
            start, from_lease = term.loss.time - self._activity.renew_deadline, False
        else:
            return None
        # A leader goes on working until its renew deadline; any later work is a successor's.
        worked = self._activity.work.first_after(start + duration)
        has_unseen_successor = worked and (successor is None or worked < successor.start - 3)
        if has_unseen_successor or not on_one_timeline(start, self._cluster.clock):
            return None
        if successor is None:
            return self._open_gap(term, start, from_lease=from_lease)
        if not successor.start_known or successor.start - start <= duration:
            return None
        if term.transitions is not None and successor.transitions is not None:
            if successor.transitions - term.transitions > 1:
                return None
            if term.loss or self._was_watching(start, successor.start):
                return _Gap(start, successor.start, "confirmed")
        if term.loss and successor.start - start <= _LONGEST_GAP_FROM_LOGS:
            return _Gap(start, successor.start, "likely")
        is_seen = term.watched and self._was_watching(start, successor.start)
        return _Gap(start, successor.start, "confirmed") if is_seen else None

    def _was_watching(self, start: float, end: float) -> bool:
        """Whether a renewal soon after `start` would have been seen."""
        until = min(end, start + 2 * self._activity.lease_duration)
        return self._cluster.longest_unwatched("leases", start, until) <= self._activity.renew_deadline

    def _open_gap(self, term: Term, start: float, *, from_lease: bool) -> _Gap | None:
        cluster, expiry = self._cluster, start + self._activity.lease_duration
        pods_wait = any(pod.created > start or pod.from_object for pod in cluster.pods.waiting_for(self._scheduler))
        if from_lease and cluster.coverage:
            # The Lease of a second scheduler outlives its removal.
            is_wanted = self._scheduler == DEFAULT_SCHEDULER or pods_wait or term.loss is not None
            vouched = cluster.covered("leases").latest or 0.0
            if vouched > expiry and is_wanted:
                return _Gap(start, None, "confirmed")
        # A saved Lease does not say when it was read, so something else must show that nobody took over.
        errors_go_on = term.loss is not None and (self._last_lock_error or 0.0) > expiry + self._activity.lease_duration
        if cluster.clock > expiry and (errors_go_on or cluster.ends_while(pods_wait)):
            return _Gap(start, None, "confirmed" if from_lease and pods_wait else "likely")
        return None

    def losses(self) -> Iterator[Inference]:
        for run in self._runs_of_changes():
            failures = [(term, successor) for term, successor in run if self._ended_badly(term, successor)]
            if len(failures) >= _FLAPPING_FAILURES or len(run) >= _FLAPPING_CHANGES:
                yield from self._flapping(run)
            else:
                yield from (self._loss(term, after, term.loss) for term, after in run if term.loss)

    def _runs_of_changes(self) -> Iterator[list[tuple[Term, Term | None]]]:
        run: list[tuple[Term, Term | None]] = []
        for term, successor in self._terms:
            if "loss" in term.forgotten or not (term.loss or (successor and not term.released)):
                continue
            if run and _change(term, successor).time - _change(*run[-1]).time > _FLAPPING_WINDOW:
                yield run
                run = []
            run.append((term, successor))
        if run:
            yield run

    def _ended_badly(self, term: Term, successor: Term | None) -> bool:
        return term.loss is not None or (term.watched and self._gap_after(term, successor) is not None)

    def _loss(self, term: Term, successor: Term | None, loss: Excerpt, superseded_by: str | None = None) -> Inference:
        ended = earliest(successor.start if successor else None, self._activity.work.first_after(loss.time + 3))
        end = max(ended or 0.0, loss.time) if ended or superseded_by else None
        finding = lock_finding(self._lock, LEASE_LOST, "warning", loss.time, end, superseded_by=superseded_by)
        words = self._advice(finding, advice.lease_lost(self._lock, term, loss, ended), holder=term.holder)
        evidence = [loss, *([successor.opening] if successor and successor.start_known else [])]
        return Inference(term_key("loss", self._lock, term), finding, words, evidence, loss.time)

    def _flapping(self, run: list[tuple[Term, Term | None]]) -> Iterator[Inference]:
        """The first episode of the run becomes the flapping, and absorbs the others."""
        changes = [_change(term, successor) for term, successor in run]
        key = term_key("loss", self._lock, next((term for term, _ in run if term.loss), run[0][0]))
        first, last = changes[0].time, changes[-1].time
        is_over = self._cluster.age(last) > _FLAPPING_WINDOW and self._activity.work.first_after(last - 3) is not None
        finding = lock_finding(self._lock, FLAPPING, "warning", first, last if is_over else None)
        words = self._advice(finding, advice.flapping(self._lock, len(changes), last - first), changes=len(changes))
        yield Inference(key, finding, words, changes[:3] + changes[3:][-4:], last)
        for term, successor in run:
            if term.loss and term_key("loss", self._lock, term) != key:
                yield self._loss(term, successor, term.loss, superseded_by=key)


def _change(term: Term, successor: Term | None) -> Excerpt:
    return term.loss or (successor or term).opening
