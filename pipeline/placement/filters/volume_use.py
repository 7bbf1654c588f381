"""Volumes that another pod uses, and whether a node can attach more."""

from collections import Counter
from collections.abc import Iterator

from pipeline.model.text import counted
from pipeline.placement.filters.blockers import Blocker, Check, name_pods
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.pods import PodFootprint, Waiting
from pipeline.placement.objects.storage import NO_DRIVERS, Attachable, NodeDrivers, Storage
from pipeline.placement.snapshot import Snapshot


def exclusive_volumes(cluster: Snapshot, waiting: Waiting) -> Check | None:
    pod, in_use = waiting.pod, []
    for claim in cluster.claims_of(waiting):
        if "ReadWriteOncePod" in claim.access_modes and (users := tuple(cluster.claim_users(claim))):
            detail = f"the claim {claim.name} is ReadWriteOncePod and in use by {name_pods(users)}"
            in_use.append(Blocker("claim_in_use", f"waiting for the claim {claim.name}", detail, holders=users))

    def check(node: CandidateNode) -> Iterator[Blocker]:
        for disk in pod.disks:
            if holders := tuple(each for each in cluster.neighbours(node, pod) if any(map(disk.collides, each.disks))):
                detail = f"the disk {disk.name} is mounted by {name_pods(holders)}"
                yield Blocker("disk", f"using the disk {disk.name}", detail, holders=holders)
        yield from in_use

    return check if pod.disks or in_use else None


def attach_limits(cluster: Snapshot, waiting: Waiting) -> Check | None:
    storage = cluster.storage
    own = list(attachables_of(waiting.pod, storage))
    insisting = {name for name, driver in storage.drivers.items() if driver.must_be_installed} if own else set()
    required = [each for each in own if each.driver in insisting and "CSINode" in cluster.kinds]

    def check(node: CandidateNode) -> Iterator[Blocker]:
        drivers = storage.node_drivers.get(node.name, NO_DRIVERS)
        if required and not node.is_new:
            for driver in sorted({driver for driver, _ in _counting(required, drivers)}.difference(drivers.installed)):
                heading, detail = f"without the CSI driver {driver}", f"the CSI driver {driver} is not installed on it"
                yield Blocker("no_driver", heading, detail, subject=driver)
        if not drivers.limits:
            return
        neighbours = [other for other in cluster.neighbours(node, waiting.pod) if other.mounts or other.disks]
        mounted = _counting([each for other in neighbours for each in attachables_of(other, storage)], drivers)
        new = Counter(driver for driver, _ in _counting(own, drivers) - mounted)
        attached = Counter(driver for driver, _ in mounted | _still_attached(node, storage))
        for driver, limit in drivers.limits:
            if new[driver] and attached[driver] + new[driver] > limit:
                heading, needs = f"at the volume limit of {driver}", counted(new[driver], "volume")
                detail = f"needs {needs} of {driver}, has {attached[driver]} of at most {limit} attached"
                yield Blocker("attach_limit", heading, detail, lasting=new[driver] > limit, subject=driver)

    return check if own else None


def attachables_of(pod: PodFootprint, storage: Storage) -> Iterator[Attachable]:
    yield from (disk.attachable for disk in pod.disks if disk.attachable)
    for mount in pod.mounts:
        if claim := storage.claim_of(pod.namespace, mount):
            if volume := storage.volumes.get(claim.volume):
                yield from filter(None, [volume.attachable])
            elif of_class := storage.classes.get(claim.storage_class):
                yield of_class.attachable(claim)


def _counting(volumes: list[Attachable], drivers: NodeDrivers) -> set[tuple[str, str]]:
    served = (each for each in volumes if not each.plugin or each.plugin in drivers.migrated_plugins)
    return {(each.driver, each.handle) for each in served}


def _still_attached(node: CandidateNode, storage: Storage) -> set[tuple[str, str]]:
    """A volume counts until it is detached, even if its pod has gone."""
    return {
        (attachment.driver, volume.attachable.handle)
        for attachment in storage.attachments_by_node.get(node.name, [])
        if (volume := storage.volumes.get(attachment.volume)) and volume.attachable and not volume.attachable.plugin
    }
