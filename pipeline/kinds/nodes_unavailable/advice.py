"""What to tell the reader about nodes that are away."""

from pipeline.model.changes import ChangeFact
from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix
from pipeline.model.kinds import Facts
from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import NodeOutage, OutageCause, RecentChange, StrandedPod
from pipeline.model.text import counted, listing

_STATES: dict[OutageCause, str] = {
    "not_ready": "not ready",
    "drained": "cordoned",
    "pressure": "short of memory, disk or process ids",
    "removed": "deleted",
}
_NO_NETWORK = lazy_pattern(r"NetworkPluginNotReady|NetworkUnavailable=True|cni (?:config|plugin)")
_OUT_OF_SERVICE = "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"


class NodeOutageFacts(Facts, kw_only=True):
    node_count: int
    # Fewer than node_count while they come back.
    still_away: int
    nodes_total: int
    nodes: list[str]
    scope: str | None
    zone: str | None
    workload_count: int
    workloads: list[str]
    stranded_count: int
    stranded: list[str]
    budgets: list[str] = []
    changes: list[ChangeFact] = []


def change_of(outage: NodeOutage) -> RecentChange:
    verb = "became" if outage.cause in ("not_ready", "pressure") else "was" if outage.node_count == 1 else "were"
    return RecentChange(f"{_sample(outage.nodes, outage.node_count)} {verb} {_STATES[outage.cause]}", outage.since)


def summary(outage: NodeOutage, facts: NodeOutageFacts, most_workloads: int) -> str:
    """`most_workloads` is how many have waited, if it has alerted."""
    is_one, is_open = outage.node_count == 1, facts.still_away > 0
    is_present = is_open and outage.cause != "removed" and facts.still_away >= outage.node_count
    verb = ("is" if is_one else "are") if is_present else ("was" if is_one else "were")
    sentences = [f"{_nodes(outage, facts.nodes_total)} {verb} {_STATES[outage.cause]}."]
    if outage.are_joining and is_open:
        sentences.append(f"{'It has' if is_one else 'They have'} not been ready since joining the cluster.")
    if is_open and _NO_NETWORK.search(outage.detail):
        sentences.append(f"{'It says' if is_one else 'The first says'} that its network plugin is not ready.")
    elif is_open and "start-up taint" in outage.detail:
        sentences.append(f"{outage.detail}.")
    if 0 < facts.still_away < outage.node_count:
        sentences.append(f"{outage.node_count - facts.still_away:,} came back.")
    if facts.workloads:
        names = _sample(facts.workloads, facts.workload_count)
        wait = "waited" if not is_open else "waits" if facts.workload_count == 1 else "wait"
        sentences.append(f"{counted(facts.workload_count, 'workload')} {wait} for that room: {names}.")
    if budgets := facts.budgets:
        allow = f"budget {budgets[0]} allows" if len(budgets) == 1 else f"budgets {listing(budgets)} allow"
        sentences.append(f"The drain cannot finish, because the disruption {allow} no eviction.")
    if facts.stranded:
        names = listing(facts.stranded)
        sentences.append(f"Terminating there, and not replaced until that {'ends' if is_open else 'ended'}: {names}.")
    if is_open and not facts.workloads and not facts.stranded:
        earlier = f" any more; {counted(most_workloads, 'workload')} did" if most_workloads else ""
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


def fixes(outage: NodeOutage, still_stranded: list[StrandedPod], *, do_pods_wait: bool) -> list[Fix]:
    """The least disruptive first."""
    describe = kubectl("describe", "node", *outage.nodes[:1])
    add_nodes = [Fix("Add nodes that the waiting pods can use, or let the autoscaler add them.")] * do_pods_wait
    match outage.cause:
        case "not_ready" if "uninitialized=" in outage.detail or "/uninitialized:" in outage.detail:
            check = "Get the cloud controller manager running: it removes this taint. New nodes would have it too."
            found = [Fix(check, kubectl("get", "pods", namespace="kube-system", output="wide"))]
        case "not_ready" if _NO_NETWORK.search(outage.detail):
            check = "Install the network plugin, or get its pods running on these nodes. New nodes would lack it too."
            found = [
                Fix(check, kubectl("get", "daemonsets", all_namespaces=True)),
                Fix("Read the node's Conditions.", describe),
            ]
        case "not_ready" if outage.are_joining:
            check = (
                "Get the new nodes ready. Most often the network plugin does not run there, as their Conditions say."
            )
            found = [Fix(check, describe)]
        case "not_ready":
            where = "the provider's status for the zone, then " if outage.whole_zones and outage.node_count > 1 else ""
            check = f"Bring the nodes back: check {where}the machines, their network and kubelet."
            found = [Fix(check, describe), *add_nodes]
        case "pressure":
            free = "Free what the node's Conditions say is short. The taint lifts by itself."
            found = [Fix(free, describe), *add_nodes]
        case "removed":
            replace = "Replace the nodes. If they were spot machines, allow more instance types or on-demand ones."
            events = kubectl("get", "events", all_namespaces=True, field_selector="involvedObject.kind=Node")
            found = [Fix(replace, events)]
        case "drained":
            stop = "Drain no more nodes for now: the others have no room. Add a node, or finish this maintenance."
            later = "Once the maintenance is over, uncordon. Any sooner, pods return to a node that is about to stop."
            found = [*[Fix(stop)] * do_pods_wait, Fix(later, kubectl("uncordon", *outage.nodes[:1]))]
    return [*found, *map(_for_budget, outage.budgets[:2]), *map(_release, still_stranded[:1])]


def _for_budget(key: str) -> Fix:
    namespace, _, name = key.partition("/")
    advice = (
        f"The budget {key} lets a pod go once enough replicas are ready. If it never can, ask its owner to relax it."
    )
    return Fix(advice, kubectl("get", "poddisruptionbudget", name, namespace=namespace))


def _release(pod: StrandedPod) -> Fix:
    return Fix(
        f"To release {pod.namespace}/{pod.name}, first make sure that the machine {pod.node} is powered off, and then "
        "mark it out of service. If it still runs, two copies of the pod can write to one volume and corrupt it. "
        "Remove the taint when the node is repaired.",
        kubectl("taint", "nodes", pod.node, _OUT_OF_SERVICE),
    )
