"""Cordons, names, taints, labels and declared features: the filters that do not depend on a node's other pods."""

from collections.abc import Iterator
from functools import lru_cache

from pipeline.model.refusals.reasons import is_start_up_taint
from pipeline.parse.verdicts import cause_of
from pipeline.placement.filters.blockers import Blocker, Check
from pipeline.placement.objects.nodes import CORDON, LEAVING_TAINTS, CandidateNode, Taint
from pipeline.placement.objects.pods import Waiting, Wishes
from pipeline.placement.objects.selectors import Requirement, unmet_in_closest
from pipeline.placement.snapshot import Snapshot

LACKS_FEATURES = "node(s) didn't match Pod's required features"

_FIRST_WITH_DECLARED_FEATURES = 36
_MEANINGS = {"cordoned": "being drained", "node_not_ready": "not ready", "node_pressure": "under pressure"}


def cordon(wishes: Wishes) -> Check:
    blocker = Blocker("cordon", "cordoned", "cordoned")
    is_tolerated = wishes.tolerate(CORDON)
    return lambda node: [blocker] if node.cordoned and not is_tolerated else []


def node_name(wishes: Wishes) -> Check | None:
    if not (name := wishes.node_name):
        return None
    text = f"not {name}, which the pod's nodeName asks for"
    blocker = Blocker("node_name", f"not {name}", text, lasting=True)
    return lambda node: [blocker] if node.name != name else []


def taints(wishes: Wishes) -> Check:
    return lambda node: [
        _taint_blocker(taint)
        for taint in node.taints
        # A cordoned node also carries this taint, which goes when the cordon does.
        if not wishes.tolerate(taint) and not (node.cordoned and taint == CORDON)
    ]


@lru_cache(maxsize=1024)
def _taint_blocker(taint: Taint) -> Blocker:
    cause = "taint"
    if is_start_up_taint(taint.key) or taint.key == "node.kubernetes.io/out-of-service":
        cause = "node_not_ready"
    elif taint.key in LEAVING_TAINTS:
        cause = "cordoned"
    elif taint.key.startswith("node.kubernetes.io/") and (meaning := cause_of(taint.key)) in _MEANINGS:
        cause = meaning
    heading = _MEANINGS.get(cause, f"tainted {taint}")
    detail = f"{taint} is not tolerated" if cause == "taint" else f"{heading} ({taint})"
    return Blocker("taint", heading, detail, lasting=cause == "taint", subject=taint, own_cause=cause)


def is_in_service(node: CandidateNode) -> bool:
    """Whether the node takes the pods that are meant for it."""
    return not node.cordoned and all(_taint_blocker(taint).lasting for taint in node.taints)


def unmet_requirements(wishes: Wishes, node: CandidateNode) -> list[Requirement | None]:
    """None stands for a node affinity that no node can meet."""
    unmet = [wanted for wanted in wishes.node_selector if not wanted.allows(node.labels.get(wanted.key))]
    if wishes.node_affinity is None:
        return [*unmet]
    of_affinity = unmet_in_closest(wishes.node_affinity, node.labels, node.name)
    return [*unmet, None] if of_affinity is None else [*unmet, *of_affinity]


def is_barred_from(wishes: Wishes, node: CandidateNode) -> bool:
    """Whether the node's labels or taints would keep the pod off, even if it were in service."""
    is_tainted = any(_taint_blocker(taint).lasting and not wishes.tolerate(taint) for taint in node.taints)
    return is_tainted or bool(unmet_requirements(wishes, node))


def is_open_to(wishes: Wishes, node: CandidateNode) -> bool:
    """Whether the node's labels and taints suit the pod."""
    return all(map(wishes.tolerate, node.taints)) and not unmet_requirements(wishes, node)


def node_affinity(wishes: Wishes) -> Check | None:
    def check(node: CandidateNode) -> Iterator[Blocker]:
        for wanted in unmet_requirements(wishes, node):
            heading = f"without {wanted}" if wanted else "ruled out by an empty node affinity"
            detail = describe_unmet(wanted, node) if wanted else "the node affinity has no term, so it matches no node"
            yield Blocker("label", heading, detail, lasting=True, subject=wanted)

    return check if wishes.node_selector or wishes.node_affinity is not None else None


def declared_features(cluster: Snapshot, waiting: Waiting) -> Check | None:
    def check(node: CandidateNode) -> Iterator[Blocker]:
        for feature in waiting.wishes.features:
            if feature not in node.features and not node.is_new:
                detail = f"its kubelet does not declare the feature {feature}"
                yield Blocker("feature", f"without the feature {feature}", detail, lasting=True, subject=feature)

    if not waiting.wishes.features:
        return None
    # Older kubelets under a newer control plane declare nothing, and then only the scheduler's message shows it.
    is_checked = not 0 < cluster.minor < _FIRST_WITH_DECLARED_FEATURES or LACKS_FEATURES in (waiting.refusal or "")
    return check if is_checked or any(node.features for node in cluster.nodes.values()) else None


def describe_unmet(wanted: Requirement, node: CandidateNode) -> str:
    if wanted.of_name:
        return f"needs {wanted}"
    value = node.labels.get(wanted.key)
    return f"needs {wanted}, has " + ("no such label" if value is None else f"{wanted.key}={value}")


def named_nodes(wishes: Wishes) -> set[str] | None:
    """The nodes that the node affinity names in every term, as for a DaemonSet's pod. The scheduler tries no other."""
    names: set[str] = set()
    for term in wishes.node_affinity or ():
        lists = [set(wanted.values) for wanted in term if wanted.of_name and wanted.operator == "In"]
        if not lists:
            return None
        names |= set.intersection(*lists)
    return names if wishes.node_affinity else None
