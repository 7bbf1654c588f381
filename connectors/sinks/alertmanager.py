"""Keeps one Alertmanager instance's alerts in step with the diagnoses, through API v2.

Alertmanager knows an alert by its labels alone, holds it only in memory, and lets it lapse at its `endsAt`. So the
state here is by label set, and it is that state which is sent, again and again, rather than each change.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any

import aiohttp

from connectors.sinks.alerts import alert_annotations, alert_labels
from connectors.sinks.base import SinkError, SinkRejectedError
from connectors.sinks.endpoints import without_secrets
from connectors.sinks.settings import SinkSettings
from pipeline.model.diagnosis import Diagnosis

_ALERTS_PER_REQUEST = 200
_INVALID = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)

_LabelSet = frozenset[tuple[str, str]]


@dataclass
class _Alert:
    starts_at: float
    # By id, the annotations of each diagnosis that has these labels. With none left, the alert is to be resolved.
    firing: dict[str, dict[str, str]] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    # Until when Alertmanager may be holding it.
    held_until: float = -math.inf

    def describe(self) -> None:
        if self.firing:
            oldest, *others = self.firing
            self.annotations = self.firing[oldest] | ({"other_ids": ", ".join(others)} if others else {})


class AlertmanagerSink:
    # A long outage costs no more memory than the alerts that are open.
    backlog = 0
    hold_seconds = 0.0

    def __init__(self, url: str, settings: SinkSettings) -> None:
        self.name = f"Alertmanager at {without_secrets(url).removesuffix('/api/v2/alerts')}"
        self._url = url
        self._settings = settings
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(settings.alertmanager_timeout_seconds))
        self._alerts: dict[_LabelSet, _Alert] = {}
        self._labels_by_id: dict[str, _LabelSet] = {}
        self._changed: set[_LabelSet] = set()
        self._all_sent_at = -math.inf

    def restore(self, diagnoses: Iterable[Diagnosis], now: float) -> None:
        for diagnosis in diagnoses:
            self.accept(diagnosis, now)
        for alert in self._alerts.values():
            alert.held_until = now + self._settings.alert_lifetime_seconds

    def accept(self, diagnosis: Diagnosis, now: float) -> None:
        labels = frozenset(alert_labels(diagnosis).items()) if diagnosis.alerting else None
        if (previous := self._labels_by_id.pop(diagnosis.id, None)) and previous != labels:
            self._withdraw(previous, diagnosis.id, now)
        if labels:
            alert = self._alerts.setdefault(labels, _Alert(now))
            if diagnosis.started_at:
                alert.starts_at = min(alert.starts_at, diagnosis.started_at.timestamp())
            alert.firing[diagnosis.id] = alert_annotations(diagnosis, self._settings.runbook_url)
            alert.describe()
            self._labels_by_id[diagnosis.id] = labels
            self._changed.add(labels)

    def finish(self) -> None:
        """What is firing is left to lapse: that nobody is watching any more does not mean that it has ended."""

    async def flush(self, now: float) -> None:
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

    async def close(self) -> None:
        await self._session.close()

    def _withdraw(self, labels: _LabelSet, diagnosis_id: str, now: float) -> None:
        alert = self._alerts[labels]
        del alert.firing[diagnosis_id]
        alert.describe()
        self._changed.add(labels)
        self._forget_if_over(labels, now)

    def _forget_if_over(self, labels: _LabelSet, now: float) -> None:
        """An alert that was never sent, or has lapsed, needs no resolving."""
        alert = self._alerts[labels]
        if not alert.firing and alert.held_until < now:
            del self._alerts[labels]
            self._changed.discard(labels)

    async def _send(self, due: list[_LabelSet], now: float) -> None:
        body: list[dict[str, Any]] = []
        for labels in due:
            alert = self._alerts[labels]
            if alert.firing:
                # Set before the request, since one that times out may still have arrived.
                alert.held_until = now + self._settings.alert_lifetime_seconds
            body.append(
                {
                    "labels": dict(labels),
                    "annotations": alert.annotations,
                    "startsAt": _rfc3339(min(alert.starts_at, now)),
                    "endsAt": _rfc3339(alert.held_until if alert.firing else now),
                }
            )
        await self._post(body)

    async def _post(self, alerts: list[dict[str, Any]]) -> None:
        try:
            # A redirect would turn the POST into a GET, which succeeds and delivers nothing.
            async with self._session.post(self._url, json=alerts, allow_redirects=False) as response:
                answer = " ".join((await response.content.read(300)).decode(errors="replace").split())
        except TimeoutError as error:
            seconds = self._settings.alertmanager_timeout_seconds
            raise SinkError(f"cannot reach {self.name}: no answer in {seconds:g} s") from error
        except aiohttp.ClientError as error:
            raise SinkError(f"cannot reach {self.name}: {_reason(error)}") from error
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            failure = SinkRejectedError if response.status in _INVALID else SinkError
            raise failure(f"{self.name} answered {response.status} {answer!r}")


def _reason(error: aiohttp.ClientError) -> str:
    if not isinstance(error, aiohttp.ClientConnectorError):
        # Its text can hold the whole URL, with its secrets.
        return type(error).__name__
    return "connection refused" if isinstance(error.os_error, ConnectionRefusedError) else str(error.os_error)


def _rfc3339(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")
