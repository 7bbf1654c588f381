"""What to tell the reader about a run of 403s."""

from typing import NamedTuple

from pipeline.kinds.rbac_denied import MISSING_PERMISSION, STARTUP_RACE, WRONG_IDENTITY, DeniedCall, RbacFacts, rights
from pipeline.kinds.rbac_denied.rights import KUBE_SCHEDULER, RECENT_RESOURCES
from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix
from pipeline.model.kinds import Advice, CauseSpec
from pipeline.model.observations import Right
from pipeline.model.records import Role
from pipeline.model.text import listing
from pipeline.model.times import describe_duration
from pipeline.state.replicas import SERVICE_ACCOUNT


class DenialReport(NamedTuple):
    user: str | None
    rights: list[Right]
    span: float
    has_gap: bool
    has_ended: bool
    # The API server's answer to a SubjectAccessReview is behind the verdict.
    was_asked: bool
    is_confirmed: bool
    stops_scheduling: bool
    # One from the input that grants all the denied rights.
    role: Role | None

    @property
    def who(self) -> str:
        return self.user or "The scheduler"

    @property
    def resources(self) -> str:
        return listing(dict.fromkeys(f"{right.resource}.{right.group}".rstrip(".") for right in self.rights))

    @property
    def how_long(self) -> str:
        if self.has_gap:
            return " on separate occasions"
        return f" for {describe_duration(self.span)}" if self.span >= 1 else ""

    @property
    def check(self) -> Fix:
        command = rights.can_i_command(self.user or KUBE_SCHEDULER, self.rights[0])
        return Fix("Ask the API server whether the right is there now.", command=command)


def _startup_race(report: DenialReport) -> tuple[str, list[Fix]]:
    opening = f"{report.who} was refused {report.resources}{report.how_long or ' for a moment'}"
    why = "An API server that has just started refuses everyone until it has loaded its roles"
    if report.is_confirmed:
        proof = "and the API server now allows that" if report.was_asked else "then went on working"
        summary = f"{opening}, {proof}. This is the start-up race, and nothing needs doing."
        return summary, [Fix(f"Nothing needs doing. {why}, and the scheduler retries by itself.")]
    source = f"the role {report.role.name} grants" if report.role else "it has by default"
    summary = (
        f"{opening}, rights that {source}. That is most likely the start-up race, which needs nothing done; "
        "denials that go on for 30 s would mean a missing permission."
    )
    return summary, [Fix(f"Nothing needs doing if the errors have stopped. {why}."), report.check]


def _missing_permission(report: DenialReport) -> tuple[str, list[Fix]]:
    verbs = listing(dict.fromkeys(right.verb for right in report.rights))
    summary = f"{report.who} {'was not allowed to' if report.has_ended else 'may not'} {verbs} {report.resources}"
    if report.stops_scheduling:
        summary += f", so it {'could not' if report.has_ended else 'cannot'} schedule"
    if report.was_asked:
        summary += ". The API server confirmed that when asked, so this is no start-up race."
    elif report.is_confirmed:
        summary += f". The denials went on{report.how_long}, so this is no start-up race."
    else:
        summary += ". The denials single this out, unlike a start-up race; `kubectl auth can-i` would settle it."
    fixes = _grants(report)
    if report.user == KUBE_SCHEDULER and len({right.resource for right in report.rights} & RECENT_RESOURCES) > 1:
        skew = "Only newer schedulers read these. If the API server is older than the scheduler, match their versions."
        fixes.insert(0, Fix(skew, kubectl("version")))
    return summary, [*fixes, report.check]


def _wrong_identity(report: DenialReport) -> tuple[str, list[Fix]]:
    refused = f"and {'was' if report.has_ended else 'is'} refused {report.resources}"
    kubeconfig = kubectl("auth", "whoami", kubeconfig="/etc/kubernetes/scheduler.conf")
    if report.user == "system:anonymous":
        summary = f"The scheduler reaches the API server with no credentials, as system:anonymous, {refused}."
        repair = f"Give the kubeconfig that the scheduler runs with a client certificate for CN={KUBE_SCHEDULER}."
        return summary, [Fix(f"{repair} Grant nothing to system:anonymous.", command=kubeconfig)]
    if (report.user or "").startswith(SERVICE_ACCOUNT):
        summary = f"The scheduler runs as its namespace's default account, {report.user}, {refused}."
        repair = "Set serviceAccountName in the scheduler's pod to the account that its roles are bound to."
        return f"{summary} Its pod spec would show whether that is meant.", [Fix(repair), report.check]
    summary = f"The scheduler signs in as {report.user}, not {KUBE_SCHEDULER}, {refused}."
    if not report.is_confirmed:
        summary += " If that name is meant, it lacks its role bindings instead."
    repair = f"Point the scheduler at its own kubeconfig, whose client certificate has CN={KUBE_SCHEDULER}."
    return summary, [Fix(repair, command=kubeconfig), *([] if report.is_confirmed else _grants(report))]


def _undetermined(report: DenialReport) -> tuple[str, list[Fix]]:
    summary = (
        f"{report.who} was refused {report.resources}{report.how_long}. "
        "That is too little to tell a start-up race from a missing permission: "
        "`kubectl auth can-i`, or 30 s more of the log, would settle it."
    )
    return summary, [report.check, *_grants(report, "If it says no, grant what was denied.")]


def _grants(
    report: DenialReport, summary: str = "Grant what was denied, with kubectl apply. No restart is needed."
) -> list[Fix]:
    if not report.user:
        return []
    if unusual := [right for right in report.rights if not rights.is_usual(right)]:
        calls = listing(dict.fromkeys(f"{right.verb} {right.resource}" for right in unusual))
        secrets = ", and whoever may read Secrets can act as any account" * any(
            r.resource == "secrets" for r in unusual
        )
        risk = f"Kubernetes' own scheduler never needs to {calls}{secrets}."
        summary = f"{risk} Make sure that this program does before you go on. {summary}"
    fixes = [Fix(summary, manifest=rights.granting_manifest(report.user, tuple(report.rights)))]
    if report.role and report.is_confirmed:
        binding = f"The role {report.role.name} grants this already, so its binding is missing or names someone else."
        fixes.insert(0, Fix(binding, manifest=rights.binding_manifest(report.user, report.role)))
    return fixes


def advise(cause: CauseSpec, report: DenialReport) -> Advice:
    words = {STARTUP_RACE: _startup_race, MISSING_PERMISSION: _missing_permission, WRONG_IDENTITY: _wrong_identity}
    calls = [
        DeniedCall(right.verb, right.group, right.resource, right.namespace or None, right.name or None)
        for right in sorted(report.rights)
    ]
    return Advice(*words.get(cause, _undetermined)(report), RbacFacts(user=report.user, denied=calls))
