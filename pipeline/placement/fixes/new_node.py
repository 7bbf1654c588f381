"""A node that could be added: like one of those that exist, but empty, untainted and large enough."""

from collections.abc import Iterator
from dataclasses import replace

from msgspec import structs

from pipeline.model.text import listing
from pipeline.placement.attempt import Judged
from pipeline.placement.filters.devices import DeviceNeeds, describe_request
from pipeline.placement.filters.pod_affinity import repelling_by_domain
from pipeline.placement.filters.volume_reach import ZONE_LABELS
from pipeline.placement.fixes.label_remedies import is_identity
from pipeline.placement.fixes.plan import Cost, Plan
from pipeline.placement.fixes.template import Template
from pipeline.placement.objects.fields import Labels
from pipeline.placement.objects.nodes import HOSTNAME, CandidateNode
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.objects.quantities import ONE, describe_need
from pipeline.placement.snapshot import Snapshot

_MOST_MODELS = 6


def new_node_plans(
    cluster: Snapshot, waiting: Waiting, template: Template, closest_first: list[Judged]
) -> Iterator[Plan]:
    if waiting.pod.belongs_to_node:
        return
    keys, name = _keys_that_matter(cluster, waiting), _next_name(cluster)
    models: dict[tuple[str | None, ...], CandidateNode | None] = {}
    for judged in closest_first:
        models.setdefault(tuple(map(judged.node.labels.get, keys)), judged.node)
    for model in list(models.values())[:_MOST_MODELS] or [None]:
        labels = {key: name if is_identity(key) else value for key, value in (model.labels if model else {}).items()}
        room = waiting.pod.requests | {"pods": ONE}
        node = CandidateNode(name, labels | {HOSTNAME: name}, (), False, room, is_new=True)
        yield Plan(cluster, waiting, node, template, model=model, cost=Cost.ADD_NODE, kinds=frozenset([Cost.ADD_NODE]))


def another_like(plan: Plan, cluster: Snapshot) -> Plan:
    """One more such node, without the plan's other steps."""
    name = _next_name(cluster)
    labels = {key: name if value == plan.node.name else value for key, value in plan.node.labels.items()}
    node = structs.replace(plan.node, name=name, labels=labels)
    return replace(plan, node=node, steps=(), cost=Cost.ADD_NODE, kinds=frozenset([Cost.ADD_NODE]))


def _next_name(cluster: Snapshot) -> str:
    """A name that no real node can have. It also stands for any label value that no other node has."""
    return f"(new node {len(cluster.nodes)})"


def in_new_domain(plan: Plan, key: str) -> Iterator[Plan]:
    """Puts a new node in a domain that the cluster does not use yet, such as a new zone."""
    if plan.node.is_new and plan.node.labels.get(key) != plan.node.name and key not in plan.settled_labels:
        node = structs.replace(plan.node, labels=plan.node.labels | {key: plan.node.name})
        yield plan.then(Cost.NEW_DOMAIN, None, node=node, settled_labels=plan.settled_labels | {key})


def new_domains(plan: Plan) -> list[str]:
    return sorted(key for key in plan.settled_labels if plan.node.labels.get(key) == plan.node.name)


def labels_to_state(plan: Plan) -> Labels:
    """The labels that decide whether the pod fits, and those in which the node differs from its model."""
    keys, usual = _keys_that_matter(plan.cluster, plan.waiting), plan.model.labels if plan.model else {}
    labels = [(key, value) for key, value in sorted(plan.node.labels.items()) if value != plan.node.name]
    return {key: value for key, value in labels if key in keys or usual.get(key) != value}


def describe_new_nodes(plan: Plan, count: int) -> str:
    room = listing((describe_need(name, amount) for name, amount in plan.waiting.pod.requests.items()), 6)
    labels = listing((f"{key}={value}" for key, value in labels_to_state(plan).items()), 20)
    with_labels = labels and f"the label{'s' * (' and ' in labels)} {labels}"
    needs = ", and ".join(filter(None, [room and f"{room} to spare", *_equipment(plan), with_labels]))
    where = "".join(f" in a new {key}" for key in new_domains(plan))
    each = where + (f" with {needs}" if needs else "")
    if count == 1:
        return f"add a node{each}"
    pod, wishes = plan.waiting.pod, plan.waiting.wishes
    can_share = room and not (pod.anti_affinity or pod.ports or pod.mounts or wishes.spread or where)
    or_fewer = ", or fewer that hold as much" if can_share else ""
    return f"add {count:,} nodes" + (f", each{each}" if each else "") + or_fewer


def _equipment(plan: Plan) -> Iterator[str]:
    for spec in DeviceNeeds(plan.cluster, plan.waiting).wanted.values():
        for first, *_ in spec.requests:
            yield describe_request(first) + (" that its selectors match" if first.selectors else "")
    yield from (f"a kubelet that declares {feature}" for feature in plan.waiting.wishes.features)


def _keys_that_matter(cluster: Snapshot, waiting: Waiting) -> list[str]:
    pod, wishes, storage = waiting.pod, waiting.wishes, cluster.storage
    terms = [wishes.node_selector, *(wishes.node_affinity or ())]
    keys = {each.topology_key for each in wishes.spread}
    keys |= {each.topology_key for each in (*wishes.affinity, *pod.anti_affinity)}
    keys |= {key for key, pods in repelling_by_domain(cluster, pod).items() if pods}
    for claim in cluster.claims_of(waiting):
        if volume := storage.volumes.get(claim.volume):
            terms += volume.node_affinity or ()
            keys |= {key for old in ZONE_LABELS if old in volume.labels for key in (old, ZONE_LABELS[old])}
        elif of_class := storage.classes.get(claim.storage_class):
            terms += of_class.topologies or ()
            terms += {each.topology or () for each in storage.capacities if each.storage_class == claim.storage_class}
            free = storage.volumes_by_class.get(claim.storage_class, [])
            terms += {term for each in free if each.available for term in each.node_affinity or ()}
    keys |= {wanted.key for term in terms for wanted in term if not wanted.of_name}
    return sorted(key for key in keys if not is_identity(key))
