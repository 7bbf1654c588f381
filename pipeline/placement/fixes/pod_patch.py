"""The difference between two versions of a pod, as a strategic merge patch for its spec."""

from collections.abc import Sequence

import msgspec

from pipeline.parse.fields import Json
from pipeline.placement.admission import DAEMON_TAINTS, NO_NETWORK_TAINT, UNREADY_TAINTS
from pipeline.placement.fixes.template import Template
from pipeline.placement.objects.nodes import Toleration, read_toleration
from pipeline.placement.objects.pods import REQUIRED, Spread, Waiting, Wishes
from pipeline.placement.objects.quantities import write_quantity
from pipeline.placement.objects.requests import Container, Pairs
from pipeline.placement.objects.selectors import Requirements

_OVERCOMMITTABLE = ("cpu", "memory", "ephemeral-storage")
_USUAL_SECONDS = 300


def spec_patch(before: Waiting, after: Waiting, tolerations: Sequence[Toleration]) -> Json:
    """`tolerations` are those that the patched spec has now. A patch replaces that list as a whole."""
    old, new = before.wishes, after.wishes
    pairs = list(zip(old.demand.containers, new.demand.containers, strict=True))
    added = [each for each in new.tolerations if each not in old.tolerations]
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
        "tolerations": msgspec.to_builtins([*tolerations, *added]) if added else [],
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


def written_tolerations(template: Template) -> Sequence[Toleration]:
    """The pod's tolerations, without those that admission or the DaemonSet controller has added."""
    if template.written:
        return template.written.wishes.tolerations
    made = template.made
    added = {Toleration(name, "Exists", "", "NoSchedule") for name in made.pod.requests if "/" in name}
    if made.pod.belongs_to_node:
        added |= {Toleration(key, "Exists", "", "NoExecute") for key in UNREADY_TAINTS}
        added |= {Toleration(key, "Exists", "", "NoSchedule") for key in (*DAEMON_TAINTS, NO_NETWORK_TAINT)}
    if template.runtime:
        added |= set(map(read_toleration, template.runtime.tolerations))
    # The time is the API server's setting. It gives both taints the same one, unless the pod tolerates one already.
    times = [each.seconds for each in made.wishes.tolerations if each.key in UNREADY_TAINTS]
    seconds = times[0] if len(times) == len(UNREADY_TAINTS) and times[0] and len(set(times)) == 1 else _USUAL_SECONDS
    added |= {Toleration(key, "Exists", "", "NoExecute", seconds) for key in UNREADY_TAINTS}
    return [each for each in made.wishes.tolerations if each not in added]


def _container(old: Container, new: Container) -> Json:
    freed = dict.fromkeys(port.container_port for port in old.ports if port not in new.ports)
    parts = {
        "resources": _resources(old.requests, new.requests),
        "ports": [{"containerPort": number, "hostPort": None, "hostIP": None} for number in freed],
    }
    return {"name": old.name} | {field: value for field, value in parts.items() if value}


def _resources(old: Pairs, new: Pairs) -> Json:
    requests = {name: write_quantity(name, amount) for name, amount in new if (name, amount) not in old}
    # The limit must equal the request, for any resource that cannot be overcommitted.
    limits = {name: amount for name, amount in requests.items() if name not in _OVERCOMMITTABLE}
    return {field: value for field, value in (("requests", requests), ("limits", limits)) if value}


def _spread(old: Spread, wishes: Wishes) -> Json:
    if new := next((each for each in wishes.spread if each.topology_key == old.topology_key), None):
        skew = {"maxSkew": new.max_skew} if new.max_skew != old.max_skew else {}
        policy = {"nodeTaintsPolicy": "Honor"} if new.honours_taints != old.honours_taints else {}
        return {"topologyKey": old.topology_key, **skew, **policy}
    return {"topologyKey": old.topology_key, "whenUnsatisfiable": "ScheduleAnyway", "minDomains": None}
