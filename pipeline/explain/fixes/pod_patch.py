"""The difference between two versions of a pod, as a strategic merge patch for its spec."""

import msgspec

from pipeline.explain.objects.pods import REQUIRED, Spread, Waiting, Wishes
from pipeline.explain.objects.quantities import write_quantity
from pipeline.explain.objects.requests import Container, Pairs
from pipeline.explain.objects.selectors import Requirements
from pipeline.parse.objects import Json

_OVERCOMMITTABLE = ("cpu", "memory", "ephemeral-storage")
# The API server gives every pod these, so they are not in its template.
_DEFAULT_TOLERATIONS = {("node.kubernetes.io/not-ready", 300), ("node.kubernetes.io/unreachable", 300)}


def spec_patch(before: Waiting, after: Waiting, *, for_template: bool) -> Json:
    old, new = before.wishes, after.wishes
    pairs = list(zip(old.demand.containers, new.demand.containers, strict=True))
    affinity: Json = {}
    if old.node_affinity != new.node_affinity:
        affinity["nodeAffinity"] = {REQUIRED: _node_terms(new.node_affinity)}
    if old.affinity != new.affinity:
        affinity["podAffinity"] = {REQUIRED: None}
    if before.pod.anti_affinity != after.pod.anti_affinity:
        affinity["podAntiAffinity"] = {REQUIRED: None}
    parts = {
        "nodeSelector": _node_selector(old.node_selector, new.node_selector),
        "affinity": affinity,
        "tolerations": _tolerations(new, for_template) if old.tolerations != new.tolerations else [],
        "initContainers": [_container(was, now) for was, now in pairs if was != now and was.role != "app"],
        "containers": [_container(was, now) for was, now in pairs if was != now and was.role == "app"],
        "resources": _resources(old.demand.pod_level, new.demand.pod_level),
        "topologySpreadConstraints": [_spread(each, new) for each in old.spread if each not in new.spread],
    }
    patch: Json = {field: value for field, value in parts.items() if value}
    return patch | ({"nodeName": None} if old.node_name != new.node_name else {})


def _node_selector(old: Requirements, new: Requirements) -> Json:
    gone = {wanted.key: None for wanted in old if wanted not in new}
    return gone | {wanted.key: wanted.values[0] for wanted in new if wanted not in old}


def _node_terms(terms: tuple[Requirements, ...] | None) -> Json | None:
    def written(term: Requirements) -> Json:
        fields: Json = {}
        for wanted in term:
            item = {"key": wanted.key, "operator": wanted.operator}
            values = {"values": list(wanted.values)} if wanted.values else {}
            fields.setdefault("matchFields" if wanted.of_name else "matchExpressions", []).append(item | values)
        return fields

    return None if terms is None else {"nodeSelectorTerms": list(map(written, terms))}


def _tolerations(wishes: Wishes, for_template: bool) -> list[Json]:
    """A patch replaces this list as a whole."""
    return [
        msgspec.to_builtins(each)
        for each in wishes.tolerations
        if not (for_template and (each.key, each.seconds) in _DEFAULT_TOLERATIONS)
    ]


def _container(old: Container, new: Container) -> Json:
    freed = dict.fromkeys(port.container_port for port in old.ports if port not in new.ports)
    parts = {
        "resources": _resources(old.requests, new.requests),
        "ports": [{"containerPort": number, "hostPort": None, "hostIP": None} for number in freed],
    }
    return {"name": old.name} | {field: value for field, value in parts.items() if value}


def _resources(old: Pairs, new: Pairs) -> Json:
    requests = {name: write_quantity(name, amount) for name, amount in new if (name, amount) not in old}
    # For any other resource, the limit must equal the request.
    limits = {name: amount for name, amount in requests.items() if name not in _OVERCOMMITTABLE}
    return {field: value for field, value in (("requests", requests), ("limits", limits)) if value}


def _spread(old: Spread, wishes: Wishes) -> Json:
    if new := next((each for each in wishes.spread if each.topology_key == old.topology_key), None):
        return {"topologyKey": old.topology_key, "maxSkew": new.max_skew}
    return {"topologyKey": old.topology_key, "whenUnsatisfiable": "ScheduleAnyway", "minDomains": None}
