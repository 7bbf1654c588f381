"""`watch` on a site, and what it would have woken someone for."""

import json
import threading

from msgspec import convert

from connectors.sinks.alerts import alert_labels
from pipeline.model.diagnosis import Diagnosis
from tests.sources.support import as_collector
from tests.system.on_call.site import NAMESPACE


def name_of(diagnosis):
    return f"{diagnosis['kind']}/{diagnosis['cause']}"


class Pager:
    def __init__(self, site, children, *flags, kubeconfig=None, env=None, **thresholds):
        self._site = site
        self._revisions, self._alerts, self._labels = [], [], {}
        self._bytes_read, self._lock = 0, threading.Lock()
        env = (env or {}) | {f"SCHEDWATCH_THRESHOLDS_{key.upper()}": str(value) for key, value in thresholds.items()}
        kubeconfig = kubeconfig or as_collector(site.cluster)
        self.watch = children.schedwatch("watch", "--kubeconfig", kubeconfig, "--format=json", *flags, env=env)
        self.watch.wait_for_log("following")

    def revisions(self):
        self._read_on()
        return list(self._revisions)

    def latest(self):
        return list({each["id"]: each for each in self.revisions()}.values())

    def alerts(self):
        """The revision that began each alert, as Alertmanager counts them: other labels make another alert."""
        self._read_on()
        return list(self._alerts)

    def _read_on(self):
        """Several threads poll a long log, so each line is parsed once."""
        with self._lock, self.watch.log_path.open("rb") as log:
            log.seek(self._bytes_read)
            for line in log:
                if not line.endswith(b"\n"):
                    break
                self._bytes_read += len(line)
                if line.startswith(b"{") and (revision := json.loads(line))["kind"] != "watchdog":
                    self._note(revision)

    def _note(self, revision):
        self._revisions.append(revision)
        labels = alert_labels(convert(revision, Diagnosis)) if revision["alerting"] else None
        if labels and self._labels.get(revision["id"]) != labels:
            self._alerts.append(revision)
        self._labels[revision["id"]] = labels

    def alerts_about(self, *names):
        return [each for each in self.alerts() if any(name in str(each | {"evidence": []}) for name in names)]

    def wait_for(self, matches, what="the diagnosis", timeout=120):
        try:
            return self.watch.wait_until(lambda: next(filter(matches, self.latest()), None), what, timeout=timeout)
        except TimeoutError as error:
            error.add_note(self.describe())
            raise

    def wait_for_end(self, diagnosis):
        return self.wait_for(lambda each: each["id"] == diagnosis["id"] and each["state"] == "resolved", "its end")

    def outlast_the_hold(self):
        """Until a pod that is refused now has alerted: whatever began earlier has had its chance to."""
        marker = self._site.deploy("marker", "none", wait=False)
        alert = self.wait_for(lambda each: each["subject"]["name"] == marker and each["alerting"], "the marker")
        self._site.cluster.delete("apps/v1", "Deployment", marker, NAMESPACE)
        self.wait_for_end(alert)

    def describe(self):
        return "\n".join(
            f"{each['id'][:4]} {name_of(each)} {each['state']} {each['severity']} alerting={each['alerting']} "
            f"by={(each['caused_by'] or '')[:4]} {each['summary'][:250]}"
            for each in self.revisions()[-80:]
        )
