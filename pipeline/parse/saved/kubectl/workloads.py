"""The descriptions of controllers and of quotas."""

import re

from pipeline.model.patterns import lazy_pattern
from pipeline.parse.fields import Json
from pipeline.parse.saved.kubectl.fields import Fields, fields_of, shown
from pipeline.parse.saved.kubectl.pods import pod_spec
from pipeline.parse.saved.kubectl.printed import Printed

_COUNT = lazy_pattern(r"(\d{1,9}) ([A-Za-z]{1,20})")
_ROLLING = lazy_pattern(r"(\d{1,9})(%?) max (unavailable|surge)")
_QUOTA_ROW = lazy_pattern(r"^ {0,40}([a-z][\w./-]{0,316}) +(\d[\w.]{0,30}) +(\d[\w.]{0,30}) *$", re.MULTILINE)
_OF_A_DAEMON_SET = {
    "desiredNumberScheduled": "Desired Number of Nodes Scheduled",
    "currentNumberScheduled": "Current Number of Nodes Scheduled",
    "updatedNumberScheduled": "Number of Nodes Scheduled with Up-to-date Pods",
    "numberAvailable": "Number of Nodes Scheduled with Available Pods",
}


def controller_kind(fields: Fields) -> str | None:
    marks = {
        "StrategyType": "Deployment",
        "Update Strategy": "StatefulSet",
        "Desired Number of Nodes Scheduled": "DaemonSet",
        "Schedule": "CronJob",
        "Pods Statuses": "Job",
    }
    kinds = (kind for key, kind in marks.items() if key in fields)
    return next(kinds, "ReplicaSet" if " current / " in fields["Replicas"] else None)


def read_controller(controller: Printed, fields: Fields) -> None:
    template = fields_of(fields["Pod Template"])
    spec, status = _replicas(controller.kind, fields)
    spec |= _strategy(fields)
    spec["template"] = {"metadata": {"labels": template.pairs("Labels")}, "spec": pod_spec(template)}
    # A uid tells an object that exists from a manifest.
    controller.item = {"metadata": fields.metadata() | {"uid": "printed"}, "spec": spec, "status": status}
    # Before 1.30 the template's tolerations were not printed, and a patch that was made from it would drop them.
    is_bare = "Volume Claims" in fields and "<none>" not in fields["Volume Claims"]
    controller.is_whole = "Tolerations" in template and controller.kind != "CronJob" and not is_bare


def _replicas(kind: str, fields: Fields) -> tuple[Json, Json]:
    """The controller's spec and status."""
    counts = {word: int(count) for count, word in _COUNT.findall(fields["Replicas"] + fields["Pods Status"])}
    spec = {"replicas": counts.get("desired"), "suspend": fields.word("Suspend").lower() == "true"}
    status: Json = {"conditions": fields.conditions()}
    match kind:
        case "Deployment":
            status |= {"replicas": counts.get("total"), "availableReplicas": counts.get("available")}
        case "StatefulSet" | "ReplicaSet":
            # The description counts running pods and not ready ones, so it may overstate what is available.
            status |= {"replicas": counts.get("total", counts.get("current")), "readyReplicas": counts.get("Running")}
        case "DaemonSet":
            status |= {name: fields.number(key) for name, key in _OF_A_DAEMON_SET.items()}
        case "Job":
            spec |= {"parallelism": fields.number("Parallelism"), "completions": fields.number("Completions")}
            status |= {word.lower(): int(count) for count, word in _COUNT.findall(fields["Pods Statuses"])}
            has_failed = re.search("BackoffLimitExceeded|DeadlineExceeded", fields["Events"])
            endings = {"Complete": "Completed At" in fields, "Suspended": spec["suspend"], "Failed": has_failed}
            status["conditions"] = [{"type": name, "status": "True"} for name, is_so in endings.items() if is_so]
    return shown(spec), shown(status)


def _strategy(fields: Fields) -> Json:
    rolling = {
        f"max{name.title()}": f"{count}%" if is_share else int(count)
        for count, is_share, name in _ROLLING.findall(fields["RollingUpdateStrategy"])
    }
    return shown(
        {
            "strategy": shown({"type": fields.word("StrategyType"), "rollingUpdate": rolling}),
            "updateStrategy": shown({"type": fields.word("Update Strategy")}),
            "podManagementPolicy": fields.word("Pod Management Policy"),
        }
    )


def read_quota(quota: Printed, fields: Fields) -> None:
    rows = _QUOTA_ROW.findall(fields["Namespace"] + fields["Scopes"])
    spec = {"hard": {name: hard for name, _, hard in rows}, "scopes": fields.word("Scopes")}
    quota.item = {"spec": shown(spec), "status": {"used": {name: used for name, used, _ in rows}}}
    quota.is_whole = True
