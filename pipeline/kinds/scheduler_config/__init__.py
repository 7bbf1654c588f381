"""The declaration of `scheduler_config`."""

from msgspec import UNSET, UnsetType

from pipeline.model.kinds import CauseSpec, Facts, KindSpec, Link, without_numbers


class ConfigFacts(Facts, kw_only=True):
    error: str | UnsetType = UNSET
    effective: str | None
    intended: str | None
    replica: str | UnsetType = UNSET


INVALID = CauseSpec("invalid", "The scheduler rejects its configuration")
NOT_APPLIED = CauseSpec("not_applied", "The scheduler does not run with the intended configuration")
DRIFT = CauseSpec("drift", "The scheduler's replicas are configured differently", muted_by_maintenance=True)
KIND = KindSpec(
    "scheduler_config",
    (INVALID, NOT_APPLIED, DRIFT),
    ConfigFacts,
    fleet_key=lambda _, facts: facts.intended if facts.error is UNSET else without_numbers(facts.error),
    links=(Link("scheduler_config/not_applied", ("missing_object",), after=5, before=5),),
)
