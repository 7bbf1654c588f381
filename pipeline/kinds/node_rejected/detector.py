"""Pods that were bound, and that the node's kubelet then refused. They are never tried again, only replaced."""

from itertools import islice
from typing import ClassVar

from msgspec import structs

from pipeline.episodes.blockage import Blockage
from pipeline.episodes.episode import Member
from pipeline.episodes.members import ImpactFacts
from pipeline.episodes.obstacles import ObstacleDetector, ObstacleState, subject_of
from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix, Severity, Subject
from pipeline.model.dictionaries import remember
from pipeline.model.kinds import Advice, CauseSpec, Finding, KindSpec
from pipeline.model.observations import Excerpt, Observation, PodCreated, PodGone, PodPlaced
from pipeline.model.records import Namespace, WorkloadStatus
from pipeline.model.text import counted, listing
from pipeline.model.times import MINUTE, is_later, on_one_timeline
from pipeline.model.workloads import PodRef, Workload
from pipeline.parse.reporters.kubelet import PodRejected

_MOST_NODES = 10
_MOST_SUCCESSORS = 20
_MOST_PASTED_PODS = 200
# A kubelet answers within seconds. After an alert, a controller's backoff must not look like an end.
_ADMISSION, _BACKOFF = 10.0, 2 * MINUTE
_SEVERAL = 3
_LONGEST_SHUTDOWN = 15 * MINUTE


class RejectionFacts(ImpactFacts, kw_only=True):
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
    is_limited=True,
    is_about_a_workload=True,
)


class Rejections(Blockage[PodRejected], kw_only=True, omit_defaults=True):
    nodes: list[str] = []
    # The workload's pods that came after a rejection, and were not rejected themselves.
    successors: dict[str, float] = {}


