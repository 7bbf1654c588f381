"""The API server does not answer. A restart that the lease survives needs nobody."""

from typing import ClassVar

from pipeline.episodes.detector import DetectorState
from pipeline.kinds.failing_calls import RETRY_SILENCE, FailingCallsDetector, FailureEpisode
from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix, Severity, Subject
from pipeline.model.kinds import Advice, CauseSpec, Facts, Finding, KindSpec, same_cause
from pipeline.model.observations import Caller, Excerpt, Unreachable
from pipeline.model.policy import Policy
from pipeline.model.times import HOUR, MINUTE, describe_duration
from pipeline.state.cluster import ClusterState
from pipeline.state.intervals import Intervals
from pipeline.state.replicas import DESCHEDULER, Replica

# The longest pause between two failures of one unbroken outage, by who is calling.
_RETRY_PAUSE: dict[Caller, float] = {"lease": 15.0, "informer": 65.0, "other": 15.0}
_JUST_STARTED = 10.0


class OutageFacts(Facts, kw_only=True):
    endpoint: str | None
    duration_seconds: float


_READYZ = kubectl("get", raw="/readyz?verbose")
_CAUSES = (
    CauseSpec("refused", "The API server refuses connections"),
    CauseSpec("timeout", "The API server does not answer in time"),
    CauseSpec("dns", "The API server's name cannot be looked up"),
    CauseSpec("server_error", "The API server answers with errors"),
)
# Each completes "The API server ...".
_SYMPTOMS = {
    "refused": "refused connections",
    "timeout": "did not answer in time",
    "dns": "could not be looked up in DNS",
    "server_error": "answered with errors of its own",
}
_FIXES = {
    "refused": Fix(
        "On that control-plane node, see whether kube-apiserver runs, and why it last stopped. "
        "If it runs, check the load balancer in front of it.",
        "crictl ps --all --name kube-apiserver",
    ),
    "timeout": Fix(
        "Check the API server's load, the disk latency of etcd, and the network between them and the scheduler.",
        _READYZ,
    ),
    "dns": Fix(
        "Correct the server name in the scheduler's kubeconfig, or the DNS record and resolver that it relies on."
    ),
    "server_error": Fix(
        "Check etcd first: its leader, quorum and disk latency. Then read the API server's log.", _READYZ
    ),
}
_ONE_RESTART, _LONGEST_RESTART = 5.0, 6 * MINUTE
KIND = KindSpec("apiserver_unreachable", _CAUSES, OutageFacts, fleet_key=same_cause, muted_by_maintenance=True)


class ApiOutage(FailureEpisode, kw_only=True):
    latest_symptom: str
    endpoint: str | None = None
    unbroken_since: float
    longest_unbroken: float = 0.0
    hit_the_lease: bool = False


class ApiServerDetector(FailingCallsDetector[ApiOutage]):
    kind: ClassVar = KIND
    reads: ClassVar = (Unreachable,)
    state: DetectorState[ApiOutage]

    def observe(self, observation: Unreachable, excerpt: Excerpt) -> None:
        time, cause = excerpt.time, observation.cause
        new = ApiOutage(started=time, updated=time, unbroken_since=time, latest_symptom=cause)
        outage = self.record(new, lambda _: True)
        if time - outage.updated > _RETRY_PAUSE[observation.caller]:
            outage.unbroken_since = time
        if outage.unbroken_since == outage.started:
            outage.unbroken_since = min(outage.started, time)
        outage.latest_symptom = cause if time >= outage.updated else outage.latest_symptom
        outage.note_symptom(cause, time)
        outage.add(observation.caller, excerpt)
        outage.longest_unbroken = max(outage.longest_unbroken, outage.updated - outage.unbroken_since)
        outage.endpoint = outage.endpoint or observation.endpoint
        outage.hit_the_lease |= observation.caller == "lease"

    def proof(self, replica: Replica, caller: Caller) -> Intervals:
        return replica.reached

    def continues(self, episode: ApiOutage, time: float) -> bool:
        gap, cluster = time - episode.updated, self.cluster
        if gap <= _RETRY_PAUSE["lease"]:
            return True
        is_open = self.recovery(episode) is None
        if gap > RETRY_SILENCE:
            # A scheduler in a crash loop is silent for up to five minutes between its runs.
            return (
                is_open and gap < _LONGEST_RESTART and episode.replica(cluster).exits.any_within(episode.started, time)
            )
        return is_open or _severity(episode, cluster, self.policy, is_open=False) != "info"

    def judge(self, episode: ApiOutage) -> Finding:
        cluster = self.cluster
        recovery, ended = self.recovery(episode), episode.updated
        # A scheduler that has exited logs no more failures, so only its next answer shows the end.
        has_exited = episode.replica(cluster).exits.any_within(ended - 1, ended + _RETRY_PAUSE["lease"])
        if recovery and has_exited and _ONE_RESTART < recovery.time - ended < _LONGEST_RESTART:
            ended = recovery.time
        episode.end_at(ended if recovery else None)
        return Finding(
            episode.symptom(),
            _severity(episode, cluster, self.policy, is_open=episode.is_open),
            Subject("APIServer", None, episode.endpoint),
            episode.replica(cluster).scheduler,
            confidence="confirmed" if any(cluster.replica(source).has_log for source in episode.sources) else "likely",
            can_explain=True,
        )

    def advise(self, episode: ApiOutage, finding: Finding) -> Advice:
        # An alert keeps its cause, so the symptom that there is now is added to it.
        is_alerting = episode.is_open and episode.is_overdue
        causes = dict.fromkeys([finding.cause, episode.latest_symptom if is_alerting else finding.cause])
        fixes = [_FIXES[cause] for cause in reversed(causes)]
        if not episode.is_open and finding.severity == "info":
            fixes = [Fix("Nothing needs doing: it was back in time.")]
        facts = OutageFacts(endpoint=episode.endpoint, duration_seconds=round(episode.span, 1))
        return Advice(_summary(episode, " and then ".join(_SYMPTOMS[cause] for cause in causes), finding), fixes, facts)


