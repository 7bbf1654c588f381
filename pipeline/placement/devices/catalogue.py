"""All devices of a cluster, and which claims use them. Each look-up is built when it is first needed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import structs

from pipeline.model.groups import grouped
from pipeline.placement.devices.cel import DeviceSelector
from pipeline.placement.objects.devices import Device, DeviceId, Reach, ResourceSlice, TaintRule
from pipeline.placement.objects.nodes import CandidateNode
from pipeline.placement.objects.resource_claims import ClaimSpec, DeviceClass, DeviceUse, ResourceClaim
from pipeline.placement.reach import ByReach

# Every class can be asked for as an extended resource of this prefix and its name.
CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"


def uses_by_device(claims: Iterable[ResourceClaim]) -> dict[DeviceId, list[DeviceUse]]:
    return grouped((use.device, use) for claim in claims if claim.allocation for use in claim.allocation.uses)


@dataclass(eq=False)
class Pool:
    name: str
    devices: list[Device]
    # The amounts, by counter set and counter.
    counters: dict[tuple[str, str], int]
    # Why the scheduler takes no device from it.
    fault: str | None
    is_complete: bool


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
    classes: dict[str, DeviceClass] = field(default_factory=dict)
    slices: list[ResourceSlice] = field(default_factory=list)
    taint_rules: list[TaintRule] = field(default_factory=list)
    claims: dict[str, ResourceClaim] = field(default_factory=dict)
    templates: dict[str, ClaimSpec] = field(default_factory=dict)
    # Until 1.34 the scheduler took devices from a pool that lacked some of its slices.
    uses_incomplete_pools: bool = False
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
        """May raise CannotEvaluate."""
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
        for pool in map(self._pool, grouped(((each.driver, each.pool), each) for each in self.slices).values()):
            # The devices of a slice share one object for their reach.
            by_reach = grouped((id(device.reach), device) for device in pool.devices)
            groups += [DeviceGroup(pool, devices[0].reach, devices) for devices in by_reach.values()]
        return ByReach(groups, lambda group: group.reach, by_name=True)

    def _pool(self, slices: list[ResourceSlice]) -> Pool:
        newest = max(each.generation for each in slices)
        slices = sorted((each for each in slices if each.generation == newest), key=lambda each: each.name)
        devices = [device for each in slices for device in each.devices]
        if self.taint_rules:
            devices = list(map(self._with_ruled_taints, devices))
        counters = {(group, name): amount for each in slices for group, name, amount in each.counters}
        fault, is_complete = None, len(slices) == slices[0].slices_in_pool
        if not is_complete and not self.uses_incomplete_pools:
            fault = f"has {len(slices)} of its {slices[0].slices_in_pool} ResourceSlices"
        elif len({device.id for device in devices}) < len(devices):
            fault = f"lists the device {Counter(device.id[2] for device in devices).most_common(1)[0][0]} twice"
        elif any(counter[:2] not in counters for device in devices for counter in device.consumes):
            fault = "has a device that uses an unknown counter"
        return Pool(f"{slices[0].driver}/{slices[0].pool}", devices, counters, fault, is_complete)

    def _with_ruled_taints(self, device: Device) -> Device:
        added = tuple(taint for rule in self.taint_rules if rule.covers(device) for taint in rule.taints)
        return structs.replace(device, taints=device.taints + added) if added else device
