"""The log lines in which cluster-autoscaler and Karpenter say that they add a node, or why they do not."""

import re
from functools import partial

from pipeline.model.observations import Meaning
from pipeline.model.patterns import lazy_pattern
from pipeline.model.workloads import PodRef
from pipeline.parse.reporters import autoscalers
from pipeline.parse.reporters.autoscalers import CLUSTER_AUTOSCALER, KARPENTER, NodeAdded, ScaleUpRefused, group_name
from pipeline.parse.reporters.reports import LineReaders, one_line, quoted

# Karpenter logs JSON, or in its older console form: time, level, logger, message and JSON, between tabs.
_KARPENTER_FIELD = r"""["\s](?:{})["=]:? ?(?:\{{"name": ?)?"((?:[^"\\]++|\\.)*+)\""""
_ERROR = lazy_pattern(_KARPENTER_FIELD.format("error"))
_POD = lazy_pattern(_KARPENTER_FIELD.format("[pP]od") + r'(?:, ?"namespace": ?"([\w-]{1,63})")?')
_CLAIM = lazy_pattern(_KARPENTER_FIELD.format("NodeClaim|nodeclaim|machine"))
_NODE_POOL = lazy_pattern(_KARPENTER_FIELD.format("NodePool|nodepool|provisioner"))


class GroupUnsuited(Meaning, frozen=True):
    """cluster-autoscaler's log: a new node of one group would not take the pod. Another group still may."""

    pod: PodRef
    pool: str
    message: str


class NoGroupLeft(Meaning, frozen=True):
    """cluster-autoscaler's log: it has tried every group, and will grow none."""


class GroupFull(Meaning, frozen=True):
    """cluster-autoscaler's log: a group is left out because it is at its maximum. Another group may still grow."""

    pool: str


def read_autoscaler_log(line: str) -> list[Meaning] | None:
    """None unless it is a line of an autoscaler's log that says something about adding nodes."""
    found = _OF_CLUSTER_AUTOSCALER.read(one_line(line)) if _OF_CLUSTER_AUTOSCALER.may_match(line) else None
    return found or _OF_KARPENTER.read(line[:8_000])


def _failure(found: re.Match[str]) -> ScaleUpRefused:
    return autoscalers.group_failure(found.string[found.start() :])


def _unsuited(found: re.Match[str]) -> list[Meaning]:
    return [GroupUnsuited(PodRef(found[1], found[2]), group_name(found[3]), quoted(found[4].partition("; ")[0]))]


def _refused(found: re.Match[str]) -> list[Meaning]:
    error = _field(_ERROR, found.string) or _unescaped(found[1] or "")
    return autoscalers.read_karpenter_refusal(_logged_pod(found.string), error)


def _launch_failed(found: re.Match[str]) -> list[Meaning] | None:
    error = _field(_ERROR, found.string) or found[1]
    return [autoscalers.launch_failure(KARPENTER, one_line(error), pools=_pools(found))] if error else None


def _no_pool(cause: autoscalers.Cause, found: re.Match[str]) -> list[Meaning]:
    message = quoted(one_line(f"{found[0]}: {_field(_ERROR, found.string)}".rstrip(": ")))
    return [ScaleUpRefused(KARPENTER, cause, message, pools=_pools(found))]


# fmt: off
_OF_CLUSTER_AUTOSCALER = LineReaders(
    (r"Skipping node group \S+ (?:- max size reached|\S+ quota exceeded)",
     lambda found: [GroupFull(pool) for pool in _failure(found).pools]),
    (r"Failed adding \d+ nodes .{0,40}to group |Scale-up (?:timed out for node|failed for) group "
     r"|Disabling scale-up for node group |Node group \S+ is not ready for scaleup|Failed to scale up: "
     r"|[mM]ax total nodes in cluster reached", lambda found: [_failure(found)]),
    (r"Scale up in group (\S+) finished successfully|Scale-up: setting group (\S+) size to",
     lambda found: [NodeAdded(CLUSTER_AUTOSCALER, (group_name(found[1] or found[2]),))]),
    (r"Pod (?:([\w-]{1,63})/)?([\w.-]{1,253}) can't be scheduled on (\S+), predicate (?:checking error|failed): (.*)",
     _unsuited),
    (r"No expansion options$", lambda _: [NoGroupLeft()]),
)
_OF_KARPENTER = LineReaders(
    (r"[cC]ould not schedule pod(?:, ((?:[^\"\\\t]++|\\.|\"(?![,}]\"| \w+=|$))*+))?", _refused),
    (r"(?:failed )?launching (?:nodeclaim|machine|node)\b(?:, ([^\t\"]{1,2000}))?", _launch_failed),
    (r"(?:launched|registered|initialized) (?:nodeclaim|machine)\b",
     lambda found: [NodeAdded(KARPENTER, _pools(found))]),
    (r"no (?:dynamic )?(?:nodepools|provisioners) found", partial(_no_pool, "no_matching_pool")),
    (r"ignoring nodepool, not ready", partial(_no_pool, "launch_failed")),
)
# fmt: on


def _pools(found: re.Match[str]) -> tuple[str, ...]:
    pool = _field(_NODE_POOL, found.string)
    return (pool,) if pool else autoscalers.pool_of_claim(_field(_CLAIM, found.string))


def _field(pattern: re.Pattern[str], line: str) -> str:
    return _unescaped(found[1]) if (found := pattern.search(line)) else ""


def _unescaped(text: str) -> str:
    return re.sub(r"\\+([\"\\])", r"\1", text)


def _logged_pod(line: str) -> PodRef | None:
    found = _POD.search(line)
    if not found:
        return None
    namespace, _, name = found[1].rpartition("/")
    return PodRef(namespace or found[2], name)
