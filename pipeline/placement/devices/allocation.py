"""Choosing devices on one node for a pod's claims, by the rules of k8s.io/dynamic-resource-allocation."""

from collections import Counter
from collections.abc import Callable, Iterator

from msgspec import Struct

from pipeline.placement.devices.catalogue import DeviceCatalogue, Pool
from pipeline.placement.devices.cel import CannotTell
from pipeline.placement.objects.devices import Attribute, Device, DeviceId
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.requests import Pairs
from pipeline.placement.objects.resource_claims import ClaimSpec, Constraint, DeviceRequest, DeviceUse

TOO_MANY_COMBINATIONS = "the pod's devices: there are too many combinations to try"

_MOST_DEVICES_OF_A_CLAIM = 32
_MOST_DEVICES_OF_A_POD = 256
_MOST_STEPS = 5000

# A function that gives the uses of a device by the claims that are allocated already.
UsesOf = Callable[[DeviceId], list[DeviceUse]]


class Pick(Struct, frozen=True, gc=False):
    # The claim's place in the list of claims.
    claim: int
    request: DeviceRequest
    device: Device
    pool: Pool

    @property
    def use(self) -> DeviceUse:
        return DeviceUse(self.device.id, _portions(self.device, self.request) if self.device.is_shareable else None)


class Supply(Struct, frozen=True, gc=False):
    """What one node has for one request. Each list is a part of the one before it."""

    matching: list[tuple[Device, Pool]]
    untainted: list[tuple[Device, Pool]]
    free: list[tuple[Device, Pool]]
    needed: int


