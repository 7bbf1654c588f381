"""What to tell the reader about pods that do not fit."""

import re
import shlex
from collections.abc import Callable

import yaml

from pipeline.detect.node_digest import NodeDigest
from pipeline.detect.pod_group import PodGroup
from pipeline.model.diagnosis import Fix
from pipeline.model.observations import Verdict
from pipeline.model.records import Node
from pipeline.model.text import counted, listing, shorten
from pipeline.model.times import describe_duration
from pipeline.parse.verdicts import is_control_plane_taint, nodes_by_cause, nodes_by_resource

# What the nodes of each cause have in common.
_NODES_THAT = {
    "insufficient_resources": "short of resources",
    "too_many_pods": "at the pod limit",
    "node_selector": "ruled out by the node selector or affinity",
    "taint": "tainted",
    "cordoned": "cordoned",
    "node_not_ready": "not ready",
    "node_pressure": "under disk, memory or PID pressure",
    "host_ports": "using the host port already",
    "pod_affinity": "ruled out by pod affinity",
    "pod_anti_affinity": "ruled out by pod anti-affinity",
    "topology_spread": "ruled out by topology spread",
    "volume_limit": "at the volume limit",
    "volume_conflict": "unable to use the volume",
}
_MOST_REASONS = 5
# An explanation that is at odds with the scheduler, as from a partial dump, gives way to the general advice.
_NO_HELP = ("fits", "unknown")
_TAINT = re.compile(r"taint \{([^:{}]+): ?([^{}]*)\}")
_CLAIM = re.compile(r"persistentvolumeclaim \"([^\"]+)\"")
_URL = re.compile(r"https?://[^\s\"]+[^\s\":]")
_SET_BY_KUBELET = re.compile(r"(?:^|\.)(?:kubernetes|k8s)\.io/")
_TAINT_COLUMNS = "--output=custom-columns=NAME:.metadata.name,TAINTS:.spec.taints[*].key"


def summary(group: PodGroup, verdict: Verdict, pod_count: int, *, is_open: bool) -> str:
    workload = "/".join(filter(None, (group.workload.namespace, group.workload.name)))
    if pod_count > 1 and group.workload.name:
        who = f"{counted(pod_count, 'pod')} of {workload}"
    elif group.names:
        who = "Pod " + "/".join(filter(None, (group.workload.namespace, group.names[0])))
    else:
        who = "A pod"
    opening = f"{who} {'cannot' if is_open else 'could not'} be placed{_why(verdict)}."
    if not is_open:
        endings = {"recovered": "Scheduled", "deleted": "Gone", "expired": "Not heard of again"}
        waited = f" after {describe_duration(group.longest_wait)}" if group.longest_wait >= 0.1 else ""
        return f"{opening} {endings[group.resolution]}{waited}."
    if acting := group.acting_autoscaler():
        return f"{opening} {acting} is adding capacity."
    declined = next(iter(group.scaling.items()), None)
    if group.explained and group.explained.fit not in _NO_HELP:
        opening += f" {group.explained.summary}"
    return f"{opening} {declined[0]} will not help: {shorten(declined[1].message, 200)}" if declined else opening


def explanation_fact(group: PodGroup) -> dict[str, object] | None:
    if (explained := group.explained) is None:
        return None
    return {
        "pod": explained.ref.key,
        "fit": explained.fit,
        "summary": explained.summary,
        "not_checked": explained.not_checked,
    }


def _why(verdict: Verdict) -> str:
    if verdict.cause == "no_nodes":
        return ": the cluster has no nodes"
    counts = nodes_by_cause(verdict.reasons)
    if verdict.cause not in _NODES_THAT or not counts or not verdict.nodes_total:
        return ": " + shorten(verdict.detail, 300).rstrip(".")
    parts = []
    for cause in sorted(counts, key=lambda cause: (cause != verdict.cause, -counts[cause])):
        if cause == "insufficient_resources" and (resources := nodes_by_resource(verdict.reasons)):
            parts += [
                f"{count} short of {name}" for name, count in sorted(resources.items(), key=lambda item: -item[1])
            ]
        elif cause == "taint" and verdict.cause not in counts:
            parts.insert(0, f"{counts[cause]} tainted ({_NODES_THAT[verdict.cause]} among them)")
        else:
            parts.append(f"{counts[cause]} {_NODES_THAT.get(cause, 'failing another filter')}")
    if verdict.nodes_total == 1:
        return f" on the only node, which is {listing(part.removeprefix('1 ') for part in parts)}"
    if len(parts) > _MOST_REASONS:
        parts[_MOST_REASONS - 1 :] = ["the rest for other reasons"]
    return f" on any of {verdict.nodes_total:,} nodes: {listing(parts, _MOST_REASONS)}"


