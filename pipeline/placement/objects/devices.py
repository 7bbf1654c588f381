"""ResourceSlices and DeviceTaintRules: the devices that drivers publish."""

from msgspec import Struct

from pipeline.parse.fields import Json, mapping, mappings
from pipeline.placement.objects.fields import shared, whole, word
from pipeline.placement.objects.nodes import Taint, read_taints
from pipeline.placement.objects.quantities import parse_quantity
from pipeline.placement.objects.selectors import Requirement, Requirements, read_node_terms

# The driver, the pool and the device's name.
DeviceId = tuple[str, str, str]
# Node selector terms. None stands for every node.
Reach = tuple[Requirements, ...] | None


class Attribute(Struct, frozen=True, gc=False):
    domain: str
    name: str
    # `string`, `int`, `bool` or `version`.
    type: str
    value: str | int | bool


class DeviceCapacity(Struct, frozen=True, gc=False):
    """An amount that a device has, and the portions in which a shared device hands it out."""

    name: str
    total: int
    default: int | None = None
    valid_values: tuple[int, ...] = ()
    least: int | None = None
    most: int | None = None
    step: int | None = None

    def portion(self, asked: int | None) -> int | None:
        """What a request for this much takes. None if the device's policy has no such portion."""
        if asked is None:
            return self.total if self.default is None else self.default
        if self.valid_values:
            return next((value for value in self.valid_values if value >= asked), None)
        if self.least is not None:
            above = max(asked - self.least, 0)
            asked = self.least + (-(-above // self.step) * self.step if self.step else above)
        return None if self.most is not None and asked > self.most else asked


# A counter set, a counter in it, and an amount.
Counters = tuple[tuple[str, str, int], ...]


class Device(Struct, frozen=True, gc=False):
    id: DeviceId
    reach: Reach
    attributes: tuple[Attribute, ...]
    capacities: tuple[DeviceCapacity, ...]
    taints: tuple[Taint, ...]
    # The device's share of hardware that other devices use too, as with a partition of a GPU.
    consumes: Counters
    is_shareable: bool
    binds_to_node: bool


class ResourceSlice(Struct, frozen=True, gc=False):
    name: str
    driver: str
    pool: str
    generation: int
    slices_in_pool: int
    devices: tuple[Device, ...]
    counters: Counters


class TaintRule(Struct, frozen=True, gc=False):
    # An empty part matches any.
    selector: DeviceId
    taints: tuple[Taint, ...]

    def covers(self, device: Device) -> bool:
        return all(wanted in ("", part) for wanted, part in zip(self.selector, device.id, strict=True))


def only_node(name: str) -> tuple[Requirements, ...]:
    return ((Requirement("metadata.name", "In", (name,), of_name=True),),)


def read_slice(item: Json) -> ResourceSlice:
    spec = mapping(item, "spec")
    driver, pool = word(spec.get("driver")), mapping(spec, "pool")
    pool_name, reach = word(pool.get("name")), _reach(spec)
    devices = []
    for entry in mappings(spec.get("devices")):
        # Until v1beta2, everything but the name was one level down.
        body = mapping(entry, "basic") or entry
        devices.append(
            Device(
                id=(driver, pool_name, word(entry.get("name"))),
                reach=_reach(body) if spec.get("perDeviceNodeSelection") is True else reach,
                attributes=shared(tuple(_attribute(driver, *pair) for pair in mapping(body, "attributes").items())),
                capacities=shared(tuple(_capacity(*pair) for pair in mapping(body, "capacity").items())),
                taints=read_taints(body.get("taints")),
                consumes=shared(_counters(body.get("consumesCounters"), "counterSet")),
                is_shareable=body.get("allowMultipleAllocations") is True,
                binds_to_node=body.get("bindsToNode") is True,
            )
        )
    return ResourceSlice(
        name=word(mapping(item, "metadata").get("name")),
        driver=driver,
        pool=pool_name,
        generation=whole(pool.get("generation")),
        slices_in_pool=whole(pool.get("resourceSliceCount"), 1),
        devices=tuple(devices),
        counters=_counters(spec.get("sharedCounters"), "name"),
    )


def read_taint_rule(item: Json) -> TaintRule | None:
    """A rule without a selector matches no device."""
    spec = mapping(item, "spec")
    selector = mapping(spec, "deviceSelector")
    parts = (word(selector.get("driver")), word(selector.get("pool")), word(selector.get("device")))
    return TaintRule(parts, read_taints([spec.get("taint")])) if isinstance(spec.get("deviceSelector"), dict) else None


def _reach(holder: Json) -> Reach:
    if name := word(holder.get("nodeName")):
        return only_node(name)
    return None if holder.get("allNodes") is True else read_node_terms(holder.get("nodeSelector")) or ()


def _attribute(driver: str, qualified_name: object, typed_value: object) -> Attribute:
    domain, _, name = word(qualified_name).rpartition("/")
    type_, value = next(iter(mapping(typed_value).items()), ("", ""))
    is_plain = type_ in ("int", "bool") and isinstance(value, int)
    return shared(Attribute(domain or driver, name, word(type_), value if is_plain else word(value)))


def _capacity(name: object, body: object) -> DeviceCapacity:
    def amount(holder: Json, field: str) -> int | None:
        return parse_quantity(word(holder[field])) if field in holder else None

    policy = mapping(body, "requestPolicy")
    bounds, values = mapping(policy, "validRange"), policy.get("validValues")
    return DeviceCapacity(
        name=word(name),
        total=amount(mapping(body), "value") or 0,
        default=amount(policy, "default"),
        valid_values=tuple(parse_quantity(word(each)) for each in values) if isinstance(values, list) else (),
        least=amount(bounds, "min"),
        most=amount(bounds, "max"),
        step=amount(bounds, "step"),
    )


def _counters(sets: object, name_field: str) -> Counters:
    return tuple(
        (word(each.get(name_field)), word(name), parse_quantity(word(mapping(counter).get("value"))))
        for each in mappings(sets)
        for name, counter in mapping(each, "counters").items()
    )
