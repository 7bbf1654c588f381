"""Simulated clusters in front of the engine, and what an on-call person would have been sent."""

from dataclasses import dataclass

from msgspec import to_builtins

from connectors.sinks.alerts import alert_labels
from pipeline.engine import LocalEngine
from pipeline.model.diagnosis import Diagnosis
from pipeline.model.policy import FleetPolicy, Policy
from tests.schema import validate
from tests.simulation.cluster import START
from tests.simulation.routes import Route, inhibits, route_of

_STEP = 2.0


@dataclass
class Alert:
    """As Alertmanager tells alerts apart: a change of any label is a new one."""

    at: float
    diagnosis: Diagnosis
    labels: dict[str, str]
    # The shipped rules inhibited it when it began.
    is_inhibited: bool
    resolved_at: float | None = None

    @property
    def name(self):
        return name_of(self.diagnosis)


def name_of(diagnosis):
    return f"{diagnosis.kind}/{diagnosis.cause}"


class Fleet:
    def __init__(self, *clusters, policy=None, **thresholds):
        self.clusters = list(clusters)
        self.engine = LocalEngine(policy or FleetPolicy(Policy(**thresholds)))
        self.elapsed = 0.0
        self.alerts = []
        self.latest = {}
        self.records = 0
        self._firing = {}
        self._due = {}

    def run(self, seconds):
        end = self.elapsed + seconds
        while self.elapsed < end:
            self.elapsed += _STEP
            now = START + self.elapsed
            for cluster in self.clusters:
                if now >= self._due.get(id(cluster), 0):
                    record = cluster.run_until(now)
                    self._due[id(cluster)] = now + cluster.pace
                    if record:
                        self.records += 1
                        self.take(self.engine.apply(record))
            if self.elapsed % 4 == 0:
                self.take(self.engine.tick(now))
                for set_aside in self.engine.set_aside_clusters:
                    raise set_aside.error
        return self

    def take(self, revisions):
        for diagnosis in revisions:
            before = self.latest.get(diagnosis.id)
            assert before is None or diagnosis.revision > before.revision, (before, diagnosis)
            if before is None or diagnosis.state != before.state:
                validate(to_builtins(diagnosis))
            self.latest[diagnosis.id] = diagnosis
            alert = self._firing.get(diagnosis.id)
            labels = alert_labels(diagnosis) if diagnosis.alerting else None
            if alert and labels != alert.labels:
                self._firing.pop(diagnosis.id).resolved_at = self.elapsed
            if diagnosis.alerting and diagnosis.id not in self._firing:
                self._firing[diagnosis.id] = Alert(self.elapsed, diagnosis, labels, bool(self._inhibitors(labels)))
                self.alerts.append(self._firing[diagnosis.id])

    @property
    def alerted(self):
        return [f"{alert.name} {alert.diagnosis.severity}" for alert in self.alerts]

    @property
    def firing(self):
        return sorted(alert.name for alert in self._firing.values())

    def found(self, name):
        """The last revisions of a kind, or of a kind and cause."""
        return [diagnosis for diagnosis in self.latest.values() if name in (diagnosis.kind, name_of(diagnosis))]

    def only(self, name):
        (diagnosis,) = self.found(name)
        return diagnosis

    @property
    def pages(self):
        """The alerts that went to PagerDuty."""
        return [each for each in self.alerts if not each.is_inhibited and route_of(each.labels) == Route.PAGERDUTY]

    def route_for(self, diagnosis):
        """The highest route of the alerts that stand for it: its own, its incident's, its causes' or the count's."""
        if alert := self._firing.get(diagnosis.id):
            return max(route_of(each.labels) for each in self._inhibitors(alert.labels) or [alert])
        if diagnosis.facts.get("over_limit"):
            above = [each for each in self.found("alert_overflow") if each.cluster == diagnosis.cluster]
        else:
            above = [self.latest[diagnosis.caused_by]] if diagnosis.caused_by else []
        return max(map(self.route_for, above), default=Route.NOBODY)

    def _inhibitors(self, labels):
        incidents = (each for each in self._firing.values() if each.diagnosis.cluster is None)
        return [each for each in incidents if inhibits(each.labels, labels)]
