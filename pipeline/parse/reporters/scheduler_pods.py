"""What others say of a scheduler's own pod: its kubelet's events and log, its status, and OpenShift's operator."""

import re
from typing import Literal

from pipeline.model.observations import Meaning
from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import DEFAULT_SCHEDULER, Event
from pipeline.model.secrets import mask
from pipeline.model.workloads import PodRef
from pipeline.parse.reporters.reports import LineReaders, Report, of_kinds, one_line, quoted
from pipeline.parse.wordings import Wordings

Cause = Literal["oom_killed", "probe_failed", "crash_loop"]
# These programs report on the scheduler as a whole, and name no pod.
Check = Literal["ComponentStatus", "Prometheus", "Rancher", "systemd"]


class SchedulerPodFailed(Report, frozen=True):
    pod: PodRef
    scheduler: str
    cause: Cause
    # The message is empty if it would say no more than the cause does.
    message: str
    # False if the scheduler may still run, as after one failed probe, or with an operator that is only degraded.
    stopped_it: bool = True
    check: str | None = None


class SchedulerPodRuns(Meaning, frozen=True):
    pod: PodRef
    deleted: bool = False


# The states of a container that is not running, as its status and `kubectl get pods` give them.
FAILING_STATES = frozenset(
    {"CrashLoopBackOff", "OOMKilled", "Error", "StartError", "RunContainerError", "ContainerCannotRun"}
    | {"CreateContainerError", "CreateContainerConfigError", "ImagePullBackOff", "ErrImagePull", "InvalidImageName"}
    # These states are followed by a number. They stand where the runtime gave no reason.
    | {"ExitCode", "Signal"}
)
OPERATOR = PodRef("openshift-kube-scheduler", "kube-scheduler")

# Applications have pods named like `airflow-scheduler-0`, so only the names that schedulers really ship with count.
_SCHEDULER_PODS = Wordings(
    (r"^(?:openshift-(?!kube-scheduler-(?:guard|operator)-))?kube-scheduler(?:-.+)?$", DEFAULT_SCHEDULER),
    (r"^volcano-scheduler-\w+-\w{5}$", "volcano"),
    (r"^yunikorn-scheduler-\w+-\w{5}$", "yunikorn"),
    (r"^kai-scheduler-[\w-]+$", "kai-scheduler"),
    (r"^scheduler-plugins-scheduler-\w+-\w{5}$", "scheduler-plugins-scheduler"),
)
_CONTROL_PLANE_NAMESPACES = (None, "kube-system", "openshift-kube-scheduler")
_PROBE_FAILED = lazy_pattern(r"(?:Liveness|Startup|Readiness) probe (?:failed|errored)")
_CONTAINER = lazy_pattern(r"(?:failed container|^Container) ([a-z0-9-]{1,63}) (?:in pod|failed)")
_PROBE_KILL = lazy_pattern(r"failed (?:liveness|startup) probe")
_FAILED_CONTAINER = lazy_pattern(r"failed container[ =]\S+ (?:in pod |pod=)([a-z0-9.-]{1,253})_([a-z0-9-]{1,63})\(")
# Old kubelets write a pod as NAME_NAMESPACE(UID), and new ones as NAMESPACE/NAME.
_LOGGED_POD = lazy_pattern(r'pod="([a-z0-9-]{1,63})/([a-z0-9.-]{1,253})"|"([a-z0-9.-]{1,253})_([a-z0-9-]{1,63})\(')


def may_name_a_scheduler(text: str) -> bool:
    return _SCHEDULER_PODS.may_match(text)


def scheduler_run_by(pod: PodRef) -> str | None:
    """None unless the pod has the name of a scheduler's."""
    for scheduler, _ in _SCHEDULER_PODS.matches(pod.name or ""):
        return scheduler if scheduler != DEFAULT_SCHEDULER or pod.namespace in _CONTROL_PLANE_NAMESPACES else None
    return None


def is_own_container(name: str) -> bool:
    """OpenShift's pod also has `kube-scheduler-cert-syncer` and the like."""
    return name.endswith(("scheduler", "scheduler-k8s", "volcano"))


def pod_in_back_off(message: str) -> PodRef | None:
    found = _FAILED_CONTAINER.search(message)
    return PodRef(found[2], found[1]) if found else None


