"""A scheduler's own pod that does not stay up, as its kubelet or its operator tells it."""

from typing import ClassVar

from msgspec import structs

from pipeline.episodes.detector import Detector, DetectorState
from pipeline.episodes.episode import Episode, Step
from pipeline.kinds.scheduler_crash import KIND, CrashFacts
from pipeline.model.commands import kubectl
from pipeline.model.diagnosis import Fix, Severity, Subject
from pipeline.model.dictionaries import remember
from pipeline.model.kinds import Advice, Finding
from pipeline.model.observations import Excerpt
from pipeline.model.times import MINUTE, is_later, later_of, on_one_timeline
from pipeline.parse.reporters.scheduler_pods import OPERATOR, SchedulerPodFailed, SchedulerPodRuns
from pipeline.state.cluster import ClusterState

# The kubelet reports a container in back-off at least every five minutes, and a collector its pod every thirty.
SILENCE = 11 * MINUTE
_STATUS_SILENCE = 45 * MINUTE
# A container that crashes is often ready for a moment first.
_STEADY = MINUTE
_MOST_PODS = 100
# What each check shows and does not show, and what to do about the check itself.
_CHECKS = {
    "ComponentStatus": (
        "The scheduler's componentstatus is Unhealthy. That does not show that it is down: the API "
        "server only tries a fixed port on its own machine, which is often closed. {said}",
        Fix("If the Lease is renewed, ignore this. Componentstatuses are deprecated, and opening the port is no fix."),
    ),
    "Prometheus": (
        "Prometheus finds no scheduler to scrape (KubeSchedulerDown). That does not show that it is down: a scheduler "
        "often listens only on 127.0.0.1, and a managed one cannot be scraped at all.",
        Fix("If the Lease is renewed or pods get nodes, mend the scrape, or turn this alert off on a managed cluster."),
    ),
    "Rancher": (
        "Rancher waits for the scheduler's probe. That does not show that it is down: the probe also fails once the "
        "scheduler's serving certificate has expired.",
        Fix("If the Lease is renewed, check the dates of the certificate in the node's tls/kube-scheduler folder."),
    ),
    "systemd": (
        "systemd says that kube-scheduler.service does not run on this machine. Another replica may still lead. {said}",
        Fix(
            "Its log says why it stops. Diagnose that too.", "journalctl --unit=kube-scheduler | schedwatch diagnose -"
        ),
    ),
}


class FailingPod(Episode, kw_only=True, omit_defaults=True):
    report: SchedulerPodFailed
    was_stopped: bool = False
    # The cluster's clock when its status last said so.
    status_seen: float | None = None
    # Since when it is ready again, or gone.
    runs_since: float | None = None
    is_deleted: bool = False

    def add(self, failed: SchedulerPodFailed, excerpt: Excerpt, cluster: ClusterState) -> None:
        if failed.cause == self.report.cause and not failed.message:
            failed = structs.replace(failed, message=self.report.message)
        is_first_detail = failed.cause == self.report.cause and not self.report.message
        if is_first_detail or _weight(failed) >= _weight(self.report):
            self.report = failed
        self.was_stopped |= failed.stopped_it
        since = failed.since or excerpt.time
        self.started = since if is_later(self.started, since) else self.started
        self.updated = later_of(self.updated, excerpt.time)
        if failed.is_current:
            self.status_seen, self.runs_since = cluster.clock, None
        self.evidence.add(excerpt)

    def end_time(self, cluster: ClusterState) -> float | None:
        if self.runs_since is not None:
            since = later_of(self.updated, self.runs_since)
            is_steady = self.is_deleted or cluster.is_short_hold_over(since, _STEADY)
            return since if is_steady else None
        if not on_one_timeline(self.updated, cluster.clock):
            return None
        if self.status_seen is not None:
            return self.updated if cluster.has_lapsed(max(self.status_seen, self.updated), _STATUS_SILENCE) else None
        worked = cluster.activity(self.report.scheduler).work.first_after(self.updated)
        is_quiet = cluster.age(self.updated) > (SILENCE if self.was_stopped else _STEADY)
        return self.updated if worked and is_quiet else None

    def severity(self, cluster: ClusterState) -> Severity:
        """Critical while no replica works. One restart, or a probe that failed and then passed, needs nobody."""
        activity = cluster.activity(self.report.scheduler)
        failover = 2 * activity.lease_duration
        worked, clock = activity.work.latest, cluster.clock
        others_work = bool(worked and on_one_timeline(worked, clock) and clock - worked <= activity.lease_duration)
        if not self.is_open or self.runs_since is not None:
            was_down_long = (self.runs_since or self.updated) - self.started > failover
            return "warning" if self.was_stopped and was_down_long else "info"
        if not self.was_stopped:
            # Readiness fails at every start, and OpenShift is Degraded for as long as one replica is.
            is_lasting = self.status_seen is not None and cluster.is_short_hold_over(self.started, SILENCE)
            return "warning" if is_lasting or cluster.ends_while(not others_work) else "info"
        if not cluster.is_short_hold_over(self.started, failover):
            return "info"
        return "warning" if others_work else "critical"


class FailingPodState(DetectorState[FailingPod], omit_defaults=True):
    # Since when each pod whose status is known has been ready, by its name.
    ready: dict[str, float] = {}


