"""Resource claims, and the extended resources that a DeviceClass serves."""

from collections.abc import Hashable, Iterator
from functools import cached_property

from msgspec import structs

from pipeline.model.text import counted, listing
from pipeline.placement.devices.allocation import TOO_MANY_COMBINATIONS, Allocator, Pick, Supply
from pipeline.placement.devices.catalogue import CLASS_PREFIX, DeviceGroup, uses_by_device
from pipeline.placement.devices.cel import CannotTell
from pipeline.placement.filters.blockers import Blocker, Gap
from pipeline.placement.objects.devices import DeviceId, only_node
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.pods import Waiting
from pipeline.placement.objects.quantities import ONE
from pipeline.placement.objects.resource_claims import (
    Allocation,
    ClaimReference,
    ClaimSpec,
    DeviceRequest,
    DeviceUse,
    ResourceClaim,
)
from pipeline.placement.reach import unmet_to_reach
from pipeline.placement.snapshot import Snapshot

# The bound on the search's steps, for all nodes together.
_MOST_STEPS = 200_000
_FIRST_WITH_EXTENDED_RESOURCES = 36


def served_by_devices(cluster: Snapshot, waiting: Waiting) -> set[str]:
    """The extended resources that a DeviceClass serves, or may serve. A node that lists none is not short of them."""
    extended = [name for name in waiting.pod.requests if "/" in name]
    if "DeviceClass" in cluster.kinds:
        return {name for name in extended if cluster.devices.class_for(name)}
    return {name for name in extended if _may_have_a_class(cluster, name, waiting.refusal or "")}


def _may_have_a_class(cluster: Snapshot, resource: str, refusal: str) -> bool:
    if f"Insufficient {resource}" in refusal:
        return False
    if resource.startswith(CLASS_PREFIX) or "cannot allocate all claims" in refusal:
        return True
    known = cluster.placement.about_nodes
    if (question := ("may have a class", resource)) not in known:
        nodes = cluster.nodes.values()
        is_listed = any(node.allocatable.get(resource) for node in nodes if not node.is_new)
        unlisted = (node.name for node in nodes if not node.allocatable.get(resource))
        is_used_where_unlisted = any(cluster.placement.used(name).get(resource) for name in unlisted)
        known[question] = is_used_where_unlisted or (cluster.minor >= _FIRST_WITH_EXTENDED_RESOURCES and not is_listed)
    return bool(known[question])


