"""Counts the alerts that a run of revisions would raise, without sending any."""

from collections import Counter

from msgspec import Struct

from connectors.sinks.alerts import alert_labels
from connectors.sinks.filtering import Selection
from connectors.sinks.settings import SinkFilter
from pipeline.model.diagnosis import Diagnosis

_LabelSet = frozenset[tuple[str, str]]


class AlertCount(Struct):
    cluster: str | None
    kind: str
    cause: str
    alerts: int = 0
    critical: int = 0
    # Of diagnoses that were members of a fleet incident at some time.
    in_fleet_incident: int = 0
    still_firing: int = 0


class AlertTally:
    """An alert counts each time that its labels begin to fire, which is when Alertmanager takes it for new."""

    def __init__(self, wanted: SinkFilter) -> None:
        self.revisions = 0
        self._selection = Selection(wanted, with_watchdog=False)
        self._labels_by_id: dict[str, _LabelSet] = {}
        self._firing: Counter[_LabelSet] = Counter()
        self._raised: list[tuple[_LabelSet, str]] = []
        self._members: set[str] = set()

    def accept(self, diagnosis: Diagnosis) -> None:
        self.revisions += 1
        self._selection.give(diagnosis, self._count, "the dry run")

    def _count(self, diagnosis: Diagnosis) -> None:
        if diagnosis.is_of_the_fleet:
            self._members.update(diagnosis.facts.get("members", []))
        previous = self._labels_by_id.pop(diagnosis.id, None)
        if diagnosis.alerting:
            labels = self._labels_by_id[diagnosis.id] = frozenset(alert_labels(diagnosis).items())
            if not self._firing[labels]:
                self._raised.append((labels, diagnosis.id))
            self._firing[labels] += 1
        if previous:
            self._firing[previous] -= 1

    def counts(self) -> list[AlertCount]:
        """The most alerts first."""
        rows: dict[tuple[str | None, str, str], AlertCount] = {}
        last_raised = {labels: index for index, (labels, _) in enumerate(self._raised)}
        for index, (labels, diagnosis_id) in enumerate(self._raised):
            named = dict(labels)
            key = (named.get("cluster"), named.get("kind", ""), named.get("cause", ""))
            row = rows.setdefault(key, AlertCount(*key))
            row.alerts += 1
            row.critical += named["severity"] == "critical"
            row.in_fleet_incident += diagnosis_id in self._members
            row.still_firing += index == last_raised[labels] and self._firing[labels] > 0
        return sorted(rows.values(), key=lambda row: (-row.alerts, row.cluster or "", row.kind, row.cause))
