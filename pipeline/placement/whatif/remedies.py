"""The least that would have to be added or changed for a trial to fit."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from msgspec import structs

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
from pipeline.placement.whatif.prediction import EFFORT, Outcome, Prediction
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
    is_small = outcome.play.work + len(outcome.play.pending) < _MOST_WORK
    if fixes := list(_of_stuck_stateful_sets(prediction, waiting)):
        yield from fixes
        return
    mended = list(_of_rollouts(prediction, waiting)) if is_small else []
    yield from mended
    left, helped = {} if mended else dict(waiting), list[str]()
    if is_small and any(pod.is_created for pod in outcome.play.pending):
        grown = prediction.play(order, Growth(prediction.models, None))
        if grown.harm < outcome.harm and grown.growth.added:
            helped = sorted(owner.key for owner in waiting if owner not in grown.missing)
            left = {owner: each for owner, each in left.items() if owner in grown.missing}
            effect = f"That is enough for {listing(helped)}" if helped else "That places more pods"
            others = " Some are for pods that wait already." * any(
                each.refusal for each in prediction.before.placement.waiting
            )
            yield Fix(f"Add {describe_nodes(grown.growth.added)}. {effect if grown.harm else 'Then it fits'}.{others}")
        elif too_large := [each.workload for each in left.values() if each.cause in _ROOM and each.kind != "DaemonSet"]:
            yield Fix(
                f"More nodes of these sizes would not help {listing(too_large)}. Ask for less, or add larger ones."
            )
    short = [
        pod.waiting.pod for pod in outcome.play.pending if pod.owner in waiting and waiting[pod.owner].cause in _ROOM
    ]
    if short and (full := list(_groups_at_their_limit(prediction, outcome))):
        yield Fix(f"The autoscaler may add no more to {listing(full)}. If those nodes suit the pods, raise the limit.")
    if short and (needs := listing(describe_need(*each) for each in sum_requests(short).items())):
        yield Fix(f"{'Or make' if helped else 'Make'} room for {counted(len(short), 'pod')}: {needs} in all.")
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
            advice = (
                f"Let the budget allow an eviction of {pods}: raise maxUnavailable, or with minAvailable add a replica."
            )
            yield Fix(f"Leave only one budget on {pods}." if "several" in detail else advice, look)


def _groups_at_their_limit(prediction: Prediction, outcome: Outcome) -> Iterator[str]:
    for pool, groups in prediction.limits.items():
        is_exhausted = pool is not None and outcome.growth.is_exhausted(pool)
        yield from (group.name for group in groups if not group.is_failing and (is_exhausted or not group.has_room))


def _of_stuck_stateful_sets(prediction: Prediction, waiting: dict[Owner, Shortfall]) -> Iterator[Fix]:
    for each in prediction.blueprints:
        old = [pending.pod.name for pending in each.replicas.pending if each.is_old(pending.pod)]
        if old and each.owner in waiting and each.controller.strategy.is_ordered:
            advice = (
                f"{each.owner.key} does not replace a pod of its old template that still waits. After the apply, delete"
            )
            yield Fix(
                f"{advice} {listing(old)}, and ask again.",
                kubectl("delete", "pod", *old[:20], namespace=each.owner.namespace),
            )


def _of_rollouts(prediction: Prediction, waiting: dict[Owner, Shortfall]) -> Iterator[Fix]:
    """Letting an old pod go first takes a replica away, so it is offered only if every order then fits."""
    trial, resizes, eased = prediction.trial, [], []
    for resize, each in zip(trial.resizes, prediction.blueprints, strict=True):
        strategy = each.controller.strategy
        if (
            each.owner in waiting
            and each.owner.kind == "Deployment"
            and resize.is_new_template
            and not strategy.max_unavailable
        ):
            controller = structs.replace(each.controller, strategy=structs.replace(strategy, max_unavailable=1))
            resize = structs.replace(resize, controller=controller)
            eased.append(each)
        resizes.append(resize)
    if not eased:
        return
    outcomes = Prediction(prediction.before, replace(trial, resizes=tuple(resizes))).outcomes(
        lambda _: None, EFFORT // 3
    )
    if not any(each.harm for each in outcomes):
        alone = listing(each.owner.key for each in eased if each.desired == 1)
        risk = f" {alone} then has no replica for a moment." if alone else ""
        names = listing(each.owner.key for each in eased)
        yield Fix(f"The old pods of {names} are in the way of the new ones. Set maxUnavailable: 1. Then it fits.{risk}")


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