class DeviceNeeds:
    """What one pod needs in devices, sorted out before any node is looked at."""

    def __init__(self, cluster: Snapshot, waiting: Waiting) -> None:
        self._cluster, self._waiting, self._catalogue = cluster, waiting, cluster.devices
        # The scheduler does not even try a pod whose claim is absent. It reports an absent class for all nodes.
        self.absent_claims: list[Blocker] = []
        self.absent_classes: list[Blocker] = []
        self.gaps: list[Gap] = []
        # Both tables go by the claim's key.
        self.allocated: dict[str, ResourceClaim] = {}
        self.wanted: dict[str, ClaimSpec] = {}
        self._extended: dict[str, ClaimSpec] = {}
        self._steps = 0
        self._when_empty: dict[Hashable, bool] = {}
        for reference in waiting.resource_claims:
            self._sort(reference)
        for resource in sorted(served_by_devices(cluster, waiting)):
            if of_class := self._catalogue.class_for(resource):
                request = DeviceRequest(resource, of_class.name, waiting.pod.requests[resource] // ONE)
                self._extended[resource] = ClaimSpec(((request,),))
            else:
                self.gaps.append(Gap(f"whether a DeviceClass serves {resource}: no DeviceClass is at hand"))
        needs_new = self.wanted or self._extended
        if needs_new and "ResourceSlice" not in cluster.kinds:
            self.gaps.append(Gap("the pod's devices: no ResourceSlice is at hand"))
            self.wanted, self._extended = {}, {}
        elif needs_new and "ResourceClaim" not in cluster.kinds:
            self.gaps.append(Gap("which devices are in use: no ResourceClaim is at hand"))
        self.are_any = bool(self.allocated or self.wanted or self._extended)

    def check(self, node: CandidateNode) -> Iterator[Blocker]:
        if (claims := list(self._claims_on(node).values())) and not node.is_new:
            try:
                if self._allocate(allocator := Allocator(self._catalogue, node, self._uses_of), claims) is None:
                    yield self._shortage(node, allocator, claims)
            except CannotTell as error:
                yield Blocker("unchecked", "not checked", str(error))
        for key, claim in self.allocated.items():
            if claim.allocation and unmet_to_reach(claim.allocation.reach, node, by_name=True) != []:
                name = key.partition("/")[2]
                users = f", for {listing(claim.holders, 2)}" if claim.holders else ""
                detail = f"the ResourceClaim {name} is allocated elsewhere{users}"
                yield Blocker("devices_elsewhere", f"out of reach of the ResourceClaim {name}", detail, subject=claim)

    def allocations_on(self, node: CandidateNode, holder: str) -> dict[str, ResourceClaim]:
        """The claims as they are once the pod has been placed on a node that it fits."""
        claims = self._claims_on(node)
        shared = {
            key: structs.replace(claim, holders=(*claim.holders, holder)) for key, claim in self.allocated.items()
        }
        if not claims:
            return shared
        try:
            picks = self._allocate(Allocator(self._catalogue, node, self._uses_of), list(claims.values())) or []
        except CannotTell:
            picks = []
        for index, (key, spec) in enumerate(claims.items()):
            own = [pick for pick in picks if pick.claim == index]
            is_anywhere = own and all(pick.device.reach is None and not pick.device.binds_to_node for pick in own)
            uses = tuple(pick.use for pick in own if not pick.request.admin_access)
            allocation = Allocation(None if is_anywhere else only_node(node.name), uses)
            shared[key] = ResourceClaim(spec, allocation, (holder,))
        return shared

    def holders_on(self, node: CandidateNode, request: DeviceRequest) -> set[str]:
        """The keys of the pods that use devices which could serve the request."""
        devices = Allocator(self._catalogue, node, self._uses_of).supply(request).untainted
        keys = {use.claim for device, _ in devices for use in self._catalogue.uses.get(device.id, ())}
        return {holder for key in keys for holder in self._catalogue.claims[key].holders}

    def _sort(self, reference: ClaimReference) -> None:
        cluster, pod = self._cluster, self._waiting.pod
        kind = "ResourceClaim" if reference.claim else "ResourceClaimTemplate"
        name = reference.claim or reference.template
        key = f"{pod.namespace}/{name}"
        if f"{kind}/{name}" in cluster.provided:
            return
        remark = cluster.last_remark("Pod", pod.key) if not reference.claim and kind not in cluster.kinds else None
        if not reference.claim and key in self._catalogue.templates:
            self._want(f"{pod.key}-{reference.name}", self._catalogue.templates[key])
        elif reference.claim and (claim := cluster.allocated.get(key) or self._catalogue.claims.get(key)):
            is_foreign = reference.template and self._waiting.uid and claim.controller_uid != self._waiting.uid
            if claim.terminating or is_foreign:
                fault = "is being deleted" if claim.terminating else "was not created for this pod"
                self.absent_claims.append(_absent(kind, name, fault))
            elif claim.allocation:
                self.allocated[key] = claim
            else:
                self._want(key, claim.spec)
        elif kind in cluster.kinds or (remark and f'"{name}" not found' in remark.message):
            self.absent_claims.append(_absent(kind, name, "does not exist"))
        else:
            self.gaps.append(Gap(f"the pod's resource claim {reference.name}: no {kind} is at hand"))

    def _want(self, key: str, spec: ClaimSpec) -> None:
        names = dict.fromkeys(each.device_class for alternatives in spec.requests for each in alternatives)
        unknown = [name for name in names if name not in self._catalogue.classes]
        if not unknown:
            self.wanted[key] = spec
        for name in unknown:
            if f"DeviceClass/{name}" in self._cluster.provided:
                continue
            if "DeviceClass" in self._cluster.kinds or f"class {name} does not exist" in (self._waiting.refusal or ""):
                self.absent_classes.append(_absent("DeviceClass", name, "does not exist"))
            else:
                self.gaps.append(Gap(f"the pod's devices of class {name}: no DeviceClass is at hand"))

    def _claims_on(self, node: CandidateNode) -> dict[str, ClaimSpec]:
        if not self._extended:
            return self.wanted
        unlisted = [spec.requests[0] for name, spec in self._extended.items() if not node.allocatable.get(name)]
        return self.wanted | ({f"{self._waiting.pod.key}-extended": ClaimSpec(tuple(unlisted))} if unlisted else {})

    def _allocate(self, allocator: Allocator, claims: list[ClaimSpec]) -> list[Pick] | None:
        if self._steps > _MOST_STEPS:
            raise CannotTell(TOO_MANY_COMBINATIONS)
        try:
            return allocator.allocate(claims)
        finally:
            self._steps += allocator.steps

    def _uses_of(self, device: DeviceId) -> list[DeviceUse]:
        uses = self._catalogue.uses.get(device, [])
        if not self._cluster.released and not self._cluster.allocated:
            return uses
        claims, supposed = self._catalogue.claims, self._cluster.allocated
        kept = [use for use in uses if use.claim not in supposed and self._is_in_use(use.claim, claims[use.claim])]
        return [*kept, *self._supposed_uses.get(device, ())]

    @cached_property
    def _supposed_uses(self) -> dict[DeviceId, list[DeviceUse]]:
        return uses_by_device(claim for key, claim in self._cluster.allocated.items() if self._is_in_use(key, claim))

    def _is_in_use(self, key: str, claim: ResourceClaim) -> bool:
        """A claim gives its devices back when its last pod has gone."""
        return key in self.allocated or not claim.holders or not self._cluster.released.issuperset(claim.holders)

    def _fails_when_empty(self, node: CandidateNode, allocator: Allocator, claims: list[ClaimSpec]) -> bool:
        """Whether the node would fail even with all its devices free. Nodes of one type share the answer."""
        names = {each.attribute.rpartition("/")[2] for claim in claims for each in claim.constraints}
        requests = [each for claim in claims for alternatives in claim.requests for each in alternatives]
        shape = tuple(
            (
                id(request),
                device.id[2],
                id(device.consumes),
                id(device.capacities),
                *[id(each) for each in device.attributes if each.name in names],
            )
            for request in requests
            for device, _ in allocator.supply(request).untainted
        )
        if shape not in self._when_empty:
            self._when_empty[shape] = self._allocate(Allocator(self._catalogue, node, lambda _: []), claims) is None
        return self._when_empty[shape]

    def _shortage(self, node: CandidateNode, allocator: Allocator, claims: list[ClaimSpec]) -> Blocker:
        requests = [alternatives for claim in claims for alternatives in claim.requests]
        for alternatives in requests:
            supplies = {each: allocator.supply(each) for each in alternatives}
            if all(len(supply.free) < supply.needed for supply in supplies.values()):
                closest = min(supplies, key=lambda each: supplies[each].needed - len(supplies[each].untainted))
                return _too_few(closest, supplies[closest], allocator.groups, has_alternatives=len(alternatives) > 1)
        is_lasting = self._fails_when_empty(node, allocator, claims)
        alike = listing(dict.fromkeys(each.attribute for claim in claims for each in claim.constraints))
        detail = f"its {'' if is_lasting else 'free '}devices cannot serve all requests together"
        detail += f", given the constraint on {alike}" if alike else ""
        heading = "without a set of devices that serves all requests"
        return Blocker("devices", heading, detail, subject=requests[-1][0], lasting=is_lasting, shortfall=0.5)


def describe_request(request: DeviceRequest) -> str:
    count = "all devices" if request.count is None else counted(request.count, "device")
    return f"{count} of class {request.device_class}"


def _too_few(request: DeviceRequest, supply: Supply, groups: list[DeviceGroup], *, has_alternatives: bool) -> Blocker:
    matching, tainted = len(supply.matching), len(supply.matching) - len(supply.untainted)
    faulty = next((group.pool for group in groups if group.pool.fault), None)
    is_lasting = matching < supply.needed and not faulty
    if matching:
        heading = f"{'with too few' if is_lasting else 'short of'} devices of class {request.device_class}"
        has = f"{len(supply.free)} free of {matching}"
    else:
        heading = f"without a matching device of class {request.device_class}"
        others = sum(len(group.devices) for group in groups if not group.pool.fault)
        has = f"has {counted(others, 'device')} but none that matches" if others else "has none"
    if tainted:
        taint = next(device.taints[0] for device, pool in supply.matching if (device, pool) not in supply.untainted)
        has += f"; {tainted} tainted {taint}"
    if faulty:
        has += f"; the pool {faulty.name} {faulty.fault}"
    detail = f"needs {describe_request(request)}{' or an alternative' if has_alternatives else ''}, {has}"
    shortfall = 1 - len(supply.free) / supply.needed
    return Blocker("devices", heading, detail, subject=request, lasting=is_lasting, shortfall=shortfall)


def _absent(kind: str, name: str, fault: str) -> Blocker:
    return Blocker("device_claim", f"waiting for the {kind} {name}", f"the {kind} {name} {fault}", subject=(kind, name))
