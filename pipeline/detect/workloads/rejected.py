"""Pods that were bound, and that the node's kubelet then refused. They are never tried again, only replaced."""

from itertools import islice
from typing import ClassVar

from msgspec import structs

from pipeline.detect.blockages import Blockage, BlockageDetector, Blocked, ending, subject_of
from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix, Severity, Subject
from pipeline.model.finding import Finding
from pipeline.model.kinds import CauseSpec, Facts, FindingFields, KindSpec
from pipeline.model.observations import Excerpt, Observation, PodCreated, PodGone, PodPlaced
from pipeline.model.policy import Policy
from pipeline.model.text import counted, listing
from pipeline.model.times import MINUTE, is_later, on_one_timeline
from pipeline.model.workloads import PodRef, Workload, workload_of
from pipeline.parse.reporters.kubelet import PodRejected
from pipeline.state.cluster import ClusterState

_MOST_NODES = 10
_MOST_SUCCESSORS = 20
_MOST_PASTED_PODS = 200
# A kubelet answers within seconds. After an alert, a controller's backoff must not look like an end.
_ADMISSION, _BACKOFF = 10.0, 2 * MINUTE
_SEVERAL = 3


class RejectionFacts(Facts, kw_only=True):
    nodes: list[str]
    pod_count: int
    pods: list[str]
    # The kubelet's own.
    reason: str
    resource: str | None
    message: str


KIND = KindSpec(
    "node_rejected",
    (
        CauseSpec("insufficient_resources", "A node has no room for pods that were bound to it"),
        CauseSpec("node_selector", "A node does not match pods that were bound to it"),
        CauseSpec("device", "A node cannot give pods their devices"),
        CauseSpec("other", "A kubelet refuses pods"),
    ),
    RejectionFacts,
    is_per_workload=True,
    resolution_when_dropped="expired",
)


