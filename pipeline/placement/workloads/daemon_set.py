"""A DaemonSet wants one pod on each node that suits it, so its nodes are judged one by one."""

from pipeline.placement.attempt import Attempt, Judged, closest_first
from pipeline.placement.filters import node_choice
from pipeline.placement.filters.blockers import Blocker
from pipeline.placement.objects.devices import only_node
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.pods import Waiting, Wishes
from pipeline.placement.workloads.outcome import Effort, RolloutOutcome, Scenario
from pipeline.placement.workloads.replicas import Replicas
from pipeline.placement.workloads.rollout import MOST_RECREATED
from pipeline.placement.workloads.templates import is_edited

_MOST_STUCK = 6
_NODES_PER_UNIT = 4


def pinned_to(waiting: Waiting, node: str) -> Waiting:
    """The controller ties each pod to its node by name."""
    ((by_name,),) = only_node(node)
    terms = tuple((*term, by_name) for term in waiting.wishes.node_affinity or ((),))
    return waiting.with_wishes(node_affinity=terms)


def node_of(waiting: Waiting) -> str | None:
    return min(node_choice.named_nodes(waiting.wishes) or (), default=None)


def _for_any_node(waiting: Waiting, replicas: Replicas) -> Waiting:
    written = replicas.written.wishes.node_affinity if replicas.written else None
    return waiting.with_wishes(node_affinity=written)


def _why_not_for(wishes: Wishes, nodes: list[CandidateNode]) -> dict[str, list[Blocker]]:
    """For each node, why the controller creates no pod for it."""
    checks = [node_choice.node_name(wishes), node_choice.node_affinity(wishes), node_choice.taints(wishes)]
    return {node.name: [blocker for check in checks if check for blocker in check(node)] for node in nodes}


def nodes_lacking_a_pod(replicas: Replicas) -> list[Judged]:
    """The nodes without a pod. Those whose pod is pending come first, and those that are not meant to have one last."""
    cluster = replicas.cluster
    pending = {node: each for each in replicas.pending if (node := node_of(each)) and node in cluster.nodes}
    attempts: dict[bool, Attempt] = {}
    waiting = []
    for name, each in pending.items():
        if (is_current := replicas.is_current(each.pod)) not in attempts:
            attempts[is_current] = Attempt(cluster, each.with_wishes(node_affinity=None))
        waiting.append(attempts[is_current].judge(cluster.nodes[name]))
    served = pending.keys() | {pod.node for pod in replicas.running}
    others = [node for name, node in sorted(cluster.nodes.items()) if name not in served]
    absent = "no pod has been created for it"
    absent += "" if replicas.controller else ", perhaps by the DaemonSet's node affinity"
    uncreated = [Blocker("not_created", "for which no pod was created", absent)]
    why_not = _why_not_for(_for_any_node(replicas.current, replicas).wishes, others)
    rest = [Judged(node, why_not[node.name][:1] or uncreated, why_not[node.name] or uncreated) for node in others]
    own = node_of(replicas.sample)
    waiting = sorted(closest_first(waiting), key=lambda each: each.node.name != own)
    rest.sort(key=lambda each: (each.reasons[0].rule != "not_created", each.reasons[0].rule != "taint"))
    return waiting + rest


def play_daemon_set(scenario: Scenario, effort: Effort) -> RolloutOutcome:
    replicas, cluster, strategy = scenario.replicas, scenario.cluster, scenario.strategy
    edited, template = is_edited(replicas.current, scenario.template), _for_any_node(scenario.template, replicas)
    pending = {node_of(each): index for index, each in enumerate(replicas.pending)}
    running = {pod.node: pod for pod in replicas.running}
    nodes = [node for name, node in cluster.nodes.items() if replicas.controller or name in running or name in pending]
    nodes = [cluster.nodes[name] for name, blockers in _why_not_for(template.wishes, nodes).items() if not blockers]
    is_replacing = strategy.type == "RollingUpdate"
    old = [pod for pod in replicas.running if is_replacing and (edited or not replicas.is_current(pod))]
    served = running.keys() - {pod.node for pod in old}
    # With a surge, a new pod has to fit beside the old one, unless that is not ready.
    gone = [pod for pod in old if not strategy.max_surge or not pod.is_ready]
    cluster = cluster.without(replicas.terminating + gone)
    attempt, unserved = Attempt(cluster, template), [node for node in nodes if node.name not in served]
    effort.spend(len(unserved) + len(cluster.nodes) // _NODES_PER_UNIT)
    unfit = [node for node in unserved if not attempt.fits(node)]
    kept = [node for node in unserved if edited and not is_replacing and pending.get(node.name, 0) >= MOST_RECREATED]
    failing = {node.name for node in (*unfit, *kept)}
    worst_first = closest_first(map(attempt.judge, unfit))[::-1]
    # The worst node may be beyond help, so the sample also has nodes that are closer to fitting.
    sample = worst_first[:: len(worst_first) // _MOST_STUCK + 1]
    return RolloutOutcome(
        wanted=len(nodes),
        placed_before=len(nodes) - len(unserved),
        placed=len(nodes) - len(failing),
        old_left=sum(pod.node in failing for pod in old),
        replaced=sum(pod.node not in failing for pod in old),
        # Nodes whose new pod does not fit use up maxUnavailable, and the rollout can stop before the others.
        depends_on_order=bool(failing and old),
        cluster=cluster,
        stuck=[pinned_to(template, judged.node.name) for judged in sample],
    )
