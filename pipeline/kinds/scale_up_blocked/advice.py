"""What to tell the reader about a scale-up that is blocked. The fix is about the group, the quota or the zone."""

import re

from pipeline.model.commands import explain, kubectl
from pipeline.model.diagnosis import Fix
from pipeline.model.text import listing, shorten
from pipeline.parse.reporters.autoscalers import KARPENTER, ScaleUpRefused

_STATUS = kubectl("describe", "configmap", "cluster-autoscaler-status", namespace="kube-system")
_CLUSTER_LIMIT = re.compile(r"max (?:cluster|limit)|[mM]ax total nodes|node count limit|quota")
_NOT_JOINING = (
    "The machines start but do not join. Read the boot log of one, and check its role and its route to the API server."
)
_LAUNCH_REMEDIES = [
    (
        r"InsufficientFreeAddresses|IP_SPACE_EXHAUSTED|IP space exhausted|SubnetIsFull",
        "Add addresses to the nodes' subnet, or add a subnet.",
    ),
    (
        r"Unauthorized|not authorized|AccessDenied|PERMISSIONS_ERROR|AuthorizationFailed|sufficient permission",
        "Give the autoscaler's cloud identity the permission that the error names.",
    ),
    (
        r"NodeClass|nodepool, not ready",
        "Get the NodeClass ready: its conditions name the image, subnet or role that is not found.",
    ),
    (r"failed to register|timed out|errorCode=timeout", _NOT_JOINING),
]


def summary(report: ScaleUpRefused, who: str, *, is_open: bool) -> str:
    noun = "NodePool" if report.autoscaler == KARPENTER else "node group"
    pools = f"the {noun}{'s' if len(report.pools) > 1 else ''} {listing(report.pools)}" if report.pools else ""
    zones = f" in {listing(report.zones)}" if report.zones else ""
    within = f" for {pools}" if pools else ""
    match report.cause:
        case "max_size" if pools:
            why = f"{pools} {'are at their' if len(report.pools) > 1 else 'is at its'} limit"
        case "max_size" if _CLUSTER_LIMIT.search(report.message):
            why = "the cluster is at its limit"
        case "max_size":
            why = "a node group is at its maximum size"
        case "no_matching_pool":
            why = f"no {noun} suits {report.unmet}" if report.unmet else f"a new node of no {noun} would suit"
        case "cloud_capacity":
            why = f"the cloud has no such machines{zones}{within}"
        case "cloud_quota":
            why = f"a cloud quota is used up{zones}{within}"
        case "not_joining":
            why = f"the machines that it launched{within} have not become nodes"
        case "autoscaler_down":
            why = "no replica of it is leading" if is_open else "no replica of it was leading"
        case "launch_failed" if report.is_backoff:
            why = f"it is in backoff after a failed scale-up{within}"
        case "launch_failed":
            why = f"new nodes fail to start{zones}{within}"
    opening = f"{report.autoscaler} {'cannot' if is_open else 'could not'} add a node{f' for {who}' if who else ''}"
    return f"{opening}: {why}." + (f" {report.quote(shorten(report.message, 300))}" if report.message else "")


def fixes(report: ScaleUpRefused) -> list[Fix]:
    is_karpenter = report.autoscaler == KARPENTER
    show = kubectl("describe", "nodepools", *report.pools[:3]) if is_karpenter else _STATUS
    pools = listing(report.pools)
    match report.cause:
        case "max_size" if is_karpenter:
            return [Fix(f"Raise spec.limits of the NodePool {pools}".rstrip() + ", or free some of what it has.", show)]
        case "max_size" if _CLUSTER_LIMIT.search(report.message):
            flags = "--max-nodes-total, --cores-total, --memory-total or --gpu-total"
            return [Fix(f"Raise the limit for the whole cluster: {flags}; on GKE, the resource limits.", show)]
        case "max_size":
            return [Fix(f"Raise the maximum size of the node group {pools or 'that is full'}.", show)]
        case "no_matching_pool":
            return _for_no_match(report, show)
        case "not_joining":
            return [Fix(_NOT_JOINING, kubectl("describe", "nodeclaims") if is_karpenter else _STATUS)]
        case "autoscaler_down":
            selector = "app.kubernetes.io/name=karpenter" if is_karpenter else None
            find = kubectl("get", "deployments", all_namespaces=True, selector=selector)
            advice = f"Get {report.autoscaler} running: find its Deployment, and read the end of its pod's log."
            return [Fix(advice, find), Fix("If it was removed on purpose, add nodes by hand, and delete its Lease.")]
        case "cloud_capacity":
            zones = f"another zone than {listing(report.zones)}" if report.zones else "more zones"
            advice = f"Allow {zones}, more machine types, or on-demand as well as spot. It keeps trying by itself."
            return [Fix(advice, show)]
        case "cloud_quota":
            zones = f" for the region of {listing(report.zones)}" if report.zones else ""
            advice = f"Ask the cloud to raise the quota{zones}, or free some of it."
            return [Fix(f"{advice} The cloud's console shows which is used up.", show)]
    remedies = (remedy for wording, remedy in _LAUNCH_REMEDIES if re.search(wording, report.message))
    usual = "Find why the last scale-up failed, in the autoscaler's status or the cloud's activity log, and mend that."
    return [Fix(next(remedies, usual), kubectl("describe", "nodeclaims") if is_karpenter else _STATUS)]


def _for_no_match(report: ScaleUpRefused, show: str) -> list[Fix]:
    message, unmet = report.message, report.unmet
    if report.autoscaler != KARPENTER:
        advice = (
            "Add a node group whose labels, taints and size suit the pod, or change the pod. "
            "A group at zero nodes must declare its labels and taints, such as in its tags."
        )
    elif "found" in message and not report.pod:
        advice = "Create a NodePool."
    elif unmet and "did not tolerate" in message and "incompatible requirements" not in message:
        advice = f"Make the pod tolerate the taint {unmet}, or add a NodePool without it."
    elif unmet:
        advice = f"Add {unmet} with the pod's value to a NodePool's labels or requirements"
        advice += ", or change what the pod selects."
    else:
        advice = "Widen a NodePool's requirements so that an instance type suits the pod, or ask for less."
    found = [Fix(advice, show)]
    if pod := report.pod:
        found.append(Fix("See why the nodes that exist do not take the pod.", explain(pod.namespace, pod.name)))
    return found
