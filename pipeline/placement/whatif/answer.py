"""The answer to a trial, from the ways in which it was played."""

from collections.abc import Callable, Iterator

from msgspec import structs

from pipeline.model.dictionaries import grouped
from pipeline.model.text import counted, listing, printable
from pipeline.placement.admission import quota_needs
from pipeline.placement.attempt import Attempt
from pipeline.placement.filters.blockers import Gap
from pipeline.placement.gaps import find_gaps
from pipeline.placement.objects.quantities import ONE
from pipeline.placement.placement import sum_requests
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.whatif.growth import KARPENTER_POOL
from pipeline.placement.whatif.losing import HELD_BACK
from pipeline.placement.whatif.prediction import EFFORT, Outcome, Prediction, asked_for
from pipeline.placement.whatif.quotas import QuotaLedger
from pipeline.placement.whatif.remedies import describe_nodes, remedies
from pipeline.placement.whatif.shortfalls import shortfalls
from pipeline.placement.whatif.trial import Answer, Trial

_MOST_GAPS, _MOST_LOST = 20, 100
# A new node could end these waits.
_FOR_A_NODE = (
    "insufficient_resources",
    "too_many_pods",
    "node_selector",
    "taint",
    "cordoned",
    "host_ports",
    "no_nodes",
)


