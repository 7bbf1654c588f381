"""The declaration of `fleet_incident`. The fleet stage emits it, and its cause is the kind of its members."""

from msgspec import UNSET, UnsetType

from pipeline.model.impact import Impact
from pipeline.model.kinds import Facts, KindSpec


class FleetFacts(Facts, kw_only=True):
    problem: str | None
    member_cause: str
    clusters: list[str]
    firing_clusters: list[str]
    members: list[str]
    member_traces: list[str]
    common: dict[str, str | bool]
    healthy_clusters: int
    impact: Impact | UnsetType = UNSET
    zone: str | UnsetType = UNSET


FLEET_INCIDENT = KindSpec("fleet_incident", (), FleetFacts)
