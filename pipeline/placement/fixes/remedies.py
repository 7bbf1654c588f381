"""For each kind of blocker, the steps that would remove it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from msgspec import structs

from pipeline.model.refusals.reasons import is_control_plane_taint
from pipeline.model.text import listing
from pipeline.placement.filters.blockers import Blocker, Rule
from pipeline.placement.fixes import device_remedies, label_remedies, room_remedies
from pipeline.placement.fixes.new_node import in_new_domain
from pipeline.placement.fixes.plan import Cost, Plan, Step
from pipeline.placement.near_miss import NearMiss
from pipeline.placement.objects.nodes import CORDON, Taint, Toleration
from pipeline.placement.objects.pods import Spread
from pipeline.placement.objects.quantities import write_quantity
from pipeline.placement.objects.selectors import Requirement
from pipeline.placement.objects.storage import NO_DRIVERS, VolumeClaim

_REPAIRS = {
    "node_not_ready": "get {node} ready again",
    "node_pressure": "relieve the pressure on {node}",
}


def remedies(plan: Plan, blocker: Blocker, misses: dict[Requirement, NearMiss]) -> Iterator[Plan]:
    if blocker.rule == "label" and blocker.subject in misses:
        yield from label_remedies.correct_slip(plan, misses[blocker.subject])
    if remedy := _REMEDIES.get(blocker.rule):
        yield from remedy(plan, blocker)


def _uncordon(plan: Plan, _: Blocker) -> Iterator[Plan]:
    taints = tuple(taint for taint in plan.node.taints if taint != CORDON)
    yield plan.change_node(Cost.UNCORDON, "uncordon", f"uncordon {plan.node.name}", cordoned=False, taints=taints)


def _node_name(plan: Plan, _: Blocker) -> Iterator[Plan]:
    yield plan.change_wishes(Cost.DROP_RULE, "drop the nodeName", node_name="")


def _taint(plan: Plan, blocker: Blocker) -> Iterator[Plan]:
    """A taint is never removed: that would let every other pod in as well."""
    taint: Taint = blocker.subject
    if blocker.cause == "taint":
        is_control_plane = is_control_plane_taint(taint.key) or taint.key == "CriticalAddonsOnly"
        toleration = Toleration(taint.key, "Equal" if taint.value else "Exists", taint.value, taint.effect)
        yield plan.change_wishes(
            Cost.TOLERATE_CONTROL_PLANE if is_control_plane else Cost.TOLERATE,
            f"tolerate {taint}",
            tolerations=(*plan.waiting.wishes.tolerations, toleration),
        )
    elif repair := _REPAIRS.get(blocker.cause):
        taints = tuple(each for each in plan.node.taints if each.key != taint.key)
        text = f"{repair.format(node=plan.node.name)}, which lifts {taint.key}"
        yield plan.change_node(Cost.REPAIR_NODE, "repair_node", text, taints=taints)


def _label(plan: Plan, blocker: Blocker) -> Iterator[Plan]:
    if blocker.subject:
        yield from label_remedies.relabel(plan, blocker.subject)
    yield from label_remedies.stop_asking(plan, blocker.subject)


def _holders(cost: Cost) -> Callable[[Plan, Blocker], Iterator[Plan]]:
    return lambda plan, blocker: room_remedies.move(plan, blocker.holders, cost)


def _provide(plan: Plan, claim: str, cost: Cost, text: str) -> Plan:
    return plan.provide(cost, Step("provide_volume", claim, text), claim)


def _claim(plan: Plan, blocker: Blocker) -> Iterator[Plan]:
    name = blocker.subject
    claim = next((each for each in plan.cluster.claims_of(plan.waiting) if each.name == name), None)
    if claim and blocker.cause == "volume_unbound" and not claim.volume:
        yield _for_unbound(plan, claim)
        return
    if claim is None:
        text = f"create the claim {name}"
    elif blocker.cause == "volume_missing":
        text = f"create the claim {name} anew"
    else:
        text = f"get the claim {name} bound to {claim.volume}, which must exist, be free and suit the claim"
    yield _provide(plan, name, Cost.PROVIDE_VOLUME, text)


def _for_unbound(plan: Plan, claim: VolumeClaim) -> Plan:
    classes = plan.cluster.storage.classes
    names = [name + " (the default)" * each.is_default for name, each in sorted(classes.items())]
    other_class = (
        f", or create the claim {claim.name} anew with a class that exists: {listing(names, 8)}" if names else ""
    )
    if (of_class := classes.get(claim.storage_class)) is None and claim.storage_class:
        text = f"create the StorageClass {claim.storage_class}{other_class or '; the cluster has none'}"
        step = Step("provide_volume", claim.name, text)
        return plan.provide(Cost.PROVIDE_VOLUME, step, f"StorageClass/{claim.storage_class}")
    text = f"create a {write_quantity('storage', claim.size)} PersistentVolume for the claim {claim.name}"
    if of_class is None:
        text += other_class
    elif of_class.provisions:
        text = f"get the provisioner {of_class.provisioner} to make the volume for the claim {claim.name}"
    return _provide(plan, claim.name, Cost.PROVIDE_VOLUME, text)


def _no_driver(plan: Plan, blocker: Blocker) -> Iterator[Plan]:
    storage, name = plan.cluster.storage, plan.node.name
    drivers = storage.node_drivers.get(name, NO_DRIVERS)
    installed = {name: structs.replace(drivers, installed=(*drivers.installed, blocker.subject))}
    cluster = replace(plan.cluster, storage=replace(storage, node_drivers=storage.node_drivers | installed))
    step = Step("repair_node", name, f"get the node plugin of the CSI driver {blocker.subject} running on {name}")
    yield plan.then(Cost.INSTALL_ON_NODE, step, cluster=cluster)


def _feature(plan: Plan, blocker: Blocker) -> Iterator[Plan]:
    text = f"upgrade or configure the kubelet on {plan.node.name}, so that it declares {blocker.subject}"
    yield plan.change_node(Cost.INSTALL_ON_NODE, "repair_node", text, features=(*plan.node.features, blocker.subject))


def _no_volume(plan: Plan, blocker: Blocker) -> Iterator[Plan]:
    claim, unmet = blocker.subject
    if unmet and plan.node.is_new:
        yield from label_remedies.relabel(plan, unmet[0])
    where = "the new node" if plan.node.is_new else plan.node.name
    text = f"reserve for the claim {claim.name} a {write_quantity('storage', claim.size)} volume that {where} can reach"
    if claim.selected_node:
        text = f"create the claim {claim.name} anew, with a volume that {where} can reach"
    # Where the class forbids the place, or another node was chosen, this goes against someone's decision.
    is_against_intent = unmet or claim.selected_node
    yield _provide(plan, claim.name, Cost.DROP_SELECTOR if is_against_intent else Cost.PROVIDE_VOLUME, text)


def _volume_elsewhere(plan: Plan, blocker: Blocker) -> Iterator[Plan]:
    claim, unmet = blocker.subject
    if unmet and plan.node.is_new:
        yield from label_remedies.relabel(plan, unmet[0])
    text = f"create the claim {claim.name} anew, WITHOUT the data on {claim.volume}"
    yield _provide(plan, claim.name, Cost.ABANDON_VOLUME, text)


def _spread_label(plan: Plan, blocker: Blocker) -> Iterator[Plan]:
    key = blocker.subject.topology_key
    if values := plan.cluster.label_values(key):
        rarest = min(sorted(values), key=values.__getitem__)
        yield from label_remedies.relabel(plan, Requirement(key, "In", (rarest,)), cost=Cost.CHANGE_LABEL)
    yield _spread_anyway(plan, blocker.subject)


def _skew(plan: Plan, blocker: Blocker) -> Iterator[Plan]:
    tally, skew = blocker.subject
    constraint, key = tally.constraint, tally.constraint.topology_key

    def spread_with(**fields: object) -> tuple[Spread, ...]:
        changed = structs.replace(constraint, **fields)
        return tuple(changed if each == constraint else each for each in plan.waiting.wishes.spread)

    if tally.taint_of_emptiest:
        text = f"set nodeTaintsPolicy: Honor on the spread over {key}"
        yield plan.change_wishes(Cost.HONOUR_TAINTS, text, spread=spread_with(honours_taints=True))
    text = f"raise maxSkew for {key} to {skew}"
    raised = plan.change_wishes(Cost.RAISE_SKEW, text, f"maxSkew {key}", spread=spread_with(max_skew=skew))
    yield raised.dearer(min(skew - constraint.max_skew, 30))
    yield from in_new_domain(plan, key)
    yield _spread_anyway(plan, constraint).dearer(Cost.RAISE_SKEW // 2)


def _spread_anyway(plan: Plan, constraint: Spread) -> Plan:
    rest = tuple(each for each in plan.waiting.wishes.spread if each != constraint)
    text = f"set the spread over {constraint.topology_key} to ScheduleAnyway"
    return plan.change_wishes(Cost.DROP_RULE, text, f"maxSkew {constraint.topology_key}", spread=rest)


def _affinity(plan: Plan, _: Blocker) -> Iterator[Plan]:
    yield plan.change_wishes(Cost.DROP_RULE, "drop the required pod affinity", affinity=())


def _repelled(plan: Plan, blocker: Blocker) -> Iterator[Plan]:
    yield from in_new_domain(plan, blocker.subject)
    yield from room_remedies.move(plan, blocker.holders)


def _anti_affinity(plan: Plan, blocker: Blocker) -> Iterator[Plan]:
    yield from in_new_domain(plan, blocker.subject)
    yield plan.change_wishes(Cost.DROP_RULE, "drop the required pod anti-affinity").change_pod(anti_affinity=())


_REMEDIES: dict[Rule, Callable[[Plan, Blocker], Iterator[Plan]]] = {
    "cordon": _uncordon,
    "node_name": _node_name,
    "taint": _taint,
    "label": _label,
    "port": room_remedies.for_port,
    "pod_count": room_remedies.for_pod_count,
    "resource": room_remedies.for_resource,
    "disk": _holders(Cost.MOVE_POD),
    "claim_in_use": _holders(Cost.FREE_CLAIM),
    "attach_limit": room_remedies.for_attach_limit,
    "claim": _claim,
    "volume_affinity": _volume_elsewhere,
    "no_volume": _no_volume,
    "no_capacity": _no_volume,
    "volume_gone": _volume_elsewhere,
    "spread_label": _spread_label,
    "skew": _skew,
    "affinity": _affinity,
    "anti_affinity": _anti_affinity,
    "repelled": _repelled,
    "no_driver": _no_driver,
    "feature": _feature,
    "devices": device_remedies.for_shortage,
    "device_claim": device_remedies.for_absent_object,
}
