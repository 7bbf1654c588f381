"""The outage that a workload waits for. A workload that would not fit with those nodes back has its own problem."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from msgspec import structs

from pipeline.model.records import NodeOutage, StrandedPod
from pipeline.model.refusals.causes import refusal_cause
from pipeline.model.refusals.spec import Filter
from pipeline.model.times import DAY, is_later
from pipeline.model.workloads import Workload
from pipeline.parse.verdicts import parse_verdict
from pipeline.placement.attempt import Attempt
from pipeline.placement.objects.pods import PodFootprint, Waiting
from pipeline.placement.outages.absence import as_if_back
from pipeline.placement.outages.tracker import AbsentNodes
from pipeline.placement.snapshot import Snapshot

# A node's taint and a pod's refusal are dated by different machines, in whole seconds.
_CLOCK_SLACK = 10.0
# A node that has been cordoned for longer was set aside on purpose, and nobody counts on its room.
_LONGEST_MAINTENANCE = DAY
_MOST_STRANDED = 20


def refused_by_workload(pods: Iterable[Waiting]) -> dict[Workload, list[Waiting]]:
    """The pod that has been refused for longest, for each revision of each workload."""
    oldest: defaultdict[Workload, dict[str, Waiting]] = defaultdict(dict)
    for each in pods:
        if each.refusal is not None:
            revisions = oldest[each.workload]
            if each.since <= revisions.get(each.pod.owner_name, each).since:
                revisions[each.pod.owner_name] = each
    return {workload: list(revisions.values()) for workload, revisions in oldest.items()}


class _Restored:
    """The cluster as it would be with the nodes of one outage back, and their evicted pods gone."""

    def __init__(self, cluster: Snapshot, outage: AbsentNodes) -> None:
        self.outage, self.since, self._cluster = outage, outage.since, cluster
        self._nodes = list(map(as_if_back, outage.nodes))
        on_nodes = (cluster.placement.by_node.get(node.name, ()) for node in outage.nodes)
        self._evicted = [pod for pods in on_nodes for pod in pods if pod.terminating]
        self._owners = {(pod.namespace, pod.owner_kind, pod.owner_name) for pod in self._evicted if pod.owner_name}

    @cached_property
    def _snapshot(self) -> Snapshot:
        nodes = self._cluster.nodes | {node.name: node for node in self._nodes}
        return replace(self._cluster, nodes=nodes).without(self._evicted)

    def is_origin_of(self, pod: PodFootprint) -> bool:
        return (pod.namespace, pod.owner_kind, pod.owner_name) in self._owners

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
        earlier = [each for each in self._restored if not is_later((each.since or 0.0) - _CLOCK_SLACK, waiting.since)]
        found = next((each for each in earlier if each.is_origin_of(waiting.pod)), None)
        # A refusal by a plugin that is not modelled here might also apply to the absent nodes.
        cause = refusal_cause(parse_verdict(waiting.refusal or "").cause)
        if found is None and (cause.filter is not Filter.OTHER or cause.cured_by_a_new_node):
            found = next((each for each in earlier if each.would_take(waiting)), None)
        return found.outage.key if found else None


def with_stranded_pods(described: NodeOutage, outage: AbsentNodes, cluster: Snapshot) -> NodeOutage:
    pods = [pod for node in outage.down_nodes for pod in cluster.placement.by_node.get(node, ()) if pod.deletion_time]
    stateful = [pod for pod in pods if pod.owner_kind == "StatefulSet"]
    stranded = [StrandedPod(pod.namespace, pod.name, pod.node, pod.deletion_time) for pod in stateful]
    stranded.sort(key=lambda pod: (pod.since, pod.namespace, pod.name))
    return structs.replace(described, stranded_count=len(stranded), stranded=stranded[:_MOST_STRANDED])
