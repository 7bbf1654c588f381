"""General advice on a refusal, for when no explanation has checked a fix."""

from dataclasses import replace

from msgspec import structs

from pipeline.model.commands import as_yaml, kubectl
from pipeline.model.diagnosis import Fix
from pipeline.model.patterns import lazy_pattern
from pipeline.model.refusals.add_ons import device_remedy
from pipeline.model.refusals.reasons import is_control_plane_taint, is_start_up_taint, nodes_by_resource
from pipeline.model.refusals.spec import Fixes, RefusedPod
from pipeline.model.text import as_name, listing

_TAINT = lazy_pattern(r"taint \{([^:{}]+): ?([^{}]*)\}")
_CLAIM = lazy_pattern(r"persistentvolumeclaim \"([^\"]+)\"")
_URL = lazy_pattern(r"https?://[^\s\"]+[^\s\":]")
_SET_BY_KUBELET_OR_CLOUD = lazy_pattern(
    r"(?:^|\.)(?:(?:kubernetes|k8s)\.io|karpenter\.sh|(?:amazonaws|google|azure)\.com)/"
)
_DIVISIBLE = ("cpu", "CPU", "memory", "ephemeral-storage", "hugepages-")
_TAINT_COLUMNS = "custom-columns=NAME:.metadata.name,TAINTS:.spec.taints[*].key"


def for_resources(pod: RefusedPod) -> list[Fix]:
    short = nodes_by_resource(pod.verdict.reasons)
    # A device is asked for whole, and most often once, so that request cannot be lowered.
    divisible = listing(name for name in short if name.startswith(_DIVISIBLE))
    devices = listing(name for name in short if not name.startswith(_DIVISIBLE))
    found = [Fix(f"Free {devices} on a node, or add a node that has it.")] if devices else []
    if divisible or not devices:
        advice = (
            f"Add a node with that much free, or lower the pod's {divisible or 'resource'} requests if it uses less."
        )
        found.append(Fix(advice, pod.show(".spec.containers[*].resources.requests")))
    found += [Fix("See what each node has already promised, under Allocated resources.", kubectl("describe", "nodes"))]
    for name in (name for name in short if "/" in name):
        column = name.replace(".", r"\.")
        offered = kubectl(
            "get", "nodes", output=f"custom-columns=NAME:.metadata.name,OFFERED:.status.allocatable.{column}"
        )
        advice = f"See whether {name} is used up or was never offered. If a node that should have it shows none:"
        found.append(Fix(f"{advice} {device_remedy(name)}", offered))
    return found


def for_selector(pod: RefusedPod) -> list[Fix]:
    selector = pod.node_selector
    if not selector:
        advice = "Compare the pod's nodeSelector and node affinity with the nodes' labels; correct whichever is wrong."
        labels = Fix("List the nodes' labels.", kubectl("get", "nodes", show_labels=True))
        return [Fix(advice, pod.show(".spec.nodeSelector}{.spec.affinity.nodeAffinity")), labels]
    pairs = [f"{key}={value}" for key, value in selector.items()]
    check = Fix("See which nodes match.", kubectl("get", "nodes", selector=f"{','.join(pairs)}"))
    # The scheduler looks at a node's labels only after its taints.
    if any(
        reason.cause != "node_selector" and not is_control_plane_taint(reason.text) for reason in pod.verdict.reasons
    ):
        advice = (
            "See which nodes match: they may be the tainted or cordoned ones. If none does, correct the nodeSelector."
        )
        return [Fix(advice, check.command)]
    only = pod.nodes[0] if len(pod.nodes) == 1 else None
    lacking = [
        pair
        for pair, (key, value) in zip(pairs, selector.items(), strict=True)
        if not _SET_BY_KUBELET_OR_CLOUD.search(key) and not (only and only.labels.get(key) == value)
    ]
    if not lacking:
        return [Fix(f"Add a node with {listing(pairs)}, or correct the pod's nodeSelector or node affinity."), check]
    command = kubectl("label", "nodes", only.name if only and only.name else "NODE", *lacking)
    return [Fix(f"Label a node with {listing(lacking)}, or correct the pod's nodeSelector.", command), check]


