"""Claims, volumes, storage classes, and what CSI drivers publish about nodes."""

from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct, structs

from pipeline.model.dictionaries import grouped
from pipeline.model.text import as_name
from pipeline.parse.fields import Json, mapping, mappings
from pipeline.placement.objects.fields import Labels, labels_of, shared, whole, word, words
from pipeline.placement.objects.quantities import amounts_of, parse_quantity
from pipeline.placement.objects.selectors import Requirement, Requirements, Selector, read_node_terms, read_selector

# Built-in volume types that a CSI driver has taken over: the plugin, its driver, and the field that names the disk.
_MIGRATED = {
    "awsElasticBlockStore": ("kubernetes.io/aws-ebs", "ebs.csi.aws.com", "volumeID"),
    "gcePersistentDisk": ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "pdName"),
    "azureDisk": ("kubernetes.io/azure-disk", "disk.csi.azure.com", "diskURI"),
    "cinder": ("kubernetes.io/cinder", "cinder.csi.openstack.org", "volumeID"),
}
_DRIVER_OF_PLUGIN = {plugin: driver for plugin, driver, _ in _MIGRATED.values()}
_DISK_TYPES = frozenset([*_MIGRATED, "iscsi", "rbd"])
_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
_DEFAULT_ANNOTATION = "storageclass.kubernetes.io/is-default-class"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"


class Attachable(Struct, frozen=True, gc=False):
    """Something that counts against a node's limit for one driver."""

    driver: str
    handle: str
    # A volume of a built-in plugin counts only on nodes that have handed the plugin over to the driver.
    plugin: str = ""


class Disk(Struct, frozen=True, gc=False):
    """A disk that a pod names directly, without a claim."""

    type: str
    name: str
    read_only: bool
    monitors: tuple[str, ...]
    attachable: Attachable | None

    def collides(self, other: "Disk") -> bool:
        if (self.type, self.name) != (other.type, other.name) or self.type in ("azureDisk", "cinder"):
            return False
        if self.type == "rbd" and set(self.monitors).isdisjoint(other.monitors):
            return False
        return self.type == "awsElasticBlockStore" or not (self.read_only and other.read_only)


