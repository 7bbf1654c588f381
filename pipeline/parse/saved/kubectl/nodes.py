"""The description of a node, with the pods that it lists, and a row of `kubectl get nodes`."""

import re
from collections.abc import Iterator

from pipeline.model.patterns import lazy_pattern
from pipeline.parse.fields import Json, count_of
from pipeline.parse.saved.event_rows import AGE, seconds_of
from pipeline.parse.saved.kubectl.fields import TIMESTAMP, Fields, amounts, listed, shown, timestamp
from pipeline.parse.saved.kubectl.printed import Printed

# These keys of a node's item are for the assembly, and are no fields of a Node.
RENEWED, DEVICES_IN_USE = "leaseRenewed", "devicesInUse"
_TAINT = lazy_pattern(r"\s*([\w./-]{1,317})(?:=([\w.-]{0,63}))?:(\w*No\w+)")
_CONDITION = lazy_pattern(
    rf"(?<!\S)(\w{{1,80}})\s{{1,80}}(True|False|Unknown)\s{{1,80}}({TIMESTAMP})\s{{1,80}}({TIMESTAMP})"
    r"[ \t]{0,80}(\w{0,80})[ \t]{0,80}(.{0,600})"
)
_SHARE = r"\s{1,80}(\d[\w.]{0,30}) \(-?\d{1,20}%\)"
_POD = lazy_pattern(rf"(?<!\S)([a-z0-9-]{{1,63}})\s{{1,300}}([a-z0-9.-]{{1,253}}){_SHARE * 4}(?:[ \t]{{1,80}}({AGE}))?")
_DEVICE_IN_USE = lazy_pattern(r"(?<!\S)([\w.-]{1,253}/[\w.-]{1,63})\s{1,80}(\d{1,9})\s")
_VERSION = lazy_pattern(r"Kubelet Version:[ \t]+(\S+)")
_ROW = lazy_pattern(
    r"(?<!\S)(?P<name>[a-z0-9][a-z0-9.-]{0,252})[ \t]{1,300}(?P<status>Ready|NotReady|Unknown)"
    rf"(?P<cordon>,SchedulingDisabled)?[ \t]{{1,80}}(?P<roles>\S{{1,300}})[ \t]{{1,80}}(?P<age>{AGE})"
    r"(?:[ \t]{1,80}(?P<version>v1\.\d\S{0,80})|(?=[ \t]{0,80}$|[ \t]{1,80}\S+=))",
    re.MULTILINE,
)
_LABELS = lazy_pattern(r"(?<!\S)\S{0,4000}kubernetes\.io/hostname=\S*")


def read_node(node: Printed, fields: Fields) -> None:
    taints = [
        {"key": key, "value": value or "", "effect": effect}
        for key, value, effect in map(re.Match.groups, listed(fields["Taints"], _TAINT))
    ]
    conditions = [
        {"type": name, "status": status, "reason": reason, "message": message.strip()}
        | shown({"lastHeartbeatTime": timestamp(heard), "lastTransitionTime": timestamp(changed)})
        for name, status, heard, changed, reason, message in _CONDITION.findall(fields["Conditions"])
    ]
    version = _VERSION.search(fields["System Info"])
    status = {
        "conditions": conditions,
        "capacity": amounts(fields["Capacity"]),
        "allocatable": amounts(fields["Allocatable"]),
        "nodeInfo": version and {"kubeletVersion": version[1]},
    }
    spec: Json = {"taints": taints} if "Taints" in fields else {}
    spec |= {"unschedulable": fields.word("Unschedulable") == "true"} if "Unschedulable" in fields else {}
    node.item = {"metadata": fields.metadata(), "spec": spec, "status": shown(status)}
    node.item[RENEWED] = timestamp(fields["Lease"].partition("RenewTime:")[2])
    node.item[DEVICES_IN_USE] = {name: count_of(n) for name, n in _DEVICE_IN_USE.findall(fields["Allocated resources"])}
    node.is_whole = "Taints" in fields


def pods_on(node: Printed, fields: Fields) -> Iterator[Printed]:
    """The table has each pod's whole request, with its sidecars and its overhead."""
    for namespace, name, cpu, _, memory, _, age in _POD.findall(fields["Non-terminated Pods"]):
        # A pod with no tolerations would make every taint of its node look new.
        spec = {"nodeName": node.name, "resources": {"requests": {"cpu": cpu, "memory": memory}}}
        item = {"spec": spec | {"tolerations": [{"operator": "Exists"}]}}
        yield Printed("Pod", node.source, node.line, namespace, name, item, seconds_of(age), "bound", True, True)


def node_rows(text: str) -> Iterator[tuple[int, str, Json, float | None]]:
    """Each row's offset, name, fields and age. Its taints are those that its status and its role imply."""
    for row in _ROW.finditer(text) if "Ready" in text else ():
        keys = ["node.kubernetes.io/not-ready"] * (row["status"] != "Ready")
        keys += ["node.kubernetes.io/unschedulable"] * bool(row["cordon"])
        keys += ["node-role.kubernetes.io/control-plane"] * bool(re.search("control-plane|master", row["roles"]))
        labels = _LABELS.search(text[row.end() : row.end() + 8_000].partition("\n")[0])
        item = {
            "metadata": shown({"labels": labels and dict(pair.partition("=")[::2] for pair in labels[0].split(","))}),
            "spec": {
                "unschedulable": bool(row["cordon"]),
                "taints": [{"key": key, "effect": "NoSchedule"} for key in keys],
            },
            # NotReady stands for both False and Unknown, and only False can be a node that is joining.
            "status": {"conditions": [{"type": "Ready", "status": "True" if row["status"] == "Ready" else "Unknown"}]},
        }
        yield row.start(), row["name"], item, seconds_of(row["age"])
