"""How long refused pods may wait before that is a problem, and how severe it is then."""

from collections.abc import Set

from pipeline.detect.workloads.autoscalers import acting_autoscaler
from pipeline.detect.workloads.pod_group import PodGroup
from pipeline.model.diagnosis import Severity
from pipeline.model.policy import Policy
from pipeline.model.refusals.causes import refusal_cause
from pipeline.model.times import MINUTE
from pipeline.model.workloads import Workload
from pipeline.state.cluster import ClusterState

# The collector of a large cluster must first list all its pods.
_LONGEST_OUTAGE_CHECK = 2 * MINUTE
# The thresholds can change with a restart.
_LONGEST_UNCHECKED = 5 * MINUTE


def waits_as_in_a_queue(workload: Workload, cause: str) -> bool:
    declared = refusal_cause(cause)
    return declared.queues_all_pods or (declared.queues_batch_pods and workload.is_batch)


def severity_of(group: PodGroup, cluster: ClusterState, policy: Policy, autoscalers: Set[str]) -> Severity:
    """`autoscalers` are all that the cluster is known to have."""
    hold = _hold(group, policy, autoscalers)
    # So that its alert does not go out just before that of the lost nodes. One that has gone out stays.
    if not group.has_alerted and cluster.outages.is_yet_to_check(group.workload):
        hold = max(hold, _LONGEST_OUTAGE_CHECK) if cluster.more_will_come else hold
    if not _is_overdue(group, hold, cluster, policy):
        return "info"
    if policy.rules and (rule := policy.rule(group.verdict.cause)):
        return rule.severity
    return "critical" if group.system_critical else "warning"


def time_to_recheck(group: PodGroup, cluster: ClusterState, policy: Policy, autoscalers: Set[str]) -> float:
    """For how long its severity will stay as it was last reported, if nothing more is heard."""
    # At one time for all groups, so that the heartbeats in between have none to look at.
    longest = _LONGEST_UNCHECKED - cluster.clock % _LONGEST_UNCHECKED
    if group.has_alerted:
        return longest
    hold = _hold(group, policy, autoscalers)
    if group.longest_wait >= hold:
        hold = min(hold, policy.pending_hold)
    since = group.started if group.missed_runs else min(group.waiting.values(), default=group.started)
    return min(hold - cluster.age(since), longest)


def _hold(group: PodGroup, policy: Policy, autoscalers: Set[str]) -> float:
    hold = policy.pending_hold
    if group.scaling:
        all_declined = autoscalers <= group.scaling.keys()
        if acting_autoscaler(group.scaling):
            hold = max(hold, policy.autoscaler_hold)
        elif all_declined and refusal_cause(group.verdict.cause).cured_by_a_new_node:
            hold = 0.0
    can_ever_fit = group.explained is None or group.explained.fit != "never"
    if can_ever_fit and not group.system_critical and waits_as_in_a_queue(group.workload, group.verdict.cause):
        return max(hold, policy.batch_hold)
    return hold


def _is_overdue(group: PodGroup, hold: float, cluster: ClusterState, policy: Policy) -> bool:
    has_waited_out = group.longest_wait >= hold and not group.was_nominated
    if not group.is_open:
        return has_waited_out
    if group.missed_runs and (has_waited_out or (group.missed_runs > 1 and cluster.age(group.started) >= hold)):
        return True
    since = _longest_waiting(group, hold, cluster, policy)
    if since is None:
        return False
    # Whoever asks about saved input has waited out the short hold, but not an autoscaler's or a batch queue's.
    if cluster.short_holds_are_over and hold <= policy.pending_hold:
        return True
    # Once a pod has waited that long, its successors are not given the long hold again.
    return cluster.age(since) >= hold or (has_waited_out and cluster.held(since, min(hold, policy.pending_hold)))


def _longest_waiting(group: PodGroup, hold: float, cluster: ClusterState, policy: Policy) -> float | None:
    """Since when its oldest pod has waited. None if no pod waits but by design."""
    if not group.waiting:
        return group.started if group.untracked else None
    if cluster.nominations.pods and not cluster.nominations.pods.keys().isdisjoint(group.waiting):
        owed = (since for pod, since in group.waiting.items() if not _awaits_victims(pod, group, cluster, policy))
        return min(owed, default=None)
    # The first pod is nearly always the oldest, which spares a look at thousands.
    first = next(iter(group.waiting.values()))
    return min(group.waiting.values()) if cluster.age(first) < hold <= cluster.age(group.started) else first


def _awaits_victims(pod: str, group: PodGroup, cluster: ClusterState, policy: Policy) -> bool:
    nomination = cluster.nominations.pods.get(pod)
    if nomination is None or (nomination.withdrawn_at and cluster.held(nomination.withdrawn_at, policy.pending_hold)):
        return False
    gone_by = group.explained and group.explained.victims_gone_by
    is_in_grace_period = bool(gone_by and cluster.age(gone_by) < policy.pending_hold)
    return is_in_grace_period or cluster.age(nomination.since) < policy.preemption_hold
