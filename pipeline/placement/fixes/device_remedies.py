"""Ways to get a pod its devices."""

from collections.abc import Iterator

from pipeline.model.text import listing
from pipeline.placement.filters.blockers import Blocker
from pipeline.placement.filters.devices import DeviceNeeds
from pipeline.placement.fixes import room_remedies
from pipeline.placement.fixes.plan import Cost, Plan, Step
from pipeline.placement.snapshot import in_namespace


def for_shortage(plan: Plan, blocker: Blocker) -> Iterator[Plan]:
    """Moves one pod that uses the devices. A pod that is terminating anyway goes first."""
    if blocker.lasting or sum(step.action == "delete_pod" for step in plan.steps) >= room_remedies.MOST_MOVED:
        return
    keys = DeviceNeeds(plan.cluster, plan.waiting).holders_on(plan.node, blocker.subject)
    holders = [other for other in room_remedies.movable(plan) if other.key in keys]
    yield from room_remedies.move(plan, sorted(holders, key=lambda other: not other.terminating)[:1])


def for_absent_object(plan: Plan, blocker: Blocker) -> Iterator[Plan]:
    kind, name = blocker.subject
    devices, namespace = plan.cluster.devices, plan.waiting.pod.namespace
    existing: list[str] = []
    if kind == "DeviceClass":
        existing = sorted(devices.classes)
    elif kind == "ResourceClaimTemplate":
        existing = sorted(in_namespace(devices.templates, namespace))
    text = f"create the {kind} {name}" + (f", or name one that exists: {listing(existing, 8)}" if existing else "")
    yield plan.provide(Cost.PROVIDE_DEVICES, Step("provide_devices", name, text), f"{kind}/{name}")
