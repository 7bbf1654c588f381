"""The outage that a workload waits for. A workload that would not fit with those nodes back has its own problem."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from msgspec import structs

from pipeline.model.dictionaries import grouped
from pipeline.model.records import NodeOutage, StrandedPod
from pipeline.model.refusals.causes import refusal_cause
from pipeline.model.refusals.spec import Filter
from pipeline.model.times import DAY, is_later
from pipeline.model.workloads import Workload
from pipeline.parse.verdicts import parse_verdict
from pipeline.placement.attempt import Attempt
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.objects.selectors import selects
from pipeline.placement.outages.absence import as_if_back
from pipeline.placement.outages.tracker import AbsentNodes
from pipeline.placement.snapshot import Snapshot

# A node's taint and a pod's refusal are dated by different machines, in whole seconds.
CLOCK_SLACK = 10.0
# A node that has been cordoned for longer was set aside on purpose, and nobody counts on its room.
_LONGEST_MAINTENANCE = DAY
_MOST_STRANDED = 20


def refused_by_workload(pods: Iterable[Waiting]) -> dict[Workload, list[Waiting]]:
    """The pod that was refused last, for each revision of each workload."""
    latest: defaultdict[Workload, dict[str, Waiting]] = defaultdict(dict)
    for each in pods:
        if each.refusal is not None:
            revisions = latest[each.workload]
            if each.since >= revisions.get(each.pod.owner_name, each).since:
                revisions[each.pod.owner_name] = each
    return {workload: list(revisions.values()) for workload, revisions in latest.items()}


class _Restored:
    """The cluster as it would be with the nodes of one outage back, and their evicted pods gone."""

    def __init__(self, cluster: Snapshot, outage: AbsentNodes) -> None:
        self.outage, self.since, self._cluster = outage, outage.since, cluster
        self.is_joining = all(absence.is_joining for absence in outage.absences)
        self._nodes = list(map(as_if_back, outage.nodes))
        on_nodes = (cluster.placement.by_node.get(node.name, ()) for node in outage.nodes)
        self._evicted = [pod for pods in on_nodes for pod in pods if pod.terminating]
        self._owners = {(pod.namespace, pod.owner_kind, pod.owner_name) for pod in self._evicted if pod.owner_name}

    @cached_property
    def _snapshot(self) -> Snapshot:
        nodes = self._cluster.nodes | {node.name: node for node in self._nodes}
        return replace(self._cluster, nodes=nodes).without(self._evicted)

    def began_after(self, time: float) -> bool:
        return is_later((self.since or 0.0) - CLOCK_SLACK, time)

    def is_origin_of(self, waiting: Waiting) -> bool:
        pod = waiting.pod
        is_named = waiting.workload.key in self.outage.former_workloads
        return is_named or (pod.namespace, pod.owner_kind, pod.owner_name) in self._owners

    def would_take(self, waiting: Waiting) -> bool:
        since = self.since or waiting.since
        if self.outage.cause == "drained" and is_later(waiting.since - _LONGEST_MAINTENANCE, since):
            return False
        attempt = Attempt(self._snapshot, waiting)
        return any(map(attempt.fits, self._nodes))


class OutageMatcher:
    def __init__(self, cluster: Snapshot, outages: list[AbsentNodes]) -> None:
        self._restored = [_Restored(cluster, outage) for outage in outages]

    def outage_of(self, pods: list[Waiting]) -> str | None:
        """`pods` has one pod of each revision. If any of them has a problem of its own, so has the workload."""
        keys = [self._outage_of_pod(each) for each in pods]
        return keys[0] if all(keys) else None

    def _outage_of_pod(self, waiting: Waiting) -> str | None:
        # A pod that was refused while the nodes were still there is not waiting for them.
        earlier = [each for each in self._restored if each.is_joining or not each.began_after(waiting.since)]
        found = next((each for each in earlier if each.is_origin_of(waiting)), None)
        # A refusal by a plugin that is not modelled here might also apply to the absent nodes.
        cause = refusal_cause(parse_verdict(waiting.refusal or "").cause)
        if found is None and (cause.filter is not Filter.OTHER or cause.cured_by_a_new_node):
            found = next((each for each in earlier if each.would_take(waiting)), None)
        return found.outage.key if found else None


def with_its_pods(described: NodeOutage, outage: AbsentNodes, cluster: Snapshot) -> NodeOutage:
    pods = [pod for node in outage.down_nodes for pod in cluster.placement.by_node.get(node, ()) if pod.deletion_time]
    stateful = [pod for pod in pods if pod.owner_kind == "StatefulSet"]
    stranded = [StrandedPod(pod.namespace, pod.name, pod.node, pod.deletion_time) for pod in stateful]
    stranded.sort(key=lambda pod: (pod.since, pod.namespace, pod.name))
    budgets = sorted(_blocking_budgets(outage, cluster))[:_MOST_STRANDED] if outage.cause == "drained" else []
    return structs.replace(described, stranded_count=len(stranded), stranded=stranded[:_MOST_STRANDED], budgets=budgets)


def _blocking_budgets(outage: AbsentNodes, cluster: Snapshot) -> Iterator[str]:
    """The budgets that allow no eviction, of a pod that the drain has yet to evict."""
    pods = (pod for node in outage.nodes for pod in cluster.placement.by_node.get(node.name, ()))
    left = grouped((pod.namespace, pod.labels) for pod in pods if not pod.terminating and not pod.belongs_to_node)
    for key, budget in cluster.disruption_budgets.items():
        if not budget.allowed and any(selects(budget.selector, each) for each in left.get(key.partition("/")[0], ())):
            yield key
