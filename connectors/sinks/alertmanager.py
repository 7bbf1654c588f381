"""Keeps one Alertmanager instance's alerts in step with the diagnoses, through API v2.

Alertmanager knows an alert by its labels alone, keeps it only in memory, and lets it lapse at its `endsAt`. So the
state here is by label set, and it is that state which is sent, again and again, rather than each change. At the end of
a run, what is firing is left to lapse: that nobody is watching any more does not mean that it has ended.
"""

import math
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import msgspec

from connectors.sinks.alerts import alert_annotations, alert_labels, has_alert
from connectors.sinks.base import Sink, SinkError, SinkRejectedError
from connectors.sinks.endpoints import alertmanager_endpoint, without_secrets
from connectors.sinks.filtering import Selection
from connectors.sinks.held_alerts import LabelSet, held_alerts, start_time
from connectors.sinks.posting import INVALID, Poster
from connectors.sinks.settings import SinkSettings
from pipeline.model.diagnosis import Diagnosis

_ALERTS_PER_REQUEST = 200


@dataclass
class _Alert:
    # When it began to fire, not when its problem began: Alertmanager skips `group_wait` for an alert that is older.
    starts_at: float
    # By id, the annotations of each diagnosis that has these labels. With none left, the alert is to be resolved.
    firing: dict[str, dict[str, str]] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    # Until when Alertmanager may still have it.
    kept_until: float = -math.inf
    # When it was last sent, or seen in Alertmanager.
    seen_at: float = -math.inf
    # Sending it again does not keep it alive beyond this.
    expires_at: float = math.inf
    # Whether `kept_until` is only a guess at what another run has sent.
    is_inherited: bool = False
    # Whether it began after that run's saved position, and has not ended since.
    is_missed: bool = False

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
        self._alerts: dict[LabelSet, _Alert] = {}
        self._labels_by_id: dict[str, LabelSet] = {}
        self._changed: set[LabelSet] = set()
        self._all_sent_at = -math.inf
        # Until the first flush. An earlier run may have sent any alert, also one after the position that it saved.
        self._is_taking_over = False
        # The alerts that both began and ended after that position.
        self._missed: deque[LabelSet] = deque()
        # Whether any run, this one too, is known to have delivered to it.
        self._was_served = False
        # Whether no other run is known to have delivered since this one did.
        self._has_sent_last = False
        self._checked_at = -math.inf

    def restore(self, diagnosis: Diagnosis, now: float) -> None:
        self._is_taking_over = self._was_served = True
        previous = self._labels_by_id.get(diagnosis.id)
        self._note(diagnosis, now)
        if previous:
            self._forget_if_ended(previous)
        if labels := self._labels_by_id.get(diagnosis.id):
            self._alerts[labels].is_missed = False

    def forget_unsent(self) -> None:
        self._has_sent_last = False
        for labels in list(self._alerts):
            self._forget_if_ended(labels)

    def take_over(self, now: float) -> None:
        self._is_taking_over, self._all_sent_at = True, -math.inf
        for alert in self._alerts.values():
            alert.kept_until, alert.is_inherited = now + self._settings.alert_lifetime_seconds, True

    def accept(self, diagnosis: Diagnosis, now: float) -> None:
        previous = self._labels_by_id.get(diagnosis.id)
        self._note(diagnosis, now)
        if previous in self._alerts and (alert := self._alerts[previous]).is_missed and not alert.firing:
            alert.is_missed = False
            self._missed.append(previous)
        if len(self._missed) > self._settings.backlog:
            # An earlier run can have sent those just after its position, or those at the end of the topic.
            middle = len(self._missed) // 2
            self._forget_if_ended(self._missed[middle])
            del self._missed[middle]

    def _note(self, diagnosis: Diagnosis, now: float) -> None:
        labels = _label_set(diagnosis) if has_alert(diagnosis, self._settings) else None
        annotations = alert_annotations(diagnosis, self._settings) if labels else {}
        expires_at = math.inf
        if diagnosis.is_watchdog:
            renewed_at = diagnosis.updated_at.timestamp() if diagnosis.updated_at else now
            expires_at = min(renewed_at, now) + self._settings.alert_lifetime_seconds

        if (previous := self._labels_by_id.pop(diagnosis.id, None)) and previous != labels:
            self._withdraw(previous, diagnosis.id, now)
        if labels:
            alert = self._alerts.setdefault(labels, _Alert(now, is_missed=self._is_taking_over))
            alert.expires_at = expires_at
            if self._is_taking_over:
                alert.kept_until, alert.is_inherited = now + self._settings.alert_lifetime_seconds, True
            alert.firing[diagnosis.id] = annotations
            alert.describe()
            self._labels_by_id[diagnosis.id] = labels
            self._changed.add(labels)

    async def flush(self, now: float) -> None:
        self._is_taking_over, self._has_sent_last = False, True
        self._missed.clear()
        await self._forget_what_needs_no_resolving()
        self._was_served = True
        if not 0 <= now - self._all_sent_at < self._settings.resend_seconds:
            self._all_sent_at = now
            self._changed = set(self._alerts)
        for labels in list(self._changed):
            self._forget_if_over(labels, now)
        due = list(self._changed)
        try:
            await self._send(due, now)
        except SinkRejectedError:
            self._note_sent(due)
            raise
        except SinkError:
            # It may be restarting, and would then have lost every alert.
            self._all_sent_at = -math.inf
            raise
        self._note_sent(due)

    async def keep_alive(self, now: float) -> None:
        """Renews only the alerts that Alertmanager still has, and that nobody else renews. So none is revived."""
        spare = self._settings.alert_lifetime_seconds - self._settings.resend_seconds
        # The watchdog is left to lapse.
        known = {labels: each for labels, each in self._alerts.items() if each.firing and each.expires_at == math.inf}
        if not known or 0 <= now - self._checked_at < min(self._settings.resend_seconds, spare / 6):
            return
        held = await held_alerts(self._transport)
        # An alert that is missing has been resolved by another run, unless a restart has lost it.
        started_at = math.inf if held is None else await start_time(self._transport) or -math.inf
        due = []
        for labels, alert in known.items():
            if held and labels in held:
                alert.kept_until, alert.seen_at = held[labels], now
                if alert.kept_until - now < spare * 2 / 3:
                    due.append(labels)
            elif self._has_sent_last and now < alert.kept_until and alert.seen_at < started_at:
                due.append(labels)
            else:
                alert.kept_until = -math.inf
        await self._send(due, now)
        self._checked_at = now

    async def probe(self) -> None:
        await self._transport.request("POST", INVALID, json=[])

    async def _forget_what_needs_no_resolving(self) -> None:
        """A second resolution of an alert can be a second notification, so Alertmanager is asked which still fire."""
        if not (ended := [labels for labels, alert in self._alerts.items() if alert.is_inherited and not alert.firing]):
            return
        held = None
        with suppress(SinkError):
            held = await held_alerts(self._transport)
        for labels in ended:
            if not (self._was_served if held is None else labels in held):
                self._forget_if_ended(labels)

    def _note_sent(self, due: list[LabelSet]) -> None:
        self._changed.clear()
        for labels in due:
            self._forget_if_ended(labels)

    def _forget_if_ended(self, labels: LabelSet) -> None:
        if labels in self._alerts and not self._alerts[labels].firing:
            del self._alerts[labels]
            self._changed.discard(labels)

    def _withdraw(self, labels: LabelSet, diagnosis_id: str, now: float) -> None:
        alert = self._alerts[labels]
        del alert.firing[diagnosis_id]
        alert.describe()
        self._changed.add(labels)
        self._forget_if_over(labels, now)

    def _forget_if_over(self, labels: LabelSet, now: float) -> None:
        """An alert that was never sent, or has lapsed, needs no resolving."""
        alert = self._alerts[labels]
        if alert.expires_at <= now:
            for diagnosis_id in alert.firing:
                self._labels_by_id.pop(diagnosis_id, None)
        if alert.expires_at <= now or (not alert.firing and alert.kept_until < now):
            del self._alerts[labels]
            self._changed.discard(labels)

    async def _send(self, due: list[LabelSet], now: float) -> None:
        rejection = None
        for start in range(0, len(due), _ALERTS_PER_REQUEST):
            # A standby's alerts can end while a request is under way.
            batch = [labels for labels in due[start : start + _ALERTS_PER_REQUEST] if labels in self._alerts]
            try:
                await self._post(batch, now)
            except SinkRejectedError as error:
                rejection = error
        if rejection:
            raise rejection

    async def _post(self, due: list[LabelSet], now: float) -> None:
        body: list[dict[str, Any]] = []
        alerts = {labels: self._alerts[labels] for labels in due}
        for labels, alert in alerts.items():
            if alert.firing:
                alert.is_inherited = alert.is_missed = False
                # Set before the request, since one that times out may still have arrived.
                alert.kept_until = min(now + self._settings.alert_lifetime_seconds, alert.expires_at)
            ends_at = alert.kept_until if alert.firing else now
            times = {"startsAt": _rfc3339(min(alert.starts_at, now)), "endsAt": _rfc3339(ends_at)}
            link = alert.annotations.get("incident_url", "")
            body.append({"labels": dict(labels), "annotations": alert.annotations, "generatorURL": link, **times})
        # A batch that is refused for its size is tried again, since each of its alerts still matters.
        await self._transport.request("POST", INVALID, json=body)
        for alert in alerts.values():
            alert.seen_at = now


def _label_set(diagnosis: Diagnosis) -> LabelSet:
    # For one value that is no string, Alertmanager would refuse every alert in the request.
    return frozenset(msgspec.convert(alert_labels(diagnosis), dict[str, str]).items())


def _rfc3339(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")