def for_taint(pod: RefusedPod) -> list[Fix]:
    show = Fix("See which node has which taint.", kubectl("get", "nodes", output=_TAINT_COLUMNS))
    taint = _TAINT.search(pod.verdict.detail)
    if not taint:
        return [Fix("The message does not name the taint. Find it, then tolerate or remove it.", show.command)]
    key, value = map(as_name, taint.groups())
    toleration = {"key": key, "operator": "Equal", "value": value} if value else {"key": key, "operator": "Exists"}
    manifest = as_yaml({"tolerations": [toleration]})
    if is_start_up_taint(key):
        advice = (
            f"Get the agent that removes {key} running on the nodes. A pod that tolerated it would start too early."
        )
        return [Fix(advice), show]
    if is_control_plane_taint(key):
        advice = "Add a worker node; or, to run on the control plane, add this to the pod's spec."
        return [Fix(advice, manifest=manifest)]
    advice = f"If the pod belongs on the nodes tainted {key}, add this to its spec. Risk: they may be kept for others."
    return [Fix(advice, manifest=manifest), show]


def for_other_reasons(pod: RefusedPod) -> list[Fix]:
    """The scheduler stops at a node's first fault, so a node that is tainted or away may be the one with room."""
    found = []
    for reason in (each for each in pod.verdict.reasons if each.cause != pod.verdict.cause):
        if reason.cause == "taint" and _TAINT.search(reason.text) and not is_control_plane_taint(reason.text):
            found += for_taint(replace(pod, verdict=structs.replace(pod.verdict, detail=reason.text)))[:1]
        elif reason.cause in ("node_not_ready", "node_pressure"):
            advice = "A node that is not ready or is under pressure may have room. A new one gets ready by itself;"
            found.append(Fix(f"{advice} another's Conditions say what it lacks.", kubectl("describe", "nodes")))
        elif reason.cause == "cordoned":
            found += for_cordon(pod)
    return list(dict.fromkeys(found))[:3]


def for_cordon(pod: RefusedPod) -> list[Fix]:
    if names := [node.name for node in pod.nodes if node.name and node.cordoned]:
        return [Fix("Uncordon a node once its maintenance is over.", kubectl("uncordon", names[0]))]
    find = kubectl("get", "nodes", field_selector="spec.unschedulable=true")
    return [Fix("Find the cordoned nodes, and uncordon one once its maintenance is over.", find)]


def describe_claim(summary: str) -> Fixes:
    def fix(pod: RefusedPod) -> list[Fix]:
        claim = as_name(found[1]) if (found := _CLAIM.search(pod.verdict.detail)) else None
        command = pod.kubectl("describe", "pvc", claim) if claim else pod.kubectl("get", "pvc")
        return [Fix(summary.format(claim=f"the claim {claim}" if claim else "the pod's claim"), command)]

    return fix


def for_add_on(pod: RefusedPod) -> list[Fix]:
    return [Fix(f"On a node that should take the pod, {device_remedy(pod.verdict.detail)}")]


def for_extender(pod: RefusedPod) -> list[Fix]:
    url = _URL.search(pod.verdict.detail)
    return [Fix(f"Get the scheduler extender{f' at {url[0]}' if url else ''} answering, or mark it ignorable.")]


def for_pressure(advice: str) -> Fixes:
    return run(f"{advice}; the taint lifts by itself.", kubectl("describe", "nodes"))


def on_its_node(advice: str) -> Fixes:
    """The pod's node affinity names the node."""
    summary = f"The pod can run on one node only, so a new node would not help. {advice}."
    return show_pod(summary, ".spec.affinity.nodeAffinity")


def describe_pod(summary: str) -> Fixes:
    return lambda pod: [Fix(summary, pod.kubectl("describe", "pod", pod.name or "POD"))]


def show_pod(summary: str, path: str) -> Fixes:
    return lambda pod: [Fix(summary, pod.show(path))]


def run(summary: str, command: str) -> Fixes:
    return lambda _: [Fix(summary, command)]


def node_columns(summary: str, column: str) -> Fixes:
    return run(summary, kubectl("get", "nodes", output=f"custom-columns=NAME:.metadata.name,{column}"))


def run_in_namespace(summary: str, *words: str) -> Fixes:
    return lambda pod: [Fix(summary, pod.kubectl(*words))]
