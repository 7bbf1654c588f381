"""The thresholds that an operator can set. All are in seconds unless named otherwise."""

from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta, Struct, structs

from pipeline.model.site_rules import SiteRule, check_rules
from pipeline.model.times import HOUR, MINUTE
from pipeline.model.trust import WELL_KNOWN_NAMESPACES
from pipeline.model.workloads import Workload

Seconds = Annotated[float, Meta(ge=0)]


class Policy(Struct, frozen=True, forbid_unknown_fields=True):
    pending_hold: Seconds = 30.0
    autoscaler_hold: Seconds = 15 * MINUTE
    batch_hold: Seconds = 6 * HOUR
    # A volume that a provisioner has been asked for, with no error.
    provisioning_hold: Seconds = 5 * MINUTE
    # A nominated pod, unless its victims are known to have longer to shut down.
    preemption_hold: Seconds = 10 * MINUTE
    # So many waves of preemption, each within ten minutes of the last, are a storm.
    storm_waves: Annotated[int, Meta(ge=2)] = 3
    # A StatefulSet's pod that stays Terminating on a node that does not answer.
    stranded_hold: Seconds = 5 * MINUTE
    # Pods a second. While the scheduler answers at least so many, pods may queue for a first verdict for the hold.
    backlog_rate: Annotated[float, Meta(ge=0)] = 5.0
    backlog_hold: Seconds = 10 * MINUTE
    # How long the scheduler's calls may fail (denied, unauthenticated, no such API) before that is a problem.
    error_hold: Seconds = 30.0
    # A failover that takes no more than this many lease durations needs nobody.
    failover_leases: Annotated[float, Meta(ge=1)] = 2.0
    burst_pods: Annotated[int, Meta(ge=1)] = 10
    # How long a live collector may be silent, or unable to read, before that is a telemetry gap.
    gap_hold: Seconds = 60.0
    # Live data older than this is counted, and changes nothing.
    late_horizon: Annotated[float, Meta(ge=10 * MINUTE)] = HOUR
    # How long the stream keeps a diagnosis firing after the saved input behind it has ended.
    saved_input_expiry: Seconds = HOUR
    # Workloads of one cluster that may alert at once; one more alert counts the rest.
    alert_limit: Annotated[int, Meta(ge=1)] = 20
    # Shell patterns, for NAMESPACE and for NAMESPACE/WORKLOAD.
    ignore_namespaces: tuple[str, ...] = ()
    ignore_workloads: tuple[str, ...] = ()
    # Shell patterns for the namespaces that only administrators can write in. kube-system always is one.
    trusted_namespaces: tuple[str, ...] = WELL_KNOWN_NAMESPACES
    # So many clusters with one problem, each within this time of another, are a fleet incident.
    fleet_clusters: Annotated[int, Meta(ge=2)] = 3
    fleet_window: Seconds = 15 * MINUTE
    # The kubeconfig context that printed commands name. It defaults to the one that was read, or the cluster's name.
    context: str | None = None
    # Set from the top-level key `rules`, or for one cluster.
    rules: tuple[SiteRule, ...] = ()

    def __post_init__(self) -> None:
        check_rules(self.rules)

    def rule(self, cause: str) -> SiteRule | None:
        return next((rule for rule in self.rules if rule.cause == cause), None)

    def ignores(self, workload: Workload) -> bool:
        if not self.ignore_namespaces and not self.ignore_workloads:
            return False
        is_in_namespace = any(fnmatchcase(workload.namespace or "", pattern) for pattern in self.ignore_namespaces)
        return is_in_namespace or any(fnmatchcase(workload.key, pattern) for pattern in self.ignore_workloads)


class FleetPolicy(Struct, frozen=True):
    """All that the engine is told by its operator."""

    default: Policy = Policy()
    clusters: dict[str, Policy] = {}
    retired: frozenset[str] = frozenset()

    def of(self, cluster: str) -> Policy:
        return self.clusters.get(cluster, self.default)

    def reading(self, contexts: dict[str, str]) -> "FleetPolicy":
        """With the context through which each of these clusters is read."""
        policies = ((self.of(name), name, context) for name, context in contexts.items())
        own = {name: structs.replace(policy, context=policy.context or context) for policy, name, context in policies}
        return structs.replace(self, clusters=self.clusters | own)
