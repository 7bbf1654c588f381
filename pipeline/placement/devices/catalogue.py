"""All devices of a cluster, and which claims use them. Each look-up is built when it is first needed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import structs

from pipeline.model.dictionaries import grouped
from pipeline.placement.devices.cel import DeviceSelector
from pipeline.placement.objects.devices import Device, DeviceId, Reach, ResourceSlice, TaintRule
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.resource_claims import ClaimSpec, DeviceClass, DeviceUse, ResourceClaim
from pipeline.placement.reach import ByReach

# Every class can be asked for as an extended resource of this prefix and its name.
CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"


def uses_by_device(claims: Iterable[ResourceClaim]) -> dict[DeviceId, list[DeviceUse]]:
    return grouped((use.device, use) for claim in claims if claim.allocation for use in claim.allocation.uses)


class Pool:
    def __init__(self, slices: list[ResourceSlice], rules: list[TaintRule], *, may_be_incomplete: bool) -> None:
        newest = max(each.generation for each in slices)
        slices = sorted((each for each in slices if each.generation == newest), key=lambda each: each.name)
        self.name = f"{slices[0].driver}/{slices[0].pool}"
        self.devices = [_tainted_by(rules, device) if rules else device for each in slices for device in each.devices]
        # The amounts, by counter set and counter.
        self.counters = {(group, name): amount for each in slices for group, name, amount in each.counters}
        self.is_complete = len(slices) == slices[0].slices_in_pool
        # Why the scheduler takes no device from it.
        self.fault: str | None = None
        names = [device.id[2] for device in self.devices]
        if not self.is_complete and not may_be_incomplete:
            self.fault = f"has {len(slices)} of its {slices[0].slices_in_pool} ResourceSlices"
        elif len(set(names)) < len(names):
            self.fault = f"lists the device {Counter(names).most_common(1)[0][0]} twice"
        elif any(counter[:2] not in self.counters for device in self.devices for counter in device.consumes):
            self.fault = "has a device that uses an unknown counter"


@dataclass(eq=False)
class DeviceGroup:
    """The devices of one pool that the same nodes reach."""

    pool: Pool
    reach: Reach
    devices: list[Device]
    # The devices that pass each list of selectors, once it has been evaluated.
    selected: dict[tuple[str, ...], list[Device]] = field(default_factory=dict)


@dataclass(frozen=True)
class DeviceCatalogue:
    classes: dict[str, DeviceClass]
    slices: list[ResourceSlice]
    taint_rules: list[TaintRule]
    claims: dict[str, ResourceClaim]
    templates: dict[str, ClaimSpec]
    # Until 1.34 the scheduler took devices from a pool that lacked some of its slices.
    uses_incomplete_pools: bool
    _selectors: dict[str, DeviceSelector] = field(default_factory=dict)
    _reached: dict[str, tuple[CandidateNode, list[DeviceGroup]]] = field(default_factory=dict)

    def class_for(self, resource: str) -> DeviceClass | None:
        """The class that serves an extended resource on the nodes that do not list it."""
        if resource.startswith(CLASS_PREFIX):
            return self.classes.get(resource.removeprefix(CLASS_PREFIX))
        return self._by_resource.get(resource)

    def groups_on(self, node: CandidateNode) -> list[DeviceGroup]:
        known = self._reached.get(node.name)
        if known is None or known[0] is not node:
            groups = sorted(self._groups.reached_from(node), key=lambda group: group.pool.name)
            known = self._reached[node.name] = (node, groups)
        return known[1]

    def select(self, group: DeviceGroup, expressions: tuple[str, ...]) -> list[Device]:
        """May raise CannotTell."""
        if expressions not in group.selected:
            devices = group.devices
            for expression in expressions:
                if expression not in self._selectors:
                    self._selectors[expression] = DeviceSelector(expression)
                devices = self._selectors[expression].select(devices)
            group.selected[expressions] = devices
        return group.selected[expressions]

    @cached_property
    def uses(self) -> dict[DeviceId, list[DeviceUse]]:
        return uses_by_device(self.claims.values())

    @cached_property
    def _by_resource(self) -> dict[str, DeviceClass]:
        """Each extended resource's class. The newest class wins, and then the first by name."""
        by_name = sorted(self.classes.values(), key=lambda each: each.name, reverse=True)
        return {each.extended_resource: each for each in sorted(by_name, key=lambda each: each.created)}

    @cached_property
    def _groups(self) -> ByReach[DeviceGroup]:
        groups = []
        for slices in grouped(((each.driver, each.pool), each) for each in self.slices).values():
            pool = Pool(slices, self.taint_rules, may_be_incomplete=self.uses_incomplete_pools)
            # The devices of a slice share one object for their reach.
            by_reach = grouped((id(device.reach), device) for device in pool.devices)
            groups += [DeviceGroup(pool, devices[0].reach, devices) for devices in by_reach.values()]
        return ByReach(groups, lambda group: group.reach, by_name=True)


def _tainted_by(rules: list[TaintRule], device: Device) -> Device:
    added = tuple(taint for rule in rules if rule.covers(device) for taint in rule.taints)
    return structs.replace(device, taints=device.taints + added) if added else device
