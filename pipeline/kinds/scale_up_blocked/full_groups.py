"""Which full node group could take a pod. cluster-autoscaler counts all of them in every refusal, and names none."""

from pipeline.model.workloads import Workload
from pipeline.state.cluster import ClusterState


def full_groups_for(workload: Workload, cluster: ClusterState) -> list[str] | None:
    """Their names, as far as they are known. None if no full group could take the workload's pods."""
    if (check := cluster.pools.of(workload)) is None:
        return []
    # A group at its maximum has nodes, so one that suits the pod would be among these.
    if not check.pools:
        return None
    full = [group.name for group in cluster.autoscalers.groups if group.is_at_maximum]
    pools = {name: cluster.pools.pool_of_group(name) for name in full}
    if suitable := [name for name in full if pools[name] in check.pools]:
        return suitable
    return None if full and all(pools.values()) else list(filter(None, check.pools))
