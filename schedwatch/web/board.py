"""What the page shows: every cluster, what is open, and a bounded history."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec import Struct, structs

from pipeline.model.diagnosis import Diagnosis, Resolution, Severity, most_severe
from pipeline.model.digest import ClusterProfile
from pipeline.model.times import to_datetime
from schedwatch.views.incidents import Incident, by_diagnosis_id, group_incidents, members_of

_MOST_CHANGES = 20
_WORST_FIRST = ("critical", "warning", "healthy")


class Change(Struct, frozen=True):
    time: datetime | None
    id: str
    kind: str
    cause: str
    severity: Severity
    resolution: Resolution | None
    alerting: bool
    revision: int


class ClusterStatus(Struct):
    name: str
    health: Literal["critical", "warning", "healthy"]
    # Diagnoses that are firing above info.
    open: int
    labels: dict[str, str]
    scheduler_version: str | None
    live: bool
    time: datetime | None


class Board:
    def __init__(self, history: int) -> None:
        # The time of the last watchdog, which shows that workers are running.
        self.alive_at: datetime | None = None
        self._history = history
        self._diagnoses: dict[str, Diagnosis] = {}
        self._changes: dict[str, list[Change]] = {}
        # Ids in the order of their ends. What needed nobody is forgotten first.
        self._harmless: dict[str, None] = {}
        self._ended: dict[str, None] = {}
        self._profiles: dict[str, ClusterProfile] = {}
        # Worked out when they are asked for, and kept until the next diagnosis.
        self._incidents: list[Incident] | None = None
        self._incident_by_id: dict[str, Incident] = {}

    def add(self, diagnosis: Diagnosis) -> None:
        if diagnosis.is_watchdog:
            self.alive_at = diagnosis.updated_at
            return
        self._diagnoses[diagnosis.id], self._incidents = diagnosis, None
        self._note_change(diagnosis)
        self._harmless.pop(diagnosis.id, None)
        self._ended.pop(diagnosis.id, None)
        if diagnosis.state == "resolved":
            (self._harmless if diagnosis.peak_severity == "info" else self._ended)[diagnosis.id] = None
        if len(self._harmless) + len(self._ended) > self._history:
            ids = self._harmless or self._ended
            oldest = next(iter(ids))
            del ids[oldest], self._diagnoses[oldest], self._changes[oldest]

    def revisions_in_use(self) -> set[tuple[str, int]]:
        """The ids and numbers of the revisions from which it could be made again."""
        changed = {(change.id, change.revision) for changes in self._changes.values() for change in changes}
        return changed | {(each.id, each.revision) for each in self._diagnoses.values()}

    def add_profile(self, profile: ClusterProfile) -> None:
        if profile.gone:
            self._profiles.pop(profile.cluster, None)
        else:
            self._profiles[profile.cluster] = profile

    def replace_profiles(self, profiles: Iterable[ClusterProfile]) -> None:
        self._profiles = {profile.cluster: profile for profile in profiles if not profile.gone}

    def clusters(self) -> list[ClusterStatus]:
        """The worst first."""
        worst: dict[str, Severity] = {}
        counts: Counter[str] = Counter()
        for each in self._diagnoses.values():
            if each.cluster and each.state == "firing":
                worst[each.cluster] = most_severe(each.severity, worst.get(each.cluster, "info"))
                counts[each.cluster] += each.severity != "info"
        statuses = [self.status(name, worst.get(name, "info"), counts[name]) for name in self._profiles.keys() | worst]
        return sorted(statuses, key=lambda status: (_WORST_FIRST.index(status.health), status.name))

    def status(self, name: str, worst: Severity = "info", count: int = 0) -> ClusterStatus:
        profile = self._profiles.get(name) or ClusterProfile(cluster=name)
        health = "healthy" if worst == "info" else worst
        return ClusterStatus(
            name, health, count, profile.labels, profile.scheduler_version, profile.live, to_datetime(profile.time)
        )

    def incidents(self) -> list[Incident]:
        """Those that need attention, by severity; then the rest, the latest first."""
        if self._incidents is None:
            incidents = group_incidents(self._diagnoses.values())
            urgent = [each for each in incidents if each.needs_attention]
            rest = sorted((each for each in incidents if not each.needs_attention), key=_last_change, reverse=True)
            self._incidents = urgent + rest
            self._incident_by_id = by_diagnosis_id(incidents)
        return self._incidents

    def incident_with(self, diagnosis_id: str) -> Incident | None:
        self.incidents()
        return self._incident_by_id.get(diagnosis_id)

    def members(self, incident: Incident) -> list[Incident]:
        self.incidents()
        return members_of(incident, self._incident_by_id)

    def fleet_incidents_by_member(self) -> dict[str, Incident]:
        fleet_incidents = [each for each in reversed(self.incidents()) if each.root.cluster is None]
        return {id_: each for each in fleet_incidents for id_ in each.root.facts.get("members", [])}

    def changes(self, diagnoses: Iterable[Diagnosis]) -> list[Change]:
        changes = [change for diagnosis in diagnoses for change in self._changes[diagnosis.id]]
        return sorted(changes, key=lambda change: change.time.timestamp() if change.time else 0.0)

    def _note_change(self, diagnosis: Diagnosis) -> None:
        changes = self._changes.setdefault(diagnosis.id, [])
        now = (diagnosis.cause, diagnosis.severity, diagnosis.resolution, diagnosis.alerting)
        if not changes or now != structs.astuple(changes[-1])[3:-1]:
            time = _time_of_change(diagnosis, is_first=not changes)
            changes.append(Change(time, diagnosis.id, diagnosis.kind, *now, diagnosis.revision))
            # The first is kept, as it says when the problem began.
            del changes[1 : 1 - _MOST_CHANGES]


def _time_of_change(diagnosis: Diagnosis, *, is_first: bool) -> datetime | None:
    if diagnosis.state == "resolved":
        return diagnosis.ended_at or diagnosis.updated_at
    if is_first:
        return diagnosis.started_at if diagnosis.severity == "info" else diagnosis.changed_at or diagnosis.started_at
    return diagnosis.changed_at or diagnosis.updated_at


def _last_change(incident: Incident) -> float:
    times = (each.ended_at or each.updated_at for each in incident.diagnoses)
    return max((time.timestamp() for time in times if time), default=0.0)
