"""Whether a node can reach the pod's volumes, or be given them."""

from collections.abc import Iterator

from pipeline.placement.filters.blockers import Blocker, Check, Rule
from pipeline.placement.filters.claims import Claims
from pipeline.placement.filters.node_choice import describe_unmet
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.objects.quantities import describe_number
from pipeline.placement.objects.selectors import Requirement, selects
from pipeline.placement.objects.storage import StorageClass, Volume, VolumeClaim
from pipeline.placement.reach import ByReach, unmet_to_reach
from pipeline.placement.snapshot import Snapshot

# A volume's zone labels, each with the label that stands in for it on a node.
_TOPOLOGY = {name: f"topology.kubernetes.io/{name}" for name in ("zone", "region")}
ZONE_LABELS = {f"failure-domain.beta.kubernetes.io/{name}": label for name, label in _TOPOLOGY.items()}
ZONE_LABELS |= {label: label for label in _TOPOLOGY.values()}


class _Delayed:
    """A claim that will get an existing volume if one suits it, or else a new one."""

    def __init__(self, claim: VolumeClaim, of_class: StorageClass, cluster: Snapshot) -> None:
        self.claim, self._class, storage = claim, of_class, cluster.storage
        of_same_class = storage.volumes_by_class.get(claim.storage_class, [])
        volumes = [each for each in of_same_class if suits(each, claim) and each.name not in cluster.taken_volumes]
        reserved = [volume for volume in volumes if volume.reserved_for]
        self._volumes = ByReach(reserved or volumes, lambda volume: volume.node_affinity)
        self._capacities = None
        if (driver := storage.drivers.get(of_class.provisioner)) and driver.reports_capacity:
            offers = [each for each in storage.capacities if each.storage_class == claim.storage_class]
            enough = [it.topology for it in offers if it.largest_volume >= claim.size and it.topology is not None]
            self._capacities = ByReach(enough, lambda topology: (topology,) if topology else None)

    def take_volume(self, node: CandidateNode, taken: set[str]) -> bool:
        free = (volume for volume in self._volumes.reached_from(node) if volume.name not in taken)
        if smallest := min(free, key=lambda volume: volume.size, default=None):
            taken.add(smallest.name)
        return smallest is not None

    def why_no_new_volume(self, node: CandidateNode) -> Blocker | None:
        claim = self.claim
        wanted = f"{describe_number('storage', claim.size)} of class {claim.storage_class}"
        if not self._class.provisions:
            return _unbound("no_volume", claim, f"reaches no free volume with {wanted} for the claim {claim.name}")
        if (unmet := unmet_to_reach(self._class.topologies, node)) != []:
            detail = f"outside the allowed topologies of the storage class {claim.storage_class}"
            return _unbound("no_volume", claim, detail, unmet)
        if self._capacities and next(self._capacities.reached_from(node), None) is None:
            return _unbound("no_capacity", claim, f"has no room for {wanted} for the claim {claim.name}")
        return None


def _smallest_first(cluster: Snapshot, claims: Claims) -> list[_Delayed]:
    by_size = sorted(claims.delayed, key=lambda pair: pair[0].size)
    return [_Delayed(claim, of_class, cluster) for claim, of_class in by_size]


def volumes_taken(cluster: Snapshot, claims: Claims, node: CandidateNode) -> set[str]:
    """The existing volumes that the claims would be bound to."""
    taken: set[str] = set()
    for each in _smallest_first(cluster, claims):
        each.take_volume(node, taken)
    return taken


def volume_binding(cluster: Snapshot, claims: Claims) -> Check | None:
    delayed = _smallest_first(cluster, claims)

    def check(node: CandidateNode) -> Iterator[Blocker]:
        for claim in claims.bound:
            if (volume := cluster.storage.volumes.get(claim.volume)) is None:
                detail = f"the claim {claim.name} is bound to {claim.volume}, which does not exist"
                yield Blocker("volume_gone", f"waiting for the claim {claim.name}", detail, subject=(claim, []))
            elif (unmet := unmet_to_reach(volume.node_affinity, node)) != []:
                yield _conflict(claim, unmet or [], node)
        for claim, chosen in claims.settled:
            if chosen != node.name:
                yield _unbound("no_volume", claim, f"the claim {claim.name} would have its volume on {chosen}")
        for each in delayed:
            if each.claim.selected_node not in ("", node.name):
                detail = f"the volume for the claim {each.claim.name} is being made for {each.claim.selected_node}"
                yield _unbound("no_volume", each.claim, detail)
                return
        taken: set[str] = set()
        without = [each for each in delayed if each.claim.selected_node]
        without += [each for each in delayed if not each.claim.selected_node and not each.take_volume(node, taken)]
        yield from filter(None, (each.why_no_new_volume(node) for each in without))

    return check if claims.bound or claims.settled or delayed else None


def volume_zone(cluster: Snapshot, waiting: Waiting, claims: Claims) -> Check | None:
    named = {mount.claim for mount in waiting.pod.mounts if not mount.ephemeral}
    zones = [
        (claim, key, tuple(zone.strip() for zone in volume.labels[key].split("__")))
        for claim in claims.bound
        if claim.name in named and (volume := cluster.storage.volumes.get(claim.volume))
        for key in ZONE_LABELS
        if volume.labels.get(key)
    ]

    def check(node: CandidateNode) -> Iterator[Blocker]:
        # A node with no zone or region at all is taken to be in a cluster that has only one.
        if not node.labels.keys().isdisjoint(ZONE_LABELS):
            for claim, key, values in zones:
                wanted = Requirement(key if key in node.labels else ZONE_LABELS[key], "In", values)
                if not wanted.allows(node.labels.get(wanted.key)):
                    yield _conflict(claim, [wanted], node)

    return check if zones else None


def suits(volume: Volume, claim: VolumeClaim) -> bool:
    if volume.size < claim.size or volume.terminating or volume.form != claim.form:
        return False
    if volume.reserved_for:
        return volume.reserved_for in [(claim.namespace, claim.name, uid) for uid in ("", claim.uid)]
    has_modes = set(claim.access_modes) <= set(volume.access_modes)
    return volume.available and has_modes and selects(claim.selector, volume.labels)


def _conflict(claim: VolumeClaim, unmet: list[Requirement], node: CandidateNode) -> Blocker:
    why = describe_unmet(unmet[0], node) if unmet else "matches no node"
    heading = f"out of reach of the claim {claim.name}"
    detail = f"the volume {claim.volume} of the claim {claim.name} {why}"
    return Blocker("volume_affinity", heading, detail, lasting=True, subject=(claim, unmet))


def _unbound(rule: Rule, claim: VolumeClaim, detail: str, unmet: list[Requirement] | None = None) -> Blocker:
    heading = f"without a volume for the claim {claim.name}"
    return Blocker(rule, heading, detail, lasting=bool(unmet), subject=(claim, unmet))
