"""What to tell the reader about a workload in a queue, in the terms of the program that has the queue."""

import re
from collections.abc import Callable
from typing import NamedTuple

from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix
from pipeline.model.text import listing
from pipeline.parse.reporters.queues import Queued


class _Terms(NamedTuple):
    # Where a workload names its queue, and where a queue's quota is set.
    naming: str
    quota: str
    # The command that shows the queues, for a workload's namespace.
    queues: Callable[[str | None], str]


_TERMS = {
    "Kueue": _Terms(
        "the label kueue.x-k8s.io/queue-name",
        "nominalQuota or borrowingLimit in the ClusterQueue",
        lambda namespace: kubectl("get", "localqueues,clusterqueues", output="wide", namespace=namespace),
    ),
    "Volcano": _Terms(
        "spec.queue", "the Queue's capability or weight", lambda _: kubectl("describe", "queues.scheduling.volcano.sh")
    ),
    "YuniKorn": _Terms(
        "the label yunikorn.apache.org/queue",
        "the queue's resources.max in queues.yaml",
        lambda _: kubectl("describe", "configmap", "yunikorn-configs", namespace="yunikorn"),
    ),
    "KAI": _Terms(
        "the label kai.scheduler/queue",
        "the Queue's quota or limit",
        lambda _: kubectl("describe", "queues.scheduling.run.ai"),
    ),
    "ElasticQuota": _Terms(
        "its namespace",
        "the ElasticQuota's max or min",
        lambda _: kubectl("describe", "elasticquotas", all_namespaces=True),
    ),
}
_GATE_OWNERS = {"kueue.x-k8s.io": "Kueue", "scheduling.volcano.sh": "Volcano"}
_UNCOVERED = re.compile(r"resource (\S+) unavailable in ClusterQueue")
_REMOVE_GATES = '[{"op": "remove", "path": "/spec/schedulingGates"}]'


def owner_of(report: Queued) -> str | None:
    if report.obstacle != "gated":
        return report.program
    domains = dict.fromkeys(gate.partition("/")[0] for gate in report.gates if "/" in gate)
    return listing(_GATE_OWNERS.get(domain, f"the controller of {domain}") for domain in domains) or None


def summary(report: Queued, who: str, *, is_open: bool) -> str:
    program, queue = report.program, f"the queue {report.queue}" if report.queue else "its queue"
    holds, said = "holds" if is_open else "held", report.quote(report.message)
    match report.obstacle:
        case "gated":
            gates = f"The scheduling gate {listing(report.gates)}" if report.gates else "A scheduling gate"
            owner = owner_of(report) or "its owner"
            return f"{gates} {holds} pods of {who}. No scheduler tries them until {owner} removes it."
        case "accepted":
            return (
                f"{program} {holds} {who} in a queue, and gives no reason. It does so while a queue is at its quota; "
                "the queue's usage would settle it."
            )
        case "quota_in_use":
            return f"{program} {holds} {who} until {queue} has room. {said}"
        case "admission_check":
            return f"{program} has reserved quota for {who}, and {holds} it until its checks pass. {said}"
        case "never_fits":
            return f"{program} can never admit {who} to {queue}, however long it waits. {said}"
    return f"{program} {'cannot' if is_open else 'could not'} admit {who}. {said}"


def fixes(report: Queued) -> list[Fix]:
    if report.obstacle == "gated":
        return _for_gates(report)
    terms = _TERMS[report.program]
    show = terms.queues(report.subject.namespace)
    if report.obstacle == "admission_check":
        advice = (
            "Check the controller of that admission check: the autoscaler for a ProvisioningRequest, or MultiKueue."
        )
        describe = kubectl("describe", "workload", report.subject.name, namespace=report.subject.namespace)
        return [Fix(f"{advice} The reserved quota stays unused meanwhile.", describe)]
    if report.obstacle == "queue_missing":
        queue = f"the queue {report.queue}" if report.queue else "the queue"
        return [Fix(f"Create {queue}, or name one that exists in {terms.naming}.", show)]
    if report.obstacle == "queue_inactive" and report.program == "Kueue":
        why = "Its Active condition says why: a stopPolicy, or a ResourceFlavor or AdmissionCheck that does not exist."
        return [Fix(f"Make the queue {report.queue} active. {why}", kubectl("describe", "clusterqueues"))]
    if report.obstacle == "queue_inactive":
        return [Fix(f"Open the queue {report.queue}, or name another in {terms.naming}.", show)]
    if report.obstacle == "never_fits":
        return [Fix(_for_never(report.message, terms), show)]
    return [Fix(f"Wait for others in the queue to finish. To start sooner, raise {terms.quota}.", show)]


def _for_never(message: str, terms: _Terms) -> str:
    if resources := listing(dict.fromkeys(_UNCOVERED.findall(message))):
        return f"Add {resources} to the ClusterQueue's coveredResources with a quota, or remove that request."
    if "ClusterQueue selector" in message:
        advice = "Label the namespace so that it matches the ClusterQueue's namespaceSelector."
        return advice + " An empty one ({}) takes all."
    if "LimitRange" in message or "validation failed" in message:
        return "Correct the requests and limits that the message names, and create the workload again."
    if "insufficient quota" not in message and ("untolerated taint" in message or "node affinity" in message):
        return "Make the workload tolerate and select the nodes of one of the queue's ResourceFlavors."
    return f"Make the workload smaller, raise {terms.quota}, or use another queue."


def _for_gates(report: Queued) -> list[Fix]:
    pod, namespace, owner = report.subject.name, report.subject.namespace, owner_of(report)
    if owner == "Kueue":
        show = kubectl("describe", "workloads", namespace=namespace)
        return [Fix("Kueue removes the gate when it admits the pod's Workload.", show)]
    show = kubectl("get", "pod", pod, output="jsonpath={.spec.schedulingGates}", namespace=namespace)
    remove = kubectl("patch", "pod", pod, type="json", patch=_REMOVE_GATES, namespace=namespace)
    check = f"Check that {owner or 'the controller that set the gate'} runs, and what it waits for."
    by_hand = "If it is gone for good, remove the gates by hand. That skips whatever they were to guard."
    return [Fix(check, pod and show), Fix(by_hand, pod and remove)]
