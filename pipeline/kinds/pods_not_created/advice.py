"""What to tell the reader about pods that the API server refuses to create."""

import re

from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix
from pipeline.model.text import listing, shorten
from pipeline.parse.reporters.controllers import CreationRefused

API_SERVER = "the API server"

_REFUSERS = {
    **dict.fromkeys(("quota_exceeded", "quota_needs_requests", "quota_scope", "quota_unknown"), "ResourceQuota"),
    **dict.fromkeys(("webhook_denied", "webhook_down"), "webhook"),
    "limit_range": "LimitRange",
    "pod_security": "PodSecurity",
    "policy": "admission policy",
    "service_account": "ServiceAccount",
    "priority_class": "PriorityClass",
    "runtime_class": "RuntimeClass",
}
_MISSING = ("service_account", "priority_class", "runtime_class")
_SERVICE = re.compile(r"https://([a-z0-9-]{1,63})\.([a-z0-9-]{1,63})\.svc")
_WEBHOOKS = "validatingwebhookconfigurations,mutatingwebhookconfigurations"
_RETRY = "Its controller may wait 17 minutes before it tries again; a change to the workload makes it try at once."
_ADVICE = {
    "quota_exceeded": "Raise {resources} in the quota {name}, or free some. "
    "A rolling update needs room for its extra pods.",
    "quota_needs_requests": "Set the requests and limits that the message names on every container, "
    "or give the namespace a LimitRange with defaults.",
    "quota_scope": "Give the namespace a ResourceQuota for the pods' priority class, or use another class.",
    "quota_unknown": "The quota's usage has not been counted. Check that kube-controller-manager runs.",
    "limit_range": "Bring the containers' requests and limits within the LimitRange, or widen it.",
    "pod_security": "Change the fields that the message names in the pod template.",
    "security_constraints": "Change the pod's securityContext as the message says, "
    "or let its service account use a {name} that allows it.",
    "policy": "Change the pod template as the policy {name} asks, or have its owner exempt the workload.",
    "webhook_denied": "Change the pod template as the webhook {name} asks, or have its owner exempt the workload.",
    "service_account": "Create the account {name}, or correct serviceAccountName in the pod template.",
    "priority_class": "Create the class {name}, or correct priorityClassName in the pod template.",
    "runtime_class": "Create the class {name}, or correct runtimeClassName in the pod template.",
}
_OTHER_ADVICE = "Correct what the message names in the pod template. A mutating webhook may have put it there."


def refused_by(report: CreationRefused) -> str:
    return " ".join(filter(None, (_REFUSERS.get(report.obstacle), report.name))) or API_SERVER


def summary(report: CreationRefused, who: str, *, is_open: bool) -> str:
    opening = f"Pods of {who} {'cannot' if is_open else 'could not'} be created"
    message = shorten(report.message, 400)
    if report.quota:
        uses = [f"{use.resource} (asked for {use.requested}, used {use.used} of {use.limit})" for use in report.quota]
        return f"{opening}: the quota {report.name} has no room for {listing(uses)}."
    if report.obstacle in _MISSING and "No API token" not in message:
        return f"{opening}: the {refused_by(report)} does not exist."
    if report.obstacle == "webhook_down":
        error = message.partition(f'"{report.name}": ')[2] or message
        return f"{opening}, because the webhook {report.name} does not answer. {report.quote(error)}"
    if report.obstacle == "limit_range":
        return f"{opening}. A LimitRange refuses them. {report.quote(message)}"
    return f"{opening}. {report.quote(message)}"


def fixes(report: CreationRefused) -> list[Fix]:
    return [*_remedies(report), Fix(_RETRY)]


def _remedies(report: CreationRefused) -> list[Fix]:
    obstacle, name, namespace = report.obstacle, report.name, report.workload.namespace
    if obstacle == "webhook_down":
        return _for_webhook(report)
    if obstacle == "service_account" and (name == "default" or "No API token" in report.message):
        return [Fix("kube-controller-manager makes this account and its token. Check that it runs.")]
    resources = listing(use.resource for use in report.quota) or "the limit"
    advice = _ADVICE.get(obstacle, _OTHER_ADVICE).format(name=name, resources=resources)
    if obstacle == "pod_security":
        elsewhere = "If the workload needs those privileges, run it in a namespace that enforces a lower level."
        return [Fix(advice), Fix(elsewhere, kubectl("get", "namespace", namespace, show_labels=True))]
    commands = {
        "ResourceQuota": kubectl("describe", "resourcequota", name, namespace=namespace),
        "LimitRange": kubectl("describe", "limitranges", namespace=namespace),
        "admission policy": kubectl("get", "validatingadmissionpolicies"),
        "webhook": kubectl("get", _WEBHOOKS),
        "ServiceAccount": kubectl("create", "serviceaccount", name, namespace=namespace),
        "PriorityClass": kubectl("get", "priorityclasses"),
        "RuntimeClass": kubectl("get", "runtimeclasses"),
    }
    return [Fix(advice, commands.get(_REFUSERS.get(obstacle, "")))]


def _for_webhook(report: CreationRefused) -> list[Fix]:
    service = _SERVICE.search(report.message)
    show = kubectl("get", "pods,endpointslices", namespace=service[2]) if service else kubectl("get", _WEBHOOKS)
    if "x509" in report.message:
        advice = "Renew the webhook's certificate, and the caBundle in its configuration."
    else:
        behind = f"the service {service[2]}/{service[1]}" if service else "the webhook"
        advice = f"Get the pods behind {behind} running, and reachable from the API server."
    remove = "If it was uninstalled, delete its configuration. Setting failurePolicy to Ignore also lets pods in"
    return [Fix(advice, show), Fix(f"{remove}, but unchecked.", kubectl("get", _WEBHOOKS))]
