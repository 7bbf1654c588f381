"""Pod affinity, the pod's own anti-affinity, and that of the pods already placed."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain

from pipeline.model.dictionaries import grouped
from pipeline.placement.filters.blockers import Blocker, Check, name_pods
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.pods import PodFootprint, Waiting
from pipeline.placement.objects.selectors import PodTerm, describe_selector
from pipeline.placement.placement import group_by_node
from pipeline.placement.snapshot import Snapshot

# A domain can have thousands of pods. Only this many are named, or offered for moving.
_MOST_HOLDERS = 2


class _PodsByDomain:
    """Matching pods by domain. Placed pods are grouped once, since each of hundreds of trials changes only a few."""

    def __init__(
        self, cluster: Snapshot, key: str, question: Hashable, placed: Iterable[PodFootprint], added: list[PodFootprint]
    ) -> None:
        known = cluster.placement.about_pods
        if question not in known:
            known[question] = group_by_node(placed)
        nodes, self._placed = known.get((key, question), (None, {}))
        if nodes is not cluster.nodes:
            self._placed = _group(cluster, known[question], key)
            known[key, question] = cluster.nodes, self._placed
        self._cluster, self._added = cluster, _group(cluster, group_by_node(added), key)
        self._remaining: dict[str | None, list[PodFootprint]] = {None: []}

    def __getitem__(self, domain: str | None) -> list[PodFootprint]:
        if domain is not None and domain not in self._remaining:
            pods = self._placed.get(domain, []) + self._added.get(domain, [])
            self._remaining[domain] = self._cluster.remaining(pods)
        return self._remaining[domain]

    def __bool__(self) -> bool:
        return any(self[domain] for domain in chain(self._placed, self._added))


def pod_affinity(cluster: Snapshot, waiting: Waiting) -> Check | None:
    pod, terms, placement = waiting.pod, waiting.wishes.affinity, cluster.placement
    repelling = repelling_by_domain(cluster, pod)
    if not (terms or pod.anti_affinity or repelling):
        return None
    # One and the same pod has to match every term.
    partners = [_matching_by_domain(cluster, term.topology_key, *terms) for term in terms]
    # The first pod of a group that attracts itself may go anywhere.
    is_first = not any(partners) and all(placement.covers(term, pod) for term in terms)
    wanted = " and ".join(dict.fromkeys(describe_selector(term.selector) for term in terms))
    rivals = [_matching_by_domain(cluster, term.topology_key, term) for term in pod.anti_affinity]

    def check(node: CandidateNode) -> Iterator[Blocker]:
        for term, domains in zip(terms, partners, strict=True):
            key, domain = term.topology_key, node.labels.get(term.topology_key)
            if domain is None or (not domains[domain] and not is_first):
                detail = f"{key}={domain} has no pod with {wanted}"
                if domain is None:
                    detail = f"has no label {key}, which the pod affinity goes by"
                yield Blocker(
                    "affinity", f"not beside a pod with {wanted}", detail, lasting=domain is None, subject=key
                )
                break
        for term, domains in zip(pod.anti_affinity, rivals, strict=True):
            if pods := domains[domain := node.labels.get(term.topology_key)]:
                heading = f"beside a pod with {describe_selector(term.selector)}"
                detail = f"{term.topology_key}={domain} has {_name_some(pods)}, which the pod avoids"
                yield Blocker("anti_affinity", heading, detail, subject=term.topology_key)
        for key, domains in repelling.items():
            if pods := domains[domain := node.labels.get(key)]:
                detail = f"{key}={domain} has {_name_some(pods)}, whose anti-affinity keeps the pod out"
                holders = tuple(pods) if len(pods) <= _MOST_HOLDERS else ()
                yield Blocker("repelled", "beside a pod that avoids it", detail, subject=key, holders=holders)

    return check


def _name_some(pods: list[PodFootprint]) -> str:
    return name_pods(pods) if len(pods) <= _MOST_HOLDERS else f"{pods[0].key} and {len(pods) - 1} more"


def _group(cluster: Snapshot, by_node: dict[str, list[PodFootprint]], key: str) -> dict[str, list[PodFootprint]]:
    domains: defaultdict[str, list[PodFootprint]] = defaultdict(list)
    for name, pods in by_node.items():
        if (node := cluster.nodes.get(name)) and key in node.labels:
            domains[node.labels[key]] += pods
    return dict(domains)


def _matching_by_domain(cluster: Snapshot, key: str, *terms: PodTerm) -> _PodsByDomain:
    return _PodsByDomain(cluster, key, terms, cluster.placement.matching(*terms), cluster.added_matching(*terms))


def repelling_by_domain(cluster: Snapshot, pod: PodFootprint) -> dict[str, _PodsByDomain]:
    """By topology key, the pods whose own anti-affinity covers this one."""
    placement, alike = cluster.placement, ("repelling", pod.namespace, *pod.labels.items())
    if cluster.added or cluster.removed:
        return _repelling_by_domain(cluster, pod, alike)
    version = placement.repellers_version(pod)
    known_version, nodes, found = placement.about_repellers.get(alike, (None, None, {}))
    if known_version != version or nodes is not cluster.nodes:
        found = _repelling_by_domain(cluster, pod, alike)
        placement.about_repellers[alike] = version, cluster.nodes, found
    return dict(found)


def _repelling_by_domain(cluster: Snapshot, pod: PodFootprint, alike: tuple[object, ...]) -> dict[str, _PodsByDomain]:
    placement = cluster.placement
    if alike not in placement.about_pods:
        covering = placement.repelling_terms(pod)
        pairs = ((term.topology_key, other) for term in covering for other in placement.anti_affinity_terms[term])
        placement.about_pods[alike] = grouped(pairs)
    placed: dict[str, list[PodFootprint]] = placement.about_pods[alike]
    terms = ((term, other) for other in cluster.added for term in other.anti_affinity)
    added = grouped((term.topology_key, other) for term, other in terms if placement.covers(term, pod))
    return {
        key: _PodsByDomain(cluster, key, (*alike, key), placed.get(key, ()), added.get(key, []))
        for key in placed | added
    }
