"""Long lists made short: incidents grouped by cluster, and a page at a time. Everything stays within reach."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import urlencode

from pipeline.model.diagnosis import SEVERITY_RANK, Severity
from pipeline.model.dictionaries import grouped
from schedwatch.views.incidents import Incident

_SHOWN_OF_A_GROUP = 3

Item = TypeVar("Item")


@dataclass
class Group:
    """The incidents of one cluster; of the fleet, if `cluster` is None."""

    cluster: str | None
    # The severity that they share, or None if they are over.
    severity: Severity | None
    incidents: list[Incident]

    @property
    def shown(self) -> list[Incident]:
        """The worst impact goes first, and then what has an alert."""
        if self.severity is None:
            return self.incidents[:_SHOWN_OF_A_GROUP]
        return sorted(self.incidents, key=lambda it: (-it.impact_rank, not it.root.alerting))[:_SHOWN_OF_A_GROUP]


@dataclass
class PageOf(Generic[Item]):
    items: Sequence[Item]
    # The place of the first item in the whole list, from 1, and that list's length.
    first: int
    total: int
    previous_link: str | None
    next_link: str | None


def by_cluster(incidents: list[Incident]) -> list[Group]:
    """In the order of the incidents. Open ones are kept apart by severity, so no warning is above a critical one."""
    groups = grouped(((each.root.cluster, each.severity if each.needs_attention else None), each) for each in incidents)
    return [Group(cluster, severity, members) for (cluster, severity), members in groups.items()]


def without_members(incidents: list[Incident], fleet_incidents_by_member: dict[str, Incident]) -> list[Incident]:
    """A member is shown through its fleet incident, for as long as that says as much."""

    def is_covered(incident: Incident) -> bool:
        fleet = fleet_incidents_by_member.get(incident.root.id)
        if fleet is None or not incident.needs_attention:
            return fleet is not None
        is_as_severe = SEVERITY_RANK[fleet.severity] >= SEVERITY_RANK[incident.severity]
        return fleet.needs_attention and incident.root.state == "firing" and is_as_severe

    return [incident for incident in incidents if not is_covered(incident)]


def page_of(items: Sequence[Item], size: int, query: Mapping[str, str], parameter: str) -> PageOf[Item]:
    """The page that `query[parameter]` names. A list can shrink while it is read, so past its end is its last page."""
    asked = query.get(parameter, "")
    last = max((len(items) - 1) // size + 1, 1)
    number = min(max(int(asked), 1), last) if asked.isascii() and asked.isdecimal() and len(asked) < 10 else 1

    def link(to: int) -> str | None:
        return "?" + urlencode({**query, parameter: to}) if 1 <= to <= last else None

    start = (number - 1) * size
    return PageOf(items[start : start + size], start + 1, len(items), link(number - 1), link(number + 1))
