"""The description of a pod, and of a workload's pod template."""

import re
from collections.abc import Iterator

from pipeline.model.patterns import lazy_pattern
from pipeline.model.times import UNDATED_NOW, UndatedTime
from pipeline.parse.fields import Json
from pipeline.parse.saved.event_rows import AGE, seconds_of
from pipeline.parse.saved.kubectl.fields import Fields, amounts, listed, shown
from pipeline.parse.saved.kubectl.printed import PodState, Printed

_CONTAINER = lazy_pattern(r"(?<!\S)([a-z0-9][a-z0-9-]{0,62}):\s{1,80}(?:Container ID:[ \t]{0,80}\S*\s{1,80})?Image:")
_PORTS = lazy_pattern(r"(?<!\S)(Host )?Ports?:[ \t]+(\d.{0,2000})")
_PORT = lazy_pattern(r"(\d{1,5})/(TCP|UDP|SCTP)")
_VOLUME = lazy_pattern(
    r"(?<!\S)(?:([a-z0-9][a-z0-9-]{0,62}):\s{1,80}Type:\s{1,80}EphemeralVolume|ClaimName:\s{1,80}([a-z0-9][a-z0-9.-]{0,252}))"
)
_TOLERATION = lazy_pattern(
    r"\s*(?![A-Z][\w -]{0,40}:\s|\.\.\.)(?=[\w:])(?:op=Exists|(?P<key>[\w./-]{0,317})(?:=(?P<value>[\w.-]{0,63}))?"
    r"(?::(?P<effect>\w*No\w+))?(?: op=Exists)?)(?: for (?P<seconds>\d{1,10})s)?(?!\S)"
)
_SPREAD = lazy_pattern(
    r"(?<!\S)([\w./-]{1,317}):DoNotSchedule when max skew (\d{1,6}) is exceeded(?: for selector (\S{1,2000}))?"
)
_GATE = lazy_pattern(r"\s+([a-z][\w./-]{1,317})(?!\S)")
_TERMINATING = lazy_pattern(rf"\s*Terminating \((?:lasts ({AGE}))?")


def read_pod(pod: Printed, fields: Fields) -> None:
    metadata, spec, node = fields.metadata(), pod_spec(fields), fields.word("Node").partition("/")[0]
    if terminating := _TERMINATING.match(fields["Status"]):
        metadata["deletionTimestamp"] = UndatedTime(UNDATED_NOW - (seconds_of(terminating[1]) or 0.0))
    status = {
        "phase": "Running" if terminating else fields.word("Status"),
        "startTime": fields.time("Start Time"),
        "nominatedNodeName": fields.word("NominatedNodeName"),
        "conditions": [each for each in fields.conditions() if each["type"] == "Ready"],
    }
    pod.item = {"metadata": metadata, "spec": spec | shown({"nodeName": node}), "status": shown(status)}
    pod.is_whole = "containers" in spec and "Tolerations" in fields
    pod.pod_state = "bound" if node else _state(fields)


def _state(fields: Fields) -> PodState | None:
    scheduled = next((each["status"] for each in fields.conditions() if each["type"] == "PodScheduled"), None)
    if "SchedulingGates" in fields or "SchedulingGated" in fields["Reason"] + fields["Status"]:
        return "gated"
    if scheduled:
        return "bound" if scheduled == "True" else "refused"
    has_nothing = all(fields[key].split()[:1] == ["<none>"] for key in ("Node", "Events"))
    return "waiting" if has_nothing and fields.word("Status") == "Pending" else None


def pod_spec(fields: Fields) -> Json:
    spec = {
        "priority": fields.number("Priority"),
        "priorityClassName": fields.word("Priority Class Name"),
        "runtimeClassName": fields.word("Runtime Class Name"),
        "resources": _resources(fields["Resources"]),
        "initContainers": list(_containers(fields["Init Containers"])),
        "containers": list(_containers(fields["Containers"])),
        "volumes": [
            {"name": name, "ephemeral": {"volumeClaimTemplate": {}}}
            if name
            else {"name": claim, "persistentVolumeClaim": {"claimName": claim}}
            for name, claim in _VOLUME.findall(fields["Volumes"])
        ],
        "nodeSelector": fields.pairs("Node-Selectors"),
        "topologySpreadConstraints": [
            _spread(*each) for each in _SPREAD.findall(fields["Topology Spread Constraints"])
        ],
        "schedulingGates": [{"name": gate[1]} for gate in listed(fields["SchedulingGates"], _GATE)],
    }
    # The list is kept even if it is empty, since a pod from a node's table is taken to tolerate everything.
    tolerations = list(map(_toleration, listed(fields["Tolerations"].partition("\n\n")[0], _TOLERATION)))
    return shown(spec) | ({"tolerations": tolerations} if "Tolerations" in fields else {})


def _containers(text: str) -> Iterator[Json]:
    _, *parts = _CONTAINER.split(text)
    for name, part in zip(parts[::2], parts[1::2], strict=True):
        # A variable can have any name and value.
        part = part.partition("Environment")[0]
        ports = {bool(host): _PORT.findall(words) for host, words in reversed(_PORTS.findall(part))}
        both = zip(ports.get(False, []), ports.get(True, []), strict=False)
        on_host = [
            {"containerPort": int(own), "hostPort": int(host), "protocol": kind} for (own, kind), (host, _) in both
        ]
        yield shown({"name": name, "resources": _resources(part), "ports": on_host})


def _resources(text: str) -> Json:
    return shown(
        {key.lower(): amounts(text.rpartition(f"{key}:")[2]) for key in ("Limits", "Requests") if f"{key}:" in text}
    )


def _toleration(found: re.Match[str]) -> Json:
    """Before 1.18, kubectl did not print `op=Exists`."""
    seconds = found["seconds"] and int(found["seconds"])
    operator = "Equal" if found["value"] else "Exists"
    fields = {"key": found["key"], "operator": operator, "value": found["value"], "effect": found["effect"]}
    return shown(fields | {"tolerationSeconds": seconds})


def _spread(key: str, skew: str, selector: str) -> Json:
    """The API server has already put the values of matchLabelKeys in the selector, as `KEY in (VALUE)`."""
    labels = dict(pair.split("=", 1) for pair in selector.split(",") if "=" in pair)
    return {"topologyKey": key, "maxSkew": int(skew), "labelSelector": {"matchLabels": labels}}
