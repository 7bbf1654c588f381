"""Why none of the existing volumes suits a claim, where no provisioner will make one."""

from collections.abc import Container, Iterable, Iterator
from itertools import islice

from pipeline.model.records import Claim
from pipeline.model.text import listing, printable
from pipeline.parse.fields import Json
from pipeline.placement.objects.quantities import write_quantity
from pipeline.placement.objects.selectors import selects
from pipeline.placement.objects.storage import Storage, Volume, VolumeClaim
from pipeline.placement.snapshot import Snapshot

_MOST_CLAIMS = 200


def unsuited_claims(
    cluster: Snapshot, claims: Iterable[VolumeClaim], awaited: Container[VolumeClaim], time: float
) -> Iterator[Claim]:
    """`awaited` are the claims that pods wait for. Another may only be waiting for its first pod."""
    storage = cluster.storage
    for claim in islice((each for each in claims if not (each.volume or each.terminating)), _MOST_CLAIMS):
        of_class = storage.classes.get(claim.storage_class)
        may_be_provisioned = of_class.provisions if of_class else not claim.names_class and storage.default_class
        is_late = claim in awaited or not (of_class and of_class.waits_for_pod)
        if (
            is_late
            and not may_be_provisioned
            and (why := _mismatch(claim, storage, is_class_known="StorageClass" in cluster.kinds))
        ):
            where: Json = {
                "namespace": claim.namespace,
                "name": claim.name,
                "storage_class": claim.storage_class or None,
            }
            yield Claim(source="volumes", time=time, state="pending", mismatch=printable(why), **where)


def _mismatch(claim: VolumeClaim, storage: Storage, *, is_class_known: bool) -> str | None:
    volumes = storage.volumes_by_class.get(claim.storage_class, [])
    # A class that is not at hand may have a provisioner, as a volume that is in use and has a driver suggests.
    if (
        claim.storage_class
        and not is_class_known
        and any(each.attachable or each.name.startswith("pvc-") for each in volumes)
    ):
        return None
    if not volumes and (not claim.storage_class or claim.storage_class in storage.classes):
        volumes = [each for each in storage.volumes.values() if each.available and not each.reserved_for]
    if not volumes:
        return None
    closest = min(
        volumes, key=lambda each: (len(list(_faults(each, claim))), not each.available, -each.size, each.name)
    )
    if faults := list(_faults(closest, claim)):
        return f"The closest, {closest.name}, {listing(faults)}."
    of_class = storage.classes.get(claim.storage_class)
    # A volume that suits may be out of reach of the nodes, which the pod's own explanation says.
    if claim.size or (claim.storage_class and (of_class is None or of_class.waits_for_pod) and closest.node_affinity):
        return None
    has = f"{write_quantity('storage', closest.size)} and {listing(closest.access_modes)}"
    unshown = "The claim must ask for more, for another mode or for a label, which kubectl's text does not show"
    return f"The closest, {closest.name}, is free and has {has}. {unshown}."


def _faults(volume: Volume, claim: VolumeClaim) -> Iterator[str]:
    if volume.size < claim.size:
        has, asked = (write_quantity("storage", size) for size in (volume.size, claim.size))
        yield f"has {has} where the claim asks for {asked}"
    if lacking := [mode for mode in claim.access_modes if mode not in volume.access_modes]:
        yield f"lacks the access mode {listing(lacking)}"
    if volume.storage_class != claim.storage_class:
        yield f"has {_class_in_words(volume.storage_class)} where the claim has {_class_in_words(claim.storage_class)}"
    if not selects(claim.selector, volume.labels):
        yield "lacks the labels of the claim's selector"
    if volume.form[0] != claim.form[0]:
        yield f"has the volume mode {volume.form[0]}"
    if (holder := volume.reserved_for) and holder[:2] != (claim.namespace, claim.name):
        yield f"{'is reserved for' if volume.available else 'belongs to'} the claim {holder[0]}/{holder[1]}"
    elif holder and not volume.available and not (claim.uid and claim.uid == holder[2]):
        yield "was released by an earlier claim of this name, and its claimRef still names that one"


def _class_in_words(name: str) -> str:
    return f"the class {name}" if name else "no class"
