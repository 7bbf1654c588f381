"""The least that would have to be added or changed for a trial to fit."""

from collections import Counter
from collections.abc import Iterable, Iterator

from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix
from pipeline.model.dictionaries import grouped
from pipeline.model.text import counted, listing
from pipeline.placement.admission import write_counted
from pipeline.placement.objects.quantities import describe_need
from pipeline.placement.placement import sum_requests
from pipeline.placement.whatif.growth import Growth
from pipeline.placement.whatif.orders import Order
from pipeline.placement.whatif.pods import Owner
from pipeline.placement.whatif.prediction import Outcome, Prediction
from pipeline.placement.whatif.trial import NewNodes, Shortfall

_ROOM = ("insufficient_resources", "too_many_pods")
# A trial is played once more with new nodes only if it is small enough.
_MOST_WORK = 10_000
_ADVICE = {
    "topology_spread": "Let the spread of {} leave out nodes that are away: set nodeTaintsPolicy: Honor, and no "
    "minDomains. Or set whenUnsatisfiable: ScheduleAnyway.",
    "volume_conflict": "No other node reaches the volumes of {}. Keep a replica elsewhere, or use replicated storage.",
    "limit_range": "Keep the requests and limits of {} within the LimitRange.",
    "missing_reference": "Create the class that {} names, or name one that exists.",
    "pod_anti_affinity": "Let {} share a node or a zone: make the anti-affinity a preferred one.",
    "node_selector": "No node has the labels that {} asks for. Correct the selector, or add such nodes.",
    "taint": "The nodes that {} could use have a taint that it does not tolerate. Add a toleration, or other nodes.",
    "volume_missing": "Create the claims that {} mounts.",
    "volume_unbound": "Give the claims of {} a storage class that provisions, or create volumes for them.",
    "cordoned": "{} can use only nodes that are drained. Add nodes like those first.",
    "node_not_ready": "{} would have no node to go to, or would not leave the lost one. Keep replicas elsewhere.",
}


def describe_nodes(added: list[NewNodes]) -> str:
    def where(each: NewNodes) -> str:
        return " in ".join(filter(None, [each.pool and f"the pool {each.pool}", each.zone]))

    return listing(
        (f"{counted(each.count, 'node')} like {each.like}" + f" ({where(each)})" * bool(where(each)) for each in added),
        6,
    )


def remedies(prediction: Prediction, outcome: Outcome, order: Order, waiting: dict[Owner, Shortfall]) -> Iterator[Fix]:
    left = dict(waiting)
    if outcome.play.work + len(outcome.play.pending) < _MOST_WORK and any(
        pod.is_created for pod in outcome.play.pending
    ):
        grown = prediction.play(order, Growth(prediction.models, None))
        if grown.harm < outcome.harm and grown.growth.added:
            left = {owner: each for owner, each in waiting.items() if owner in grown.missing}
            helped = [owner.key for owner in waiting.keys() - left.keys()]
            effect = (
                "Then it fits" if not grown.harm else f"That is enough for {listing(sorted(helped))}" if helped else ""
            )
            autoscaled = " The autoscaler's limits allow fewer." * bool(outcome.growth.added)
            yield Fix(f"Add {describe_nodes(grown.growth.added)}. {effect or 'That places more pods'}.{autoscaled}")
    short = [
        pod.waiting.pod for pod in outcome.play.pending if pod.owner in waiting and waiting[pod.owner].cause in _ROOM
    ]
    if short and (needs := listing(describe_need(*each) for each in sum_requests(short).items())):
        yield Fix(f"{'Or make' if left != waiting else 'Make'} room for {counted(len(short), 'pod')}: {needs} in all.")
    yield from _of_rollouts(prediction, waiting)
    yield from _of_quotas(outcome, [owner for owner, each in waiting.items() if each.cause == "quota"])
    for cause, owners in grouped((each.cause, each.workload) for each in left.values()).items():
        if cause in _ADVICE:
            yield Fix(_ADVICE[cause].format(listing(owners)))
    for detail, stops in grouped((stop.detail, stop) for stop in outcome.stops).items():
        pods = listing(pod for stop in stops for pod in stop.pods)
        if stops[0].cause == "no_controller":
            yield Fix(f"Find out whether {pods} may be deleted for good, and only then drain with --force.")
        elif not waiting:
            look = kubectl("get", "poddisruptionbudgets", namespace=stops[0].pods[0].partition("/")[0])
            advice = "Leave only one budget on" if "several" in detail else "Add a replica, or loosen the budget, for"
            yield Fix(f"{advice} {pods}.", look)


def _of_rollouts(prediction: Prediction, waiting: dict[Owner, Shortfall]) -> Iterator[Fix]:
    for each in prediction.blueprints:
        strategy, has_old_pods = each.controller.strategy, any(map(each.is_old, each.replicas.running))
        if each.owner in waiting and has_old_pods and strategy.max_surge and not strategy.max_unavailable:
            advice = f"The rollout of {each.owner.key} lets no old pod go before a new one runs."
            yield Fix(f"{advice} If only the old pods are in the way, set maxUnavailable: 1.")


def _of_quotas(outcome: Outcome, owners: Iterable[Owner]) -> Iterator[Fix]:
    refused = {pod.owner: pod for pod in outcome.play.pending if not pod.is_created}
    for namespace, own in grouped((owner.namespace, owner) for owner in owners).items():
        needs: Counter[str] = Counter()
        for owner in own:
            count = sum(pod.owner == owner and not pod.is_created for pod in outcome.play.pending)
            needs.update({name: amount * count for name, amount in refused[owner].needs.items()})
        raises = {key: outcome.play.quotas.lack(key, needs) for key in outcome.play.quotas.of(namespace)}
        for key, lack in raises.items():
            if lack:
                amounts = listing(f"{name} by {write_counted(name, amount)}" for name, amount in lack.items())
                yield Fix(f"In the ResourceQuota {key}, raise {amounts}.")
        if not any(raises.values()):
            yield Fix(f"State the requests and limits that the quota of {namespace} counts, in every container.")