def _read_pod_event(event: Event) -> list[Meaning]:
    pod, reason = event.ref if event.name else pod_in_back_off(event.message) or event.ref, event.reason
    scheduler, text = scheduler_run_by(pod), one_line(event.message)
    container = _CONTAINER.search(text)
    if scheduler is None or (container and not is_own_container(container[1])):
        return []
    if reason == "Unhealthy" and _PROBE_FAILED.match(text):
        return [SchedulerPodFailed(pod, scheduler, "probe_failed", quoted(text), stopped_it=False)]
    if reason == "Killing":
        return [SchedulerPodFailed(pod, scheduler, "probe_failed", "")] if _PROBE_KILL.search(text) else []
    if reason == "OOMKilled":
        return [SchedulerPodFailed(pod, scheduler, "oom_killed", "")]
    detail = "" if text.startswith("Back-off restarting") else quoted(text.removeprefix("Error: "))
    return [SchedulerPodFailed(pod, scheduler, "crash_loop", detail)]


EVENTS = of_kinds(("Pod",), dict.fromkeys(("BackOff", "Unhealthy", "Killing", "Failed", "OOMKilled"), _read_pod_event))


def read_container_state(pod: PodRef, scheduler: str, state: str, message: str) -> SchedulerPodFailed:
    """`state` is the reason of the container's last exit, or of its wait if it never ran."""
    if state == "OOMKilled":
        return SchedulerPodFailed(pod, scheduler, "oom_killed", "")
    return SchedulerPodFailed(pod, scheduler, "crash_loop", quoted(one_line(message)))


def last_words(state: str, message: str, exit_code: object = None) -> str:
    """What a container's status says of why it does not run."""
    if message and not message.lower().startswith("back-off"):
        # A termination message can be the end of the log, where the last line says most.
        return mask(message).strip().rpartition("\n")[2]
    if exit_code not in (None, ""):
        return f"it last exited with code {exit_code}"
    return "" if state in ("CrashLoopBackOff", "Error", "ExitCode", "Signal") else state


def read_operator_condition(condition: str, message: str) -> SchedulerPodFailed:
    is_down = condition == "Available"
    text = quoted(one_line(f"{'not Available' if is_down else 'Degraded'}: {message}").rstrip(": "))
    return SchedulerPodFailed(OPERATOR, DEFAULT_SCHEDULER, "crash_loop", text, stopped_it=is_down)


def read_check(check: str, message: str) -> SchedulerPodFailed:
    is_down = check == "systemd"
    cause: Cause = "crash_loop" if is_down else "probe_failed"
    return SchedulerPodFailed(PodRef(None, check), DEFAULT_SCHEDULER, cause, quoted(one_line(message)), is_down, check)


def _logged_failure(line: str, cause: Cause, message: str) -> list[Meaning] | None:
    named = _LOGGED_POD.search(line)
    pod = named and PodRef(named[1] or named[4], named[2] or named[3])
    if pod and (scheduler := scheduler_run_by(pod)):
        return [SchedulerPodFailed(pod, scheduler, cause, message, stopped_it=cause != "probe_failed")]
    return None


def _logged_probe(probe: re.Match[str]) -> list[Meaning] | None:
    output = probe[2].strip('"`').replace('\\"', '"')
    return _logged_failure(probe.string, "probe_failed", quoted(f"{probe[1]} probe failed: {output}"))


# The installer names one operator; the cluster version operator may list several.
_OPERATOR_CONDITION = (
    r"(?:[Cc]luster operators? (?:[a-z-]{1,63}, ){0,40}|clusteroperator/)kube-scheduler(?:, [a-z-]{1,63}){0,40} "
    r"(?:(Degraded is True|(?:is|are) degraded|is Degraded=True)|Available is False|(?:is|are) not available"
    r"|is Available=False)(?:(?: with| because|:) (.*))?"
)


def _logged_condition(found: re.Match[str]) -> list[Meaning]:
    return [read_operator_condition("Degraded" if found[1] else "Available", (found[2] or "").rstrip('"'))]


_LOG_LINES = LineReaders(
    (_OPERATOR_CONDITION, _logged_condition),
    (r'"Probe failed" probeType="(\w+)".{0,2000}? output=(.*)', _logged_probe),
    (r'(\w+) probe for ".{0,600}" failed \(failure\): (.*)', _logged_probe),
    (r"CrashLoopBackOff", lambda found: _logged_failure(found.string, "crash_loop", "")),
)


def read_log_about_scheduler(line: str) -> list[Meaning] | None:
    """A line of a kubelet's log, or of OpenShift's installer. None unless it says that a scheduler's pod fails."""
    return _LOG_LINES.read(one_line(line)) if may_name_a_scheduler(line) and _LOG_LINES.may_match(line) else None
