"""What others say of a scheduler's own pod: its kubelet's events and log, its status, and OpenShift's operator."""

from typing import Literal

from pipeline.model.observations import Meaning
from pipeline.model.patterns import lazy_pattern
from pipeline.model.records import DEFAULT_SCHEDULER
from pipeline.model.workloads import PodRef
from pipeline.parse.reporters.reports import Report, one_line, quoted

Cause = Literal["oom_killed", "probe_failed", "crash_loop"]


class SchedulerPodFailed(Report, frozen=True):
    pod: PodRef
    scheduler: str
    cause: Cause
    # Empty if nothing says more than the cause does.
    message: str
    # False for what need not have stopped it: one failed probe, or an operator that is only degraded.
    stopped_it: bool = True


class SchedulerPodRuns(Meaning, frozen=True):
    pod: PodRef
    deleted: bool = False


REASONS = frozenset({"BackOff", "Unhealthy", "Killing", "Failed", "OOMKilled"})
# The states of a container that is not running, as its status and `kubectl get pods` give them.
FAILING_STATES = frozenset(
    {"CrashLoopBackOff", "OOMKilled", "Error", "StartError", "RunContainerError", "ContainerCannotRun"}
    | {"CreateContainerError", "CreateContainerConfigError", "ImagePullBackOff", "ErrImagePull", "InvalidImageName"}
    # Followed by a number, where the runtime gave no reason.
    | {"ExitCode", "Signal"}
)
OPERATOR = PodRef("openshift-kube-scheduler", "kube-scheduler")

# Applications have pods named like `airflow-scheduler-0`, so only the names that schedulers really ship with count.
_SCHEDULER_PODS = [
    (lazy_pattern(r"(?:openshift-kube-scheduler(?!-(?:guard|operator)-)|kube-scheduler)(?:-.+)?"), DEFAULT_SCHEDULER),
    (lazy_pattern(r"volcano-scheduler-\w+-\w{5}"), "volcano"),
    (lazy_pattern(r"yunikorn-scheduler-\w+-\w{5}"), "yunikorn"),
    (lazy_pattern(r"kai-scheduler-[\w-]+"), "kai-scheduler"),
    (lazy_pattern(r"scheduler-plugins-scheduler-\w+-\w{5}"), "scheduler-plugins-scheduler"),
]
_CONTROL_PLANE_NAMESPACES = (None, "kube-system", "openshift-kube-scheduler")
_PROBE_FAILED = lazy_pattern(r"(?:Liveness|Startup|Readiness) probe (?:failed|errored)")
_CONTAINER = lazy_pattern(r"(?:failed container|^Container) ([a-z0-9-]{1,63}) (?:in pod|failed)")
_PROBE_KILL = lazy_pattern(r"failed (?:liveness|startup) probe")
_FAILED_CONTAINER = lazy_pattern(r"failed container[ =]\S+ (?:in pod |pod=)([a-z0-9.-]{1,253})_([a-z0-9-]{1,63})\(")
# Old kubelets write a pod as NAME_NAMESPACE(UID), and new ones as NAMESPACE/NAME.
_LOGGED_POD = lazy_pattern(r'pod="([a-z0-9-]{1,63})/([a-z0-9.-]{1,253})"|"([a-z0-9.-]{1,253})_([a-z0-9-]{1,63})\(')
_LOGGED_PROBE = lazy_pattern(
    r'"Probe failed" probeType="(\w+)".{0,2000}? output=(.*)|(\w+) probe for ".{0,600}" failed \(failure\): (.*)'
)
_LOGGED_BACK_OFF = lazy_pattern(r"CrashLoopBackOff")
# The installer names one operator; the cluster version operator may list several.
_OPERATOR_CONDITION = lazy_pattern(
    r"(?:[Cc]luster operators? (?:[a-z-]{1,63}, ){0,40}|clusteroperator/)kube-scheduler(?:, [a-z-]{1,63}){0,40} "
    r"(?:(Degraded is True|(?:is|are) degraded|is Degraded=True)|Available is False|(?:is|are) not available"
    r"|is Available=False)(?:(?: with| because|:) (.*))?"
)


def scheduler_run_by(pod: PodRef) -> str | None:
    """None unless the pod has the name of a scheduler's."""
    for name, scheduler in _SCHEDULER_PODS if pod.name and "scheduler" in pod.name else ():
        if name.fullmatch(pod.name or ""):
            return scheduler if scheduler != DEFAULT_SCHEDULER or pod.namespace in _CONTROL_PLANE_NAMESPACES else None
    return None


def is_own_container(name: str) -> bool:
    """OpenShift's pod also has `kube-scheduler-cert-syncer` and the like."""
    return name.endswith(("scheduler", "scheduler-k8s", "volcano"))


def pod_in_back_off(message: str) -> PodRef | None:
    found = _FAILED_CONTAINER.search(message)
    return PodRef(found[2], found[1]) if found else None


def read_pod_event(pod: PodRef, reason: str, message: str) -> list[Meaning]:
    scheduler, text = scheduler_run_by(pod), one_line(message)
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


def read_container_state(pod: PodRef, scheduler: str, state: str, message: str) -> SchedulerPodFailed:
    """`state` is the reason of the container's last exit, or of its wait if it never ran."""
    if state == "OOMKilled":
        return SchedulerPodFailed(pod, scheduler, "oom_killed", "")
    return SchedulerPodFailed(pod, scheduler, "crash_loop", quoted(one_line(message)))


def last_words(state: str, message: str, exit_code: object = None) -> str:
    """What a container's status says of why it does not run."""
    if message and not message.lower().startswith("back-off"):
        # A termination message can be the end of the log, where the last line says most.
        return message.strip().rpartition("\n")[2]
    if exit_code not in (None, ""):
        return f"it last exited with code {exit_code}"
    return "" if state in ("CrashLoopBackOff", "Error", "ExitCode", "Signal") else state


def read_operator_condition(condition: str, message: str) -> SchedulerPodFailed:
    is_down = condition == "Available"
    text = quoted(one_line(f"{'not Available' if is_down else 'Degraded'}: {message}").rstrip(": "))
    return SchedulerPodFailed(OPERATOR, DEFAULT_SCHEDULER, "crash_loop", text, stopped_it=is_down)


def read_log_about_scheduler(line: str) -> list[Meaning] | None:
    """A line of a kubelet's log, or of OpenShift's installer. None unless it says that a scheduler's pod fails."""
    if "robe" not in line and "CrashLoopBackOff" not in line and "operator" not in line:
        return None
    text = one_line(line)
    if condition := _OPERATOR_CONDITION.search(text):
        return [read_operator_condition("Degraded" if condition[1] else "Available", (condition[2] or "").rstrip('"'))]
    probe = _LOGGED_PROBE.search(text)
    named = _LOGGED_POD.search(text) if probe or _LOGGED_BACK_OFF.search(text) else None
    if not named:
        return None
    pod = PodRef(named[1] or named[4], named[2] or named[3])
    scheduler = scheduler_run_by(pod)
    if scheduler is None:
        return None
    if not probe:
        return [SchedulerPodFailed(pod, scheduler, "crash_loop", "")]
    output = (probe[2] or probe[4] or "").strip('"`').replace('\\"', '"')
    message = quoted(f"{probe[1] or probe[3]} probe failed: {output}")
    return [SchedulerPodFailed(pod, scheduler, "probe_failed", message, stopped_it=False)]
