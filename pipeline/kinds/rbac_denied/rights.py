"""Which rights a user should have, and the smallest manifest that grants the ones it lacks."""

import re
from collections import defaultdict
from functools import lru_cache
from typing import Any

from pipeline.model.commands import as_yaml, kubectl
from pipeline.model.observations import Right
from pipeline.model.records import Role
from pipeline.state.replicas import SERVICE_ACCOUNT

KUBE_SCHEDULER = "system:kube-scheduler"
_RBAC_GROUP = "rbac.authorization.k8s.io"
_AUTHENTICATION_CONFIGMAP = "extension-apiserver-authentication"

# An API server older than the scheduler has no rule for these, so version skew shows as a 403.
RECENT_RESOURCES = frozenset(
    """resourceclaims resourceslices deviceclasses volumeattachments devicetaintrules podgroups
    compositepodgroups""".split()  # noqa: SIM905
)
# What the roles system:kube-scheduler and system:volume-scheduler, and two Roles in kube-system, have ever granted.
_DEFAULT_RESOURCES = RECENT_RESOURCES | frozenset(
    """bindings configmaps csidrivers csinodes csistoragecapacities endpoints events leasecandidates leases namespaces
    nodes persistentvolumeclaims persistentvolumes poddisruptionbudgets pods podschedulingcontexts replicasets
    replicationcontrollers resourceclasses services statefulsets storageclasses subjectaccessreviews tokenreviews
    workloads""".split()  # noqa: SIM905
)
_LOCKS = ("leases", "endpoints", "configmaps")
_READING = ("get", "list", "watch")
_USUAL_WRITES = {
    **dict.fromkeys(("bindings", "pods/binding", "pods/eviction", "tokenreviews", "subjectaccessreviews"), ("create",)),
    **dict.fromkeys(("pods/status", "pods/finalizers", "podgroups/status"), ("patch", "update")),
    **dict.fromkeys(("persistentvolumes", "persistentvolumeclaims", "resourceclaims/status"), ("patch", "update")),
    **dict.fromkeys(("events", "leasecandidates"), ("create", "patch", "update")),
    "resourceclaims": ("create", "patch", "update", "delete"),
    "pods": ("delete",),
}


def is_authentication_lookup(right: Right) -> bool:
    """It only serves the scheduler's own metrics endpoint."""
    return right.resource == "configmaps" and right.name == _AUTHENTICATION_CONFIGMAP


def has_by_default(user: str | None, right: Right) -> bool:
    if user not in (KUBE_SCHEDULER, None) or right.resource.partition("/")[0] not in _DEFAULT_RESOURCES:
        return False
    if right.resource in _LOCKS and right.name:
        return right.name in ("kube-scheduler", _AUTHENTICATION_CONFIGMAP)
    return True


def is_usual(right: Right) -> bool:
    """Whether kube-scheduler or the descheduler needs it. Any other right lets its holder do more than schedule."""
    if right.resource in _LOCKS:
        return bool(right.namespace) or (right.resource == "leases" and right.verb in _READING)
    is_read = right.verb in _READING and right.resource in _DEFAULT_RESOURCES | {"priorityclasses"}
    return is_read or right.verb in _USUAL_WRITES.get(right.resource, ())


def grants(role: Role, right: Right) -> bool:
    return role.namespace in (None, right.namespace) and any(
        {right.verb, "*"} & set(rule.verbs)
        and {right.group, "*"} & set(rule.groups)
        and {right.resource, "*"} & set(rule.resources)
        and (not rule.names or right.name in rule.names)
        for rule in role.rules
    )


def can_i_command(user: str, right: Right) -> str:
    resource, _, subresource = right.resource.partition("/")
    target = ".".join(filter(None, (resource, right.group))) + (f"/{right.name}" if right.name else "")
    flags = {"subresource": subresource, "all_namespaces": not right.namespace, "as": user}
    return kubectl("auth", "can-i", right.verb, target, namespace=right.namespace, **flags)


@lru_cache(maxsize=256)
def granting_manifest(user: str, rights: tuple[Right, ...]) -> str:
    """One role and binding for the cluster scope, and one for each namespace."""
    needs: defaultdict[str, defaultdict[tuple[str, str, str], set[str]]] = defaultdict(lambda: defaultdict(set))
    for right in rights:
        for need in _with_next_calls(right):
            needs[need.namespace][need.group, need.resource, need.name].add(need.verb)
    documents = []
    for namespace, rules in sorted(needs.items()):
        resources = sorted({resource for _, resource, _ in rules})
        words = [user.rpartition(":")[2], *(resources if len(resources) < 4 else ["scheduling"])]
        role = _metadata(re.sub(r"[^a-z0-9]+", "-", "-".join(words).lower()).strip("-")[:200], namespace)
        listed = [
            {"apiGroups": [group], "resources": [resource]}
            | ({"resourceNames": [name]} if name else {})
            | {"verbs": sorted(verbs)}
            for (group, resource, name), verbs in sorted(rules.items())
        ]
        kind = "Role" if namespace else "ClusterRole"
        documents += [
            {"apiVersion": f"{_RBAC_GROUP}/v1", "kind": kind, "metadata": role, "rules": listed},
            _binding(user, kind, role["name"], dict(role)),
        ]
    return as_yaml(*documents, flow_style=None)


def binding_manifest(user: str, role: Role) -> str:
    name = role.name or ""
    metadata = _metadata(f"{user.rpartition(':')[2]}-as-{name.rpartition(':')[2]}", role.namespace or "")
    document = _binding(user, "Role" if role.namespace else "ClusterRole", name, metadata)
    return as_yaml(document, flow_style=None)


def _with_next_calls(right: Right) -> list[Right]:
    """Granting only the call that was refused would move the error to the call that follows it."""
    group, resource, namespace = right.group, right.resource, right.namespace
    if is_authentication_lookup(right):
        return [Right(verb, group, resource, namespace, right.name) for verb in ("get", "list", "watch")]
    if right.verb in ("list", "watch"):
        return [Right(verb, group, resource, namespace) for verb in ("list", "watch")]
    if resource == "leases" or (resource in _LOCKS and (right.verb != "get" or "schedul" in right.name)):
        # A rule for `create` cannot be limited by name.
        named = [Right(verb, group, resource, namespace, right.name) for verb in ("get", "update")]
        return [*named, Right("create", group, resource, namespace)]
    if resource == "events":
        return [Right(verb, group, resource) for verb in ("create", "patch")]
    # Pods and their claims are in every namespace, not only the one that happened to be refused.
    everywhere = resource.partition("/")[0] in ("pods", "bindings", "persistentvolumeclaims", "resourceclaims")
    return [Right(right.verb, group, resource, "" if everywhere else namespace)]


def _metadata(name: str, namespace: str) -> dict[str, str]:
    return {"name": name} | ({"namespace": namespace} if namespace else {})


def _binding(user: str, role_kind: str, role: str, metadata: dict[str, str]) -> dict[str, Any]:
    if user.startswith(SERVICE_ACCOUNT):
        namespace, _, name = user.removeprefix(SERVICE_ACCOUNT).partition(":")
        subject = {"kind": "ServiceAccount", "name": name, "namespace": namespace}
    else:
        subject = {"apiGroup": _RBAC_GROUP, "kind": "User", "name": user}
    role_ref = {"apiGroup": _RBAC_GROUP, "kind": role_kind, "name": role}
    head = {"apiVersion": f"{_RBAC_GROUP}/v1", "kind": f"{role_kind}Binding", "metadata": metadata}
    return head | {"roleRef": role_ref, "subjects": [subject]}
