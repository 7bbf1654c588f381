"""Messages that are quoted without their event's columns, and the reason that each event has."""

import re

from pipeline.model.patterns import lazy_pattern
from pipeline.parse.reporters import kubelet

_NAME = r"[a-z0-9][a-z0-9.-]{0,252}"
# Each pattern matches from the start of the message, or from the start of the part that tells its cause.
_OPENINGS = {
    "FailedScheduling": (
        r"(?<!preemption: )(?<!preemption:\n)(?<![\d/])0/\d{1,7}\s+nodes\s+are\s+available:\s+"
        r"(?!\d+\s+(?:Preemption|No\s+preempt))\S"
        r"|no nodes available to schedule pods|No nodes are available that match all"
        r"|running (?:\"\w+\" filter plugin|\w+ plugin \"\w+\":)|pod has unbound (?:immediate )?PersistentVolumeClaims"
        r"|\d{1,7}/\d{1,7} tasks in gang unschedulable|Failed to schedule pod, (?=\w)"
        r"|[nN]o nodes with enough resources were found|Misconfigured Fargate Profile|pod group is unschedulable, "
        r"|Pod not supported on Fargate|Pod \S{1,320} is rejected in PreFilter because"
    ),
    "NotTriggerScaleUp": r"[pP]od didn't trigger scale-up(?:: | \(it wouldn't)",
    "TriggeredScaleUp": r"[pP]od triggered scale-up: ",
    "FailedScaleUp": r"Node scale up in zones? \S",
    "FailedToScaleUpGroup": r"Scale-up failed for group \S|Failed adding \d+ nodes to group \S",
    "InsufficientCapacityError": rf"NodeClaim {_NAME} event: ",
    "FailedCreate": (
        rf"Error creating: (?=\S)|[cC]reate Pod {_NAME} in StatefulSet {_NAME} failed error: "
        rf"|pods \"{_NAME}\" is forbidden: (?!User )|Pod \"{_NAME}\" is invalid: (?!spec: Forbidden: pod updates)"
    ),
    "ProvisioningFailed": (
        rf"[fF]ailed to provision volume with StorageClass |storageclass\.storage\.k8s\.io \"{_NAME}\" not found"
    ),
    "ExternalProvisioning": r"[wW]aiting for a volume to be created,? either by",
    "FailedBinding": r"no persistent volumes available for this claim and no storage class",
    "FailedResourceClaimCreation": rf"PodResourceClaim {_NAME}: ",
    "Pending": (
        rf"couldn't assign flavors to pod set |(?:Local|Cluster)Queue {_NAME} (?:doesn't exist|is inactive)"
        r"|Workload namespace doesn't match ClusterQueue|queue resource quota insufficient"
        r"|Non-preemptible workload is over quota"
    ),
    # The reason is worked out from the message.
    "rejection": (
        r"Pod was rejected: |Node didn't have enough resource: |Predicate (?:NodeAffinity|MatchNodeSelector) failed"
        r"|Allocate failed due to |Update plugin resources failed due to |Resources cannot be allocated with Topology"
    ),
}
BARE_MESSAGE = lazy_pattern("|".join(f"(?P<{reason}>{opening})" for reason, opening in _OPENINGS.items()))


def reason_of(opening: re.Match[str], message: str) -> str:
    """`opening` is a match of BARE_MESSAGE."""
    reason = opening.lastgroup or ""
    return kubelet.reason_for(message) if reason == "rejection" else reason
