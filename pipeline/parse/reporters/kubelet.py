"""Why a kubelet refused a pod that was bound to its node. The reasons are those of pkg/kubelet's admit handlers."""

from typing import Literal

from pipeline.model.patterns import lazy_pattern
from pipeline.model.workloads import PodRef, Workload
from pipeline.parse.reporters.reports import Report, one_line, quoted

Cause = Literal["insufficient_resources", "node_selector", "device", "other"]


class PodRejected(Report, frozen=True):
    pod: PodRef
    cause: Cause
    # The kubelet's own reason, such as OutOfcpu.
    reason: str
    message: str
    node: str | None = None
    resource: str | None = None
    # The owner is known only from the pod itself, not from an event.
    workload: Workload | None = None


_OUT_OF = "OutOf"
_REASONS: dict[Cause, str] = {
    "node_selector": "NodeAffinity MatchNodeSelector PodOSSelectorNodeLabelDoesNotMatch PodOSNotSupported",
    "device": "UnexpectedAdmissionError TopologyAffinityError SMTAlignmentError",
    "insufficient_resources": "VolumeAttachmentLimitExceeded",
    "other": """NodePorts PodFitsHostPorts TaintToleration AppArmor SysctlForbidden InvalidNodeInfo
        InitContainerRestartPolicyForbidden SupplementalGroupsPolicyNotSupported PodLevelResourcesNotSupported
        PodFeatureUnsupported EmptyPodSharedPoolError NodeShutdown""",
}
_CAUSES = {reason: cause for cause, reasons in _REASONS.items() for reason in reasons.split()}
# A pattern for these reasons, as a column of a table has them.
REASON_PATTERN = "|".join([rf"{_OUT_OF}[a-z][\w./-]{{0,100}}", *_CAUSES])

_REJECTED = lazy_pattern(r"^Pod (?:was rejected: )?(?=[A-Z])")
_RESOURCE = lazy_pattern(r"enough resource: ([\w./-]{1,317})")
_DEVICE = lazy_pattern(r"(?:devices (?:unavailable for )?|unregistered device )([\w.-]{1,253}/[\w.-]{1,63})")
_PREDICATE = lazy_pattern(r"Predicate (\w{1,60}) failed")
_RUNNING_POD_ENDED = lazy_pattern(r"was terminated in response|Node is shutting down, evicting")


def is_rejection(reason: str, message: str) -> bool:
    """Whether the kubelet refused the pod. It also gives `Evicted` and `NodeShutdown` for pods that have run."""
    if reason == "Evicted":
        return "he node had condition" in message and "was low on" not in message
    if reason in _CAUSES:
        return not _RUNNING_POD_ENDED.search(message)
    # OutOfDisk, with a capital, is a condition of old nodes.
    return reason.startswith(_OUT_OF) and reason[len(_OUT_OF) :][:1].islower()


def reason_for(message: str) -> str:
    """The reason that goes with a message that was pasted alone."""
    if resource := _RESOURCE.search(message):
        return _OUT_OF + resource[1]
    if predicate := _PREDICATE.search(message):
        return predicate[1] if predicate[1] in _CAUSES else "NodeAffinity"
    if "Topology locality" in message:
        return "TopologyAffinityError"
    return "Evicted" if "node had condition" in message else "UnexpectedAdmissionError"


def read_rejection(
    pod: PodRef, reason: str, message: str, node: str | None, workload: Workload | None = None
) -> PodRejected:
    text = _REJECTED.sub("", one_line(message))
    if reason.startswith(_OUT_OF):
        resource = reason.removeprefix(_OUT_OF)
        cause: Cause = "device" if "/" in resource else "insufficient_resources"
        return PodRejected(pod, cause, reason, quoted(text), node, resource, workload)
    cause = _CAUSES.get(reason, "other")
    # The same reason is given when the kubelet fails to evict other pods for a critical one.
    if "recover from admission failure" in text:
        cause = "insufficient_resources"
    device = _DEVICE.search(text)
    return PodRejected(pod, cause, reason, quoted(text), node, device and device[1], workload)