def _severity(outage: ApiOutage, cluster: ClusterState, policy: Policy, *, is_open: bool) -> Severity:
    replica = outage.replica(cluster)
    activity = cluster.activity(replica.actor)
    deadline = activity.renew_deadline
    has_exited = replica.exits.any_within(outage.started, outage.updated + deadline) and outage.hit_the_lease
    had_worked = activity.work.any_within(outage.started - activity.lease_duration, outage.started)
    was_leading = had_worked or replica.elected.any_within(0, outage.started)
    # On a new cluster, the scheduler is often up before the API server.
    is_cold_start = not was_leading and replica.starts.any_within(outage.started - _JUST_STARTED, outage.started + 1)
    hold = max(deadline, policy.error_hold) if is_cold_start else deadline
    # A leader that really could not renew would have said so; its log usually ends with whatever last went wrong.
    could_renew = outage.span < deadline or not outage.hit_the_lease
    kept_the_lease = replica.role == "leader" and not has_exited and could_renew
    # Unless the log stops while it is still retrying the lease, before it could have said so.
    is_cut_off = outage.hit_the_lease and outage.span >= 1 and cluster.heard_until(replica) - outage.updated < 1
    kept_the_lease &= not cluster.ends_while(is_cut_off and is_open)
    is_open_at_the_end = cluster.ends_while(is_open and outage.is_retried and not kept_the_lease)
    if outage.longest_unbroken < hold and not is_open_at_the_end and not (has_exited and outage.span >= deadline / 3):
        return "info"
    idle = activity.work.longest_gap(max(outage.started, outage.updated - HOUR), outage.updated)
    still_worked = idle < min(deadline, outage.span) and not has_exited
    if still_worked or kept_the_lease or replica.actor == DESCHEDULER or not outage.is_retried:
        return "warning" if outage.longest_unbroken >= policy.error_hold or is_open_at_the_end else "info"
    return "critical"


def _summary(outage: ApiOutage, symptom: str, finding: Finding) -> str:
    severity, has_ended = finding.severity, not outage.is_open
    where = f" at {outage.endpoint}" if outage.endpoint else ""
    how_long = f" for {describe_duration(outage.span)}" if outage.span >= 1 else " for a moment" if has_ended else ""
    if outage.ended and outage.ended > outage.updated:
        in_all = describe_duration(outage.ended - outage.started)
        how_long = f"{how_long}, until the scheduler exited, and next answered it {in_all} after the first failure"
    opening = f"The API server{where} {symptom}{how_long}."
    if finding.confidence == "likely":
        return f"{opening} Only the collector saw this; a scheduler's log would confirm it."
    if severity == "critical":
        cannot = "could not" if has_ended else "cannot"
        return f"{opening} The scheduler {cannot} hold its lease or place pods without it."
    if severity == "warning":
        return f"{opening} Scheduling went on, so this affects one replica, one API server or a side component."
    return f"{opening} No scheduler lost its lease over it."