class _Context:
    def __init__(self, group: PodGroup, verdict: Verdict, nodes: list[Node]) -> None:
        self.group = group
        self.verdict = verdict
        self.nodes = nodes

    def kubectl(self, *words: str) -> str:
        namespace = self.group.workload.namespace
        return shlex.join(["kubectl", *words, *([f"--namespace={namespace}"] if namespace else [])])

    def show_pod(self, path: str) -> str | None:
        names = self.group.names
        return self.kubectl("get", "pod", names[0], f"--output=jsonpath={{{path}}}") if names else None

    def node_names(self, chosen: Callable[[Node], bool]) -> list[str]:
        return [node.name for node in self.nodes if node.name and chosen(node)]


def fixes(group: PodGroup, verdict: Verdict, nodes: NodeDigest) -> list[Fix]:
    checked = list(group.explained.fixes) if group.explained else []
    found = checked or _FIXES[verdict.cause](_Context(group, verdict, nodes.matching(verdict)))
    if acting := group.acting_autoscaler():
        found.insert(0, Fix(f"Wait for the node that {acting} is adding. If none joins, read its log and your quotas."))
    return found


def _resources(context: _Context) -> list[Fix]:
    short = nodes_by_resource(context.verdict.reasons)
    names = listing(short) or "resource"
    found = [
        Fix(
            f"Lower the pod's {names} requests, or add a node with that much free.",
            context.show_pod(".spec.containers[*].resources.requests"),
        ),
        Fix("See what each node has already promised, under Allocated resources.", "kubectl describe nodes"),
    ]
    if extended := [name for name, nodes in short.items() if "/" in name and nodes == context.verdict.nodes_total]:
        found.append(Fix(f"No node has {listing(extended)} to spare. If some should, check its device plugin."))
    return found


def _selector(context: _Context) -> list[Fix]:
    selector = context.group.node_selector
    if not selector:
        return [
            Fix(
                "Compare the pod's nodeSelector and node affinity with the nodes' labels; correct whichever is wrong.",
                context.show_pod(".spec.nodeSelector}{.spec.affinity.nodeAffinity"),
            ),
            Fix("List the nodes' labels.", "kubectl get nodes --show-labels"),
        ]
    pairs = [f"{key}={value}" for key, value in selector.items()]
    check = Fix("See which nodes match.", shlex.join(["kubectl", "get", "nodes", f"--selector={','.join(pairs)}"]))
    only = context.nodes[0] if len(context.nodes) == 1 else None
    lacking = [
        pair
        for pair, (key, value) in zip(pairs, selector.items(), strict=True)
        if not _SET_BY_KUBELET.search(key) and not (only and only.labels.get(key) == value)
    ]
    if not lacking:
        return [Fix(f"Add a node with {listing(pairs)}, or correct the pod's nodeSelector or node affinity."), check]
    command = shlex.join(["kubectl", "label", "nodes", only.name if only and only.name else "NODE", *lacking])
    return [Fix(f"Label a node with {listing(lacking)}, or correct the pod's nodeSelector.", command), check]


def _taint(context: _Context) -> list[Fix]:
    show = Fix("See which node has which taint.", shlex.join(["kubectl", "get", "nodes", _TAINT_COLUMNS]))
    taint = _TAINT.search(context.verdict.detail)
    if not taint:
        return [Fix("The message does not name the taint. Find it, then tolerate or remove it.", show.command)]
    key, value = taint.groups()
    toleration = {"key": key, "operator": "Equal", "value": value} if value else {"key": key, "operator": "Exists"}
    manifest = yaml.safe_dump({"tolerations": [toleration]}, sort_keys=False)
    if is_control_plane_taint(key):
        return [
            Fix("Add a worker node; or, to run on the control plane, add this to the pod's spec.", manifest=manifest)
        ]
    return [Fix(f"If the pod belongs on the nodes tainted {key}, add this to its spec.", manifest=manifest), show]