class FailingPodDetector(Detector[FailingPod]):
    """A pod is known by its name alone, since a table's row may lack the namespace."""

    kind: ClassVar = KIND
    suffix: ClassVar = ".pods"
    reads: ClassVar = (SchedulerPodFailed, SchedulerPodRuns)
    state: FailingPodState

    def observe(self, observation: SchedulerPodFailed | SchedulerPodRuns, excerpt: Excerpt) -> None:
        if observation.pod != OPERATOR and not self.cluster.trusts(observation.pod.namespace):
            return
        name, time, ready = observation.pod.name or "", excerpt.time, self.state.ready
        failing = self.store.latest(f"pod {name}")
        if isinstance(observation, SchedulerPodRuns):
            remember(ready, name, time, _MOST_PODS)
            if failing and (failing.runs_since is None or observation.deleted):
                failing.runs_since, failing.is_deleted = time, observation.deleted
        else:
            if observation.is_current:
                ready.pop(name, None)
            if failing is None or is_later(time, (failing.end_time(self.cluster) or time) + SILENCE):
                new = FailingPod(group=f"pod {name}", started=time, updated=time, report=observation)
                failing = self.store.add(new) or new
            failing.add(observation, excerpt, self.cluster)
            # An event is from the past, or about one probe. The pod's status has the last word.
            failing.runs_since = ready.get(name)
        self.store.touch_each(filter(None, [failing]))

    def judge(self, episode: FailingPod) -> Finding:
        step: Step = "expire" if episode.runs_since is None else "delete" if episode.is_deleted else "recover"
        episode.end_at(episode.end_time(self.cluster), step)
        report, subject = episode.report, Subject("ClusterOperator", None, "kube-scheduler")
        subject = subject if report.pod == OPERATOR else Subject("Pod", report.pod.namespace, report.pod.name)
        subject = Subject("Scheduler", None, report.scheduler) if report.check else subject
        severity, scheduler = episode.severity(self.cluster), report.scheduler
        finding = Finding(report.cause, severity, subject, scheduler, scheduler, can_explain=episode.was_stopped)
        finding.confidence = "likely" if report.check and not episode.was_stopped else "confirmed"
        return finding

    def advise(self, episode: FailingPod, finding: Finding) -> Advice:
        return Advice(_summary(episode.report), _fixes(episode.report), CrashFacts(error=episode.report.message))


def _weight(failed: SchedulerPodFailed) -> int:
    """How much a report says of why the pod does not stay up."""
    if failed.cause == "oom_killed":
        return 6
    if failed.cause == "probe_failed":
        # A probe also fails for a container that has crashed, so only a kill proves it the cause.
        return 5 if failed.stopped_it else 2 if failed.message.startswith("Liveness") else 0
    if not failed.message or not failed.stopped_it:
        return 1
    return 3 if "exited with code" in failed.message else 4


def _summary(report: SchedulerPodFailed) -> str:
    if report.check:
        return _CHECKS[report.check][0].format(said=report.quote(report.message))
    detail = f" {report.quote(report.message)}" if report.message else ""
    if report.pod == OPERATOR:
        return f"OpenShift's operator says that the scheduler is {report.message}."
    pod = f"The scheduler's pod {report.pod.key.lstrip('/')}"
    if report.cause == "oom_killed":
        return f"{pod} was killed because it ran out of memory."
    return f"{pod} {'fails its probe' if report.cause == 'probe_failed' else 'does not stay up'}.{detail}"


def _fixes(report: SchedulerPodFailed) -> list[Fix]:
    if report.check:
        lease = kubectl("get", "lease", "kube-scheduler", namespace="kube-system", output="yaml")
        return [
            Fix("Check the scheduler's Lease: if renewTime is a few seconds old, a scheduler runs.", lease),
            _CHECKS[report.check][1],
        ]
    if report.pod == OPERATOR:
        advice = "Read the log of the scheduler's pod, or of the installer pod, on the node that fails."
        return [Fix(advice, "oc get pods --namespace=openshift-kube-scheduler --output=wide")]
    name, namespace, message = report.pod.name, report.pod.namespace, report.message
    logs = kubectl("logs", name, previous=True, namespace=namespace or "kube-system")
    manifest = "A static pod's is /etc/kubernetes/manifests/kube-scheduler.yaml on its node."
    if report.cause == "oom_killed":
        advice = "Raise or remove the memory limit in the scheduler's manifest, or give its node more memory."
        return [Fix(f"{advice} {manifest}")]
    if "executable file not found" in message or "no such file" in message:
        return [Fix(f"Correct the command or the path that the error names in the scheduler's manifest. {manifest}")]
    if "image" in message.lower():
        return [Fix(f"Correct the image in the scheduler's manifest, or make it available to the node. {manifest}")]
    read_log = Fix("Its last log says why it stops. Diagnose that too.", f"{logs} | schedwatch diagnose -")
    if ":10251" in message:
        advice = "Port 10251 is closed by --port=0, and gone from 1.23. Probe https on port 10259."
        return [Fix(f"{advice} {manifest}"), read_log]
    if report.cause == "probe_failed":
        advice = (
            "Check that the probe's host and port are the scheduler's --bind-address and --secure-port, and that its "
            "node has CPU to spare."
        )
        return [Fix(advice), read_log]
    return [read_log]
