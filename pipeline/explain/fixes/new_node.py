"""A node that could be added: like one of those that exist, but empty, untainted and large enough."""

from collections.abc import Iterator

from msgspec import structs

from pipeline.explain.attempt import Judged
from pipeline.explain.filters.volume_reach import ZONE_LABELS
from pipeline.explain.fixes.label_remedies import is_identity
from pipeline.explain.fixes.plan import Cost, Plan
from pipeline.explain.objects.fields import Labels
from pipeline.explain.objects.nodes import HOSTNAME, Node
from pipeline.explain.objects.pods import Waiting
from pipeline.explain.objects.quantities import ONE, describe_need
from pipeline.explain.snapshot import Snapshot
from pipeline.model.text import listing

# No real node can have this name.
_NAME = "(new node)"
_MOST_MODELS = 6


def new_node_plans(cluster: Snapshot, waiting: Waiting, closest_first: list[Judged]) -> Iterator[Plan]:
    if waiting.pod.belongs_to_node:
        return
    keys = _keys_that_matter(cluster, waiting)
    models: dict[tuple[str | None, ...], Node | None] = {}
    for judged in closest_first:
        models.setdefault(tuple(map(judged.node.labels.get, keys)), judged.node)
    for model in list(models.values())[:_MOST_MODELS] or [None]:
        labels = {key: _NAME if is_identity(key) else value for key, value in (model.labels if model else {}).items()}
        node = Node(_NAME, labels | {HOSTNAME: _NAME}, (), False, waiting.pod.requests | {"pods": ONE})
        yield Plan(
            cluster, waiting, node, is_new_node=True, model=model, cost=Cost.ADD_NODE, kinds=frozenset([Cost.ADD_NODE])
        )


def in_new_domain(plan: Plan, key: str) -> Iterator[Plan]:
    """Such as a zone that the cluster does not use yet."""
    if plan.is_new_node and plan.node.labels.get(key) != _NAME and key not in plan.settled_labels:
        node = structs.replace(plan.node, labels=plan.node.labels | {key: _NAME})
        yield plan.then(Cost.NEW_DOMAIN, None, node=node, settled_labels=plan.settled_labels | {key})


def new_domains(plan: Plan) -> list[str]:
    return sorted(key for key in plan.settled_labels if plan.node.labels.get(key) == _NAME)


def labels_to_state(plan: Plan) -> Labels:
    """Those that decide whether the pod fits, and those in which the node differs from its model."""
    keys, usual = _keys_that_matter(plan.cluster, plan.waiting), plan.model.labels if plan.model else {}
    labels = sorted(plan.node.labels.items())
    return {key: value for key, value in labels if value != _NAME and (key in keys or usual.get(key) != value)}


def describe_new_node(plan: Plan) -> str:
    room = listing((describe_need(name, amount) for name, amount in plan.waiting.pod.requests.items()), 6)
    labels = listing((f"{key}={value}" for key, value in labels_to_state(plan).items()), 20)
    parts = [f"{room} to spare" if room else "", labels and f"the label{'s' * (' and ' in labels)} {labels}"]
    where = "".join(f" in a new {key}" for key in new_domains(plan))
    return " with ".join(filter(None, [f"add a node{where}", ", and ".join(filter(None, parts))]))


def _keys_that_matter(cluster: Snapshot, waiting: Waiting) -> list[str]:
    pod, wishes, storage = waiting.pod, waiting.wishes, cluster.storage
    terms = [wishes.node_selector, *(wishes.node_affinity or ())]
    keys = {each.topology_key for each in wishes.spread}
    keys |= {each.topology_key for each in (*wishes.affinity, *pod.anti_affinity)}
    keys |= {term.topology_key for term, _ in cluster.placement.repelling(pod)}
    for claim in filter(None, (storage.claims.get(f"{pod.namespace}/{mount.claim}") for mount in pod.mounts)):
        if volume := storage.volumes.get(claim.volume):
            terms += volume.node_affinity or ()
            keys |= {key for old in ZONE_LABELS if old in volume.labels for key in (old, ZONE_LABELS[old])}
        elif of_class := storage.classes.get(claim.storage_class):
            terms += of_class.topologies or ()
            terms += {each.topology or () for each in storage.capacities if each.storage_class == claim.storage_class}
            free = [each for each in storage.volumes.values() if each.storage_class == claim.storage_class]
            terms += {term for each in free if each.available for term in each.node_affinity or ()}
    keys |= {wanted.key for term in terms for wanted in term if not wanted.of_name}
    return sorted(key for key in keys if not is_identity(key))
