"""The faults that no event reports: an autoscaler that is down, and machines that do not join."""

from collections.abc import Iterator
from itertools import product

from pipeline.model.observations import Excerpt
from pipeline.model.policy import Policy
from pipeline.model.times import DAY
from pipeline.model.workloads import Workload
from pipeline.parse.reporters.autoscalers import CLUSTER_AUTOSCALER, ScaleUpRefused
from pipeline.state.cluster import ClusterState, RefusedWorkload
from pipeline.state.controller_leases import CONTROLLER_MANAGER, LapsedLease

# The Lease of an autoscaler that was uninstalled stays behind.
_UNINSTALLED = DAY
_MOST_MACHINES = 20


def autoscaler_down(cluster: ClusterState, policy: Policy) -> LapsedLease | None:
    """An autoscaler's lapsed Lease, unless it was uninstalled, or another autoscaler runs in its place."""
    lapsed = [each for each in cluster.lapsed_leases(policy.failover_leases) if each.program != CONTROLLER_MANAGER]
    if not lapsed or len(lapsed) < len(cluster.controller_leases.programs() - {CONTROLLER_MANAGER}):
        return None
    last = max(lapsed, key=lambda each: each.lease.renewed)
    has_status = last.program == CLUSTER_AUTOSCALER and bool(cluster.autoscalers.groups)
    return last if has_status or cluster.age(last.lease.renewed) < _UNINSTALLED else None


def silent_faults(cluster: ClusterState, policy: Policy) -> Iterator[tuple[RefusedWorkload, ScaleUpRefused, Excerpt]]:
    """Each workload that such a fault keeps waiting, with a report and its evidence."""
    if down := autoscaler_down(cluster, policy):
        for waiting in cluster.refused(None):
            if waiting.needs_node and _may_have_a_group(waiting.workload, cluster):
                yield waiting, ScaleUpRefused(down.program, "autoscaler_down", "", is_current=True), down.excerpt
        return
    # A third of the hold is early enough for the fault to be known when its pods alert.
    machines = cluster.autoscalers.machines()
    late = [each for each in machines if cluster.age(each[0].since or 0.0) >= policy.autoscaler_hold / 3]
    for waiting, (machine, excerpt) in product(cluster.refused(None) if late else (), late[:_MOST_MACHINES]):
        is_its_pool = all(
            cluster.pools.may_take(machine.autoscaler, group, waiting.workload) for group in machine.pools
        )
        is_unchecked = cluster.pools.is_yet_to_check(waiting.workload, cluster.clock)
        if machine.autoscaler == waiting.autoscaler and is_its_pool and not is_unchecked:
            report = ScaleUpRefused(machine.autoscaler, "not_joining", "", pools=machine.pools, is_current=True)
            yield waiting, report, excerpt


def _may_have_a_group(workload: Workload, cluster: ClusterState) -> bool:
    """A pod that suits no node may suit no group either. Not every pool is one of the autoscaler's groups."""
    if (check := cluster.pools.of(workload)) is None:
        return True
    grown = [cluster.pools.pool_of_group(group.name) for group in cluster.autoscalers.groups]
    return bool(check.pools) and (not grown or any(pool is None or pool in check.pools for pool in grown))
