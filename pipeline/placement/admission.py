"""What the API server's default admission would make of a pod that has not been created yet."""

from collections.abc import Iterator

from pipeline.model.text import listing
from pipeline.parse.fields import Json, mapping, mappings
from pipeline.placement.filters.blockers import Gap
from pipeline.placement.objects.fields import labels_of, word
from pipeline.placement.objects.pods import read_waiting
from pipeline.placement.objects.policies import Limits, PriorityClass
from pipeline.placement.objects.quantities import ONE, Amounts, amounts_of, write_quantity
from pipeline.placement.objects.requests import read_demand, total_of
from pipeline.placement.snapshot import Snapshot, in_namespace

UNREADY_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
# The DaemonSet controller lets its pods onto nodes in these states.
DAEMON_TAINTS = tuple(
    f"node.kubernetes.io/{state}" for state in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
)
NO_NETWORK_TAINT = "node.kubernetes.io/network-unavailable"

_BUILT_IN_CLASSES = {
    "system-cluster-critical": PriorityClass(2_000_000_000),
    "system-node-critical": PriorityClass(2_000_001_000),
}
_CONTAINER_LISTS = ("initContainers", "containers")


class Admission:
    def __init__(self, cluster: Snapshot, item: Json) -> None:
        """May raise BadQuantity."""
        self._cluster, metadata = cluster, mapping(item, "metadata")
        # Why the pod would not be created.
        self.refusals: list[str] = []
        self.gaps: list[Gap] = []
        namespace = word(metadata.get("namespace")) or "default"
        ranges = in_namespace(cluster.limit_ranges, namespace)
        spec = _with_default_resources(mapping(item, "spec"), [each for entries in ranges.values() for each in entries])
        is_daemon = any(owner.get("kind") == "DaemonSet" for owner in mappings(metadata.get("ownerReferences")))
        spec = self._with_priority(self._with_runtime_class(_with_tolerations(spec, is_daemon=is_daemon)))
        for name, entries in ranges.items():
            self.refusals += [f"the LimitRange {name} {fault}" for each in entries for fault in _breaches(spec, each)]
        # What it would count against a quota.
        self.needs = quota_needs(_totals(spec, "requests"), _totals(spec, "limits"))
        self.refusals += self._quota_refusals(spec, namespace)
        absent = [kind for kind in ("LimitRange", "ResourceQuota") if kind not in cluster.kinds]
        unseen = listing(["webhooks", "Pod Security", "other policies", *(f"any {kind}" for kind in absent)], 5)
        self.gaps.append(Gap(f"what admission would change or refuse through {unseen}", is_decisive=False))
        self.waiting = read_waiting(item | {"spec": spec})

    def _with_runtime_class(self, spec: Json) -> Json:
        if not (name := word(spec.get("runtimeClassName"))):
            return spec
        if (runtime := self._cluster.runtime_classes.get(name)) is None:
            self._note_absent("RuntimeClass", name, "the selector, tolerations and overhead")
            return spec
        selector = labels_of(spec.get("nodeSelector"))
        for key, value in runtime.node_selector.items():
            if selector.get(key, value) != value:
                self.refusals.append(
                    f"the RuntimeClass {name} selects {key}={value}, and the pod {key}={selector[key]}"
                )
        return spec | {
            "nodeSelector": selector | runtime.node_selector,
            "tolerations": spec["tolerations"] + runtime.tolerations,
            "overhead": runtime.overhead or spec.get("overhead"),
        }

    def _with_priority(self, spec: Json) -> Json:
        classes = _BUILT_IN_CLASSES | self._cluster.priority_classes
        if name := word(spec.get("priorityClassName")):
            if (chosen := classes.get(name)) is None:
                self._note_absent("PriorityClass", name, "the priority")
        else:
            defaults = (each for each in classes.values() if each.is_default)
            chosen = min(defaults, key=lambda each: each.value, default=None)
        if chosen is None:
            return spec
        policy = chosen.preemption_policy or spec.get("preemptionPolicy")
        return spec | {"priority": chosen.value, "preemptionPolicy": policy}

    def _note_absent(self, kind: str, name: str, effect: str) -> None:
        if kind in self._cluster.kinds:
            self.refusals.append(f"the {kind} {name} does not exist")
        else:
            self.gaps.append(Gap(f"{effect} of the {kind} {name}: no {kind} is at hand", kind == "RuntimeClass"))

    def _quota_refusals(self, spec: Json, namespace: str) -> Iterator[str]:
        containers = [] if spec.get("resources") else [each for name in _CONTAINER_LISTS for each in spec[name]]
        for name, quota in in_namespace(self._cluster.quotas, namespace).items():
            if quota.is_scoped:
                self.gaps.append(Gap(f"the ResourceQuota {name}, which has scopes", is_decisive=False))
                continue
            for counted, hard in quota.hard.items():
                side, resource = _side_and_resource(counted)
                is_required = resource in ("cpu", "memory") and side in ("", "requests", "limits")
                if is_required and any(resource not in each["resources"][side or "requests"] for each in containers):
                    yield f"the ResourceQuota {name} wants every container to state {counted}"
                elif self.needs.get(counted, 0) > (left := max(hard - quota.used.get(counted, 0), 0)):
                    yield quota_refusal(name, counted, left, self.needs[counted])