class RejectionDetector(BlockageDetector[PodRejected]):
    kind: ClassVar = KIND
    reads: ClassVar = (PodRejected, PodCreated, PodPlaced, PodGone)
    holds_pending_pods: ClassVar = False

    # By episode: the nodes, and the workload's pods that came after a rejection and were not rejected themselves.
    nodes: dict[str, list[str]] = {}
    successors: dict[str, dict[str, float]] = {}

    def observe(self, observation: Observation, excerpt: Excerpt, cluster: ClusterState, policy: Policy) -> None:
        if isinstance(observation, PodRejected):
            self._reject(observation, excerpt, cluster, policy)
        elif not self.episode_of:
            return
        elif isinstance(observation, PodGone) and observation.pod.key in self.episode_of:
            self.free(observation.pod.key, excerpt, "deleted")
        elif isinstance(observation, PodCreated):
            pod = observation.pod
            self._see_successor(
                pod,
                workload_of(pod.namespace, pod.name, observation.owner_kind, observation.owner_name),
                excerpt,
                cluster,
            )
        elif isinstance(observation, PodPlaced):
            self._see_successor(observation.pod, cluster.pods.workload(observation.pod), excerpt, cluster)

    def _reject(self, rejected: PodRejected, excerpt: Excerpt, cluster: ClusterState, policy: Policy) -> None:
        pod = rejected.pod
        key = pod.key
        # In a paste, a table's row has no namespace and no message, and the same pod may also be described.
        if not on_one_timeline(excerpt.time, cluster.clock):
            recent = islice(reversed(self.episode_of), _MOST_PASTED_PODS)
            key = next((other for other in recent if _is_same_pod(other, pod)), key)
        before = self.episode_with(key)
        if before and not rejected.message:
            return
        workload = rejected.workload or (before and before.members[key].workload) or cluster.pods.workload(pod)
        member = Blocked(rejected.since or excerpt.time, excerpt.time, pod.name, workload)
        if before and not before.report.message:
            before.members[key].heard = excerpt.time
        if not self.block(
            key,
            member,
            _group(rejected.cause, workload),
            structs.replace(rejected, workload=workload),
            excerpt,
            cluster,
            policy,
        ):
            return
        episode_id = self.episode_of[key]
        self.successors.get(episode_id, {}).pop(key, None)
        nodes = self.nodes.setdefault(episode_id, [])
        if rejected.node and rejected.node not in nodes and len(nodes) < _MOST_NODES:
            nodes.append(rejected.node)

    def _see_successor(self, pod: PodRef, workload: Workload, excerpt: Excerpt, cluster: ClusterState) -> None:
        for cause in KIND.causes:
            episode_id = self.latest.get(_group(cause.name, workload))
            if episode_id is None or not on_one_timeline(excerpt.time, cluster.clock):
                continue
            # A StatefulSet's new pod has the name of the old one.
            namesake = self.episodes[episode_id].members.get(pod.key)
            if namesake is None or is_later(excerpt.time - 1, namesake.heard):
                successors = self.successors.setdefault(episode_id, {})
                successors[pod.key] = excerpt.time
                if len(successors) > _MOST_SUCCESSORS:
                    del successors[next(iter(successors))]

    def awaited_pods(self) -> frozenset[str]:
        return frozenset()

    def advance(self, cluster: ClusterState, policy: Policy) -> None:
        for episode_id, successors in self.successors.items():
            episode = self.episodes[episode_id]
            replaced = max(successors.values(), default=0.0)
            if not episode.members or replaced < int(episode.updated):
                continue
            quiet = _ADMISSION if episode.reported_severity == "info" else _BACKOFF
            if not cluster.more_will_come or cluster.age(episode.updated) >= quiet:
                for key in list(episode.members):
                    self.release(
                        key, min(time for time in successors.values() if time >= int(episode.updated)), "recovered"
                    )
        super().advance(cluster, policy)

    def forget(self, key: str) -> None:
        super().forget(key)
        self.nodes.pop(key, None)
        self.successors.pop(key, None)

    def severity(self, episode: Blockage[PodRejected], cluster: ClusterState, policy: Policy) -> Severity:
        """One rejection is a race that the controller makes good. Many are a loop, or a node that is broken."""
        goes_on = episode.count >= _SEVERAL and episode.updated - episode.started >= policy.pending_hold
        is_unreplaced = bool(episode.members) and (
            cluster.short_holds_are_over or episode.has_waited_now(policy.pending_hold, cluster)
        )
        return (
            "warning"
            if goes_on or is_unreplaced or (episode.count >= policy.burst_pods and not cluster.more_will_come)
            else "info"
        )

    def finding(
        self, key: str, episode: Blockage[PodRejected], fields: FindingFields, cluster: ClusterState
    ) -> Finding:
        report, nodes = episode.report, self.nodes.get(key, [])
        workloads = list(episode.workloads.values())
        fields["subject"] = subject_of(workloads[-1:], Subject("Pod", report.pod.namespace, report.pod.name))
        if episode.count > 1 and workloads and workloads[-1].name:
            who = f"{counted(episode.count, 'pod')} of {workloads[-1].key.lstrip('/')}"
        else:
            who = f"the pod {report.pod.key.lstrip('/')}" if report.pod.name else "a pod"
        kubelet = f"The kubelet of {listing(nodes)}" if nodes else "A kubelet"
        why = f"{report.reason}: {report.message}" if report.message else report.reason
        fields["summary"] = (
            f"{kubelet} refused {who} after binding ({why}).{ending(episode, 'Another has taken its place.')}"
        )
        fields["fixes"] = _fixes(report, nodes)
        facts = RejectionFacts(
            nodes=list(nodes),
            pod_count=episode.count,
            pods=episode.names,
            reason=report.reason,
            resource=report.resource,
            message=report.message,
        )
        return KIND.finding(key, KIND.cause(report.cause), facts, **fields)


def _group(cause: str, workload: Workload) -> str:
    return f"{cause} {workload.key}"


def _is_same_pod(key: str, pod: PodRef) -> bool:
    namespace, _, name = key.partition("/")
    return name == pod.name and (not namespace or pod.namespace in (None, namespace))


def _fixes(report: PodRejected, nodes: list[str]) -> list[Fix]:
    node = kubectl("describe", "node", nodes[0] if nodes else "NODE")
    match report.cause:
        case "insufficient_resources":
            advice = (
                f"The node had less {report.resource or 'room'} free than was assumed. "
                "Remove spec.nodeName if the pod sets it, "
                "and look for a second scheduler or a static pod that takes room on the same node."
            )
        case "node_selector":
            advice = (
                "The node's labels did not match when its kubelet looked, as happens just after a restart. "
                "Set them with the kubelet's --node-labels, and remove spec.nodeName if the pod sets it."
            )
        case "device" if "Topology" in report.reason or "SMT" in report.reason:
            advice = (
                "Size the pod's CPUs and devices to fit whole cores of one NUMA node, or relax the kubelet's policy."
            )
        case "device":
            advice = (
                f"Get the device plugin{f' for {report.resource}' if report.resource else ''} running on the node, "
                "with healthy devices. Cordon the node until then."
            )
        case _:
            advice = "Change the pod as the message says, or keep it off that node."
    pod = report.pod
    delete = kubectl("delete", "pod", pod.name, namespace=pod.namespace) if pod.name else None
    return [
        Fix(advice, node),
        Fix("A rejected pod stays Failed. Delete it, and create it again if it has no controller.", delete),
    ]