def _cordoned(context: _Context) -> list[Fix]:
    if names := context.node_names(lambda node: node.cordoned):
        return [Fix("Uncordon a node once its maintenance is over.", shlex.join(["kubectl", "uncordon", names[0]]))]
    find = "kubectl get nodes --field-selector=spec.unschedulable=true"
    return [Fix("Find the cordoned nodes, and uncordon one once its maintenance is over.", find)]


def _claim(summary: str) -> Callable[[_Context], list[Fix]]:
    def fix(context: _Context) -> list[Fix]:
        claim = _CLAIM.search(context.verdict.detail)
        command = context.kubectl("describe", "pvc", claim[1]) if claim else context.kubectl("get", "pvc")
        return [Fix(summary.format(claim=f"the claim {claim[1]}" if claim else "the pod's claim"), command)]

    return fix


def _extender(context: _Context) -> list[Fix]:
    url = _URL.search(context.verdict.detail)
    return [Fix(f"Get the scheduler extender{f' at {url[0]}' if url else ''} answering, or mark it ignorable.")]


def _in_pod(summary: str, path: str) -> Callable[[_Context], list[Fix]]:
    return lambda context: [Fix(summary, context.show_pod(path))]


def _in_cluster(summary: str, command: str) -> Callable[[_Context], list[Fix]]:
    return lambda _: [Fix(summary, command)]


def _in_namespace(summary: str, *words: str) -> Callable[[_Context], list[Fix]]:
    return lambda context: [Fix(summary, context.kubectl(*words))]


_FIXES: dict[str, Callable[[_Context], list[Fix]]] = {
    "no_nodes": _in_cluster("Join a node, or find out why no kubelet has registered.", "kubectl get nodes"),
    "insufficient_resources": _resources,
    "too_many_pods": _in_cluster(
        "Add a node, or raise the kubelet's maxPods as far as the network plugin has addresses.",
        "kubectl get nodes --output=custom-columns=NAME:.metadata.name,PODS:.status.allocatable.pods",
    ),
    "node_selector": _selector,
    "taint": _taint,
    "cordoned": _cordoned,
    "node_not_ready": _in_cluster(
        "Bring the nodes back: their Conditions say whether the kubelet or the network plugin is at fault.",
        "kubectl describe nodes",
    ),
    "node_pressure": _in_cluster(
        "Free disk, memory or process ids on the nodes; the taint lifts by itself.", "kubectl describe nodes"
    ),
    "host_ports": _in_pod(
        "Only one pod on a node can use a host port. Drop or change it, run fewer replicas, or add a node.",
        ".spec.containers[*].ports",
    ),
    "pod_affinity": _in_pod(
        "Start the pods that it must run beside, or make that affinity preferred.", ".spec.affinity.podAffinity"
    ),
    "pod_anti_affinity": _in_pod(
        "Add a node in a domain that is still free, run fewer replicas, or make the anti-affinity preferred.",
        ".spec.affinity.podAntiAffinity",
    ),
    "topology_spread": _in_pod(
        "Make room in the emptiest domain, label the nodes that lack the topology key, or raise maxSkew.",
        ".spec.topologySpreadConstraints",
    ),
    "volume_unbound": _claim("Find out why {claim} has no volume: its storage class, or that class's provisioner."),
    "volume_missing": _claim("Create {claim} or its volume again, or correct the name in the pod."),
    "volume_conflict": _claim(
        "Make room on a node that can reach the volume of {claim}, or stop the pod that holds it."
    ),
    "volume_limit": _in_cluster(
        "Add a node, or use a node type that attaches more volumes and has the CSI driver.", "kubectl describe csinodes"
    ),
    "resource_claim": _in_namespace(
        "Check that the claim's device class exists, and that its driver runs and has free devices.",
        "describe",
        "resourceclaims",
    ),
    "gang": _in_namespace(
        "The group starts only when all its members fit. Free capacity or quota, or lower its minimum size.",
        "describe",
        "podgroups",
    ),
    "extender": _extender,
    "bind_failed": _in_cluster(
        "A node was found, but binding failed. Check the API server and any webhook that the message names.",
        "kubectl get --raw '/readyz?verbose'",
    ),
    "other": _in_pod(
        "The reason comes from a plugin that is not known here; see its documentation.", ".status.conditions"
    ),
}
