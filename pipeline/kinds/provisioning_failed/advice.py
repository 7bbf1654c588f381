"""What to tell the reader about a claim that is not met."""

import re
from typing import Literal

from pipeline.episodes.obstacles import named_workloads
from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix
from pipeline.model.text import counted, listing
from pipeline.model.workloads import Workload
from pipeline.parse.reporters.provisioners import Stage as VolumeStage
from pipeline.parse.reporters.reports import Report

Stage = VolumeStage | Literal["template_missing", "not_created", "claim_missing", "claim_unseen"]

_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class=true"
# What a provisioner's error usually comes down to.
_REMEDIES = [
    (
        r"Unauthorized|PermissionDenied|AccessDenied|AuthorizationFailed|not authorized|[cC]redential|AssumeRole"
        r"|Error 403",
        "Give the provisioner valid credentials with the right to create volumes. On EKS that is its IAM role.",
    ),
    (
        r"ResourceExhausted|[qQ]uota exceeded|QUOTA_EXCEEDED|QuotaExceeded|LimitExceeded|not enough|[nN]o space",
        "Raise the storage quota, free space in the backend, or ask for a smaller volume.",
    ),
    (
        r"accessibility requirements|topology key|no available topology",
        "Get the CSI driver's node plugin running on the node, and check the class's allowedTopologies.",
    ),
    (
        r"InvalidArgument|[iI]nvalid param|not supported",
        "Correct the class's parameters, or the claim's access mode or size, as the error says.",
    ),
    (
        r"no volume plugin matched|no provisionable volume plugin",
        "This class has no provisioner. Create a volume for the claim by hand, or use a class with a CSI driver.",
    ),
    (
        r"DeadlineExceeded|deadline exceeded|connection refused|i/o timeout",
        "Check that the provisioner can reach its storage backend.",
    ),
]


class UnmetClaim(Report, frozen=True):
    stage: Stage
    namespace: str | None
    # Of the claim, or of the template.
    name: str | None
    message: str
    storage_class: str | None = None
    provisioner: str | None = None


def summary(report: UnmetClaim, claims: list[str], workloads: list[Workload], *, is_overdue: bool) -> str:
    who = named_workloads(workloads, "")
    which = f"the claim {claims[0]}" if len(claims) == 1 else f"{counted(len(claims), 'claim')} ({listing(claims, 3)})"
    which = (which if claims else "a claim") + (f", needed by {who}" if who else "")
    provisioner = f"The provisioner {report.provisioner}" if report.provisioner else "The provisioner"
    if report.storage_class:
        provisioner += f" of the class {report.storage_class}"
    name = "/".join(filter(None, (report.namespace, report.name)))
    pods = f"pods of {who}" if who else "a pod"
    match report.stage:
        case "requested":
            return f"{provisioner} has {'not answered' if is_overdue else 'been asked'} for {which}."
        case "begun":
            return f"{provisioner} has begun a volume for {which}, and has not finished it."
        case "timed_out" if not is_overdue:
            return f"{provisioner} is slow to make a volume for {which}. It has timed out, and asks again."
        case "failed" | "timed_out":
            return f"{provisioner} fails to make a volume for {which}. {report.quote(report.message)}"
        case "class_missing":
            return f"The storage class {report.storage_class} does not exist, so there is no volume for {which}."
        case "class_unset":
            return f"No storage class is set for {which}, and no existing volume suits."
        case "unsuited":
            return f"No existing volume suits {which}. {report.message}"
        case "mismatch":
            return f"No volume can be bound to {which}. {report.quote(report.message)}"
        case "template_missing":
            return f"The ResourceClaimTemplate {name} does not exist, so the scheduler does not try {pods}."
        case "claim_missing":
            return f"The ResourceClaim {name} does not exist, so the scheduler does not try {pods}."
        case "claim_unseen":
            return (
                f"The scheduler does not try {pods}, as when the ResourceClaim {name} does not exist. "
                "A look at that claim would settle it."
            )
        case "not_created":
            return f"A claim for {pods} cannot be created. {report.quote(report.message)}"


def fixes(report: UnmetClaim) -> list[Fix]:
    namespace, name, provisioner = report.namespace, report.name, report.provisioner or "the class's provisioner"
    describe = Fix("Read the claim's events.", kubectl("describe", "pvc", name, namespace=namespace))
    match report.stage:
        case "requested":
            advice = f"Install {provisioner}, or get its controller running."
            advice += " If it runs under another name, correct the class's provisioner."
            return [Fix(advice, kubectl("get", "csidrivers,storageclasses")), describe]
        case "begun":
            advice = f"If it takes much longer, read the log of {provisioner}, and check its storage backend."
            return [Fix(advice), describe]
        case "failed" | "timed_out":
            remedies = (remedy for wording, remedy in _REMEDIES if re.search(wording, report.message))
            remedy = next(remedies, "Mend what the error names; the provisioner's own log says more.")
            show = kubectl("describe", "storageclass", report.storage_class)
            return [Fix(f"{remedy} It tries again by itself.", show), describe]
        case "class_missing":
            advice = f"Create the class {report.storage_class}, or create the claim again with a class that exists"
            return [Fix(f"{advice}: a claim's class cannot be changed.", kubectl("get", "storageclasses"))]
        case "class_unset":
            annotate = kubectl("annotate", "storageclass", "CLASS", _DEFAULT_CLASS)
            default = Fix("Make a class the default; claims that have none then get it.", annotate)
            advice = "Or create a PersistentVolume with the claim's size and access mode."
            return [default, Fix(advice, kubectl("get", "storageclasses,pv"))]
        case "unsuited":
            advice = (
                "Create a PersistentVolume that suits the claim, or create the claim again to suit one that is free."
            )
            return [
                Fix(advice, kubectl("get", "pvc", name, namespace=namespace, output="yaml")),
                Fix("List the volumes.", kubectl("get", "pv")),
            ]
        case "mismatch":
            advice = "Correct the claim's volumeName, or make that volume suit it and free it."
            return [Fix(advice, kubectl("get", "pv")), describe]
        case "template_missing":
            advice = f"Create the template {name} in the pod's namespace, or correct resourceClaimTemplateName."
            return [Fix(advice, kubectl("get", "resourceclaimtemplates", namespace=namespace))]
        case "claim_missing" | "claim_unseen":
            advice = f"Create the claim {name} in the pod's namespace, or correct resourceClaimName."
            return [Fix(advice, kubectl("get", "resourceclaims", namespace=namespace))]
        case "not_created":
            advice = "Remove what refuses the claim, such as a quota."
            return [Fix(advice, kubectl("describe", "resourcequotas", namespace=namespace))]
