"""The pods that a controller has yet to create. After a quota's refusal it backs off, and may try again at any time."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice

from pipeline.placement.objects.quantities import BadQuantity
from pipeline.placement.snapshot import Snapshot
from pipeline.placement.whatif.pods import Owner, Replacements, TrialPod
from pipeline.placement.whatif.rollouts import Blueprint
from pipeline.placement.whatif.search import NodeSorts
from pipeline.placement.whatif.trial import MOST_REPLICAS, Resize
from pipeline.placement.workloads.daemon_set import node_of


def uncreated_pods(cluster: Snapshot, sorts: NodeSorts, replacements: Replacements) -> Iterator[TrialPod]:
    namespaces = {key.partition("/")[0] for key in cluster.quotas}
    had: Counter[Owner] = Counter()
    for pods in (*cluster.placement.groups(), *([each.pod] for each in cluster.placement.waiting)):
        if pods and pods[0].namespace in namespaces:
            had[replacements.owner(pods[0])] += len(pods)
    for kind in ("Deployment", "StatefulSet", "DaemonSet"):
        for controller in cluster.controllers.get(kind, {}).values():
            lacking = controller.replicas - had[Owner(controller.namespace, kind, controller.name)]
            if controller.namespace in namespaces and controller.template and (lacking > 0 or kind == "DaemonSet"):
                # No API server would take such a template, so it makes no pods.
                with suppress(BadQuantity):
                    blueprint = Blueprint(cluster, Resize(controller), replacements)
                    yield from _daemons(blueprint, sorts) if kind == "DaemonSet" else _replicas(blueprint, lacking)


def _replicas(blueprint: Blueprint, lacking: int) -> Iterator[TrialPod]:
    controller, replicas = blueprint.controller, blueprint.replicas
    # An ordered set makes no pod while an earlier one waits.
    if not (controller.strategy.is_ordered and replicas.pending):
        taken = {pod.name for pod in (*replicas.running, *(each.pod for each in replicas.pending))}
        names = (f"{controller.name}-{number}" for number in count(controller.first_ordinal))
        yield from map(
            blueprint.new, islice((name for name in names if name not in taken), min(lacking, MOST_REPLICAS))
        )


def _daemons(blueprint: Blueprint, sorts: NodeSorts) -> Iterator[TrialPod]:
    replicas = blueprint.replicas
    served = {*(pod.node for pod in (*replicas.running, *replicas.terminating)), *map(node_of, replicas.pending)}
    for group in sorts.open_to(blueprint.current.waiting):
        for node in group.nodes:
            if node.name not in served:
                pod = blueprint.new(f"{blueprint.owner.name} (on {node.name})")
                pod.only_on = node.name
                yield pod