def quota_needs(requests: Amounts, limits: Amounts) -> Amounts:
    needs = requests | {"pods": ONE, "count/pods": ONE}
    needs |= {f"requests.{name}": amount for name, amount in requests.items()}
    return needs | {f"limits.{name}": amount for name, amount in limits.items()}


def quota_refusal(name: str, counted: str, left: int, needed: int) -> str:
    has, needs = (write_counted(counted, amount) for amount in (left, needed))
    return f"the ResourceQuota {name} has {has} {counted} left, and the pod needs {needs}"


def write_counted(counted: str, amount: int) -> str:
    return write_quantity(_side_and_resource(counted)[1], amount)


def _side_and_resource(counted: str) -> tuple[str, str]:
    side, _, resource = counted.rpartition(".") if counted.endswith(("cpu", "memory", "storage")) else ("", "", counted)
    return side, resource


def _with_default_resources(spec: Json, entries: list[Limits]) -> Json:
    def completed(container: Json) -> Json:
        limits = amounts_of(mapping(container, "resources").get("limits"))
        requests = limits | amounts_of(mapping(container, "resources").get("requests"))
        for entry in entries:
            if entry.type == "Container":
                limits, requests = entry.default_limits | limits, entry.default_requests | requests
        return container | {"resources": {"limits": _written(limits), "requests": _written(requests)}}

    return spec | {name: list(map(completed, mappings(spec.get(name)))) for name in _CONTAINER_LISTS}


def _written(amounts: Amounts) -> Json:
    return {name: write_quantity(name, amount) for name, amount in amounts.items()}


def _with_tolerations(spec: Json, *, is_daemon: bool) -> Json:
    added = [{"key": key, "operator": "Exists", "effect": "NoExecute"} for key in UNREADY_TAINTS]
    if is_daemon:
        keys = [*DAEMON_TAINTS, *([NO_NETWORK_TAINT] if spec.get("hostNetwork") is True else [])]
        added += [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in keys]
    return spec | {"tolerations": mappings(spec.get("tolerations")) + added}


def _totals(spec: Json, side: str) -> Amounts:
    """The pod's `requests` or `limits`."""

    def only_side(holder: Json) -> Json:
        return holder | {"resources": {"requests": mapping(holder, "resources", side)}}

    containers = {name: list(map(only_side, spec[name])) for name in _CONTAINER_LISTS}
    return total_of(read_demand(spec if side == "requests" else only_side(spec) | containers))


def _breaches(spec: Json, entry: Limits) -> Iterator[str]:
    subjects = []
    if entry.type == "Pod":
        subjects = [("the pod", _totals(spec, "requests"), _totals(spec, "limits"))]
    elif entry.type == "Container":
        for each in (container for name in _CONTAINER_LISTS for container in spec[name]):
            requests, limits = (amounts_of(each["resources"][side]) for side in ("requests", "limits"))
            subjects.append((f"the container {word(each.get('name'))}", requests, limits))
    for subject, requests, limits in subjects:
        for name, least in entry.least.items():
            if requests.get(name, 0) < least:
                yield f"wants {subject} to request at least {write_quantity(name, least)} {name}"
        for name, most in entry.most.items():
            if name not in limits or max(limits[name], requests.get(name, 0)) > most:
                yield f"wants {subject} to have a limit of at most {write_quantity(name, most)} {name}"
        for name, ratio in entry.largest_ratio.items():
            if name not in limits or limits[name] * ONE > ratio * requests.get(name, 0):
                yield f"wants {subject} to have a {name} limit of at most {ratio / ONE:g} times its request"
        for name, limit in entry.default_limits.items():
            if limits.get(name) == limit < requests.get(name, 0):
                yield f"gives {subject} a limit of {write_quantity(name, limit)} {name}, which is below its request"
