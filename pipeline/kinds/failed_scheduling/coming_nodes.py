"""Whether a node is on its way for a workload. An autoscaler says so to some of the pods only."""

from pipeline.kinds.failed_scheduling.episode import AutoscalerReport, RefusedPods
from pipeline.model.policy import Policy
from pipeline.model.times import MINUTE
from pipeline.parse.reporters.autoscalers import CLUSTER_AUTOSCALER, KARPENTER
from pipeline.state.cluster import ClusterState

# A machine that was asked for this long before a pod was refused may still be starting.
_STILL_STARTING = 5 * MINUTE
# An autoscaler answers a refused pod within this time, with machines or with a refusal of its own.
_ANSWER = MINUTE
_RIDES_ALONG = "It has asked for machines, and has not declined these pods."


def follow_coming_nodes(episode: RefusedPods, cluster: ClusterState, policy: Policy) -> None:
    if cluster.autoscalers.requests and episode.needs_node:
        _infer_scale_up(episode, cluster)
    if episode.scaling and episode.is_open:
        for lapsed in cluster.lapsed_leases(policy.failover_leases):
            episode.scaling.pop(lapsed.program, None)
    check = cluster.pools.of(episode.workload) if episode.is_open else None
    if check and check.joining:
        episode.joining, episode.joined_at = check.joining, None
    elif episode.joining and episode.members:
        episode.joined_at = episode.joined_at or cluster.clock
        if cluster.is_short_hold_over(episode.joined_at, policy.pending_hold):
            episode.joining = episode.joined_at = None


def _infer_scale_up(episode: RefusedPods, cluster: ClusterState) -> None:
    """A pod that fits on a machine which is already coming gets no event, and Karpenter drops all but ten."""
    for name in (CLUSTER_AUTOSCALER, KARPENTER):
        report, start, end = episode.scaling.get(name), episode.started - _STILL_STARTING, episode.started + _ANSWER
        if report and report.has_failed:
            start, end = report.time, report.time + _ANSWER
        elif report and not (report.is_inferred and episode.is_open):
            continue
        groups = cluster.autoscalers.grown_groups(name, start, end, episode.workload.namespace)
        if any(cluster.pools.may_take(name, group, episode.workload) for group in groups):
            is_inferred = not (report and report.has_failed)
            episode.scaling[name] = AutoscalerReport(start, True, _RIDES_ALONG, is_inferred=is_inferred)
        elif report and report.is_inferred:
            del episode.scaling[name]
