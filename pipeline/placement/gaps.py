"""The scheduler's rules that could not be checked."""

from collections.abc import Iterator

from pipeline.model.records import DEFAULT_SCHEDULER
from pipeline.model.text import counted, listing, shorten
from pipeline.parse.verdicts import parse_verdict
from pipeline.placement.attempt import Attempt, Judged
from pipeline.placement.delays import has_shown_itself
from pipeline.placement.filters.blockers import Gap
from pipeline.placement.filters.node_choice import LACKS_FEATURES
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.placement import NAMESPACE_NAME
from pipeline.placement.snapshot import Snapshot

_BEYOND_THE_FILTERS = ("gang", "extender", "bind_failed", "other")


def find_gaps(cluster: Snapshot, waiting: Waiting, attempt: Attempt, nodes: list[Judged]) -> list[Gap]:
    # A rule that seldom stops a pod becomes decisive once the scheduler has refused a pod that seems to fit.
    is_at_odds = waiting.refusal is not None and any(not judged.blockers for judged in nodes)
    # A doubt about a node that fails anyway decides nothing.
    doubts = [Gap(text) for judged in nodes if not judged.blockers for text in judged.doubts]
    gaps = [*attempt.gaps, *doubts[:1], *_of_scheduler(waiting, attempt), *_of_pods(cluster, waiting, is_at_odds)]
    gaps += _of_storage(cluster, waiting, attempt, is_at_odds)
    if waiting.unshown:
        is_decisive = is_at_odds or any(not judged.blockers for judged in nodes)
        gaps.insert(0, Gap(f"{listing(waiting.unshown)}, which this text does not show", is_decisive))
    gaps += [Gap(text, is_decisive=False) for text in cluster.unreadable[:3]]
    return list(dict.fromkeys(gaps))


def _of_scheduler(waiting: Waiting, attempt: Attempt) -> Iterator[Gap]:
    wishes = waiting.wishes
    if wishes.scheduler != DEFAULT_SCHEDULER:
        yield Gap(f"the plugins of the scheduler {wishes.scheduler}: the default filters were used")
    if wishes.is_in_gang:
        yield Gap("whether the rest of the pod's group can be placed with it")
    if not waiting.refusal:
        return
    verdict = parse_verdict(waiting.refusal)
    has_devices = waiting.resource_claims or attempt.devices.are_any or attempt.devices.gaps
    for cause, text in [(each.cause, each.text) for each in verdict.reasons] or [(verdict.cause, verdict.detail)]:
        is_beyond = cause in _BEYOND_THE_FILTERS or (cause == "resource_claim" and not has_devices)
        if is_beyond and LACKS_FEATURES not in text:
            yield Gap(f"a plugin or extender that says: {shorten(text, 200)}")


def _of_pods(cluster: Snapshot, waiting: Waiting, is_decisive: bool) -> Iterator[Gap]:
    pod, wishes, placement = waiting.pod, waiting.wishes, cluster.placement
    if not cluster.is_whole and all(other.namespace == pod.namespace for other in placement.placed):
        whose = "pods of other namespaces" if placement.placed else "running pods"
        yield Gap(f"what {whose} take up: none is at hand", is_decisive)
    terms = [*wishes.affinity, *pod.anti_affinity, *placement.anti_affinity_terms]
    by_labels = any(wanted.key != NAMESPACE_NAME for term in terms for wanted in term.namespace_selector or ())
    if by_labels and "Namespace" not in cluster.kinds:
        yield Gap("namespace selectors in pod affinity: no Namespace is at hand", is_decisive)
    nominated = [other for pods in placement.nominated.values() for other in pods if other.key != pod.key]
    if nominated and (wishes.spread or pod.anti_affinity or any(other.anti_affinity for other in nominated)):
        pods = counted(len(nominated), "pod")
        yield Gap(f"spread and anti-affinity against {pods} waiting for a preemption", is_decisive)


def _of_storage(cluster: Snapshot, waiting: Waiting, attempt: Attempt, is_decisive: bool) -> Iterator[Gap]:
    pod = waiting.pod
    if (pod.mounts or pod.disks) and "CSINode" not in cluster.kinds:
        yield Gap("how many volumes a node can attach: no CSINode is at hand", is_decisive)
    if any(not claim.bound for claim in cluster.claims_of(waiting)) and "CSIDriver" not in cluster.kinds:
        yield Gap("free storage for new volumes: no CSIDriver is at hand", is_decisive)
        return
    for claim, of_class in attempt.claims.delayed:
        if of_class.provisions and not has_shown_itself(cluster, claim.storage_class, of_class):
            why = "it has no CSIDriver, and has made no volume"
            yield Gap(f"whether the provisioner {of_class.provisioner} runs: {why}")
