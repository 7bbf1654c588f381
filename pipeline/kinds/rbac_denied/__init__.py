"""The declaration of `rbac_denied`."""

from msgspec import Struct

from pipeline.model.kinds import CauseSpec, Facts, Finding, KindSpec, Link, same_subject


class DeniedCall(Struct):
    verb: str
    group: str
    resource: str
    namespace: str | None
    name: str | None


class RbacFacts(Facts, kw_only=True):
    user: str | None
    denied: list[DeniedCall]


STARTUP_RACE = CauseSpec("startup_race", "Calls were refused for a moment at start-up")
MISSING_PERMISSION = CauseSpec("missing_permission", "A permission is missing")
WRONG_IDENTITY = CauseSpec("wrong_identity", "The scheduler signs in as the wrong user")
UNDETERMINED = CauseSpec("undetermined", "Calls are refused, and it is not yet known why")


def _fleet_key(finding: Finding, facts: RbacFacts) -> str | None:
    if finding.cause == MISSING_PERMISSION.name:
        # An informer that may not list never gets as far as to watch, so verbs say little.
        resources = {".".join(filter(None, (call.resource, call.group))) for call in facts.denied}
        return f"{facts.user} {','.join(sorted(resources))}"
    return same_subject(finding, facts) if finding.cause == WRONG_IDENTITY.name else None


_CAUSES = (STARTUP_RACE, MISSING_PERMISSION, WRONG_IDENTITY, UNDETERMINED)
_AFTER_AN_OUTAGE = ("rbac_denied/startup_race", "rbac_denied/undetermined")
_LINKS = tuple(Link(effect, ("apiserver_unreachable",), after=60) for effect in _AFTER_AN_OUTAGE)
KIND = KindSpec("rbac_denied", _CAUSES, RbacFacts, fleet_key=_fleet_key, links=_LINKS)
