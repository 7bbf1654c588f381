"""When two clusters have the same problem. The name is specific, and free of all that differs between clusters."""

import re

from pipeline.model.finding import Finding
from pipeline.model.ids import fingerprint

_LONGEST_NAME = 120
_PARTICULARS = re.compile(r"0x[0-9a-f]+|\b[0-9a-f-]{16,}\b|\b\d[\d.:TZ-]*")


def problem_of(finding: Finding) -> str | None:
    """None if there is no telling, or no problem."""
    what = _what_is_affected(finding)
    if what is None:
        return None
    name = f"{finding.kind}/{finding.cause} {what}".rstrip()
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 10]}…{fingerprint(name, 4)}"


def _what_is_affected(finding: Finding) -> str | None:
    facts, subject = finding.facts, finding.subject
    match finding.kind, finding.cause:
        case ("rbac_denied", "startup_race" | "undetermined") | ("alert_overflow", _):
            return None
        case "rbac_denied", "missing_permission":
            # An informer that may not list never gets as far as to watch, so verbs say little.
            resources = {".".join(filter(None, (right["resource"], right["group"]))) for right in facts["denied"]}
            return f"{facts['user']} {','.join(sorted(resources))}"
        case (("apiserver_unreachable" | "telemetry_gap" | "auth_failed" | "scheduler_cache"), _):
            return ""
        case "api_missing", _:
            return ",".join(facts["types"])
        case ("scheduler_crash", _) | ("scheduler_config", "invalid"):
            return _PARTICULARS.sub("#", facts["error"])
        case "scheduler_config", _:
            return str(facts["intended"])
        case _:
            return subject.name and "/".join(filter(None, (subject.namespace, subject.name)))
