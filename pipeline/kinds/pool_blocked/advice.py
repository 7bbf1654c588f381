"""What to tell the reader about a pool that keeps several workloads waiting."""

from pipeline.episodes.obstacles import named_workloads
from pipeline.model.changes import ChangeFact, describe_change
from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix
from pipeline.model.kinds import Facts
from pipeline.model.records import PoolBlock, PoolCause
from pipeline.model.refusals.add_ons import device_remedy
from pipeline.model.text import counted, listing, pool_name
from pipeline.model.workloads import Workload


class PoolFacts(Facts, kw_only=True):
    scope: str | None
    node_count: int
    nodes: list[str]
    workload_count: int
    workloads: list[str]
    # The room that the waiting pods request, by resource, and under `nodes` how many such nodes would hold them.
    needed: dict[str, str | int]
    changes: list[ChangeFact]


def summary(block: PoolBlock, workloads: list[Workload], *, is_open: bool) -> str:
    is_one, who = block.node_count == 1, named_workloads(workloads, "pods")
    are, have = (("is", "has") if is_one else ("are", "have")) if is_open else ("was" if is_one else "were", "had")
    states: dict[PoolCause, str] = {
        "full": f"{are} out of {block.detail or 'room'}",
        "pod_limit": f"{are} at the limit of pods for a node",
        "tainted": f"{have} the taint {block.detail}",
        "relabelled": f"{have} lost the label {block.detail}",
        "devices_lost": f"{have} no allocatable {block.detail}",
        "not_initialized": f"{are} ready, but still {have} the start-up taint {block.detail}",
    }
    wait = "waited" if not is_open else "waits" if len(workloads) == 1 else "wait"
    sentences = [f"{_nodes(block)} {states[block.cause]}, and {who} {wait} for {'it' if is_one else 'them'}."]
    if is_open and block.needed_nodes:
        sentences.append(f"The pods need {_room(block)}, which is {counted(block.needed_nodes, 'more node')}.")
    return " ".join([*sentences, *map(describe_change, block.changes[:2])])


def _nodes(block: PoolBlock) -> str:
    pool = f" of the pool {pool_name(block.scope)}" if block.scope and block.scope != block.detail else ""
    if block.node_count == 1:
        return f"The node {listing(block.nodes)}{pool}"
    return f"{block.node_count:,} nodes{pool}" if pool else f"{block.node_count:,} nodes, such as {block.nodes[0]},"


def _room(block: PoolBlock) -> str:
    if block.cause == "pod_limit":
        return f"{block.needed.get('pods')} more places"
    return listing(f"{amount} {'CPU' if name == 'cpu' else name}" for name, amount in block.needed.items()) or "room"


def fixes(block: PoolBlock) -> list[Fix]:
    """A change is undone first, and then room is added. Each workload's own diagnosis has what it could change."""
    node = next(iter(block.nodes), None)
    pods = kubectl("get", "pods", all_namespaces=True, output="wide", field_selector=f"spec.nodeName={node}")
    where = (
        f"to the pool {pool_name(block.scope)} with the size and labels of {node}" if block.scope else f"like {node}"
    )
    add = Fix(f"Add {counted(block.needed_nodes or 1, 'node')} {where}, or let an autoscaler add them.")
    match block.cause:
        case "full":
            advice = (
                "Or find pods that request more than they use, or are not needed, and have their owners change them."
            )
            return [*block.undo, add, Fix(advice, kubectl("describe", "node", node))]
        case "pod_limit":
            advice = (
                "Or raise the kubelet's maxPods. Risk: the node's subnet or network plugin may have no more addresses."
            )
            return [*block.undo, add, Fix(advice)]
        case "devices_lost":
            advice = f"On each of these nodes, {device_remedy(block.detail)} Read its pod's log first."
            return [Fix(advice, pods), Fix("If the plugin runs, check the driver and the devices on the machine.")]
        case "not_initialized":
            advice = f"Get the agent that removes {block.detail} running on these nodes."
            return [Fix(f"{advice} A pod that tolerated the taint would start before its node is fit for it.", pods)]
    other = "give the waiting workloads other nodes" if block.cause == "tainted" else "correct the workloads' selectors"
    return [*block.undo, Fix(f"If the change was meant, {other}.")]
