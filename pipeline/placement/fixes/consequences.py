"""The sentences about a fix: how far it gets the workload, and what it risks."""

from collections.abc import Iterator

from pipeline.model.text import counted, listing
from pipeline.placement.fixes.plan import Cost
from pipeline.placement.fixes.whole_workload import Played
from pipeline.placement.workloads.templates import is_edited


def describe_outcome(played: Played) -> str | None:
    """None where there is only the one pod, and it is placed."""
    outcome, replicas = played.outcome, played.change.replicas
    noun = "node" if replicas.kind == "DaemonSet" else "pod" if replicas.kind == "Job" else "replica"
    everything = counted(outcome.wanted, noun)
    newly, waiting = outcome.placed - outcome.placed_before, outcome.wanted - outcome.placed_before
    is_rolling = outcome.replaced or outcome.old_left
    if outcome.is_finished and is_rolling:
        return f"The rollout then finishes, and replaces {counted(outcome.replaced, 'running pod')}."
    if outcome.is_finished:
        return f"That places all {waiting:,} waiting pods." if waiting > 1 else None
    if outcome.is_cut_short:
        checked = f"places {newly:,}" if newly > 0 else "makes room for one"
        return f"That {checked} of the {waiting:,} pods that need a node; the rest were not checked."
    if is_rolling:
        stops = "can stop at or before" if outcome.depends_on_order else "stops at"
        return f"That is not enough: the rollout {stops} {outcome.placed:,} of {everything}."
    places = "may place only" if outcome.depends_on_order else "places"
    return f"That is not enough: it {places} {newly:,} of the {waiting:,} waiting pods."


def caveats(played: Played) -> Iterator[str]:
    """The reasons why a fix that is enough in the simulation may not be enough in the cluster."""
    change, replicas = played.change, played.change.replicas
    moved = set(change.targets("delete_pod"))
    if moved and any(pod.owner_kind and pod.key in moved for pod in change.cluster.placement.placed):
        yield "A deleted pod's replacement may take its place first."
    if played.has_rivals:
        yield "Other pods that wait may take that room first."
    if Cost.PROVIDE_DEVICES in change.kinds:
        yield "Whether a node has those devices shows only then."
    is_rolling = replicas.old_running or (replicas.running and is_edited(replicas.current, change.template))
    waits_for_unready = replicas.strategy.is_ordered or (is_rolling and replicas.kind in ("StatefulSet", "DaemonSet"))
    if waits_for_unready and (unready := [pod.name for pod in replicas.running if not pod.is_ready]):
        yield f"The {replicas.kind} may also wait for {listing(unready, 3)} to be ready."
    if (
        is_rolling
        and not replicas.controller
        and replicas.kind in ("Deployment", "StatefulSet", "DaemonSet", "Rollout")
    ):
        yield f"Whether the rollout then finishes was not checked: the {replicas.kind} is not at hand."


def risks(played: Played) -> Iterator[str]:
    change, replicas = played.change, played.change.replicas
    if pods := change.targets("delete_pod"):
        yield f"it stops the running pod{'s' * (len(pods) > 1)} {listing(pods)}, whatever a disruption budget says"
    if nodes := change.targets("uncordon"):
        yield f"it undoes a drain, so ask first why {listing(nodes)} {'is' if len(nodes) == 1 else 'are'} cordoned"
    if Cost.TOLERATE_CONTROL_PLANE in change.kinds:
        yield "the pod then competes with the control plane for its node"
    if Cost.ABANDON_VOLUME in change.kinds:
        yield "the pod starts without its data"
    if change.strategy.max_surge != replicas.strategy.max_surge:
        yield "one node at a time is without the pod during a rollout"
    elif (count := change.strategy.max_unavailable) != replicas.strategy.max_unavailable:
        if count >= replicas.desired:
            yield "no replica serves for a while in each rollout"
        else:
            yield f"only {replicas.desired - count:,} of {replicas.desired:,} replicas serve during a rollout"
