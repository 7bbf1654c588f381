"""A real cluster, with the collector, Kafka, the worker, the notifier and Alertmanager in line."""

import secrets
import time

from pipeline.model.records import LogText, Record
from pipeline.model.wire import decode_telemetry
from tests.services.processes import wait_until
from tests.sources.support import as_collector
from tests.stream.harness import Stream, last_revisions

SELECTOR = {"disk": "nvme"}


class Chain:
    def __init__(self, control_plane, kubelet, kafka, alertmanager, children, *, env, scheduler_flags=()):
        self.control_plane = control_plane
        self.name = f"live-{secrets.token_hex(4)}"
        self.stream = Stream(kafka.address, children)
        self._kubelet = kubelet
        self._alertmanager = alertmanager
        self._children = children
        self._env = {key: value for key, value in self.stream.env.items() if "WORKER" not in key} | env
        self._scheduler_flags = scheduler_flags
        self._kubeconfig = as_collector(control_plane)
        control_plane.create_node("worker")
        children.schedwatch("process", env=self._env)
        self._notifier = children.schedwatch("notify", "--alertmanager", alertmanager.url, env=self._env)
        self.collector = None

    def start_collector(self, *flags, env=None):
        """It counts as inside the cluster, as it is when the chart runs it."""
        env = self._env | {"SCHEDWATCH_LIVE_IN_CLUSTER": "true"} | (env or {})
        self.collector = self._children.schedwatch(
            "collect", "--cluster", self.name, "--kubeconfig", self._kubeconfig, *flags, env=env
        )
        self.collector.wait_for_log("following")

    def start_watch(self):
        """Beside the chain, on the same cluster."""
        flags = ("--cluster", self.name, "--kubeconfig", self._kubeconfig, "--format", "json")
        watch = self._children.schedwatch("watch", *flags, env=self._env | {"SCHEDWATCH_LIVE_IN_CLUSTER": "true"})
        watch.wait_for_log("following")
        return watch

    def start_scheduler(self, pod="kube-scheduler-1"):
        """In a pod of that name, or with None out of the collector's sight, as on a managed cluster."""
        if pod is None:
            return self.control_plane.start_scheduler(*self._scheduler_flags)
        return (self._kubelet.pods.get(pod) or self._kubelet.add_pod(pod)).start_scheduler(*self._scheduler_flags)

    def start_leader(self, pod="kube-scheduler-1"):
        scheduler = self.start_scheduler(pod)
        scheduler.wait_until_leading()
        return scheduler

    def create_workload(self, name, count, **spec):
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{name}-5d9c7b6f4", "controller": True}
        metadata = {"ownerReferences": [owner | {"uid": secrets.token_hex(8)}]}
        for number in range(count):
            self.control_plane.create_pod(f"{owner['name']}-p{number:04d}", metadata=metadata, **spec)

    def wait_for_the_pipeline(self):
        """Until a pod's refusal has come out at the far end, and been resolved: all before it has been judged."""
        name = f"marker{secrets.token_hex(3)}"
        self.control_plane.create_pod(name, nodeSelector={"no": "such"})
        self.wait_for_diagnosis(lambda found: found["subject"]["name"] == name)
        self.control_plane.delete("v1", "Pod", name)
        self.wait_for_diagnosis(lambda found: found["subject"]["name"] == name and found["state"] == "resolved")

    def alerts(self):
        """What is firing in Alertmanager, as kind/cause."""
        alerts = self._alertmanager.alerts(cluster=self.name)
        return sorted(f"{alert['labels']['kind']}/{alert['labels']['cause']}" for alert in alerts)

    def wait_for_alerts(self, *expected, timeout=120):
        """Returns the time at which exactly these were firing."""
        try:
            self._notifier.wait_until(lambda: self.alerts() == sorted(expected), f"{expected}", timeout=timeout)
        except TimeoutError as error:
            error.add_note(self.describe())
            raise
        return time.time()

    def diagnoses(self, **fields):
        latest = last_revisions(self.stream.diagnoses()).values()
        return [each for each in latest if each["cluster"] == self.name and fields.items() <= each.items()]

    def wait_for_diagnosis(self, matches):
        return wait_until(lambda: next(filter(matches, self.diagnoses()), None), self.describe, interval=0.5)

    def ever_alerting(self):
        """Each kind/cause that any revision has asked to alert for, however briefly."""
        revisions = self.stream.diagnoses()
        return {f"{each.kind}/{each.cause}" for each in revisions if each.cluster == self.name and each.alerting}

    def shipped_lines(self):
        """The log entries on the telemetry topic, by their origin and position."""
        messages = (decode_telemetry(record.value) for record in self.stream.read(self.stream.topics.telemetry))
        parts = (part for message in messages if isinstance(message, Record) for part in message.parts)
        return {
            (log.origin, log.position + index): entry
            for log in parts
            if isinstance(log, LogText)
            for index, entry in enumerate(log.text.splitlines())
        }

    def describe(self):
        revisions = [each for each in self.stream.diagnoses() if each.cluster == self.name]
        return f"alerts: {self.alerts()}\n" + "\n".join(
            f"{each.id[:4]} {each.kind}/{each.cause} {each.state} {each.severity} alerting={each.alerting} "
            f"by={(each.caused_by or '')[:4]} {each.summary}"
            for each in revisions
        )
