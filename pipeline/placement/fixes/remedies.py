"""For each kind of blocker, the steps that would remove it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from msgspec import structs

from pipeline.model.refusals.reasons import is_control_plane_taint, is_start_up_taint
from pipeline.model.text import listing
from pipeline.placement.filters.blockers import Blocker
from pipeline.placement.filters.node_choice import unmet_requirements
from pipeline.placement.filters.spread import SpreadCounts
from pipeline.placement.fixes import label_remedies, room_remedies
from pipeline.placement.fixes.new_node import in_new_domain
from pipeline.placement.fixes.plan import Cost, Plan, Step
from pipeline.placement.objects.nodes import CORDON, Taint, Toleration
from pipeline.placement.objects.pods import Spread
from pipeline.placement.objects.quantities import ONE, write_quantity
from pipeline.placement.objects.selectors import Requirement
from pipeline.placement.objects.storage import NO_DRIVERS, VolumeClaim
from pipeline.placement.pools.mishaps import came_later
from pipeline.placement.snapshot import in_namespace

_REPAIRS = {"node_not_ready": "get {node} ready again", "node_pressure": "relieve the pressure on {node}"}


def remedies(plan: Plan, blocker: Blocker) -> Iterator[Plan]:
    node, subject = plan.node, blocker.subject
    match blocker.rule:
        case "cordon":
            taints = tuple(taint for taint in node.taints if taint != CORDON)
            yield plan.change_node(Cost.UNCORDON, "uncordon", f"uncordon {node.name}", cordoned=False, taints=taints)
        case "node_name":
            yield plan.change_wishes(Cost.DROP_RULE, "drop the nodeName", node_name="")
        case "taint":
            yield from _taint(plan, subject, blocker.cause)
        case "label":
            yield from label_remedies.for_label(plan, subject)
        case "feature":
            text = f"upgrade or configure the kubelet on {node.name}, so that it declares {subject}"
            yield plan.change_node(Cost.INSTALL_ON_NODE, "repair_node", text, features=(*node.features, subject))
        case "port":
            yield from room_remedies.for_port(plan, blocker)
        case "pod_count":
            limit = len(plan.cluster.neighbours(node, plan.waiting.pod)) + 1
            text, topic = f"raise the kubelet's maxPods on {node.name} to {limit} or more", f"maxPods {node.name}"
            allocatable = node.allocatable | {"pods": limit * ONE}
            yield plan.change_node(Cost.RAISE_POD_LIMIT, "raise_pod_limit", text, topic, allocatable=allocatable)
        case "resource":
            yield from room_remedies.for_resource(plan, subject)
        case "disk":
            yield from room_remedies.move(plan, blocker.holders)
        case "claim_in_use":
            yield from room_remedies.move(plan, blocker.holders, Cost.FREE_CLAIM)
        case "attach_limit":
            yield from room_remedies.for_attach_limit(plan, subject)
        case "no_driver":
            yield _with_driver(plan, subject)
        case "claim":
            yield _claim(plan, subject, blocker.cause)
        case "volume_affinity" | "volume_gone" | "no_volume" | "no_capacity":
            yield from _volume_out_of_reach(plan, blocker)
        case "spread_label":
            yield from _spread_label(plan, subject)
        case "skew":
            yield from _skew(plan, *subject)
        case "affinity":
            yield plan.change_wishes(Cost.DROP_RULE, "drop the required pod affinity", affinity=())
        case "anti_affinity":
            yield from in_new_domain(plan, subject)
            yield plan.change_wishes(Cost.DROP_RULE, "drop the required pod anti-affinity").change_pod(anti_affinity=())
        case "repelled":
            yield from in_new_domain(plan, subject)
            yield from room_remedies.move(plan, blocker.holders)
        case "devices":
            yield from room_remedies.for_devices(plan, blocker)
        case "device_claim":
            yield _absent_object(plan, *subject)


def _taint(plan: Plan, taint: Taint, cause: str) -> Iterator[Plan]:
    """Only a taint that came after the node was in use is removed: that lets every other pod in as well."""
    if cause == "taint":
        # A node that the pod does not select was never its own, whatever has changed there.
        if came_later(plan.cluster, plan.node, taint) and not unmet_requirements(plan.waiting.wishes, plan.node):
            text = f"remove the taint {taint} from {plan.node.name}"
            rest = tuple(each for each in plan.node.taints if each != taint)
            yield plan.change_node(Cost.UNDO, "untaint_node", text, f"{plan.node.name} {taint}", taints=rest)
        is_control_plane = is_control_plane_taint(taint.key) or taint.key == "CriticalAddonsOnly"
        cost = Cost.TOLERATE_CONTROL_PLANE if is_control_plane else Cost.TOLERATE
        toleration = Toleration(taint.key, "Equal" if taint.value else "Exists", taint.value, taint.effect)
        yield plan.change_wishes(cost, f"tolerate {taint}", tolerations=(*plan.waiting.wishes.tolerations, toleration))
    elif repair := _REPAIRS.get(cause):
        taints = tuple(each for each in plan.node.taints if each.key != taint.key)
        if is_start_up_taint(taint.key):
            repair = (
                "get the cloud controller manager to initialize {node}"
                if "cloudprovider" in taint.key
                else "get the agent running on {node}"
            )
        text = f"{repair.format(node=plan.node.name)}, which lifts {taint.key}"
        yield plan.change_node(Cost.REPAIR_NODE, "repair_node", text, taints=taints)


def _claim(plan: Plan, name: str, cause: str) -> Plan:
    claim = next((each for each in plan.cluster.claims_of(plan.waiting) if each.name == name), None)
    if claim is None:
        text = f"create the claim {name}"
    elif cause == "volume_missing":
        text = f"create the claim {name} anew"
    elif claim.volume:
        text = f"get the claim {name} bound to {claim.volume}, which must exist, be free and suit the claim"
    else:
        return _for_unbound(plan, claim)
    return plan.provide(Cost.PROVIDE_VOLUME, name, text)


def _for_unbound(plan: Plan, claim: VolumeClaim) -> Plan:
    classes = plan.cluster.storage.classes
    names = [name + " (the default)" * each.is_default for name, each in sorted(classes.items())]
    other_class = f", or create the claim {claim.name} anew with a class that exists: {listing(names, 8)}"
    other_class = other_class if names else ""
    if (of_class := classes.get(claim.storage_class)) is None and claim.storage_class:
        text = f"create the StorageClass {claim.storage_class}{other_class or '; the cluster has none'}"
        return plan.provide(Cost.PROVIDE_VOLUME, claim.name, text, f"StorageClass/{claim.storage_class}")
    text = f"create a {write_quantity('storage', claim.size)} PersistentVolume for the claim {claim.name}"
    if of_class is None:
        text += other_class
    elif of_class.provisions:
        text = f"get the provisioner {of_class.provisioner} to make the volume for the claim {claim.name}"
    return plan.provide(Cost.PROVIDE_VOLUME, claim.name, text)


def _with_driver(plan: Plan, driver: str) -> Plan:
    storage, name = plan.cluster.storage, plan.node.name
    drivers = storage.node_drivers.get(name, NO_DRIVERS)
    installed = {name: structs.replace(drivers, installed=(*drivers.installed, driver))}
    cluster = replace(plan.cluster, storage=replace(storage, node_drivers=storage.node_drivers | installed))
    step = Step("repair_node", name, f"get the node plugin of the CSI driver {driver} running on {name}")
    return plan.then(Cost.INSTALL_ON_NODE, step, cluster=cluster)


def _volume_out_of_reach(plan: Plan, blocker: Blocker) -> Iterator[Plan]:
    claim, unmet = blocker.subject
    if unmet and plan.node.is_new:
        yield from label_remedies.relabel(plan, unmet[0])
    where, size = "the new node" if plan.node.is_new else plan.node.name, write_quantity("storage", claim.size)
    # Where the class forbids the place, or another node was chosen, a new volume goes against someone's decision.
    cost = Cost.DROP_SELECTOR if unmet or claim.selected_node else Cost.PROVIDE_VOLUME
    if blocker.cause != "volume_unbound":
        cost, text = Cost.ABANDON_VOLUME, f"create the claim {claim.name} anew, WITHOUT the data on {claim.volume}"
    elif claim.selected_node:
        text = f"create the claim {claim.name} anew, with a volume that {where} can reach"
    else:
        text = f"reserve for the claim {claim.name} a {size} volume that {where} can reach"
    yield plan.provide(cost, claim.name, text)


def _spread_label(plan: Plan, constraint: Spread) -> Iterator[Plan]:
    key = constraint.topology_key
    if values := Counter(node.labels[key] for node in plan.cluster.nodes.values() if key in node.labels):
        rarest = min(sorted(values), key=values.__getitem__)
        yield from label_remedies.relabel(plan, Requirement(key, "In", (rarest,)), cost=Cost.CHANGE_LABEL)
    yield _spread_anyway(plan, constraint)


def _skew(plan: Plan, tally: SpreadCounts, skew: int) -> Iterator[Plan]:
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


def _absent_object(plan: Plan, kind: str, name: str) -> Plan:
    devices, namespace = plan.cluster.devices, plan.waiting.pod.namespace
    existing: list[str] = []
    if kind == "DeviceClass":
        existing = sorted(devices.classes)
    elif kind == "ResourceClaimTemplate":
        existing = sorted(in_namespace(devices.templates, namespace))
    text = f"create the {kind} {name}" + (f", or name one that exists: {listing(existing, 8)}" if existing else "")
    return plan.provide(Cost.PROVIDE_DEVICES, name, text, f"{kind}/{name}")
