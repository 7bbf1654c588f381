"""Who is left waiting at the end of a play, and why."""

from collections import Counter

from pipeline.model.dictionaries import grouped
from pipeline.placement.attempt import Attempt, Judged, closest_first
from pipeline.placement.filters.node_choice import is_in_service
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.verdict import conclude, of_spread
from pipeline.placement.whatif.losing import STATEFUL
from pipeline.placement.whatif.pods import Owner, TrialPod
from pipeline.placement.whatif.prediction import Outcome, Prediction
from pipeline.placement.whatif.trial import Shortfall

# The filters run on every node for as many workloads as this allows, and on a few nodes for the rest.
_NODE_VISITS, _FEW_GROUPS = 10_000, 2
_REFUSALS = {"ResourceQuota": "quota", "LimitRange": "limit_range"}


def shortfalls(prediction: Prediction, outcome: Outcome) -> dict[Owner, Shortfall]:
    """The most pods first."""
    owner_of, cluster, found = prediction.replacements.owner, outcome.play.cluster, {}
    pending = grouped((pod.owner, pod) for pod in outcome.play.pending)
    stranded = grouped((owner_of(pod), (pod, why)) for pod, why in prediction.loss.stranded)
    sizes = Counter(owner_of(each.pod) for each in prediction.before.placement.waiting)
    for alike in prediction.before.placement.groups() if outcome.missing.keys() - outcome.desired.keys() else ():
        sizes[owner_of(alike[0])] += sum(not pod.terminating for pod in alike)
    for index, (owner, missing) in enumerate(sorted(outcome.missing.items(), key=lambda each: (-each[1], each[0]))):
        is_thorough = index * len(cluster.nodes) < _NODE_VISITS
        pods, stuck = pending.get(owner, []), stranded.get(owner, [])
        if pods and len(pods) >= len(stuck):
            cause, detail = _why(prediction, outcome, pods[-1], is_thorough=is_thorough)
        elif stuck:
            pod, why = stuck[0]
            cause, detail = "node_not_ready", f"{why}."
            again = prediction.replacements.of(pod)
            if why == STATEFUL and pod.mounts and not prediction.sorts.open_to(again.waiting):
                cause, then = _why(prediction, outcome, again, is_thorough=is_thorough)
                detail = f"{then} Besides, {why[0].lower()}{why[1:]}."
        else:
            cause, detail = "node_not_ready", "Its controller waits for a pod on a node that is not ready."
        desired = outcome.desired.get(owner, sizes[owner])
        unplaced = missing if owner in outcome.desired else len(pods) + len(stuck)
        found[owner] = Shortfall(
            workload=owner.key,
            kind=owner.kind,
            desired=desired,
            placed=max(desired - unplaced, 0),
            cause=cause,
            detail=detail,
            stranded=len(stuck),
        )
    return found


def _why(prediction: Prediction, outcome: Outcome, pod: TrialPod, *, is_thorough: bool) -> tuple[str, str]:
    if refusal := pod.refusal:
        cause = next((cause for words, cause in _REFUSALS.items() if words in refusal), "missing_reference")
        return cause, f"Its pods would not be created: {refusal}."
    cluster, waiting = outcome.play.cluster, pod.waiting
    nodes = list(cluster.nodes.values()) if is_thorough else _some_nodes(prediction, pod)
    nodes = [node for node in nodes if node.name == pod.only_on] or nodes if pod.only_on else nodes
    judged = closest_first(map(Attempt(cluster, waiting).judge, nodes))
    if not (closest := _closest(judged)):
        return ("other", "It waits for another pod.") if judged else ("no_nodes", "The cluster has no nodes.")
    blocker = next((each for each in closest.blockers if each.lasting), closest.blockers[0])
    if blocker.rule == "volume_affinity" or not is_thorough or pod.only_on:
        return blocker.cause, f"On {closest.node.name}: {blocker.detail}."
    ordered = [closest, *(each for each in judged if each is not closest)]
    return blocker.cause, " ".join(filter(None, [conclude(cluster, waiting, ordered, [])[1], of_spread(ordered)]))


def _closest(judged: list[Judged]) -> Judged | None:
    """Nodes that are away are the cause only if the pod may use no other."""
    judged = [each for each in judged if each.blockers]
    present = next((each for each in judged if is_in_service(each.node)), None)
    away = next((each for each in judged if each.is_suitable and not is_in_service(each.node)), None)
    is_barred = present is None or any(each.rule in ("label", "taint") for each in present.blockers)
    return (away if is_barred else None) or present or next(iter(judged), None)


def _some_nodes(prediction: Prediction, pod: TrialPod) -> list[CandidateNode]:
    if pod.only_on in prediction.start.nodes:
        return [prediction.start.nodes[pod.only_on]]
    groups = prediction.sorts.open_to(pod.waiting) or prediction.sorts.open_to(pod.waiting.with_pod(mounts=()))
    return [group.nodes[-1] for group in groups[:_FEW_GROUPS]] or prediction.nodes_of_each_pool
