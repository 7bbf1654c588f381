"""What to tell the reader about nodes that are away."""

from typing import NamedTuple

from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix
from pipeline.model.records import NodeOutage, OutageCause, StrandedPod
from pipeline.model.text import counted, listing

_STATES: dict[OutageCause, str] = {
    "not_ready": "not ready",
    "drained": "cordoned",
    "pressure": "short of memory, disk or process ids",
    "removed": "deleted",
}
_OUT_OF_SERVICE = "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"


class OutageReport(NamedTuple):
    outage: NodeOutage
    nodes_total: int
    still_away: int
    # Some of those that wait, and how many there are.
    workloads: list[str]
    workload_count: int
    # How many have waited, if it has alerted.
    most_workloads: int
    stranded: list[StrandedPod]


def summary(report: OutageReport) -> str:
    outage = report.outage
    is_one, is_open = outage.node_count == 1, report.still_away > 0
    is_present = is_open and outage.cause != "removed"
    verb = ("is" if is_one else "are") if is_present else ("was" if is_one else "were")
    sentences = [f"{_nodes(outage, report.nodes_total)} {verb} {_STATES[outage.cause]}."]
    if 0 < report.still_away < outage.node_count:
        sentences.append(f"{outage.node_count - report.still_away:,} came back.")
    if report.workloads:
        names = _sample(report.workloads, report.workload_count)
        wait = "waited" if not is_open else "waits" if report.workload_count == 1 else "wait"
        sentences.append(f"{counted(report.workload_count, 'workload')} {wait} for that room: {names}.")
    if report.stranded:
        names = listing(f"{pod.namespace}/{pod.name}" for pod in report.stranded)
        sentences.append(f"Terminating there, and not replaced until that {'ends' if is_open else 'ended'}: {names}.")
    if is_open and not report.workloads and not report.stranded:
        earlier = f" any more; {counted(report.most_workloads, 'workload')} did" if report.most_workloads else ""
        sentences.append(f"No pod waits because of it{earlier}.")
    return " ".join(sentences)


def _nodes(outage: NodeOutage, total: int) -> str:
    label, _, value = (outage.scope or "").partition("=")
    place = f"{'zone' if label.endswith('/zone') else 'pool'} {value}"
    names = _sample(outage.nodes, outage.node_count)
    if outage.node_count == 1:
        return f"Node {names} in {place}" if value else f"Node {names}"
    if outage.is_whole_scope:
        return f"All {outage.node_count:,} nodes of {place} ({names})"
    if value:
        return f"{outage.node_count:,} of {total:,} nodes, all in {place} ({names}),"
    if outage.whole_zones:
        return f"{outage.node_count:,} of {total:,} nodes, with all of zone {listing(outage.whole_zones)} ({names}),"
    return f"{outage.node_count:,} of {total:,} nodes ({names})"


def _sample(names: list[str], count: int) -> str:
    return listing(names if count <= 4 else [*names[:3], f"{count - 3:,} more"])


def fixes(report: OutageReport) -> list[Fix]:
    """The least disruptive first."""
    outage = report.outage
    describe = kubectl("describe", "node", *outage.nodes[:1])
    add_nodes = Fix("Add nodes that the waiting pods can use, or let the autoscaler add them.")
    match outage.cause:
        case "not_ready":
            where = "the provider's status for the zone, then " if outage.whole_zones and outage.node_count > 1 else ""
            found = [Fix(f"Bring the nodes back: check {where}the machines, their network and kubelet.", describe)]
            found.append(add_nodes)
        case "pressure":
            found = [
                Fix("Free what the node's Conditions say is short. The taint lifts by itself.", describe),
                add_nodes,
            ]
        case "removed":
            why = "Replace the nodes. If they were spot machines, allow more instance types or on-demand ones."
            found = [
                Fix(why, kubectl("get", "events", "--all-namespaces", "--field-selector=involvedObject.kind=Node"))
            ]
        case "drained":
            found = [
                Fix("Drain no more nodes for now: the others have no room. Add a node, or finish this maintenance."),
                Fix(
                    "Once the maintenance is over, uncordon. Any sooner, pods return to a node that is about to stop.",
                    kubectl("uncordon", *outage.nodes[:1]),
                ),
            ]
    return found + [_release(pod) for pod in report.stranded[:1] if report.still_away]


def _release(pod: StrandedPod) -> Fix:
    return Fix(
        f"To release {pod.namespace}/{pod.name}, first make sure that the machine {pod.node} is powered off, and then "
        "mark it out of service. If it still runs, two copies of the pod can write to one volume and corrupt it. "
        "Remove the taint when the node is repaired.",
        kubectl("taint", "nodes", pod.node, _OUT_OF_SERVICE),
    )