class Allocator:
    """The search for devices on one node. Its methods may raise CannotTell."""

    def __init__(self, catalogue: DeviceCatalogue, node: CandidateNode, uses_of: UsesOf) -> None:
        self._catalogue, self.groups, self._uses_of = catalogue, catalogue.groups_on(node), uses_of
        # Supplies are keyed by the request's id, which is quicker to hash than the request.
        self._supplies: dict[int, Supply] = {}
        self._counters_left: dict[Pool, dict[tuple[str, str], int]] = {}
        self._claims: list[ClaimSpec] = []
        self._picks: list[Pick] = []
        self.steps = 0

    def supply(self, request: DeviceRequest) -> Supply:
        if known := self._supplies.get(id(request)):
            return known
        expressions = self._catalogue.classes[request.device_class].selectors + request.selectors
        matching = [
            (device, group.pool)
            for group in self.groups
            if not group.pool.fault
            for device in self._catalogue.select(group, expressions)
            if not request.capacity or _portions(device, request) is not None
        ]
        untainted = [pair for pair in matching if not pair[0].taints or _tolerates(request, pair[0])]
        free = [pair for pair in untainted if self._has_room(*pair, request, [])]
        needed = max(len(matching), 1) if request.count is None else request.count
        if request.count is None and any(group.pool.fault or not group.pool.is_complete for group in self.groups):
            # "All" has no meaning while a pool is being rewritten.
            free = []
        known = self._supplies[id(request)] = Supply(matching, untainted, free, needed)
        return known

    def allocate(self, claims: list[ClaimSpec]) -> list[Pick] | None:
        requests = [(index, alternatives) for index, claim in enumerate(claims) for alternatives in claim.requests]
        possible = [(index, [each for each in choices if self._is_possible(each)]) for index, choices in requests]
        if not all(choices for _, choices in possible) or (len(possible) > 1 and not self._are_enough_in_all(possible)):
            return None
        if sum(max(self.supply(each).needed for each in choices) for _, choices in possible) > _MOST_DEVICES_OF_A_POD:
            raise CannotTell(TOO_MANY_COMBINATIONS)
        self._claims, self._picks = claims, []
        return next((list(self._picks) for _ in self._serve(possible)), None)

    def _is_possible(self, request: DeviceRequest) -> bool:
        supply = self.supply(request)
        return supply.needed <= min(len(supply.free), _MOST_DEVICES_OF_A_CLAIM)

    def _are_enough_in_all(self, requests: list[tuple[int, list[DeviceRequest]]]) -> bool:
        """Spares the search where several requests together want more devices than there are."""
        alternatives = [each for _, choices in requests for each in choices]
        devices = {device.id: device for each in alternatives for device, _ in self.supply(each).free}
        if any(each.admin_access for each in alternatives) or any(each.is_shareable for each in devices.values()):
            return True
        return sum(min(self.supply(each).needed for each in choices) for _, choices in requests) <= len(devices)

    def _serve(self, requests: list[tuple[int, list[DeviceRequest]]]) -> Iterator[None]:
        """Yields each time that the picks serve all of the requests."""
        if not requests:
            yield
            return
        claim, alternatives = requests[0]
        taken = sum(pick.claim == claim for pick in self._picks)
        for request in alternatives:
            supply = self.supply(request)
            if taken + supply.needed <= _MOST_DEVICES_OF_A_CLAIM:
                for _ in self._pick(claim, request, supply.free, supply.needed):
                    yield from self._serve(requests[1:])

    def _pick(
        self, claim: int, request: DeviceRequest, devices: list[tuple[Device, Pool]], count: int
    ) -> Iterator[None]:
        if not count:
            yield
            return
        for index in range(len(devices) - count + 1):
            self.steps += 1
            if self.steps > _MOST_STEPS:
                raise CannotTell(TOO_MANY_COMBINATIONS)
            pick = Pick(claim, request, *devices[index])
            if self._can_add(pick):
                self._picks.append(pick)
                yield from self._pick(claim, request, devices[index + 1 :], count - 1)
                self._picks.pop()

    def _can_add(self, pick: Pick) -> bool:
        device, request = pick.device, pick.request
        same = [other for other in self._picks if other.device is device]
        if not device.is_shareable and any(not request.admin_access or other.claim == pick.claim for other in same):
            return False
        if (device.is_shareable or device.consumes) and not self._has_room(device, pick.pool, request, self._picks):
            return False
        return all(self._keeps(each, pick) for each in self._claims[pick.claim].constraints if each.covers(request))

    def _keeps(self, constraint: Constraint, pick: Pick) -> bool:
        domain, _, name = constraint.attribute.rpartition("/")
        if (value := _attribute(pick.device, domain, name)) is None:
            return False
        of_claim = (other for other in self._picks if other.claim == pick.claim)
        others = [other.device for other in of_claim if constraint.covers(other.request)]
        if constraint.must_differ:
            return all(_attribute(other, domain, name) != value for other in others)
        return not others or _attribute(others[0], domain, name) == value

    def _has_room(self, device: Device, pool: Pool, request: DeviceRequest, picks: list[Pick]) -> bool:
        uses = self._uses_of(device.id)
        if uses and not request.admin_access and any(use.portions is None for use in uses):
            return False
        if device.is_shareable:
            uses = uses + [pick.use for pick in picks if pick.device is device]
            taken: Counter[str] = Counter()
            for portions in (_portions(device, request), *(use.portions for use in uses)):
                taken.update(dict(portions or ()))
            if any(taken[capacity.name] > capacity.total for capacity in device.capacities):
                return False
            if uses:
                # The device's counters were taken with its first share.
                return True
        return not device.consumes or self._are_counters_left(device, pool, picks)

    def _are_counters_left(self, device: Device, pool: Pool, picks: list[Pick]) -> bool:
        if pool not in self._counters_left:
            in_use = [each for each in pool.devices if each.consumes and self._uses_of(each.id)]
            self._counters_left[pool] = _without(pool.counters, in_use)
        picked = {pick.device.id: pick.device for pick in picks if pick.pool is pool}
        new = [each for each in picked.values() if not (each.is_shareable and self._uses_of(each.id))]
        return min(_without(self._counters_left[pool], [*new, device]).values(), default=0) >= 0


def _without(counters: dict[tuple[str, str], int], devices: list[Device]) -> dict[tuple[str, str], int]:
    left = dict(counters)
    for device in devices:
        for counter_set, name, amount in device.consumes:
            left[counter_set, name] -= amount
    return left


def _portions(device: Device, request: DeviceRequest) -> Pairs | None:
    """What the request would take of each of the device's capacities. None if not even an unused one could serve it."""
    asked, portions = dict(request.capacity), []
    for capacity in device.capacities:
        portion = capacity.portion(asked.pop(capacity.name, None))
        if portion is None or portion > capacity.total:
            return None
        portions.append((capacity.name, portion))
    return None if asked else tuple(portions)


def _tolerates(request: DeviceRequest, device: Device) -> bool:
    return all(any(each.tolerates(taint) for each in request.tolerations) for taint in device.taints)


def _attribute(device: Device, domain: str, name: str) -> Attribute | None:
    for each in device.attributes:
        if each.name == name and each.domain == domain:
            return each
    return None
