"""Nodes, their taints, and the tolerations that match them."""

import re
from functools import lru_cache

import orjson
from msgspec import Struct

from pipeline.parse.fields import Json, mapping, mappings
from pipeline.placement.objects.fields import Labels, labels_of, shared, shared_dict, word, words
from pipeline.placement.objects.quantities import Amounts, amounts_of, as_scheduled
from pipeline.placement.objects.selectors import compares

HOSTNAME = "kubernetes.io/hostname"
UNREACHABLE = "node.kubernetes.io/unreachable"
# Taints that an autoscaler sets on a node that it is about to remove.
LEAVING_TAINTS = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption")

_MINOR_VERSION = re.compile(r"v?1\.([0-9]{1,3})\b")


class Taint(Struct, frozen=True, gc=False):
    key: str
    value: str
    effect: str

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


class Toleration(Struct, frozen=True, gc=False, omit_defaults=True, rename={"seconds": "tolerationSeconds"}):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            return compares(taint.value, self.operator, self.value)
        return self.operator == "Exists" or self.value == taint.value


class CandidateNode(Struct, frozen=True, gc=False):
    name: str
    labels: Labels
    # Only the taints that keep pods off are kept.
    taints: tuple[Taint, ...]
    cordoned: bool
    allocatable: Amounts
    # What its kubelet declares that it can do, and the kubelet's minor version, which is 0 if unknown.
    features: tuple[str, ...] = ()
    minor: int = 0
    # A new node is one that a fix would add. It is taken to have the drivers, devices and features that the pod needs.
    is_new: bool = False


def is_unreachable(node: CandidateNode | None) -> bool:
    return node is not None and any(taint.key == UNREACHABLE for taint in node.taints)


def read_node(item: Json) -> CandidateNode:
    metadata, spec, status = mapping(item, "metadata"), mapping(item, "spec"), mapping(item, "status")
    amounts = amounts_of(status.get("allocatable") or status.get("capacity"))
    version = _MINOR_VERSION.match(word(mapping(status, "nodeInfo").get("kubeletVersion")))
    return CandidateNode(
        name=word(metadata.get("name")),
        labels=labels_of(metadata.get("labels")),
        taints=read_taints(spec.get("taints")),
        cordoned=spec.get("unschedulable") is True,
        allocatable=shared_dict(tuple((name, as_scheduled(name, amount)) for name, amount in amounts.items())),
        features=shared(words(status.get("declaredFeatures"))),
        minor=int(version[1]) if version else 0,
    )


def read_taints(value: object) -> tuple[Taint, ...]:
    """The taints of a node or a device that keep pods off."""
    barring = [taint for taint in mappings(value) if taint.get("effect") in ("NoSchedule", "NoExecute")]
    return tuple(Taint(word(taint.get("key")), word(taint.get("value")), word(taint["effect"])) for taint in barring)


def read_toleration(item: Json) -> Toleration:
    seconds = item.get("tolerationSeconds")
    key, operator, value, effect = (word(item.get(field)) for field in ("key", "operator", "value", "effect"))
    return Toleration(key, operator, value, effect, seconds if isinstance(seconds, int) else None)


def read_tolerations(value: object) -> tuple[Toleration, ...]:
    """Nearly all pods have one of a few lists, so each is read once."""
    try:
        return _read_tolerations(orjson.dumps(value))
    except orjson.JSONEncodeError:
        return tuple(map(read_toleration, mappings(value)))


@lru_cache(maxsize=1024)
def _read_tolerations(text: bytes) -> tuple[Toleration, ...]:
    return tuple(map(read_toleration, mappings(orjson.loads(text))))
