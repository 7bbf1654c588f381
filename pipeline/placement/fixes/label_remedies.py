"""Ways past a label that a node lacks: change the node, or what the pod asks for."""

import re
from collections.abc import Iterator
from dataclasses import replace

from pipeline.placement.fixes.plan import Cost, Plan
from pipeline.placement.objects.nodes import HOSTNAME
from pipeline.placement.objects.selectors import Requirement, Requirements
from pipeline.placement.pools.labels import pool_of
from pipeline.placement.pools.mishaps import former_label

# These labels say what a node is, or which pool made it. Setting one by hand would only make it untrue.
_STATES_A_FACT = re.compile(
    r"(?:[^/]+\.)?(?<!node-role\.)(?<!node-restriction\.)(?:kubernetes\.io|k8s\.io|k8s\.aws|karpenter\.sh|gke\.io"
    r"|eks\.amazonaws\.com|cloud\.google\.com|azure\.com|nvidia\.com)/"
    r"|node-role\.kubernetes\.io/(?:control-plane|master)$|topology\.[^/]+/"
)
# These labels identify one node, so no new node shares their values with an old one.
_IDENTITY = re.compile(rf"{re.escape(HOSTNAME)}$|[^/]+/(?:node|nodename|nodeid|hostname)$")


def is_identity(key: str) -> bool:
    return bool(_IDENTITY.match(key))


def relabel(plan: Plan, wanted: Requirement, *, cost: Cost | None = None) -> Iterator[Plan]:
    node, key = plan.node, wanted.key
    if wanted.of_name or is_identity(key) or key in plan.settled_labels:
        return
    if _STATES_A_FACT.match(key) and not plan.node.is_new:
        return
    plan = replace(plan, settled_labels=plan.settled_labels | {key})
    labels = {name: value for name, value in node.labels.items() if name != key}
    if wanted.allows(None):
        text = f"remove the label {key} from {node.name}"
    elif (value := _value_for(wanted)) is not None:
        labels[key] = value
        instead = f" in place of {node.labels[key]}" if key in node.labels else ""
        text = f"label {node.name} with {key}={value}{instead}"
    else:
        return
    is_of_a_pool = bool(pool_of(node).partition("=")[2])
    cost = cost or (
        Cost.CHANGE_LABEL if key in node.labels else Cost.LABEL_POOL_NODE if is_of_a_pool else Cost.ADD_LABEL
    )
    yield plan.change_node(Cost.LABEL_NEW_NODE if node.is_new else cost, "label_node", text, labels=labels)


def _value_for(wanted: Requirement) -> str | None:
    candidates = [*wanted.values, "true"]
    if wanted.values and re.fullmatch("[0-9]{1,18}", wanted.values[0]):
        candidates += [str(int(wanted.values[0]) + 1), str(max(int(wanted.values[0]) - 1, 0))]
    return next(filter(wanted.allows, candidates), None)


def for_label(plan: Plan, wanted: Requirement | None) -> Iterator[Plan]:
    """None stands for a node affinity that no node can meet."""
    if wanted:
        meant = plan.template.near_misses.get(wanted)
        if meant and meant.allows(plan.node.labels.get(meant.key)):
            yield from _rewrite(plan, wanted, (meant,), Cost.CORRECT_SLIP, f"ask for {meant}, not {wanted}")
        pod, node = plan.waiting.pod, plan.node
        if value := former_label(plan.cluster, node, wanted, (pod.namespace, pod.owner_name)):
            text = f"label {node.name} with {wanted.key}={value} again"
            yield plan.change_node(Cost.UNDO, "label_node", text, labels=node.labels | {wanted.key: value})
        else:
            yield from relabel(plan, wanted)
    # A DaemonSet's pod is for one node, and is not wanted anywhere else.
    if plan.waiting.pod.belongs_to_node:
        return
    if wanted is None:
        yield plan.change_wishes(Cost.CORRECT_SLIP, "drop the empty node affinity", node_affinity=None)
    else:
        yield from _rewrite(plan, wanted, (), Cost.DROP_SELECTOR, f"stop asking for {wanted}")


def _rewrite(plan: Plan, old: Requirement, new: Requirements, cost: Cost, text: str) -> Iterator[Plan]:
    def rewritten(term: Requirements) -> Requirements:
        return tuple(each for wanted in term for each in (new if wanted == old else (wanted,)))

    wishes = plan.waiting.wishes
    terms = wishes.node_affinity
    if terms is not None and any(old in term for term in terms):
        terms = tuple(rewritten(term) for term in terms if term)
        # A term with nothing left to ask for would match no node, though it is meant to match all.
        terms = terms if all(terms) else None
    selector = rewritten(wishes.node_selector)
    if len({wanted.key for wanted in selector}) == len(selector):
        yield plan.change_wishes(cost, text, node_selector=selector, node_affinity=terms)
