"""DeviceClasses, ResourceClaims and their templates: the devices that pods ask for, and those that they have."""

from msgspec import Struct

from pipeline.model.times import parse_rfc3339
from pipeline.parse.fields import Json, controller_of, is_true, mapping, mappings
from pipeline.placement.objects.devices import DeviceId, Reach
from pipeline.placement.objects.fields import shared, whole, word, words
from pipeline.placement.objects.nodes import Toleration, read_toleration
from pipeline.placement.objects.quantities import amounts_of
from pipeline.placement.objects.requests import Pairs
from pipeline.placement.objects.selectors import read_node_terms


class DeviceClass(Struct, frozen=True, gc=False):
    name: str
    # CEL expressions, all of which must be true.
    selectors: tuple[str, ...]
    extended_resource: str
    created: float


class DeviceRequest(Struct, frozen=True, gc=False):
    # REQUEST, or REQUEST/SUBREQUEST.
    name: str
    device_class: str
    # None asks for all devices that match.
    count: int | None
    selectors: tuple[str, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    capacity: Pairs = ()
    admin_access: bool = False


class Constraint(Struct, frozen=True, gc=False):
    attribute: str
    must_differ: bool
    # An empty list means all of the claim's requests.
    requests: tuple[str, ...]

    def covers(self, request: DeviceRequest) -> bool:
        return not self.requests or request.name in self.requests or request.name.partition("/")[0] in self.requests


class ClaimSpec(Struct, frozen=True, gc=False):
    # Each request is a list of alternatives, of which the first that can be met is taken.
    requests: tuple[tuple[DeviceRequest, ...], ...]
    constraints: tuple[Constraint, ...] = ()


class DeviceUse(Struct, frozen=True, gc=False):
    device: DeviceId
    # What is taken of a shared device. None if it is taken whole.
    portions: Pairs | None
    # The claim's NAMESPACE/NAME.
    claim: str = ""


class Allocation(Struct, frozen=True, gc=False):
    reach: Reach
    uses: tuple[DeviceUse, ...]
    # What a driver has yet to report before the pod is bound.
    awaited_conditions: tuple[str, ...] = ()


class ResourceClaim(Struct, frozen=True, gc=False):
    spec: ClaimSpec
    allocation: Allocation | None = None
    # The pods that use the claim, as NAMESPACE/NAME.
    holders: tuple[str, ...] = ()
    terminating: bool = False
    controller_uid: str = ""


class ClaimReference(Struct, frozen=True, gc=False):
    """An entry of a pod's `resourceClaims`. With a template, `claim` is empty until the claim has been generated."""

    name: str
    claim: str
    template: str


def read_device_class(item: Json) -> DeviceClass:
    metadata, spec = mapping(item, "metadata"), mapping(item, "spec")
    created = parse_rfc3339(metadata.get("creationTimestamp")) or 0.0
    return DeviceClass(word(metadata.get("name")), _selectors(spec), word(spec.get("extendedResourceName")), created)


def read_claim_template(item: Json) -> ClaimSpec:
    return _claim_spec(mapping(item, "spec", "spec", "devices"))


def read_resource_claim(item: Json) -> ResourceClaim:
    metadata, status = mapping(item, "metadata"), mapping(item, "status")
    namespace = word(metadata.get("namespace")) or "default"
    return ResourceClaim(
        spec=_claim_spec(mapping(item, "spec", "devices")),
        allocation=_allocation(status, f"{namespace}/{word(metadata.get('name'))}")
        if mapping(status, "allocation")
        else None,
        holders=tuple(f"{namespace}/{word(each.get('name'))}" for each in mappings(status.get("reservedFor"))),
        terminating=bool(metadata.get("deletionTimestamp")),
        controller_uid=word(controller_of(metadata).get("uid")),
    )


def read_claim_references(pod: Json) -> tuple[ClaimReference, ...]:
    statuses = mappings(mapping(pod, "status").get("resourceClaimStatuses"))
    generated = {word(each.get("name")): word(each.get("resourceClaimName")) for each in statuses}
    references = []
    for entry in mappings(mapping(pod, "spec").get("resourceClaims")):
        # Until 1.31 both names were under `source`.
        name, source = word(entry.get("name")), mapping(entry, "source") or entry
        claim = word(source.get("resourceClaimName")) or generated.get(name, "")
        # A status without a claim's name says that none was needed.
        if claim or name not in generated:
            references.append(ClaimReference(name, claim, word(source.get("resourceClaimTemplateName"))))
    return tuple(references)


def _claim_spec(devices: Json) -> ClaimSpec:
    requests = []
    for entry in mappings(devices.get("requests")):
        name = word(entry.get("name"))
        listed = mappings(entry.get("firstAvailable"))
        alternatives = [_request(f"{name}/{word(each.get('name'))}", each) for each in listed]
        # Until v1beta2 there was no `exactly` around the fields.
        requests.append(tuple(alternatives) or (_request(name, mapping(entry, "exactly") or entry),))
    constraints = tuple(
        Constraint(
            word(each.get("matchAttribute") or each.get("distinctAttribute")),
            not each.get("matchAttribute"),
            words(each.get("requests")),
        )
        for each in mappings(devices.get("constraints"))
    )
    return shared(ClaimSpec(tuple(requests), constraints))


def _request(name: str, body: Json) -> DeviceRequest:
    return DeviceRequest(
        name=name,
        device_class=word(body.get("deviceClassName")),
        count=None if body.get("allocationMode") == "All" else max(whole(body.get("count")), 1),
        selectors=_selectors(body),
        tolerations=tuple(map(read_toleration, mappings(body.get("tolerations")))),
        capacity=tuple(amounts_of(mapping(body, "capacity").get("requests")).items()),
        admin_access=body.get("adminAccess") is True,
    )


def _selectors(holder: Json) -> tuple[str, ...]:
    return tuple(word(mapping(each, "cel").get("expression")) for each in mappings(holder.get("selectors")))


def _allocation(status: Json, claim: str) -> Allocation:
    allocation = mapping(status, "allocation")
    results = mappings(mapping(allocation, "devices").get("results"))
    uses = tuple(
        DeviceUse(
            (word(each.get("driver")), word(each.get("pool")), word(each.get("device"))),
            tuple(amounts_of(each.get("consumedCapacity")).items()) if each.get("shareID") else None,
            claim,
        )
        for each in results
        if each.get("adminAccess") is not True
    )
    conditions = [each for device in mappings(status.get("devices")) for each in mappings(device.get("conditions"))]
    reported = {word(condition.get("type")) for condition in conditions if is_true(condition)}
    awaited = {name for each in results for name in words(each.get("bindingConditions"))} - reported
    return Allocation(shared(read_node_terms(allocation.get("nodeSelector"))), uses, tuple(sorted(awaited)))
