"""Our findings beside the scheduler's own message, and what we had no way to check."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from pipeline.explain.attempt import Judged
from pipeline.explain.objects.nodes import CORDON
from pipeline.explain.objects.pods import Waiting
from pipeline.explain.snapshot import NAMESPACE_NAME, Snapshot
from pipeline.model.records import DEFAULT_SCHEDULER
from pipeline.model.text import counted, printable, shorten
from pipeline.parse.verdicts import parse_verdict

_LONGEST_MESSAGE = 2000
_BEYOND_THE_FILTERS = ("resource_claim", "gang", "extender", "bind_failed", "other")


class SchedulerSaid(Struct, frozen=True):
    message: str
    nodes_total: int | None
    cause: str
    reasons: dict[str, int]
    agrees: bool


def compare(waiting: Waiting, judged: list[Judged]) -> SchedulerSaid | None:
    if not waiting.refusal:
        return None
    verdict = parse_verdict(waiting.refusal)
    theirs: Counter[str] = Counter()
    for reason in verdict.reasons:
        # Where a message names a taint, it was read as what the taint stands for.
        theirs["taint" if " taint " in reason.text else reason.cause] += reason.nodes
    first = Counter(reason.cause for each in judged for reason in each.reasons)
    # Some releases of 1.25 run every filter on every node.
    every = Counter(cause for each in judged for cause in _of_every_filter(each))
    total = 0 if verdict.cause == "no_nodes" else verdict.nodes_total
    agrees = total == len(judged) and theirs in (first, every)
    return SchedulerSaid(
        printable(shorten(waiting.refusal, _LONGEST_MESSAGE)), total, verdict.cause, dict(theirs), agrees
    )


def _of_every_filter(judged: Judged) -> list[str]:
    once = {"taint" if each.rule == "taint" else each.cause for each in judged.blockers if each.rule != "resource"}
    once |= {"taint"} if "cordoned" in once and CORDON in judged.node.taints else set()
    once -= {"pod_anti_affinity"} if "pod_affinity" in once else set()
    return [*once, *(each.cause for each in judged.blockers if each.rule == "resource")]


def not_checked(cluster: Snapshot, waiting: Waiting) -> Iterator[str]:
    pod, wishes, placement = waiting.pod, waiting.wishes, cluster.placement
    if wishes.scheduler != DEFAULT_SCHEDULER:
        yield f"the plugins of the scheduler {wishes.scheduler}: the default filters were used"
    if wishes.has_resource_claims:
        yield "the pod's resource claims"
    for reason in parse_verdict(waiting.refusal).reasons if waiting.refusal else ():
        if reason.cause in _BEYOND_THE_FILTERS:
            yield f"a plugin or extender that says: {shorten(reason.text, 200)}"
    if not cluster.is_whole and all(other.namespace == pod.namespace for other in placement.placed):
        yield f"what {'pods of other namespaces' if placement.placed else 'running pods'} take up: none is at hand"
    terms = [*wishes.affinity, *pod.anti_affinity, *placement.anti_affinity_terms]
    by_labels = any(wanted.key != NAMESPACE_NAME for term in terms for wanted in term.namespace_selector or ())
    if by_labels and "Namespace" not in cluster.kinds:
        yield "namespace selectors in pod affinity: no Namespace is at hand"
    nominated = [other for pods in placement.nominated.values() for other in pods if other.key != pod.key]
    if nominated and (wishes.spread or pod.anti_affinity or any(other.anti_affinity for other in nominated)):
        yield f"spread and anti-affinity against {counted(len(nominated), 'pod')} waiting for a preemption"
    yield from _storage_not_checked(cluster, waiting)
    yield from cluster.unreadable[:3]


def _storage_not_checked(cluster: Snapshot, waiting: Waiting) -> Iterator[str]:
    pod, storage = waiting.pod, cluster.storage
    if (pod.mounts or pod.disks) and "CSINode" not in cluster.kinds:
        yield "how many volumes a node can attach: no CSINode is at hand"
    claims = filter(None, (storage.claims.get(f"{pod.namespace}/{mount.claim}") for mount in pod.mounts))
    if any(not claim.bound for claim in claims) and "CSIDriver" not in cluster.kinds:
        yield "free storage for new volumes: no CSIDriver is at hand"
