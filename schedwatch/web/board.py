"""What the page shows: every cluster, what is open, and a bounded history."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Literal

from msgspec import Struct, structs

from pipeline.model.diagnosis import Diagnosis, Resolution, Severity, most_severe
from pipeline.model.dictionaries import grouped
from pipeline.model.digest import ClusterProfile
from pipeline.model.times import to_datetime
from pipeline.model.wait_figures import WaitReport
from schedwatch.views.incidents import Incident, by_diagnosis_id, group_incidents, members_of
from schedwatch.views.wording import ends_of
from schedwatch.web.waits import Waits

_MOST_CHANGES = 20
_WORST_FIRST = ("critical", "warning", "unknown", "healthy")
# An overview that takes longer than this to make is used for ten times as long, and so is a little out of date.
_CHEAP_SECONDS, _REUSE = 0.02, 10
_LONGEST_REUSE_SECONDS = 2.0


Health = Literal["critical", "warning", "unknown", "healthy"]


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
    health: Health
    # Diagnoses that are firing above info.
    open: int
    labels: dict[str, str]
    scheduler_version: str | None
    live: bool
    time: datetime | None


class Overview:
    """The board at one moment, in the forms that the views ask for."""

    def __init__(self, diagnoses: Collection[Diagnosis], profiles: Mapping[str, ClusterProfile]) -> None:
        incidents = group_incidents(diagnoses)
        rest = sorted((each for each in incidents if not each.needs_attention), key=_last_change, reverse=True)
        # Those that need attention, the worst first; then the rest, the latest first.
        self.incidents = [*(each for each in incidents if each.needs_attention), *rest]
        self.incident_by_id = by_diagnosis_id(incidents)
        of_the_fleet = [each for each in reversed(self.incidents) if each.root.cluster is None]
        self.fleet_incidents_by_member = {
            id_: each for each in of_the_fleet for id_ in each.root.facts.get("members", [])
        }
        firing = grouped((each.cluster, each.severity) for each in diagnoses if each.cluster and each.state == "firing")
        known = (profiles.get(name) or ClusterProfile(cluster=name) for name in profiles.keys() | firing)
        statuses = (status_of(profile, firing.get(profile.cluster, [])) for profile in known)
        self.clusters = sorted(statuses, key=lambda status: (_WORST_FIRST.index(status.health), status.name))
        self.health = Counter(cluster.health for cluster in self.clusters)
        self.ends = ends_of(profiles.values())

    def members(self, incident: Incident) -> list[Incident]:
        return members_of(incident, self.incident_by_id)


def status_of(profile: ClusterProfile, firing: Collection[Severity] = ()) -> ClusterStatus:
    worst, count = most_severe("info", *firing), sum(severity != "info" for severity in firing)
    health: Health = worst if worst != "info" else "unknown" if profile.is_unreached else "healthy"
    labels, version = profile.labels, profile.scheduler_version
    return ClusterStatus(profile.cluster, health, count, labels, version, profile.live, to_datetime(profile.time))


class Board:
    def __init__(self, history: int) -> None:
        # The time of the last watchdog, which shows that workers are running.
        self.alive_at: datetime | None = None
        self.waits = Waits()
        self._history = history
        self._diagnoses: dict[str, Diagnosis] = {}
        self._changes: dict[str, list[Change]] = {}
        # Ids in the order of their ends. What needed nobody is forgotten first.
        self._harmless: dict[str, None] = {}
        self._ended: dict[str, None] = {}
        self._profiles: dict[str, ClusterProfile] = {}
        self._overview, self._has_changed, self._reusable_until = Overview([], {}), False, 0.0

    def add(self, diagnosis: Diagnosis) -> None:
        if diagnosis.is_watchdog:
            self.alive_at = diagnosis.updated_at
            return
        self._diagnoses[diagnosis.id], self._has_changed = diagnosis, True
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
        self._has_changed = True
        if profile.gone:
            self._profiles.pop(profile.cluster, None)
            self.waits.reports.pop(profile.cluster, None)
        else:
            self._profiles[profile.cluster] = profile

    def add_waits(self, report: WaitReport) -> None:
        self.waits.add(report)
        self._has_changed = True

    def show_clusters(self, profiles: Iterable[ClusterProfile], waits: Iterable[WaitReport] = ()) -> None:
        """These are all that there are."""
        self._profiles = {profile.cluster: profile for profile in profiles if not profile.gone}
        self.waits.reports = {each.cluster: each for each in waits}
        self._has_changed = True

    def overview(self, with_id: str | None = None) -> Overview:
        """The link in an alert works at once, so an overview that lacks that id is never used again."""
        is_lacking = with_id in self._diagnoses and with_id not in self._overview.incident_by_id
        if self._has_changed and (is_lacking or time.monotonic() >= self._reusable_until):
            began = time.thread_time()
            self._overview, self._has_changed = Overview(self._diagnoses.values(), self._profiles), False
            cost = time.thread_time() - began
            self._reusable_until = time.monotonic() + min(cost * _REUSE, _LONGEST_REUSE_SECONDS) * (
                cost > _CHEAP_SECONDS
            )
        return self._overview

    def clusters(self) -> list[ClusterStatus]:
        return self.overview().clusters

    def incidents(self) -> list[Incident]:
        return self.overview().incidents

    def incident_with(self, diagnosis_id: str) -> Incident | None:
        return self.overview(diagnosis_id).incident_by_id.get(diagnosis_id)

    def changes(self, diagnoses: Iterable[Diagnosis]) -> list[Change]:
        changes = [change for diagnosis in diagnoses for change in self._changes.get(diagnosis.id, ())]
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