def answer(
    cluster: Snapshot,
    trial: Trial,
    show: Callable[[str], None] = lambda _: None,
    *,
    effort: int = EFFORT,
    with_fixes: bool = True,
) -> Answer:
    """Raises BadTrial."""
    prediction = Prediction(cluster, trial)
    outcomes = prediction.outcomes(show, effort)
    failed = sorted((each for each in outcomes if each.harm), key=lambda each: each.harm)
    # The middle one is the likeliest.
    shown = failed[len(failed) // 2] if failed else outcomes[0]
    waiting = shortfalls(prediction, shown)
    for owner, each in waiting.items():
        each.depends_on_order = any(owner not in outcome.missing for outcome in outcomes)
    gaps = list(dict.fromkeys(_gaps(prediction, shown)))
    has_hope = bool(waiting) and all(each.cause in _FOR_A_NODE and not each.stranded for each in waiting.values())
    hopes = list(_unknown_growth(prediction, shown)) if has_hope else []
    if waiting and all(each.detail.startswith(HELD_BACK) for each in waiting.values()):
        hopes.append(Gap("whether the nodes fail at once, or one by one so that Kubernetes still evicts their pods"))
    is_mixed = 0 < len(failed) < len(outcomes)
    decisive = [gap.text for gap in (hopes if failed else gaps) if gap.is_decisive]
    found = Answer(
        trial=printable(trial.title),
        fits=None if is_mixed or decisive else not failed,
        summary="",
        depends_on_order=is_mixed,
        waiting=[structs.replace(each, detail=printable(each.detail)) for each in waiting.values()],
        drain_stops=shown.stops,
        autoscaled=max(
            (each.growth.added for each in ([shown] if failed else outcomes)),
            key=lambda added: sum(n.count for n in added),
        ),
        preempted={owner.key: count for owner, count in shown.play.preempted.most_common(_MOST_LOST)},
        lost_pods=sorted([*(pod.key for pod in prediction.loss.bare), *shown.play.lost_pods])[:_MOST_LOST],
        not_checked=[printable(gap.text) for gap in sorted([*hopes, *gaps], key=lambda gap: not gap.is_decisive)][
            :_MOST_GAPS
        ],
    )
    if failed and with_fixes:
        fixes = remedies(prediction, shown, shown.play.order.again(), waiting)
        found.fixes = [structs.replace(fix, summary=printable(fix.summary)) for fix in fixes]
    sentences = [_verdict(found, shown, decisive), *_asides(found)]
    for resize, blueprint in zip(trial.resizes, prediction.blueprints, strict=True):
        if resize.is_scaled:
            show(f"{trial.title}: the most replicas")
            most = prediction.most_replicas(owner := blueprint.owner)
            most = found.most_replicas[owner.key] = most if failed else max(most, blueprint.desired)
            least = "At least" if most >= asked_for(blueprint.desired) else "Up to"
            many = f"{least} {counted(most, 'replica')}" if most else "No replica"
            sentences.append(f"{many} of {owner.key} would fit.")
    found.summary = printable(" ".join(sentences))
    return found


def _verdict(found: Answer, shown: Outcome, decisive: list[str]) -> str:
    faults = []
    if found.waiting:
        names = listing((each.workload for each in found.waiting), 3)
        faults.append(f"{counted(sum(shown.missing.values()), 'pod')} of {names} would wait")
    if found.drain_stops:
        faults.append(f"the drain would stop at {listing(pod for stop in found.drain_stops for pod in stop.pods)}")
    said = ", and ".join(faults) or "nothing would be left waiting"
    if found.depends_on_order:
        return f"It depends on the scheduler's order and scoring. In some orders all is placed, and in others {said}."
    if decisive:
        return f"By what was checked, {said}. Not checked, and it could decide the matter: {decisive[0]}."
    return f"{said[0].upper()}{said[1:]}."


def _asides(found: Answer) -> Iterator[str]:
    if found.autoscaled:
        yield f"This counts on the autoscaler to add {describe_nodes(found.autoscaled)}."
    if found.preempted:
        yield f"{counted(sum(found.preempted.values()), 'pod')} of {listing(found.preempted, 3)} would be preempted."
    if found.lost_pods:
        yield f"Nothing would create {listing(found.lost_pods, 3)} again."


def _gaps(prediction: Prediction, outcome: Outcome) -> Iterator[Gap]:
    cluster, trial, play = prediction.before, prediction.trial, outcome.play
    yield from map(Gap, trial.doubts)
    yield from (gap for each in prediction.blueprints for gap in each.gaps)
    yield from (
        Gap(f"the ResourceQuota {key}, which has scopes and might be exceeded") for key in sorted(play.quotas.in_doubt)
    )
    yield from play.gaps
    yield from _of_held_quotas(prediction)
    for pod in play.samples.values():
        waiting, attempt = structs.replace(pod.waiting, refusal=None), Attempt(cluster, pod.waiting)
        yield from (
            gap for gap in find_gaps(cluster, waiting, attempt, []) if not waiting.unshown or "text" not in gap.text
        )
        yield from [Gap(f"{listing(waiting.unshown)}, which this text does not show")] * bool(waiting.unshown)
    if (trial.drains or trial.losses) and "Pod" not in cluster.kinds:
        yield Gap("the pods on those nodes: no Pod is at hand")
    # Saved input cannot show that a cluster has none of a kind. A live cluster has refused to list it.
    for kind, is_decisive in {"PodDisruptionBudget": trial.drains, "ResourceQuota": trial.resizes}.items():
        if kind not in cluster.kinds and (
            trial.drains if kind != "ResourceQuota" else cluster.is_whole or not trial.resizes
        ):
            why = "may be listed" if cluster.is_whole else "is at hand"
            yield Gap(f"any {kind}: none {why}", cluster.is_whole and bool(is_decisive))
    if outcome.growth.added:
        yield Gap("whether the autoscaler runs, and the cloud has those machines", is_decisive=False)
    yield from (Gap(text) for text in cluster.unreadable[:3])


def _of_held_quotas(prediction: Prediction) -> Iterator[Gap]:
    """A quota counts the pods of a lost node until its controller next adds up all pods, every five minutes."""
    use = QuotaLedger(prediction.before.quotas)
    for namespace, pods in grouped(
        (pod.namespace, pod) for pod in prediction.loss.evicted if use.counts(pod.namespace)
    ).items():
        requests = sum_requests(pods)
        # The limits of a running pod are not kept. They are at least its requests.
        needs = quota_needs(requests, requests) | dict.fromkeys(("pods", "count/pods"), len(pods) * ONE)
        for key in (key for key in use.of(namespace) if use.lack(key, needs)):
            yield Gap(f"for how long the ResourceQuota {key} counts the lost pods, and refuses their replacements")


def _unknown_growth(prediction: Prediction, outcome: Outcome) -> Iterator[Gap]:
    """An autoscaler may be able to add a node of a sort that the cluster has none of."""

    for pool, groups in prediction.limits.items():
        is_emptied = pool in (*prediction.trial.drains, *prediction.trial.losses)
        for group in (each for each in groups if each.has_room and not is_emptied):
            if pool is None or (group.namespace is None and not outcome.growth.is_exhausted(pool)):
                yield Gap(f"what other nodes the autoscaler could add to {group.name}")
    nodes = prediction.before.nodes.values()
    if "NodePool" not in prediction.before.kinds and any(KARPENTER_POOL in node.labels for node in nodes):
        yield Gap("the nodes that Karpenter could add: no NodePool is at hand")