class VolumeClaim(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    uid: str
    storage_class: str
    volume: str
    bound: bool
    lost: bool
    terminating: bool
    size: int
    access_modes: tuple[str, ...]
    # The volume mode and attributes class, which a volume must share.
    form: tuple[str, str]
    # An absent selector takes any volume.
    selector: Requirements
    selected_node: str
    controller_uid: str
    # A claim that names no class, not even an empty one, gets the default class.
    names_class: bool


class Mount(Struct, frozen=True, gc=False):
    claim: str
    ephemeral: bool = False
    # What a controller makes the claim from: an ephemeral volume's template, or a StatefulSet's.
    template: VolumeClaim | None = None


class Volume(Struct, frozen=True, gc=False):
    name: str
    labels: Labels
    storage_class: str
    size: int
    access_modes: tuple[str, ...]
    form: tuple[str, str]
    available: bool
    terminating: bool
    # Namespace, name and, if given, uid.
    reserved_for: tuple[str, str, str] | None
    node_affinity: tuple[Requirements, ...] | None
    attachable: Attachable | None


class StorageClass(Struct, frozen=True, gc=False):
    provisioner: str
    waits_for_pod: bool
    topologies: tuple[Requirements, ...] | None
    is_default: bool

    @property
    def provisions(self) -> bool:
        return self.provisioner not in ("", _NO_PROVISIONER)

    def attachable(self, claim: VolumeClaim) -> Attachable:
        """The volume that will be made for this claim."""
        handle = f"claim {claim.namespace}/{claim.name}"
        if driver := _DRIVER_OF_PLUGIN.get(self.provisioner):
            return Attachable(driver, handle, self.provisioner)
        return Attachable(self.provisioner, handle)


class NodeDrivers(Struct, frozen=True, gc=False):
    limits: tuple[tuple[str, int], ...]
    migrated_plugins: tuple[str, ...]
    installed: tuple[str, ...]


NO_DRIVERS = NodeDrivers((), (), ())


class Driver(Struct, frozen=True, gc=False):
    reports_capacity: bool
    # From 1.37, a driver can keep the pods that use it off the nodes where it is not installed.
    must_be_installed: bool


class Attachment(Struct, frozen=True, gc=False):
    node: str
    driver: str
    volume: str


class Capacity(Struct, frozen=True, gc=False):
    storage_class: str
    topology: Selector
    largest_volume: int


@dataclass(frozen=True)
class Storage:
    claims: dict[str, VolumeClaim]
    volumes: dict[str, Volume]
    classes: dict[str, StorageClass]
    node_drivers: dict[str, NodeDrivers]
    drivers: dict[str, Driver]
    capacities: list[Capacity]
    attachments: list[Attachment]

    def claim_of(self, namespace: str, mount: Mount, *, is_new: bool = True) -> VolumeClaim | None:
        """The mount's claim. A pod that does not exist yet also gets the claim that will be made for it."""
        claim = self.claims.get(f"{namespace}/{mount.claim}")
        if claim is None and is_new and mount.template:
            claim = structs.replace(mount.template, namespace=namespace, name=mount.claim, uid="")
        if claim and not claim.names_class and not claim.volume and self.default_class:
            return structs.replace(claim, storage_class=self.default_class)
        return claim

    @cached_property
    def default_class(self) -> str | None:
        return next((name for name, each in self.classes.items() if each.is_default), None)

    @cached_property
    def volumes_by_class(self) -> dict[str, list[Volume]]:
        return grouped((volume.storage_class, volume) for volume in self.volumes.values())

    @cached_property
    def attachments_by_node(self) -> dict[str, list[Attachment]]:
        return grouped((attachment.node, attachment) for attachment in self.attachments)

    @cached_property
    def installed_drivers(self) -> set[str]:
        return {name for drivers in self.node_drivers.values() for name in drivers.installed}


def read_mount(volume: Json, pod_name: str) -> Mount | None:
    if claim := mapping(volume, "persistentVolumeClaim"):
        return Mount(as_name(word(claim.get("claimName"))))
    if not volume.get("ephemeral"):
        return None
    template = shared(read_claim(mapping(volume, "ephemeral", "volumeClaimTemplate")))
    return Mount(f"{pod_name}-{word(volume.get('name'))}", ephemeral=True, template=template)


def read_disk(volume: Json) -> Disk | None:
    for disk_type in _DISK_TYPES.intersection(volume):
        source, attachable = mapping(volume, disk_type), _built_in_attachable(volume)
        name = attachable.handle if attachable else word(source.get("iqn"))
        if disk_type == "rbd":
            name = f"{word(source.get('pool')) or 'rbd'}/{word(source.get('image'))}"
        if source:
            return Disk(disk_type, name, source.get("readOnly") is True, words(source.get("monitors")), attachable)
    return None


def read_claim(item: Json) -> VolumeClaim:
    metadata, spec = mapping(item, "metadata"), mapping(item, "spec")
    annotations = mapping(metadata, "annotations")
    phase = mapping(item, "status").get("phase")
    owners = mappings(metadata.get("ownerReferences"))
    return VolumeClaim(
        namespace=word(metadata.get("namespace")) or "default",
        name=word(metadata.get("name")),
        uid=word(metadata.get("uid")),
        storage_class=_class_of(item),
        volume=word(spec.get("volumeName")),
        # The scheduler goes by the annotation, which tidied dumps leave out.
        bound=bool(spec.get("volumeName")) and ("pv.kubernetes.io/bind-completed" in annotations or phase == "Bound"),
        lost=phase == "Lost",
        terminating=bool(metadata.get("deletionTimestamp")),
        size=amounts_of(mapping(spec, "resources").get("requests")).get("storage", 0),
        access_modes=shared(words(spec.get("accessModes"))),
        form=_form(spec),
        selector=read_selector(spec.get("selector")) or (),
        selected_node=word(annotations.get("volume.kubernetes.io/selected-node")),
        controller_uid=next((word(owner.get("uid")) for owner in owners if owner.get("controller")), ""),
        names_class=spec.get("storageClassName") is not None or _CLASS_ANNOTATION in annotations,
    )


def read_volume(item: Json) -> Volume:
    metadata, spec = mapping(item, "metadata"), mapping(item, "spec")
    claim, csi = mapping(spec, "claimRef"), mapping(spec, "csi")
    attachable = Attachable(word(csi.get("driver")), word(csi.get("volumeHandle"))) if csi else None
    reserved_for = (word(claim.get("namespace")), word(claim.get("name")), word(claim.get("uid")))
    return Volume(
        name=word(metadata.get("name")),
        labels=labels_of(metadata.get("labels")),
        storage_class=_class_of(item),
        size=amounts_of(spec.get("capacity")).get("storage", 0),
        access_modes=shared(words(spec.get("accessModes"))),
        form=_form(spec),
        available=mapping(item, "status").get("phase") == "Available",
        terminating=bool(metadata.get("deletionTimestamp")),
        reserved_for=reserved_for if claim else None,
        node_affinity=shared(read_node_terms(mapping(spec, "nodeAffinity").get("required"))),
        attachable=attachable or _built_in_attachable(spec),
    )


def read_storage_class(item: Json) -> StorageClass:
    terms = [mappings(term.get("matchLabelExpressions")) for term in mappings(item.get("allowedTopologies"))]
    topologies = tuple(
        tuple(Requirement(word(each.get("key")), "In", words(each.get("values"))) for each in term) for term in terms
    )
    waits = item.get("volumeBindingMode") == "WaitForFirstConsumer"
    is_default = word(mapping(item, "metadata", "annotations").get(_DEFAULT_ANNOTATION)) == "true"
    return StorageClass(word(item.get("provisioner")), waits, topologies or None, is_default)


def read_node_drivers(item: Json) -> NodeDrivers:
    drivers = mappings(mapping(item, "spec").get("drivers"))
    counts = [(word(driver.get("name")), mapping(driver, "allocatable").get("count")) for driver in drivers]
    limits = tuple((name, whole(count)) for name, count in counts if count is not None)
    migrated = word(mapping(item, "metadata", "annotations").get("storage.alpha.kubernetes.io/migrated-plugins"))
    return shared(NodeDrivers(limits, tuple(migrated.split(",")), tuple(word(each.get("name")) for each in drivers)))


def read_driver(item: Json) -> Driver:
    spec = mapping(item, "spec")
    return Driver(spec.get("storageCapacity") is True, spec.get("preventPodSchedulingIfMissing") is True)


def read_attachment(item: Json) -> Attachment:
    spec = mapping(item, "spec")
    volume = mapping(spec, "source").get("persistentVolumeName")
    return Attachment(word(spec.get("nodeName")), word(spec.get("attacher")), word(volume))


def read_capacity(item: Json) -> Capacity:
    largest = word(item.get("maximumVolumeSize", item.get("capacity"))) or "0"
    topology = read_selector(item.get("nodeTopology"))
    return Capacity(word(item.get("storageClassName")), topology, parse_quantity(largest))


def _class_of(item: Json) -> str:
    annotations = mapping(item, "metadata", "annotations")
    return word(annotations.get(_CLASS_ANNOTATION, mapping(item, "spec").get("storageClassName")))


def _form(spec: Json) -> tuple[str, str]:
    return shared((word(spec.get("volumeMode")) or "Filesystem", word(spec.get("volumeAttributesClassName"))))


def _built_in_attachable(holder: Json) -> Attachable | None:
    for disk_type, (plugin, driver, field) in _MIGRATED.items():
        if source := mapping(holder, disk_type):
            return Attachable(driver, word(source.get(field)), plugin)
    return None
