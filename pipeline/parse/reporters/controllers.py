"""Why the API server refused to create a controller's pod: FailedCreate events and ReplicaFailure conditions.

The wordings are those of the admission plugins, in k8s.io/apiserver and plugin/pkg/admission.
"""

import re
from typing import Literal

from msgspec import Struct

from pipeline.model.observations import Meaning
from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import Event
from pipeline.model.text import as_name
from pipeline.model.workloads import PodRef, Workload, workload_of
from pipeline.parse.reporters.reports import EventReader, Report, one_line, quoted

_OfQuota = Literal["quota_exceeded", "quota_needs_requests", "quota_scope", "quota_unknown"]
_OfAdmission = Literal["pod_security", "security_constraints", "policy", "webhook_denied", "webhook_down"]
_OfReference = Literal["service_account", "priority_class", "runtime_class"]
Obstacle = Literal[_OfQuota, "limit_range", _OfAdmission, _OfReference, "invalid", "other"]


class QuotaUse(Struct, frozen=True):
    resource: str
    requested: str
    used: str
    limit: str


class CreationRefused(Report, frozen=True):
    workload: Workload
    obstacle: Obstacle
    # The name of the quota, level, policy, webhook, account or class, where the message gives it.
    name: str | None
    message: str
    quota: tuple[QuotaUse, ...] = ()


class CreationEnded(Meaning, frozen=True):
    """The controller that was refused is gone, or wants no more pods."""

    workload: Workload


_NAME = r"[\w.:-]{1,253}"
# The wording that comes first in the message counts, since a webhook or a policy may go on to say anything.
_WORDINGS: list[tuple[Obstacle, re.Pattern[str]]] = [
    ("webhook_down", lazy_pattern(rf'failed calling (?:admission )?webhook "({_NAME})"')),
    ("webhook_denied", lazy_pattern(rf'admission webhook "({_NAME})" (?:denied|does not support)')),
    ("policy", lazy_pattern(rf"[pP]olicy ['\"]({_NAME})['\"] (?:with binding \S+ )?denied request")),
    ("quota_exceeded", lazy_pattern(rf"[eE]xceeded quota: ({_NAME}), requested")),
    ("quota_needs_requests", lazy_pattern(rf"[fF]ailed quota: ({_NAME}): ")),
    ("quota_scope", lazy_pattern(r"insufficient quota to (?:match these scopes|consume)()")),
    ("quota_unknown", lazy_pattern(rf"status unknown for quota: ({_NAME})")),
    ("limit_range", lazy_pattern(r"(?:m(?:in|ax)imum \S+ usage|max limit to request ratio) per \w+ is ()")),
    ("pod_security", lazy_pattern(rf'violates PodSecurity "({_NAME})"')),
    ("security_constraints", lazy_pattern(r"unable to validate against any (security context constraint)")),
    ("security_constraints", lazy_pattern(r"(PodSecurityPolicy): unable to admit pod")),
    ("security_constraints", lazy_pattern(r"(?:against any|no providers available to validate) (pod \w+(?: policy)?)")),
    ("service_account", lazy_pattern(rf'service ?account (?:{_NAME}/|")({_NAME}?)(?:: |" not found| was not found)')),
    ("service_account", lazy_pattern(rf'No API token found for service account "({_NAME})"')),
    ("priority_class", lazy_pattern(rf"no PriorityClass with name ({_NAME}) was found")),
    ("runtime_class", lazy_pattern(rf'RuntimeClass "({_NAME})" not found')),
    ("invalid", lazy_pattern(r'(?:Pod|PersistentVolumeClaim|Job\S*) "[^"]{0,253}" is invalid: ()')),
]
# These errors pass by themselves, or mean that the pod is no longer wanted.
_HARMLESS = lazy_pattern(
    r"because it is being terminated|\" already exists$|the object has been modified|namespaces \"\S+\" not found"
)
_CONTROLLER_WORDS = lazy_pattern(r"Error creating(?: job)?: |[cC]reate (?:Pod|Claim) \S+ .{0,600}?failed error: ")
_FORBIDDEN = lazy_pattern(r'[\w.]{1,60} "([^"]{0,253})" is forbidden: |[\w.]{1,60} is forbidden: ')
_STATEFUL_SET = lazy_pattern(r"in StatefulSet (\S+) failed")
_KINDS = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "CronJob")
_CONTROLLED_KINDS = {f"{kind.removesuffix('Controller').lower()}-controller": kind for kind in _KINDS}
_QUOTA_FIGURES = lazy_pattern(r"requested: (\S+), used: (\S+), limited: (\S+)")


def read_failed_create(kind: str | None, controller: PodRef, message: str) -> list[Meaning] | None:
    """None if the message is not about a refusal, such as when the API server did not answer."""
    text = one_line(message)
    stateful_set = _STATEFUL_SET.search(text)
    if opening := _CONTROLLER_WORDS.match(text):
        text = text[opening.end() :]
    forbidden = _FORBIDDEN.match(text)
    reason = text[forbidden.end() :] if forbidden else text
    matches = [(found.start(), obstacle, found) for obstacle, wording in _WORDINGS if (found := wording.search(reason))]
    obstacle: Obstacle = "other"
    name = None
    if matches:
        _, obstacle, found = min(matches, key=lambda match: match[0])
        name = found[1] or None
    elif _HARMLESS.search(reason):
        return []
    elif not forbidden:
        return None

    if controller.name:
        workload = workload_of(controller.namespace, None, kind or "ReplicaSet", controller.name)
        if kind is None and workload.kind == "ReplicaSet":
            workload = Workload(controller.namespace, controller.name)
    elif stateful_set:
        workload = Workload(controller.namespace, stateful_set[1], "StatefulSet")
    else:
        workload = _owner_of(controller.namespace, forbidden[1] if forbidden else None)
    quota = _quota_use(reason) if obstacle == "quota_exceeded" else ()
    return [CreationRefused(workload, obstacle, name, quoted(reason), quota)]


def _failed_create(event: Event) -> list[Meaning] | None:
    return read_failed_create(event.kind or _CONTROLLED_KINDS.get(event.reporter or ""), event.ref, event.message)


EVENTS: dict[str, EventReader] = {"FailedCreate": _failed_create}


def _owner_of(namespace: str | None, pod: str | None) -> Workload:
    """Some plugins refuse a pod before its name is generated, and so give only the prefix."""
    if not pod:
        return Workload(namespace, None)
    return workload_of(namespace, f"{pod}bbbbb" if pod.endswith("-") else pod)


def _quota_use(reason: str) -> tuple[QuotaUse, ...]:
    figures = _QUOTA_FIGURES.search(reason)
    if not figures:
        return ()
    requested, used, limits = map(_amounts, figures.groups())
    return tuple(QuotaUse(name, asked, used.get(name, "?"), limits.get(name, "?")) for name, asked in requested.items())


def _amounts(text: str) -> dict[str, str]:
    pairs = (pair.partition("=") for pair in text.rstrip(".\"'").split(",")[:20])
    return {as_name(name): as_name(amount) for name, _, amount in pairs if amount}