class RejectionDetector(ObstacleDetector[Rejections, PodRejected]):
    kind: ClassVar = KIND
    reads: ClassVar = (PodRejected,)
    follows: ClassVar = (PodCreated, PodPlaced, PodGone, WorkloadStatus, Namespace)
    blocks_pending_pods: ClassVar = False
    episode_type: ClassVar = Rejections
    state: ObstacleState[Rejections]

    def observe(self, observation: Observation, excerpt: Excerpt) -> None:
        if isinstance(observation, PodRejected):
            self._reject(observation, excerpt)
        if not self.store.episodes:
            return
        match observation:
            case PodGone(pod=pod) if pod.key in self.store.by_member:
                self.free(pod.key, excerpt, "delete")
            case PodCreated(pod=pod):
                self._see_successor(pod.key, observation.workload, excerpt.time)
            case PodPlaced(pod=pod):
                self._see_successor(pod.key, self.cluster.pods.workload(pod), excerpt.time)
            case _:
                super().observe(observation, excerpt)

    def _reject(self, rejected: PodRejected, excerpt: Excerpt) -> None:
        pod, key, pods = rejected.pod, rejected.pod.key, self.cluster.pods
        # In a paste, a table's row has no namespace and no message, and the same pod may also be described.
        if not on_one_timeline(excerpt.time, self.cluster.clock):
            recent = islice(reversed(self.store.by_member), _MOST_PASTED_PODS)
            key = next((other for other in recent if _is_same_pod(other, pod)), key)
        before = self.store.by_member.get(key)
        if before and not rejected.message:
            return
        workload = rejected.workload or (before and before.members[key].workload) or pods.workload(pod)
        member = Member(rejected.since or excerpt.time, excerpt.time, workload=workload, name=pod.name)
        if before and not before.report.message:
            before.members[key].heard = excerpt.time
        report = structs.replace(rejected, workload=workload)
        if not (episode := self.block(key, member, f"{rejected.cause} {workload.key}", report, excerpt)):
            return
        episode.successors.pop(key, None)
        if rejected.node and rejected.node not in episode.nodes and len(episode.nodes) < _MOST_NODES:
            episode.nodes.append(rejected.node)
        # A kubelet's event can arrive after the pod's replacement, and after its deletion.
        for other, time in pods.arrivals_since(int(excerpt.time), workload):
            if other not in episode.members and other not in episode.former_members:
                self._see_successor(other, workload, time)
        if key in pods.deleted and not is_later(int(excerpt.time), pods.deleted[key]):
            self.release(key, pods.deleted[key], "delete", may_be_replaced=True)

    def _see_successor(self, key: str, workload: Workload, time: float) -> None:
        for episode in self.store.with_workload(workload.key) if on_one_timeline(time, self.cluster.clock) else ():
            # A StatefulSet's new pod has the name of the old one.
            namesake = episode.members.get(key)
            if namesake is None or is_later(time - 1, namesake.heard):
                remember(episode.successors, key, time, _MOST_SUCCESSORS)
                self.store.touch(episode)

    def judge(self, episode: Rejections) -> Finding | None:
        replaced = min((time for time in episode.successors.values() if time >= int(episode.updated)), default=None)
        quiet = _BACKOFF if episode.is_overdue else _ADMISSION
        if replaced and episode.members and self.cluster.is_short_hold_over(episode.updated, quiet):
            for key in list(episode.members):
                self.release(key, replaced, "recover")
        return super().judge(episode)

    def cause_of(self, report: PodRejected) -> str:
        return report.cause

    def severity(self, episode: Rejections) -> Severity:
        """One rejection is a race that the controller makes good. Many are a loop, or a node that is broken."""
        if episode.filed_as[1].reason == "NodeShutdown":
            # A DaemonSet makes pod after pod for a node that shuts down, until the node is gone.
            return "warning" if episode.updated - episode.started > _LONGEST_SHUTDOWN else "info"
        is_loop = episode.count >= _SEVERAL and self.cluster.outlasts(
            episode.updated - episode.started, self.policy.pending_hold, goes_on=episode.count >= self.policy.burst_pods
        )
        return "warning" if is_loop else super().severity(episode) if episode.is_open else "info"

    def finding(self, episode: Rejections, severity: Severity) -> Finding:
        pod = episode.filed_as[1].pod
        subject = subject_of(list(episode.workloads.values())[-1:], Subject("Pod", pod.namespace, pod.name))
        return self.usual_finding(episode, severity, subject)

    def advice(self, episode: Rejections, finding: Finding) -> Advice:
        (_, report), workloads = episode.filed_as, list(episode.workloads.values())
        if episode.count > 1 and workloads and workloads[-1].name:
            who = f"{counted(episode.count, 'pod')} of {workloads[-1].key.lstrip('/')}"
        else:
            who = f"the pod {report.pod.key.lstrip('/')}" if report.pod.name else "a pod"
        kubelet = f"The kubelet of {listing(episode.nodes)}" if episode.nodes else "A kubelet"
        why = f"({report.reason})." + (f" {report.quote(report.message)}" if report.message else "")
        facts = RejectionFacts(
            nodes=episode.nodes,
            pod_count=episode.count,
            pods=episode.names,
            reason=report.reason,
            resource=report.resource,
            message=report.message,
        )
        summary = f"{kubelet} refused {who} after binding {why}{episode.ending('Another has taken its place.')}"
        return Advice(summary, _fixes(report, episode.nodes), facts)


def _is_same_pod(key: str, pod: PodRef) -> bool:
    namespace, _, name = key.partition("/")
    return name == pod.name and (not namespace or pod.namespace in (None, namespace))


def _fixes(report: PodRejected, nodes: list[str]) -> list[Fix]:
    pod, node = report.pod, kubectl("describe", "node", nodes[0] if nodes else "NODE")
    delete = kubectl("delete", "pod", pod.name, namespace=pod.namespace) if pod.name else None
    clean_up = "A rejected pod stays Failed. Delete it, and create it again if it has no controller."
    return [Fix(_remedy(report), node), Fix(clean_up, delete)]


def _remedy(report: PodRejected) -> str:
    match report.cause:
        case "insufficient_resources":
            return (
                f"The node had less {report.resource or 'room'} free than was assumed. Remove spec.nodeName if the pod "
                "sets it, and look for a second scheduler or a static pod that takes room on the same node."
            )
        case "node_selector":
            return (
                "The node's labels did not match when its kubelet looked, as happens just after a restart. "
                "Set them with the kubelet's --node-labels, and remove spec.nodeName if the pod sets it."
            )
        case "device" if "Topology" in report.reason or "SMT" in report.reason:
            return "Size the pod's CPUs and devices to fit whole cores of one NUMA node, or relax the kubelet's policy."
        case "device":
            plugin = f"the device plugin for {report.resource}" if report.resource else "the device plugin"
            return f"Get {plugin} running on the node. If the node shows no healthy devices, cordon it until then."
    return "Change the pod as the message says, or keep it off that node."
