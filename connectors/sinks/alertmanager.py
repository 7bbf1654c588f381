"""Keeps one Alertmanager instance's alerts in step with the diagnoses, through API v2.

Alertmanager knows an alert by its labels alone, keeps it only in memory, and lets it lapse at its `endsAt`. So the
state here is by label set, and it is that state which is sent, again and again, rather than each change. At the end of
a run, what is firing is left to lapse: that nobody is watching any more does not mean that it has ended.
"""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import msgspec

from connectors.sinks.alerts import alert_annotations, alert_labels, has_alert
from connectors.sinks.base import Sink, SinkError, SinkRejectedError
from connectors.sinks.endpoints import alertmanager_endpoint, without_secrets
from connectors.sinks.filtering import Selection
from connectors.sinks.posting import INVALID, Poster
from connectors.sinks.settings import SinkSettings
from pipeline.model.diagnosis import Diagnosis

_ALERTS_PER_REQUEST = 200

_LabelSet = frozenset[tuple[str, str]]


@dataclass
class _Alert:
    # When it began to fire, not when its problem began: Alertmanager skips `group_wait` for an alert that is older.
    starts_at: float
    # By id, the annotations of each diagnosis that has these labels. With none left, the alert is to be resolved.
    firing: dict[str, dict[str, str]] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    # Until when Alertmanager may still have it.
    kept_until: float = -math.inf
    # Sending it again does not keep it alive beyond this.
    expires_at: float = math.inf

    def describe(self) -> None:
        if self.firing:
            oldest, *others = self.firing
            self.annotations = self.firing[oldest] | ({"other_ids": ", ".join(others)} if others else {})


class AlertmanagerSink(Sink):
    """It has no backlog: a long outage costs no more memory than the alerts that are open."""

    _transport: Poster

    def __init__(self, url: str, settings: SinkSettings) -> None:
        wanted = settings.filters.by_url.get(url, settings.filters.alertmanager)
        endpoint = alertmanager_endpoint(url)
        name = f"Alertmanager at {without_secrets(endpoint).removesuffix('/api/v2/alerts')}"
        super().__init__(name, Selection(wanted, with_watchdog=settings.watchdog))
        self._settings = settings
        self._transport = Poster(endpoint, name, settings.alertmanager_timeout_seconds)
        self._alerts: dict[_LabelSet, _Alert] = {}
        self._labels_by_id: dict[str, _LabelSet] = {}
        self._changed: set[_LabelSet] = set()
        self._all_sent_at = -math.inf
        # Until the first flush. An earlier run may have sent any alert, also one after the position that it saved.
        self._is_taking_over = False

    def restore(self, diagnosis: Diagnosis, now: float) -> None:
        self._is_taking_over = True
        self.accept(diagnosis, now)

    def accept(self, diagnosis: Diagnosis, now: float) -> None:
        labels = _label_set(diagnosis) if has_alert(diagnosis, self._settings) else None
        annotations = alert_annotations(diagnosis, self._settings) if labels else {}
        expires_at = math.inf
        if diagnosis.is_watchdog:
            renewed_at = diagnosis.updated_at.timestamp() if diagnosis.updated_at else now
            expires_at = min(renewed_at, now) + self._settings.alert_lifetime_seconds

        if (previous := self._labels_by_id.pop(diagnosis.id, None)) and previous != labels:
            self._withdraw(previous, diagnosis.id, now)
        if labels:
            alert = self._alerts.setdefault(labels, _Alert(now))
            alert.expires_at = expires_at
            if self._is_taking_over:
                alert.kept_until = now + self._settings.alert_lifetime_seconds
            alert.firing[diagnosis.id] = annotations
            alert.describe()
            self._labels_by_id[diagnosis.id] = labels
            self._changed.add(labels)

    async def flush(self, now: float) -> None:
        self._is_taking_over = False
        if not 0 <= now - self._all_sent_at < self._settings.resend_seconds:
            self._all_sent_at = now
            self._changed = set(self._alerts)
        for labels in list(self._changed):
            self._forget_if_over(labels, now)
        due = list(self._changed)
        rejection = None
        for start in range(0, len(due), _ALERTS_PER_REQUEST):
            try:
                await self._send(due[start : start + _ALERTS_PER_REQUEST], now)
            except SinkRejectedError as error:
                rejection = error
            except SinkError:
                # It may be restarting, and would then have lost every alert.
                self._all_sent_at = -math.inf
                raise
        self._changed.clear()
        for labels in due:
            if not self._alerts[labels].firing:
                del self._alerts[labels]
        if rejection:
            raise rejection

    async def probe(self) -> None:
        await self._transport.request("POST", INVALID, json=[])

    def _withdraw(self, labels: _LabelSet, diagnosis_id: str, now: float) -> None:
        alert = self._alerts[labels]
        del alert.firing[diagnosis_id]
        alert.describe()
        self._changed.add(labels)
        self._forget_if_over(labels, now)

    def _forget_if_over(self, labels: _LabelSet, now: float) -> None:
        """An alert that was never sent, or has lapsed, needs no resolving."""
        alert = self._alerts[labels]
        if alert.expires_at <= now:
            for diagnosis_id in alert.firing:
                self._labels_by_id.pop(diagnosis_id, None)
        if alert.expires_at <= now or (not alert.firing and alert.kept_until < now):
            del self._alerts[labels]
            self._changed.discard(labels)

    async def _send(self, due: list[_LabelSet], now: float) -> None:
        body: list[dict[str, Any]] = []
        for labels in due:
            alert = self._alerts[labels]
            if alert.firing:
                # Set before the request, since one that times out may still have arrived.
                alert.kept_until = min(now + self._settings.alert_lifetime_seconds, alert.expires_at)
            ends_at = alert.kept_until if alert.firing else now
            times = {"startsAt": _rfc3339(min(alert.starts_at, now)), "endsAt": _rfc3339(ends_at)}
            link = alert.annotations.get("incident_url", "")
            body.append({"labels": dict(labels), "annotations": alert.annotations, "generatorURL": link, **times})
        # A batch that is refused for its size is tried again, since each of its alerts still matters.
        await self._transport.request("POST", INVALID, json=body)


def _label_set(diagnosis: Diagnosis) -> _LabelSet:
    # For one value that is no string, Alertmanager would refuse every alert in the request.
    return frozenset(msgspec.convert(alert_labels(diagnosis), dict[str, str]).items())


def _rfc3339(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")
