"""How long refused pods may wait before that is a problem, and how severe it is then."""

from math import inf

from pipeline.episodes.members import WATCH_LAG
from pipeline.kinds.failed_scheduling.episode import RefusedPods
from pipeline.model.diagnosis import Severity
from pipeline.model.policy import Policy
from pipeline.model.records import PodRole
from pipeline.model.refusals.causes import NO_NODES, refusal_cause
from pipeline.model.times import MINUTE
from pipeline.model.workloads import Workload
from pipeline.state.cluster import ClusterState
from pipeline.state.pods import may_queue

# The collector of a large cluster must first list all its pods.
_LONGEST_OUTAGE_CHECK, _LONGEST_POOL_CHECK = 2 * MINUTE, MINUTE


def waits_as_in_a_queue(workload: Workload, role: PodRole, cause: str) -> bool:
    declared = refusal_cause(cause)
    return declared.queues_all_pods or (declared.queues_batch_pods and may_queue(workload, role))


def severity_of(episode: RefusedPods, cluster: ClusterState, policy: Policy) -> Severity:
    if _awaits_a_check(episode, cluster, policy) or _is_of_idle_gke(episode, cluster):
        return "info"
    if not _is_past(_hold(episode, policy), episode, cluster, policy):
        return "info"
    if policy.rules and (rule := policy.rule(episode.filed_as[0])):
        return rule.severity
    return "critical" if episode.system_critical else "warning"


def _awaits_a_check(episode: RefusedPods, cluster: ClusterState, policy: Policy) -> bool:
    """Its alert must not go out just before that of its cause. One that has gone out stays."""
    if episode.is_overdue or not episode.members:
        return False
    if cluster.outages.is_yet_to_check(episode.workload):
        longest = _LONGEST_OUTAGE_CHECK
    elif cluster.pools.is_yet_to_check(episode.workload, cluster.clock) and episode.has_a_condition:
        longest = _LONGEST_POOL_CHECK
    elif episode.needs_node and not episode.scaling and (leases := cluster.controller_leases).known:
        # An autoscaler answers every refused pod, unless it has just died.
        failover = leases.longest_autoscaler_failover(policy.failover_leases)
        longest = min(failover + WATCH_LAG * 2, _LONGEST_POOL_CHECK) if failover else 0.0
    else:
        return False
    return not cluster.is_short_hold_over(min(member.since for member in episode.members.values()), longest)


def _is_of_idle_gke(episode: RefusedPods, cluster: ClusterState) -> bool:
    """GKE Autopilot removes its last node when no workload is left, and its own add-ons then wait."""
    if episode.filed_as[0] != NO_NODES.name:
        return False
    is_gke = episode.scheduler.startswith("gke.io/") or "-gke." in (cluster.server_version.value or "")
    is_gke = is_gke or any(pod.role == "gke_addon" for pod in cluster.pods.pending.values())
    return episode.role == "gke_addon" or (is_gke and episode.workload.namespace in ("kube-system", "gmp-system"))


def _hold(episode: RefusedPods, policy: Policy) -> float:
    hold, cause = policy.pending_hold, episode.filed_as[0]
    if episode.joining or (episode.scaling and episode.acting_autoscaler):
        hold = max(hold, policy.autoscaler_hold)
    can_ever_fit = episode.explained is None or episode.explained.fit != "never"
    if can_ever_fit and not episode.system_critical and waits_as_in_a_queue(episode.workload, episode.role, cause):
        return inf if episode.role == "placeholder" else max(hold, policy.batch_hold)
    return hold


def _is_past(hold: float, episode: RefusedPods, cluster: ClusterState, policy: Policy) -> bool:
    if not episode.is_open:
        return episode.longest_wait >= hold and not episode.was_nominated
    then = episode.overdue_since
    if then and (episode.unrelieved_wait or any(member.since <= then for member in episode.members.values())):
        return True
    if episode.missed_runs > 1 and cluster.is_over(episode.started, hold):
        return True
    # Whoever asks about saved input has waited out the short hold, but not an autoscaler's or a batch queue's.
    is_over = cluster.is_short_hold_over if hold <= policy.pending_hold else cluster.is_over
    has_waited_out = episode.unrelieved_wait >= hold
    if not episode.members:
        return has_waited_out or (episode.untracked > 0 and is_over(episode.started, hold))
    nominated = cluster.nominations.pods
    owed = (
        member.since
        for pod, member in episode.members.items()
        if pod not in nominated or not _awaits_victims(pod, episode, cluster, policy)
    )
    # The episode's start is asked about first, which spares a look at thousands of pods.
    return is_over(episode.started, hold) and any(has_waited_out or is_over(since, hold) for since in owed)


def _awaits_victims(pod: str, episode: RefusedPods, cluster: ClusterState, policy: Policy) -> bool:
    nomination = cluster.nominations.pods[pod]
    if nomination.withdrawn_at and cluster.is_short_hold_over(nomination.withdrawn_at, policy.pending_hold):
        return False
    gone_by = episode.explained and episode.explained.victims_gone_by
    is_in_grace_period = bool(gone_by and not cluster.is_over(gone_by, policy.pending_hold))
    return is_in_grace_period or not cluster.is_over(nomination.since, policy.preemption_hold)
